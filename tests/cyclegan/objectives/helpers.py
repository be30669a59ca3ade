"""Tiny objectives, and what their oracles share."""

import torch

from cyclegan.images.ranges import Domain
from cyclegan.model.generator import Architecture
from cyclegan.model.saved import build_generator
from cyclegan.model.units import Calibration, Units
from cyclegan.training.run import CYCLE, PAIRED

from ...loss import oracle
from ..helpers import TINY


def units_with(contrast=0.15, start="input", crop=32):
    """In these units a file's values are the networks'."""
    calibration = Calibration(start, dict.fromkeys("AB", contrast))
    return Units(dict.fromkeys("AB", Domain("float32", -1, 1)), calibration=calibration, crop=crop)


def make_generator(networks, width=4, blocks=2, skips=True, crop=32, camera=True):
    units = units_with(1.0, "input" if networks == "plain" else "nothing", crop)
    return build_generator(Architecture(networks, width, blocks, skips, camera and networks == "plain"), units, "AtoB")


def make(kind, units=None, has_missing=False, **flags):
    torch.manual_seed(0)
    trainer = {"cycle": CYCLE, "paired": PAIRED}[kind]
    config = trainer.config.from_flags({**TINY, "data": "unused", "size": 32, **flags})
    return trainer.objectives[config.networks](
        config, units or units_with(start="input" if config.networks == "plain" else "nothing"), has_missing
    )


def random_batch(count=1):
    return tuple(2 * torch.rand(2, count, 1, 32, 32) - 1)


def ssim_loss(a, b, w_11, w_22, w_m, w_s, w_c, **keywords):
    a, b = (a.double() + 1) / 2, (b.double() + 1) / 2
    return oracle.loss(a, b, None, (11, 22), (w_11, w_22), w_m=w_m, w_s=w_s, w_c=w_c, **keywords)


def assert_gradients(network, loss):
    wanted = torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*network.parameters()], retain_graph=True)])
    found = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    assert (found - wanted).norm() <= 1e-4 * wanted.norm()
