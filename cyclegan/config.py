"""The settings of a training run. Each field is a flag, and is stored with the run.

A field's own default is that of a default run. `Config.from_flags` lays the paper's row and a preset over those.
"""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from .common.errors import UserError
from .common.limits import SMALLEST_CROP

Flags = Mapping[str, Any]
RUN, DATA, NETWORKS, LOSS, MACHINE = GROUPS = "the run", "the data", "the networks", "the loss", "speed and logging"
_CHOICES = {"preset", "networks", "source", "camera", "keep_polarity"}  # from which other defaults follow
_HUGE = 3.5e38  # just beyond float32


def flag(name: str) -> str:
    """Returns the command-line flag of a field."""
    return "--" + name.replace("_", "-")


def option(group: str, default: Any, help: str, least: float = 0, most: float = 2**62, free: bool = False) -> Any:
    """Declares a field whose numbers lie from `least` to `most`. A `free` one may change when a run is resumed."""
    metadata = {"group": group, "help": help, "limits": (least, most), "free": free}
    return dataclasses.field(default=default, metadata=metadata)


def _has_type(value: Any, kind: Any) -> bool:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is tuple:
        right_length = isinstance(value, tuple) and (len(value) > 0 if ... in parts else len(value) == len(parts))
        return right_length and all(_has_type(item, parts[0]) for item in value)
    return isinstance(value, (int, float) if kind is float else kind)


@dataclass(frozen=True)
class Reading:
    """What the user knows about the files. It is stored with the model."""

    resize: int | None = option(DATA, None, "Scales each image's shorter side to this, in translation too.", 8, 2**14)
    false_colour_to_grey: bool = option(
        DATA, False, "Accepts false-colour infrared, and takes its brightness.", free=True
    )
    raw_counts: bool = option(DATA, False, "Reads the sensor's counts from DJI's and FLIR's radiometric JPEGs.")
    nodata_a: tuple[float, ...] | None = option(
        DATA, None, "Source values that mean no data.", -_HUGE, _HUGE, free=True
    )
    nodata_b: tuple[float, ...] | None = option(
        DATA, None, "Infrared values that mean no data.", -_HUGE, _HUGE, free=True
    )
    trim_b: tuple[int, int, int, int] | None = option(
        DATA,
        None,
        "Leaves out so many lines at the top, the bottom, the left and the right of each infrared frame.",
        free=True,
    )
    ignore_alpha: bool | None = option(
        DATA, None, "Takes transparent pixels as they are, and not as missing.", free=True
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, (least, most) = getattr(self, field.name), field.metadata["limits"]
            if isinstance(value, list):  # as argparse and JSON give them
                value = tuple(value)
            elif not _has_type(value, field.type) and _has_type((value,), field.type):
                value = (value,)
            if not _has_type(value, field.type):
                raise UserError(f"{flag(field.name)} cannot be {value!r}. {field.metadata['help']}")
            numbers = [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, (int, float))]
            if not all(least <= number <= most for number in numbers):
                raise UserError(f"{flag(field.name)} must lie between {least:g} and {most:g}, but is {value}")
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True)
class Config(Reading):
    """The settings that both kinds of training have."""

    KIND: ClassVar[str]
    PAPER: ClassVar[Flags]  # the defaults that go with the paper's networks
    PRESETS: ClassVar[dict[str, Flags]]
    # Without a camera, the network must make all of the image, and needs the size that the paper gives it.
    WITHOUT_CAMERA: ClassVar[Flags] = {"camera": False, "size": 256, "width": 64, "blocks": 9, "steps": 100_000}
    PHOTOGRAPH: ClassVar[Flags] = {}  # the defaults that go with photographs
    DEMO: ClassVar[Flags]  # a model and a run small enough for two CPU cores

    preset: str = option(RUN, "default", "A named choice of networks and loss weights. Other flags override it.")
    steps: int = option(RUN, 3000, "The length of the run. The learning rate falls over its second half.", 1, free=True)
    batch: int = option(RUN, 1, "The number of crops in a step, for each process.", 1, 4096)
    seed: int = option(RUN, 0, "Fixes the first weights, the order of the data and the noise.")
    learning_rate: float = option(RUN, 2e-3, "The learning rate of the Adam optimiser.", 0, _HUGE)
    score_every: int = option(RUN, 1000, "The number of steps between two candidates for the best model.", 1)
    init_from: str | None = option(RUN, None, "Starts from the weights of this run or model, to fine-tune it.")

    data: str | None = option(DATA, None, "The data folder. Without it, a synthetic demo set is rendered.", free=True)
    source: Literal["render", "photograph"] | None = option(
        DATA, None, "In a render, brighter means hotter. In a photograph it need not. By default the data is checked."
    )
    tone_curve: Literal["auto", "match", "identity", "linear", "inverted"] = option(
        DATA,
        "auto",
        "How a render's values first become infrared ones: by matching the histograms, unchanged, from range to "
        "range, or fitted with bright as cold. With auto, files of more than 8 bits get one gain and one offset.",
    )
    calibration: tuple[float, float] | None = option(
        DATA, None, "States the tone curve: infrared value = GAIN x source value + OFFSET.", -_HUGE, _HUGE
    )
    size: int = option(DATA, 64, "The side of the training crops, a multiple of 4.", SMALLEST_CROP)
    range_a: tuple[float, float] | None = option(
        DATA, None, "The lowest and the highest value of the source images. By default they are found.", -_HUGE, _HUGE
    )
    range_b: tuple[float, float] | None = option(
        DATA, None, "The lowest and the highest value of the infrared images. By default they are found.", -_HUGE, _HUGE
    )

    networks: Literal["plain", "paper"] = option(
        NETWORKS, "plain", "plain has no norm layers, keeps levels and adds noise. paper has instance norm."
    )
    width: int = option(NETWORKS, 8, "The number of channels in the first layer of each network.", 1, 512)
    blocks: int = option(NETWORKS, 1, "The number of residual blocks in a generator.", 0, 100)
    skips: bool = option(NETWORKS, True, "Joins a generator's first layers to its last ones, as in a U-Net.")
    camera: bool = option(NETWORKS, True, "Learns the camera's blur, noise and stripes apart from the scene.")

    ssim_weight: float = option(LOSS, 1.0, "The weight of the SSIM term, which is the paper's beta.", 0, 1000)
    windows: tuple[int, ...] = option(LOSS, (11, 22), "The sizes of the SSIM windows.", 3)
    window_weights: tuple[float, ...] | None = option(
        LOSS, None, "The weight of each window. By default all are equal."
    )
    window: Literal["gaussian", "uniform"] = option(LOSS, "gaussian", "The shape of the SSIM windows.")
    w_m: float = option(LOSS, 20.0, "The factor on the means in SSIM.", 0, 1000)
    w_s: float = option(LOSS, math.sqrt(20), "The factor on the standard deviations in SSIM.", 0, 1000)
    w_c: float = option(LOSS, 20.0, "The factor on the covariance in SSIM.", 0, 1000)

    device: str | None = option(
        MACHINE, None, "cpu, cuda or cuda:N. By default it is a GPU if there is one.", free=True
    )
    fast: bool | None = option(
        MACHINE, None, "Uses bfloat16, compiled networks and a CUDA graph. By default it is on for a GPU.", free=True
    )
    cache_gib: float | None = option(
        MACHINE, None, "The memory for images. By default it is half of a GPU's free memory, or 1 on a CPU.", free=True
    )
    log_every: int = option(MACHINE, 100, "The number of steps between two lines of metrics.jsonl.", 1, free=True)
    save_every: int = option(MACHINE, 1000, "The number of steps between two checkpoints and previews.", 1, free=True)
    tensorboard: bool = option(MACHINE, False, "Also logs to TensorBoard.", free=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % 4:
            raise UserError(f"--size must be a multiple of 4, but is {self.size}")
        if max(self.windows) > self.size:
            raise UserError(f"--windows {self.windows} do not fit in --size {self.size}")
        if self.window_weights and len(self.window_weights) != len(self.windows):
            raise UserError(f"--window-weights {self.window_weights} needs one for each of --windows {self.windows}")
        for name, ends in ("range_a", self.range_a), ("range_b", self.range_b):
            if ends and ends[0] >= ends[1]:
                raise UserError(f"{flag(name)} must be a low and then a higher value, but is {ends}")
        if self.camera and self.networks == "paper":
            raise UserError("--camera is not for the paper's networks: leave it out")
        if (self.tone_curve != "auto" or self.calibration) and (self.networks == "paper" or not self.assumes_polarity):
            raise UserError(
                "--tone-curve and --calibration are not for the paper's networks, photographs or --no-keep-polarity"
            )
        if self.calibration and (self.tone_curve != "auto" or self.calibration[0] == 0):
            raise UserError("--calibration needs a gain other than 0, and takes the place of --tone-curve")

    @classmethod
    def check_names(cls, flags: Flags) -> None:
        """Refuses a setting that does not exist."""
        if unknown := set(flags) - {field.name for field in dataclasses.fields(cls)}:
            raise UserError(f"{cls.KIND} training has no setting named {', '.join(sorted(unknown))}")

    @classmethod
    def implied_by(cls, flags: Flags) -> Flags:
        """Returns the defaults that go with the preset, the networks and the source in `flags`."""
        name = flags.get("preset", "default")
        if name not in cls.PRESETS:
            raise UserError(f"--preset must be one of {', '.join(cls.PRESETS)}, but is {name!r}")
        preset = cls.PRESETS[name]
        chosen = {**preset, **flags}
        is_photograph, is_papers = chosen.get("source") == "photograph", chosen.get("networks") == "paper"
        implied = dict(preset)
        if is_papers or is_photograph or not chosen.get("keep_polarity", True) or not chosen.get("camera", cls.camera):
            implied |= cls.WITHOUT_CAMERA
        if is_papers:
            implied |= cls.PAPER
        if is_photograph:
            implied |= cls.PHOTOGRAPH
        if cls.KIND == "cycle" and (is_papers if is_photograph else not chosen.get("keep_polarity", True)):
            implied["anchor_weight"] = 0.0  # the generator starts from no image whose levels it should keep
        return implied

    @classmethod
    def from_flags(cls, flags: Flags, stored: Flags | None = None) -> Self:
        """Returns the settings of a new run. `flags` override another's `stored` settings, and those the defaults."""
        cls.check_names({**(stored or {}), **flags})
        if stored is not None:
            stored = dataclasses.asdict(cls.from_flags(stored))
            if any(flags.get(name, stored[name]) != stored[name] for name in stored.keys() & _CHOICES):
                # What only followed from the earlier choice gives way to what follows from the new one.
                before = dataclasses.asdict(cls(**cls.implied_by(stored)))
                stored = {name: value for name, value in stored.items() if value != before[name]}
            flags = {**stored, **flags}
        return cls(**{**cls.implied_by(flags), **({} if flags.get("data") else cls.DEMO), **flags})

    def resumed_with(self, flags: Flags) -> Self:
        """Returns these settings with `flags` laid over them, which may change only the free ones."""
        self.check_names(flags)
        resumed = dataclasses.replace(self, **flags)
        for field in dataclasses.fields(self):
            before, after = getattr(self, field.name), getattr(resumed, field.name)
            if before != after and not field.metadata["free"]:
                raise UserError(
                    f"this run was started with {flag(field.name)} {before} and cannot go on with {after}: "
                    "leave the flag out, or start a new run"
                )
        return resumed

    def stated_range(self, name: str) -> tuple[float, float] | None:
        """Returns the range that the user gave for domain "A" or "B"."""
        return self.range_a if name == "A" else self.range_b

    @property
    def reading(self) -> Reading:
        return Reading(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Reading)})

    @property
    def assumes_polarity(self) -> bool:
        """Whether brighter in the source may be taken to mean hotter."""
        return self.source != "photograph"


def _printed(weights: tuple[float, float] | None, w_m: float, w_s: float, w_c: float) -> Flags:
    """Returns a row of the paper's Tables 5 and 6."""
    return {"networks": "paper", "window_weights": weights, "w_m": w_m, "w_s": w_s, "w_c": w_c}


@dataclass(frozen=True)
class CycleConfig(Config):
    """The settings of a CycleGAN."""

    KIND = "cycle"
    PAPER: ClassVar[Flags] = {
        "learning_rate": 2e-4,
        "gan_weight": 1.0,
        "identity_weight": 0.1,
        "anchor_weight": 0.0,
        "spectrum_weight": 0.0,
        "contrast": 0.2,
        "rotate": True,
        "flip": False,
    }
    PRESETS: ClassVar[dict[str, Flags]] = {
        "l1": {**_printed(None, 1.0, 1.0, 1.0), "ssim_weight": 0.0},
        "case1": _printed((1.0, 0.0), 20.0, 20.0, 20.0),
        "case2": _printed((0.6, 0.4), 20.0, 20.0, 20.0),
        "case3": _printed((0.5, 0.5), 20.0, 20.0, 20.0),
        "case4": _printed((0.4, 0.6), 20.0, 20.0, 20.0),
        "case5": _printed((0.0, 1.0), 20.0, 20.0, 20.0),
        "caseI": _printed(None, 20.0, 1.0, 1.0),
        "caseII": _printed(None, 1.0, 20.0, 1.0),
        "caseIII": _printed(None, 1.0, 1.0, 20.0),
        "default": {},
        "no-ssim": {"ssim_weight": 0.0, "direct_ssim_weight": 0.0, "direct_l1_weight": 60.0},
    }
    WITHOUT_CAMERA: ClassVar[Flags] = {
        **Config.WITHOUT_CAMERA,
        "direct_ssim_weight": 0.0,
        "direct_l1_weight": 0.0,
        "spectrum_weight": 1.0,
    }
    # With a weaker cycle than this, a generator may ignore the photograph and paint with its noise.
    PHOTOGRAPH: ClassVar[Flags] = {"cycle_weight": 3.0, "identity_weight": 0.0, "anchor_weight": 5.0, "rotate": False}
    DEMO: ClassVar[Flags] = {name: getattr(Config, name) for name in ("size", "width", "blocks", "steps")}

    contrast: float = option(DATA, 0.0, "Changes each crop's contrast at random, by up to this share.")
    rotate: bool = option(DATA, False, "Turns half of the crops by 270 degrees.")
    flip: bool = option(DATA, True, "Mirrors half of the crops from left to right.")

    gan_loss: Literal["least-squares", "log"] = option(LOSS, "least-squares", "The form of the adversarial loss.")
    gan_weight: float = option(LOSS, 3.0, "The weight of the adversarial loss.")
    cycle_weight: float = option(LOSS, 10.0, "The weight of the cycle's L1 loss, which is the paper's lambda.")
    identity_weight: float = option(LOSS, 0.0, "The weight of the identity loss, which is the paper's alpha.")
    direct_ssim_weight: float = option(
        LOSS, 60.0, "The weight of SSIM between output and source, which keeps targets.", 0, 1000
    )
    direct_l1_weight: float = option(LOSS, 0.0, "The weight of L1 between the same two.")
    anchor_weight: float = option(LOSS, 10.0, "The weight of the term that keeps the mean of each 8 x 8 block.")
    spectrum_weight: float = option(LOSS, 5.0, "The weight of the term that matches the two sets' mean spectra.")
    keep_polarity: bool = option(LOSS, True, "Keeps what is bright in a render from turning cold.")
    pool: int = option(LOSS, 50, "The number of earlier outputs that a discriminator also learns from.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source == "photograph" and (self.identity_weight or self.ties_to_source or self.rotate):
            raise UserError("--identity-weight, --rotate and the direct terms do not suit --source photograph")

    @property
    def ties_to_source(self) -> bool:
        return bool(self.direct_ssim_weight or self.direct_l1_weight)

    @property
    def assumes_polarity(self) -> bool:
        return super().assumes_polarity and self.keep_polarity


@dataclass(frozen=True)
class PairedConfig(Config):
    """The settings of training on aligned pairs."""

    KIND = "paired"
    PRESETS: ClassVar[dict[str, Flags]] = {
        "fragment": {**_printed(None, 1.0, 1.0, 1.0), "ssim_weight": 0.0, "l1_weight": 0.6},
        "default": {"ssim_weight": 100.0, "w_m": 1.0, "w_s": 1.0, "w_c": 1.0},
    }
    PAPER: ClassVar[Flags] = {"learning_rate": 2e-4}
    DEMO: ClassVar[Flags] = {"size": 64, "width": 16, "blocks": 3, "steps": 1000}

    camera: bool = option(NETWORKS, False, "Learns the camera's blur, noise and stripes apart from the scene.")
    labels: bool = option(DATA, True, "Uses the label maps, if the data has any.")
    heights: bool = option(
        DATA, True, "Tells the generator each pixel's height in the frame, which tells sky from road."
    )

    l1_weight: float = option(LOSS, 100.0, "The weight of the L1 loss against the real image.")
    penalty_weight: float = option(LOSS, 10.0, "The weight of each of the critic's two gradient penalties.")
    penalty_power: float = option(LOSS, 2.0, "The power of the gradient's norm in those penalties.", 1)
