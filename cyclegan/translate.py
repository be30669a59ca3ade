"""Translates a file or a folder with a trained model, into the target's units and depth."""

import argparse
import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import add_flags, running_command
from cyclegan.common.limits import DEFAULT_TILE
from cyclegan.config import Reading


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
    add("--sequence", action="store_true", help="Takes the images, in the order of their numbers, as one video.")
    add("--overwrite", action="store_true", help="Replaces files in --out.")
    add("--device", help="cpu, cuda or cuda:N. By default it is a GPU if there is one.")
    add("--tile", type=int, default=DEFAULT_TILE, metavar="N", help="Larger images go in tiles of N x N. [%(default)s]")
    add_flags(parser, Reading, without=["resize"])
    options = vars(parser.parse_args())
    source, out, labels, overwrite = (options.pop(name) for name in ("input", "out", "labels", "overwrite"))
    with running_command():
        from cyclegan.translation import Translator

        translator = Translator(**options)
        out = out or Path(f"{source.resolve().name if source.is_dir() else source.stem}-{options['direction']}")
        count = translator.translate_files(source, out, labels, overwrite)
        print(f"Translated {count} image{'s' * (count != 1)} into {out}, by {translator}.")


if __name__ == "__main__":
    main()
