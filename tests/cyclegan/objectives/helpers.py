"""Tiny objectives, and what their oracles share."""

import torch

from cyclegan.images.ranges import Domain
from cyclegan.model.encoding import Units
from cyclegan.training.run import CYCLE, PAIRED

from ...loss import oracle
from ..helpers import TINY


def units_with(contrast=0.15):
    """In these units a file's values are the networks'."""
    return Units(dict.fromkeys("AB", Domain("float32", -1, 1)), 32, contrasts=dict.fromkeys("AB", contrast))


def make(kind, units=None, has_missing=False, **flags):
    torch.manual_seed(0)
    trainer = {"cycle": CYCLE, "paired": PAIRED}[kind]
    config = trainer.config.from_flags({**TINY, "data": "unused", "size": 32, **flags})
    return trainer.objective(config, units or units_with(), has_missing)


def random_batch(count=1):
    return tuple(2 * torch.rand(2, count, 1, 32, 32) - 1)


def ssim_loss(a, b, w_11, w_22, w_m, w_s, w_c, **keywords):
    a, b = (a.double() + 1) / 2, (b.double() + 1) / 2
    return oracle.loss(a, b, None, (11, 22), (w_11, w_22), w_m=w_m, w_s=w_s, w_c=w_c, **keywords)


def assert_gradients(network, loss):
    wanted = torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*network.parameters()], retain_graph=True)])
    found = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    assert (found - wanted).norm() <= 1e-4 * wanted.norm()
