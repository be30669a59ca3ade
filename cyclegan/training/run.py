"""A run from start to end: its settings, its data, the loop, and the translation of its test images."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..common.atomic import read_json
from ..common.devices import choose_device, working_on
from ..common.errors import UserError
from ..config import Config, CycleConfig, Flags, PairedConfig
from ..data import synthetic
from ..data.dataset import Data
from ..data.decisions import decisions
from ..data.paired import PairedData
from ..data.unpaired import UnpairedData
from ..model.format import understanding, upgrade_settings
from ..model.saved import DEMO_DATA
from ..objectives.cycle import CycleObjective, DefaultCycle, PaperCycle
from ..objectives.paired import PairedObjective, PaperPaired
from . import distributed, folder
from .checkpoint import CHECKPOINT_FILE, Checkpoint, Weights, load_checkpoint, load_weights, save_checkpoint
from .fast import fast_by_default
from .log import tensorboard_writer_type
from .loop import Loop
from .step import Stepper
from .stopping import say


class Trainer(NamedTuple):
    """The classes that make up a kind of training."""

    config: type[Config]
    data: type[Data]
    objectives: dict[str, type[CycleObjective | PairedObjective]]  # by the value of `networks`


CYCLE = Trainer(CycleConfig, UnpairedData, {"plain": DefaultCycle, "paper": PaperCycle})
PAIRED = Trainer(PairedConfig, PairedData, {"plain": PairedObjective, "paper": PaperPaired})


def _stored_settings(path: Path, kind: str) -> Flags:
    settings = read_json(path, "give the config.json of a run")
    settings.pop("decisions", None)
    if (stored_kind := settings.pop("trainer", kind)) != kind:
        raise UserError(f"{path} is from a {stored_kind} run: give it to the script that started that run")
    # A run writes every setting that its format has, and a hand-written file only some.
    if "camera" in settings or not {"tensorboard", "cache_gib", "w_m"} <= set(settings):
        return settings
    return upgrade_settings(settings, kind, 2 if "networks" in settings else 1)


def _new_config(trainer: Trainer, flags: Flags, config_file: Path | None) -> tuple[Config, Weights | None]:
    stored = None if config_file is None else _stored_settings(config_file, trainer.config.KIND)
    config = trainer.config.from_flags(flags, stored)
    if not config.init_from:
        return config, None
    reads = distributed.rank() == 0
    weights = distributed.from_rank_0(load_weights(Path(config.init_from), config.KIND) if reads else None)
    assert weights
    networks = {"networks": config.networks} if "preset" in flags else {}  # a preset's must not give way in silence
    return trainer.config.from_flags({**weights.flags, **networks, **flags}, stored), weights


def _resumed_config(trainer: Trainer, checkpoint: Checkpoint, flags: Flags, run: Path) -> Config:
    if checkpoint.trainer != trainer.config.KIND:
        raise UserError(f"{run} is a {checkpoint.trainer} run: resume it with the script that started it")
    with understanding(run / CHECKPOINT_FILE):
        stored = trainer.config(**checkpoint.config)
    config = stored.resumed_with(flags)
    if checkpoint.step >= config.steps and (config.data, config.steps) != (stored.data, stored.steps):
        raise _finished(run, checkpoint.step)
    return config


def _finished(run: Path, step: int) -> UserError:
    return UserError(
        f"{run} has finished its {step} steps, and nothing in it was changed: "
        f"to train on, add --steps with more than {step}"
    )


def _device(config: Config) -> torch.device:
    if ":" in (config.device or "") and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise UserError(
            f"--device {config.device} would put all processes on one GPU: give --device cuda, "
            "and choose the GPUs with CUDA_VISIBLE_DEVICES"
        )
    return choose_device(config.device)


def _demo_data(root: Path, config: Config) -> Path:
    """Renders the demo's set, once on each machine."""
    machines = distributed.gather(os.uname().nodename)
    if machines.index(machines[distributed.rank()]) == distributed.rank():
        synthetic.write_set(root, paired=config.KIND == "paired")
    distributed.any_rank(False)  # the others wait for it
    return root


def _take_steps(trainer: Trainer, run: Path, data: Data, start: Checkpoint | Weights | None) -> int:
    """Builds the networks, and trains them from `start`. Returns the step that was reached and saved."""
    config: Any = data.config
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        objective = trainer.objectives[config.networks](config, data.units, data.has_missing)
    if isinstance(start, Weights):
        start.copy_into(objective)
    fast = fast_by_default(data.device) if config.fast is None else config.fast
    with working_on(data.device, tuned=fast, full_precision=objective.needs_full_precision):
        stepper = Stepper(objective, data.device, fast)
        if isinstance(start, Checkpoint):
            start.restore(stepper)
        objective.adapt_to(data.surveys)  # after restoring, since a resumed run may have other data
        if not isinstance(start, Checkpoint):
            save_checkpoint(run, 0, config, stepper)  # a run's first file, so that it can always resume
        if fast and distributed.rank() == 0:
            say("Compiling the networks, which can take a few minutes the first time.")
        return Loop(run, data, stepper, start.step if isinstance(start, Checkpoint) else 0)()


def train(
    data: str | Path | None = None,
    out: str | Path | None = None,
    *,
    paired: bool = False,
    resume: bool = False,
    config: str | Path | None = None,
    **settings: Any,
) -> Path:
    """Trains a model, as `train.py` does, and returns the run's folder.

    If the run is told to stop, it saves and raises KeyboardInterrupt.

    Args:
        data: The data folder. Without it, a synthetic demo set is rendered.
        out: The run folder. By default it is a new one in runs/.
        paired: Whether to train on aligned pairs, as `train_paired.py` does.
        resume: Whether to go on from the checkpoint in `out`.
        config: The config.json of a run, whose settings are taken.
        settings: Any of the command's flags, such as `steps=5000` or `learning_rate=1e-3`.
    """
    trainer, flags = PAIRED if paired else CYCLE, {**settings, **({"data": data} if data else {})}
    if resume and (out is None or config is not None):
        raise UserError(
            "--resume needs --out, the folder of the run, and takes that run's settings in place of --config"
        )
    for name in "data", "init_from":  # so that the run resumes from any folder
        if flags.get(name):
            flags[name] = os.path.abspath(flags[name])

    with distributed.process_group(), ExitStack() as cleanup:
        leads, checkpoint, weights = distributed.rank() == 0, None, None
        if resume and out is not None:
            checkpoint = distributed.from_rank_0(load_checkpoint(Path(out)) if leads else None)
            assert checkpoint
            chosen = _resumed_config(trainer, checkpoint, flags, Path(out))
        else:
            chosen, weights = _new_config(trainer, flags, None if config is None else Path(config))
        run = distributed.from_rank_0(Path(out or folder.unused(Path("runs", Path(chosen.data or "demo").name))))
        device = _device(chosen)
        if leads:
            if chosen.tensorboard:
                tensorboard_writer_type()  # if it is missing, the folder stays free for the next try
            cleanup.enter_context(folder.claimed(run, resume))
        distributed.any_rank(False)  # no process goes on before the folder is claimed

        root = Path(chosen.data) if chosen.data else _demo_data(run / DEMO_DATA, chosen)
        dataset = trainer.data(root, chosen, device, checkpoint.units if checkpoint else None)
        step = checkpoint.step if checkpoint else 0
        if step < chosen.steps:
            if leads:
                folder.set_translations_aside(run, step)
                kind = "" if chosen.data else "a synthetic demo set of "
                say(f"Training on {kind}{dataset}, on {device}, into {run}.")
                say("\n".join(f"  {title.capitalize()}: {text}" for title, text in decisions(dataset).items()))
            step = _take_steps(trainer, run, dataset, checkpoint or weights)
        elif leads and not folder.lacks_translations(run, dataset):
            raise _finished(run, step)

        if leads and step < chosen.steps:
            say(f"Stopped and saved at step {step}. To go on, run the same command with: --out {run} --resume")
        elif leads:
            folder.finish(run, dataset)
    if step < chosen.steps:
        raise KeyboardInterrupt
    return run
