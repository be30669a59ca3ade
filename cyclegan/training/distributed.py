"""The processes of one run: a single one, or those that torchrun starts.

Only the process of rank 0 touches the run folder, so machines need not share it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def rank() -> int:
    """Returns this process's number, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    """Returns the number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def from_rank_0[Value](value: Value) -> Value:
    """Returns the first process's `value` in every process."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


def gather[Value](value: Value) -> list[Value]:
    """Returns every process's `value`, in the order of the ranks."""
    values: list[Any] = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def any_rank(condition: bool) -> bool:
    """Waits for all processes, and says whether the condition holds in any."""
    if world_size() == 1:
        return condition
    votes = torch.tensor(int(condition))
    dist.all_reduce(votes)
    return bool(votes)


def average(tensors: list[Tensor]) -> None:
    """Replaces each tensor by its mean over the processes, in one message."""
    if world_size() > 1:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]) / world_size()
        dist.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)])


@contextmanager
def process_group() -> Iterator[None]:
    """Joins the other processes, if torchrun started any."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if joins:
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    yield
    # After an error the group is left as it is, since ending it would wait for processes that know of no error.
    if joins:
        dist.destroy_process_group()
