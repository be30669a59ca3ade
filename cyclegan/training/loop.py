"""The training loop, which CycleGAN and paired training share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import torch

from ..common.errors import UserError
from ..common.parallel import run_ahead
from ..config import Config
from ..data.dataset import Batch, Data
from ..data.decisions import decisions
from ..model.saved import LAST_FILE, Model
from . import distributed
from .checkpoint import save_checkpoint
from .log import RunLog
from .preview import preview
from .scoring import Scorer
from .step import Stepper
from .stopping import stop_requests


def learning_rate(config: Config, step: int, warm_up_steps: int) -> float:
    """The rate rises, stays constant, and falls in a straight line over the second half."""
    return config.learning_rate * min(1, (step + 1) / warm_up_steps, 2 * (config.steps - step) / config.steps)


def stack(samples: list[Batch]) -> Batch:
    """Joins the crops of several samples into a batch."""
    return tuple(torch.stack(parts) for parts in zip(*samples, strict=True))


def batches(data: Data, start: int) -> Iterator[tuple[Batch, np.random.Generator]]:
    """Yields each step's batch and its source of chance. The processes take turns through one shuffled order."""
    config, rank, world_size = data.config, distributed.rank(), distributed.world_size()

    def load(step: int) -> list[Batch]:
        first = (step * world_size + rank) * config.batch
        return [data.load(position) for position in range(first, first + config.batch)]

    for step, samples in enumerate(run_ahead(load, range(start, config.steps)), start):
        rng = np.random.default_rng([config.seed, step, rank])
        yield stack([data.crop(frames, rng) for frames in samples]), rng


class Loop:
    """Takes the steps of a run from `step` on, and logs, scores and saves them."""

    def __init__(self, run: Path, data: Data, stepper: Stepper, step: int) -> None:
        self.run, self.data, self.config, self.stepper, self.step = run, data, data.config, stepper, step
        self.scorer = Scorer(run, data) if distributed.rank() == 0 else None
        self.log: RunLog | None = None
        self.recent: list[torch.Tensor] = []
        self.saved_step = step

    def __call__(self) -> int:
        """Returns the step that was reached and saved, which is short of `config.steps` if the run was told to stop."""
        config, upcoming, bad_file = self.config, batches(self.data, self.step), None
        with ExitStack() as cleanup:
            stops = cleanup.enter_context(stop_requests())
            if distributed.rank() == 0:
                self.log = cleanup.enter_context(closing(RunLog(self.run, config, decisions(self.data), self.step)))
            while self.step < config.steps:
                try:
                    batch, rng = next(upcoming)
                except UserError as error:
                    bad_file = error
                if distributed.any_rank(bool(stops or bad_file)):
                    break
                if self.recent:
                    self._pause(self.step % config.score_every == 0, self.step % config.save_every == 0)
                self.stepper.objective.prepare(self.step, rng)
                rate = learning_rate(config, self.step, self.stepper.objective.WARM_UP_STEPS)
                self.recent.append(self.stepper(batch, rate).clone())
                self.step += 1
                if self.log:
                    self.log.bar.update()
            if self.step > self.saved_step:
                self._pause(self.step % config.score_every == 0 or self.step == config.steps, True)
        if problems := [text for text in distributed.gather(bad_file and str(bad_file)) if text]:
            raise UserError(
                f"{problems[0]}\nThe run is saved at step {self.step}: go on with --out {self.run} --resume"
            )
        return self.step

    def _record(self, scores: dict[str, float]) -> None:
        means, self.recent = torch.stack(self.recent).mean(0), []
        distributed.average([means])
        if self.log:
            losses = dict(zip(self.stepper.metric_names, means.tolist(), strict=True))
            self.log.record(self.step, losses | {f"held_out/{name}": value for name, value in scores.items()})
        if not means.isfinite().all():
            raise self._failure("diverged: its losses are not finite")

    def _failure(self, what: str) -> UserError:
        return UserError(
            f"training has {what} at step {self.step}, and was not saved. What {self.run} holds from step "
            f"{self.saved_step} is unharmed. Try a new run with a lower --learning-rate, or with --no-fast"
        )

    def _pause(self, scores_now: bool, saves_now: bool) -> None:
        """Logs, scores and saves, as far as each is due. Only fixed steps are scored, so a stop changes no model."""
        stepper, is_due = self.stepper, scores_now or saves_now
        if is_due and not torch.stack([tensor.isfinite().all() for tensor in stepper.shared_state().values()]).all():
            raise self._failure("diverged: its weights are not finite")
        scores = self.scorer(stepper) if self.scorer and is_due else None
        if is_due or self.step % self.config.log_every == 0:
            self._record(scores.measures if scores else {})
        if is_due and distributed.any_rank(bool(scores and scores.has_collapsed)):
            raise self._failure("collapsed: its outputs are almost constant")
        if self.scorer and scores and scores_now:
            self.scorer.keep_if_best(scores, Model(stepper.exported, stepper.objective.units, self.step))
        if saves_now:
            save_checkpoint(self.run, self.step, self.config, stepper)
            self.saved_step = self.step
            if self.log:
                self.log.show(self.step, preview(self.run / LAST_FILE, self.data))
