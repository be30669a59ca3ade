import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import ndimage, stats

from cyclegan.common.errors import UserError
from cyclegan.data import synthetic
from cyclegan.evaluation import evaluate, write_report
from cyclegan.study.claims import CLAIMS, Claim, decide
from cyclegan.study.ranking import rank, values_of
from cyclegan.study.sweep import sweep
from cyclegan.training.checkpoint import load_checkpoint

from ..helpers import ROOT, noise, resume, script, snapshot, train, write_image


@pytest.mark.parametrize("differences", [(1, 1.2, 0.9), (-1, -1.2, -0.9), (1, 0.1, 2), (0.5, 0.6, 1.1, 0.2)])
def test_a_verdict_is_a_paired_t_test(differences):
    baseline = [10.0 * seed for seed in range(len(differences))]
    changed = [value + difference for value, difference in zip(baseline, differences, strict=True)]
    runs = {"a": changed, "b": baseline, "worse": [value - 5 for value in baseline]}
    scores = {
        preset: {seed: {"contrast": value} for seed, value in enumerate(values)} for preset, values in runs.items()
    }
    test = stats.ttest_rel(changed, baseline)
    wanted = "undecided" if test.pvalue > 0.05 else "held" if test.statistic > 0 else "did not hold"
    assert decide(Claim("", "contrast", "a", ("worse", "b", "missing")), scores, {}).verdict == wanted


@pytest.mark.exhaustive
def test_a_sweep_outlives_a_failed_run_and_resumes(unpaired, tmp_path):
    arguments = ["--data", unpaired, "--out", tmp_path, "--presets", "l1", "case3", "--devices", "cpu", "cpu"]
    arguments += ["--size", 24, "--width", 2, "--blocks", 1, "--no-rotate", "--paired"]
    assert " nan" not in script("sweep.py", *arguments, "--steps", 3, "--seeds", 1).stdout
    first_run = snapshot(tmp_path / "l1-seed0")

    (tmp_path / "l1-seed1").mkdir()
    (tmp_path / "l1-seed1/checkpoint.safetensors").write_text("damaged")
    next((tmp_path / "case3-seed0/translated").iterdir()).unlink()
    result = script("sweep.py", *arguments, "--steps", 3, "--seeds", 2, check=False)
    assert result.returncode == 1
    assert "left out: l1-seed1" in result.stderr
    assert snapshot(tmp_path / "l1-seed0") == first_run
    assert len([*(tmp_path / "case3-seed0/translated").iterdir()]) == 4
    config = load_checkpoint(tmp_path / "case3-seed1").config
    assert (config["seed"], config["w_s"], config["rotate"]) == (1, 20, False)

    with open(tmp_path / "ranking.csv", encoding="utf-8-sig") as file:
        rows = [*csv.DictReader(file)]
    assert {row["preset"]: row["seeds"] for row in rows[:2]} == {"l1": "1", "case3": "2"}
    assert [row["preset"] for row in rows[2:]] == ["untouched source", "closed-form baseline", "real against real"]
    assert len(json.loads((tmp_path / "metrics.json").read_text())["claims"]) == len(CLAIMS)
    assert all(f"Figure {number}" in (tmp_path / "report.html").read_text() for number in (5, 6, 7, 8))

    flags = {"data": str(unpaired), "size": 24, "width": 2, "blocks": 1, "rotate": False, "steps": 3}
    copy = shutil.copytree(unpaired, tmp_path / "copy")
    for changes, message in ({"steps": 4}, "--steps 3"), ({"data": str(copy)}, f"--data {unpaired}"):
        with pytest.raises(UserError, match=f"trained with {message}"):
            sweep(flags | changes, tmp_path, 1, ["l1"])
    with pytest.raises(UserError, match="would be lost"):
        write_report(evaluate([noise()], [noise()]), tmp_path)
    resume(tmp_path / "l1-seed0", steps=5)
    with pytest.raises(UserError, match="l1-seed0 was trained with --steps 5"):
        sweep(flags, tmp_path, 1, ["l1"])
    assert sweep(flags, tmp_path, 1, ["case3"], ["cpu"])[0][0].name == "case3"


def test_blank_outputs_come_last_and_doing_harm_is_said_first():
    rng = np.random.default_rng(0)
    images = [synthetic.render_thermal(synthetic.draw_scene(rng), rng) for _ in range(48)]
    real, source = images[:24], images[24:]
    made = {
        "white": [image if i % 4 == 0 else 0 * image + 255 for i, image in enumerate(source)],
        "blurred": [ndimage.uniform_filter(image, 3) for image in source],
    }
    evaluation = evaluate(real, {f"{preset}-seed0": images for preset, images in made.items()}, source)
    rows, summary = rank({preset: {0: values_of(evaluation, f"{preset}-seed0")} for preset in made}, evaluation)
    assert [row.name for row in rows[:2]] == ["blurred", "white"]
    assert summary[0] == "Every preset is further from real than the untouched source."
    assert summary[-1].startswith("white-seed0: Frames are blank.")


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_a_stopped_sweep_saves_its_run_and_starts_no_other(unpaired, tmp_path, stop):
    command = [sys.executable, ROOT / "cyclegan/sweep.py", "--data", unpaired, "--out", tmp_path, "--devices", "cpu"]
    command += ["--presets", "l1", "--size", "24", "--width", "2", "--blocks", "1", "--log-every", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        while process.poll() is None and not (tmp_path / "l1-seed0/metrics.jsonl").exists():
            time.sleep(0.05)
        stop(process.pid)
        assert "Stopped and saved" in process.communicate(timeout=120)[0]
    assert process.returncode == 130
    assert load_checkpoint(tmp_path / "l1-seed0").step > 0
    assert not (tmp_path / "l1-seed1").exists()


def test_replaced_data_and_a_flag_for_some_presets_are_refused_at_the_start(unpaired, tmp_path):
    data = shutil.copytree(unpaired, tmp_path / "data")
    flags = {"data": str(data), "size": 24, "width": 2, "blocks": 1, "steps": 4}
    with pytest.raises(UserError, match="--tone-curve"):
        sweep(flags | {"tone_curve": "linear"}, tmp_path / "out", 1, ["default", "l1"])
    assert not (tmp_path / "out").exists()
    train(data, tmp_path / "out/default-seed0")
    write_image(data / "trainB/synthetic-002.png", noise(128, 128))
    with pytest.raises(UserError, match="trained on other images"):
        sweep(flags, tmp_path / "out", 1, ["default"])
