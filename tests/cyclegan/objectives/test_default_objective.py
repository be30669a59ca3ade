"""The default objective against the table in docs/training.md, written out again in plain PyTorch."""

import itertools

import numpy as np
import pytest
import torch

from cyclegan.model.noise import noise_maps, with_stripes
from cyclegan.training.step import Stepper

from ..helpers import CPU
from .helpers import assert_gradients, make, random_batch, ssim_loss, units_with

CONTRAST = 0.05
GAIN = 0.15 / CONTRAST
WEIGHTS = 0.5, 0.5, 20, 20**0.5, 20


def log_spectra(images):
    """Each image's log power in the rings between 1.5 cycles an image and 0.6 cycles a pixel."""
    side = images.shape[-1]
    window = torch.tensor(np.outer(np.hanning(side), np.hanning(side)))
    centred = images[:, 0] - (images[:, 0] * window).sum((1, 2), keepdim=True) / window.sum()
    power = torch.fft.rfft2(centred * window).abs() ** 2 / side**2
    radii = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    edges = [*np.geomspace(1.5 / side, 0.6, 11), 1]
    rings = [(radii > low) & (radii <= high) for low, high in itertools.pairwise(edges)]
    return torch.stack([(power[:, ring].mean(1) + 1e-6).log() for ring in rings if ring.any()], 1)


def one_direction(G, F, D, x, y, noise, needed):
    """Returns the generators' terms, what to differentiate for the spectrum term, and the discriminator's loss."""
    clean, texture = G(x, noise)
    fake, back = clean + texture, F(clean).clean
    own = log_spectra(GAIN * fake)
    gap = 0.05 * (own.detach() - log_spectra(GAIN * x) - needed).mean(0)  # the running mean's first step
    terms = {
        "gan": 3 * ((D(fake) - 1) ** 2).mean(),
        "cycle": 10 * GAIN * (back - x).abs().mean(),
        "ssim": ssim_loss(back, x, *WEIGHTS, k2=0.03 / GAIN),
        "anchor": 10 * GAIN * (clean - x).unflatten(2, (-1, 8)).unflatten(4, (-1, 8)).mean((3, 5)).abs().mean(),
        "spectrum": (gap**2).mean() / 2,
        "texture": 2 * (texture**2).mean() / CONTRAST**2,
    }
    return terms, (gap * own).mean(), ((D(y) - 1) ** 2 + D(fake.detach()) ** 2).mean() / 2


def test_the_default_objective_is_the_table():
    objective = make("cycle", units_with(CONTRAST), batch=2, pool=0, width=4)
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


def test_each_step_has_new_noise_that_follows_from_its_seed():
    objective, noises = make("cycle"), []
    for seed in 0, 1, 0:
        objective.prepare(0, np.random.default_rng(seed))
        noises.append(objective.white_noise.clone())
    assert noises[0].std() == pytest.approx(1, abs=0.05)
    assert torch.equal(noises[0], noises[2])
    assert not torch.equal(noises[0], noises[1])
