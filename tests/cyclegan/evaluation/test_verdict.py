"""The verdict on sets with planted faults."""

import numpy as np
import pytest
from scipy import ndimage

from cyclegan.data import synthetic
from cyclegan.evaluation import evaluate, verdict_on

from ..helpers import REAL_DATA, needs_real_data, noise, read


def as_bytes(image):
    return image.round().clip(0, 255).astype(np.uint8)


def scrambled(image, rng):
    phases = np.exp(1j * np.angle(np.fft.fft2(rng.standard_normal(image.shape))))
    return image.mean() + np.fft.ifft2(np.fft.fft2(image - image.mean()) * phases).real


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    scenes, levels = [synthetic.draw_scene(rng) for _ in range(48)], rng.uniform(0, 70, 48)
    thermal = [0.7 * synthetic.render_thermal(scene, rng) + level for scene, level in zip(scenes, levels, strict=True)]
    source = [0.7 * synthetic.render_clean(scene) + level for scene, level in zip(scenes[:24], levels, strict=False)]
    good = thermal[:24]
    sets = {
        "good": good,
        "copy": source,
        "negative": [255 - image for image in good],
        "blurred": [ndimage.gaussian_filter(image, 1.5) for image in good],
        "noisy": [image + rng.normal(0, 8, image.shape) for image in good],
        "blank": [image if i % 4 == 0 else 0 * image + 255 for i, image in enumerate(good)],
        "flattened": [image - image.mean() + 110 for image in good],
        "half negative": [255 - image if i % 2 else image for i, image in enumerate(good)],
        "faint targets": [
            image - 0.75 * ndimage.white_tophat(ndimage.gaussian_filter(image, 0.7), 11) for image in good
        ],
        "striped": [image + rng.normal(0, 3, (128, 1)) for image in good],
        "dark": [image / 10 for image in good],
        "warm": [image + 25 for image in good],
        "scrambled": [scrambled(image, rng) for image in good],
    }
    made = {name: [*map(as_bytes, images)] for name, images in sets.items()}
    return evaluate([*map(as_bytes, thermal[24:])], made, [*map(as_bytes, source)])


@pytest.mark.parametrize("fault", ["copy", "negative", "blurred", "noisy", "blank", "flattened", "scrambled"])
def test_each_fault_is_named_first(planted, fault):
    verdict = verdict_on(planted, fault)
    assert verdict.faults[0] == fault
    assert fault in verdict.sentences[0]
    assert [row.agree for row in verdict.rows if verdict.sentences[0] in row.advice] == ["no"]


@pytest.mark.parametrize(
    ("name", "fault"), {"half negative": "negative", "faint targets": "targets", "striped": "sensor"}.items()
)
def test_lesser_faults_are_named(planted, name, fault):
    assert fault in verdict_on(planted, name).faults


def test_a_wrong_level_or_unit_is_all_that_is_named(planted):
    assert [verdict_on(planted, name).faults for name in ("warm", "dark")] == [["tone"], ["units"]]
    degrees = [noise(seed=seed, low=-20, high=400, dtype=np.float32) for seed in range(6)]
    verdict = verdict_on(evaluate([image + 273.15 for image in degrees], degrees, degrees, paired=True))
    assert verdict.faults == ["units"]
    assert "degrees and kelvin" in str(verdict)


def test_texture_is_judged_also_if_the_real_set_is_too_small_to_halve():
    real = [noise(128, 128, seed) for seed in range(8)]
    assert "texture" in verdict_on(evaluate(real, [ndimage.uniform_filter(image, 2) for image in real])).faults


def test_one_image_a_set_cannot_tell():
    verdict = verdict_on(evaluate([noise(64, 64)], [ndimage.uniform_filter(noise(64, 64, 1), 2)], [noise(64, 64, 1)]))
    assert {row.agree for row in verdict.rows} == {*verdict.against.values()} == {"cannot tell"}


def test_a_good_set_passes_and_a_copy_cannot_be_told_from_the_source(planted):
    good = verdict_on(planted, "good")
    assert (good.faults, [*good.against.values()]) == ([], ["nearer", "nearer"])
    assert [(row.aspect, row.agree) for row in good.rows] == [
        (aspect, "yes") for aspect in ("Units and tone", "Sharpness", "Noise and stripes", "Texture", "Small targets")
    ]
    assert verdict_on(planted, "copy").against["source"] == "cannot tell"


def test_the_right_spectrum_with_scrambled_phases_fails_the_detector(planted):
    metrics = planted.sets["scrambled"].metrics
    assert {row.aspect: row.agree for row in verdict_on(planted, "scrambled").rows}["Sharpness"] == "yes"
    assert metrics["detector_accuracy"].low > 0.9 > 0.6 > planted.sets["good"].metrics["detector_accuracy"].value


@needs_real_data
def test_real_frames_of_another_day_pass():
    real, other = (
        [read(path) for path in sorted((REAL_DATA / "aerial" / name).iterdir())] for name in ("trainB", "testB")
    )
    source = [as_bytes(200 * (ndimage.gaussian_filter(image / 255, 1.5)) ** 1.4) for image in other]
    verdict = verdict_on(evaluate(real[::4], other, source))
    assert (verdict.faults, [*verdict.against.values()]) == ([], ["nearer", "nearer"])


def test_a_cold_sky_is_right_for_photographs_and_a_hot_one_is_named():
    def streets(sky, first):
        return [
            np.vstack([noise(32, 64, i, sky, sky + 40), noise(32, 64, i, 100, 140)]) for i in range(first, first + 8)
        ]

    evaluation = evaluate(streets(10, 8), {"true": streets(10, 0), "hot": streets(180, 0)}, streets(200, 0))
    assert "inverted_share" not in evaluation.sets["true"].metrics
    assert verdict_on(evaluation, "true").faults == []
    assert "sky" in verdict_on(evaluation, "hot").faults


def test_a_forgotten_resize_and_missing_outputs_are_said():
    real = [noise(128, 128, seed) for seed in range(6)]
    assert "--resize 64" in verdict_on(evaluate(real, [image[::2, ::2] for image in real])).sentences[0]
    assert verdict_on(evaluate(real, real[:2], real)).sentences[0] == "Only 2 of the 6 source images have an output."
