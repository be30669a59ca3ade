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
    parser.add_argument("run", type=Path, help="a run folder, its generator.safetensors, or a *_net_G_A.pth")
    parser.add_argument("input", type=Path, help="an image or a folder of images")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default INPUT's name and the direction, here")
    parser.add_argument("--direction", choices=("AtoB", "BtoA"), default="AtoB", help="AtoB makes infrared")
    parser.add_argument("--labels", type=Path, help="the label map or maps, for a paired model trained with them")
    parser.add_argument("--overwrite", action="store_true", help="replace files in --out")
    parser.add_argument("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    parser.add_argument(
        "--tile", type=int, default=DEFAULT_TILE, metavar="N", help="larger images go in tiles of N x N [%(default)s]"
    )
    arguments = parser.parse_args()
    with running_command():
        from cyclegan.translation.translator import Translator

        translator = Translator(arguments.run, arguments.direction, arguments.device, arguments.tile)
        out = arguments.out or Path(f"{arguments.input.resolve().stem}-{arguments.direction}")
        count = translator.translate_files(arguments.input, out, arguments.labels, arguments.overwrite)
        print(f"Translated {count} image{'s' * (count != 1)} into {out}.")


if __name__ == "__main__":
    main()
