"""The module as an object, and in threads and processes."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.data import DataLoader

from fused_ssim import WeightedMultiWindowSSIM, build_info, ssim

from .oracle import differentiate
from .scenes import textured


def test_defaults_are_the_papers_windows():
    x, y = textured((1, 1, 30, 30))
    assert abs(WeightedMultiWindowSSIM()(x, y) - (1 - (ssim(x, y) + ssim(x, y, 22)) / 2)) <= 1e-6


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_used_module_can_be_copied(clone):
    x, y = textured((1, 1, 30, 30))
    criterion = WeightedMultiWindowSSIM([7, 9], w_s=2, padding="same")
    loss = criterion(x, y)
    assert clone(criterion)(x, y) == loss
    assert "window_sizes=(7, 9), w_m=1.0, w_s=2" in repr(clone(criterion))
    assert not criterion.state_dict()


def test_keywords_may_change_between_calls():
    x, y = textured((1, 1, 30, 30))
    criterion = WeightedMultiWindowSSIM()
    criterion(x, y)
    criterion.w_c = 3
    assert criterion(x, y) == WeightedMultiWindowSSIM(w_c=3)(x, y)


def test_numpy_numbers_and_lists():
    x, y = textured((1, 1, 30, 30))
    assert ssim(x, y, np.array([5, 7]), [0.5, 0.5], data_range=np.float32(2)) == ssim(x, y, (5, 7), data_range=2)


def test_default_dtype_does_not_matter():
    x, y = textured((1, 1, 30, 30))
    before = ssim(x, y)
    torch.set_default_dtype(torch.float64)
    try:
        assert ssim(x, y) == before
    finally:
        torch.set_default_dtype(torch.float32)


def test_threads(device):
    pairs = [textured((1, 1, 100 + i, 120), device) for i in range(8)] * 8

    def gradient(pair):
        return differentiate(WeightedMultiWindowSSIM(), *pair, (True, False)).gradients[0]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gradient, pairs))
    assert all(map(torch.equal, found, map(gradient, pairs)))


def score_first(batch):
    return ssim(*batch[0])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start):
    pairs = [textured((1, 200, 200)) for _ in range(4)]
    wanted = torch.stack([ssim(*pair) for pair in pairs])  # starts the threads that a fork leaves behind
    loader = DataLoader(pairs, num_workers=2, collate_fn=score_first, multiprocessing_context=start, timeout=120)
    torch.testing.assert_close(torch.stack(list(loader)), wanted, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("needs", "images"), [((False, False), 0), ((True, False), 1), ((True, True), 2)])
def test_allocates_one_image_for_each_gradient(needs, images):
    x, y = (image.requires_grad_(needed) for image, needed in zip(textured((2, 3, 200, 300)), needs, strict=True))
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        loss = 0.2 * WeightedMultiWindowSSIM()(x, y)
        if images:
            loss.backward()
    allocated = sum(max(event.self_cpu_memory_usage, 0) for event in profiler.events())
    assert allocated / x.nbytes == pytest.approx(images, abs=0.01)


@pytest.mark.skipif(build_info()["cpu_kernel"] not in ("avx2", "avx512"), reason="there is no narrower kernel")
def test_a_narrower_kernel_may_be_chosen():
    script = "import torch, fused_ssim as f; x = torch.arange(900.).view(30, 30).sin(); "
    script += "print(f.build_info()['cpu_kernel'], f.ssim(x, x.T).item())"
    results = [
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | {"FUSED_SSIM_CPU": name}, capture_output=True, text=True
        )
        for name in ("baseline", "sse9")
    ]
    x = torch.arange(900.0).view(30, 30).sin()
    name, value = results[0].stdout.split()
    assert (name, float(value)) == ("baseline", pytest.approx(ssim(x, x.T).item(), abs=1e-6))
    assert "FUSED_SSIM_CPU is 'sse9'" in results[1].stderr


def test_build_info():
    info = build_info()
    assert info["backends"][0] == "cpu"
    flags = set(Path("/proc/cpuinfo").read_text().split())
    widest = (
        "neon" if "asimd" in flags else "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "baseline"
    )
    assert info["cpu_kernel"] == (os.environ.get("FUSED_SSIM_CPU") or widest)
    assert ("cuda" in info["backends"]) == bool(info["cuda_version"]) == bool(info["cuda_architectures"])
