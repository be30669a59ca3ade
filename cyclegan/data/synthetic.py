"""A small synthetic data set: procedural aerial scenes, as clean renders and through a simulated thermal sensor."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..images.files import write_raster
from ..images.raster import Image, make_raster

SIDE = 128
COUNTS = {"train": 120, "test": 24}


class Material(NamedTuple):
    """How a kind of surface looks, on a scale of 0 to 1."""

    shade: float  # in the render
    heat: float  # in the thermal image
    roughness: float  # of its thermal texture


class Sensor(NamedTuple):
    """A simulated camera. Each number is a standard deviation."""

    blur: float  # of its optics, in pixels
    stripes: float  # of its fixed column pattern
    noise: float


SENSOR = Sensor(blur=1.1, stripes=0.012, noise=0.01)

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
    """Returns a (SIDE, SIDE) label map of fields, water, trees, two roads, houses and cars."""
    scene = np.full((SIDE, SIDE), FIELD, np.uint8)
    grid = np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]

    def draw(centre: Image, length: float, width: float, degrees: float, label: int, oval: bool = False) -> None:
        places = (grid - complex(*centre)) * np.exp(-1j * np.radians(degrees))
        along, across = 2 * abs(places.real) / length, 2 * abs(places.imag) / width
        scene[(along**2 + across**2 if oval else np.maximum(along, across)) <= 1] = label

    if rng.random() < 0.6:
        draw(rng.uniform(0, SIDE, 2), rng.uniform(25, 70), rng.uniform(25, 70), rng.uniform(0, 180), WATER, oval=True)
    for diameter in rng.uniform(7, 13, rng.integers(8, 25)):
        draw(rng.uniform(0, SIDE, 2), diameter, diameter, 0, TREE, oval=True)
    heading = rng.uniform(0, 180)
    for degrees in heading, heading + 90:
        along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        across, middle = along[::-1] * (1, -1), rng.uniform(0.2 * SIDE, 0.8 * SIDE, 2)
        for offset in range(-90, 91, 26):
            if rng.random() < 0.6:
                place = middle + offset * along + rng.choice([-20, 20]) * across
                draw(
                    place, rng.uniform(13, 21), rng.uniform(12, 18), degrees, int(rng.choice([COLD_ROOF, HEATED_ROOF]))
                )
        draw(middle, 4 * SIDE, 14, degrees, ROAD)
        for offset in range(-90, 91, 14):
            if rng.random() < 0.35:
                place = middle + offset * along + rng.choice([-3.5, 3.5]) * across
                draw(place, 9, 5, degrees, int(rng.choice([PARKED_CAR, RUNNING_CAR])))
    return scene


def _noise(rng: np.random.Generator, blur: float) -> Image:
    noise: Image = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), blur)
    return noise / noise.std()


def render_clean(scene: Image) -> Image:
    """Returns a scene as an 8-bit render, with one flat shade for each material."""
    shades = np.array([material.shade for material in MATERIALS.values()])
    return (255 * shades[scene]).round().astype(np.uint8)


def radiance(scene: Image, rng: np.random.Generator) -> Image:
    """Returns what a scene emits, on a scale of 0 to 1, with the texture of each material."""
    _, heat, roughness = np.array(list(MATERIALS.values())).T
    return heat[scene] + roughness[scene] * (0.8 * _noise(rng, 5) + 0.6 * _noise(rng, 1.2))  # type: ignore[no-any-return]


def observe(emitted: Image, sensor: Sensor, rng: np.random.Generator) -> Image:
    """Returns an image of radiance as the sensor records it."""
    columns = np.random.default_rng(0).normal(0, sensor.stripes, SIDE)
    image: Image = ndimage.gaussian_filter(emitted, sensor.blur) + columns + rng.normal(0, sensor.noise, emitted.shape)
    return image


def render_thermal(scene: Image, rng: np.random.Generator) -> Image:
    """Returns a scene as 8-bit infrared, through the demo's sensor."""
    levels: Image = 255 * observe(radiance(scene, rng), SENSOR, rng).clip(0, 1)
    return levels.round().astype(np.uint8)


def write_set(root: Path, paired: bool, counts: dict[str, int] = COUNTS) -> None:
    """Writes a data folder, which is always the same. Each test image has its true partner, under its own name."""
    rng = np.random.default_rng(1)
    for split, count in counts.items():
        for name in (f"synthetic-{i:03}.png" for i in range(count)):
            scene = draw_scene(rng)
            if paired:
                images = {"/visible": render_clean(scene), "/infrared": render_thermal(scene, rng), "/labels": scene}
            else:
                images = {
                    "A": render_clean(scene),
                    "B": render_thermal(scene if split == "test" else draw_scene(rng), rng),
                }
            for folder, image in images.items():
                write_raster(root / f"{split}{folder}" / name, make_raster(image))
