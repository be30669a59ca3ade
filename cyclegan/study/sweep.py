"""Trains every preset with several seeds, one run on each device at a time, and reports on them all."""

import dataclasses
import json
import os
import queue
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ..common.atomic import write_json
from ..common.errors import UserError
from ..config import CycleConfig, Flags, flag
from ..data.unpaired import UnpairedData
from ..evaluation import evaluate
from ..evaluation.image_sets import open_set
from ..evaluation.pairs import similarity
from ..images.reader import Reader
from ..model.format import load_description
from ..objectives.base import TestSet
from ..training.checkpoint import CHECKPOINT_FILE
from ..training.loop import stop_requests
from ..training.run import TRANSLATED
from ..translation.translator import Translator
from .report import Row, Run, write_sweep_report

SETTINGS_FILE, CYCLE_FILE = "sweep.json", "cycle.json"


def _check_folder(out: Path, config: CycleConfig) -> None:
    """Runs are comparable only if they share their settings."""
    path = out / SETTINGS_FILE
    if path.is_file():
        earlier = CycleConfig(**json.loads(path.read_text()))
        earlier.resumed_with(dataclasses.asdict(config))
        if earlier.steps != config.steps:
            raise UserError(f"{out} is a sweep with --steps {earlier.steps}: give that, or choose another --out")
    elif out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is in use, and nothing in it was changed: choose another --out")


def _arguments(flags: Flags) -> list[str]:
    arguments = []
    for name, value in flags.items():
        if isinstance(value, bool):
            arguments.append(flag(name if value else f"no_{name}"))
        else:
            arguments += [flag(name), *map(str, value if isinstance(value, (list, tuple)) else [value])]
    return arguments


def _run_until_stopped(command: list[str], environment: dict[str, str], log_path: Path, stops: list[int]) -> int:
    """Returns the exit status. A request to stop is passed on as SIGTERM, on which a run saves."""
    with open(log_path, "a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    while True:
        try:
            return process.wait(0.5)
        except subprocess.TimeoutExpired:
            if stops:
                process.terminate()


def _train_all(runs: list[Run], out: Path, flags: Flags, steps: int, devices: Sequence[str]) -> list[Run]:
    """Each in a process of its own, so that a crash ends only that run. Returns those that are trained."""
    free: queue.SimpleQueue[str] = queue.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, torch.get_num_threads() // len(devices))
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": search_path}

    def is_trained(run: Run) -> bool:
        checkpoint = out / str(run) / CHECKPOINT_FILE
        try:
            return checkpoint.is_file() and load_description(checkpoint, "checkpoint")["step"] >= steps
        except UserError:  # a damaged checkpoint, which the run's own log will name
            return False

    def train(run: Run) -> None:
        folder, log_path, device = out / str(run), out / f"{run}.log", free.get()
        own = {"out": folder, "preset": run.preset, "seed": run.seed, "device": device}
        resume = ["--resume"] * (folder / CHECKPOINT_FILE).exists()
        try:
            if stops:
                return
            command = [sys.executable, "-m", "cyclegan.train", *_arguments({**flags, **own}), *resume]
            if _run_until_stopped(command, environment, log_path, stops) and not stops:
                tqdm.write(f"{run} failed: see {log_path}")
        finally:
            free.put(device)

    left = [run for run in runs if not is_trained(run)]
    with stop_requests() as stops, ThreadPoolExecutor(len(devices)) as pool:
        finished = as_completed([pool.submit(train, run) for run in left])
        for future in tqdm(finished, "Training", len(runs), initial=len(runs) - len(left), unit="run"):
            future.result()
    if stops:
        print("Stopped and saved. The same command goes on from here.")
        raise KeyboardInterrupt
    return [run for run in runs if is_trained(run)]


def _cycle_ssim(folder: Path, test: TestSet, device: str) -> float:
    """The mean SSIM of F(G(x)) with x. It also completes the run's translations, if a stop cut them short."""
    if not (folder / CYCLE_FILE).is_file():
        there, back = (Translator(folder, direction, device) for direction in ("AtoB", "BtoA"))
        source = open_set("source", test.source, Reader(), there.units.resize, there.source)
        if len([*(folder / TRANSLATED).rglob("[!.]*.*")]) != len(source):
            there.translate_files(test.source, folder / TRANSLATED, overwrite=True)
        made = open_set("generated", folder / TRANSLATED, Reader(), None, there.target)
        scores = [
            similarity(source.domain.to_unit_range(back(made.read(index))), source[partner])
            for index, partner in enumerate(made.partners_in(source))
        ]
        write_json(folder / CYCLE_FILE, {"ssim": float(np.mean(scores))})
    return float(json.loads((folder / CYCLE_FILE).read_text())["ssim"])


def sweep(
    flags: Flags, out: Path, seeds: int, presets: Sequence[str], devices: Sequence[str] = ()
) -> tuple[list[Row], list[Run]]:
    """`flags` are the fields of CycleConfig that all runs share. Returns the ranking, and the runs that failed."""
    if seeds < 1:
        raise UserError(f"--seeds must be at least 1, but is {seeds}")
    flags = {**flags, "data": os.path.abspath(flags["data"])}
    config = CycleConfig.from_flags(flags)
    _check_folder(out, config)
    test = UnpairedData(Path(flags["data"]), dataclasses.replace(config, cache_gib=0), torch.device("cpu"), None).test
    if test is None:
        raise UserError(f"{config.data} has no testA, which the sweep translates to compare its runs")
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / SETTINGS_FILE, dataclasses.asdict(config))

    devices = devices or [f"cuda:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]
    runs = [Run(preset, seed) for seed in range(seeds) for preset in dict.fromkeys(presets)]
    cycle_ssims = {}
    for run in tqdm(_train_all(runs, out, flags, config.steps, devices), "Measuring cycles", unit="run", leave=False):
        try:
            cycle_ssims[run] = _cycle_ssim(out / str(run), test, devices[0])
        except UserError as error:
            tqdm.write(f"{run} failed: {error}")
    if not cycle_ssims:
        raise UserError(f"every run failed: see the logs in {out}")

    generated = {str(run): out / str(run) / TRANSLATED for run in cycle_ssims}
    evaluation = evaluate(
        test.real,
        generated,
        test.source,
        resize=config.resize,
        intensity_range=config.range_b,
        false_colour_to_grey=config.false_colour_to_grey,
    )
    failed = [run for run in runs if run not in cycle_ssims]
    return write_sweep_report(out, config, evaluation, cycle_ssims, failed), failed
