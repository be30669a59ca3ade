"""Plays a pan over one source image through an exported model, with nothing but ONNX Runtime and NumPy.

python examples/onnx_sequence.py model.onnx source.png --out pan.gif
"""

import argparse

import numpy as np
import onnxruntime
from PIL import Image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="A file from export.py, for grey sources without labels.")
parser.add_argument("source", help="A grey PNG or TIFF file, in the units of the model's sources.")
parser.add_argument("--out", default="pan.gif")
given = parser.parse_args()

session = onnxruntime.InferenceSession(given.model)
print(session.get_modelmeta().custom_metadata_map["output"])
world = np.asarray(Image.open(given.source), np.float32)[None, None]
height, width = world.shape[2], world.shape[3] * 3 // 4
rng = np.random.default_rng(0)

# The clutter is a texture of the world, and the stripes belong to the sensor. Only the pixels' noise is new each time.
ground = rng.standard_normal((1, 2, *world.shape[2:]), np.float32)
sensor = {
    "columns": rng.standard_normal((1, 1, 1, width), np.float32),
    "rows": rng.standard_normal((1, 1, height, 1), np.float32),
}
frames = []
for left in range(min(60, world.shape[3] - width)):
    view = {"image": world[..., left : left + width], "clutter": ground[..., left : left + width]}
    pixels = rng.standard_normal((1, 1, height, width), np.float32)
    frames.append(session.run(None, {**view, **sensor, "pixels": pixels})[0][0, 0])

low, high = np.min(frames), np.max(frames)
first, *rest = (Image.fromarray(np.uint8(255 * (frame - low) / (high - low))) for frame in frames)
first.save(given.out, save_all=True, append_images=rest, duration=40, loop=0)
