"""Writes a trained model as an ONNX file that takes images of any size, from the source's units to the target's."""

import argparse
import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import running_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("run", type=Path, help="A run folder, whose best model is taken, or a model file.")
    add("--out", type=Path, required=True, metavar="FILE", help="The ONNX file to write.")
    add("--direction", choices=("AtoB", "BtoA"), default="AtoB", help="AtoB makes infrared, and BtoA goes back.")
    add("--overwrite", action="store_true", help="Replaces that file if it exists.")
    given = parser.parse_args()
    with running_command():
        from cyclegan.translation import Translator
        from cyclegan.translation.onnx_export import export_onnx

        translator = Translator(given.run, given.direction, "cpu")
        inputs, difference = export_onnx(translator, given.out, given.overwrite)
    print(
        f"Wrote {given.out} from {translator}. In ONNX Runtime its results differ by at most {difference:.2g} counts."
    )
    print("Its inputs are float32:", *inputs, sep="\n  ")


if __name__ == "__main__":
    main()
