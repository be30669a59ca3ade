import math

import numpy as np
import pytest
import torch

from cyclegan.images.pixels import filled
from cyclegan.model.generator import Rendering
from cyclegan.objectives.base import Networks
from cyclegan.objectives.pool import ImagePool, Replay
from cyclegan.objectives.terms import SpectrumTerm, correlation, log_noise_floor
from cyclegan.training.step import Stepper

from ..helpers import CPU
from .helpers import assert_gradients, make, random_batch, ssim_loss, units_with

# Tables 5 and 6: the weights of the windows 11 and 22, then w_m, w_s and w_c.
PRINTED = {
    "l1": (0, 0, 1, 1, 1),
    "case1": (1, 0, 20, 20, 20),
    "case2": (0.6, 0.4, 20, 20, 20),
    "case3": (0.5, 0.5, 20, 20, 20),
    "case4": (0.4, 0.6, 20, 20, 20),
    "case5": (0, 1, 20, 20, 20),
    "caseI": (0.5, 0.5, 20, 1, 1),
    "caseII": (0.5, 0.5, 1, 20, 1),
    "caseIII": (0.5, 0.5, 1, 1, 20),
    "default": (0.5, 0.5, 20, math.sqrt(20), 20),
}


def pass_through(objective, crops, generator):
    networks = Networks(generator, generator, objective.discriminators["AtoB"])
    return objective.generator_pass("AtoB", crops["A"], crops["B"], networks)


def as_function(generator):
    return lambda x: generator.render(x, None)


@pytest.mark.parametrize(("preset", "gan_loss"), [*((preset, "least-squares") for preset in PRINTED), ("case3", "log")])
def test_the_objective_is_equation_14(preset, gan_loss):
    direct = 0.3 if gan_loss == "log" else 0
    objective = make(
        "cycle",
        preset=preset,
        networks="paper",
        gan_loss=gan_loss,
        keep_polarity=False,
        direct_ssim_weight=direct,
        batch=2,
    )
    x, y = batch = random_batch(2)
    stepper = Stepper(objective, CPU, False)
    objective.prepare(0, np.random.default_rng(0))
    metrics = dict(zip(*[stepper(batch, learning_rate=0), stepper.metric_names][::-1], strict=True))

    (G, F), (D_Y, D_X) = map(as_function, objective.generators.values()), objective.discriminators.values()
    if gan_loss == "log":
        gan = sum((1 - D(fake).sigmoid()).log().mean() for D, fake in ((D_Y, G(x)), (D_X, F(y))))
        discriminators = -(gan + D_Y(y).sigmoid().log().mean() + D_X(x).sigmoid().log().mean()) / 2
    else:
        gan = ((D_Y(G(x)) - 1) ** 2).mean() + ((D_X(F(y)) - 1) ** 2).mean()
        discriminators = (((D_Y(y) - 1) ** 2) + D_Y(G(x)) ** 2 + (D_X(x) - 1) ** 2 + D_X(F(y)) ** 2).mean() / 2
    cycle = (F(G(x)) - x).abs().mean() + (G(F(y)) - y).abs().mean()
    identity = (G(y) - y).abs().mean() + (F(x) - x).abs().mean()
    structure = ssim_loss(F(G(x)), x, *PRINTED[preset]) + ssim_loss(G(F(y)), y, *PRINTED[preset])
    structure = structure + direct * (ssim_loss(G(x), x, *PRINTED[preset]) + ssim_loss(F(y), y, *PRINTED[preset]))
    total = gan + 10 * cycle + 0.1 * identity + 1 * structure

    terms = [value for name, value in metrics.items() if name.split("/")[1] not in ("discriminator", "correlation")]
    assert sum(terms).item() == pytest.approx(total.item(), rel=1e-5)
    assert_gradients(objective.generators, total)
    assert_gradients(objective.discriminators, discriminators)


@pytest.mark.parametrize(("sign", "penalty"), [(1, 0), (-1, 15)])
def test_the_polarity_term_acts_only_on_inversion(sign, penalty):
    objective, batch = make("cycle", preset="case3"), random_batch()
    metrics = pass_through(objective, objective.encode(batch), lambda x: Rendering(sign * 0.5 * x + 0.2)).terms
    assert metrics["polarity"].item() == pytest.approx(penalty, abs=0.01)


def test_correlation_is_pearsons():
    x, y = random_batch()
    assert correlation(x, x + y).item() == pytest.approx(np.corrcoef(x.flatten(), (x + y).flatten())[0, 1], abs=1e-4)
    assert correlation(x, torch.ones_like(x)) == 0


@pytest.mark.parametrize(("capacity", "batch"), [(0, 1), (5, 1), (5, 3), (2, 4)])
def test_the_pool_fills_and_then_returns_half_old_images(capacity, batch):
    pool, returned = ImagePool(capacity, batch, (1, 1, 1)), []
    for step in range(300):
        pool.prepare(step, np.random.default_rng(step))
        returned += pool.exchange(torch.arange(batch).view(-1, 1, 1, 1) + 1.0 + step * batch).flatten().tolist()
    given = np.arange(len(returned)) + 1
    assert returned[:capacity] == given[:capacity].tolist()
    assert min(returned) >= 1
    assert (returned <= given).all()
    assert np.mean(returned < given) == pytest.approx(0.5 if capacity > batch else min(capacity, 1) * 0.41, abs=0.08)


@pytest.mark.parametrize(("preset", "power"), [("fragment", 2), ("default", 2), ("fragment", 1), ("fragment", 6)])
def test_the_paired_objective(preset, power):
    objective = make("paired", preset=preset, networks="paper", penalty_power=power, batch=2)
    for parameter in objective.discriminators.parameters():
        parameter.data *= 20  # a new critic is too flat for its penalties to count
    x, y = batch = random_batch(2)
    Stepper(objective, CPU, False)(batch, learning_rate=0)
    G, config = as_function(objective.generators["AtoB"]), objective.config

    def critic(images):
        return objective.discriminators["AtoB"](images)[0]

    def penalty(image):
        image = image.detach()[None].requires_grad_()
        return torch.autograd.grad(critic(image).mean(), image, create_graph=True)[0].norm() ** power

    structure = config.ssim_weight * ssim_loss(G(x), y, 0.5, 0.5, config.w_m, config.w_s, config.w_c)
    assert ((config.ssim_weight, config.l1_weight) == (0, 0.6)) == (preset == "fragment")
    assert_gradients(
        objective.generators, -critic(G(x)).mean() + config.l1_weight * (y - G(x)).abs().mean() + structure
    )
    distance, penalties = critic(y).mean() - critic(G(x)).mean(), 10 * sum(map(penalty, [*y, *G(x)])) / 2
    assert_gradients(objective.discriminators, penalties - distance)
    with pytest.raises(AssertionError):  # so the penalties do reach the critic's weights
        assert_gradients(objective.discriminators, -distance)


def test_the_replay_returns_each_new_image_and_recent_ones():
    replay = Replay(5, 2, (1, 1, 1))
    for step in range(20):
        replay.prepare(step, np.random.default_rng(step))
        new = torch.tensor([1.0, 2]) + 2 * step
        returned = replay.exchange(new.view(2, 1, 1, 1)).flatten()
        assert (len(returned), returned[:2].tolist()) == (8, new.tolist())
        assert max(1, 2 * step - 4) <= returned.min() <= returned.max() <= new[1]


def test_the_spectrum_term_leads_to_the_real_sets_power():
    term, gain = SpectrumTerm(32, with_sensor=True), torch.tensor(1.0, requires_grad=True)
    term.needed += math.log(4)
    term.needed[-1] *= 2  # the noise floor counts double
    for _ in range(300):
        x = torch.randn(1, 1, 32, 32)
        gain.data -= 0.02 * torch.autograd.grad(term(gain * x, x, None), gain)[0]
    assert gain.item() == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("networks", ["plain", "paper"])
@pytest.mark.parametrize("kind", ["cycle", "paired"])
def test_an_output_counts_for_nothing_where_pixels_are_missing(kind, networks):
    """A camera comes before the output, and rightly blurs the scene under a hole into the pixels around it."""
    objective, (x, y) = make(kind, has_missing=True, networks=networks, camera=False), random_batch()
    holes = torch.rand_like(x) < 0.3
    objective.prepare(0, np.random.default_rng(0))
    crops = objective.encode((x.masked_fill(holes, math.nan), y.masked_fill(holes, math.nan)))
    change = torch.zeros_like(x, requires_grad=True)
    found = pass_through(objective, crops, lambda x, noise=None: Rendering(0.5 * x + change, 0.1 * change))
    (gradient,) = torch.autograd.grad(sum(found.terms.values()), change)
    loss, _ = objective.discriminator_pass("AtoB", found.real, found.fake.detach(), objective.discriminators["AtoB"])
    assert loss.isfinite()
    assert not gradient[holes].any()
    assert gradient[~holes].all()


def test_the_paired_critic_sees_detail_at_the_usual_contrast_whatever_the_level():
    objective, detail = make("paired", units_with(0.05), heights=False), 0.01 * torch.randn(1, 1, 32, 32)
    for level in -0.5, 0.7:
        x = objective.encode((torch.full_like(detail, level),) * 2)["A"]
        torch.testing.assert_close(objective.shown(level + detail, x), 0.15 / 0.05 * detail, atol=1e-5, rtol=0)


def test_the_cameras_noise_counts_for_nothing_where_pixels_are_missing():
    objective, (x, y) = make("cycle", has_missing=True), random_batch()
    holes = torch.rand_like(x) < 0.3
    objective.prepare(0, np.random.default_rng(0))
    crops = objective.encode((x.masked_fill(holes, math.nan), y.masked_fill(holes, math.nan)))
    maps = crops["A"].noise.detach().requires_grad_()
    found = pass_through(objective, crops | {"A": crops["A"]._replace(noise=maps)}, objective.generator("AtoB"))
    pixels = torch.autograd.grad(sum(found.terms.values()), maps)[0][:, 7:8]
    assert not pixels[holes].any()
    assert pixels[~holes].all()


@pytest.mark.parametrize("with_holes", [False, True])
def test_the_noise_floor_is_the_pixel_noise_whatever_the_edges_stripes_and_holes(with_holes):
    edges = (torch.arange(64)[:, None] + torch.arange(64) > 40).float()
    images = edges + 0.2 * torch.randn(40, 1, 1, 64) + 0.02 * torch.randn(40, 1, 64, 64)
    known = (torch.rand_like(images) > 0.05) & (torch.arange(64) < 45) if with_holes else None
    images = images if known is None else filled(images.masked_fill(~known, math.nan))
    assert (log_noise_floor(images, known).mean() / 2).exp().item() == pytest.approx(0.02, rel=0.1)
