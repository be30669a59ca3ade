"""Chooses the tone curve from the source's values to infrared ones."""

import numpy as np
import torch

from ..config import Config
from ..images import tones
from ..images.ranges import Domain
from ..images.raster import Image
from ..model.encoding import Encoder, Knots


def known_mean(values: Image, axis: int | tuple[int, ...]) -> Image:
    """Returns NaN without a warning where every value is missing."""
    with np.errstate(invalid="ignore"):
        means: Image = np.nansum(values, axis, dtype=float) / np.isfinite(values).sum(axis)
    return means


def in_network_units(pixels: Image, domain: Domain) -> Image:
    return Encoder(domain).view(torch.from_numpy(pixels)).numpy()


def keeps_values(config: Config, domains: list[Domain], pixels: list[Image]) -> bool:
    """Says whether the tone curve leaves each value as it is."""
    is_open = config.tone_curve == "auto" and not config.calibration
    dtypes = [domain.dtype for domain in domains]
    return config.tone_curve == "identity" or (is_open and tones.are_same_temperatures(pixels[0], pixels[1], dtypes))


def _line(gain: float, offset: float, a: Domain, b: Domain, why: str) -> tuple[Knots, str]:
    low, high = ((gain * end + offset - b.middle) / b.radius for end in (a.low, a.high))
    return ((-1.0, low), (1.0, high)), f"a gain of {gain:.6g} and an offset of {offset:.6g}, {why}"


def _matched(source: Image, real: Image) -> Image:
    low, high = np.nanquantile(real, [0.05, 0.95])
    real = (
        real.clip(2 * low - high, 2 * high - low) if low < high else real
    )  # or hot targets would bend all of the curve
    # Two sets also differ by the chance of which scenes they show. Wiggles on that scale would distort contrasts.
    chance = sum(np.nanvar(known_mean(pixels, (1, 2))) / np.nanvar(pixels) / len(pixels) for pixels in (source, real))
    bandwidth = 10 * float(np.sqrt(chance) * np.nanstd(source))
    return np.column_stack(tones.smoothed(tones.match_histograms(source, real), bandwidth))


def tone_curve(config: Config, domains: list[Domain], pixels: list[Image]) -> tuple[Knots, str]:
    """Returns the curve in the networks' units, and what it is and why. Both lists have the source's first."""
    (a, b), kind = domains, config.tone_curve
    if config.calibration:
        return _line(*config.calibration, a, b, "as --calibration says")
    if keeps_values(config, domains, pixels):
        return _line(1, 0, a, b, "as both sets are the same temperatures" if kind == "auto" else "as --tone-curve says")
    sign = -1 if kind == "inverted" else 1
    fitted = tones.fit_straight(sign * pixels[0], pixels[1], by_medians=a.dtype != "uint8")
    if kind == "linear" or not fitted:
        gain = sign * b.radius / a.radius
        return _line(gain, b.middle - gain * a.middle, a, b, "from one range to the other")
    if tones.is_flat(pixels[0]):
        return _line(sign * fitted[0], fitted[1], a, b, "fitted to the histograms, as the source has few levels")
    if kind != "match" and "uint8" not in (a.dtype, b.dtype):
        return _line(sign * fitted[0], fitted[1], a, b, "fitted to the histograms, as both sets are radiometric")
    source, real = map(in_network_units, pixels, domains)
    why = "--tone-curve says" if kind == "match" else "8-bit pictures need not be linear in radiance"
    return sorted((_matched(sign * source, real) * (sign, 1)).tolist()), f"histogram matching, as {why}"
