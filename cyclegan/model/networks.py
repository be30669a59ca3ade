"""The generator, and the patch networks that judge its output."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-5


class InstanceNorm(nn.Module):
    """When compiled, it is plain operations, which fuse and keep the channels-last layout."""

    def forward(self, x: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return F.group_norm(x, x.shape[1], eps=EPSILON)
        variance, mean = torch.var_mean(x.float(), (2, 3), keepdim=True, correction=0)
        return ((x - mean) * torch.rsqrt(variance + EPSILON)).to(x.dtype)


class WideConv(nn.Conv2d):
    """A 7 x 7 convolution with reflection. The sides of its input are multiples of 4.

    With so few channels on one side it would leave tensor cores and vector lanes idle, so it has two other forms
    with the same result.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, 7, bias=bias)
        self.folds = False

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (3, 3, 3, 3), mode="reflect")
        if self.folds:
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
        shifts = [F.pad(self.weight, (1 + j, 4 - j, 1 + i, 4 - i)) for i in range(4) for j in range(4)]
        weight = F.pixel_unshuffle(torch.stack(shifts, 1).flatten(0, 1), 4)
        bias = None if self.bias is None else self.bias.repeat_interleave(16)
        return F.pixel_shuffle(F.conv2d(x, weight, bias), 4).contiguous(memory_format=torch.channels_last)


def _stage(convolution: nn.Module) -> nn.Sequential:
    """The convolution needs no bias, which the norm would remove."""
    return nn.Sequential(convolution, InstanceNorm(), nn.ReLU(inplace=True))


class ResidualBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect", bias=False) for _ in "12")
        super().__init__(*_stage(first), second, InstanceNorm())

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-any-return]


def _initialise(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        if not parameter.is_meta:  # there it would only import torch's compiler, for over a second
            nn.init.normal_(parameter, 0, 0.02 if name.endswith("weight") else 0)


class Generator(nn.Module):
    """Three convolutions, residual blocks, and three layers back, with U-Net skips if asked. Output in [-1, 1]."""

    def __init__(self, inputs: int = 1, outputs: int = 1, width: int = 64, blocks: int = 9, skips: bool = True) -> None:
        super().__init__()
        self.architecture = {"inputs": inputs, "outputs": outputs, "width": width, "blocks": blocks, "skips": skips}
        self.skips = skips
        # How far an output pixel looks, apart from the norms: 4 pixels for each convolution in the blocks.
        self.reach = 16 + 8 * blocks
        joined = 2 if skips else 1
        self.down1 = _stage(WideConv(inputs, width, bias=False))
        self.down2 = _stage(nn.Conv2d(width, 2 * width, 3, 2, 1, bias=False))
        self.down3 = _stage(nn.Conv2d(2 * width, 4 * width, 3, 2, 1, bias=False))
        self.blocks = nn.Sequential(*(ResidualBlock(4 * width) for _ in range(blocks)))
        self.up3 = _stage(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1, bias=False))
        self.up2 = _stage(nn.ConvTranspose2d(joined * 2 * width, width, 3, 2, 1, 1, bias=False))
        self.up1 = WideConv(joined * width, outputs, bias=True)
        _initialise(self)

    def features(self, x: Tensor) -> Tensor:
        """The input of the last layer, which has no norm."""
        full = self.down1(x)
        half = self.down2(full)
        x = self.up3(self.blocks(self.down3(half)))
        x = self.up2(torch.cat([x, half], 1) if self.skips else x)
        return torch.cat([x, full], 1) if self.skips else x

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(self.up1(self.features(x)).float())  # in bfloat16, tanh would leave fewer than 256 levels


def _patch_network(kernels: Sequence[int], width: int, normalise: bool) -> nn.Sequential:
    channels = [1, width, 2 * width, 4 * width, 8 * width, 1]
    layers: list[nn.Module] = []
    for i, (kernel, stride) in enumerate(zip(kernels, (2, 2, 2, 1, 1), strict=True)):
        normalised = normalise and 0 < i < 4
        layers.append(nn.Conv2d(channels[i], channels[i + 1], kernel, stride, 1, bias=not normalised))
        layers += [InstanceNorm()] * normalised + [nn.LeakyReLU(0.2)] * (i < 4)
    discriminator = nn.Sequential(*layers)
    _initialise(discriminator)
    return discriminator


def patch_gan(width: int = 64, normalise: bool = True) -> nn.Sequential:
    """The PatchGAN: one score for each patch of 70 x 70 pixels."""
    return _patch_network((4, 4, 4, 4, 4), width, normalise)


def critic(width: int = 64) -> nn.Sequential:
    """The paired objective's: one score for each patch of 60 x 60 pixels. Its penalties take the place of norms."""
    return _patch_network((4, 3, 4, 4, 3), width, normalise=False)
