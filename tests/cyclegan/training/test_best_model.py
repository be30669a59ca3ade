"""Which model a run delivers, and what it says of it."""

import shutil
import signal

import pytest

from cyclegan.model.format import load_description
from cyclegan.training import scoring
from cyclegan.training.log import read_metrics
from cyclegan.translation import Translator

from ..helpers import (
    resume,
    script,
    train,
)
from .helpers import after_step


def test_the_best_model_is_kept_beside_the_last_and_translation_says_which(unpaired, tmp_path, monkeypatch):
    distances = iter([5, 2, 2 + scoring.MARGIN / 2, 4, 2 + 1.2 * scoring.MARGIN])
    monkeypatch.setattr(
        scoring.Scorer,
        "__call__",
        lambda *_: scoring.Scores({"spectrum_distance": next(distances), "edge_agreement": 1}, False),
    )
    run = resume(train(unpaired, tmp_path / "run", score_every=1), steps=5)
    assert [load_description(run / f"{name}.safetensors", "model")["step"] for name in ("best", "generator")] == [3, 5]
    assert [line["held_out/spectrum_distance"] for line in read_metrics(run)][:2] == [5, 2]
    output = script("translate.py", run, unpaired / "testA", "--out", tmp_path / "out").stdout
    assert "the best model" in output
    assert "from step 3" in output


def test_scores_on_other_images_do_not_keep_an_old_model_best(unpaired, tmp_path, monkeypatch):
    distances, data = iter([1, 9]), shutil.copytree(unpaired, tmp_path / "data")
    monkeypatch.setattr(
        scoring.Scorer,
        "__call__",
        lambda *_: scoring.Scores({"spectrum_distance": next(distances), "edge_agreement": 1}, False),
    )
    run = train(data, tmp_path / "run")
    (data / "testB/synthetic-000.png").unlink()
    assert Translator(resume(run, steps=5)).step == 5


def test_stops_and_free_flags_change_no_delivered_model(unpaired, tmp_path, monkeypatch):
    def score(_, stepper):
        step = int(stepper.shared_state()["adam.step.generators.AtoB.first.bias"])
        return scoring.Scores({"spectrum_distance": {2: 5, 4: 3, 6: 9}.get(step, 0), "edge_agreement": 1}, False)

    monkeypatch.setattr(scoring.Scorer, "__call__", score)
    after_step(monkeypatch, 3, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(unpaired, tmp_path, steps=6, score_every=2)
    assert Translator(resume(tmp_path, save_every=1)).step == 4


def test_a_new_run_never_delivers_the_model_of_one_that_saved_no_step(unpaired, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring.Scorer, "__call__", lambda *_: scoring.Scores({"psnr": 99}, False))
    monkeypatch.setattr("cyclegan.training.loop.save_checkpoint", lambda *_: (tmp_path / "no/space").touch())
    with pytest.raises(OSError, match="space"):
        train(unpaired, tmp_path)
    monkeypatch.undo()
    assert Translator(train(unpaired, tmp_path, steps=2)).step == 2


def test_the_last_model_copied_over_the_best_resumes(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    shutil.copy(run / "generator.safetensors", run / "best.safetensors")
    assert Translator(resume(run, steps=5)).step == 5


def test_a_useless_model_is_not_called_finished(unpaired, tmp_path, monkeypatch, capsys):
    train(unpaired, tmp_path / "good")
    assert "Finished" in capsys.readouterr().out
    after_step(monkeypatch, 4, lambda stepper: stepper.exported["AtoB"].camera.settings.data[5].fill_(1.3))
    train(unpaired, tmp_path / "bad")
    output = capsys.readouterr().out
    assert "Finished" not in output
    assert "failed to give a useful model: its spectrum" in output
