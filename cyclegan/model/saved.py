"""Builds generators, and stores them as files that describe themselves."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from ..common.errors import UserError
from .format import load_description, load_tensors, save_tensors, understanding
from .generator import Architecture, Generator
from .junyanz import load_junyanz_generator
from .paper import PaperGenerator
from .plain import PlainGenerator
from .units import Units

LAST_FILE, BEST_FILE = "generator.safetensors", "best.safetensors"
CONFIG_FILE, DEMO_DATA, TRANSLATED = "config.json", "synthetic-data", "translated"  # beside them in a run folder
GENERATORS = {"plain": PlainGenerator, "paper": PaperGenerator}


def build_generator(architecture: Architecture, units: Units, direction: str) -> Generator:
    """Returns an untrained generator."""
    return GENERATORS[architecture.networks](architecture, units, direction)


class Model(NamedTuple):
    """All that translation needs."""

    generators: Mapping[str, Generator]  # by direction: "AtoB", and for a CycleGAN "BtoA"
    units: Units
    step: int | None = None


def save_model(path: Path, model: Model, **further: object) -> None:
    """Writes a model. Any `further` keywords join its description."""
    generators = model.generators.items()
    tensors = {f"{name}.{key}": value for name, network in generators for key, value in network.state_dict().items()}
    architectures = {name: dataclasses.asdict(network.architecture) for name, network in generators}
    description = {"step": model.step, "generators": architectures, "units": dataclasses.asdict(model.units)}
    save_tensors(path, "model", tensors, description | further)


def model_file(place: Path) -> Path:
    """Returns the file itself or, for a run folder, its best model. A run that scored none has only its last."""
    path = place if not place.is_dir() else place / (BEST_FILE if (place / BEST_FILE).exists() else LAST_FILE)
    if not path.is_file():
        raise UserError(f"{path} does not exist: give the folder that training wrote, or a model file in it")
    return path


def load_model(path: Path) -> Model:
    """Reads a model file, or a `*_net_G_A.pth` of junyanz's CycleGAN."""
    if path.suffix == ".pth":
        generator, units = load_junyanz_generator(path)
        return Model({"AtoB": generator}, units)

    tensors, description = load_tensors(path, "model"), load_description(path, "model")
    generators = {}
    with understanding(path):
        units = Units.from_json(description["units"])
        for name, fields in description["generators"].items():
            with torch.device("meta"):
                generators[name] = build_generator(Architecture(**fields), units, name)
            weights = {key: tensors[f"{name}.{key}"] for key in generators[name].state_dict()}
            generators[name].load_state_dict(weights, assign=True)
        return Model(generators, units, description["step"])
