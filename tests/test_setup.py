"""Which nvcc the build takes, and which GPUs it compiles for."""

import importlib.util
import shutil
from pathlib import Path

import pytest

_spec = importlib.util.spec_from_file_location("setup", Path(__file__).parents[1] / "setup.py")
setup = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(setup)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """install(name, output) puts a program on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "TORCH_CUDA_ARCH_LIST", "CUDACXX", "CUDA_HOME", "FUSED_SSIM_CUDA":
        monkeypatch.delenv(name, raising=False)

    def write(name, output):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '{output}'\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setattr(setup, "TOOLKIT_FOLDERS", str(tmp_path / "cuda*"))
    monkeypatch.setattr(setup, "driver_cuda_major", lambda: 0)
    write("nvcc", "release 12.4\\ncompute_75\\ncompute_86\\ncompute_90\\n")
    return write


@pytest.mark.parametrize(
    ("listed", "present", "wanted"),
    [
        ("", None, "86-real;90"),
        ("", "8.6\\n7.5\\n8.6\\n", "75-real;86"),
        ("", "12.0\\n", "90"),
        ("", "6.1\\n8.6\\n", "86"),
        ("", "7.0\\n", None),
        ("8.0;8.6+PTX 9.0a", "7.5\\n", "80-real;86;90a-real"),
    ],
)
def test_architectures(install, monkeypatch, listed, present, wanted):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    if present:
        install("nvidia-smi", present)
    assert setup.cuda_options().get("CMAKE_CUDA_ARCHITECTURES") == wanted


def test_a_bad_architecture_is_named(install, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ampere")
    with pytest.raises(SystemExit, match=r"TORCH_CUDA_ARCH_LIST.*Ampere"):
        setup.cuda_options()


@pytest.mark.parametrize(("driver", "first", "reason"), [(12, "11.5", "need 12.0"), (12, "13.0", "later than CUDA 12")])
def test_the_first_nvcc_that_can_work_is_taken(install, monkeypatch, tmp_path, driver, first, reason):
    monkeypatch.setattr(setup, "driver_cuda_major", lambda: driver)
    install("nvcc", f"release {first},")
    with pytest.raises(SystemExit, match=f"CUDA {first}.*{reason}.*FUSED_SSIM_CUDA=0"):
        setup.cuda_options()
    install("cuda-12.4/nvcc", "release 12.4,")
    assert setup.find_nvcc() == str(tmp_path / "cuda-12.4/nvcc")


def test_cuda_can_be_left_out(install, monkeypatch):
    monkeypatch.setenv("FUSED_SSIM_CUDA", "0")
    assert setup.cuda_options() == {}


@pytest.mark.parametrize(
    ("driver", "toolkit", "takes_wheels"),
    [(13, None, True), (14, "11.5", True), (13, "12.4", False), (12, None, False), (0, None, False)],
)
def test_nvcc_comes_from_wheels_only_where_it_is_needed_and_can_run(
    install, monkeypatch, tmp_path, driver, toolkit, takes_wheels
):
    site = tmp_path / "site"
    (site / "nvidia_cuda_nvcc-13.0.0.dist-info").mkdir(parents=True)
    (site / "nvidia/cu13/bin").mkdir(parents=True)
    from_wheel = shutil.copy(tmp_path / "nvcc", site / "nvidia/cu13/bin")
    monkeypatch.syspath_prepend(site)
    install("nvcc", f"Cuda compilation tools, release {toolkit}, V{toolkit}.1")
    from_toolkit = str(tmp_path / "nvcc") if toolkit else (tmp_path / "nvcc").unlink()
    monkeypatch.setattr(setup, "driver_cuda_major", lambda: driver)

    assert setup.build_requirements() == [setup.NVCC_WHEELS] * takes_wheels
    assert setup.find_nvcc() == (from_wheel if takes_wheels else from_toolkit)
    monkeypatch.setenv("FUSED_SSIM_CUDA", "0")
    assert setup.build_requirements() == []
