import csv
import json
import re

import numpy as np
import pytest
from scipy import linalg, ndimage, stats
from skimage import metrics as skimage_metrics

from cyclegan.common.errors import UserError
from cyclegan.data import synthetic
from cyclegan.evaluation import FREQUENCIES, evaluate, fit_line, radial_spectrum, write_report
from cyclegan.evaluation.bootstrap import means
from cyclegan.evaluation.embedding import neighbour_accuracy, some_of
from cyclegan.evaluation.sensor import sensor_measures

from ..helpers import REAL_DATA, advised_flag, needs_real_data, noise, read, script, write_folder


def power_law_noise(slope, shape, rng):
    """Cut from a larger field, so that it does not wrap around."""
    radii = np.hypot(np.fft.fftfreq(512)[:, None], np.fft.rfftfreq(512))
    radii[0, 0] = np.inf
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((512, 512))) * radii ** (slope / 2))
    return (0.5 + 0.05 * field / field.std())[: shape[0], : shape[1]]


@pytest.mark.parametrize("shape", [(255, 255), (256, 256), (64, 256)])
@pytest.mark.parametrize("slope", [-2, -3, -4])
def test_known_slopes(slope, shape):
    rng = np.random.default_rng(0)
    found, departure = fit_line(
        np.mean([radial_spectrum(power_law_noise(slope, shape, rng)) for _ in range(12)], axis=0)
    )
    assert found == pytest.approx(slope, abs=0.1)
    assert departure < 0.5


@pytest.mark.parametrize("shape", [(128, 300), (301, 128)])
def test_frequencies_are_cycles_a_pixel(shape):
    waves = 0.5 + 0.2 * np.sin(2 * np.pi * 0.2 * np.arange(shape[1])) + 0.01 * np.random.default_rng(0).random(shape)
    assert FREQUENCIES[np.nanargmax(radial_spectrum(waves))] == pytest.approx(0.2, rel=0.05)


def test_white_noise_has_its_variance_as_density():
    image = 0.5 + 0.05 * np.random.default_rng(0).standard_normal((512, 512))
    assert radial_spectrum(image)[24:].mean() == pytest.approx(10 * np.log10(0.1**2), abs=0.2)


def test_a_missing_half_leaves_the_density_as_it_is():
    image = 0.5 + 0.05 * np.random.default_rng(0).standard_normal((512, 512))
    halved = np.where(np.arange(512) < 256, np.nan, image)
    assert radial_spectrum(halved)[24:].mean() == pytest.approx(radial_spectrum(image)[24:].mean(), abs=0.3)


def synthetic_infrared():
    rng = np.random.default_rng(0)
    return [synthetic.render_thermal(synthetic.draw_scene(rng), rng) for _ in range(160)]


def real_infrared():
    frames = [read(path) for path in sorted((REAL_DATA / "aerial/trainB").iterdir())]
    return [frames[index] for index in np.random.default_rng(0).permutation(len(frames))[:240]]


@pytest.mark.parametrize("make", [synthetic_infrared, pytest.param(real_infrared, marks=needs_real_data)])
def test_halves_are_alike_and_damage_is_noticed(make):
    images = make()
    real, other = images[::2], images[1::2]
    copies = {
        "same": other,
        "blurred": [ndimage.gaussian_filter(i, 1.5, output=float).round().astype(np.uint8) for i in other],
        "inverted": [255 - i for i in other],
    }
    sets = evaluate(real, copies, source=other).sets
    same, blurred, inverted = (sets[name].metrics for name in copies)

    for alike in same, sets["real"].metrics:
        assert alike["spectrum_distance"].value < 1
        assert alike["neighbour_accuracy"].low < 0.5 + 0.03
    assert same["source_ssim"].value == pytest.approx(1)
    assert blurred["high_band_distance"].low > 5 * max(same["high_band_distance"].high, 1)
    assert blurred["high_band_excess"].high < 0
    assert blurred["low_band_distance"].value < 0.3 * blurred["high_band_distance"].value
    assert (same["inverted_share"].value, blurred["inverted_share"].value, inverted["inverted_share"].value) == (
        0,
        0,
        1,
    )
    assert inverted["edge_agreement"].value == pytest.approx(1, abs=1e-3)
    assert inverted["neighbour_accuracy"].low > same["neighbour_accuracy"].high


def test_unequal_sets_are_allowed_for():
    rng = np.random.default_rng(0)
    few, many = rng.standard_normal((100, 5)), rng.standard_normal((3000, 5))
    assert neighbour_accuracy(few, many).value == pytest.approx(0.5, abs=0.05)
    assert neighbour_accuracy(few + 10, many).value == 1


def test_an_interval_is_two_standard_errors():
    values = np.random.default_rng(0).standard_normal(400)
    estimate = means({"x": values})["x"]
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 / 20, rel=0.2)


def test_paired_measures_are_scikit_images():
    truth, made = [noise(seed=seed) for seed in range(3)], [noise(seed=seed) // 2 + 9 for seed in range(3)]
    found = evaluate(truth, made, paired=True).sets["generated"].metrics
    keywords = {"gaussian_weights": True, "use_sample_covariance": False}
    wanted = {
        "psnr": skimage_metrics.peak_signal_noise_ratio,
        "ssim": lambda a, b: skimage_metrics.structural_similarity(a, b, **keywords),
        "mean_absolute_error": lambda a, b: np.abs(a / 255 - b / 255).mean(),
    }
    for name, measure in wanted.items():
        assert found[name].value == pytest.approx(np.mean([*map(measure, truth, made)]), rel=1e-5)


def test_real_and_generated_share_one_scale():
    real = [noise(seed=seed, low=7000, high=9000, dtype=np.uint16) for seed in range(4)]
    sets = evaluate(real, [image + 500 for image in real]).sets
    assert sets["generated"].metrics["brightness"].value - sets["real"].metrics["brightness"].value == pytest.approx(
        0.25, abs=0.01
    )
    with pytest.raises(UserError, match=r"generated image 0.*not in the units"):
        evaluate(real, [noise()])


def test_a_small_awkward_set_gets_a_report(tmp_path):
    names = ["<b>x</b>.png", "=1+1.png", "$a_^$.png", "3.png"]
    for folder in "real", "source", "one/out", "$_^$/out":
        write_folder(tmp_path / folder, {name: noise(64, 64, seed) * (seed > 0) for seed, name in enumerate(names)})
    arguments = [
        "--real",
        "real",
        "--generated",
        "one/out",
        "--generated",
        "$_^$/out",
        "--source",
        "source",
        "--out",
        "report",
    ]
    script("evaluate.py", *arguments, cwd=tmp_path)

    page = (tmp_path / "report/report.html").read_text()
    assert "4 real" in page
    assert "<b>" not in page
    assert re.search(r"Left out of the real spectrum[^<]*&lt;b&gt;x&lt;/b&gt;", page)
    assert not re.search(r'(src|href)="(?!data:)', page)
    sets = json.loads((tmp_path / "report/metrics.json").read_text())["sets"]
    assert [*sets] == ["real", "source", "closed-form baseline", "one/out", "$_^$/out"]
    assert json.loads((tmp_path / "report/metrics.json").read_text())["settings"]["folders"]["real"] == "real"
    assert len([*tmp_path.glob("report/figures/*.svg")]) == 4
    assert {read(path).shape for path in tmp_path.glob("report/samples/*.png")} == {(64, 64)}
    assert sets["one/out"]["left_out_of_spectrum"] == ["<b>x</b>"]
    with open(tmp_path / "report/images.csv", encoding="utf-8-sig") as file:
        assert "'=1+1" in [row["image"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    "images", [[noise()], [0 * noise()] * 5, [noise(8, 8), noise(40, 90)]], ids=["one", "black", "tiny"]
)
def test_degenerate_sets_get_a_report(tmp_path, images):
    for _ in range(2):  # the second replaces the first
        write_report(evaluate(images, images, images), tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["sets"]["real"]["images"] == len(images)


def test_other_files_are_not_replaced(tmp_path):
    (tmp_path / "metrics.json").write_text("the user's")
    with pytest.raises(UserError, match="would be lost"):
        write_report(evaluate([noise()], [noise()]), tmp_path)


def test_a_generated_image_without_its_source_is_named(tmp_path):
    source, made = (write_folder(tmp_path / name, {f"{name}.png": noise()}) for name in ("source", "made"))
    with pytest.raises(UserError, match=r"made.png has no partner"):
        evaluate(made, made, source)


def test_feature_distances(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=32)).save_pretrained(
        tmp_path
    )
    images = synthetic_infrared()[:60]
    sets = evaluate(
        images[:30], {"same": images[30:], "dark": [i // 3 for i in images[30:]]}, features=str(tmp_path)
    ).sets
    for name in "frechet_dinov2", "kernel_dinov2":
        assert sets["dark"].metrics[name].low > sets["same"].metrics[name].high

    ours, real = (some_of(sets[name].features, 15) for name in ("dark", "real"))  # as many as half the real set
    a, b = np.cov(ours.T), np.cov(real.T)
    wanted = np.square(ours.mean(0) - real.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert sets["dark"].metrics["frechet_dinov2"].value == pytest.approx(wanted, rel=1e-4)


def test_noise_and_stripes_are_the_planted_ones():
    rng = np.random.default_rng(0)
    scene = 100 * power_law_noise(-5, (256, 256), rng)
    found = sensor_measures(scene + rng.normal(0, 2, (256, 256)) + rng.normal(0, 1, 256) + rng.normal(0, 0.5, (256, 1)))
    assert found == pytest.approx({"noise": 2, "column_striping": 1, "row_striping": 0.5}, rel=0.15)


def test_levels_and_targets_are_in_the_files_units():
    sources = [np.full((64, 64), 280 + i, np.float32) for i in range(20)]
    for source in sources:
        source[30:33, 20:23] += 4
    made = [290 + 0.5 * (source - 290) for source in sources]
    found = evaluate(sources, made, sources, paired=True).sets["generated"].metrics
    assert [found[name].value for name in ("level_slope", "target_contrast", "targets_against_truth")] == pytest.approx(
        [0.5, 2, 0.5], rel=1e-3
    )


def test_the_histogram_distance_is_scipys():
    real, made = ([noise(16, 16, seed, low, 200) for seed in range(20)] for low in (0, 60))
    wanted = stats.wasserstein_distance(np.ravel(real), np.ravel(made))
    assert evaluate(real, made).sets["generated"].metrics["histogram_distance"].value == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize("corner", [0, 2, 5])
def test_one_hot_spot_moves_the_histogram_distance_as_it_does_scipys(corner):
    real, made = ([noise(64, 64, seed, low, low + 900, np.uint16) for seed in range(60)] for low in (7000, 7150))
    made[7][corner : corner + 4, corner : corner + 4] = 65000
    wanted = stats.wasserstein_distance(np.ravel(real), np.ravel(made))
    assert evaluate(real, made).sets["generated"].metrics["histogram_distance"].value == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize(
    "odd", [noise(16, 16), (noise(128, 128) == 7).astype(np.uint8) + 99], ids=["tiny", "almost flat"]
)
def test_one_file_cannot_move_a_score(odd):
    images = synthetic_infrared()
    real, made = images[:80], [ndimage.uniform_filter(image, 2) for image in images[80:]]
    plain, spoilt = (
        evaluate(each, made).sets["generated"].metrics["spectrum_distance"] for each in (real, [*real, odd])
    )
    assert spoilt.value == pytest.approx(plain.value, abs=0.2)


def test_degrees_against_kelvin_are_refused():
    degrees = [noise(seed=seed, low=5, high=35, dtype=np.float32) for seed in range(3)]
    kelvin = [image + 273 for image in degrees]
    with pytest.raises(UserError, match="not in the units of the real images") as caught:
        evaluate(kelvin, degrees, paired=True)
    assert evaluate(kelvin, degrees, intensity_range=advised_flag(caught.value, "--range")).generated == ["generated"]


def test_missing_pixels_count_in_no_measure():
    images, holes = [np.float32(20 + image / 17) for image in synthetic_infrared()[:48]], np.arange(128) < 32
    images[24:] = [ndimage.gaussian_filter(image, 0.5) + 0.5 for image in images[24:]]
    real, made = ([np.where(holes, np.nan, image) for image in part] for part in (images[:24], images[24:]))
    found, wanted = (
        evaluate(*sets, paired=True, intensity_range=(20, 35)).sets["generated"].metrics
        for sets in ((real, made), [[image[:, 32:] for image in part] for part in (real, made)])
    )
    tolerances = {"psnr": 1e-5, "brightness": 1e-5, "contrast": 1e-5, "noise": 0.03, "ssim": 0.1}
    for name, tolerance in (tolerances | {"spectrum_distance": 0.1, "histogram_distance": 0.1}).items():
        assert found[name].value == pytest.approx(wanted[name].value, rel=tolerance), name


def test_holes_in_one_set_do_not_tell_it_from_the_other():
    images = [np.float32(20 + image / 17) for image in synthetic_infrared()[:96]]
    holed = [np.where(np.arange(128) < 40, np.nan, image) for image in images[48:]]
    found, wanted = (evaluate(images[:48], made).sets["generated"].metrics for made in (holed, images[48:]))
    for name, tolerance in {"detector_accuracy": 0.07, "spectrum_distance": 0.3, "histogram_distance": 0.1}.items():
        assert found[name].value == pytest.approx(wanted[name].value, abs=tolerance), name


def test_true_partners_are_not_each_others_neighbours():
    images = synthetic_infrared()[:60]
    assert evaluate(images, images, paired=True).sets["generated"].metrics["neighbour_accuracy"].value == pytest.approx(
        0.5, abs=0.15
    )


@pytest.mark.parametrize("shift", [6, -3])
def test_a_warmer_set_differs_only_in_tone(shift):
    images = [np.float32(20 + image / 17) for image in synthetic_infrared()[:96]]
    sets = evaluate(images[:48], {"same": images[48:], "warmer": [image + shift for image in images[48:]]}).sets
    same, warmer = sets["same"].metrics, sets["warmer"].metrics
    for name in "spectrum_distance", "high_band_excess", "detector_accuracy", "noise":
        assert warmer[name].value == pytest.approx(same[name].value, abs=0.03)
    assert warmer["histogram_distance"].value == pytest.approx(abs(shift), abs=0.2)
    eq_11 = np.mean(
        [radial_spectrum(image) for image in sets["same"].images.each(sets["same"].images.__getitem__, "")], 0
    )
    np.testing.assert_allclose(sets["same"].relative_spectra.mean(0), eq_11, atol=0.01)


def test_the_baseline_has_the_real_sets_noise_and_stripes():
    rng = np.random.default_rng(0)
    sources = [synthetic.render_clean(synthetic.draw_scene(rng)) for _ in range(24)]
    sets = evaluate(synthetic_infrared()[:24], sources, sources).sets
    for name in "noise", "column_striping":
        assert sets["closed-form baseline"].metrics[name].value == pytest.approx(
            sets["real"].metrics[name].value, rel=0.2
        )


def test_sources_in_two_groups_of_temperatures_are_evaluated():
    sources = [
        noise(seed=seed, low=low, high=low + 5, dtype=np.float32) for seed, low in enumerate([250, 252, 330, 331])
    ]
    real = [noise(seed=seed) for seed in range(4)]
    assert evaluate(real, real, sources).sets["generated"].metrics["correlation"].value > 0.99


def test_a_report_among_the_images_is_refused(tmp_path):
    real = write_folder(tmp_path / "real", {"a.png": noise()})
    with pytest.raises(UserError, match="would count as images"):
        write_report(evaluate(real, [noise()]), real / "report")
    assert not (real / "report").exists()
