"""What the command scripts share: flags from a dataclass, and errors without a traceback."""

import argparse
import dataclasses
import os
import sys
import types
import typing
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from .common.errors import UserError
from .common.limits import MAX_PIXELS
from .config import Config, flag


def add_flags(parser: argparse.ArgumentParser, config_type: Any, without: Collection[str] = ()) -> None:
    """One flag for each field. Only those that the user gives appear in the result."""
    for field in dataclasses.fields(config_type):
        if field.name in without:
            continue
        kind: Any = field.type
        if isinstance(kind, types.UnionType):  # with None
            kind = typing.get_args(kind)[0]
        options: dict[str, Any]
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(kind) is Literal:
            options = {"choices": typing.get_args(kind)}
        elif typing.get_origin(kind) is tuple:
            items = typing.get_args(kind)
            options = {"type": items[0], "nargs": "+" if ... in items else len(items), "metavar": "N"}
        else:
            options = {"type": kind, "metavar": {int: "N", float: "X"}.get(kind)}
        value = config_type.PRESETS["default"].get(field.name, field.default)
        default = "" if value is None else f" [{value:g}]" if kind is float else f" [{value}]"
        parser.add_argument(
            flag(field.name), default=argparse.SUPPRESS, help=field.metadata["help"] + default, **options
        )


@contextmanager
def running_command() -> Iterator[None]:
    # OpenCV reads these when it is imported. It then refuses a huge image by its header, and leaves messages to us.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # torch then asks for huge pages. On a CPU, faulting in small ones takes up to a third of a translation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def train_from_command_line(config_type: type[Config], description: str | None) -> None:
    presets = f"Presets: {', '.join(config_type.PRESETS)}."
    parser = argparse.ArgumentParser(description=description, epilog=presets, allow_abbrev=False)
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder; by default a new one in runs/")
    parser.add_argument("--resume", action="store_true", help="go on from the run's checkpoint, with its settings")
    add_flags(parser, config_type)
    flags = vars(parser.parse_args())
    out, resume = flags.pop("out"), flags.pop("resume")
    with running_command():
        from .training.run import run_training
        from .training.tasks import TASKS

        if not run_training(TASKS[config_type], flags, out, resume):
            sys.exit(130)
