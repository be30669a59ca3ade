"""Tiny data sets and runs."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from cyclegan import training
from cyclegan.images.files import read_pages, write_raster
from cyclegan.images.raster import make_raster
from cyclegan.training.checkpoint import load_checkpoint

ROOT = Path(__file__).parents[2]
REAL_DATA = ROOT.parent / "shared/data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real images are not here")
TINY = {"size": 24, "width": 2, "blocks": 1, "steps": 4, "log_every": 1, "device": "cpu"}
STORED = Path(__file__).with_name("format-1")
CPU = torch.device("cpu")


def noise(height=32, width=40, seed=0, low=0, high=255, dtype=np.uint8):
    return np.random.default_rng(seed).uniform(low, high, (height, width)).astype(dtype)


def write_image(path, image):
    if path.suffix in (".png", ".tif"):
        write_raster(path, make_raster(image))
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def write_folder(folder, images):
    for name, image in images.items():
        write_image(folder / name, image)
    return folder


def read(path):
    ((_, raster),) = read_pages(path)
    return raster.image


def train(data, out, **flags):
    return training.train(data, out, **{**TINY, **flags})


def resume(run, **flags):
    return training.train(out=run, resume=True, **flags)


def logged_steps(run):
    return [json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def advised_flag(error, name):
    """The numbers that a message advises for a flag."""
    return tuple(map(ast.literal_eval, re.search(rf"{name}((?: -?\d[\d.e+-]*(?<!\.))+)", str(error))[1].split()))


def command_line(data, out, **flags):
    flags = {**TINY, "data": data, "out": out, **flags}
    return [text for name, value in flags.items() for text in (f"--{name.replace('_', '-')}", str(value))]


def script(name, *arguments, cwd=None, check=True):
    result = subprocess.run(
        [sys.executable, ROOT / "cyclegan" / name, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=600,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert not check or result.returncode == 0, result.stderr
    return result


def assert_same_state(first, second):
    first, second = load_checkpoint(first), load_checkpoint(second)
    assert first.step == second.step
    assert first.tensors.keys() == second.tensors.keys()
    assert all(torch.equal(tensor, second.tensors[name]) for name, tensor in first.tensors.items())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
