"""Writes files so that each is either whole or absent."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from .errors import UserError


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Writes a file and its folders. A kill or a full disk leaves the old file as it was.

    If `durable`, the old or the new file also survives a power cut.
    """
    # The file's own name may already be as long as a name can be.
    partial = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{path} could not be written ({error.strerror}); any earlier version is unharmed") from error


def write_json(path: Path, content: Any) -> None:
    """Writes `content` as indented JSON."""
    write_atomically(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def read_json(path: Path, remedy: str) -> dict[str, Any]:
    """Returns the JSON object in a file. If there is none, the error ends with the `remedy`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as JSON ({error}): {remedy}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no JSON object: {remedy}")
    return content
