import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cyclegan.images.ranges import Domain
from cyclegan.model.encoding import Encoder
from cyclegan.model.noise import Noise, dither, noise_maps, with_stripes
from cyclegan.model.plain import EnergyDiscriminator
from cyclegan.translation import Translator

from ..helpers import read
from ..objectives.helpers import make_generator


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("blocks", [0, 3])
def test_a_pixel_sees_nothing_beyond_the_reach(blocks, skips):
    generator = make_generator("plain", 4, blocks, skips)
    for block in generator.blocks:
        block[2].gains.data += 1
    x = torch.randn(1, 1, 160, 160, requires_grad=True)
    generator.render(x, None)[0, 0, 80:84, 80:84].sum().backward()
    seen = x.grad[0, 0].any(0).nonzero()
    assert 80 - generator.reach <= seen.min() < seen.max() < 84 + generator.reach


def test_the_noise_maps_have_variance_1():
    white = torch.randn(48, 3, 256, 256)
    deviations = noise_maps(with_stripes(white))[..., 32:-32, 32:-32].std((0, 2, 3))
    torch.testing.assert_close(deviations, torch.ones(10), atol=0.07, rtol=0)
    assert dither(white).std().item() == pytest.approx(12**-0.5, rel=0.01)


@given(
    st.sampled_from(["uint8", "uint16", "int16"]), st.integers(0, 100), st.integers(1, 155), st.sampled_from([0, 1, -1])
)
def test_values_survive_the_encoder(dtype, low, span, sign):
    factor = 1 if dtype == "uint8" else 120
    domain = Domain(dtype, low * factor, (low + span) * factor)
    encoder = Encoder(domain, tuple((x, sign * y) for x, y in [(-0.9, -1), (0, 0.1), (0.8, 0.9)]) if sign else ())
    values = torch.arange(domain.low, domain.high + 1).float()
    assert torch.equal(encoder.decode(encoder.encode(values)), values)


def test_bfloat16_keeps_a_thin_band(kelvin, trained_kelvin, device):
    translation = Translator(trained_kelvin, device=device).translation
    frame = torch.from_numpy(read(kelvin / "testA/000.tif"))[None, None].to(device)
    noise, x = Noise.drawn(1, 128, 128, torch.Generator(device)), translation.source.encode(frame)
    discriminator = EnergyDiscriminator(1, 1, 8, translation.units.calibration.contrasts["B"]).to(device)
    exact, scores = translation(frame, noise), discriminator(x)
    from_detail = (scores - discriminator(0 * x + x.mean())).square().mean().sqrt()
    with torch.autocast(device, torch.bfloat16):
        assert (translation(frame, noise) - exact).square().mean().sqrt() < 0.02 * exact.std()
        assert (discriminator(x) - scores).square().mean().sqrt() < 0.02 * from_detail
