"""Starting, stopping and resuming."""

import errno
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from cyclegan.common.errors import UserError
from cyclegan.config import CycleConfig
from cyclegan.model import format as storage
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.training.loop import learning_rate
from cyclegan.training.run import run_training
from cyclegan.training.tasks import CYCLE, PAIRED
from cyclegan.translation.translator import Translator

from .helpers import ROOT, assert_same_state, command_line, noise, read, script, snapshot, train, write_folder

STORED = Path(__file__).with_name("format-1")
both_trainers = pytest.mark.parametrize(
    ("task", "data"), [(CYCLE, "unpaired"), (PAIRED, "paired")], ids=["cycle", "paired"]
)


def logged_steps(run):
    return [json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()]


@both_trainers
def test_two_steps_and_two_more_are_four(request, tmp_path, task, data):
    data, flags = request.getfixturevalue(data), {"pool": 1} if task is CYCLE else {}
    train(data, tmp_path / "parts", task, steps=2, **flags)
    assert run_training(task, {"steps": 4}, tmp_path / "parts", resume=True)
    assert_same_state(tmp_path / "parts", train(data, tmp_path / "whole", task, **flags))
    assert logged_steps(tmp_path / "parts") == [1, 2, 3, 4]


KILLED_WHILE_SAVING = """
import os, runpy, sys
saves, real_fsync = [], os.fsync

def fsync(descriptor):
    if "checkpoint" in os.readlink(f"/proc/self/fd/{descriptor}"):
        saves.append(1)
        if len(saves) == 3:
            os.ftruncate(descriptor, 1000)
            os.kill(os.getpid(), 9)
    real_fsync(descriptor)

os.fsync = fsync
runpy.run_module("cyclegan.train", run_name="__main__")
"""


def test_resume_after_kill_9_during_a_save(unpaired, tmp_path):
    run, flags = tmp_path / "killed", {"steps": 10, "save_every": 4, "pool": 2}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, *command_line(unpaired, run, **flags)], cwd=ROOT
    )
    assert killed.returncode == -signal.SIGKILL
    assert (load_checkpoint(run).step, logged_steps(run)[-1]) == (4, 8)
    script("train.py", "--out", run, "--resume")
    assert_same_state(run, train(unpaired, tmp_path / "whole", **flags))
    assert logged_steps(run) == [*range(1, 11)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(unpaired, tmp_path, number):
    arguments = [sys.executable, ROOT / "cyclegan/train.py", *command_line(unpaired, tmp_path, steps=10**6)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            while not (tmp_path / "metrics.jsonl").exists() and process.poll() is None:
                time.sleep(0.05)
            with pytest.raises(UserError, match="another process"):
                run_training(CYCLE, {}, tmp_path, resume=True)
        finally:
            process.send_signal(number)
        assert "--resume" in process.communicate(timeout=120)[0]
    assert load_checkpoint(tmp_path).step == logged_steps(tmp_path)[-1] > 0


def test_a_full_disk_keeps_the_last_checkpoint(trained, tmp_path, monkeypatch):
    run, real_fsync = shutil.copytree(trained, tmp_path / "run"), os.fsync

    def fsync(descriptor):
        if "checkpoint" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UserError, match="No space left"):
        run_training(CYCLE, {"steps": 6}, run, resume=True)
    assert_same_state(run, trained)
    assert not [*run.glob(".*.partial")]


def test_nothing_is_overwritten(unpaired, trained, tmp_path):
    before = snapshot(trained)
    for flags, resume, message in [
        ({"data": str(unpaired)}, False, "add --resume"),
        ({}, True, "finished its 4 steps.*--steps"),
        ({"steps": 9, "seed": 1}, True, "started with --seed 0"),
    ]:
        with pytest.raises(UserError, match=message):
            run_training(CYCLE, flags, trained, resume)
    with pytest.raises(UserError, match="cycle run"):
        run_training(PAIRED, {}, trained, resume=True)
    assert snapshot(trained) == before

    (tmp_path / "config.json").write_text("the user's")
    with pytest.raises(UserError, match="in use"):
        train(unpaired, tmp_path)


def test_constant_frames_train(tmp_path):
    for folder, level in ("trainA", 0), ("trainB", 9000), ("testA", 0):
        write_folder(tmp_path / "data" / folder, {"flat.png": np.full((30, 30), level, np.uint16)})
    run = train(tmp_path / "data", tmp_path / "run", steps=8, blocks=9)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(run).tensors.values())
    assert np.abs(read(run / "translated/flat.png") - 9000.0).max() <= 1


def test_weights_that_are_not_finite_are_never_saved(unpaired, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(unpaired, tmp_path, learning_rate=1e30, save_every=1, steps=20)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(tmp_path).tensors.values())
    assert all(weight.isfinite().all() for weight in Translator(tmp_path).generator.parameters())


def test_a_missing_tensorboard_leaves_the_folder_free(unpaired, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(UserError, match="pip install tensorboard"):
        train(unpaired, tmp_path, tensorboard=True)
    train(unpaired, tmp_path)


WATCHED_PROCESS = """
import runpy, torch
from pathlib import Path
from cyclegan.training import loop as training
from cyclegan.data import unpaired as unpaired_data
seen = {"images": [], "writes": 0}
real_load, real_save, real_replace = unpaired_data.UnpairedData.load, training.save_checkpoint, Path.replace

def load(self, position, preview=False):
    frames = real_load(self, position, preview)
    seen["images"] += [] if preview else [int(frames[0].long().sum())]
    return frames

def replace(*paths):
    seen["writes"] += 1
    real_replace(*paths)

def save(run, step, config, units, stepper):
    real_save(run, step, config, units, stepper)
    torch.save({**seen, "state": stepper.shared_state()}, f"seen{stepper.team.rank}.pt")

unpaired_data.UnpairedData.load, training.save_checkpoint, Path.replace = load, save, replace
runpy.run_module("cyclegan.train", run_name="__main__")
"""


def test_two_processes(unpaired, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED_PROCESS)

    def torchrun(out, *more, **flags):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
        launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "watched.py"]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
        arguments = command_line(unpaired, out, pool=1, **flags)
        subprocess.run([*launcher, *arguments, *more], cwd=tmp_path, env=environment, check=True, timeout=300)
        return tmp_path / out

    whole = torchrun("whole")
    first, second = (torch.load(tmp_path / f"seen{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(tensor, second["state"][name]) for name, tensor in first["state"].items())
    assert len({*first["images"], *second["images"]}) == 8 == 2 * len(first["images"])
    assert first["writes"] > 0 == second["writes"]
    assert logged_steps(whole) == [1, 2, 3, 4]

    torchrun("parts", steps=2)
    assert_same_state(whole, torchrun("parts", "--resume"))


@both_trainers
def test_a_stored_run_of_format_1_opens(request, tmp_path, task, data):
    run = shutil.copytree(STORED / task.config.KIND, tmp_path / "run")
    labels = read(STORED / "labels.png") if task is PAIRED else None
    found = Translator(run, device="cpu")(read(STORED / "input.png"), labels)
    assert np.abs(found.astype(int) - read(run / "output.png")).max() <= 1
    assert run_training(task, {"data": str(request.getfixturevalue(data)), "steps": 6}, run, resume=True)
    assert load_checkpoint(run).step == 6


def test_unreadable_checkpoints_are_named(trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained, tmp_path / "run")
    os.truncate(run / "checkpoint.safetensors", 5000)
    with pytest.raises(UserError, match=r"checkpoint.safetensors is damaged"):
        load_checkpoint(run)
    monkeypatch.setattr(storage, "FORMAT", 0)
    with pytest.raises(UserError, match="later release"):
        load_checkpoint(trained)


@pytest.mark.parametrize("name", ["train.py", "train_paired.py"])
def test_the_demo_ends_with_a_command_that_evaluates_it(tmp_path, name):
    output = script(name, "--steps", 3, "--tensorboard", cwd=tmp_path).stdout
    run = tmp_path / "runs/demo"
    assert "synthetic" in output
    assert len([*run.glob("translated/*.png")]) == 24
    assert [*run.glob("samples/*.png")]
    assert [*run.glob("tensorboard/events*")]
    assert json.loads((run / "config.json").read_text())["steps"] == 3
    python, *arguments = shlex.split(output.splitlines()[-1])
    assert python == "python"
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    metrics = json.loads((run / "evaluation/metrics.json").read_text())["sets"]["generated"]["metrics"]
    assert ("psnr" in metrics) == (name == "train_paired.py")


@pytest.mark.parametrize(
    "flags",
    [
        {"steps": 0},
        {"size": 66},
        {"windows": [11, 300]},
        {"preset": "case9"},
        {"w_s": -1},
        {"w_m": 1e9},
        {"learning_rate": float("nan")},
        {"range_b": [5, 1]},
        {"window_weights": [1]},
        {"device": "gpu"},
        {"device": "cuda:99"},
    ],
    ids=str,
)
def test_bad_flags_are_named(unpaired, tmp_path, flags):
    with pytest.raises(UserError, match="--" + next(iter(flags)).replace("_", "-")):
        train(unpaired, tmp_path, **flags)


def test_flags_override_a_preset():
    config = CycleConfig.from_flags({"data": "x", "preset": "case2", "w_s": 3})
    assert (config.window_weights, config.w_m, config.w_s) == ((0.6, 0.4), 20, 3)
    assert CycleConfig.from_flags({"data": "x", "windows": [7]}).window_weights is None


def test_the_rate_falls_over_the_second_half():
    rates = [learning_rate(CycleConfig(steps=8), step) for step in range(8)]
    assert rates == pytest.approx([2e-4] * 5 + [1.5e-4, 1e-4, 0.5e-4])


def test_a_run_in_other_units_cannot_resume(trained, tmp_path):
    for folder in "trainA", "trainB":
        write_folder(tmp_path / "data" / folder, {"a.png": noise(dtype=np.uint16)})
    with pytest.raises(UserError, match="not in the units"):
        run_training(
            CYCLE, {"data": str(tmp_path / "data"), "steps": 6}, shutil.copytree(trained, tmp_path / "run"), True
        )
