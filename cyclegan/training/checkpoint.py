"""Everything that a run needs in order to go on exactly where it stopped."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from ..common.errors import UserError
from ..config import Config
from ..model.format import load_description, load_tensors, save_tensors
from ..model.saved import MODEL_FILE, Units, save_model
from .step import Stepper

CHECKPOINT_FILE = "checkpoint.safetensors"


class Checkpoint(NamedTuple):
    """It holds no random state: each step's choices follow from the seed and the step."""

    step: int
    trainer: str
    config: dict[str, Any]
    units: Units
    processes: int
    tensors: dict[str, Tensor]

    def restore(self, stepper: Stepper) -> None:
        for name, tensor in stepper.shared_state().items():
            tensor.copy_(self.tensors[name])
        for name, tensor in stepper.own_state().items():
            tensor.copy_(self.tensors[f"process{stepper.team.rank % self.processes}.{name}"])


def load_checkpoint(run: Path) -> Checkpoint:
    path = run / CHECKPOINT_FILE
    if not path.is_file():
        raise UserError(f"{run} has no {CHECKPOINT_FILE} to resume from: check --out, or leave out --resume")
    tensors, fields = load_tensors(path, "checkpoint"), load_description(path, "checkpoint")
    return Checkpoint(
        **{**fields, "units": Units.from_json(fields["units"])},
        tensors={name.replace("judges.", "discriminators."): value for name, value in tensors.items()},
    )


def save_checkpoint(run: Path, step: int, config: Config, units: Units, stepper: Stepper) -> None:
    """And the model. Every process calls this, and one writes."""
    tensors = stepper.shared_state()
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError(
            f"training has diverged: the weights are not finite at step {step}, and were not saved. The last "
            f"checkpoint in {run} is unharmed. Try a new run with a lower --learning-rate, or with --no-fast"
        )
    team = stepper.team
    for rank, own in enumerate(team.gather({name: value.cpu() for name, value in stepper.own_state().items()})):
        tensors |= {f"process{rank}.{name}": value for name, value in own.items()}
    if team.writes:
        fields = {"config": dataclasses.asdict(config), "units": dataclasses.asdict(units), "processes": team.size}
        # The model first, so that a run whose checkpoint says that it is finished has its final model.
        if step > 0:
            save_model(run / MODEL_FILE, dict(stepper.objective.generators.items()), units, step)
        save_tensors(run / CHECKPOINT_FILE, "checkpoint", tensors, {"step": step, "trainer": config.KIND, **fields})
