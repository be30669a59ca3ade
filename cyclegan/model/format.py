"""The versioned format of checkpoints and models."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..common.atomic import write_atomically
from ..common.errors import UserError

FORMAT = 3


def _checksum(tensors: dict[str, Tensor], description: str) -> str:
    """Returns the CRC-32 of the description, and then of each tensor's name and bytes in the order of the names."""
    value = zlib.crc32(description.encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].numpy().tobytes(), zlib.crc32(name.encode(), value))
    return f"{value:08x}"


def save_tensors(path: Path, kind: str, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    """Writes a "model" or a "checkpoint" as safetensors, which load without running any code."""
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    text = json.dumps(description)
    metadata = {"kind": kind, "format": str(FORMAT), "description": text, "checksum": _checksum(tensors, text)}
    write_atomically(path, save(tensors, metadata))


def _damaged(path: Path, cause: object) -> UserError:
    return UserError(f"{path} is damaged ({cause}): copy it again from where it was written")


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    try:
        # safetensors takes only names in UTF-8, which that of an open file is.
        with open(path, "rb") as handle, safe_open(f"/dev/fd/{handle.fileno()}", "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise UserError(f"{path} is not a {kind} of fused_ssim")
            if int(metadata["format"]) > FORMAT:
                raise UserError(f"{path} has format {metadata['format']}, from a later release: upgrade fused_ssim")
            yield file
    except (SafetensorError, KeyError, ValueError) as error:
        raise _damaged(path, error) from error


@contextmanager
def understanding(path: Path) -> Iterator[None]:
    """Turns a setting or a tensor that this release does not know into an error that says so."""
    try:
        yield
    except (TypeError, KeyError) as error:
        raise UserError(f"{path} seems to be from a later release ({error}): upgrade fused_ssim") from error


def upgrade_settings(settings: dict[str, Any], trainer: str, version: int) -> dict[str, Any]:
    """Adds the settings that a run of an older format lacks, with the values that it was trained with."""
    absent: dict[str, Any] = {"camera": False, "score_every": settings.get("save_every", 2000)}
    if version == 1:
        absent["networks"] = "paper"
    if version == 1 and trainer == "cycle":
        absent |= {"gan_weight": 1.0, "anchor_weight": 0.0, "spectrum_weight": 0.0, "flip": False}
    if not settings.get("keep_polarity", True):  # these were recorded, but had no effect
        settings = settings | {"tone_curve": "auto"}
    is_photograph, is_papers = settings.get("source") == "photograph", settings.get("networks") == "paper"
    if trainer == "cycle" and (is_papers if is_photograph else not settings.get("keep_polarity", True)):
        settings = settings | {"anchor_weight": 0.0}
    return absent | settings


def upgrade(description: dict[str, Any], version: int) -> dict[str, Any]:
    """Returns the description of a model or a checkpoint of any format as today's format has it."""
    if version == FORMAT:
        return description
    units = description["units"]
    calibration = {key: units.pop(key) for key in ("tone_curve", "profiles", "detail_gain") if key in units}
    calibration["start"] = "profile" if calibration.get("profiles") else "nothing"
    if units.pop("dithers", False):
        calibration["start"] = "input"
    # Format 1 has no contrasts. Deep files are then taken to fill a thin band, which only costs speed.
    assumed = {name: 0.15 if domain["dtype"] == "uint8" else 0.01 for name, domain in units["domains"].items()}
    units["calibration"] = calibration | {"contrasts": units.pop("contrasts", None) or assumed}
    units["reading"] = {key: units.pop(key) for key in ("resize", "false_colour_to_grey")}
    for name, fields in description.get("generators", {}).items():
        shape = {key: fields[key] for key in ("width", "blocks", "skips")}
        description["generators"][name] = shape | {"networks": fields.get("networks", "paper")}
    if "config" in description:
        description["config"] = upgrade_settings(description["config"], description["trainer"], version)
    return description


def load_description(path: Path, kind: str) -> dict[str, Any]:
    """Returns a file's description in today's form, without reading or checking its tensors."""
    with _opened(path, kind) as file:
        return upgrade(json.loads(file.metadata()["description"]), int(file.metadata()["format"]))


def load_tensors(path: Path, kind: str) -> dict[str, Tensor]:
    """Returns a file's tensors, under today's names, once they have proved whole."""
    with _opened(path, kind) as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata()
        if metadata["format"] != "1":
            if metadata["checksum"] != _checksum(tensors, metadata["description"]):
                raise _damaged(path, "its checksum does not match")
            return tensors
    # Format 1 has no checksum. But an interrupted copy leaves zeros, which no trained filter is.
    for name, tensor in tensors.items():
        if name.endswith(".weight") and not name.startswith("adam.") and not tensor.flatten(1).any(1).all():
            raise _damaged(path, f"{name} has only zeros in places")
    return {name.replace("judges.", "discriminators."): tensor for name, tensor in tensors.items()}
