"""A small synthetic data set: procedural aerial scenes, as clean renders and through a simulated thermal sensor."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..images.files import Image, write_image

SIDE = 128
COUNTS = {"train": 120, "test": 24}


class Material(NamedTuple):
    shade: float  # in the render
    heat: float  # in the thermal image
    roughness: float  # of its thermal texture


# The last two pairs look alike in a render, so only their labels tell which is warm.
MATERIALS = {
    "field": Material(0.42, 0.30, 0.07),
    "water": Material(0.15, 0.10, 0.01),
    "tree": Material(0.28, 0.20, 0.05),
    "road": Material(0.60, 0.55, 0.025),
    "cold roof": Material(0.76, 0.58, 0.03),
    "heated roof": Material(0.76, 0.82, 0.03),
    "parked car": Material(0.92, 0.68, 0.02),
    "running car": Material(0.92, 0.95, 0.02),
}
FIELD, WATER, TREE, ROAD, COLD_ROOF, HEATED_ROOF, PARKED_CAR, RUNNING_CAR = range(len(MATERIALS))


def draw_scene(rng: np.random.Generator) -> Image:
    """A label map."""
    scene = np.full((SIDE, SIDE), FIELD, np.uint8)

    def box(centre: Image, length: float, width: float, degrees: float, label: int) -> None:
        corners = cv2.boxPoints(((float(centre[0]), float(centre[1])), (length, width), degrees))
        cv2.fillConvexPoly(scene, corners.round().astype(np.int32), (label,))

    if rng.random() < 0.6:
        cv2.ellipse(
            scene,
            (rng.uniform(0, SIDE, 2).tolist(), rng.uniform(25, 70, 2).tolist(), rng.uniform(0, 180)),
            (WATER,),
            -1,
        )
    for _ in range(rng.integers(8, 25)):
        cv2.circle(scene, rng.integers(0, SIDE, 2).tolist(), int(rng.integers(3, 7)), (TREE,), -1)
    heading = rng.uniform(0, 180)
    for degrees in heading, heading + 90:
        along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        across, middle = along[::-1] * (1, -1), rng.uniform(0.2 * SIDE, 0.8 * SIDE, 2)
        for offset in range(-90, 91, 26):
            if rng.random() < 0.6:
                place = middle + offset * along + rng.choice([-20, 20]) * across
                box(place, rng.uniform(13, 21), rng.uniform(12, 18), degrees, int(rng.choice([COLD_ROOF, HEATED_ROOF])))
        box(middle, 4 * SIDE, 14, degrees, ROAD)
        for offset in range(-90, 91, 14):
            if rng.random() < 0.35:
                place = middle + offset * along + rng.choice([-3.5, 3.5]) * across
                box(place, 8, 4, degrees, int(rng.choice([PARKED_CAR, RUNNING_CAR])))
    return scene


def _noise(rng: np.random.Generator, blur: float) -> Image:
    noise: Image = cv2.GaussianBlur(rng.standard_normal((SIDE, SIDE)), (0, 0), blur)
    return noise / noise.std()  # type: ignore[no-any-return]


def render_clean(scene: Image) -> Image:
    shades = np.array([material.shade for material in MATERIALS.values()])
    return (255 * shades[scene]).round().astype(np.uint8)  # type: ignore[no-any-return]


def render_thermal(scene: Image, rng: np.random.Generator) -> Image:
    """With texture, the blur of the optics, the sensor's fixed column pattern, and noise."""
    _, heat, roughness = np.array(list(MATERIALS.values())).T
    radiance = heat[scene] + roughness[scene] * (0.8 * _noise(rng, 5) + 0.6 * _noise(rng, 1.2))
    columns = np.random.default_rng(0).normal(0, 0.012, SIDE)
    image = cv2.GaussianBlur(radiance, (0, 0), 1.1) + columns + rng.normal(0, 0.01, scene.shape)
    return (255 * image.clip(0, 1)).round().astype(np.uint8)  # type: ignore[no-any-return]


def write_set(root: Path, paired: bool, counts: dict[str, int] = COUNTS) -> None:
    rng = np.random.default_rng(1)
    for split, count in counts.items():
        for name in (f"synthetic-{i:03}.png" for i in range(count)):
            scene = draw_scene(rng)
            if paired:
                images = {"/visible": render_clean(scene), "/infrared": render_thermal(scene, rng), "/labels": scene}
            else:
                images = {"A": render_clean(scene), "B": render_thermal(draw_scene(rng), rng)}
            for folder, image in images.items():
                write_image(root / f"{split}{folder}" / name, image)
