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
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", required=True, metavar="DIR", help="with trainA, trainB, testA and perhaps testB")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the runs and the report")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs of each preset [3]")
    parser.add_argument(
        "--presets", nargs="+", choices=CycleConfig.PRESETS, default=[*CycleConfig.PRESETS], help="[all]"
    )
    parser.add_argument("--devices", nargs="+", default=(), help="one run on each at a time; by default every GPU")
    add_flags(parser, CycleConfig, without=SET_BY_THE_SWEEP)
    flags = vars(parser.parse_args())
    out, seeds, presets, devices = (flags.pop(name) for name in ("out", "seeds", "presets", "devices"))
    with running_command():
        from cyclegan.study.sweep import sweep

        ranking, failed = sweep(flags, out, seeds, presets, devices)
    print("Distance from the real power spectrum, in dB:")
    for row in ranking:
        print(f"  {row.name:18}{row.means.get('spectrum_distance', float('nan')):6.2f}")
    print(f"The report is {out / 'report.html'}.")
    if failed:
        sys.exit(f"error: these runs failed and are left out: {', '.join(map(str, failed))}")


if __name__ == "__main__":
    main()
