"""The versioned format of checkpoints and models."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..common.atomic import write_atomically
from ..common.errors import UserError

FORMAT = 1


def save_tensors(path: Path, kind: str, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    """As safetensors, which load without running any code."""
    metadata = {"kind": kind, "format": str(FORMAT), "description": json.dumps(description)}
    write_atomically(path, save({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, metadata))


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise UserError(f"{path} is not a {kind} of fused_ssim")
            if int(metadata["format"]) > FORMAT:
                raise UserError(f"{path} has format {metadata['format']}, from a later release: upgrade fused_ssim")
            yield file
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or not a {kind} ({error})") from error


def load_description(path: Path, kind: str) -> dict[str, Any]:
    with _opened(path, kind) as file:
        return dict(json.loads(file.metadata()["description"]))


def load_tensors(path: Path, kind: str) -> dict[str, Tensor]:
    with _opened(path, kind) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
