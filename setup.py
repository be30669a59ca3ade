"""Builds the native module with CMake and Ninja. The package's other metadata is in pyproject.toml."""

import ctypes
import glob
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
OLDEST_CUDA = 12
TOOLKIT_FOLDERS = "/usr/local/cuda*/bin"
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


def installed_nvccs() -> list[str]:
    named = [os.environ.get("CUDACXX"), "CUDA_HOME" in os.environ and f"{os.environ['CUDA_HOME']}/bin/nvcc"]
    folders = [*os.get_exec_path(), *sorted(glob.glob(TOOLKIT_FOLDERS))]
    candidates = [*filter(None, named), *(f"{folder}/nvcc" for folder in folders)]
    return list(dict.fromkeys(filter(None, map(shutil.which, candidates))))


def objection_to(nvcc: str) -> str | None:
    """Return why this nvcc cannot work here, or None if it can."""
    release, driver = re.search(r"release ((\d+)\.\d+)", output_of(nvcc, "--version")), driver_cuda_major()
    if not release:
        return f"{nvcc} does not run"
    if int(release[2]) < OLDEST_CUDA:
        return f"{nvcc} is from CUDA {release[1]}, and the kernels need {OLDEST_CUDA}.0 or later"
    if driver and int(release[2]) > driver:
        return f"{nvcc} is from CUDA {release[1]}, and the NVIDIA driver runs nothing later than CUDA {driver}"
    return None


def toolkit_nvcc() -> str | None:
    return next((nvcc for nvcc in installed_nvccs() if not objection_to(nvcc)), None)


def wants_cuda() -> bool:
    return os.environ.get("FUSED_SSIM_CUDA") != "0"


def build_requirements() -> list[str]:
    """NVIDIA's wheels stand in for a toolkit that is missing or cannot work, if the driver can run their code."""
    return [NVCC_WHEELS] if wants_cuda() and driver_cuda_major() >= 13 and not toolkit_nvcc() else []


def find_nvcc() -> str | None:
    """Return the first nvcc that can work. If there are only others, end the build with the reasons."""
    if not wants_cuda():
        return None
    wheels = metadata.distributions(name="nvidia-cuda-nvcc") if build_requirements() else ()
    for wheel in wheels:  # none under --no-build-isolation, unless the user has installed them
        if nvcc := shutil.which(str(wheel.locate_file("nvidia/cu13/bin/nvcc"))):
            return nvcc
    nvcc = toolkit_nvcc()
    if nvcc is None and (unusable := installed_nvccs()):
        sys.exit(
            f"fused_ssim: {'; '.join(filter(None, map(objection_to, unusable)))}. Install a CUDA toolkit that suits "
            "the driver, or set FUSED_SSIM_CUDA=0 to build for the CPU only."
        )
    return nvcc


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


def extras() -> dict[str, list[str]]:
    """Those for tests and benchmarks stand in files, so that pip can install them without compiling again."""
    in_files = {"test": "tests/requirements.txt", "bench": "bench/requirements.txt"}
    return {name: Path(path).read_text().split() for name, path in in_files.items()} | {
        "example": ["scikit-image"],
        "export": ["onnx", "onnxruntime", "onnxscript"],
        "features": ["torchmetrics", "transformers"],
        "lint": ["mypy", "ruff", "types-tqdm"],
        "tensorboard": ["tensorboard"],
    }


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("_fused_ssim", sources=[])],
        extras_require=extras(),
        cmdclass={"build_ext": BuildWithCMake},
        setup_requires=build_requirements(),  # pip adds these to those in pyproject.toml
    )
