"""Checks and times everything that needs a GPU: `python -m bench.check_gpu OUT`.

It needs no network. Each stage has its own log in OUT, ends within 9 minutes, and runs whether or not the earlier
ones passed. Without a GPU the same stages are rehearsed on the CPU, at a small size.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from cyclegan.data import synthetic
from cyclegan.images.files import write_raster
from cyclegan.images.raster import make_raster

from .measuring import describe_machine

ROOT = Path(__file__).parents[1]
STAGE_SECONDS = 530
SANITIZER_TOOLS = "memcheck", "racecheck", "initcheck"
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def write_data(root):
    """Writes frames of 384 x 384, which hold a crop of the full size. The infrared ones have 16 bits."""
    rng = np.random.default_rng(0)
    for split, count in ("train", 12), ("test", 3):
        for index in range(count):
            scenes = [[synthetic.draw_scene(rng) for _ in range(3)] for _ in range(3)]
            thermal = np.block([[synthetic.render_thermal(scene, rng) for scene in row] for row in scenes])
            for name, image in ("A", synthetic.render_clean(np.block(scenes))), ("B", 7000 + 8 * np.uint16(thermal)):
                write_raster(root / f"{split}{name}" / f"{index}.png", make_raster(image))


def stages(out, on_gpu):
    """Returns each stage's commands, by its name."""
    run, python = out / "run", [sys.executable, "-m"]

    def tests(*paths, chosen):
        return [*PYTEST, *paths, *(["-m", "gpu"] if on_gpu else ["-m", "not emulator", "-k", chosen])]

    def sanitized(tool):
        # Without torch's caching allocator, each tensor has its own bounds.
        launcher = [
            "env",
            "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
            "compute-sanitizer",
            "--error-exitcode=1",
            f"--tool={tool}",
        ]
        launcher += ["--kernel-name", "kns=ssim"] * (tool != "initcheck")
        files = [f"tests/loss/test_{name}.py" for name in ("masks", "maps", "volumes", "multiscale")]
        return [[*launcher * on_gpu, *tests(*(files if tool == "memcheck" else files[:2]), chosen="cpu and map")]]

    def benchmark(name, path, chosen, rehearsed):
        return [[*PYTEST, path, "--benchmark", f"--save={out / name}.json", "-k", chosen if on_gpu else rehearsed]]

    size, steps = ([], 1500) if on_gpu else (["--size=32", "--width=4", "--blocks=1"], 10)
    return {
        "loss-tests": [tests("tests/loss", chosen="cpu and papers_settings")],
        "trainer-tests": [tests("tests/cyclegan", chosen="batches_and_tensors")],
        **{tool: sanitized(tool) for tool in SANITIZER_TOOLS},
        "loss": benchmark("loss", "bench/test_loss.py", "cuda", "overhead"),
        "replays": benchmark("replays", "bench/test_graphs.py", "replays", "replays"),
        "block-widths": benchmark("block-widths", "bench/test_graphs.py", "block_widths", "block_widths"),
        "steps": benchmark("steps", "bench/test_training.py", "cuda and not paper", "step and paired"),
        "training": [
            [*python, "cyclegan.train", f"--data={out / 'data'}", f"--out={run}", f"--steps={steps}", *size],
            [*python, "cyclegan.train", f"--out={run}", "--resume", f"--steps={2 * steps}"],
            [*python, "cyclegan.translate", run, out / "data/testA", f"--out={out / 'translated'}", "--overwrite"],
            [
                *python,
                "cyclegan.train",
                f"--data={out / 'data'}",
                f"--out={run / 'case3'}",
                "--preset=case3",
                f"--steps={steps // 3}",
                *size,
            ],
        ],
    }


def run_stage(commands, log_path):
    """Returns "passed", "failed" or "out of time"."""
    end = time.monotonic() + STAGE_SECONDS
    with open(log_path, "w") as log:
        for command in commands:
            process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True)
            try:
                if process.wait(max(0, end - time.monotonic())):
                    return "failed"
            except subprocess.TimeoutExpired:
                return "out of time"
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
    return "passed"


def main():
    on_gpu, names = torch.cuda.is_available(), [*stages(Path(), False)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The folder for the results.")
    parser.add_argument("--stages", nargs="+", choices=names, default=names, help="By default all are run.")
    given = parser.parse_args()
    out, summary_path = given.out.resolve(), given.out / "summary.json"
    if out.exists() and any(out.iterdir()) and not summary_path.exists():
        sys.exit(f"error: {out} holds other files: choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    results = json.loads(summary_path.read_text())["stages"] if summary_path.exists() else {}

    def save():
        summary = {"rehearsal": not on_gpu, "machine": describe_machine(), "stages": results}
        summary_path.write_text(json.dumps(summary, indent=2) + "\n")

    save()
    print("Checking the GPU." if on_gpu else "There is no GPU, so this is a rehearsal on the CPU.", flush=True)
    for name in given.stages:
        start = time.monotonic()
        if name == "training":
            shutil.rmtree(out / "run", ignore_errors=True)
            write_data(out / "data")
        if on_gpu and name in SANITIZER_TOOLS and not shutil.which("compute-sanitizer"):
            outcome = "skipped, since compute-sanitizer is not on the PATH"
        else:
            outcome = run_stage(stages(out, on_gpu)[name], out / f"{name}.log")
        results[name] = {"outcome": outcome, "seconds": round(time.monotonic() - start)}
        save()
        print(f"{name:15}{results[name]['seconds']:4} s  {outcome}", flush=True)
    sys.exit(any(not results[name]["outcome"].startswith(("passed", "skipped")) for name in given.stages))


if __name__ == "__main__":
    main()
