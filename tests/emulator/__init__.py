"""Stands in for the native module, and runs each call in a program that is built with a sanitizer or for another CPU.

Tests reach it through the public interface, with CPU tensors.
"""

import ctypes
import functools
import itertools
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import torch

from fused_ssim import native, ops, reference

from .programs import program

DTYPES = *native.DTYPES, torch.bool
EVALUATE, SCALE = range(2)
_keys = itertools.count()


class Machine(NamedTuple):
    multiprocessors: int  # or threads
    shared_bytes: int = 0  # none on a CPU
    instruction_set: str = ""
    block_width: int = 0
    poison: int = 0xFF  # each byte of the CPU kernel's scratch before a call; these make NaN


RTX_3090 = Machine(82, 99 * 1024)
H100 = Machine(132, 227 * 1024)
ONE_SM = Machine(1, 227 * 1024)  # gets the widest blocks
SMALL_GPU = Machine(3, 44 * 1024)  # gets several strips and bands from small images


def extent(tensor):
    """The bytes from the tensor's first element to its last, as far as its storage has them."""
    elements = 1 + sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    stored = tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.itemsize
    return max(0, min(elements * tensor.itemsize, stored))


def described(tensor):
    if tensor is None:
        return b"", False
    if tensor.dtype not in DTYPES or tensor.ndim not in (4, 5) or tensor.is_neg():
        raise ValueError("fused_ssim: the kernels do not read such a tensor")
    shape, strides = (
        (*dims[:2], *[of_one_slice] * (5 - tensor.ndim), *dims[2:])
        for dims, of_one_slice in ((tensor.shape, 1), (tensor.stride(), 0))
    )
    content = ctypes.string_at(tensor.data_ptr(), extent(tensor))
    return content, True, DTYPES.index(tensor.dtype), tensor.ndim, shape, strides


class Emulator:
    def __init__(self, toolchain, machine, exhaustive):
        target = "exhaustive" if exhaustive and toolchain in ("asan", "tsan") else "quick"
        self.program, self.machine = program(toolchain, target, machine.instruction_set), machine

    def call(self, job, message, outputs):
        machine = self.machine
        return self.program.call(
            (job, machine.multiprocessors, machine.shared_bytes, machine.block_width, machine.poison, message), outputs
        )

    def Evaluator(self, settings):
        return SimpleNamespace(evaluate=functools.partial(self.evaluate, next(_keys), settings))

    def evaluate(self, key, settings, x, y, mask, ranges, upstream, needs_x, needs_y, threads, stream):
        dtype, on_gpu = reference.result_dtype(x, y), self.machine.shared_bytes > 0
        if on_gpu and dtype == torch.float64:
            pytest.skip("a GPU sends float64 to the reference")
        inputs = tuple(map(described, (x, y, mask, ranges, upstream)))
        shape = [max(side, 0) for side in ops._value_shape(x.shape, settings)]
        value = torch.full(shape, torch.nan, dtype=dtype) if upstream is None else None
        gradients = [
            torch.full_like(image, torch.nan, dtype=dtype) if needed else None
            for image, needed in ((x, needs_x), (y, needs_y))
        ]
        message = (
            key,
            (settings.windows(), settings.x_range, settings.y_range, settings.w_m, settings.w_s, settings.w_c),
            (settings.k1, settings.k2, settings.l1_weight, ("valid", "same", "reflect").index(settings.padding)),
            (("batch", "image", "plane", "map").index(settings.reduction), settings.as_loss, settings.spatial_dims),
            list(settings.scale_weights or ()),
            0 if on_gpu else -1,
            inputs,
            tuple(map(described, gradients)),
            b"" if value is None else value.numpy().tobytes(),
        )
        for tensor, content in zip([*gradients, value], self.call(EVALUATE, message, 3), strict=True):
            if tensor is not None:
                ctypes.memmove(tensor.data_ptr(), content, len(content))
        return value, *gradients
