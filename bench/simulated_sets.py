"""Writes simulated data folders whose right answer is known: `python -m bench.simulated_sets OUT`.

- `kelvin`: float frames that each span about 2 K of a range of 40 K, with hot targets of 2 to 6 pixels.
- `kelvin-pairs`: the same kind, as aligned pairs.
- `known-camera`: flat renders in kelvin, against the demo's sensor at 20 K a scene.
- `second-camera`: the demo's renders, against 16-bit counts from a sensor with other blur, noise and stripes.

Each test image has its true partner, under its own name.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from cyclegan.data import synthetic
from cyclegan.images.files import suffix_for, write_raster
from cyclegan.images.raster import make_raster

SCENE_KELVIN, KNOWN_KELVIN = 2.0, 20.0
HEAT = np.array([material.heat for material in synthetic.MATERIALS.values()])
SECOND_SENSOR = synthetic.Sensor(blur=1.5, stripes=0.006, noise=0.02)


def kelvin_pair(rng):
    scene, level = synthetic.draw_scene(rng), rng.uniform(272, 310)
    targets = np.zeros(scene.shape)
    for top, left, side in zip(*rng.integers(8, synthetic.SIDE - 14, (2, 3)), rng.integers(2, 7, 3), strict=True):
        targets[top : top + side, left : left + side] = rng.uniform(0.6, 1)
    rendered = HEAT[scene] + targets
    observed = synthetic.observe(synthetic.radiance(scene, rng) + targets, synthetic.SENSOR, rng)
    return [(level + SCENE_KELVIN * image).astype(np.float32) for image in (rendered, observed)]


def known_camera_pair(rng, sensor=synthetic.SENSOR):
    scene, level = synthetic.draw_scene(rng), rng.uniform(275, 290)
    observed = synthetic.observe(synthetic.radiance(scene, rng), sensor, rng)
    return [(level + KNOWN_KELVIN * image).astype(np.float32) for image in (HEAT[scene], observed)]


def true_camera(sensor=synthetic.SENSOR):
    """The known camera's blur and noise. Its columns are one fixed draw, with a deviation of their own."""
    columns = synthetic.observe(np.zeros((1, synthetic.SIDE)), sensor._replace(noise=0), np.random.default_rng())
    return {"blur": sensor.blur, "pixels": KNOWN_KELVIN * sensor.noise, "column_stripes": KNOWN_KELVIN * columns.std()}


def target_responses(translate, blur):
    """Returns the peak over the true one, and the relative error of the whole spot, by a target's side and kelvin."""
    flat, responses = np.full((96, 96), 288, np.float32), {}
    for side, kelvin in itertools.product((1, 3, 12), (0.5, 3, 10, 50, 300)):
        target = np.zeros_like(flat)
        target[42 : 42 + side, 42 : 42 + side] = kelvin
        found, true = translate(flat + target) - translate(flat), ndimage.gaussian_filter(target, blur)
        responses[side, kelvin] = found.max() / true.max(), np.linalg.norm(found - true) / np.linalg.norm(true)
    return responses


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
    write_set(out / "known-camera", known_camera_pair)
    write_set(out / "second-camera", second_camera_pair)
