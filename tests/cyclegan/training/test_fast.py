"""The fast path's check of itself."""

import functools

import pytest
import torch

from cyclegan.common.devices import choose_device
from cyclegan.data.frames import Cache
from cyclegan.model import plain
from cyclegan.training import fast
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.translation import Translator

from ..helpers import assert_same_state, noise, train

ALARM = "The fast step cannot be used: "
COMPILE = torch.compile


def alarms(capsys):
    lines = capsys.readouterr().out.splitlines()
    found = [(line, lines[i + 1]) for i, line in enumerate(lines) if line.startswith(ALARM)]
    assert all("goes on" in second for _, second in found)
    return [first for first, _ in found]


@pytest.fixture
def _quick_compiler(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


def test_a_wrong_compiled_gradient_is_caught_and_leaves_no_trace(unpaired, tmp_path, monkeypatch, capsys, device):
    """As torch's compiler has done, it divides the gradient of each patch by the size of a whole one."""
    right = plain.patch_means

    def wrong(x, side):
        by_whole_patches = torch.nn.functional.avg_pool2d(x.float(), side, ceil_mode=True, divisor_override=side**2)
        return right(x, side).detach() + (by_whole_patches - by_whole_patches.detach())

    def miscompiled(function, **_):
        def call(*arguments):
            with monkeypatch.context() as patch:
                patch.setattr(plain, "patch_means", wrong)
                return function(*arguments)

        return call

    monkeypatch.setattr(torch, "compile", miscompiled)
    flags = {"size": 120, "width": 8, "steps": 2, "device": device}
    train(unpaired, tmp_path / "fast", fast=True, **flags)
    (alarm,) = alarms(capsys)
    assert "its gradient of" in alarm
    if device == "cpu":  # cuDNN does not repeat bit for bit
        assert_same_state(tmp_path / "fast", train(unpaired, tmp_path / "eager", fast=False, **flags))


@pytest.mark.usefixtures("_quick_compiler")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("data", "flags"), [("unpaired", {}), ("unpaired", {"preset": "case3"}), ("kelvin", {})])
def test_bfloat16_raises_no_alarm_and_the_check_leaves_no_trace(
    request, tmp_path, monkeypatch, capsys, data, flags, seed
):
    run = functools.partial(train, request.getfixturevalue(data), fast=True, width=8, steps=2, seed=seed, **flags)
    checked = run(tmp_path / "checked")
    assert not alarms(capsys)
    monkeypatch.setattr(fast.FastPath, "__call__", lambda self, batch: self._compiled(batch))
    assert_same_state(checked, run(tmp_path / "unchecked"))


def test_a_broken_compiler_is_named_and_the_run_goes_on(unpaired, trained, tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise OSError("no compiler")

    monkeypatch.setattr(torch, "compile", functools.partial(COMPILE, backend=fail))
    train(unpaired, tmp_path, fast=True)
    (alarm,) = alarms(capsys)
    assert "could not compile" in alarm
    assert "no compiler" in alarm
    assert_same_state(tmp_path, trained)


def test_earlier_runs_do_not_use_up_the_compiler(monkeypatch):
    compiled = []

    def count(graph, _):
        compiled.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", functools.partial(COMPILE, backend=count))
    for width in range(1, 13):
        fast._compiled(torch.nn.Linear(2, width))(torch.ones(2))
    assert len(compiled) == 12


@pytest.mark.exhaustive
def test_compiled_patch_means_have_the_right_gradient(device):
    x = torch.rand(1, 2, 40, 40, device=device, requires_grad=True)
    found, wanted = (
        torch.autograd.grad(means.square().sum(), x)
        for means in (COMPILE(plain.patch_means)(x, 16), torch.nn.functional.avg_pool2d(x, 16, ceil_mode=True))
    )
    torch.testing.assert_close(found, wanted)


@pytest.mark.gpu
@pytest.mark.usefixtures("_quick_compiler")
@pytest.mark.parametrize("good_replays", [1, 2])
def test_a_stale_replay_is_caught(unpaired, tmp_path, monkeypatch, capsys, good_replays):
    replays = [torch.cuda.CUDAGraph.replay] * good_replays
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays and replays.pop()(graph))
    assert load_checkpoint(train(unpaired, tmp_path, device="cuda", width=8, steps=8)).step == 8
    (alarm,) = alarms(capsys)
    assert "is off by" in alarm


@pytest.mark.gpu
def test_a_failed_capture_is_survived(unpaired, tmp_path, monkeypatch, capsys):
    def uncapturable(function, **_):
        def call(*arguments):
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("operation not permitted when stream is capturing")
            return function(*arguments)

        return call

    monkeypatch.setattr(torch, "compile", uncapturable)
    assert load_checkpoint(train(unpaired, tmp_path, device="cuda", steps=8)).step == 8
    (alarm,) = alarms(capsys)
    assert "could not capture a CUDA graph (operation not permitted" in alarm
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.gpu
@pytest.mark.usefixtures("_quick_compiler")
def test_one_process_trains_on_each_gpu_in_turn(unpaired, tmp_path, capsys):
    for index in range(torch.cuda.device_count()):
        assert load_checkpoint(train(unpaired, tmp_path / str(index), device=f"cuda:{index}", steps=7)).step == 7
    assert not alarms(capsys)


@pytest.mark.gpu
def test_a_programs_own_precision_is_left_alone(trained, request):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(functools.partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"
    assert Translator(trained, device="cuda")(noise()).shape == noise().shape
    assert conv.fp32_precision == "ieee"


@pytest.mark.gpu
def test_the_cache_takes_half_of_the_free_memory():
    device = choose_device("cuda")
    assert Cache(device, None).bytes_left == pytest.approx(torch.cuda.mem_get_info(device)[0] / 2, rel=0.1)
