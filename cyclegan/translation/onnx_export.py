"""Exports a translation to ONNX, and checks the file in ONNX Runtime."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.atomic import write_atomically
from ..common.errors import UserError
from .module import Translation
from .translator import Translator

try:
    import onnxruntime
    import onnxscript  # noqa: F401
except ImportError as error:
    raise UserError("exporting needs more packages: pip install onnxruntime onnxscript") from error

_TRACED_SHAPE, _CHECKED_SHAPES = (2, 70, 93), ((1, 33, 47), (3, 256, 120), (1, 5, 2))
_COUNTS_IN_A_FLOAT_RANGE = 4096


class _Exported(nn.Module):
    """Takes labels as one-hot channels, which need no table of classes."""

    def __init__(self, translation: Translation) -> None:
        super().__init__()
        self.translation = translation

    def forward(self, image: Tensor, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        result: Tensor = self.translation(image, noise, None if labels is None else labels.argmax(1, keepdim=True))
        return result


def _random_inputs(translator: Translator, count: int, height: int, width: int) -> dict[str, Tensor]:
    """Returns a smooth scene that fills the source's range, its noise, and its labels if the model takes any."""
    chance, source, classes = torch.Generator().manual_seed(0), translator.source, translator.units.class_count
    coarse = torch.rand(count, source.channels, height // 16 + 1, width // 16 + 1, generator=chance)
    image = source.low + 2 * source.radius * F.interpolate(coarse, (height, width), mode="bilinear")
    noise = torch.randn(count, translator.translation.noise_channels, height, width, generator=chance)
    inputs = {"image": image if source.dtype == "float32" else image.round(), "noise": noise}
    if classes:
        labels = F.one_hot(torch.randint(classes, (count, height, width), generator=chance), classes)
        inputs["labels"] = labels.permute(0, 3, 1, 2).float().contiguous()
    return inputs


def _traced(module: _Exported, inputs: dict[str, Tensor]) -> bytes:
    sides: Any = {0: "N", 2: "H", 3: "W"}
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    with warnings.catch_warnings():  # the exporter's remarks are about itself
        warnings.simplefilter("ignore")
        exporter_log.setLevel(logging.ERROR)
        try:
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=[*inputs],
                output_names=["output"],
                dynamic_shapes=[sides] * len(inputs),
                dynamo=True,
                verbose=False,
            )
        finally:
            exporter_log.setLevel(level)
    assert program
    return bytes(program.model_proto.SerializeToString())


def export_onnx(translator: Translator, out: Path, overwrite: bool = False) -> tuple[list[str], float]:
    """Writes the model of a translator on the CPU to `out`, if ONNX Runtime then gives its results within one count.

    It returns a line about each input, and the largest difference in counts, of which a float range has 4,096.
    """
    if not translator.translation.generator.IS_LOCAL:
        raise UserError(
            f"{translator.path} has the paper's networks, whose instance norm needs statistics from crops of each "
            "frame, so no single graph gives its results at every size: "
            "train with the default preset, or with --networks plain"
        )
    if translator.units.reading.resize:
        raise UserError(
            f"{translator.path} was trained with --resize, whose averaging over areas ONNX does not have: "
            "scale the images themselves, and train without that flag"
        )
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists: choose another --out, or add --overwrite")

    module, inputs = _Exported(translator.translation).eval(), _random_inputs(translator, *_TRACED_SHAPE)
    content = _traced(module, inputs)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    target, difference = translator.target, 0.0
    count = 2 * target.radius / _COUNTS_IN_A_FLOAT_RANGE if target.dtype == "float32" else 1
    for shape in _CHECKED_SHAPES:
        checked = _random_inputs(translator, *shape)
        (found,) = session.run(None, {name: value.numpy() for name, value in checked.items()})
        difference = max(float((torch.from_numpy(found) - module(**checked)).abs().max()) / count, difference)
    if not difference <= 1:
        raise UserError(f"the results of ONNX Runtime differ by {difference:g} counts, so {out} was not written")
    write_atomically(out, content)
    meanings = {
        "image": f"in the source's units ({translator.source})",
        "noise": "standard normal and new for each frame, or zeros for no noise",
        "labels": f"one-hot, with these channels for the classes: {translator.units.classes}",
    }
    return [f"{name} (N, {value.shape[1]}, H, W), {meanings[name]}" for name, value in inputs.items()], difference
