"""The noise of a video: stripes stay with the sensor, clutter stays on the ground, and pixel noise is new each time.

The ground is a tile of white noise that repeats. Each pixel knows its place on it, and those places follow the flow.
An approach stretches them, and so the clutter's grain. So two sets of places take turns, and each starts afresh
while the other is shown.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..common.errors import UserError
from ..model.noise import Noise

_GROUND_SIDES = 512, 2048  # the least and the most
_MOST_STRETCH = 0.15  # of a set of places, in its whole turn
_COARSE = 4  # places are kept for each so many pixels


def _ground(side: int, chance: torch.Generator) -> Tensor:
    """Returns white noise with two samples a pixel, so that it keeps its strength between pixels, and a margin."""
    spectrum = torch.fft.rfft2(torch.randn(1, 2, 2 * side, 2 * side, generator=chance, device=chance.device))
    spectrum[:, :, side // 2 : -side // 2] = spectrum[..., side // 2 :] = 0
    return F.pad(2 * torch.fft.irfft2(spectrum), (2,) * 4, mode="circular")


def _sampled(field: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """Reads (N, C, H, W) at `places` of shape (N, 2, H', W'), which count its columns and rows."""
    last = places.new_tensor([field.shape[3] - 1, field.shape[2] - 1])
    return F.grid_sample(field, places.movedim(1, 3) * (2 / last) - 1, mode, "border", align_corners=True)


class PanFinder:
    """Finds how far the whole picture has moved since the last frame, by phase correlation."""

    def __init__(self, height: int, width: int, device: torch.device) -> None:
        down, across = (torch.hann_window(side + 2, False, device=device)[1:-1] for side in (height, width))
        self.window = (down[:, None] * across).sqrt()  # a steeper one would pull each move toward 0
        squares = torch.fft.fftfreq(height, device=device)[:, None] ** 2 + torch.fft.rfftfreq(width, device=device) ** 2
        self.softening = torch.exp(-2 * (1.2 * math.pi) ** 2 * squares)  # makes the peak a Gaussian
        self.last: tuple[Tensor, Tensor] | None = None

    def __call__(self, frame: Tensor) -> list[float]:
        """Returns the move to the right and down, for an (H, W) frame."""
        detail = (frame - frame.nanmean()).nan_to_num()
        limit = 2 * float(detail.abs().mean())  # so that a hot target that moves by itself does not outweigh the ground
        phases = torch.fft.rfft2(detail.clamp(-limit, limit) * self.window).sgn()
        (last_frame, last), self.last = self.last or (frame, phases), (frame.clone(), phases)
        steps, last_steps = ((each[1::4] - each[:-1:4]).diff().nan_to_num() for each in (frame, last_frame))
        # The levels count too, since rounding gives a gradient corners that repeat.
        unchanged = (steps == last_steps) & (frame[1::4, 1:] == last_frame[1::4, 1:])
        if 2 * torch.count_nonzero(steps * unchanged) >= torch.count_nonzero(steps):
            return [0, 0]  # most corners are exactly where they were
        peaks = torch.fft.irfft2(phases * last.conj() * self.softening, frame.shape)
        row, column = divmod(int(peaks.argmax()), frame.shape[1])
        move = []
        for line, top in (peaks[row], column), (peaks[:, column], row):
            before, peak, after = line.roll(1 - top)[[0, 1 % len(line), 2 % len(line)]].clamp_min(1e-12).log().tolist()
            fraction = (after - before) / max(2 * (2 * peak - before - after), 1e-6)
            move.append((top + len(line) // 2) % len(line) - len(line) // 2 + round(fraction, 3))
        return move


class Sequence:
    """Gives the noise of each frame in turn. All have this `height` and `width`."""

    def __init__(self, height: int, width: int, chance: torch.Generator) -> None:
        self.shape, self.chance = (height, width), chance
        self.side = min(max(_GROUND_SIDES[0], 2 ** math.ceil(math.log2(max(height, width)))), _GROUND_SIDES[1])
        self.ground = _ground(self.side, chance)
        self.first = Noise.drawn(1, height, width, chance)
        self.find_pan = PanFinder(height, width, chance.device)
        counts = [max(2, side // _COARSE) for side in (width, height)]
        spacings = [max(side - 1, 1) / (count - 1) for side, count in zip((width, height), counts, strict=True)]
        self.spacing = torch.tensor(spacings, device=chance.device).view(2, 1, 1)
        lines = [torch.arange(count, device=chance.device) for count in counts]
        self.grid = torch.stack(torch.meshgrid(lines, indexing="xy")).float()
        self.places = torch.stack([self._fresh_places(), self._fresh_places()])
        self.turn = 0.0

    def _fresh_places(self) -> Tensor:
        start = self.side * torch.rand(2, 1, 1, generator=self.chance, device=self.chance.device)
        return start + self.grid * self.spacing

    def _follow(self, flow: Tensor) -> None:
        """Gives each pixel the place that it had in the last frame. Ground that enters continues that at the edge."""
        flow = F.interpolate(flow[None], self.grid.shape[1:], mode="bilinear", align_corners=True)[0] / self.spacing
        before = (self.grid - flow).expand(2, -1, -1, -1)
        edge = before.clamp_min(0).minimum(self.grid[:, -1:, -1:])
        self.places = 2 * _sampled(self.places, edge) - _sampled(self.places, 2 * edge - before)
        down, across = torch.gradient(flow, dim=(1, 2))
        stretch = torch.maximum(across[0].abs(), down[1].abs()) + (across[1] + down[0]).abs() / 2  # a turn has none
        halves, self.turn = int(2 * self.turn), self.turn + min(float(stretch.mean()) / _MOST_STRETCH, 0.5)
        if int(2 * self.turn) > halves:
            growth = (across[0] + down[1]).mean().sign()  # it starts too fine by as much as it will end too coarse
            self.places[halves % 2] = self._fresh_places() * (1 + growth * _MOST_STRETCH / 2)

    def __call__(self, image: Tensor, flow: Tensor | None) -> Noise:
        """`image` is the (C, H, W) source, and `flow` is (2, H, W) or None."""
        if image.shape[1:] != self.shape:
            raise UserError(
                f"a video's frames must have one size, but {self.shape} is followed by {(*image.shape[1:],)}"
            )
        frame = image.to(self.chance.device).float().mean(0)
        if flow is None:
            self.places -= frame.new_tensor(self.find_pan(frame)).view(2, 1, 1)
        else:
            self.find_pan.last = None
            self._follow(flow.to(frame.device))
        self.places -= self.side * (self.places[..., :1, :1] / self.side).floor()  # or a long flight costs precision
        weights = math.cos(math.pi * self.turn), math.sin(math.pi * self.turn)  # whose squares add up to 1
        layers = []
        for places, weight in zip(self.places, weights, strict=True):
            if abs(weight) > 0.01:
                places = F.interpolate(places[None], self.shape, mode="bilinear", align_corners=True)
                places -= self.side * (places / self.side).floor()
                rows = (2 * places + 2).swapdims(0, 2)  # as the batch, which is all that a CPU's threads share
                layer = _sampled(self.ground.expand(len(rows), -1, -1, -1), rows, "bicubic")
                layers.append(weight * layer.swapdims(0, 2))
        pixels = torch.randn(1, 1, *self.shape, generator=self.chance, device=frame.device)
        return self.first._replace(clutter=sum(layers[1:], layers[0]), pixels=pixels)
