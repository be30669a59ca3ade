"""Which GPUs the build compiles for."""

import runpy
from pathlib import Path

import pytest

SETUP = runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """install(name, output) puts a program on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "TORCH_CUDA_ARCH_LIST", "CUDACXX", "CUDA_HOME", "FUSED_SSIM_CUDA":
        monkeypatch.delenv(name, raising=False)

    def write(name, output):
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '{output}'\n")
        (tmp_path / name).chmod(0o755)

    write("nvcc", "compute_75\\ncompute_86\\ncompute_90\\n")
    return write


@pytest.mark.parametrize(
    ("listed", "present", "wanted"),
    [
        ("", None, "86-real;90"),
        ("", "8.6\\n7.5\\n8.6\\n", "75-real;86"),
        ("", "12.0\\n", "90"),
        ("8.0;8.6+PTX 9.0a", "7.5\\n", "80-real;86;90a-real"),
    ],
)
def test_architectures(install, monkeypatch, listed, present, wanted):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    if present:
        install("nvidia-smi", present)
    assert SETUP["cuda_options"]()["CMAKE_CUDA_ARCHITECTURES"] == wanted


def test_a_bad_architecture_is_named(install, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ampere")
    with pytest.raises(SystemExit, match=r"TORCH_CUDA_ARCH_LIST.*Ampere"):
        SETUP["cuda_options"]()


def test_cuda_can_be_left_out(install, monkeypatch):
    monkeypatch.setenv("FUSED_SSIM_CUDA", "0")
    assert SETUP["cuda_options"]() == {}
