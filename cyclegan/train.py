"""Trains a CycleGAN that turns rendered images (trainA) into infrared (trainB). With no arguments, runs a demo."""

import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import train_from_command_line
from cyclegan.config import CycleConfig

if __name__ == "__main__":
    train_from_command_line(CycleConfig, __doc__)
