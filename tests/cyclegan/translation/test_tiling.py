import numpy as np
import pytest
import torch

from cyclegan.data import synthetic
from cyclegan.model.instance_norm import FrozenNorms
from cyclegan.model.noise import Noise
from cyclegan.model.saved import Model
from cyclegan.translation import tiling
from cyclegan.translation.module import Translation

from ..helpers import CPU
from ..objectives.helpers import make_generator, units_with


@torch.no_grad()
def apply(generator, frame, tile=2000):
    units = units_with()
    translation = Translation(Model({"AtoB": generator}, units), "AtoB")
    noise = Noise.drawn(1, 150, 250, torch.Generator().manual_seed(0)) if translation.takes_noise else None
    return tiling.translate_frame(translation, frame[None], noise, None, tile, CPU)[0]


def uneven_frame():
    """Bright on one side and dark on the other, so that tiles by themselves would differ in tone."""
    rng = np.random.default_rng(0)
    scenes = np.block([[synthetic.render_thermal(synthetic.draw_scene(rng), rng) for _ in range(9)] for _ in range(7)])
    return torch.tensor(scenes[:-3, :-2] / 255 * np.linspace(0.5, 2, 1150) - 1, dtype=torch.float32)[None]


@pytest.mark.parametrize("blocks", [0, 2])
@pytest.mark.parametrize("networks", ["plain", "paper"])
def test_tiles_equal_the_whole_frame(blocks, networks):
    generator, frame = (
        make_generator(networks, 4, blocks, crop=64),
        uneven_frame()[:, :301, :402],
    )
    tiled, whole = (apply(generator, frame, tile) for tile in (128, 2000))
    torch.testing.assert_close(tiled, whole, atol=1e-4, rtol=0)


def test_tiles_keep_the_tone_of_an_imported_model():
    generator, frame = make_generator("paper", crop=None), uneven_frame()
    tiled, whole = (apply(generator, frame, tile) for tile in (512, 2000))
    alone = apply(generator, frame[:, :512, :512])
    assert (tiled - whole).abs().mean() < 0.1 * whole.std() < (alone - whole[:, :512, :512]).abs().mean()


def test_a_frame_is_normalised_as_a_training_crop_is():
    """Two crops at different levels: the step between them is not contrast that either would have had in training."""
    crops = torch.randn(2, 1, 64, 64) + torch.tensor([0.0, 10]).view(2, 1, 1, 1)
    for within_crops, contrast in (True, 1), (False, 26**-0.5):
        assert FrozenNorms(within_crops)(None, crops)[0].std() == pytest.approx(contrast, rel=0.03)
