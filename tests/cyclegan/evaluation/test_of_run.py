"""A run is evaluated with its own folders and settings."""

import json
import shutil

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from cyclegan.evaluation import evaluate_run, verdict_on
from cyclegan.model.saved import load_model, save_model
from cyclegan.translation import Translator

from ..helpers import read, script, train


def test_the_run_is_the_whole_command_also_without_test_folders(unpaired, tmp_path):
    data = shutil.copytree(unpaired, tmp_path / "data", ignore=shutil.ignore_patterns("test*"))
    output = script("evaluate.py", train(data, tmp_path / "run", resize=64)).stdout
    assert "Small targets" in output
    assert "--resize" not in output
    found = json.loads((tmp_path / "run/evaluation/metrics.json").read_text())
    assert (found["settings"]["resize"], found["sets"]["generated"]["images"], len(found["probes"])) == (64, 8, 12)


def test_psnr_is_taken_with_the_noise_off(unpaired, trained):
    found = evaluate_run(trained, paired=True).sets["generated"].metrics["psnr_without_noise"].value
    pairs = zip(sorted(unpaired.glob("testA/*")), sorted(unpaired.glob("testB/*")), strict=True)
    wanted = [
        peak_signal_noise_ratio(read(truth), Translator(trained, noise=0)(read(source))) for source, truth in pairs
    ]
    assert found == pytest.approx(np.mean(wanted), abs=1e-3)


def test_probes_find_a_network_that_amplifies_targets(trained_kelvin, tmp_path):
    run = shutil.copytree(trained_kelvin, tmp_path / "run")
    assert "targets" not in verdict_on(evaluate_run(run)).faults
    model = load_model(run / "best.safetensors")
    model.generators["AtoB"].last.gains.data[0] = 5
    save_model(run / "best.safetensors", model)
    assert "targets" in verdict_on(evaluate_run(run)).faults
