"""Trained generators as files that describe themselves."""

import dataclasses
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..common.errors import UserError
from ..images.ranges import Domain
from .format import load_description, load_tensors, save_tensors
from .networks import Generator

MODEL_FILE = "generator.safetensors"


@dataclass(frozen=True)
class Units:
    """How files become the networks' inputs, and outputs become files."""

    domains: dict[str, Domain]  # "A", the source, and "B", infrared
    crop: int | None = None  # the side of the training crops
    resize: int | None = None
    false_colour_to_grey: bool = False
    classes: dict[str, int] = dataclasses.field(default_factory=dict)  # from a label's value to its one-hot channel
    heights: bool = False  # whether a channel gives each pixel's height in the frame

    @property
    def class_count(self) -> int:
        return len(set(self.classes.values()))

    def with_further_channels(self, image: Tensor, labels: Tensor | None, top: int, height: int) -> Tensor:
        """A generator's input, for the part of a frame of that `height` which starts at row `top`."""
        channels = [image]
        if labels is not None:
            channels.append((labels == torch.arange(self.class_count, device=image.device)[:, None, None]).float())
        if self.heights:
            rows = torch.linspace(1, -1, height, device=image.device)[top : top + image.shape[1]]
            channels.append(rows[:, None].expand_as(image[:1]))
        return torch.cat(channels)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Units":
        return cls(**{**fields, "domains": {name: Domain(**domain) for name, domain in fields["domains"].items()}})


class Model(NamedTuple):
    generators: dict[str, Generator]  # by direction
    units: Units


def save_model(path: Path, generators: Mapping[str, Any], units: Units, step: int) -> None:
    tensors = {f"{name}.{key}": value for name, net in generators.items() for key, value in net.state_dict().items()}
    architectures = {name: network.architecture for name, network in generators.items()}
    save_tensors(
        path, "model", tensors, {"step": step, "generators": architectures, "units": dataclasses.asdict(units)}
    )


def load_model(place: Path) -> Model:
    """From a run folder, its model file, or a `*_net_G_A.pth` of junyanz's CycleGAN."""
    path = place / MODEL_FILE if place.is_dir() else place
    if not path.is_file():
        raise UserError(f"{path} does not exist: give the folder that training wrote, or the model file in it")
    if path.suffix == ".pth":
        generator = load_junyanz_generator(path)
        channels = generator.architecture["inputs"], generator.architecture["outputs"]
        return Model(
            {"AtoB": generator},
            Units({name: Domain("uint8", 0, 255, n) for name, n in zip("AB", channels, strict=True)}),
        )

    tensors, description = load_tensors(path, "model"), load_description(path, "model")
    generators = {}
    for name, architecture in description["generators"].items():
        with torch.device("meta"):
            generators[name] = Generator(**architecture)
        weights = {key: tensors[f"{name}.{key}"] for key in generators[name].state_dict()}
        generators[name].load_state_dict(weights, assign=True)
    return Model(generators, Units.from_json(description["units"]))


def load_junyanz_generator(path: Path) -> Generator:
    """Its convolutions are ours, in the same order. Only its last bias counts: a norm follows each of the others."""
    try:
        state = torch.load(path, "cpu", weights_only=True)
        weights = [value for key, value in state.items() if key.endswith(".weight")]
        bias = [value for key, value in state.items() if key.endswith(".bias")][-1]
        generator = Generator(weights[0].shape[1], len(bias), len(weights[0]), (len(weights) - 6) // 2, skips=False)
        generator.load_state_dict(dict(zip(generator.state_dict(), [*weights, bias], strict=True)))
    except (pickle.UnpicklingError, EOFError, RuntimeError, AttributeError, IndexError, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is not a generator of junyanz's CycleGAN with --netG resnet_9blocks or resnet_6blocks and "
            "--norm instance, which are the only .pth files that can be loaded"
        ) from error
    return generator
