import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cyclegan.common.errors import UserError
from cyclegan.evaluation import evaluate
from cyclegan.images.reader import Reader
from cyclegan.translation import Translator

from ..helpers import ROOT, noise, read, script, snapshot, train, write_folder


@settings(max_examples=30)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["AtoB", "BtoA"]))
def test_any_size_keeps_its_size(trained, trained_paper, height, width, direction):
    for run in trained, trained_paper:
        assert Translator(run, direction)(noise(height, width)).shape == (height, width)


def test_one_result_for_each_file(trained, tmp_path):
    names = [*(f"{i}.png" for i in range(47)), "a.png", "a.jpg", "a.png.bmp", "sub/a.png"]
    write_folder(tmp_path / "in", {name: noise(33, 47, seed) for seed, name in enumerate(names)})
    assert "51 images" in script("translate.py", trained, "in", "--noise", 0, cwd=tmp_path).stdout
    assert len([*(tmp_path / "in-AtoB").rglob("*.png")]) == 51
    assert np.array_equal(read(tmp_path / "in-AtoB/sub/a.png"), Translator(trained, noise=0)(noise(33, 47, 50)))


def test_each_page_gets_a_result(trained, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([noise(), noise(seed=1)]))
    assert Translator(trained).translate_files(tmp_path / "stack.tif", tmp_path) == 2
    assert np.array_equal(read(tmp_path / "stack.page0002.png"), Translator(trained)([noise(), noise(seed=1)])[1])


@pytest.mark.parametrize(
    ("dtype", "low", "high", "suffix"), [(np.uint16, 7000, 9000, "png"), (np.float32, -5, 37, "tif")]
)
@pytest.mark.parametrize("networks", ["plain", "paper"])
def test_output_has_the_targets_units(tmp_path, networks, dtype, low, high, suffix):
    for folder in "trainA", "testA":
        write_folder(tmp_path / "data" / folder, {"a.png": noise()})
    write_folder(tmp_path / "data/trainB", {"b.tif": noise(low=low, high=high, dtype=dtype)})
    run = train(tmp_path / "data", tmp_path / "run", networks=networks)
    result = read(run / f"translated/a.{suffix}")
    assert result.dtype == dtype
    headroom = (high - low) / 4 if networks == "plain" else 0
    assert low - headroom <= result.min() < result.max() <= high + headroom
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


@pytest.mark.parametrize("shape", [(5, 3000), (3000, 9), (130, 70)])
def test_odd_shapes_in_tiles(trained, trained_paper, shape):
    for run in trained, trained_paper:
        assert Translator(run, tile=64)(noise(*shape)).shape == shape


def test_noise_repeats_from_its_seed_and_differs_between_frames(trained):
    first, again, other, none = (
        Translator(trained, **options)([noise()] * 2) for options in ({}, {}, {"seed": 1}, {"noise": 0})
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, other)
    assert np.array_equal(none[0], none[1])


def test_batches_and_tensors_give_what_single_arrays_give(trained, device):
    frames, translator = np.stack([noise(seed=seed) for seed in range(3)]), Translator(trained, device=device)
    singly, tensor = np.stack([*map(translator, frames)]), torch.from_numpy(frames)[:, None].to(device)
    assert np.array_equal(Translator(trained, device=device)(frames), singly)
    for part, wanted in (tensor, singly[:, None]), (tensor[0], singly[:1]), (tensor[0, 0], singly[0]):
        result = Translator(trained, device=device)(part)
        assert (result.device, result.dtype) == (tensor.device, torch.uint8)
        assert np.array_equal(result.cpu(), wanted)
    with pytest.raises(UserError, match="not in the units"):
        translator(tensor / 255)
    with pytest.raises(UserError, match="must have the shape"):
        translator(tensor[:, 0, ..., None].repeat(1, 1, 1, 3))


def test_a_hot_object_changes_nothing_far_from_it(trained):
    scene = noise(64, 256, low=90, high=110)
    entered = scene.copy()
    entered[:, :40] = 255
    assert np.array_equal(*(Translator(trained)(image)[:, 100:] for image in (scene, entered)))


def test_a_frame_mostly_outside_the_range_is_named(kelvin, trained_kelvin):
    frame = read(kelvin / "testA/000.tif")
    frame[10:] += 60
    with pytest.raises(UserError, match=r"not in the units.*--range-a"):
        Translator(trained_kelvin)(frame)


def test_what_lies_under_transparent_pixels_changes_nothing(trained, tmp_path):
    holes = noise(seed=1) < 60
    for under in 0, 255:
        Image.fromarray(np.dstack([np.where(holes, under, noise()), 255 * ~holes]).astype(np.uint8)).save(
            tmp_path / "in.png"
        )
        Translator(trained).translate_files(tmp_path / "in.png", tmp_path / str(under))
    assert (tmp_path / "0/in.png").read_bytes() == (tmp_path / "255/in.png").read_bytes()
    assert np.array_equal(np.array(Image.open(tmp_path / "0/in.png"))[..., 1] == 0, holes)
    assert np.array_equal(
        Translator(trained)(np.ma.array(noise(), mask=holes)), read(tmp_path / "0/in.png"), equal_nan=True
    )


GEOTAGS = [
    (33550, "d", 3, (0.5, 0.5, 0)),
    (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0)),
    (34735, "H", 12, (1, 1, 0, 2, 3072, 0, 1, 32633, 3073, 34737, 4, 0)),
    (34737, "s", 0, "UTM|"),
]


def test_a_geotiff_keeps_its_coordinates_and_its_nodata(kelvin, trained_kelvin, tmp_path):
    holes, frame = noise(128, 128) < 60, read(kelvin / "testA/000.tif")
    tifffile.imwrite(
        tmp_path / "map.tif", np.where(holes, -9999, frame), extratags=[*GEOTAGS, (42113, "s", 0, "-9999")]
    )
    Translator(trained_kelvin).translate_files(tmp_path / "map.tif", tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "map.tif") as before, tifffile.TiffFile(tmp_path / "out/map.tif") as after:
        assert after.geotiff_metadata == before.geotiff_metadata
        assert after.pages[0].nodata == -9999
        assert np.array_equal(after.asarray() == -9999, holes)
        assert np.abs(after.asarray() - frame)[~holes].mean() < 0.2


def test_resizing_keeps_the_ground_and_no_true_pixel_becomes_nodata(unpaired, tmp_path):
    image = np.hstack([np.full((64, 32), 90), noise(64, 64, low=91)]).astype(np.uint8)
    tifffile.imwrite(tmp_path / "map.tif", image, extratags=[*GEOTAGS, (42113, "s", 0, "90")])
    Translator(train(unpaired, tmp_path / "run", resize=32)).translate_files(tmp_path / "map.tif", tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/map.tif") as file:
        assert file.geotiff_metadata["ModelPixelScale"] == [1, 1, 0]
        assert np.array_equal(file.asarray() == 90, image[::2, ::2] == 90)


def test_awkward_names_are_each_translated_and_matched(trained, tmp_path):
    names = ["IMG.png", "img.png", "x" * 245 + ".png"]
    source = write_folder(tmp_path / "flight.01", {name: noise(seed=seed) for seed, name in enumerate(names)})
    script("translate.py", trained, "flight.01", cwd=tmp_path)
    assert sorted(path.name for path in (tmp_path / "flight.01-AtoB").iterdir()) == names
    assert "source_ssim" in evaluate(source, tmp_path / "flight.01-AtoB", source).sets["generated"].metrics


@pytest.mark.exhaustive
def test_a_huge_frame_needs_under_16_bytes_a_pixel_beside_one_tile(trained_kelvin, tmp_path):
    def peak_bytes(side):
        tifffile.imwrite(tmp_path / "a.tif", np.tile(noise(500, 500, 0, 280, 290, np.float32), (side // 500,) * 2))
        arguments = [
            trained_kelvin,
            tmp_path / "a.tif",
            "--out",
            tmp_path / str(side),
            "--tile",
            512,
            "--device",
            "cpu",
        ]
        process = subprocess.Popen([sys.executable, ROOT / "cyclegan/translate.py", *map(str, arguments)])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return 1024 * usage.ru_maxrss

    assert peak_bytes(6000) - peak_bytes(3000) < 16 * (6000**2 - 3000**2)


def test_a_stack_is_read_one_page_at_a_time(trained, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([noise(8, 8)] * 200))
    translator, decoded, ahead = Translator(trained), [], []
    adopt = Reader.adopt
    monkeypatch.setattr(Reader, "adopt", lambda *arguments: decoded.append(1) or adopt(*arguments))
    translator.translation.generator.register_forward_hook(lambda *_: ahead.append(len(decoded) - len(ahead)))
    assert translator.translate_files(tmp_path / "stack.tif", tmp_path / "out") == len(decoded) == 200
    assert max(ahead) <= 3
