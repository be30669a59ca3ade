import numpy as np
import onnxruntime
import pytest

from cyclegan.common.errors import UserError
from cyclegan.translation import Translator
from cyclegan.translation.onnx_export import export_onnx

from ..helpers import read, script, train


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {name: np.float32(value)[None] for name, value in inputs.items()})[0][0, 0]


def test_the_file_gives_the_translators_kelvin(kelvin, trained_kelvin, tmp_path):
    assert "noise (N, 3, H, W)" in script("export.py", trained_kelvin, "--out", tmp_path / "model.onnx").stdout
    frame = read(kelvin / "testA/000.tif")[:101, :67]
    found = run(tmp_path / "model.onnx", image=frame[None], noise=np.zeros((3, 101, 67)))
    np.testing.assert_allclose(found, Translator(trained_kelvin, device="cpu", noise=0)(frame), atol=1e-3, rtol=0)
    with pytest.raises(UserError, match="--overwrite"):
        export_onnx(Translator(trained_kelvin), tmp_path / "model.onnx")


def test_labels_heights_and_the_tone_curve_are_inside(paired, trained_paired, tmp_path):
    export_onnx(Translator(trained_paired, device="cpu"), tmp_path / "model.onnx")
    image, labels = (read(paired / f"test/{folder}/synthetic-000.png")[:77] for folder in ("visible", "labels"))
    one_hot = labels == np.arange(8)[:, None, None]
    found = run(tmp_path / "model.onnx", image=image[None], noise=np.zeros((3, 77, 128)), labels=one_hot)
    assert np.abs(found - Translator(trained_paired, noise=0)(image, labels)).max() <= 1


def test_what_cannot_be_exported_faithfully_is_refused(unpaired, trained_paper, tmp_path):
    for model, reason in (trained_paper, "instance norm"), (train(unpaired, tmp_path / "run", resize=32), "--resize"):
        with pytest.raises(UserError, match=reason):
            export_onnx(Translator(model), tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
