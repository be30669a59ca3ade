"""The settings of a training run. Each field is a flag, and is stored with the run."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from .common.errors import UserError

Flags = Mapping[str, Any]
ConfigType = TypeVar("ConfigType", bound="Config")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(default: Any, help: str, least: float = 0, free: bool = False) -> Any:
    """A field whose numbers are at least `least`. A free one may change when a run is resumed."""
    return dataclasses.field(default=default, metadata={"help": help, "least": least, "free": free})


@dataclass(frozen=True)
class Config:
    KIND: ClassVar[str]
    PRESETS: ClassVar[dict[str, Flags]]
    DEMO: ClassVar[Flags]  # a model and a run small enough for two CPU cores

    data: str | None = option(None, "the data folder; without it, a synthetic demo set is rendered", free=True)
    preset: str = option("default", "a named set of loss weights; flags override it")
    steps: int = option(100_000, "the length of the run; the learning rate falls over its second half", 1, free=True)
    size: int = option(256, "the side of the training crops, a multiple of 4", 24)
    resize: int | None = option(None, "scale each image's shorter side to this, in translation too", 8)
    batch: int = option(1, "crops a step, for each process", 1)
    seed: int = option(0, "fixes the first weights and the order of the data")
    learning_rate: float = option(2e-4, "Adam's")

    ssim_weight: float = option(1.0, "beta, the weight of the SSIM term")
    windows: tuple[int, ...] = option((11, 22), "the sizes of the SSIM windows", 3)
    window_weights: tuple[float, ...] | None = option(None, "their weights; by default equal shares")
    window: Literal["gaussian", "uniform"] = option("gaussian", "their shape")
    w_m: float = option(1.0, "SSIM's factor on the mean")
    w_s: float = option(1.0, "on the standard deviation")
    w_c: float = option(1.0, "on the covariance")

    width: int = option(64, "channels in the first layer of each network", 1)
    blocks: int = option(9, "the generator's residual blocks")
    skips: bool = option(True, "U-Net skips; without them, the generator is the plain one of junyanz's CycleGAN")

    range_a: tuple[float, float] | None = option(None, "the source's low and high value; by default found", -math.inf)
    range_b: tuple[float, float] | None = option(None, "the same for the infrared images", -math.inf)
    false_colour_to_grey: bool = option(False, "take the brightness of false-colour infrared, which is not temperature")

    device: str | None = option(None, "cpu, cuda or cuda:N; by default a GPU if there is one", free=True)
    fast: bool | None = option(None, "bfloat16, compiled networks and a CUDA graph; by default on a GPU", free=True)
    cache_gib: float = option(1.0, "memory on the device for decoded images; the rest is streamed", free=True)
    log_every: int = option(100, "steps between lines of metrics.jsonl", 1, free=True)
    save_every: int = option(2000, "steps between checkpoints and sample grids", 1, free=True)
    tensorboard: bool = option(False, "also log to TensorBoard", free=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, least = getattr(self, field.name), field.metadata["least"]
            if isinstance(value, list):  # as argparse and JSON give them
                object.__setattr__(self, field.name, value := tuple(value))
            numbers = [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, (int, float))]
            if not all(math.isfinite(number) and number >= least for number in numbers):
                raise UserError(f"{flag(field.name)} must be finite and at least {least}, but is {value}")
        for name in "w_m", "w_s", "w_c", "ssim_weight":
            if getattr(self, name) > 1000:
                raise UserError(f"{flag(name)} must be at most 1000, but is {getattr(self, name)}")
        if self.size % 4:
            raise UserError(f"--size must be a multiple of 4, but is {self.size}")
        if max(self.windows) > self.size:
            raise UserError(f"--windows {self.windows} do not fit in --size {self.size}")
        if self.window_weights and len(self.window_weights) != len(self.windows):
            raise UserError(f"--window-weights {self.window_weights} needs one for each of --windows {self.windows}")
        for name, ends in ("range_a", self.range_a), ("range_b", self.range_b):
            if ends and ends[0] >= ends[1]:
                raise UserError(f"{flag(name)} must be a low and then a higher value, but is {ends}")

    @classmethod
    def from_flags(cls: type[ConfigType], flags: Flags) -> ConfigType:
        preset = flags.get("preset", "default")
        if preset not in cls.PRESETS:
            raise UserError(f"--preset must be one of {', '.join(cls.PRESETS)}, but is {preset!r}")
        return cls(**{**({} if flags.get("data") else cls.DEMO), **cls.PRESETS[preset], **flags})

    def resumed_with(self: ConfigType, flags: Flags) -> ConfigType:
        resumed = dataclasses.replace(self, **flags)
        for field in dataclasses.fields(self):
            before, after = getattr(self, field.name), getattr(resumed, field.name)
            if before != after and not field.metadata["free"]:
                raise UserError(
                    f"this run was started with {flag(field.name)} {before} and cannot go on with {after}: "
                    "leave the flag out, or start a new run"
                )
        return resumed


def _table_5(weight_11: float, weight_22: float) -> Flags:
    return {"window_weights": (weight_11, weight_22), "w_m": 20.0, "w_s": 20.0, "w_c": 20.0}


@dataclass(frozen=True)
class CycleConfig(Config):
    KIND = "cycle"
    PRESETS: ClassVar[dict[str, Flags]] = {
        "l1": {"ssim_weight": 0.0},
        "case1": _table_5(1.0, 0.0),
        "case2": _table_5(0.6, 0.4),
        "case3": _table_5(0.5, 0.5),
        "case4": _table_5(0.4, 0.6),
        "case5": _table_5(0.0, 1.0),
        "caseI": {"w_m": 20.0},
        "caseII": {"w_s": 20.0},
        "caseIII": {"w_c": 20.0},
        "default": {"w_m": 20.0, "w_s": math.sqrt(20), "w_c": 20.0},
    }
    DEMO: ClassVar[Flags] = {
        "size": 64,
        "width": 16,
        "blocks": 3,
        "steps": 1200,
        "learning_rate": 5e-4,
        "save_every": 500,
    }

    cycle_weight: float = option(10.0, "lambda, the weight of the cycle's L1 loss")
    identity_weight: float = option(0.1, "alpha, the weight of the identity loss; not relative to lambda")
    direct_ssim_weight: float = option(0.0, "the weight of a further SSIM term, between input and output")
    gan_loss: Literal["least-squares", "log"] = option("least-squares", "the adversarial loss")
    keep_polarity: bool = option(True, "keep hot from turning cold; the paper has no such term")
    pool: int = option(50, "how many earlier outputs the discriminators also learn from")
    contrast: float = option(0.2, "change each crop's contrast by up to this share")
    rotate: bool = option(True, "turn half of the crops by 270 degrees")


@dataclass(frozen=True)
class PairedConfig(Config):
    KIND = "paired"
    PRESETS: ClassVar[dict[str, Flags]] = {
        "fragment": {"ssim_weight": 0.0, "l1_weight": 0.6},
        "default": {"ssim_weight": 100.0, "l1_weight": 100.0},
    }
    DEMO: ClassVar[Flags] = {**CycleConfig.DEMO, "steps": 1000}

    l1_weight: float = option(0.6, "the weight of the L1 loss against the real image")
    penalty_weight: float = option(10.0, "the weight of each of the critic's two gradient penalties")
    penalty_power: float = option(2.0, "the power of the gradient's norm in them", 1)
    labels: bool = option(True, "use the label maps, if the data has any")
    heights: bool = option(True, "tell the generator each pixel's height in the frame, which tells sky from road")
