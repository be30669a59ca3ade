import math

import numpy as np
import pytest
import torch
from torch import nn

from cyclegan.config import CycleConfig, PairedConfig
from cyclegan.images.ranges import Domain
from cyclegan.model.saved import Units
from cyclegan.objectives.cycle import CycleObjective, correlation
from cyclegan.objectives.paired import PairedObjective, scores_and_penalties
from cyclegan.objectives.pool import ImagePool
from cyclegan.training.distributed import Team
from cyclegan.training.step import Stepper

from ..loss import oracle
from .helpers import CPU, TINY

UNITS = Units(dict.fromkeys("AB", Domain("uint8", 0, 255)))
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


def make(objective_type, config_type, **flags):
    torch.manual_seed(0)
    return objective_type(config_type.from_flags({**TINY, "data": "unused", "size": 32, **flags}), UNITS)


def random_batch(count=1):
    return tuple(2 * torch.rand(2, count, 1, 32, 32) - 1)


def ssim_loss(a, b, w_11, w_22, w_m, w_s, w_c):
    a, b = (a.double() + 1) / 2, (b.double() + 1) / 2
    return oracle.loss(a, b, None, (11, 22), (w_11, w_22), w_m=w_m, w_s=w_s, w_c=w_c)


def assert_gradients(network, loss):
    wanted = torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*network.parameters()], retain_graph=True)])
    found = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    assert (found - wanted).norm() <= 1e-4 * wanted.norm()


@pytest.mark.parametrize(("preset", "gan_loss"), [*((preset, "least-squares") for preset in PRINTED), ("case3", "log")])
def test_the_objective_is_equation_14(preset, gan_loss):
    direct = 0.3 if gan_loss == "log" else 0
    objective = make(
        CycleObjective,
        CycleConfig,
        preset=preset,
        gan_loss=gan_loss,
        keep_polarity=False,
        direct_ssim_weight=direct,
        batch=2,
    )
    x, y = batch = random_batch(2)
    stepper = Stepper(objective, CPU, False, Team())
    objective.prepare(0, np.random.default_rng(0))
    metrics = dict(zip(*[stepper(batch, learning_rate=0), stepper.metric_names][::-1], strict=True))

    (G, F), (D_Y, D_X) = objective.generators.values(), objective.discriminators.values()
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
    objective, batch = make(CycleObjective, CycleConfig), random_batch()
    generators = dict.fromkeys(objective.generators, lambda x: sign * 0.5 * x + 0.2)
    metrics = objective.losses("AtoB", batch, generators, objective.discriminators["AtoB"]).metrics
    assert metrics["polarity"].item() == pytest.approx(penalty, abs=0.01)


def test_correlation_is_pearsons():
    x, y = random_batch()
    assert correlation(x, x + y).item() == pytest.approx(np.corrcoef(x.flatten(), (x + y).flatten())[0, 1], abs=1e-4)
    assert correlation(x, torch.ones_like(x)) == 0


@pytest.mark.parametrize(("capacity", "batch"), [(0, 1), (5, 1), (5, 3), (2, 4)])
def test_the_pool_fills_and_then_returns_half_old_images(capacity, batch):
    pool, returned = ImagePool(capacity, batch, 1), []
    for step in range(300):
        pool.prepare(step, np.random.default_rng(step))
        returned += pool(torch.arange(batch).view(-1, 1, 1, 1) + 1.0 + step * batch).flatten().tolist()
    given = np.arange(len(returned)) + 1
    assert returned[:capacity] == given[:capacity].tolist()
    assert min(returned) >= 1
    assert (returned <= given).all()
    assert np.mean(returned < given) == pytest.approx(0.5 if capacity > batch else min(capacity, 1) * 0.41, abs=0.08)


@pytest.mark.parametrize("power", [1, 2, 6])
def test_penalty_of_a_linear_critic(power):
    linear = nn.Conv2d(1, 1, 4, 4).double()  # on 8 x 8 images: four patches, so each weight occurs 4 times, over 4
    _, penalties = scores_and_penalties(linear, torch.rand(3, 1, 8, 8).double(), power)
    norm = linear.weight.norm() / 2
    torch.testing.assert_close(penalties, norm.expand(3) ** power)
    (gradient,) = torch.autograd.grad(penalties.mean(), linear.weight)
    torch.testing.assert_close(gradient, power * norm ** (power - 2) * linear.weight / 4)


@pytest.mark.parametrize("preset", PairedConfig.PRESETS)
def test_the_paired_objective(preset):
    objective = make(PairedObjective, PairedConfig, preset=preset, batch=2)
    for parameter in objective.discriminators.parameters():
        parameter.data *= 20  # a new critic is too flat for its penalties to count
    x, y = batch = random_batch(2)
    Stepper(objective, CPU, False, Team())(batch, learning_rate=0)
    G, critic, config = objective.generators["AtoB"], objective.discriminators["AtoB"], objective.config

    def penalty(image):
        image = image.detach()[None].requires_grad_()
        return torch.autograd.grad(critic(image).mean(), image, create_graph=True)[0].square().sum()

    structure = config.ssim_weight * ssim_loss(G(x), y, 0.5, 0.5, config.w_m, config.w_s, config.w_c)
    assert ((config.ssim_weight, config.l1_weight) == (0, 0.6)) == (preset == "fragment")
    assert_gradients(G, -critic(G(x)).mean() + config.l1_weight * (y - G(x)).abs().mean() + structure)
    distance, penalties = critic(y).mean() - critic(G(x)).mean(), 10 * sum(map(penalty, [*y, *G(x)])) / 2
    assert_gradients(critic, penalties - distance)
    with pytest.raises(AssertionError):  # so the penalties do reach the critic's weights
        assert_gradients(critic, -distance)


@pytest.mark.parametrize(
    "kind", [(CycleObjective, CycleConfig), (PairedObjective, PairedConfig)], ids=["cycle", "paired"]
)
def test_the_fast_step_matches_the_eager_one(device, kind):
    """Six steps, so that a GPU replays its graph. bfloat16 has 8 bits, so gradients agree in direction only."""
    torch.compiler.reset()
    results, batches = [], [tuple(part.to(device) for part in random_batch()) for _ in range(6)]
    for fast in False, True:
        objective = make(*kind, width=8, pool=2) if kind[1] is CycleConfig else make(*kind, width=8)
        stepper = Stepper(objective, torch.device(device), fast, Team())
        before = nn.utils.parameters_to_vector(parameter.contiguous() for parameter in objective.parameters())
        metrics = []
        for step, batch in enumerate(batches):
            objective.prepare(step, np.random.default_rng(step))
            metrics.append(stepper(batch, 1e-5).clone())
        gradients = torch.cat([parameter.grad.flatten() for parameter in objective.parameters()])
        change = torch.cat([parameter.flatten() for parameter in objective.parameters()]) - before
        results.append((torch.stack(metrics), gradients, change))
    eager, fast = results
    torch.testing.assert_close(fast[0], eager[0], atol=0.03, rtol=0.03)
    assert torch.cosine_similarity(fast[1], eager[1], 0) > 0.95
    assert torch.cosine_similarity(fast[2], eager[2], 0) > 0.9
