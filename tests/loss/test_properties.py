"""Any problem, against float64, within the bounds of docs/maths.md."""

import math
from typing import NamedTuple

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ..emulator.programs import QUICK_SIZES
from .oracle import check_loss, gradient_floor
from .scenes import LAYOUTS, NEEDS, as_dtype, fading, textured

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.uint16]


class Problem(NamedTuple):
    seed: int
    shape: tuple
    scene: str
    dtypes: tuple
    layouts: tuple
    mask: tuple | None  # its shape, the share that it drops, and the kind of its weights
    has_ranges: bool
    needs: tuple
    keywords: dict


@st.composite
def problems(draw, window_sizes):
    def choice(*options):
        return draw(st.sampled_from(options))

    spatial_dims, padding = choice(2, 2, 3), choice("valid", "same", "reflect")
    usable = [size for size in window_sizes if spatial_dims == 2 or size <= 12]
    sizes = tuple(draw(st.lists(st.sampled_from(usable), min_size=1, max_size=3)))
    depths = tuple(draw(st.integers(1, 12)) for _ in sizes) if spatial_dims == 3 and draw(st.booleans()) else None

    def side(sizes, longest):
        return draw(st.integers({"valid": max(sizes), "same": 2, "reflect": max(sizes) // 2 + 1}[padding], longest))

    sides = [(sizes, 45), (sizes, 120)] if spatial_dims == 2 else [(depths or sizes, 16), (sizes, 16), (sizes, 40)]
    shape = choice(1, 2), choice(1, 2, 3), *[side(*each) for each in sides]
    mask_shape = choice(None, None, shape, shape[2:], (shape[0], 1, *shape[2:]), (shape[1], 1, *shape[3:]))
    keywords = {
        "window_sizes": sizes,
        "depth_sizes": depths,
        "window_weights": tuple(choice(0.3, 1.0) / len(sizes) for _ in sizes),
        "window": choice("gaussian", "uniform"),
        "padding": padding,
        "reduction": choice("mean", "none"),
        "l1_weight": choice(0, 0.8),
        **({name: choice(1, 0.5, 20) for name in ("w_m", "w_s", "w_c")} if draw(st.booleans()) else {}),
    }
    return Problem(
        seed=draw(st.integers(0, 2**16)),
        shape=shape,
        scene=choice("textured", "unrelated", "flat"),
        dtypes=(choice(*DTYPES), choice(*DTYPES)),
        layouts=(choice(*LAYOUTS), choice(*LAYOUTS)),
        mask=mask_shape and (mask_shape, choice(0.02, 0.5, 0.9), choice("boolean", "float", "fading")),
        has_ranges=choice(False, False, True),
        needs=choice(*NEEDS),
        keywords=keywords,
    )


def scene(problem):
    if problem.scene == "textured":
        return textured(problem.shape)
    x, y = torch.rand(2, *problem.shape)
    level = 0.5 + 0.45 * torch.rand(())
    return (x, y) if problem.scene == "unrelated" else (level + 0.004 * x, level + 0.004 * y)


def has_two_ranges(problem):
    x_span, y_span = (1 if dtype.is_floating_point else torch.iinfo(dtype).max for dtype in problem.dtypes)
    return x_span != y_span and not problem.has_ranges


def value_bound(problem, mask):
    """The formula of docs/maths.md."""
    keywords = problem.keywords
    w_s, w_c, spatial = keywords.get("w_s", 1), keywords.get("w_c", 1), problem.shape[2:]
    weights = torch.ones(problem.shape) if mask is None else mask.expand(problem.shape)
    weights = weights.double().reshape(1 if keywords["reduction"] == "mean" else len(weights), -1)
    pixels = (weights.sum(1) ** 2 / (weights**2).sum(1)).nan_to_num().min()
    size = max(keywords["window_sizes"])
    sizes = [max(keywords["depth_sizes"] or [size]), size, size][-len(spatial) :]
    side_windows = [
        side - size + 1 if keywords["padding"] == "valid" else side for side, size in zip(spatial, sizes, strict=True)
    ]
    windows = max(1, pixels.item() * math.prod(side_windows) / math.prod(spatial))
    if has_two_ranges(problem):
        windows = 1
    return 1e-6 * max(1, w_c / w_s**2) * max(1, 2 * w_s / math.sqrt(windows))


def check_problem(problem, device):
    torch.manual_seed(problem.seed)
    dtypes, keywords = problem.dtypes, dict(problem.keywords)
    if problem.has_ranges:
        dtypes = dtypes[:1] * 2
        span = 1 if dtypes[0].is_floating_point else torch.iinfo(dtypes[0]).max
        keywords["data_range"] = (span * (1 + torch.rand(problem.shape[0]))).to(device)
    images = zip(scene(problem), dtypes, problem.layouts, strict=True)
    x, y = (LAYOUTS[layout](as_dtype(image, dtype).to(device)) for image, dtype, layout in images)
    mask = None
    if problem.mask:
        shape, dropped, kind = problem.mask
        mask = torch.rand(shape) > dropped
        if kind != "boolean":
            mask = mask * (torch.rand(shape) if kind == "float" else fading(shape, max(shape[-2:]) / 30))
    needs = [needed and image.is_floating_point() for needed, image in zip(problem.needs, (x, y), strict=True)]
    gradient_error = 1e-4 if "w_s" in keywords or (problem.scene == "flat" and has_two_ranges(problem)) else 1e-5
    floor = gradient_floor(x, y, mask, **keywords) if any(needs) else 0
    errors = value_bound(problem, mask), gradient_error, floor
    check_loss(x, y, None if mask is None else mask.to(device), needs, *errors, **keywords)


@settings(max_examples=40)
@given(problems(QUICK_SIZES))
def test_any_problem_matches_float64(backend, problem):
    check_problem(problem, backend)


@pytest.mark.sweep
@settings(max_examples=120)
@given(problems(range(3, 34)))
def test_any_problem_with_any_window_matches_float64(backend, problem):
    check_problem(problem, backend)
