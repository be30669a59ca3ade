"""The training loop, which CycleGAN and paired training share."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import torch

from ..config import Config
from ..images.reader import run_ahead
from ..objectives.base import Batch, Data, Objective
from .checkpoint import Checkpoint, save_checkpoint
from .distributed import Team
from .log import RunLog
from .step import Stepper, fast_by_default

PREVIEWS = 4


def learning_rate(config: Config, step: int) -> float:
    """Constant, then falling in a straight line over the second half."""
    return config.learning_rate * min(1, 2 * (config.steps - step) / config.steps)


def stack(samples: list[Batch]) -> Batch:
    return tuple(torch.stack(parts) for parts in zip(*samples, strict=True))


def batches(data: Data, config: Config, team: Team, start: int) -> Iterator[tuple[Batch, np.random.Generator]]:
    """Each step's batch and its source of chance. The processes take turns through one shuffled order."""

    def load(step: int) -> list[Batch]:
        first = (step * team.size + team.rank) * config.batch
        return [data.load(position) for position in range(first, first + config.batch)]

    for step, samples in enumerate(run_ahead(load, range(start, config.steps)), start):
        rng = np.random.default_rng([config.seed, step, team.rank])
        yield stack([data.crop(frames, rng) for frames in samples]), rng


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can finish its step and save."""
    received: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in signals}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def train(
    run: Path,
    config: Config,
    data: Data,
    objective_type: type[Objective],
    device: torch.device,
    team: Team,
    checkpoint: Checkpoint | None,
) -> int:
    """Returns the step that it reached and saved, which is short of `config.steps` if it was asked to stop."""
    torch.manual_seed(config.seed)
    objective = objective_type(config, data.units)
    stepper = Stepper(objective, device, fast_by_default(device) if config.fast is None else config.fast, team)
    step = checkpoint.step if checkpoint else 0
    previews = stack([data.crop(data.load(position, preview=True), None) for position in range(PREVIEWS)])

    with ExitStack() as cleanup:
        stops = cleanup.enter_context(stop_requests())
        if checkpoint:
            checkpoint.restore(stepper)
        else:
            save_checkpoint(run, step, config, data.units, stepper)  # a run's first file, so that it can always resume
        log = cleanup.enter_context(closing(RunLog(run, config, step))) if team.writes else None

        recent = []
        for batch, rng in batches(data, config, team, step):
            objective.prepare(step, rng)
            recent.append(stepper(batch, learning_rate(config, step)).clone())
            step += 1
            if log:
                log.bar.update()

            stopping = team.any(bool(stops))
            saving = stopping or step % config.save_every == 0 or step == config.steps
            if saving or step % config.log_every == 0:
                means, recent = torch.stack(recent).mean(0), []
                team.average([means])
                saving = saving or not means.isfinite().all()  # which ends a run that has diverged
                if log:
                    log.record(step, dict(zip(stepper.metric_names, means.tolist(), strict=True)))
            if saving:
                save_checkpoint(run, step, config, data.units, stepper)
                if log:
                    with torch.no_grad():
                        log.show(step, objective.preview(previews))
            if stopping:
                break
    return step
