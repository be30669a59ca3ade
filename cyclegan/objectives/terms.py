"""Terms of the objectives that are more than one line."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fused_ssim import WeightedMultiWindowSSIM

from ..config import Config
from .base import Crops


def correlation(x: Tensor, y: Tensor) -> Tensor:
    """Returns Pearson's correlation for each image. It tends to 0 for images with less contrast than a grey level."""
    x, y = (image.mean(1).flatten(1) - image.flatten(1).mean(1, keepdim=True) for image in (x, y))
    return (x * y).mean(1) * ((x.square().mean(1) + 1e-5) * (y.square().mean(1) + 1e-5)).rsqrt()


class Reconstruction:
    """`l1_weight` x L1 + `ssim_weight` x the multi-window SSIM loss, in one pass, of images within +-`limit`.

    Both terms treat differences as if they were `gain` times as large.
    """

    def __init__(self, config: Config, ssim_weight: float, l1_weight: float, gain: float, limit: float) -> None:
        self.l1_weight, self.fused = l1_weight * gain, None
        if ssim_weight:
            weights = config.window_weights or [1 / len(config.windows)] * len(config.windows)
            self.fused = WeightedMultiWindowSSIM(
                config.windows,
                [ssim_weight * weight for weight in weights],
                config.w_m,
                config.w_s,
                config.w_c,
                window=config.window,
                data_range=(-limit, limit),
                k2=0.03 / (gain * limit),
                l1_weight=2 * limit * self.l1_weight,  # it measures differences in [0, 1]
            )

    def __call__(self, image: Tensor, truth: Crops) -> tuple[Tensor, Tensor]:
        """Returns the L1 term and the SSIM term, of which only the sum has the right gradient."""
        l1 = self.l1_weight * truth.mean(((image if self.fused is None else image.detach()) - truth.image).abs())
        return l1, torch.zeros_like(l1) if self.fused is None else self.fused(image, truth.image, truth.known) - l1


def log_noise_floor(images: Tensor, known: Tensor | None) -> Tensor:
    """Returns (N, 1): the power of the finest diagonal detail, which stripes lack, where each image is flattest."""
    squares = images.mean(1, True).diff(dim=2).diff(dim=3).square() / 4
    counted = torch.ones_like(squares) if known is None else -F.max_pool2d(-known.float(), 2, 1)
    sums, shares = (F.avg_pool2d(values, 7) for values in (squares * counted, counted))
    weights = shares.square() + 1e-12
    # The flattest blocks decide a harmonic mean.
    inverses = weights / (sums / shares.clamp_min(1e-6) + 1e-6)
    return (weights.sum((2, 3)) / inverses.sum((2, 3))).log()


class SpectrumTerm(nn.Module):
    """The squared gap between the mean log spectra of all generated and all real crops.

    Matching each crop's spectrum would put texture on surfaces that have none. So the gap between the sets is kept as
    a running mean, and each crop is pushed along the gradient of that.
    """

    window: Tensor
    rings: Tensor
    needed: Tensor  # the real set's mean spectrum less the source set's
    gap: Tensor

    def __init__(self, size: int, with_sensor: bool) -> None:
        super().__init__()
        down, across = torch.meshgrid(torch.fft.fftfreq(size).abs(), torch.fft.rfftfreq(size), indexing="ij")
        edges = torch.logspace(math.log10(1.5 / size), math.log10(0.6), 11)
        members = F.one_hot(torch.bucketize(torch.hypot(down, across).flatten(), edges))[:, 1:]
        self.with_sensor = with_sensor
        if with_sensor:  # the power of stripes lies on the axes, where a ring would hide it
            axes = across * (down == 0), down * (across == 0)
            bands = [(axis > low) & (axis <= high) for axis in axes for low, high in ((0.2, 0.35), (0.35, 0.5))]
            members = torch.cat([members, torch.stack(bands, 2).flatten(0, 1)], 1)
        hann = torch.hann_window(size, periodic=False)
        self.register_buffer("window", torch.outer(hann, hann), persistent=False)
        self.register_buffer("rings", F.normalize(members[:, members.any(0)].float(), 1, 0), persistent=False)
        self.register_buffer("needed", torch.zeros(self.rings.shape[1] + with_sensor))
        self.register_buffer("gap", torch.zeros_like(self.needed))

    def log_spectra(self, images: Tensor, known: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns each image's log power in each ring, and the share of it that is known, of shape (N, 1)."""
        x, energy = images.mean(1), self.window.square()
        share = (
            torch.ones_like(x[:, 0, :1])
            if known is None
            else (known[:, 0] * energy).sum((1, 2))[:, None] / energy.sum()
        )
        x = x - (x * self.window).sum((1, 2), keepdim=True) / self.window.sum()
        power = torch.view_as_real(torch.fft.rfft2(x * self.window, norm="ortho")).square().sum(-1)
        spectra = (power.flatten(1) @ self.rings / share.clamp_min(0.05) + 1e-6).log()
        # The floor counts double, since it alone speaks for the pixel noise where sharp edges fill the outer rings.
        return torch.cat([spectra, 2 * log_noise_floor(images, known)], 1) if self.with_sensor else spectra, share

    def forward(self, generated: Tensor, source: Tensor, known: Tensor | None) -> Tensor:
        """Returns a value whose gradient is that of the term. Both images are (N, C, H, W), at the usual contrast."""
        (own, share), (before, _) = self.log_spectra(generated, known), self.log_spectra(source, known)
        # A crop's spectrum varies much less against its own source than by itself.
        gap = self.gap + 0.05 * (share * (own.detach() - before - self.needed - self.gap)).mean(0)
        self.gap.copy_(gap)
        return (gap * share * (own - own.detach())).mean() + gap.square().mean() / 2
