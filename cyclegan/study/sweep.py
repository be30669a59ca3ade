"""Trains every preset with several seeds, one run on each device at a time, and reports on them all."""

import dataclasses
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

from ..common.atomic import read_json
from ..common.errors import UserError
from ..config import CycleConfig, Flags, flag
from ..data.dataset import Data
from ..data.decisions import FINGERPRINT, decisions
from ..data.unpaired import UnpairedData
from ..evaluation import evaluate
from ..evaluation.documents import check_folder
from ..evaluation.pairs import similarity
from ..images.image_set import open_set
from ..images.pixels import to_grey
from ..images.reader import Reader
from ..model.format import load_description
from ..model.saved import CONFIG_FILE, TRANSLATED
from ..training.checkpoint import CHECKPOINT_FILE, saved_step
from ..training.folder import lacks_translations
from ..training.stopping import say, stop_requests
from ..translation import Translator
from .ranking import Row, Run
from .report import TABLE, write_sweep_report

_MOST_CYCLES = 30


def _check_run(folder: Path, wanted: CycleConfig, fingerprint: str) -> None:
    """Runs are comparable only if each was trained as this sweep would train it."""
    if not saved_step(folder):
        return
    remedy = "give the earlier flags and data, move that run away, or choose another --out"
    stored = CycleConfig(**load_description(folder / CHECKPOINT_FILE, "checkpoint")["config"])
    for field in dataclasses.fields(wanted):
        before, now = getattr(stored, field.name), getattr(wanted, field.name)
        if before != now and (field.name in ("data", "steps") or not field.metadata["free"]):
            raise UserError(
                f"{folder} was trained with {flag(field.name)} {before}, but this sweep has {now}: {remedy}"
            )
    if read_json(folder / CONFIG_FILE, remedy).get("decisions", {}).get(FINGERPRINT, fingerprint) != fingerprint:
        raise UserError(f"{folder} was trained on other images than are now in {wanted.data}: {remedy}")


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
    """Trains each run in a process of its own, so that a crash ends only that one. Returns those that are trained."""
    free: queue.SimpleQueue[str] = queue.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, torch.get_num_threads() // len(devices))
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": search_path}

    def is_trained(run: Run) -> bool:
        return saved_step(out / str(run)) == steps  # a damaged checkpoint has none, and the run's own log will name it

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
        say("Stopped and saved. The same command goes on from here.")
        raise KeyboardInterrupt
    return [run for run in runs if is_trained(run)]


def _cycle_ssim(folder: Path, data: Data, device: str) -> float:
    """Returns the mean SSIM of F(G(x)) with x. It also completes the run's translations, if a stop cut them short."""
    if lacks_translations(folder, data):
        Translator(folder, device=device).translate_files(data.layout.test["A"], folder / TRANSLATED, overwrite=True)
    back = Translator(folder, "BtoA", device, noise=0)
    source, made = data.held_out["A"].on(back.target), open_set(folder / TRANSLATED, Reader(), most=_MOST_CYCLES)
    scores = [
        similarity(source.domain.to_unit_range(to_grey(back(made.read(index)))), to_grey(source[partner]))
        for index, partner in enumerate(made.partners_in(source))
    ]
    return float(np.nanmean(scores))


def sweep(
    flags: Flags, out: Path, seeds: int, presets: Sequence[str], devices: Sequence[str] = (), paired: bool = False
) -> tuple[list[Row], list[str], list[Run]]:
    """Trains, evaluates and ranks. Returns the ranking, the sentences that sum it up, and the runs that failed.

    `flags` are the settings that all runs share. If `paired`, testB holds the true image of each in testA.
    """
    if seeds < 1:
        raise UserError(f"--seeds must be at least 1, but is {seeds}")
    flags = {**flags, **{name: os.path.abspath(flags[name]) for name in ("data", "init_from") if name in flags}}
    config = CycleConfig.from_flags(flags)
    # Unless they are given, all presets get the default's size and length, so that they can be compared.
    flags = {name: getattr(config, name) for name in ("size", "width", "blocks", "steps")} | flags
    runs = [Run(preset, seed) for seed in range(seeds) for preset in dict.fromkeys(presets)]
    configs = [CycleConfig.from_flags({**flags, **run._asdict()}) for run in runs]
    check_folder(out, TABLE)
    data = UnpairedData(Path(flags["data"]), dataclasses.replace(configs[0], cache_gib=0), torch.device("cpu"), None)
    if "A" not in data.layout.test:
        raise UserError(f"{config.data} has no testA, which the sweep translates to compare its runs")
    for run, wanted in zip(runs, configs, strict=True):
        _check_run(out / str(run), wanted, decisions(data)[FINGERPRINT])
    out.mkdir(parents=True, exist_ok=True)

    devices = devices or [f"cuda:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]
    cycle_ssims = {}
    for run in tqdm(_train_all(runs, out, flags, config.steps, devices), "Measuring cycles", unit="run", leave=False):
        try:
            cycle_ssims[run] = _cycle_ssim(out / str(run), data, devices[0])
        except UserError as error:
            tqdm.write(f"{run} failed: {error}")
    if not cycle_ssims:
        raise UserError(f"every run failed: see the logs in {out}")

    evaluation = evaluate(
        (data.layout.train | data.layout.test)["B"],
        {str(run): out / str(run) / TRANSLATED for run in cycle_ssims},
        data.layout.test["A"],
        paired=paired,
        train=config.data,
        intensity_range=config.range_b,
        **dataclasses.asdict(config.reading),
    )
    failed = [run for run in runs if run not in cycle_ssims]
    return *write_sweep_report(out, config, evaluation, cycle_ssims, failed), failed
