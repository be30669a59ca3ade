"""The command line of both trainers."""

import argparse
import sys
from pathlib import Path

from .command import add_flags, running_command
from .config import Config


def train_from_command_line(config_type: type[Config], description: str | None) -> None:
    presets = f"Presets: {', '.join(config_type.PRESETS)}."
    parser = argparse.ArgumentParser(description=description, epilog=presets, allow_abbrev=False)
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder; by default a new one in runs/")
    parser.add_argument("--resume", action="store_true", help="go on from the run's checkpoint, with its settings")
    add_flags(parser, config_type)
    flags = vars(parser.parse_args())
    out, resume = flags.pop("out"), flags.pop("resume")
    with running_command():
        from .runs import run_training
        from .trainers import TASKS

        if not run_training(TASKS[config_type], flags, out, resume):
            sys.exit(130)
