"""Gives a verdict on how realistic generated infrared is, and writes a report with its measures and figures."""

import argparse
import sys
import textwrap
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import add_flags, running_command
from cyclegan.config import Reading


def titles_of(folders: list[Path]) -> dict[str, Path]:
    """Names the folders by the shortest ends of their paths that tell them apart."""
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    if len(paths) == 1:
        return {"generated": paths[0]}
    length = 1
    while len(titles := {str(Path(*path.parts[-length:])): path for path in paths}) < len(paths) or (
        {"real", "source"} & set(titles)
    ):
        length += 1
    return titles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--real", type=Path, required=True, metavar="DIR", help="The real infrared images.")
    add(
        "--generated",
        type=Path,
        required=True,
        action="append",
        metavar="DIR",
        help="A generated set. It may be repeated.",
    )
    add("--source", type=Path, metavar="DIR", help="The images that were translated.")
    add("--train", type=Path, metavar="DATA", help="The data folder of the training, on which the baseline is fitted.")
    add("--out", type=Path, required=True, metavar="DIR", help="The folder for the report.")
    add("--paired", action="store_true", help="Says that --real holds each generated image's true one, under its name.")
    add(
        "--features",
        nargs="?",
        const="facebook/dinov2-small",
        metavar="DIR",
        help="Adds the Fréchet and kernel distances on DINOv2-small, which comes from the hub or from this folder.",
    )
    add("--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="The infrared scale. By default it is found.")
    add_flags(parser, Reading)
    options = vars(parser.parse_args())
    out, folders, options["intensity_range"] = (options.pop(name) for name in ("out", "generated", "range"))
    with running_command():
        from cyclegan.evaluation import evaluate, verdict_on, write_report
        from cyclegan.evaluation.documents import check_folder
        from cyclegan.evaluation.measures import DISTANCES, MEASURES
        from cyclegan.evaluation.report import TABLE

        check_folder(out, TABLE)  # refuses a wrong folder before the work
        evaluation = evaluate(generated=titles_of(folders), **options)
        write_report(evaluation, out)
    for name in evaluation.generated:
        print(textwrap.fill(f"{name}: {verdict_on(evaluation, name)}", 100, break_on_hyphens=False), end="\n\n")
    for metric in (*DISTANCES, "psnr"):
        found = [f"{name} {m.metrics[metric].value:.3f}" for name, m in evaluation.sets.items() if metric in m.metrics]
        if found:
            print(f"{MEASURES[metric].title}: {', '.join(found)}")
    print(f"The report is {out / 'report.html'}.")


if __name__ == "__main__":
    main()
