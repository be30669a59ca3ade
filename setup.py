"""Builds the native module with CMake and Ninja. The package's metadata is in pyproject.toml."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DEFAULT_ARCHITECTURES = "8.6 9.0+PTX"


def find_nvcc() -> str | None:
    if os.environ.get("FUSED_SSIM_CUDA") == "0":
        return None
    named = [os.environ.get("CUDACXX"), "CUDA_HOME" in os.environ and f"{os.environ['CUDA_HOME']}/bin/nvcc"]
    candidates = [*filter(None, named), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, candidates)), None)


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def present_architectures(nvcc: str) -> str:
    """The GPUs in this machine. One that is newer than nvcc runs the PTX of the newest that nvcc knows."""
    found = re.findall(r"^\d+\.\d$", output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"), re.M)
    if not found:
        return ""
    newest_known = max(map(int, re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch")))) / 10
    return " ".join(map(str, sorted({min(float(version), newest_known) for version in found}))) + "+PTX"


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
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip() or present_architectures(nvcc) or DEFAULT_ARCHITECTURES
    return {"CMAKE_CUDA_COMPILER": nvcc, "CMAKE_CUDA_ARCHITECTURES": cmake_architectures(listed)}


class BuildWithCMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        import cmake
        import ninja
        import pybind11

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
            subprocess.run([cmake_program, "-G", "Ninja", "-S", ".", "-B", folder, *definitions], check=True)
            subprocess.run([cmake_program, "--build", folder, *jobs], check=True)


if __name__ == "__main__":
    setup(ext_modules=[Extension("_fused_ssim", sources=[])], cmdclass={"build_ext": BuildWithCMake})
