"""Stands in for the native module, and runs each call in a program that is built with a sanitizer.

Tests reach it through the public interface, with CPU tensors.
"""

import ctypes
import functools
import math
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import _fused_ssim
import cmake
import ninja

SOURCE = Path(__file__).parent
BUILD = SOURCE.parents[1] / "build"
SANITIZERS = {"asan": "address", "tsan": "thread"}
ITEM_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "uint8": 1, "uint16": 2}


class Machine(NamedTuple):
    backend: str
    multiprocessors: int  # or threads
    shared_bytes: int


RTX_3090 = Machine("cuda", 82, 99 * 1024)
H100 = Machine("cuda", 132, 227 * 1024)
ONE_SM = Machine("cuda", 1, 227 * 1024)  # gets the widest blocks
SMALL_GPU = Machine("cuda", 3, 44 * 1024)  # gets several strips and bands from small images
CPU = Machine("cpu", 3, 0)


@functools.cache
def program(sanitizer):
    folder, run_cmake = BUILD / f"emulator-{sanitizer}", Path(cmake.CMAKE_BIN_DIR, "cmake")
    options = f"-DSANITIZER={SANITIZERS[sanitizer]}", f"-DCMAKE_MAKE_PROGRAM={Path(ninja.BIN_DIR, 'ninja')}"
    subprocess.run([run_cmake, "-G", "Ninja", "-S", SOURCE, "-B", folder, *options], check=True)
    subprocess.run([run_cmake, "--build", folder], check=True)
    return folder / "emulator"


def encode(item):
    """Numbers as doubles; a tuple as its items; a list or bytes with its length in front."""
    if isinstance(item, bytes):
        return encode(len(item)) + item
    if isinstance(item, list):
        return encode((len(item), *item))
    if isinstance(item, tuple):
        return b"".join(map(encode, item))
    return struct.pack("d", item if isinstance(item, float) else int(item))


def extent(shape, strides):
    return 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


class Emulator:
    def __init__(self, sanitizer, machine):
        self.sanitizer, self.machine = sanitizer, machine

    def __getattr__(self, name):
        return getattr(_fused_ssim, name)

    Problem = SimpleNamespace
    Input = Window = staticmethod(lambda *fields: fields)

    def call(self, job, *items):
        command = [program(self.sanitizer), job, *map(str, self.machine[1:])]
        # Older sanitizers cannot start under the address randomisation of newer kernels.
        result = subprocess.run(["setarch", "-R", *command], input=encode(items), capture_output=True, timeout=300)
        assert result.returncode == 0, result.stderr.decode()[:6000]
        return result.stdout

    def cpu_plan(self, problem, threads):
        return SimpleNamespace(workspace_bytes=0, run=functools.partial(self.run, problem))

    def run(self, p, x, y, mask, upstream, value, gradient_x, gradient_y, workspace, stream):
        lost = len(p.windows[0][0]) - 1 if p.padding.name == "valid" else 0
        map_shape = (*p.shape[:2], p.shape[2] - lost, p.shape[3] - lost)
        values = math.prod(map_shape if p.reduction.name == "map" else p.shape[: int(p.reduction)])
        outputs = [(value, 0 if upstream else 4 * values)]
        outputs += [(address, 4 * math.prod(p.shape) if address else 0) for address in (gradient_x, gradient_y)]

        def copy(address, shape, strides, item_bytes):
            return ctypes.string_at(address, extent(shape, strides) * item_bytes) if address else b""

        written = self.call(
            self.machine.backend,
            (p.shape, p.x, p.y, [p.mask] if p.mask else [], [tuple(p.map)] if p.map else [], list(p.gradients)),
            (p.windows, p.w_m, p.w_s, p.w_c, p.k1, p.k2, p.l1_weight, p.padding, p.reduction, p.as_loss),
            copy(x, p.shape, p.x[1], ITEM_BYTES[p.x[0].name]),
            copy(y, p.shape, p.y[1], ITEM_BYTES[p.y[0].name]),
            copy(mask, p.shape, p.mask, 1),
            copy(upstream, map_shape, p.map, 4),
            *[size for _, size in outputs],
        )
        for address, size in outputs:
            ctypes.memmove(address, written[:size], size)
            written = written[size:]
