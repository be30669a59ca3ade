"""Files that are whole or absent."""

import json
import os
from pathlib import Path
from typing import Any

from .errors import UserError


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """A kill or a full disk leaves the old file as it was. If `durable`, so does a power cut."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UserError(f"{path} could not be written ({error.strerror}); any earlier version is unharmed") from error


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())
