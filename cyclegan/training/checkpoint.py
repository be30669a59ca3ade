"""Stores everything that a run needs in order to go on exactly where it stopped, and starts runs from other runs."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from ..common.errors import UserError
from ..config import Config, Flags
from ..model.format import load_description, load_tensors, save_tensors, understanding
from ..model.saved import LAST_FILE, Model, load_model, model_file, save_model
from ..model.units import Units
from ..objectives.base import Objective
from . import distributed
from .step import Stepper

CHECKPOINT_FILE = "checkpoint.safetensors"


class Checkpoint(NamedTuple):
    """It holds no random state, because each step's choices follow from the seed and the step."""

    step: int
    trainer: str
    config: dict[str, Any]
    units: Units
    processes: int
    tensors: dict[str, Tensor]

    def restore(self, stepper: Stepper) -> None:
        """Copies its tensors into a stepper's. If there are more processes now, some share a state to start from."""
        for name, tensor in stepper.shared_state().items():
            tensor.copy_(self.tensors[name])
        for name, tensor in stepper.own_state().items():
            tensor.copy_(self.tensors[f"process{distributed.rank() % self.processes}.{name}"])


def load_checkpoint(run: Path) -> Checkpoint:
    """Reads the checkpoint in a run folder."""
    path = run / CHECKPOINT_FILE
    if not path.is_file():
        raise UserError(f"{run} has no {CHECKPOINT_FILE} to resume from: check --out, or leave out --resume")
    tensors, fields = load_tensors(path, "checkpoint"), load_description(path, "checkpoint")
    with understanding(path):
        return Checkpoint(**{**fields, "units": Units.from_json(fields["units"])}, tensors=tensors)


def saved_step(run: Path) -> int | None:
    """Returns the step of a run's checkpoint, or None if it has no readable one."""
    try:
        return int(load_description(run / CHECKPOINT_FILE, "checkpoint")["step"])
    except (UserError, OSError):
        return None


def save_checkpoint(run: Path, step: int, config: Config, stepper: Stepper) -> None:
    """Writes the checkpoint and the last model. Every process calls this, and the first one writes."""
    tensors, units = stepper.shared_state(), stepper.objective.units
    for rank, own in enumerate(distributed.gather({name: value.cpu() for name, value in stepper.own_state().items()})):
        tensors |= {f"process{rank}.{name}": value for name, value in own.items()}
    if distributed.rank() == 0:
        # The model comes first, so that a run whose checkpoint says that it is finished has its final model.
        if step > 0:
            save_model(run / LAST_FILE, Model(stepper.exported, units, step))
        description = {"step": step, "trainer": config.KIND, "processes": distributed.world_size()}
        description |= {"config": dataclasses.asdict(config), "units": dataclasses.asdict(units)}
        save_tensors(run / CHECKPOINT_FILE, "checkpoint", tensors, description)


class Weights(NamedTuple):
    """What `--init-from` takes from a model, and from the checkpoint beside it if it is a run folder."""

    place: Path
    flags: Flags  # the settings that the weights' shapes fix
    tensors: dict[str, Tensor]  # named as an objective's parameters are

    def copy_into(self, objective: Objective) -> None:
        """Replaces the first weights of each network that the model has."""
        networks = tuple({name.rsplit(".", name.count(".") - 1)[0] for name in self.tensors})
        ours = {name: value for name, value in objective.named_parameters() if name.startswith(networks)}
        theirs = {name: value for name, value in self.tensors.items() if name.split(".")[1] in objective.DIRECTIONS}
        if ours.keys() != theirs.keys() or any(value.shape != theirs[name].shape for name, value in ours.items()):
            raise UserError(
                f"--init-from {self.place} has other networks than this run: leave out --preset, --networks, --width, "
                "--blocks, --skips and --camera, and use data with the same colours and classes and the same --source"
            )
        for name, parameter in ours.items():
            parameter.detach().copy_(theirs[name])


def load_weights(place: Path, trainer: str) -> Weights:
    """Reads a run folder or a model file, for a new run of this kind of `trainer`."""
    model = load_model(model_file(place))
    tensors = {
        f"generators.{direction}.{name}": value
        for direction, generator in model.generators.items()
        for name, value in generator.state_dict().items()
    }
    if (place / CHECKPOINT_FILE).is_file() and (checkpoint := load_checkpoint(place)).trainer == trainer:
        tensors |= {name: value for name, value in checkpoint.tensors.items() if name.startswith("discriminators.")}
    return Weights(place, dataclasses.asdict(model.generators["AtoB"].architecture), tensors)
