"""Exports a translation to ONNX, and checks the file in ONNX Runtime."""

import dataclasses
import importlib.metadata
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.atomic import write_atomically
from ..common.errors import UserError
from ..model.noise import Noise
from .module import Translation
from .translator import Translator

try:
    import onnxruntime
    import onnxscript.optimizer
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
except ImportError as error:
    raise UserError("exporting needs more packages: pip install onnxruntime onnxscript") from error

OPSET = 18  # the lowest that torch writes
_TRACED_SHAPE, _CHECKED_SHAPES = (2, 70, 93), ((1, 33, 47), (3, 256, 120), (1, 5, 2))
_COUNTS_IN_A_FLOAT_RANGE = 4096


class _Exported(nn.Module):
    """Takes the noise's layers one by one, and labels as one-hot channels, which need no table of classes."""

    def __init__(self, translation: Translation) -> None:
        super().__init__()
        self.translation = translation

    def forward(self, *inputs: Tensor) -> Tensor:
        labels = inputs[5].argmax(1, keepdim=True) if len(inputs) > 5 else None
        return self.translation.forward(inputs[0], Noise(*inputs[1:5]), labels)


def _random_inputs(translator: Translator, count: int, height: int, width: int) -> dict[str, Tensor]:
    """Returns a smooth scene that fills the source's range, its noise, and its labels if the model takes any."""
    chance, source, classes = torch.Generator().manual_seed(0), translator.source, translator.units.class_count
    coarse = torch.rand(count, source.channels, height // 16 + 1, width // 16 + 1, generator=chance)
    image = source.low + 2 * source.radius * F.interpolate(coarse, (height, width), mode="bilinear")
    inputs = {"image": image if source.dtype == "float32" else image.round()}
    inputs |= Noise.drawn(count, height, width, chance)._asdict()
    if classes:
        inputs["labels"] = F.one_hot(torch.randint(classes, (count, height, width), generator=chance), classes).movedim(
            3, 1
        )
    return {name: value.float().contiguous() for name, value in inputs.items()}


def _traced(module: _Exported, inputs: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    sides: Any = [
        {axis: name for axis, name in ((0, "N"), (2, "H"), (3, "W")) if x.shape[axis] > 1} for x in inputs.values()
    ]
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    with warnings.catch_warnings(action="ignore"):  # the exporter's remarks are about itself
        exporter_log.setLevel(logging.ERROR)
        try:
            options: Any = {"input_names": [*inputs], "output_names": ["output"], "dynamic_shapes": (tuple(sides),)}
            program = torch.onnx.export(module, (*inputs.values(),), opset_version=OPSET, verbose=False, **options)
        finally:
            exporter_log.setLevel(level)
    assert program
    # This computes the filters once. The exporter's notes on each node name this machine's files.
    onnxscript.optimizer.optimize(program.model, input_size_limit=2**30, output_size_limit=2**30)
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update(metadata)
    return bytes(program.model_proto.SerializeToString())


def _metadata(translator: Translator) -> dict[str, str]:
    units = translator.units
    described = {
        "image": f"(N, {translator.source.channels}, H, W) in the source's units ({translator.source})",
        "clutter": "(N, 2, H, W), standard normal noise that moves with the ground",
        "pixels": "(N, 1, H, W), standard normal noise that is new in each frame",
        "columns": "(N, 1, 1, W), standard normal noise that stays with the sensor",
        "rows": "(N, 1, H, 1), standard normal noise that stays with the sensor",
        "labels": units.classes and f"(N, {units.class_count}, H, W), one-hot, with these channels: {units.classes}",
        "output": f"(N, {translator.target.channels}, H, W) in the target's units ({translator.target})",
    }
    return {name: text for name, text in described.items() if text} | {
        "version": f"fused_ssim {importlib.metadata.version('fused_ssim')}",
        "calibration": units.calibration.reason if units.calibration.start == "input" else "none",
        "units": json.dumps(dataclasses.asdict(units)),
    }


def export_onnx(translator: Translator, out: Path, overwrite: bool = False) -> tuple[list[str], float]:
    """Writes the model of a translator on the CPU to `out`, if ONNX Runtime then gives its results within one count.

    It returns a line about each input, and the largest difference in counts, of which a float range has 4,096.
    """
    if not translator.translation.generator.IS_LOCAL:
        raise UserError(
            f"{translator.path} has the paper's networks, whose instance norm needs statistics from crops of each "
            "frame, so no single graph gives its results at every size: train with the default preset"
        )
    if translator.units.reading.resize:
        raise UserError(
            f"{translator.path} was trained with --resize, whose averaging over areas ONNX does not have: "
            "scale the images themselves, and train without that flag"
        )
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists: choose another --out, or add --overwrite")

    module, inputs = _Exported(translator.translation).eval(), _random_inputs(translator, *_TRACED_SHAPE)
    metadata = _metadata(translator)
    content = _traced(module, inputs, metadata)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    target, difference = translator.target, 0.0
    count = 2 * target.radius / _COUNTS_IN_A_FLOAT_RANGE if target.dtype == "float32" else 1
    for shape in _CHECKED_SHAPES:
        checked = _random_inputs(translator, *shape)
        (found,) = session.run(None, {name: value.numpy() for name, value in checked.items()})
        difference = max(float((torch.from_numpy(found) - module(*checked.values())).abs().max()) / count, difference)
    if not difference <= 1:
        raise UserError(f"the results of ONNX Runtime differ by {difference:g} counts, so {out} was not written")
    write_atomically(out, content)
    return [f"{name} {metadata[name]}" for name in inputs], difference
