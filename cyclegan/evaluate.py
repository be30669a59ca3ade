"""Gives a verdict on how realistic generated infrared is, and writes a report with its measures and figures.

Give a run folder, or give --real, --generated and --out.
"""

import argparse
import sys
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
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("run", nargs="?", default=None, help="A run folder, which is evaluated with its own folders and settings.")
    add("--real", type=Path, metavar="DIR", help="The real infrared images.")
    add("--generated", type=Path, action="append", metavar="DIR", help="A generated set. It may be repeated.")
    add("--source", type=Path, metavar="DIR", help="The images that were translated.")
    add("--train", type=Path, metavar="DATA", help="The data folder of the training, on which the baseline is fitted.")
    add("--out", type=Path, metavar="DIR", help="The folder for the report. For a run it is RUN/evaluation.")
    add("--paired", action="store_true", help="Says that the real set holds each generated image's true one, by name.")
    text = "Adds the Fréchet and kernel distances on DINOv2-small, which comes from the hub or from this folder."
    add("--features", nargs="?", const="facebook/dinov2-small", metavar="DIR", help=text)
    text = "The infrared scale. By default it is found."
    add("--range", dest="intensity_range", type=float, nargs=2, metavar=("LOW", "HIGH"), help=text)
    add_flags(parser, Reading)
    options = vars(parser.parse_args())
    run, folders = options.pop("run"), options.pop("generated", [])
    if folders if run else not (folders and {"real", "out"} <= options.keys()):
        parser.error("give either a run folder, or --real, --generated and --out")
    out = options.pop("out", None) or Path(run, "evaluation")
    with running_command():
        from cyclegan.evaluation import evaluate, evaluate_run, verdict_on, write_report
        from cyclegan.evaluation.documents import check_folder
        from cyclegan.evaluation.measures import DISTANCES, MEASURES
        from cyclegan.evaluation.report import TABLE

        check_folder(out, TABLE, [*folders, options.get("real"), options.get("source")])  # before the work
        evaluation = evaluate_run(run, **options) if run else evaluate(generated=titles_of(folders), **options)
        write_report(evaluation, out)
    for name in evaluation.generated:
        print(f"{name}:\n" * (len(folders) > 1) + f"{verdict_on(evaluation, name)}\n")
    for metric in (*DISTANCES, "psnr", "psnr_without_noise"):
        found = [f"{name} {m.metrics[metric].value:.3g}" for name, m in evaluation.sets.items() if metric in m.metrics]
        if found:
            print(f"{MEASURES[metric].title}: {', '.join(found)}")
    print(f"The report is {out / 'report.html'}.")


if __name__ == "__main__":
    main()
