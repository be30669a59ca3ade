"""Several processes, on this machine's loopback."""

import os
import subprocess
import sys

import pytest
import torch

from cyclegan.common.errors import UserError

from ..helpers import ROOT, assert_same_state, command_line, logged_steps, train

WATCHED_PROCESS = """
import os, runpy, torch
from pathlib import Path
from cyclegan.common.errors import UserError
from cyclegan.data.unpaired import UnpairedData
from cyclegan.training import distributed, loop
from cyclegan.training.gradients import Differentiator
seen = {"images": [], "writes": 0}
real_load, real_save, real_replace = UnpairedData.load, loop.save_checkpoint, Path.replace
real_differentiate = Differentiator.__call__

def load(self, position, held_out=False):
    frames = real_load(self, position, held_out)
    seen["images"] += [] if held_out else [int(frames[0].long().sum())]
    return frames

def replace(*paths):
    seen["writes"] += 1
    real_replace(*paths)

def gradients(stepper):
    return torch.cat([parameter.grad.flatten() for parameter in stepper.objective.parameters()])

def differentiate(self, batch):
    if os.environ.get("FAILING_RANK") == str(distributed.rank()):
        raise UserError("this rank fails")
    found = real_differentiate(self, batch)
    seen["single"] = torch.cat([gradient.flatten() for gradient in found.of_parameters])
    return found

def save(run, step, config, stepper):
    real_save(run, step, config, stepper)
    own = {"state": stepper.shared_state(), "joint": gradients(stepper), "noise": stepper.objective.white_noise}
    torch.save(seen | own, f"seen{distributed.rank()}.pt")

UnpairedData.load, loop.save_checkpoint, Path.replace, Differentiator.__call__ = load, save, replace, differentiate
runpy.run_module("cyclegan.train", run_name="__main__")
"""


def torchrun(data, out, *more, environment=(), **flags):
    (out.parent / "watched.py").write_text(WATCHED_PROCESS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "watched.py"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", **dict(environment)}
    command = [*launcher, *command_line(data, out, pool=1, **flags), *more]
    return subprocess.run(command, cwd=out.parent, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.exhaustive
def test_two_processes(unpaired, tmp_path):
    torchrun(unpaired, tmp_path / "whole").check_returncode()
    first, second = (torch.load(tmp_path / f"seen{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(tensor, second["state"][name]) for name, tensor in first["state"].items())
    assert not torch.allclose(first["single"], second["single"])
    torch.testing.assert_close(first["joint"], (first["single"] + second["single"]) / 2)
    assert not torch.equal(first["noise"], second["noise"])
    assert len({*first["images"], *second["images"]}) == 8 == 2 * len(first["images"])
    assert first["writes"] > 0 == second["writes"]
    assert logged_steps(tmp_path / "whole") == [1, 2, 3, 4]

    torchrun(unpaired, tmp_path / "parts", steps=2).check_returncode()
    torchrun(unpaired, tmp_path / "parts", "--resume").check_returncode()
    assert_same_state(tmp_path / "whole", tmp_path / "parts")


def test_an_error_on_one_rank_is_printed_and_ends_all(unpaired, tmp_path):
    result = torchrun(unpaired, tmp_path / "run", environment={"FAILING_RANK": "1"})
    assert result.returncode != 0
    assert "error: this rank fails" in result.stderr


def test_one_gpu_for_all_processes_is_refused(unpaired, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(UserError, match="all processes on one GPU"):
        train(unpaired, tmp_path, device="cuda:0")
