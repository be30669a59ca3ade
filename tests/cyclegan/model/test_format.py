"""Stored models and checkpoints."""

import json
import os
import shutil

import numpy as np
import pytest

from cyclegan.common.errors import UserError
from cyclegan.model import format as storage
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.translation import Translator

from ..helpers import STORED, read, resume, train


@pytest.mark.parametrize("kind", ["cycle", "paired"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_run_opens(request, tmp_path, version, kind):
    run = shutil.copytree(STORED.with_name(f"format-{version}") / kind, tmp_path / "run")
    labels = read(STORED / "labels.png") if kind == "paired" else None
    found = Translator(run, device="cpu", noise=0)(read(STORED / "input.png"), labels)
    assert np.abs(found.astype(int) - read(run / "output.png")).max() <= 1
    data = request.getfixturevalue("paired" if kind == "paired" else "unpaired")
    checkpoint = load_checkpoint(resume(run, data=data, steps=6, paired=kind == "paired"))
    assert (checkpoint.step, checkpoint.config["networks"]) == (6, "paper" if version == 1 else "plain")


def test_the_settings_of_format_1_mean_the_papers_networks(unpaired, tmp_path):
    config = load_checkpoint(train(unpaired, tmp_path, config=STORED / "cycle/config.json")).config
    assert (config["networks"], config["gan_weight"], config["pool"]) == ("paper", 1, 1)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "load"),
    [("checkpoint", load_checkpoint), ("generator", lambda run: Translator(run / "generator.safetensors"))],
)
def test_a_file_whose_second_half_is_zeros_is_refused(tmp_path, version, name, load):
    run = shutil.copytree(STORED.with_name(f"format-{version}") / "cycle", tmp_path / "run")
    path = run / f"{name}.safetensors"
    size = path.stat().st_size
    for length in size // 2, size:
        os.truncate(path, length)
        with pytest.raises(UserError, match=f"{name}.safetensors is damaged"):
            load(run)


def test_one_changed_bit_is_noticed(trained, tmp_path):
    content = bytearray((trained / "best.safetensors").read_bytes())
    content[-100] ^= 1
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(UserError, match="checksum"):
        Translator(tmp_path / "model")


def test_files_of_a_later_release_are_named(trained, tmp_path, monkeypatch):
    path = trained / "generator.safetensors"
    description = json.loads(
        json.dumps(storage.load_description(path, "model")).replace('"skips"', '"heads": 4, "skips"')
    )
    storage.save_tensors(tmp_path / "model", "model", storage.load_tensors(path, "model"), description)
    with pytest.raises(UserError, match=r"later release.*heads"):
        Translator(tmp_path / "model")
    monkeypatch.setattr(storage, "FORMAT", 1)
    with pytest.raises(UserError, match="later release"):
        load_checkpoint(trained)
