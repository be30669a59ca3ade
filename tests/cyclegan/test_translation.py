import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclegan.common.errors import UserError
from cyclegan.data import synthetic
from cyclegan.evaluation import evaluate
from cyclegan.model.networks import Generator
from cyclegan.translation import tiling
from cyclegan.translation.translator import Translator

from .helpers import noise, read, script, snapshot, train, write_folder


@settings(max_examples=30)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["AtoB", "BtoA"]))
def test_any_size_keeps_its_size(trained, height, width, direction):
    assert Translator(trained, direction)(noise(height, width)).shape == (height, width)


def test_one_result_for_each_file(trained, tmp_path):
    names = [*(f"{i}.png" for i in range(47)), "a.png", "a.jpg", "a.png.bmp", "sub/a.png"]
    write_folder(tmp_path / "in", {name: noise(33, 47, seed) for seed, name in enumerate(names)})
    assert "51 images" in script("translate.py", trained, "in", cwd=tmp_path).stdout
    assert len([*(tmp_path / "in-AtoB").rglob("*.png")]) == 51
    assert np.array_equal(read(tmp_path / "in-AtoB/sub/a.png"), Translator(trained)(noise(33, 47, 50)))


def test_each_page_gets_a_result(trained, tmp_path):
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [noise(), noise(seed=1)])
    assert Translator(trained).translate_files(tmp_path / "stack.tif", tmp_path) == 2
    assert np.array_equal(read(tmp_path / "stack.page0002.png"), Translator(trained)(noise(seed=1)))


@pytest.mark.parametrize(
    ("dtype", "low", "high", "suffix"), [(np.uint16, 7000, 9000, "png"), (np.float32, -5, 37, "tif")]
)
def test_output_has_the_targets_units(tmp_path, dtype, low, high, suffix):
    for folder in "trainA", "testA":
        write_folder(tmp_path / "data" / folder, {"a.png": noise()})
    write_folder(tmp_path / "data/trainB", {"b.tif": noise(low=low, high=high, dtype=dtype)})
    run = train(tmp_path / "data", tmp_path / "run")
    result = read(run / f"translated/a.{suffix}")
    assert result.dtype == dtype
    assert low <= result.min() < result.max() <= high
    assert len(np.unique(result)) > 256

    back = Translator(run, "BtoA")
    assert back(result).dtype == np.uint8
    for other_units in noise(), result + 20 * (high - low):
        with pytest.raises(UserError, match="not in the units"):
            back(other_units)


def test_resizing_is_stored_and_applied(unpaired, tmp_path):
    run = train(unpaired, tmp_path, resize=32)
    assert Translator(run)(noise(100, 200)).shape == (32, 64)
    sets = evaluate(unpaired / "testB", run / "translated", unpaired / "testA", resize=32).sets
    assert {measured.images[0].shape for measured in sets.values()} == {(32, 32)}


def test_files_are_never_replaced_unasked(trained, tmp_path):
    source = write_folder(tmp_path / "in", {"a.png": noise()})
    other = write_folder(tmp_path / "other", {"a.png": noise(seed=1)})
    before, translator = snapshot(tmp_path), Translator(trained)
    for arguments, message in [
        ((source, other), "--overwrite"),
        ((source, source / "out"), "lies in the input"),
        ((source / "a.png", source, None, True), "the input itself"),
    ]:
        with pytest.raises(UserError, match=message):
            translator.translate_files(*arguments)
    assert snapshot(tmp_path) == before
    assert translator.translate_files(source, other, overwrite=True) == 1


def test_a_bad_file_does_not_stop_the_others(trained, tmp_path):
    source = write_folder(tmp_path / "in", {"a.png": noise(), "c.png": noise()})
    (source / "b.png").write_text("not an image")
    result = script("translate.py", trained, source, "--out", tmp_path / "out", check=False)
    assert result.returncode == 1
    assert "b.png cannot be decoded" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.png", "c.png"]


def uneven_frame():
    """Bright on one side and dark on the other, so that tiles by themselves would differ in tone."""
    rng = np.random.default_rng(0)
    scenes = np.block([[synthetic.render_thermal(synthetic.draw_scene(rng), rng) for _ in range(9)] for _ in range(7)])
    return torch.tensor(scenes[:-3, :-2] / 255 * np.linspace(0.5, 2, 1150) - 1, dtype=torch.float32)[None]


@pytest.mark.parametrize("blocks", [0, 2])
def test_tiles_equal_the_whole_frame(blocks):
    generator, frame = Generator(width=4, blocks=blocks), uneven_frame()[:, :301, :402]
    tiled, whole = (tiling.apply_generator(generator, frame, 64, tile) for tile in (128, 2000))
    torch.testing.assert_close(tiled, whole, atol=1e-4, rtol=0)


def test_tiles_keep_the_tone_of_an_imported_model():
    generator, frame = Generator(width=4, blocks=2), uneven_frame()
    tiled, whole = (tiling.apply_generator(generator, frame, None, tile) for tile in (512, 2000))
    alone = tiling.apply_generator(generator, frame[:, :512, :512], None)
    assert (tiled - whole).abs().mean() < 0.1 * whole.std() < (alone - whole[:, :512, :512]).abs().mean()


def test_a_frame_is_normalised_as_a_training_crop_is():
    """Two crops at different levels: the step between them is not contrast that either would have had in training."""
    crops = torch.randn(2, 1, 64, 64) + torch.tensor([0.0, 10]).view(2, 1, 1, 1)
    for within_crops, contrast in (True, 1), (False, 26**-0.5):
        assert tiling.FrozenNorm(within_crops)(crops)[0].std() == pytest.approx(contrast, rel=0.03)


@pytest.mark.parametrize("shape", [(5, 3000), (3000, 9), (130, 70)])
def test_odd_shapes_in_tiles(trained, shape):
    assert Translator(trained, tile=64)(noise(*shape)).shape == shape
