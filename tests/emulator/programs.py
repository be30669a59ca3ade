"""Builds the emulator's programs, and keeps each of them running."""

import atexit
import functools
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cmake
import filelock
import ninja
import pytest

SOURCE = Path(__file__).parent
BUILD = SOURCE.parents[1] / "build"
QUICK_SIZES = 3, 4, 11, 22  # between them, they take each kind of kernel and of pivot


class Toolchain(NamedTuple):
    options: dict
    # Older sanitizers cannot start under the address randomisation of newer kernels.
    runner: tuple = ("setarch", "-R")


_AARCH64 = {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64", "CMAKE_EXE_LINKER_FLAGS": "-static"}
TOOLCHAINS = {
    "asan": Toolchain({"SANITIZER": "address,undefined"}),
    "tsan": Toolchain({"SANITIZER": "thread"}),
    "clang": Toolchain({"CMAKE_CXX_COMPILER": "clang++"}),
    "aarch64": Toolchain({"CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++", **_AARCH64}, ("qemu-aarch64",)),
}


@functools.cache
def built(toolchain, target):
    options, runner = TOOLCHAINS[toolchain]
    for tool in runner[0], options.get("CMAKE_CXX_COMPILER", "c++"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    options = options | {"CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja")}
    options |= {"QUICK_SIZES": ";".join(map(str, QUICK_SIZES))}
    folder, run_cmake = BUILD / f"emulator-{toolchain}", Path(cmake.CMAKE_BIN_DIR, "cmake")
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    BUILD.mkdir(exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):  # against pytest's other workers
        subprocess.run([run_cmake, "-G", "Ninja", "-S", SOURCE, "-B", folder, *definitions], check=True)
        subprocess.run([run_cmake, "--build", folder, "--target", target], check=True)
    return folder / target


def encode(item):
    """Numbers become doubles, a tuple its items, and a list or bytes gets its length in front."""
    if isinstance(item, bytes):
        return encode(len(item)) + item
    if isinstance(item, list):
        return encode((len(item), *item))
    if isinstance(item, tuple):
        return b"".join(map(encode, item))
    return struct.pack("d", item)


class Program:
    def __init__(self, toolchain, target, instruction_set):
        self.command = [*TOOLCHAINS[toolchain].runner, built(toolchain, target)]
        self.environment = os.environ | {"FUSED_SSIM_CPU": instruction_set}
        self.process = None
        atexit.register(self.stop)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.errors.close()
        self.process = None

    def call(self, message, outputs):
        """Returns so many outputs. A sanitizer's finding ends the program, and fails the test."""
        if not self.process:
            self.errors = tempfile.TemporaryFile()  # noqa: SIM115
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
            self.process = subprocess.Popen(
                self.command, env=self.environment | {"TSAN_OPTIONS": "halt_on_error=1"}, **pipes
            )
        try:
            self.process.stdin.write(encode(message))
            self.process.stdin.flush()
            refusal = self._receive()
            results = [] if refusal else [self._receive() for _ in range(outputs)]
        except BaseException:
            self.stop()
            raise
        if refusal:
            raise ValueError(refusal.decode())
        return results

    def _receive(self):
        length = self.process.stdout.read(8)
        if not length:
            self.errors.seek(0)
            raise AssertionError(self.errors.read().decode()[:6000])
        return self.process.stdout.read(int(struct.unpack("d", length)[0]))


program = functools.cache(Program)
