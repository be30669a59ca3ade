import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from fused_ssim import native

from .emulator import SMALL_GPU, Emulator, Machine

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whatever modules are loaded, so its examples would depend on the tests chosen.
providers._get_local_constants = lambda: providers._local_constants

# MONAI, one of our oracles, declares TorchScript interfaces as it is imported, and the latest torch has none.
if not hasattr(torch.jit, "interface"):
    torch.jit.interface = lambda declared: declared

GPU = pytest.param("cuda", marks=pytest.mark.gpu)
SANITIZED_GPUS = {"cuda-asan": ("asan", SMALL_GPU), "cuda-tsan": ("tsan", SMALL_GPU)}
CPU_BUILDS = {
    # The vector widths that this machine may lack are compiled for what it has.
    **{f"{name}-asan": ("asan", Machine(3, instruction_set=name)) for name in ("baseline", "avx2", "avx512")},
    "clang": ("clang", Machine(3)),
    "neon": ("aarch64", Machine(3, instruction_set="neon")),
}
EMULATED = SANITIZED_GPUS | CPU_BUILDS


def emulated(names):
    marks = {name: [pytest.mark.emulator] + [pytest.mark.exhaustive] * (name in CPU_BUILDS) for name in names}
    return [pytest.param(name, marks=marks[name]) for name in names]


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="also run the long tests and the CPU kernel's other builds"
    )


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on every core, unless -n says otherwise."""
    whole_suite = not config.option.file_or_dir and not hasattr(config, "workerinput")
    if whole_suite and getattr(config.option, "numprocesses", 0) is None and not config.option.usepdb:
        config.option.numprocesses = min(4, len(os.sched_getaffinity(0)))
    if getattr(config.option, "numprocesses", 0):
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or waiting threads would spin on the workers' cores
    return (yield)


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        return item.get_closest_marker("exhaustive") and not config.getoption("--exhaustive")

    for item in items:
        # `sweep` marks a test that is quick on real devices, and long or of unusual windows in the emulator.
        if item.get_closest_marker("sweep") and item.get_closest_marker("emulator"):
            item.add_marker(pytest.mark.exhaustive)
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no GPU"))
    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def emulate(monkeypatch, request):
    """emulate(toolchain, machine) sends the test's CPU tensors to the emulator."""

    def start(toolchain, machine):
        emulator = Emulator(toolchain, machine, bool(request.node.get_closest_marker("exhaustive")))
        monkeypatch.setattr(native, "_fused_ssim", emulator)
        native.evaluator.cache_clear()
        return emulator

    yield start
    native.evaluator.cache_clear()


@pytest.fixture(params=["cpu", GPU])
def device(request):
    """Each real device."""
    return request.param


def device_of(name, emulate):
    if name in EMULATED:
        emulate(*EMULATED[name])
    return "cpu" if name in EMULATED else name


@pytest.fixture(params=["cpu", GPU, *emulated(EMULATED)])
def backend(request, emulate):
    """The device of each back end: the real ones, and both kernels in the emulator."""
    return device_of(request.param, emulate)


@pytest.fixture(params=["cpu", *emulated(CPU_BUILDS)])
def cpu_backend(request, emulate):
    """Each build of the CPU kernel."""
    return device_of(request.param, emulate)
