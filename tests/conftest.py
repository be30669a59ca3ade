import pytest
import torch
from hypothesis import HealthCheck, settings

from fused_ssim import native

from .emulator import CPU, SMALL_GPU, Emulator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

GPU = pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")])
EMULATORS = {"cuda-asan": ("asan", SMALL_GPU), "cuda-tsan": ("tsan", SMALL_GPU), "cpu-asan": ("asan", CPU)}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def emulate(monkeypatch):
    """emulate(sanitizer, machine) sends the test's CPU tensors to the emulator."""

    def start(sanitizer, machine):
        emulator = Emulator(sanitizer, machine)
        monkeypatch.setattr(native, "_fused_ssim", emulator)
        native._plan.cache_clear()
        return emulator

    yield start
    native._plan.cache_clear()


@pytest.fixture(params=["cpu", GPU])
def device(request):
    """Each real device."""
    return request.param


@pytest.fixture(params=["cpu", GPU, *[pytest.param(name, marks=pytest.mark.emulator) for name in EMULATORS]])
def backend(request, emulate):
    """The device of each back end: the real ones, and both kernels under sanitizers."""
    if request.param not in EMULATORS:
        return request.param
    emulate(*EMULATORS[request.param])
    return "cpu"


@pytest.fixture(params=["cpu", pytest.param("cpu-asan", marks=pytest.mark.emulator)])
def cpu_backend(request, emulate):
    """The CPU kernel, as it is and under ASan."""
    if request.param in EMULATORS:
        emulate(*EMULATORS[request.param])
