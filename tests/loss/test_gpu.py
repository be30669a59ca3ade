"""What only a real GPU can show."""

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, build_info, ms_ssim

from .oracle import check_loss
from .scenes import textured

pytestmark = pytest.mark.gpu
criterion = WeightedMultiWindowSSIM(l1_weight=0.5)


def step(x, y):
    x = x.detach().requires_grad_()
    loss = 0.2 * criterion(x, y, mask=y < 0.9999) + criterion(x, y) - ms_ssim(x, y)
    loss = (
        loss
        + criterion(x, y, mask=y, data_range=y.amax((1, 2, 3)))
        + criterion(*(i.view(2, 1, 25, 40, 40) for i in (x, y)))
    )
    return loss.detach(), *torch.autograd.grad(loss, x)


def test_the_kernels_were_built():
    assert "cuda" in build_info()["backends"]


def test_side_stream_without_synchronising():
    x, y = textured((2, 1, 200, 200), "cuda")
    wanted = step(x, y)
    torch.cuda.synchronize()
    late_x, stream = torch.zeros_like(x), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)  # a kernel on another stream would see the zeros
            found = step(late_x.copy_(x), y)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not stream.query()
    stream.synchronize()
    assert all(map(torch.equal, found, wanted))


def test_cuda_graph():
    x, y = textured((2, 1, 200, 200), "cuda")
    step(x, y)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step(x, y)
    for _ in range(2):
        for static, fresh in zip((x, y), textured(x.shape, "cuda"), strict=True):
            static.copy_(fresh)
        graph.replay()
        assert all(map(torch.equal, found, step(x, y)))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="one GPU")
def test_tensors_on_another_gpu():
    check_loss(*textured((1, 1, 50, 60), "cuda:1"))
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize(("needs", "images"), [(False, 0), (True, 1)])
def test_allocates_one_image_for_a_gradient(needs, images):
    x, y = textured((2, 3, 1080, 1920), "cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    loss = 0.2 * criterion(x.requires_grad_(needs), y)
    if needs:
        loss.backward()
    assert (torch.cuda.max_memory_allocated() - before) / x.nbytes == pytest.approx(images, abs=0.05)


def test_large_batch():
    check_loss(*textured((3, 3, 540, 1920), "cuda"), needs=(True, True))
