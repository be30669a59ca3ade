"""The default objective against the table in docs/training.md, written out again in plain PyTorch."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch

from cyclegan.data.survey import Survey
from cyclegan.images.ranges import Domain
from cyclegan.model.camera import RADIUS
from cyclegan.model.noise import noise_maps, with_stripes
from cyclegan.objectives.base import Networks
from cyclegan.training.step import Stepper

from ..helpers import CPU
from .helpers import assert_gradients, make, random_batch, ssim_loss, units_with

CONTRAST = 0.05
GAIN = 0.15 / CONTRAST
WEIGHTS = 0.5, 0.5, 20, 20**0.5, 20


def log_spectra(images, with_sensor):
    """Each image's log power in the rings between 1.5 cycles an image and 0.6 cycles a pixel."""
    side = images.shape[-1]
    window = torch.tensor(np.outer(np.hanning(side), np.hanning(side)))
    centred = images[:, 0] - (images[:, 0] * window).sum((1, 2), keepdim=True) / window.sum()
    power = torch.fft.rfft2(centred * window).abs() ** 2 / side**2
    radii = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    edges = [*np.geomspace(1.5 / side, 0.6, 11), 1]
    rings = [(radii > low) & (radii <= high) for low, high in itertools.pairwise(edges)]
    for axis in (np.s_[0, :], np.s_[:, 0]) * with_sensor:
        on_axis = np.zeros(radii.shape, bool)
        on_axis[axis] = True
        rings += [on_axis & (radii > low) & (radii <= high) for low, high in ((0.2, 0.35), (0.35, 0.5))]
    logs = [(power[:, ring].mean(1) + 1e-6).log() for ring in rings if ring.any()]
    diagonal = (images[:, 0, 1:, 1:] - images[:, 0, 1:, :-1] - images[:, 0, :-1, 1:] + images[:, 0, :-1, :-1]) / 2
    blocks = diagonal.square().unfold(1, 7, 7).unfold(2, 7, 7).mean((3, 4))
    return torch.stack(logs + [-2 * (1 / (blocks + 1e-6)).mean((1, 2)).log()] * with_sensor, 1)


def blurred(images, taps):
    padded = torch.nn.functional.pad(images, (RADIUS,) * 4, mode="replicate")
    return torch.nn.functional.conv2d(padded, torch.outer(taps, taps)[None, None])


def as_seen(generator, scene):
    return blurred(scene, generator.camera.taps()[0].detach()) if generator.camera else scene


def one_direction(G, F, D, x, y, noise, needed):
    """Returns the generators' terms, what to differentiate for the spectrum term, and the discriminator's loss."""
    scene, texture = G(x, noise)
    clean, start, fake, power = as_seen(G, scene), as_seen(G, x), scene + texture, (texture / CONTRAST) ** 2
    terms = {"texture": 2 * power.mean()}
    if G.camera:
        (optics, lens), (columns, rows, pixels) = G.camera.taps(), G.camera.strengths()
        fake = blurred(scene, optics) + blurred(texture, lens.detach())
        fake = fake + columns * noise[:, 5:6] + rows * noise[:, 6:7] + pixels * noise[:, 7:8]
        terms = {
            "texture": (0.2 * power + 0.6 * power**2).mean(),
            "direct": ssim_loss(clean, start, 30, 30, *WEIGHTS[2:], k2=0.03 / GAIN),
        }
    back, with_sensor = as_seen(F, F(clean).clean), bool(G.camera or F.camera)
    weight = 5 if with_sensor else 1
    own = log_spectra(GAIN * fake, with_sensor)
    gap = 0.05 * (own.detach() - log_spectra(GAIN * x, with_sensor) - needed).mean(0)  # the running mean's first step
    terms |= {
        "gan": 3 * ((D(fake) - 1) ** 2).mean(),
        "cycle": 10 * GAIN * (back - x).abs().mean(),
        "ssim": ssim_loss(back, x, *WEIGHTS, k2=0.03 / GAIN),
        "anchor": 10 * GAIN * (clean - start).unflatten(2, (-1, 8)).unflatten(4, (-1, 8)).mean((3, 5)).abs().mean(),
        "spectrum": weight * (gap**2).mean() / 2,
    }
    return terms, weight * (gap * own).mean(), ((D(y) - 1) ** 2 + D(fake.detach()) ** 2).mean() / 2


@pytest.mark.parametrize("flags", [{}, {"camera": False}], ids=["camera", "format 2"])
def test_the_default_objective_is_the_table(flags):
    objective = make("cycle", units_with(CONTRAST), batch=2, pool=0, width=4, **flags)
    for parameter in objective.parameters():  # so that no term is near 0, as some are in a new network
        parameter.data += 0.05 * torch.randn_like(parameter)
    for term in objective.spectra.values():
        term.needed.normal_()
    x, y = batch = tuple(0.3 * part for part in random_batch(2))
    stepper = Stepper(objective, CPU, False)
    objective.prepare(0, np.random.default_rng(0))
    found = dict(zip(*[stepper(batch, learning_rate=0), stepper.metric_names][::-1], strict=True))

    G, F = objective.generators.values()
    noises = noise_maps(with_stripes(objective.white_noise))[..., 16:-16, 16:-16].chunk(2)
    generators = discriminators = 0
    for name, networks, images, noise in ("AtoB", (G, F), (x, y), noises[0]), ("BtoA", (F, G), (y, x), noises[1]):
        judge, needed = objective.discriminators[name], objective.spectra[name].needed
        terms, along_the_gap, loss = one_direction(*networks, judge, *images, noise, needed)
        logged = {key.split("/")[1]: value.item() for key, value in found.items() if key.startswith(name)}
        del logged["correlation"]
        wanted = {key: value.item() for key, value in (terms | {"discriminator": loss}).items()}
        assert logged == pytest.approx(wanted, rel=2e-4)
        generators, discriminators = generators + sum(terms.values()) + along_the_gap, discriminators + loss
    assert_gradients(objective.generators, generators)
    assert_gradients(objective.discriminators, discriminators)
    if G.camera:  # whose few weights would not show among the others
        assert_gradients(G.camera, generators)


def test_each_step_has_new_noise_that_follows_from_its_seed():
    objective, noises = make("cycle"), []
    for seed in 0, 1, 0:
        objective.prepare(0, np.random.default_rng(seed))
        noises.append(objective.white_noise.clone())
    assert noises[0].std() == pytest.approx(1, abs=0.05)
    assert torch.equal(noises[0], noises[2])
    assert not torch.equal(noises[0], noises[1])


def test_the_spectrum_that_is_needed_is_the_real_sets_less_the_sources():
    objective, white = make("cycle"), 0.1 * torch.randn(64, 1, 32, 32)
    objective.adapt_to({"A": Survey(None, white), "B": Survey(None, 2 * white)})
    for direction, ratio in ("AtoB", 4), ("BtoA", 1 / 4):
        assert objective.spectra[direction].needed[:-1].numpy() == pytest.approx(np.log(ratio), abs=0.01)


def test_the_discriminator_sees_whole_counts_as_real_files_have():
    units = dataclasses.replace(units_with(), domains=dict.fromkeys("AB", Domain("uint8", 0, 255)))
    objective = make("cycle", units)
    objective.prepare(0, np.random.default_rng(0))
    crops = objective.encode(tuple((100 + 50 * part).round() for part in random_batch()))
    networks = Networks(*objective.generators.values(), objective.discriminators["AtoB"])
    counts = 127.5 * (objective.generator_pass("AtoB", crops["A"], crops["B"], networks).fake + 1)
    torch.testing.assert_close(counts, counts.round(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("camera", [True, False])
def test_the_sources_spectrum_is_surveyed_as_training_sees_it(camera):
    """On a smooth source, dither is most of the finest detail."""
    units = dataclasses.replace(units_with(), domains=dict.fromkeys("AB", Domain("uint8", 0, 255)))
    objective = make("cycle", units, camera=camera, batch=64)
    source = (100 + torch.rand(64, 1, 1, 1) * torch.arange(32) / 8).round().expand(-1, -1, 32, -1)
    real = (100 + 9 * torch.randn(64, 1, 32, 32)).round()
    objective.adapt_to({"A": Survey(None, source), "B": Survey(None, real)})
    objective.prepare(0, np.random.default_rng(0))
    term, crops = objective.spectra["AtoB"], objective.encode((source, real))
    ours, theirs = (term.log_spectra(crops[name].image, None)[0].mean(0) for name in "AB")
    torch.testing.assert_close(term.needed, theirs - ours, atol=0.2, rtol=0)
