import pytest

from cyclegan.common.errors import UserError
from cyclegan.config import CycleConfig
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.training.log import read_metrics

from .helpers import assert_same_state, train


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
        {"steps": "many"},
        {"source": "video"},
        {"tone_curve": "match", "preset": "l1"},
        {"device": "cuda:99"},
        {"device": "mps"},
        {"seed": 2**70},
        {"width": 10**6},
        {"tone_curve": "linear", "keep_polarity": False},
        {"calibration": [0, 5]},
        {"trim_b": [1, 2]},
        {"camera": True, "preset": "l1"},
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


def test_an_unknown_setting_is_named(unpaired, tmp_path):
    with pytest.raises(UserError, match="no setting named epochs"):
        train(unpaired, tmp_path, epochs=3)


def test_the_papers_presets_keep_its_networks_and_objective():
    for preset in set(CycleConfig.PRESETS) - {"default", "no-ssim"}:
        config = CycleConfig.from_flags({"data": "x", "preset": preset})
        assert (config.networks, config.learning_rate, config.gan_weight, config.identity_weight) == (
            "paper",
            2e-4,
            1,
            0.1,
        )
        assert config.anchor_weight == config.spectrum_weight == config.direct_ssim_weight == config.camera == 0
        assert (config.size, config.width, config.blocks, config.steps) == (256, 64, 9, 100_000)


def test_a_hand_written_config_means_what_the_flags_mean(unpaired, tmp_path):
    (tmp_path / "mine.json").write_text('{"preset": "no-ssim"}')
    from_file = train(unpaired, tmp_path / "file", config=tmp_path / "mine.json")
    assert_same_state(from_file, train(unpaired, tmp_path / "flags", preset="no-ssim"))


def test_without_polarity_the_anchor_is_recorded_as_it_is_applied(unpaired, tmp_path):
    for weight, flags in (0, {}), (2, {"anchor_weight": 2}):
        run = train(unpaired, tmp_path / str(weight), keep_polarity=False, **flags)
        assert load_checkpoint(run).config["anchor_weight"] == weight
        assert ("AtoB/anchor" in read_metrics(run)[0]) == bool(weight)
