"""Loads the generators that junyanz/pytorch-CycleGAN-and-pix2pix saves."""

import pickle
from pathlib import Path

import torch

from ..common.errors import UserError
from ..images.ranges import Domain
from .generator import Architecture
from .paper import PaperGenerator
from .units import Units

_RUNNING_STATISTICS = ".running_mean", ".running_var", ".num_batches_tracked"  # old files have these, unused


def _layer_names(blocks: int) -> list[str]:
    """Returns the names of that project's convolutions, if it had instance norm and no dropout."""
    inner = [f"{10 + block}.conv_block.{place}" for block in range(blocks) for place in (1, 5)]
    return [f"model.{name}" for name in (1, 4, 7, *inner, 10 + blocks, 13 + blocks, 17 + blocks)]


def load_junyanz_generator(path: Path) -> tuple[PaperGenerator, Units]:
    """Its convolutions are ours, in the same order. Only its last bias counts, since a norm follows the others."""
    try:
        state = torch.load(path, "cpu", weights_only=True)
        state = {
            key.removeprefix("module."): value for key, value in state.items() if not key.endswith(_RUNNING_STATISTICS)
        }
        # Dropout moves a block's second convolution on by one place, and does nothing in translation.
        state = {key.replace("conv_block.6.", "conv_block.5."): value for key, value in state.items()}
        blocks = (len(state) - 12) // 4
        names = _layer_names(blocks)
        # A generator without norms has these places too, but no biases.
        if set(state) != {f"{name}.{part}" for name in names for part in ("weight", "bias")}:
            raise ValueError("it has other layers")
        weights, bias = [state[f"{name}.weight"] for name in names], state[f"{names[-1]}.bias"]
        units = Units({"A": Domain("uint8", 0, 255, weights[0].shape[1]), "B": Domain("uint8", 0, 255, len(bias))})
        generator = PaperGenerator(Architecture("paper", len(weights[0]), blocks, skips=False), units, "AtoB")
        generator.load_state_dict(dict(zip(generator.state_dict(), [*weights, bias], strict=True)))
    except (pickle.UnpicklingError, EOFError, RuntimeError, AttributeError, IndexError, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is not a generator of junyanz's CycleGAN with --netG resnet_9blocks or resnet_6blocks and "
            "--norm instance, which are the only .pth files that can be loaded"
        ) from error
    return generator, units
