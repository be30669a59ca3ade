"""Whole commands, each in a new process, as users wait for them."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cyclegan.config import CycleConfig
from cyclegan.data import synthetic
from cyclegan.images.files import write_raster
from cyclegan.images.raster import make_raster

TABLE = "commands"
SMALL_MODEL = [f"--{name}={CycleConfig.DEMO[name]}" for name in ("size", "width", "blocks")]
COMPILED_LOSS = """
import torch, fused_ssim
x = torch.rand(1, 1, 256, 256, requires_grad=True)
torch.compile(fused_ssim.WeightedMultiWindowSSIM(), fullgraph=True)(x, torch.rand_like(x)).backward()
"""


@pytest.fixture
def timed(measure):
    """timed(name, *arguments of Python) records a command's time and peak memory."""

    def run(arguments, environment):
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment) as process:
            status = Path(f"/proc/{process.pid}/status")
            peak_kib = 0
            # Polled, since the kernel's own account of a child starts from its parent's peak.
            while process.poll() is None:
                peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text()))])
                time.sleep(0.01)
        assert process.returncode == 0
        return 1024 * peak_kib

    return lambda name, *arguments, rounds=1, **environment: measure.slow(
        TABLE, name, lambda: run(arguments, environment), rounds
    )


@pytest.fixture(scope="module")
def tiles():
    """Synthetic scenes of 128 x 128: each as a render, and twice through the sensor."""
    rng = np.random.default_rng(0)
    scenes = [synthetic.draw_scene(rng) for _ in range(200)]
    thermal = [[synthetic.render_thermal(scene, rng) for scene in scenes] for _ in range(2)]
    return {"source": [synthetic.render_clean(scene) for scene in scenes], "generated": thermal[0], "real": thermal[1]}


def write_mosaics(folder, tiles, count, grid=(2, 2), seed=0):
    for index, chosen in enumerate(np.random.default_rng(seed).integers(len(tiles), size=(count, *grid))):
        write_raster(folder / f"{index}.png", make_raster(np.block([[tiles[i] for i in row] for row in chosen])))


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    subprocess.run([sys.executable, "-m", "cyclegan.train", "--steps=1", f"--out={run}"], check=True)
    return run


@pytest.mark.parametrize("package", ["torch", "fused_ssim"])
def test_import(timed, package):
    timed(f"`import {package}`", "-c", f"import {package}", rounds=3)


def test_help(timed):
    timed("`train.py --help`", "-m", "cyclegan.train", "--help", rounds=3)


@pytest.mark.parametrize("count", [20, 20_000])
def test_start_of_training(timed, tiles, tmp_path, count):
    for name, folder in ("source", tmp_path / "trainA"), ("real", tmp_path / "trainB"):
        write_mosaics(folder, tiles[name], 10)
        for index in range(10, count // 2):
            shutil.copy(folder / f"{index % 10}.png", folder / f"{index}.png")
    flags = f"--data={tmp_path}", f"--out={tmp_path / 'run'}", "--steps=1", "--no-fast", *SMALL_MODEL
    timed(f"`train.py`, one step, on {count:,} PNGs of 256 x 256", "-m", "cyclegan.train", *flags)
    assert (tmp_path / "run/generator.safetensors").exists()


@pytest.mark.parametrize(("count", "grid"), [(1, (4, 5)), (101, (4, 5)), (1000, (1, 1))], ids=str)
def test_translate(timed, tiles, run_folder, tmp_path, count, grid):
    write_mosaics(tmp_path / "in", tiles["source"], count, grid)
    flags = run_folder, tmp_path / "in", f"--out={tmp_path / 'out'}"
    timed(f"`translate.py` on {count:,} of {128 * grid[1]} x {128 * grid[0]}", "-m", "cyclegan.translate", *flags)
    assert len([*(tmp_path / "out").iterdir()]) == count


@pytest.mark.parametrize("count", [3_000, pytest.param(30_000, marks=pytest.mark.large)])
def test_evaluate(timed, tiles, tmp_path, count):
    for name in tiles:
        write_mosaics(tmp_path / name, tiles[name], count // 3, seed=int(name == "real"))
    flags = [f"--{name}={tmp_path / name}" for name in (*tiles, "out")]
    timed(f"`evaluate.py` on {count:,} of 256 x 256", "-m", "cyclegan.evaluate", *flags)
    assert json.loads((tmp_path / "out/metrics.json").read_text())["sets"]["generated"]["images"] == count // 3


@pytest.fixture(scope="module")
def compiler_caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.mark.parametrize("run", ["first", "second"])
def test_compiling_the_loss(timed, compiler_caches, run):
    cache = str(compiler_caches / "loss")
    timed(f"A step of the compiled loss, {run} run", "-c", COMPILED_LOSS, TORCHINDUCTOR_CACHE_DIR=cache)


@pytest.mark.large
@pytest.mark.parametrize("run", ["first", "second"])
def test_compiling_the_trainer(timed, compiler_caches, tmp_path, run):
    flags, cache = ("--fast", "--steps=1", f"--out={tmp_path}"), str(compiler_caches / "trainer")
    timed(f"`train.py --fast`, one step, {run} run", "-m", "cyclegan.train", *flags, TORCHINDUCTOR_CACHE_DIR=cache)
