"""What a run shows and records on its way: the progress bar, metrics and sample grids."""

import dataclasses
import json
import math
import time
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from ..common.atomic import write_atomically, write_json
from ..common.errors import UserError
from ..config import Config
from ..images.files import write_image

METRICS_FILE = "metrics.jsonl"
SHOWN = "gan", "cycle", "reconstruction", "discriminator", "critic", "correlation"


def tensorboard_writer_type() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError("--tensorboard needs its package: pip install tensorboard") from error
    return SummaryWriter


class RunLog:
    def __init__(self, run: Path, config: Config, step: int) -> None:
        self.run, self.step = run, step
        self.board = tensorboard_writer_type()(run / "tensorboard", purge_step=step + 1) if config.tensorboard else None
        write_json(run / "config.json", {"trainer": config.KIND, **dataclasses.asdict(config)})
        self._drop_lines_after(step)
        self.bar = tqdm(
            desc="Training", total=config.steps, initial=step, unit="step", dynamic_ncols=True, mininterval=0.5
        )
        self.clock = time.perf_counter()

    def _drop_lines_after(self, step: int) -> None:
        """A killed run has logged steps that it will now take again, and perhaps half a line."""
        path = self.run / METRICS_FILE
        if path.exists():
            lines = [line for line in path.read_text().splitlines(keepends=True) if line.endswith("}\n")]
            write_atomically(path, "".join(line for line in lines if json.loads(line)["step"] <= step).encode())

    def record(self, step: int, metrics: dict[str, float]) -> None:
        """`metrics` are means since the last record."""
        now = time.perf_counter()
        finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
        line = {"step": step, "seconds_per_step": (now - self.clock) / (step - self.step), **finite}
        self.clock, self.step = now, step
        with open(self.run / METRICS_FILE, "a") as file:
            file.write(json.dumps(line) + "\n")
        self.bar.set_postfix(
            {name: f"{metrics[f'AtoB/{name}']:.2f}" for name in SHOWN if f"AtoB/{name}" in metrics}, False
        )
        if self.board:
            for name, value in metrics.items():
                self.board.add_scalar(name, value, step)

    def show(self, step: int, columns: list[Tensor]) -> None:
        """One row for each sample."""
        framed = [F.pad(column.float().expand(-1, 3, -1, -1), (1, 1, 1, 1), value=1) for column in columns]
        grid = torch.cat([*torch.cat(framed, dim=3)], dim=1)
        picture = ((grid + 1) * 127.5).round().byte().permute(1, 2, 0).cpu().numpy()
        write_image(self.run / "samples" / f"step-{step:07}.png", picture)
        if self.board:
            self.board.add_image("samples", picture, step, dataformats="HWC")

    def close(self) -> None:
        self.bar.close()
        if self.board:
            self.board.close()
