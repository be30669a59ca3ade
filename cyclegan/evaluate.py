"""Measures how realistic generated infrared is, and writes report.html, metrics.json and images.csv."""

import argparse
import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import running_command

HEADLINES = "spectrum_distance", "neighbour_accuracy", "edge_agreement", "inverted_share", "psnr", "ssim"


def titles_of(folders: list[Path]) -> dict[str, Path]:
    """The shortest ends of their paths that tell the folders apart."""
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
    parser.add_argument("--real", type=Path, required=True, metavar="DIR", help="real infrared images")
    parser.add_argument("--generated", type=Path, required=True, action="append", metavar="DIR", help="may be repeated")
    parser.add_argument("--source", type=Path, metavar="DIR", help="the images that were translated")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--paired", action="store_true", help="--real holds each generated image's true one, by name")
    parser.add_argument(
        "--features",
        nargs="?",
        const="facebook/dinov2-small",
        metavar="DIR",
        help="add Fréchet and kernel distances on DINOv2-small, from the hub or from this folder",
    )
    parser.add_argument(
        "--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the infrared scale; by default found"
    )
    parser.add_argument(
        "--false-colour-to-grey", action="store_true", help="take the brightness of false-colour infrared"
    )
    parser.add_argument("--resize", type=int, metavar="N", help="for a model trained with --resize: the same number")
    arguments = parser.parse_args()
    with running_command():
        from cyclegan.evaluation import evaluate, write_report
        from cyclegan.evaluation.documents import METRIC_TITLES, check_replaceable
        from cyclegan.evaluation.report import FILES

        check_replaceable(arguments.out, FILES)
        evaluation = evaluate(
            arguments.real,
            titles_of(arguments.generated),
            arguments.source,
            paired=arguments.paired,
            features=arguments.features,
            resize=arguments.resize,
            intensity_range=arguments.range,
            false_colour_to_grey=arguments.false_colour_to_grey,
        )
        write_report(evaluation, arguments.out)
    for metric in HEADLINES:
        found = [f"{name} {m.metrics[metric].value:.3f}" for name, m in evaluation.sets.items() if metric in m.metrics]
        if found:
            print(f"{METRIC_TITLES[metric]}: {', '.join(found)}")
    print(f"The report is {arguments.out / 'report.html'}.")


if __name__ == "__main__":
    main()
