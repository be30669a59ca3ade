"""Draws the README's moving picture from the demo's run: `python -m bench.demo_picture RUN`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cyclegan.data import synthetic
from cyclegan.translation import Translator

TITLES = "render", "our translation", "simulated camera"
HEIGHT, TITLE_HEIGHT = 100, 14
TOPS = [*range(0, 24, 2), *range(24, 0, -2)]  # down and up again


def pan(run, seed):
    """Returns the frames of a scene that training has not seen, with a panel for each title."""
    rng, translate, frames = np.random.default_rng(seed), Translator(run, seed=seed, sequence=True), []
    scene = synthetic.draw_scene(rng)
    render, emitted = synthetic.render_clean(scene), synthetic.radiance(scene, rng)
    for view in (slice(top, top + HEIGHT) for top in TOPS):
        seen = np.uint8(255 * synthetic.observe(emitted[view], synthetic.SENSOR, rng).clip(0, 1))
        panels = render[view], translate(render[view]), seen
        frames.append(np.hstack([np.pad(panel, 1, constant_values=255) for panel in panels]))
    return frames


if __name__ == "__main__":
    pictures = []
    for rows in zip(pan(sys.argv[1], 103), pan(sys.argv[1], 107), strict=True):
        picture = Image.fromarray(np.pad(np.vstack(rows), ((TITLE_HEIGHT, 0), (0, 0)), constant_values=255))
        for column, title in enumerate(TITLES):
            ImageDraw.Draw(picture).text((column * (synthetic.SIDE + 2) + 2, 1), title, 0)
        pictures.append(picture.point(lambda level: level | 3))  # 64 greys make the file smaller
    path = Path(__file__).parents[1] / "docs/demo.gif"
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=90, loop=0)
