"""Trains every preset with several seeds, and reports which is best and which of the paper's claims hold.

Run it again to go on where it stopped, or with more seeds.
"""

import argparse
import sys
from pathlib import Path

if not __package__:  # run as a script: import the checkout that it lies in
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from cyclegan.cli import add_flags, running_command
from cyclegan.config import CycleConfig

SET_BY_THE_SWEEP = "data", "preset", "seed", "device", "ssim_weight", "windows", "window_weights", "w_m", "w_s", "w_c"


def main() -> None:
    parser = argparse.ArgumentParser(
        usage="%(prog)s --data DIR --out DIR [flags]", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--data", required=True, metavar="DIR", help="The data folder, with trainA, trainB, testA and perhaps testB.")
    add("--out", type=Path, required=True, metavar="DIR", help="The folder for the runs and the report.")
    add("--seeds", type=int, default=3, metavar="N", help="The number of runs of each preset. [3]")
    add(
        "--presets",
        nargs="+",
        choices=CycleConfig.PRESETS,
        default=[*CycleConfig.PRESETS],
        help="By default all are run.",
    )
    add(
        "--devices", nargs="+", default=(), help="Each of these trains one run at a time. By default they are the GPUs."
    )
    add("--paired", action="store_true", help="Says that testB holds the true image of each in testA, under its name.")
    add_flags(parser, CycleConfig, without=SET_BY_THE_SWEEP)
    flags = vars(parser.parse_args())
    own = [flags.pop(name) for name in ("out", "seeds", "presets", "devices", "paired")]
    with running_command():
        from cyclegan.evaluation.measures import DISTANCES
        from cyclegan.study.sweep import sweep

        ranking, summary, failed = sweep(flags, *own)
    print("\n".join(summary))
    print(f"\n{'':22}{'classifier':>10}{'spectrum (dB)':>15}{'histogram':>11}  faults")
    for row in ranking:
        detector, spectrum, histogram = (f"{row.means[name]:.2f}" if name in row.means else "" for name in DISTANCES)
        print(f"{row.name:22}{detector:>10}{spectrum:>15}{histogram:>11}  {', '.join(row.faults)}")
    print(f"The report is {own[0] / 'report.html'}.")
    if failed:
        sys.exit(f"error: these runs failed and are left out: {', '.join(map(str, failed))}")


if __name__ == "__main__":
    main()
