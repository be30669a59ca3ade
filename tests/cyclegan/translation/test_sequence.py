"""A video's three layers of noise."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bench.simulated_sets import known_camera_pair
from cyclegan.common.errors import UserError
from cyclegan.model.noise import noise_maps
from cyclegan.translation import Translator
from cyclegan.translation.sequence import PanFinder, Sequence

from ..helpers import CPU, noise, read, script, write_folder

RNG = np.random.default_rng(0)
WORLD = np.block([[(render := known_camera_pair(RNG)[0]) - render.min() + 285 for _ in range(3)] for _ in range(2)])
PIXELS = np.stack(np.meshgrid(np.arange(160), np.arange(120)), 2) - (79.5, 59.5)


def view(right=0.0, down=0.0):
    """The world has moved so far to the right and down."""
    return ndimage.shift(WORLD, (down, right), order=1)[60:180, 100:260]


@settings(max_examples=30)
@given(st.floats(-15, 15), st.floats(-15, 15))
@example(0.0, -12.25)
def test_a_pan_is_found_to_a_fraction_of_a_pixel(right, down):
    find = PanFinder(120, 160, CPU)
    assert find(torch.from_numpy(view())) == [0, 0]
    assert find(torch.from_numpy(view(right, down))) == pytest.approx([right, down], abs=0.12)


def test_a_pan_along_straight_roads_is_no_still_view():
    find, world = PanFinder(120, 160, CPU), WORLD.copy()
    world[:, 100:220] = 290 + 5 * (np.arange(120) // 3 % 2)
    find(torch.from_numpy(world[60:180, 100:260]))
    assert find(torch.from_numpy(world[57:177, 100:260])) == pytest.approx([0, 3], abs=0.12)


@pytest.mark.parametrize("rounded", [np.float32, np.round], ids=["float32", "levels"])
def test_a_pan_over_a_gradient_is_no_still_view(rounded):
    """Rounding gives a gradient corners, and these repeat."""
    rows, columns = np.indices(WORLD.shape)
    find = PanFinder(120, 160, CPU)
    world = torch.from_numpy(rounded(10 * WORLD + 0.4 * rows + 0.2 * columns))
    find(world[60:180, 100:260])
    assert find(world[55:175, 95:255]) == pytest.approx([5, 5], abs=0.12)


def test_a_moving_target_and_a_blank_frame_are_no_pan():
    find, frames = PanFinder(120, 160, CPU), [view(), view(), 0 * view()]
    frames[0][50:56, 70:76], frames[1][50:56, 75:81] = 310, 310
    assert np.array([find(torch.from_numpy(frame)) for frame in frames]) == pytest.approx(0, abs=0.1)


@pytest.fixture
def translator(trained_kelvin, device):
    """A video's translator, whose camera has these strengths of columns, rows and pixels."""

    def make(*settings):
        made = Translator(trained_kelvin, device=device, sequence=True)
        made.translation.generator.camera.settings[3:] = torch.tensor(settings)
        return made

    return make


def test_a_still_view_has_the_cameras_noise_as_noise3d_finds_it(translator):
    noise3d = pytest.importorskip("noise3d.noise")
    translate = translator(1.3, 1.1, 1.0)
    columns, rows, pixels = translate.target.radius * translate.translation.generator.camera.strengths().cpu().numpy()
    video = translate(np.full((40, 256, 256), 290, np.float32)).astype(float)
    variances = noise3d.get_all_3d_corrected_var_matrix(video)
    t, v, h, tv, th, _, tvh = np.sqrt(np.abs(variances[:7]))
    assert (h, v, tvh) == pytest.approx((columns, rows, pixels), rel=0.15)
    assert max(t, tv, th) < 0.05 * pixels


@pytest.mark.parametrize("step", [(0, 0), (3, -2), (0.4, 0.25), (-1.7, 0.5)])
def test_clutter_stays_on_the_ground_in_a_pan(translator, trained_kelvin, step):
    frames = np.array([view(*(i * np.array(step))) for i in range(9)])
    clutter = translator(0, 0, 0)(frames) - Translator(trained_kelvin, noise=0)(frames)
    moved_back = ndimage.shift(clutter[8], -8 * np.array(step[::-1]))
    assert np.corrcoef(clutter[0, 30:-30, 30:-30].ravel(), moved_back[30:-30, 30:-30].ravel())[0, 1] > 0.9


def turned(angle):
    return PIXELS - PIXELS @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]


FLOWS = {"pan": 0 * PIXELS + (2.3, -0.6), "turn": turned(0.02), "approach": 0.01 * PIXELS, "retreat": -0.01 * PIXELS}


@pytest.mark.parametrize("motion", FLOWS)
def test_clutter_follows_the_flow_and_keeps_its_statistics(motion):
    sequence, flow = Sequence(120, 160, torch.Generator().manual_seed(0)), FLOWS[motion]
    noises = [sequence(torch.zeros(1, 120, 160), torch.tensor(flow).float().movedim(2, 0)) for _ in range(300)]
    grains = np.array([noise_maps(each.stacked())[0, :3] for each in noises[-40:]])
    assert grains[..., 8:-8, 8:-8].std((0, 2, 3)) == pytest.approx(1, abs=0.08)
    before = (PIXELS - PIXELS[0, 0] - flow)[..., ::-1].transpose(2, 0, 1)
    followed = ndimage.map_coordinates(grains[-2, 1], before)
    assert np.corrcoef(followed[9:-9, 9:-9].ravel(), grains[-1, 1, 9:-9, 9:-9].ravel())[0, 1] > 0.9


def test_a_folder_is_one_video_in_the_order_of_its_numbers(trained_kelvin, tmp_path):
    frames = [view(i) for i in range(11)]
    write_folder(tmp_path / "in", {f"frame{i}.tif": frame for i, frame in enumerate(frames)})
    script("translate.py", trained_kelvin, tmp_path / "in", "--out", tmp_path / "out", "--sequence", "--device", "cpu")
    wanted = Translator(trained_kelvin, device="cpu", sequence=True)(frames)
    np.testing.assert_allclose([read(tmp_path / f"out/frame{i}.tif") for i in range(11)], wanted, atol=1e-3, rtol=0)


def test_bad_flows_and_sizes_are_named(trained):
    translate = Translator(trained, sequence=True)
    assert translate(noise(), flow=np.ones((32, 40, 2))).shape == (32, 40)
    for attempt, message in [
        (lambda: Translator(trained)(noise(), flow=np.ones((32, 40, 2))), "sequence=True"),
        (lambda: translate(noise(), flow=np.ones((2, 32, 40))), r"\(H, W, 2\)"),
        (lambda: translate(noise(), flow=np.full((32, 40, 2), np.nan)), "finite"),
        (lambda: translate(noise(50, 50)), "one size"),
    ]:
        with pytest.raises(UserError, match=message):
            attempt()
    assert Translator(trained, sequence=True)([noise(1, 7)] * 2, flow=np.ones((2, 1, 7, 2))).shape == (2, 1, 7)
