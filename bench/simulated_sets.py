"""Writes simulated data folders whose right answer is known: `python -m bench.simulated_sets OUT`.

- `kelvin`: float frames that each span about 2 K of a range of 40 K, with hot targets of 2 to 6 pixels.
- `kelvin-pairs`: the same kind, as aligned pairs.
- `second-camera`: the demo's renders, against 16-bit counts from a sensor with other blur, noise and stripes.

Each test image has its true partner, under its own name.
"""

import sys
from pathlib import Path

import numpy as np

from cyclegan.data import synthetic
from cyclegan.images.files import suffix_for, write_raster
from cyclegan.images.raster import make_raster

SCENE_KELVIN = 2.0
SECOND_SENSOR = synthetic.Sensor(blur=1.5, stripes=0.006, noise=0.02)


def kelvin_pair(rng):
    scene, level = synthetic.draw_scene(rng), rng.uniform(272, 310)
    targets = np.zeros(scene.shape)
    for top, left, side in zip(*rng.integers(8, synthetic.SIDE - 14, (2, 3)), rng.integers(2, 7, 3), strict=True):
        targets[top : top + side, left : left + side] = rng.uniform(0.6, 1)
    rendered = np.array([material.heat for material in synthetic.MATERIALS.values()])[scene] + targets
    observed = synthetic.observe(synthetic.radiance(scene, rng) + targets, synthetic.SENSOR, rng)
    return [(level + SCENE_KELVIN * image).astype(np.float32) for image in (rendered, observed)]


def second_camera_pair(rng):
    scene = synthetic.draw_scene(rng)
    observed = synthetic.observe(synthetic.radiance(scene, rng), SECOND_SENSOR, rng)
    return synthetic.render_clean(scene), (7000 + 2000 * observed).round().astype(np.uint16)


def write_set(root, make_pair, paired=False, counts=synthetic.COUNTS, seed=2):
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        for index in range(count):
            source, infrared = make_pair(rng)
            if split == "train" and not paired:
                infrared = make_pair(rng)[1]
            for folder, image in zip(("/visible", "/infrared") if paired else "AB", (source, infrared), strict=True):
                raster = make_raster(image)
                write_raster(root / f"{split}{folder}" / f"{index:03}{suffix_for(raster)}", raster)
    return root


if __name__ == "__main__":
    out = Path(sys.argv[1])
    write_set(out / "kelvin", kelvin_pair)
    write_set(out / "kelvin-pairs", kelvin_pair, paired=True)
    write_set(out / "second-camera", second_camera_pair)
