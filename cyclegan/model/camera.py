"""The camera that a generator learns: one blur, and then noise and stripes of one strength each."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .noise import SENSOR_MAPS

RADIUS = 12  # of the optics, in pixels
_HALO_WIDTHS = 1.0, 2.5
_FIRST = 0.25, 0.0, 0.0, 0.4, 0.4, 0.4
_PACE = 4.0  # Adam moves each parameter alike, and these have further to go than a weight


def gaussians(widths: Tensor) -> Tensor:
    """Returns a row of taps for each standard deviation."""
    offsets = torch.arange(-RADIUS, RADIUS + 1, device=widths.device)
    return torch.softmax(-((offsets / widths[:, None]) ** 2) / 2, 1)


def _filtered(images: Tensor, taps: Tensor) -> Tensor:
    """Filters each channel of (N, C, H, W) with its row of `taps`, across and down. The edges' values go on outside.

    It works on the steps between neighbours, so a GPU's rounding spares the level, and with it a thin band's detail.
    """
    places = torch.arange(2 * RADIUS + 1, device=taps.device)
    steps = places[:-1, None]
    shares = (taps[:, None] * ((steps >= RADIUS).float() - (places <= steps).float())).sum(2)[:, None, None]
    images = images.contiguous(memory_format=torch.channels_last)  # in which a CPU convolves several times as fast
    with torch.autocast(images.device.type, enabled=False):
        images = images + F.conv2d(images[..., 1:] - images[..., :-1], shares, None, 1, (0, RADIUS), 1, len(taps))
        return images + F.conv2d(images[:, :, 1:] - images[:, :, :-1], shares.mT, None, 1, (RADIUS, 0), 1, len(taps))


class Camera(nn.Module):
    """Turns a scene of this typical `contrast` into an image.

    Its lens is a Gaussian. The optics are that lens with two wider halos, which sharpen where their weight is negative.
    """

    def __init__(self, contrast: float) -> None:
        super().__init__()
        self.contrast = contrast
        self.settings = nn.Parameter(torch.tensor(_FIRST))  # the lens, the two halos, and the sensor's three strengths

    def taps(self) -> Tensor:
        """Returns a row for the optics, and one for the lens alone."""
        blur = (_PACE * self.settings[0]).abs().clamp_min(0.1)
        lens, *halos = gaussians(torch.stack([blur, *((blur**2 + width**2).sqrt() for width in _HALO_WIDTHS)]))
        optics = lens + self.settings[1] * (halos[0] - lens) + self.settings[2] * (halos[1] - lens)
        return torch.stack([optics, lens.detach()])  # or it would shrink, to let clutter stand in for pixel noise

    def strengths(self) -> Tensor:
        """Returns the deviations of the column stripes, the row stripes and the pixel noise."""
        return 0.01 * self.contrast * torch.sinh(_PACE * self.settings[3:]).abs()  # large ones change by ratios

    def through_fixed_optics(self, images: Tensor) -> Tensor:
        """Returns each channel as the optics show it, and teaches them nothing."""
        return _filtered(images, self.taps()[:1].detach().expand(images.shape[1], -1))

    def forward(self, scene: Tensor, clutter: Tensor | None, noise: Tensor | None) -> Tensor:
        """Only the lens blurs the clutter, since sharpening makes up for a smooth source, which clutter is not."""
        if clutter is None or noise is None:
            return _filtered(scene, self.taps()[:1])
        sensor = self.strengths()[:, None, None] * noise[:, SENSOR_MAPS]
        both = _filtered(torch.cat([scene, clutter], 1), self.taps())
        return both[:, :1] + both[:, 1:] + sensor.sum(1, True)
