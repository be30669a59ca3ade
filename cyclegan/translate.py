"""Translates a file or a folder with a trained model, into the target's units and depth."""

import argparse
import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import running_command
from cyclegan.common.limits import DEFAULT_TILE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("run", type=Path, help="A run folder, whose best model is taken, a model file, or a *_net_G_A.pth.")
    add("input", type=Path, help="An image, or a folder of images.")
    add("--out", type=Path, metavar="DIR", help="The folder for the results. By default it is INPUT-AtoB, here.")
    add("--direction", choices=("AtoB", "BtoA"), default="AtoB", help="AtoB makes infrared, and BtoA goes back.")
    add("--labels", type=Path, help="The label map or a folder of them, for a model that was trained with labels.")
    add(
        "--noise", type=float, default=1.0, metavar="X", help="The strength of the generator's noise; 0 gives none. [1]"
    )
    add("--seed", type=int, default=0, metavar="N", help="Fixes that noise. [0]")
    add("--overwrite", action="store_true", help="Replaces files in --out.")
    add("--device", help="cpu, cuda or cuda:N. By default it is a GPU if there is one.")
    add("--tile", type=int, default=DEFAULT_TILE, metavar="N", help="Larger images go in tiles of N x N. [%(default)s]")
    given = parser.parse_args()
    with running_command():
        from cyclegan.translation import Translator

        translator = Translator(given.run, given.direction, given.device, given.tile, given.noise, given.seed)
        name = given.input.resolve().name if given.input.is_dir() else given.input.stem
        out = given.out or Path(f"{name}-{given.direction}")
        count = translator.translate_files(given.input, out, given.labels, given.overwrite)
        print(f"Translated {count} image{'s' * (count != 1)} into {out}, by {translator}.")


if __name__ == "__main__":
    main()
