"""The GPU's own time for a loss step, from replays of a CUDA graph, and how it depends on the width of a block."""

import _fused_ssim
import pytest
import torch

from fused_ssim import native

from . import peers
from .steps import images, title

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
SHAPES = [(1, 1, 256, 256), (1, 1, 512, 640), (64, 1, 64, 64), (8, 3, 1080, 1920)]
STEPS = 20  # in one graph, so that launching it and waiting for it hardly count


def time_replays(measure, table, name, function, shape):
    x, y = images("cuda", shape)
    x, stream, graph = x.detach().requires_grad_(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            (wanted,) = torch.autograd.grad(function(x, y), x)
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(STEPS):
            (found,) = torch.autograd.grad(function(x, y), x)

    def replay():
        graph.replay()
        torch.cuda.synchronize()

    replay()
    assert (found - wanted).norm() <= 1e-3 * wanted.norm()
    measure.slow(title("cuda", shape, table), name(), replay, rounds=9, repeats=STEPS)


@pytest.mark.parametrize("name", ["fused_ssim", "compiled slices", "frame-analytics"])
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[-1]], ids=str)
def test_replays(measure, shape, name):
    time_replays(measure, "graph replays", lambda: name, peers.made(peers.TASKS["window 11"][name]), shape)


@pytest.mark.parametrize("width", [0, *range(32, 257, 32)])
@pytest.mark.parametrize("task", ["window 11", "windows 11 + 22"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_block_widths(measure, shape, task, width):
    """A width of 0 leaves the choice to grid.h."""

    def name():
        taken = _fused_ssim.force_block_width(width)
        return f"{width} threads asked, {taken} taken" if width else f"grid.h's choice, {taken} threads"

    _fused_ssim.force_block_width(width)
    native.evaluator.cache_clear()
    try:
        time_replays(measure, f"block widths, {task}", name, peers.TASKS[task]["fused_ssim"](), shape)
    finally:
        _fused_ssim.force_block_width(0)
        native.evaluator.cache_clear()
