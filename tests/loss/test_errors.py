"""Bad input gets an error that names the argument and its value, and never reaches memory."""

import math
import re
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode

from fused_ssim import WeightedMultiWindowSSIM, dispatch, fused_ssim, ms_ssim, native, ssim, ssim_map
from fused_ssim.settings import Keywords, resolve

IMAGE = torch.zeros(2, 1, 30, 30)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("window_sizes", value) for value in ((), 2, -11, 11.5, "ab")],
        *[("window_weights", value) for value in ((1, 2, 3), -1)],
        *[("data_range", value) for value in (0, -1, (1, 1), (1, 0), (0, 1, 2), math.inf, math.nan, "1", 1e-40)],
        *[("w_m", value) for value in (-1, math.nan, math.inf, None, torch.tensor(2.0))],
        ("sigmas", 0),
        ("w_s", -2),
        ("w_c", -3),
        ("k1", -0.1),
        ("k2", -0.1),
        ("l1_weight", -1),
        ("window", "box"),
        ("padding", 5),
        ("reduction", "sum"),
        ("spatial_dims", 1),
        *[("depth_sizes", value) for value in (0, 2.5, (), (3, 3))],
    ],
    ids=str,
)
def test_bad_keywords(name, value):
    shown = "'a'" if value == "ab" else re.escape(repr(value))
    with pytest.raises((TypeError, ValueError), match=f"{name}.*{shown}"):
        WeightedMultiWindowSSIM(**{"window_sizes": 11, name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: WeightedMultiWindowSSIM()(IMAGE, IMAGE[:1]),
            r"prediction .*\(2, 1, 30, 30\).* target .*\(1, 1, 30, 30\)",
        ),
        (lambda: ssim(IMAGE[:0], IMAGE[:0]), r"x is empty.*\(0, 1, 30, 30\)"),
        (lambda: ssim(IMAGE[None], IMAGE[None], spatial_dims=2), r"x must be .*\(1, 2, 1, 30, 30\)"),
        (lambda: ssim(IMAGE[None, None], IMAGE[None, None]), r"x must be .*\(1, 1, 2, 1, 30, 30\)"),
        (lambda: ssim(IMAGE[None], IMAGE[None]), "last 3 sides must be at least 11"),
        (lambda: ssim(IMAGE, IMAGE, depth_sizes=1), "depth_sizes is 1, but only volumes.*spatial_dims=3"),
        (lambda: ssim(*torch.rand(2, 1, 1, 8, 30, 30)), "smaller depth_sizes"),
        (lambda: ssim(*torch.rand(2, 1, 1, 8, 30, 30), depth_sizes=9), r"at least \(9, 11, 11\).*depth_sizes=\(9,\)"),
        (lambda: ssim(*torch.rand(2, 1, 30, 40, 3), padding="same"), r"x.permute\(0, 3, 1, 2\)"),
        (lambda: WeightedMultiWindowSSIM(padding="same")(*torch.rand(2, 2, 20, 20, 3)), r"permute\(0, 3, 1, 2\)"),
        (lambda: ssim(*torch.rand(2, 2, 8, 8, 3), 3), r"x.permute\(0, 3, 1, 2\)"),
        (lambda: ssim(*torch.rand(2, 2, 8, 64, 64, 3), padding="same"), r"x.permute\(0, 4, 1, 2, 3\)"),
        (lambda: ssim(*torch.rand(2, 30, 40, 1)), r"x.permute\(2, 0, 1\)"),
        (lambda: ssim(*torch.rand(2, 1, 20, 30, 40, 1), padding="same"), r"x.permute\(0, 4, 1, 2, 3\)"),
        (lambda: ssim(IMAGE, IMAGE, data_range=torch.ones(3)), r"data_range .*each of the 2 images.*\(3,\)"),
        (lambda: ssim(IMAGE, IMAGE, data_range=torch.tensor([1, 0])), "data_range must be positive.*image 1"),
        (lambda: ssim(IMAGE, IMAGE, mask=IMAGE + 2), "mask must hold weights from 0 to 1"),
        (lambda: ssim(IMAGE, IMAGE, mask=IMAGE - 1), "mask must hold weights from 0 to 1"),
        (lambda: ssim_map(IMAGE, IMAGE, mask=IMAGE / 0), "mask must hold weights from 0 to 1"),
        (lambda: ssim(IMAGE, IMAGE, 31), r"x has shape .*at least 31 for window_sizes=\(31,\)"),
        (lambda: ssim(IMAGE, IMAGE, 60, padding="reflect"), "at least 31.*reflect"),
        (lambda: ssim(IMAGE, IMAGE.to("meta")), "x is on cpu, but y is on meta"),
        (lambda: ssim(IMAGE, IMAGE.numpy()), "y must be a torch.Tensor.*ndarray"),
        (lambda: ssim(IMAGE.to_sparse(), IMAGE), "x must be a dense"),
        (lambda: ssim(IMAGE.cfloat(), IMAGE), "x must hold.*complex64"),
        (lambda: ssim(IMAGE.long(), IMAGE), "data_range is None.*int64"),
        (lambda: ssim(IMAGE, IMAGE, window="uniform", sigmas=2), "sigmas is 2"),
        (lambda: ssim(IMAGE, IMAGE, mask=IMAGE.byte()), "mask must be boolean.*uint8"),
        (lambda: ssim(IMAGE, IMAGE, mask=IMAGE[..., 1:] == 0), r"mask has shape \(2, 1, 30, 29\)"),
        (lambda: ssim(IMAGE[0], IMAGE[0], mask=IMAGE == 0), r"mask has shape \(2, 1, 30, 30\)"),
        (lambda: ssim(IMAGE, IMAGE, mask=IMAGE.to("meta") == 0), "mask is on meta"),
        (lambda: ssim_map(IMAGE, IMAGE, (5, 7)), r"window_sizes is \(5, 7\)"),
        (lambda: ms_ssim(IMAGE, IMAGE), "at least 176.*5 scales"),
        (lambda: ms_ssim(IMAGE, IMAGE, scale_weights=(1, 0)), "scale_weights must be positive"),
        (lambda: fused_ssim(IMAGE, IMAGE, "reflect"), "padding.*'reflect'"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("size", [0, 400])
def test_a_shrunk_storage_is_refused(cpu_backend, size):
    x = IMAGE.clone()
    x.untyped_storage().resize_(size)
    with pytest.raises(ValueError, match="storage too small"):
        ssim(IMAGE, x)


@pytest.mark.parametrize(
    "change",
    [
        {"y": IMAGE[:1]},
        {"y": IMAGE.long()},
        {"x": IMAGE[0], "y": IMAGE[0]},
        {"x": IMAGE[:0], "y": IMAGE[:0]},
        {"mask": IMAGE[..., 1:] == 0},
        {"mask": IMAGE.byte()},
        {"ranges": IMAGE},
        {"spatial_dims": 3},
        {"depth_sizes": [3], "padding": "same"},
        {"scale_weights": [0.5, 0.5, 0.5]},
        {"upstream": IMAGE},
        {"needs_x": True, "reduction": "map"},
        {"needs_x": True, "reduction": "map", "upstream": IMAGE[..., :5, :5]},
        {"window_sizes": [31]},
        {"window_sizes": [128], "padding": "same"},
        {"window_sizes": [2]},
        {"window_sizes": [], "window_weights": [], "sigmas": []},
        {"window_sizes": [11, 5], "window_weights": [1, 1], "sigmas": [1, 1], "reduction": "map"},
        {"x": IMAGE[..., :5], "y": IMAGE[..., :5], "padding": "reflect"},
    ],
    ids=lambda change: ",".join(change),
)
def test_the_operator_checks_for_itself(cpu_backend, change):
    tensors = {"x": IMAGE, "y": IMAGE, "mask": None, "upstream": None, "needs_x": False, "needs_y": False}
    settings = resolve(Keywords(), None, torch.float32, torch.float32, 4)._asdict()
    with pytest.raises(ValueError, match=r"must|fused_ssim: "):
        torch.ops.fused_ssim.evaluate(**{**tensors, **settings, **change})


def test_equal_numbers_give_one_answer():
    x, y = torch.rand(2, 20, 20)
    assert ssim(x, y, (13.0,)) == ssim(x, y, (13,)) == ssim(x, y, [13.0])


@pytest.mark.parametrize(("hip", "advice"), [(None, "nvcc"), ("6.2", "no kernels for AMD GPUs")])
def test_a_build_without_cuda_warns_once(monkeypatch, hip, advice):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(native, "HAS_CUDA", False)
    dispatch._warn_once_of_missing_cuda.cache_clear()
    with FakeTensorMode(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        x = torch.empty(1, 1, 12, 12, device="cuda")
        assert ssim(x, x).is_cuda
        ssim(x, x)
    assert sum(advice in str(warning.message) for warning in caught) == 1
