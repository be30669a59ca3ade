"""evaluate.py from the command line, at the paper's scale and, with --large, at ten times that."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from cyclegan import demo
from cyclegan.images import write_image


def write_sets(root, count):
    """Images of 256 x 256, each a mosaic of four synthetic scenes."""
    rng = np.random.default_rng(0)
    scenes = [demo.draw_scene(rng) for _ in range(200)]
    thermal = [[demo.render_thermal(scene, rng) for scene in scenes] for _ in range(2)]
    tiles = {"source": [demo.render_clean(scene) for scene in scenes], "generated": thermal[0], "real": thermal[1]}
    for index in range(count // 3):
        chosen, others = rng.integers(len(scenes), size=(2, 2, 2))
        for name, images in tiles.items():
            mosaic = np.block([[images[i] for i in row] for row in (others if name == "real" else chosen)])
            write_image(root / name / f"{index}.png", mosaic)


@pytest.mark.parametrize("count", [3_000, 30_000])
def test_evaluate(measure, request, tmp_path, count):
    if count > 3_000 and not request.config.getoption("--large"):
        pytest.skip("pass --large")
    write_sets(tmp_path, count)
    folders = [f"--{name}={tmp_path / name}" for name in ("real", "generated", "source", "out")]

    def run():
        with subprocess.Popen(
            [sys.executable, "-m", "cyclegan.evaluate", *folders], stdout=subprocess.DEVNULL
        ) as process:
            peak_kib = os.wait4(process.pid, 0)[2].ru_maxrss
        assert json.loads((tmp_path / "out/metrics.json").read_text())["sets"]["generated"]["images"] == count // 3
        return 1024 * peak_kib

    measure.slow("cpu, evaluate.py, images of 256 x 256", f"{count} images", run, rounds=1)
