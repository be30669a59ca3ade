"""Starting from the settings or the weights of another run."""

import shutil

import numpy as np
import pytest

from cyclegan import training
from cyclegan.common.errors import UserError
from cyclegan.training.checkpoint import load_checkpoint

from ..helpers import (
    assert_same_state,
    noise,
    resume,
    script,
    snapshot,
    train,
    write_folder,
)


def test_data_in_other_units_cannot_resume_but_can_be_fine_tuned(trained_kelvin, tmp_path):
    run = shutil.copytree(trained_kelvin, tmp_path / "run")
    files = snapshot(run)
    for name, image in {"type": noise(dtype=np.uint16), "range": noise(low=5, high=30, dtype=np.float32)}.items():
        for folder in "trainA", "trainB":
            write_folder(tmp_path / name / folder, {"a.tif": image})
        with pytest.raises(UserError, match="not in the units") as caught:
            resume(run, data=tmp_path / name, steps=99)
    assert snapshot(run) == files
    assert "--init-from" in str(caught.value)

    tuned = load_checkpoint(
        training.train(
            tmp_path / "range", tmp_path / "tuned", init_from=run, steps=1, size=24, learning_rate=0, device="cpu"
        )
    )
    assert tuned.units.domains["B"].high == image.max()
    before = load_checkpoint(run).tensors
    assert all(
        value.equal(before[name]) for name, value in tuned.tensors.items() if name.startswith(("average", "discr"))
    )
    with pytest.raises(UserError, match="other networks"):
        train(tmp_path / "range", tmp_path / "wider", init_from=run, width=16)


def test_a_runs_config_repeats_it_and_flags_override_it(trained, tmp_path):
    script("train.py", "--config", trained / "config.json", "--out", tmp_path / "again")
    assert_same_state(tmp_path / "again", trained)
    config = load_checkpoint(training.train(out=tmp_path / "other", config=trained / "config.json", preset="l1")).config
    assert [config[name] for name in ("networks", "ssim_weight", "anchor_weight", "width")] == ["paper", 0, 0, 2]


@pytest.mark.parametrize("flags", [{"blocks": 0}, {"preset": "case3"}, {"camera": False}], ids=str)
def test_fine_tuning_cuts_and_ignores_nothing(unpaired, trained, tmp_path, flags):
    with pytest.raises(UserError, match=r"other networks|--camera"):
        train(unpaired, tmp_path / "refused", init_from=trained, **flags)
