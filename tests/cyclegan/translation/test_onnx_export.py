import json
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from cyclegan.common.errors import UserError
from cyclegan.translation import Translator
from cyclegan.translation.onnx_export import export_onnx

from ..helpers import ROOT, read, script, train


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    height, width = inputs["image"].shape[1:]
    shapes = {
        "clutter": (2, height, width),
        "pixels": (1, height, width),
        "columns": (1, 1, width),
        "rows": (1, height, 1),
    }
    inputs = {name: np.zeros(shape) for name, shape in shapes.items()} | inputs
    return session.run(None, {name: np.float32(value)[None] for name, value in inputs.items()})[0][0, 0]


def test_the_file_gives_the_translators_kelvin(kelvin, trained_kelvin, tmp_path):
    assert "columns (N, 1, 1, W)" in script("export.py", trained_kelvin, "--out", tmp_path / "model.onnx").stdout
    frame = read(kelvin / "testA/000.tif")[:101, :67]
    found = run(tmp_path / "model.onnx", image=frame[None])
    np.testing.assert_allclose(found, Translator(trained_kelvin, device="cpu", noise=0)(frame), atol=1e-3, rtol=0)
    stripes = run(tmp_path / "model.onnx", image=frame[None], columns=np.ones((1, 1, 67))) - found
    assert stripes == pytest.approx(
        json.loads((trained_kelvin / "camera.json").read_text())["noise"]["column_stripes"], abs=1e-4
    )

    example = [sys.executable, ROOT / "examples/onnx_sequence.py", "model.onnx", kelvin / "testA/000.tif"]
    subprocess.run(example, cwd=tmp_path, check=True)
    assert Image.open(tmp_path / "pan.gif").n_frames == 32

    model = onnx.load(tmp_path / "model.onnx")
    assert not re.search(rb"\.py\b|site-packages|/cyclegan", (tmp_path / "model.onnx").read_bytes())
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 18)]
    constants = {tensor.name for tensor in model.graph.initializer}
    assert {node.input[1] in constants for node in model.graph.node if node.op_type == "Conv"} == {True}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert "a gain of 1" in metadata["calibration"]
    assert json.loads(metadata["units"])["domains"]["B"]["dtype"] == "float32"
    assert metadata["version"].startswith("fused_ssim 0.")
    with pytest.raises(UserError, match="--overwrite"):
        export_onnx(Translator(trained_kelvin), tmp_path / "model.onnx")


def test_labels_heights_and_the_tone_curve_are_inside(paired, trained_paired, tmp_path):
    export_onnx(Translator(trained_paired, device="cpu"), tmp_path / "model.onnx")
    image, labels = (read(paired / f"test/{folder}/synthetic-000.png")[:77] for folder in ("visible", "labels"))
    one_hot = labels == np.arange(8)[:, None, None]
    found = run(tmp_path / "model.onnx", image=image[None], labels=one_hot)
    assert np.abs(found - Translator(trained_paired, noise=0)(image, labels)).max() <= 1


def test_what_cannot_be_exported_faithfully_is_refused(unpaired, trained_paper, tmp_path):
    for model, reason in (trained_paper, "instance norm"), (train(unpaired, tmp_path / "run", resize=32), "--resize"):
        with pytest.raises(UserError, match=reason):
            export_onnx(Translator(model), tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
