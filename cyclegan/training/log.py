"""What a run shows and records on its way: the progress bar, metrics and previews."""

import dataclasses
import json
import math
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..common.atomic import write_atomically, write_json
from ..common.errors import UserError
from ..config import Config
from ..images.files import encode_png
from ..images.raster import Image
from ..model.saved import CONFIG_FILE
from .stopping import Forgiving, say

METRICS_FILE, SAMPLES = "metrics.jsonl", "samples"
_SHOWN = "gan", "cycle", "reconstruction", "ssim", "discriminator", "critic", "correlation"


def tensorboard_writer_type() -> Any:
    """Returns TensorBoard's writer class, or says how to install it."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError("--tensorboard needs its package: pip install tensorboard") from error
    return SummaryWriter


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Returns the lines of a run's log, without any that a crash has cut off or spoilt."""
    path, lines = run / METRICS_FILE, []
    for text in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            if isinstance(line := json.loads(text), dict) and isinstance(line.get("step"), int):
                lines.append(line)
    return lines


class RunLog:
    """The log of a run that starts, or goes on, at this `step`."""

    def __init__(self, run: Path, config: Config, decisions: dict[str, str], step: int) -> None:
        self.run, self.step = run, step
        self.board = tensorboard_writer_type()(run / "tensorboard", purge_step=step + 1) if config.tensorboard else None
        write_json(run / CONFIG_FILE, {"trainer": config.KIND, **dataclasses.asdict(config), "decisions": decisions})
        if (run / METRICS_FILE).exists():  # a killed run has logged steps that it will now take again
            kept = [json.dumps(line) + "\n" for line in read_metrics(run) if line["step"] <= step]
            write_atomically(run / METRICS_FILE, "".join(kept).encode())
        options: Any = {"unit": "step", "dynamic_ncols": True, "mininterval": 0.5, "file": Forgiving(sys.stderr)}
        self.bar = tqdm(desc="Training", total=config.steps, initial=step, disable=None, **options)
        self.clock = time.perf_counter()

    def record(self, step: int, metrics: dict[str, float]) -> None:
        """Writes a line of `metrics`, whose losses are means since the last line."""
        now = time.perf_counter()
        finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
        line = {"step": step, "seconds_per_step": (now - self.clock) / (step - self.step), **finite}
        self.clock, self.step = now, step
        with open(self.run / METRICS_FILE, "a") as file:
            file.write(json.dumps(line) + "\n")
        shown = {name: f"{metrics[f'AtoB/{name}']:.2f}" for name in _SHOWN if f"AtoB/{name}" in metrics}
        self.bar.set_postfix(shown, False)
        if self.board:
            for name, value in metrics.items():
                self.board.add_scalar(name, value, step)

    def show(self, step: int, picture: Image) -> None:
        """Writes a step's preview and, if no terminal shows the bar, a line."""
        if self.bar.disable:
            say(f"Saved step {step} of {self.bar.total}.")
        write_atomically(self.run / SAMPLES / f"step-{step:07}.png", encode_png(picture), durable=False)
        if self.board:
            self.board.add_image("samples", picture, step, dataformats="HWC")

    def close(self) -> None:
        """Ends the progress bar, and flushes TensorBoard's file."""
        self.bar.close()
        if self.board:
            self.board.close()
