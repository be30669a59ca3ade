"""Builds the native module with CMake and Ninja. The package's metadata is in pyproject.toml."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DEFAULT_ARCHITECTURES = "8.6 9.0+PTX"
OLDEST_ARCHITECTURE = 7.0
NVCC_WHEELS = "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*"  # those of CUDA 12 have no nvcc


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def driver_cuda_major() -> int:
    """The newest CUDA that the NVIDIA driver runs, or 0 without one."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value // 1000


def toolkit_nvcc() -> str | None:
    named = [os.environ.get("CUDACXX"), "CUDA_HOME" in os.environ and f"{os.environ['CUDA_HOME']}/bin/nvcc"]
    candidates = [*filter(None, named), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, candidates)), None)


def wants_cuda() -> bool:
    return os.environ.get("FUSED_SSIM_CUDA") != "0"


def build_requirements() -> list[str]:
    """NVIDIA's wheels stand in for a toolkit that is missing or older than 12, if the driver can run their code."""
    if not wants_cuda() or driver_cuda_major() < 13:
        return []
    nvcc = toolkit_nvcc()
    return [NVCC_WHEELS] if nvcc is None or re.search(r"release (\d|1[01])\.", output_of(nvcc, "--version")) else []


def find_nvcc() -> str | None:
    wheels = metadata.distributions(name="nvidia-cuda-nvcc") if build_requirements() else ()
    for wheel in wheels:  # none under --no-build-isolation, unless the user has installed them
        if nvcc := shutil.which(str(wheel.locate_file("nvidia/cu13/bin/nvcc"))):
            return nvcc
    return toolkit_nvcc() if wants_cuda() else None


def default_architectures(nvcc: str) -> str:
    """The GPUs in this machine, less those that are too old. One newer than nvcc runs the newest PTX that it knows."""
    found = re.findall(r"^\d+\.\d$", output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"), re.M)
    if not found:
        return DEFAULT_ARCHITECTURES
    known = [int(number) / 10 for number in re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch"))]
    oldest = max(min(known), OLDEST_ARCHITECTURE)
    usable = sorted({min(version, max(known)) for version in map(float, found) if version >= oldest})
    return " ".join(map(str, usable)) + "+PTX" if usable else ""


def cmake_architectures(listed: str) -> str:
    """From torch's spelling, "8.6;9.0+PTX", to CMake's, "86-real;90"."""
    architectures = []
    for entry in listed.replace(";", " ").replace(",", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            sys.exit(f"TORCH_CUDA_ARCH_LIST must list versions such as 8.6 or 9.0+PTX, but has {entry!r}")
        architectures.append(match[1] + match[2] + ("" if match[3] else "-real"))
    return ";".join(architectures)


def cuda_options() -> dict[str, str]:
    nvcc = find_nvcc()
    if nvcc is None:
        print("fused_ssim: building without nvcc, so for the CPU only")
        return {}
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip() or default_architectures(nvcc)
    if not listed:
        print(
            f"fused_ssim: this machine's GPUs are too old for the kernels or for {nvcc}, so building for the CPU only"
        )
        return {}
    options = {"CMAKE_CUDA_COMPILER": nvcc, "CMAKE_CUDA_ARCHITECTURES": cmake_architectures(listed)}
    libraries = Path(nvcc).resolve().parents[1] / "lib"
    if (libraries / "libcudart_static.a").exists():  # as in the wheels, whose nvcc looks only in lib64
        options["CMAKE_CUDA_FLAGS"] = f'"-L{libraries}" {os.environ.get("CUDAFLAGS", "")}'
    return options


class BuildWithCMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        try:
            import cmake
            import ninja
            import pybind11
        except ModuleNotFoundError as error:
            sys.exit(f"fused_ssim: {error}. Without build isolation, first run: pip install cmake ninja pybind11")

        cmake_program = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.get_ext_fullpath(ext.name)).resolve().parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            **cuda_options(),
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        jobs = ["--parallel", os.environ["MAX_JOBS"]] if os.environ.get("MAX_JOBS") else []
        # A fresh folder, since an old one would remember a build without CUDA.
        with tempfile.TemporaryDirectory() as folder:
            for arguments in ["-G", "Ninja", "-S", ".", "-B", folder, *definitions], ["--build", folder, *jobs]:
                if subprocess.run([cmake_program, *arguments]).returncode:
                    way_out = " FUSED_SSIM_CUDA=0 builds without nvcc." if "CMAKE_CUDA_COMPILER" in options else ""
                    sys.exit(f"fused_ssim: the build failed, for the reason that CMake gives above.{way_out}")


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("_fused_ssim", sources=[])],
        cmdclass={"build_ext": BuildWithCMake},
        setup_requires=build_requirements(),  # pip adds these to those in pyproject.toml
    )
