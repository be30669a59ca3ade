"""`python -m fused_ssim` says what was built, checks the kernels against the reference, and times one step."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import torch
from torch import Tensor

from . import WeightedMultiWindowSSIM, build_info, ms_ssim, native, ssim, ssim_map

VALUE_TOLERANCE, GRADIENT_TOLERANCE = 1e-5, 1e-3
TIMED_SHAPE = 1, 3, 1080, 1920


class Variant(NamedTuple):
    """A call that takes its own path through the kernels."""

    function: Callable[..., Tensor]
    shape: tuple[int, ...] = (2, 2, 71, 333)
    masked: bool = False
    convert: Callable[[Tensor], Tensor] = torch.Tensor.float  # for the second image


def variants() -> Iterator[tuple[str, Variant]]:
    """Yield each feature, and then the plain, the general and the masked kernel of each window."""
    yield "the default loss with L1", Variant(WeightedMultiWindowSSIM(l1_weight=1.0))
    yield "weights of 20", Variant(partial(ssim, w_m=20, w_s=math.sqrt(20), w_c=20))
    yield "float16", Variant(ssim, convert=torch.Tensor.half)
    yield "uint8", Variant(ssim, convert=lambda y: (255 * y).byte())
    yield "a map", Variant(ssim_map)
    yield "a volume", Variant(ssim, (1, 1, 19, 40, 50))
    yield "a masked volume", Variant(ssim, (1, 1, 19, 40, 50), masked=True)
    yield "MS-SSIM", Variant(ms_ssim, (1, 1, 181, 203))
    for size in range(3, native.MAX_UNROLLED_WINDOW + 1):
        plain = Variant(partial(ssim, window_sizes=size), (1, 1, 50, 150))
        yield f"window {size}", plain
        yield f"window {size} with reflection", plain._replace(function=partial(plain.function, padding="reflect"))
        yield f"window {size} with a mask", plain._replace(masked=True)


def find_fault(variant: Variant, device: torch.device) -> str | None:
    """Compare a variant with the float64 reference, with no gradient, one and two."""
    chance = torch.Generator().manual_seed(0)
    x, noise, weights = torch.rand(3, *variant.shape, generator=chance)
    y = variant.convert(0.8 * x + 0.2 * noise)
    masks = {"mask": weights * (weights > 0.1)} if variant.masked else {}
    most = 2 if y.dtype == torch.float32 else 1

    # The kernels do not serve torch.func, so it gets the reference.
    exact, pull_back = torch.func.vjp(lambda *given: variant.function(*(*given, y)[:2], **masks), *(x, y)[:most])[:2]
    exact_gradients = pull_back(torch.ones_like(exact))
    for count in range(most + 1):
        images = [image.detach().to(device).requires_grad_(i < count) for i, image in enumerate((x, y))]
        value = variant.function(*images, **{name: mask.to(device) for name, mask in masks.items()})
        if not (error := (value.detach().cpu() - exact).abs().max()) <= VALUE_TOLERANCE:
            return f"its value is off by {error:.1e}"
        gradients = torch.autograd.grad(value.sum(), images[:count]) if count else ()
        for found, wanted in zip(gradients, exact_gradients, strict=False):
            if not (error := (found.cpu() - wanted).norm() / wanted.norm()) <= GRADIENT_TOLERANCE:
                return f"its gradient is off by {error:.1%}"
    return None


def step_seconds(device: torch.device) -> float:
    """Return the median time of the default loss and its gradient."""
    x, y = torch.rand(2, *TIMED_SHAPE, device=device)
    criterion = WeightedMultiWindowSSIM()
    times = []
    for _ in range(9):
        start = time.perf_counter()
        (gradient,) = torch.autograd.grad(criterion(x.requires_grad_(), y), x)
        gradient.view(-1)[0].item()  # waits for a GPU
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def check(device: torch.device) -> bool:
    """Print how a device does, and return whether all is well."""
    title = f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"
    if device.type not in build_info()["backends"]:
        print(f"{title}: FAILED, since no kernels were built for it. Put nvcc on the PATH, and install again.")
        return False
    faults = {}
    for name, variant in variants():
        try:
            faults[name] = find_fault(variant, device)
        except RuntimeError as error:  # after an error of CUDA, all later calls fail too
            print(f"{title}: FAILED with {name}: {error}")
            return False
        if faults[name]:
            print(f"{title}: FAILED with {name}: {faults[name]}.")
    if any(faults.values()):
        return False
    print(f"{title}: all {len(faults)} variants agree with the reference.")
    print(
        f"{title}: the default loss and its gradient take {1e3 * step_seconds(device):.2f} ms for a 1080p colour frame."
    )
    return True


def main() -> int:
    """Return the exit status, which is 0 if the kernels are right on every device."""
    print(f"fused_ssim {version('fused_ssim')}, with torch {torch.__version__}")
    for name, value in build_info().items():
        print(f"{name}: {' '.join(value) if isinstance(value, list) else value}" if value else f"{name}: none")
    devices = [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]
    passed = [check(device) for device in devices]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
