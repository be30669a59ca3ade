"""Trains a generator on aligned visible images, labels and infrared. With no arguments, runs a demo."""

import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import train_from_command_line
from cyclegan.config import PairedConfig

if __name__ == "__main__":
    train_from_command_line(PairedConfig, __doc__)
