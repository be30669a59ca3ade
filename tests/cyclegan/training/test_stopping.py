"""Stopping a run in any way, and resuming it."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cyclegan.common.errors import UserError
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.translation import Translator

from ..helpers import (
    ROOT,
    assert_same_state,
    command_line,
    logged_steps,
    noise,
    resume,
    script,
    train,
    write_folder,
)
from .helpers import after_step


@pytest.mark.parametrize("networks", ["plain", "paper"])
@pytest.mark.parametrize(
    ("data", "flags"), [("unpaired", {"pool": 1}), ("paired", {"paired": True})], ids=["cycle", "paired"]
)
def test_two_steps_and_two_more_are_four(request, tmp_path, data, flags, networks):
    data, flags = request.getfixturevalue(data), {**flags, "networks": networks}
    resume(train(data, tmp_path / "parts", steps=2, **flags), steps=4, **flags)
    assert_same_state(tmp_path / "parts", train(data, tmp_path / "whole", **flags))
    assert sorted(path.name for path in tmp_path.glob("parts/translated*")) == ["translated", "translated-step-2"]
    assert logged_steps(tmp_path / "parts") == [1, 2, 3, 4]


KILLED_WHILE_SAVING = """
import os, runpy, sys
saves, real_fsync = [], os.fsync

def fsync(descriptor):
    if b'"checkpoint"' in open(f"/proc/self/fd/{descriptor}", "rb").read():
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
    with open(run / "metrics.jsonl", "ab") as log:
        log.write(b'\0\xff{"step": 2}\n{"step": 3, "sec')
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
                resume(tmp_path)
        finally:
            process.send_signal(number)
        assert "--resume" in process.communicate(timeout=120)[0]
    assert load_checkpoint(tmp_path).step == logged_steps(tmp_path)[-1] > 0


def test_a_full_disk_keeps_the_last_checkpoint(trained, tmp_path, monkeypatch):
    run, real_fsync = shutil.copytree(trained, tmp_path / "run"), os.fsync

    def fsync(descriptor):
        if b'"checkpoint"' in Path(f"/proc/self/fd/{descriptor}").read_bytes():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UserError, match="No space left"):
        resume(run, steps=6)
    assert_same_state(run, trained)
    assert not [*run.glob(".*.partial")]


@pytest.mark.parametrize("networks", ["plain", "paper"])
def test_weights_that_are_not_finite_are_never_saved(unpaired, tmp_path, networks):
    with pytest.raises(UserError, match=r"diverged|collapsed"):
        train(unpaired, tmp_path, networks=networks, learning_rate=1e30, save_every=1, steps=20)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(tmp_path).tensors.values())
    for path in tmp_path.glob("[bg]*.safetensors"):
        assert all(weight.isfinite().all() for weight in Translator(path).translation.parameters())


def test_a_closed_terminal_saves(unpaired, tmp_path):
    """Its output is a dead pipe by then, as it also is after Ctrl-C under `| tee log`."""
    arguments = [sys.executable, ROOT / "cyclegan/train.py", *command_line(unpaired, tmp_path, steps=10**6)]
    heeding = ["env", "--default-signal=HUP"]  # the tests may run under nohup
    with subprocess.Popen([*heeding, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while not (tmp_path / "metrics.jsonl").exists() and process.poll() is None:
            time.sleep(0.05)
        process.stdout.close()
        time.sleep(1)
        process.send_signal(signal.SIGHUP)
    assert load_checkpoint(tmp_path).step == logged_steps(tmp_path)[-1] > 0


@pytest.mark.parametrize(("presses", "saved"), [(1, 2), (2, 0)])
def test_a_second_ctrl_c_ends_at_once(unpaired, tmp_path, monkeypatch, presses, saved):
    after_step(monkeypatch, 2, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
    with pytest.raises(KeyboardInterrupt):
        train(unpaired, tmp_path)
    assert load_checkpoint(tmp_path).step == saved


def test_resuming_completes_the_closing_translation(trained, tmp_path):
    run, name = shutil.copytree(trained, tmp_path / "run"), "translated/synthetic-002.png"
    (run / name).unlink()
    assert (resume(run) / name).read_bytes() == (trained / name).read_bytes()


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda path: write_folder(path.parent, {path.name: noise(128, 128, dtype=np.uint16)}),
        lambda path: os.truncate(path, 99),
    ],
    ids=["vanishes", "changes depth", "is being rewritten"],
)
def test_a_streamed_file_that_changes_saves_the_run_and_is_named(unpaired, tmp_path, monkeypatch, spoil):
    data = shutil.copytree(unpaired, tmp_path / "data")
    after_step(monkeypatch, 2, lambda _: spoil(data / "trainB/synthetic-003.png"))
    with pytest.raises(UserError, match=r"(?s)synthetic-003.png.*saved at step") as caught:
        train(data, tmp_path / "run", cache_gib=0, steps=99)
    step = load_checkpoint(tmp_path / "run").step
    assert f"step {step}:" in str(caught.value)
    monkeypatch.undo()
    (data / "trainB/synthetic-003.png").unlink(missing_ok=True)
    assert load_checkpoint(resume(tmp_path / "run", steps=step + 1)).step > 2


def test_a_collapse_is_said_and_the_last_good_model_survives(unpaired, tmp_path, monkeypatch):
    after_step(monkeypatch, 3, lambda stepper: stepper.exported["AtoB"].last.bias.data[:1].add_(1e3))
    with pytest.raises(UserError, match=r"collapsed.*at step 4.*from step 2 is unharmed"):
        train(unpaired, tmp_path, save_every=2, score_every=2)
    assert Translator(tmp_path).step == load_checkpoint(tmp_path).step == 2


def test_other_data_brings_its_own_spectrum(unpaired, trained, tmp_path):
    data, name = shutil.copytree(unpaired, tmp_path / "data"), "process0.spectra.AtoB.needed"
    write_folder(data / "trainB", {f"{i}.png": noise(128, 128, i) for i in range(20)})
    resumed = load_checkpoint(resume(shutil.copytree(trained, tmp_path / "run"), data=data, steps=5))
    assert resumed.tensors[name][-1] > load_checkpoint(trained).tensors[name][-1] + 1
