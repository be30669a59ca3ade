"""A run's folder: claiming it, and what is left in it when training ends."""

import fcntl
import itertools
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.atomic import write_atomically, write_json
from ..common.errors import UserError
from ..data.dataset import Data
from ..evaluation.figures import camera_figure, curve_figure
from ..evaluation.learned_camera import camera_in_words, describe_camera
from ..model.saved import BEST_FILE, DEMO_DATA, LAST_FILE, TRANSLATED, load_model, model_file
from ..translation.translator import Translator
from .checkpoint import CHECKPOINT_FILE, saved_step
from .log import SAMPLES, read_metrics
from .scoring import why_useless
from .stopping import say

CURVES = "curves.svg"


def unused(path: Path) -> Path:
    """Returns the path, with a number added to its name if it exists."""
    candidates = (path if n == 1 else path.with_name(f"{path.name}-{n}") for n in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def claimed(run: Path, resume: bool) -> Iterator[None]:
    """Locks a run's folder. A new run needs an empty one, or one whose run never saved a step."""
    in_use = run.exists() and any(name[0] != "." and name != DEMO_DATA for name in os.listdir(run))
    if in_use and not resume and saved_step(run) != 0:
        go_on = "add --resume to go on with that run, or " if (run / CHECKPOINT_FILE).exists() else ""
        raise UserError(f"{run} is in use, and nothing in it was changed: {go_on}choose another --out")
    run.mkdir(parents=True, exist_ok=True)
    with open(run / ".lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"another process is training in {run}: wait for it, or choose another --out") from error
        except OSError:
            pass  # the file systems of many clusters have no locks
        for name in () if resume else (BEST_FILE, LAST_FILE):
            (run / name).unlink(missing_ok=True)
        yield


def set_translations_aside(run: Path, step: int) -> None:
    """Renames the test images of the model at `step`, so that they cannot pass for those of a later one."""
    if (run / TRANSLATED).exists():
        (run / TRANSLATED).rename(unused(run / f"{TRANSLATED}-step-{step}"))


def lacks_translations(run: Path, data: Data) -> bool:
    """Says whether a stop has cut the closing translation short."""
    count = sum(path.is_file() for path in (run / TRANSLATED).rglob("[!.]*"))
    return "A" in data.layout.test and count < len(data.held_out["A"])


def _command(script: str, *arguments: object) -> str:
    return shlex.join(["python", "-m", f"cyclegan.{script}", *map(str, arguments)])


def finish(run: Path, data: Data) -> None:
    """Draws the curves, translates the test images, and says what to run next."""
    write_atomically(run / CURVES, curve_figure(read_metrics(run)), durable=False)
    if camera := describe_camera(load_model(model_file(run))):
        write_json(run / "camera.json", camera)
        write_atomically(run / "camera.svg", camera_figure(camera), durable=False)
        say(f"{camera_in_words(camera)}\n  {run / 'camera.json'} and {run / 'camera.svg'} have the rest.")
    reason = why_useless(run)
    outcome = (
        f"Training has failed to give a useful model: {reason}. Check the decisions above." if reason else "Finished."
    )
    say(f"{outcome} Previews are in {run / SAMPLES}, and the curves in {run / CURVES}.")
    labels = ["--labels", "LABELS"] if data.units.classes else []
    say(f"To translate images:\n  {_command('translate', run, 'INPUT', *labels)}")
    if "A" in (test := data.layout.test):
        translated, translator = run / TRANSLATED, Translator(run, device=str(data.device))
        count = translator.translate_files(
            test["A"], translated, test.get("labels") if labels else None, overwrite=True
        )
        kind = "test images" if data.config.data else "synthetic test images"
        say(f"The {count} {kind} are translated in {translated}, by {translator}.")
    say(f"To evaluate the model:\n  {_command('evaluate', run)}")
