"""The fast way to a step's gradients: bfloat16, compiled passes and a CUDA graph. It checks itself."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..data.dataset import Batch
from ..objectives.base import Network, Objective
from .gradients import Differentiator, Gradients
from .stopping import say

WARM_UP_STEPS = 3  # in which networks compile and cuDNN chooses its kernels, which a graph cannot record
CHECKED_REPLAYS = 3
# A result may be off by a multiple of what bfloat16 does to the eager step, plus a share of its own size.
_ROUNDINGS, _SHARE = 3.0, 0.05


def fast_by_default(device: torch.device) -> bool:
    """bfloat16 needs an Ampere GPU, such as the RTX 3090, or a later one."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def _in_bfloat16(network: nn.Module, device: torch.device, enabled: bool) -> Network:
    def call(*arguments: Any) -> Any:
        with torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False):
            return network(*arguments)

    return call


def _compiled(function: Network) -> Network:
    def call(*arguments: Any) -> Any:
        return function(*arguments)

    # torch compiles a code object at most 8 times, so earlier runs of this process must not share this one.
    call.__code__ = call.__code__.replace()
    return torch.compile(call, dynamic=False)


def _disagreement(names: list[str], found: list[Tensor], rounded: list[Tensor], exact: list[Tensor]) -> str | None:
    """Names the tensor that lies furthest outside its tolerance, if any does."""
    sizes = torch.stack(torch._foreach_norm(exact))
    errors, roundings = (torch.stack(torch._foreach_norm(torch._foreach_sub(t, exact))) for t in (found, rounded))
    # A tensor that is nearly 0, or whose rounding is small by luck, is measured against a typical one.
    tolerances = _ROUNDINGS * roundings + _SHARE * sizes.clamp_min(sizes.median())
    worst = int((errors - tolerances).nan_to_num(torch.inf).argmax())
    if errors[worst] <= tolerances[worst] or not sizes.isfinite().all():
        return None
    return f"{names[worst]} is off by {errors[worst] / sizes[worst]:.0%}"


class FastPath:
    """Stands in for the `eager` differentiator, and goes back to it for good if it fails or disagrees with it."""

    def __init__(self, objective: Objective, device: torch.device, eager: Differentiator) -> None:
        self._objective = objective
        self._eager = eager
        self._on_gpu = device.type == "cuda"
        wrap = functools.partial(_in_bfloat16, device=device, enabled=not objective.needs_full_precision)
        self._rounded = Differentiator(objective, wrap)
        self._compiled = Differentiator(objective, wrap, _compiled, self._on_gpu)
        self._differentiate: Callable[[Batch], Gradients] = self._compiled
        self._calls = 0

    def __call__(self, batch: Batch) -> Gradients:
        replays = self._calls - WARM_UP_STEPS
        is_checked = self._calls == 0 or (self._on_gpu and 0 <= replays < CHECKED_REPLAYS)
        self._calls += 1
        if self._differentiate is self._eager or not is_checked:
            return self._differentiate(batch)

        buffers = [*self._objective.buffers()]
        before = [buffer.clone() for buffer in buffers]
        expected = []
        for differentiate in self._rounded, self._eager:
            expected.append(differentiate(batch))
            torch._foreach_copy_(buffers, before)
        try:
            if replays == 0:
                self._differentiate = self._captured(batch)
            found = self._differentiate(batch)
            problem = self._compare(found, *expected)
        except Exception as error:  # the eager step has just taken this batch, so the fault is the fast path's
            work = "capture a CUDA graph" if replays >= 0 else "compile the networks"
            problem = f"torch could not {work} ({' '.join(str(error).strip().splitlines()[:2])})"
        if problem is None:
            return found
        say(f"The fast step cannot be used: {problem}.\nTraining goes on with the slower step of --no-fast.")
        torch._foreach_copy_(buffers, before)
        self._differentiate = self._eager
        return self._eager(batch)

    def _compare(self, *results: Gradients) -> str | None:
        losses = [f"its {name}" for name in results[0].metric_names]
        gradients = [f"its gradient of {name}" for name, _ in self._objective.named_parameters()]
        wrong_loss = _disagreement(losses, *([*result.metrics] for result in results))
        return wrong_loss or _disagreement(gradients, *(result.of_parameters for result in results))

    def _captured(self, example: Batch) -> Callable[[Batch], Gradients]:
        inputs = tuple(part.clone() for part in example)
        graph = torch.cuda.CUDAGraph()
        # A capture that fails does not restore the stream. "thread_local" lets NCCL's watchdog thread go on polling.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
        ):
            gradients = self._compiled(inputs)

        def replay(batch: Batch) -> Gradients:
            torch._foreach_copy_(inputs, batch)
            graph.replay()
            return gradients

        return replay
