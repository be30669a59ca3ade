"""The scorer itself, on generators whose merits we know."""

import types

import pytest
import torch
import torch.nn.functional as F

from cyclegan.config import CycleConfig, PairedConfig
from cyclegan.data.paired import PairedData
from cyclegan.data.unpaired import UnpairedData
from cyclegan.model.format import load_description
from cyclegan.model.saved import Model
from cyclegan.training.scoring import Scorer

from ..data.test_unpaired import open_data
from ..helpers import CPU, TINY, noise, write_folder
from ..objectives.helpers import make


def blurred(x, times):
    for _ in range(times):
        x = F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    return x


def like_the_sensor(x):
    x = x[:, :1]
    return blurred(x + 0.3 * blurred(torch.randn_like(x), 3), 2) + 0.025 * torch.randn_like(x)


OUTPUTS = {
    "good": like_the_sensor,
    "blurred": lambda x: blurred(like_the_sensor(x), 20),
    "noisy": lambda x: like_the_sensor(x) + 0.3 * torch.randn_like(x[:, :1]),
    "scrambled": lambda x: like_the_sensor(x).mT,
    "flat": lambda x: 0 * x[:, :1],
}


@pytest.fixture(params=["cycle", "paired"])
def score(request, unpaired, paired, tmp_path):
    """score(name, step) scores a kind of output, offers it as the best model, and returns its scores."""
    root, data_type, config_type = {
        "cycle": (unpaired, UnpairedData, CycleConfig),
        "paired": (paired, PairedData, PairedConfig),
    }[request.param]
    data = data_type(root, config_type.from_flags({**TINY, "data": str(root)}), CPU, None)
    objective = make(request.param, data.units)

    def score(name, step):
        scorer = Scorer(tmp_path, data)  # a new one, as after a resume
        exported = {"AtoB": types.SimpleNamespace(render=lambda x, noise: OUTPUTS[name](x))}
        scores = scorer(types.SimpleNamespace(objective=objective, exported=exported))
        scorer.keep_if_best(scores, Model(dict(objective.generators), data.units, step))
        return scores

    return score


@pytest.mark.parametrize("worse", ["blurred", "noisy", "scrambled"])
def test_the_better_model_wins_in_either_order(score, tmp_path, worse):
    kept = []
    for step, name in enumerate([worse, "good", worse, "good"], 1):
        score(name, step)
        kept.append(load_description(tmp_path / "best.safetensors", "model")["step"])
    assert kept == [1, 2, 2, 4]


def test_only_a_flat_output_has_collapsed(score):
    assert [name for name in OUTPUTS if score(name, 1).has_collapsed] == ["flat"]


@pytest.mark.parametrize("score", ["cycle"], indirect=True)
def test_a_model_without_a_spectrum_never_wins(score, tmp_path):
    score("noisy", 1)
    score("flat", 2)
    assert load_description(tmp_path / "best.safetensors", "model")["step"] == 1


def test_a_few_large_frames_give_many_crops(tmp_path):
    for folder in "trainA", "trainB":
        write_folder(tmp_path / folder, {f"{i}.png": noise(512, 640, i) for i in range(4)})
    samples = Scorer(tmp_path, open_data(tmp_path)).samples
    assert len({real.numpy().tobytes() for _, real in samples}) == 64
