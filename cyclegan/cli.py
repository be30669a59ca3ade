"""What the command scripts share: flags from a dataclass, and errors without a traceback."""

import argparse
import dataclasses
import logging
import os
import sys
import typing
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from .common.errors import Note, UserError
from .config import GROUPS, Config, Reading, flag

_VALUE_NAMES = {"range": ("LOW", "HIGH"), "trim": ("TOP", "BOTTOM", "LEFT", "RIGHT"), "calibration": ("GAIN", "OFFSET")}
_MOST_NEEDED = """
examples:
  %(prog)s                         the demo, on a synthetic set
  %(prog)s --data DATA --out RUN   your own data

the flags that most people need:
  --data DATA           the data folder
  --out RUN             the folder for the results
  --resume              go on with the run in --out
  --steps N             train for more or fewer steps
  --source photograph   the sources are photographs, and not renders
"""


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return " ".join(map(_shown, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def add_flags(parser: argparse.ArgumentParser, config_type: type[Reading], without: Collection[str] = ()) -> None:
    """Adds a flag for each field, in groups. Only those that the user gives appear in the parser's result."""
    groups = {title: parser.add_argument_group(title) for title in GROUPS}
    implied = config_type.implied_by({}) if issubclass(config_type, Config) else {}
    for field in dataclasses.fields(config_type):
        if field.name in without:
            continue
        kind: Any = field.type
        if type(None) in typing.get_args(kind):
            kind = typing.get_args(kind)[0]
        options: dict[str, Any]
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(kind) is Literal:
            options = {"choices": typing.get_args(kind)}
        elif typing.get_origin(kind) is tuple:
            items = typing.get_args(kind)
            options = {"type": items[0], "nargs": "+" if ... in items else len(items)}
            options["metavar"] = _VALUE_NAMES.get(field.name.split("_")[0], "N")
        else:
            options = {"type": kind, "metavar": {int: "N", float: "X"}.get(kind)}
        value = implied.get(field.name, field.default)
        text = field.metadata["help"] + ("" if value is None else f" [{_shown(value)}]")
        groups[field.metadata["group"]].add_argument(flag(field.name), default=argparse.SUPPRESS, help=text, **options)


@contextmanager
def running_command() -> Iterator[None]:
    """Prints notes and errors as plain lines, and ends the process on an error or on Ctrl-C."""
    # torch then asks for huge pages. On a CPU, faulting in small ones takes up to a third of a translation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a name need not be UTF-8
    # What these libraries would say about a file, our own messages say.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="PIL")
    usual, said = warnings.formatwarning, set()

    def formatted(message: Any, category: type[Warning], *place: Any, **more: Any) -> str:
        if category is not Note:
            return usual(message, category, *place, **more)
        text = "" if str(message) in said else f"note: {message}\n"
        said.add(str(message))
        return text

    warnings.formatwarning = formatted
    try:
        yield
    except (UserError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):  # which is how torch runs out of it
            raise
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr, flush=True)
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            os._exit(1)  # an orderly exit would wait for the other processes
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def train_from_command_line(config_type: type[Config], description: str | None) -> None:
    """Is the whole of a training script, whose `--help` starts with the `description`."""
    parser = argparse.ArgumentParser(
        usage="%(prog)s [flags]",
        description=f"{description}\n{_MOST_NEEDED}",
        epilog=f"In brackets are the defaults for renders. The presets are:\n{', '.join(config_type.PRESETS)}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="The run folder. By default it is a new one in runs/.")
    parser.add_argument("--resume", action="store_true", help="Goes on from the run's checkpoint, with its settings.")
    parser.add_argument("--config", type=Path, metavar="FILE", help="Takes the settings in a run's config.json.")
    add_flags(parser, config_type)
    flags = vars(parser.parse_args())
    with running_command():
        from .training import train

        train(paired=config_type.KIND == "paired", **flags)
