"""The networks of the two papers: a ResNet generator with instance norm, the PatchGAN, and the Wasserstein critic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .generator import Architecture, Generator, Rendering, Window
from .instance_norm import FrozenNorms, InstanceNorm, frozen_norms, sampled_crops
from .units import Units

SLOPE = 0.2  # of the leaky ReLU
_SMALLEST_SIDE = 8  # the residual blocks need 2 x 2 values


class WideConv(nn.Conv2d):
    """A 7 x 7 convolution with reflection. The sides of its input are multiples of 4.

    With so few channels on one side it would leave tensor cores and vector lanes idle, so it has two other forms
    with the same result.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, 7, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (3, 3, 3, 3), mode="reflect")
        if torch.compiler.is_compiling():
            return self._folded(x)
        return self._by_columns(x) if x.is_cpu and self.out_channels == 1 else super().forward(x)

    def _by_columns(self, x: Tensor) -> Tensor:
        """Each column of the kernel makes a channel of its own, and those are shifted and added."""
        columns = F.conv2d(x, self.weight.transpose(0, 3))
        total = torch.stack([column[..., i : i - 6 or None] for i, column in enumerate(columns.split(1, 1))]).sum(0)
        return total if self.bias is None else total + self.bias

    def _folded(self, x: Tensor) -> Tensor:
        """With 4 x 4 pixels folded into channels, it is a 3 x 3 convolution."""
        x = F.pixel_unshuffle(F.pad(x, (1, 1, 1, 1)), 4).contiguous(memory_format=torch.channels_last)
        # One gather gives the kernel at each of the 16 places in a 12 x 12 square.
        taps = torch.arange(12, device=x.device) + 3 - torch.arange(4, device=x.device)[:, None]
        shifts = F.pad(self.weight, (4, 4, 4, 4))[:, :, taps[:, None, :, None], taps[None, :, None, :]]
        weight = F.pixel_unshuffle(shifts.permute(0, 2, 3, 1, 4, 5).flatten(0, 2), 4)
        bias = None if self.bias is None else self.bias.repeat_interleave(16)
        return F.pixel_shuffle(F.conv2d(x, weight, bias), 4).contiguous(memory_format=torch.channels_last)


def _stage(convolution: nn.Module) -> nn.Sequential:
    """The convolution needs no bias, which the norm would remove."""
    return nn.Sequential(convolution, InstanceNorm(), nn.ReLU(inplace=True))


class ResidualBlock(nn.Sequential):
    """Two normalised convolutions, whose result is added to their input."""

    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect", bias=False) for _ in "12")
        super().__init__(*_stage(first), second, InstanceNorm())

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-any-return]


def _initialise(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        if not parameter.is_meta:  # there it would only import torch's compiler, for over a second
            nn.init.normal_(parameter, 0, 0.02 if name.endswith("weight") else 0)


class PaperGenerator(Generator):
    """Three convolutions, residual blocks, and three layers back. It takes no noise, and its output lies in [-1, 1]."""

    IS_LOCAL = False

    def __init__(self, architecture: Architecture, units: Units, direction: str) -> None:
        super().__init__(architecture, units, direction)
        self.reach = 16 + 8 * architecture.blocks  # apart from the norms
        self.crop = units.crop
        width, joined = architecture.width, 2 if architecture.skips else 1
        self.down1 = _stage(WideConv(self.inputs, width, bias=False))
        self.down2 = _stage(nn.Conv2d(width, 2 * width, 3, 2, 1, bias=False))
        self.down3 = _stage(nn.Conv2d(2 * width, 4 * width, 3, 2, 1, bias=False))
        self.blocks = nn.Sequential(*(ResidualBlock(4 * width) for _ in range(architecture.blocks)))
        self.up3 = _stage(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1, bias=False))
        self.up2 = _stage(nn.ConvTranspose2d(joined * 2 * width, width, 3, 2, 1, 1, bias=False))
        self.up1 = WideConv(joined * width, self.outputs, bias=True)
        _initialise(self)

    def forward(self, x: Tensor, noise: Tensor | None = None) -> Rendering:
        full = self.down1(x.clamp(-1, 1))
        half = self.down2(full)
        x = self.up3(self.blocks(self.down3(half)))
        x = self.up2(torch.cat([x, half], 1) if self.architecture.skips else x)
        x = self.up1(torch.cat([x, full], 1) if self.architecture.skips else x)
        # In bfloat16, tanh would leave fewer than 256 levels.
        return Rendering(torch.tanh(x.float()))

    def padded(self, frames: Tensor) -> Tensor:
        below, after = (max(-side % 4, _SMALLEST_SIDE - side) for side in frames.shape[2:])
        return F.pad(frames, (0, after, 0, below), mode="reflect" if min(frames.shape[2:]) > 4 else "replicate")

    @contextmanager
    def taking(self, height: int, width: int, window: Window, in_tiles: bool) -> Iterator[None]:
        is_large = in_tiles or (self.crop and height * width > 2 * self.crop**2)
        token = frozen_norms.set(FrozenNorms(within_crops=self.crop is not None) if is_large else None)
        try:
            if is_large:
                self(torch.cat([window(*place) for place in sampled_crops(height, width, self.crop or 256)]))
            yield
        finally:
            frozen_norms.reset(token)


class _PatchNetwork(nn.Sequential):
    def __init__(self, inputs: int, kernels: Sequence[int], width: int, normalise: bool) -> None:
        channels = [inputs, width, 2 * width, 4 * width, 8 * width, 1]
        layers: list[nn.Module] = []
        for i, (kernel, stride) in enumerate(zip(kernels, (2, 2, 2, 1, 1), strict=True)):
            normalised = normalise and 0 < i < 4
            layers.append(nn.Conv2d(channels[i], channels[i + 1], kernel, stride, 1, bias=not normalised))
            layers += [InstanceNorm()] * normalised + [nn.LeakyReLU(SLOPE)] * (i < 4)
        super().__init__(*layers)
        _initialise(self)


class PatchGAN(_PatchNetwork):
    """Gives one score for each patch of 70 x 70 pixels of (N, inputs, H, W)."""

    def __init__(self, inputs: int = 1, width: int = 64, normalise: bool = True) -> None:
        super().__init__(inputs, (4, 4, 4, 4, 4), width, normalise)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()  # type: ignore[no-any-return]


class Critic(_PatchNetwork):
    """Gives one score for each patch of 60 x 60 pixels of (N, 1, H, W). It has penalties in place of norms."""

    def __init__(self, width: int = 64) -> None:
        super().__init__(1, (4, 3, 4, 4, 3), width, normalise=False)

    def forward(self, x: Tensor, with_slopes: bool = False) -> tuple[Tensor, Tensor | None]:
        """Returns the scores and, if asked, the gradient of each image's mean score with respect to that image.

        The critic is piecewise linear, so that gradient is a chain of transposed convolutions. Unlike a double
        backward, those can be compiled, and their own gradients are ordinary convolutions.
        """
        inputs = []
        for layer in self:
            inputs.append(x)
            x = layer(x)
        if not with_slopes:
            return x.float(), None
        slopes = torch.full_like(x, 1 / x[0].numel())
        for layer, before in reversed([*zip(self, inputs, strict=True)]):
            if isinstance(layer, nn.Conv2d):
                kernel, stride = layer.kernel_size[0], layer.stride[0]
                unused = [(side + 2 - kernel) % stride for side in before.shape[2:]]
                slopes = F.conv_transpose2d(slopes, layer.weight, None, stride, 1, unused)
            else:
                slopes = torch.where(before > 0, slopes, SLOPE * slopes)
        return x.float(), slopes.float()
