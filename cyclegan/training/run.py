"""A run from start to end: its folder, its settings, the loop, and the translation of its test images."""

import itertools
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from ..common.devices import choose_device
from ..common.errors import UserError
from ..config import Config, Flags
from ..data import synthetic
from ..objectives.base import Data, Task
from ..translation.translator import Translator
from .checkpoint import CHECKPOINT_FILE, Checkpoint, load_checkpoint
from .distributed import Team, joined_team
from .log import tensorboard_writer_type
from .loop import train

DEMO_DATA, TRANSLATED = "synthetic-data", "translated"


def _free_folder(name: str) -> Path:
    candidates = (Path("runs", name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


@contextmanager
def _claimed(run: Path, resume: bool) -> Iterator[None]:
    if not resume and run.exists() and any(name[0] != "." and name != DEMO_DATA for name in os.listdir(run)):
        go_on = "add --resume to go on with that run, or " if (run / CHECKPOINT_FILE).exists() else ""
        raise UserError(f"{run} is in use, and nothing in it was changed: {go_on}choose another --out")
    run.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(run / ".lock", blocking=False):
            yield
    except filelock.Timeout as error:
        raise UserError(f"another process is training in {run}: wait for it, or choose another --out") from error


def _resumed_config(task: Task, checkpoint: Checkpoint, flags: Flags, run: Path) -> Config:
    if checkpoint.trainer != task.config.KIND:
        raise UserError(f"{run} is a {checkpoint.trainer} run: resume it with the script that started it")
    config = task.config(**checkpoint.config).resumed_with(flags)
    if checkpoint.step >= config.steps:
        raise UserError(
            f"{run} has finished its {checkpoint.step} steps, and nothing in it was changed: "
            f"to train on, add --steps with more than {checkpoint.step}"
        )
    return config


def _demo_data(root: Path, config: Config, team: Team) -> Path:
    """Rendered once on each machine. The set is always the same."""
    machines = team.gather(os.uname().nodename)
    if machines.index(machines[team.rank]) == team.rank:
        synthetic.write_set(root, paired=config.KIND == "paired")
    team.any(False)  # the others wait for it
    return root


def _command(script: str, *arguments: object) -> str:
    return shlex.join(["python", "-m", f"cyclegan.{script}", *map(str, arguments)])


def _finish(run: Path, config: Config, data: Data) -> None:
    """Translates the test images, and says what to look at and what to run next."""
    print(f"Finished. Sample grids are in {run / 'samples'}.")
    labels = ["--labels", "LABELS"] if data.units.classes else []
    print(f"To translate images:\n  {_command('translate', run, 'INPUT', *labels)}")
    if test := data.test:
        translated = run / TRANSLATED
        count = Translator(run, device=config.device).translate_files(
            test.source, translated, test.labels, overwrite=True
        )
        print(f"The {count} {'' if config.data else 'synthetic '}test images are translated in {translated}.")
        options: list[object] = ["--real", test.real, "--generated", translated, "--source", test.source]
        options += ["--paired"] * (config.KIND == "paired") + ["--false-colour-to-grey"] * config.false_colour_to_grey
        options += ["--resize", config.resize] if config.resize else []
        options += ["--range", *config.range_b] if config.range_b else []
        print(f"To evaluate them:\n  {_command('evaluate', *options, '--out', run / 'evaluation')}")


def run_training(task: Task, flags: Flags, out: Path | None = None, resume: bool = False) -> bool:
    """Trains with the fields of `task.config` in `flags`. Returns False if it was stopped before the end."""
    if resume and out is None:
        raise UserError("--resume needs --out, the folder of the run")
    if flags.get("data"):
        flags = {**flags, "data": os.path.abspath(flags["data"])}  # so that the run resumes from any folder
    with joined_team() as team, ExitStack() as cleanup:
        run = team.from_writer(out or _free_folder(Path(flags.get("data") or "demo").name))
        checkpoint = team.from_writer(load_checkpoint(run) if resume and team.writes else None)
        config = _resumed_config(task, checkpoint, flags, run) if checkpoint else task.config.from_flags(flags)
        device = choose_device(config.device)
        if team.writes:
            if config.tensorboard:
                tensorboard_writer_type()  # if it is missing, the folder stays free for the next try
            cleanup.enter_context(_claimed(run, resume))
        team.any(False)  # no process goes on before the folder is claimed

        root = Path(config.data) if config.data else _demo_data(run / DEMO_DATA, config, team)
        data = task.data(root, config, device, checkpoint.units if checkpoint else None)
        if team.writes:
            kind = "" if config.data else "a synthetic demo set of "
            print(f"Training on {kind}{data.summary}, on {device}, into {run}.")
        step = train(run, config, data, task.objective, device, team, checkpoint)

        if team.writes and step < config.steps:
            print(f"Stopped and saved at step {step}. To go on, run the same command with: --out {run} --resume")
        elif team.writes:
            _finish(run, config, data)
        return step == config.steps
