"""Compares the tones of two sets of images: their histograms, and whether brightness rises or falls with height."""

import numpy as np

from .raster import Image

Curve = tuple[Image, Image]  # rising inputs, and the output at each


def match_histograms(source: Image, target: Image) -> Curve:
    """Returns the tone curve that gives the `source` pixels the histogram of the `target` pixels. NaN is left out."""
    source, target = (np.sort(pixels[~np.isnan(pixels)]).astype(float) for pixels in (source, target))
    # The knots crowd towards both ends, where the few pixels of small hot objects lie.
    ranks = np.union1d(1 / (1 + np.exp(np.linspace(-9, 9, 49))), np.linspace(0.04, 0.96, 47))
    levels = np.unique(source[(ranks * len(source)).astype(int)])
    # A level that many pixels share goes to the middle of their ranks.
    middles = (np.searchsorted(source, levels) + np.searchsorted(source, levels, "right")) / 2 / len(source)
    return levels, target[(middles * len(target)).astype(int)]


def fit_straight(source: Image, target: Image, by_medians: bool) -> tuple[float, float] | None:
    """Returns the gain and the offset that best give the `source` pixels the `target`'s histogram, if any rise does.

    They come from the bulk of both. Theil and Sen's medians leave even a large hot object no say. Least squares
    share the error among all levels, which suits a picture whose levels need not be in proportion to radiance.
    """
    levels, matched = match_histograms(source, target)
    knots = np.searchsorted(levels, np.nanquantile(source, np.linspace(0.04, 0.96, 47), method="lower"))
    for chosen in knots.clip(max=len(levels) - 1), np.arange(len(levels)):  # one level may fill all of the bulk
        x, y = levels[chosen], matched[chosen]
        if (rises := x[:, None] > x).any():
            gain = np.median((y[:, None] - y)[rises] / (x[:, None] - x)[rises])
            gain, offset = (gain, np.median(y - gain * x)) if by_medians else np.polyfit(x, y, 1)
            if gain > 0:
                return float(gain), float(offset)
    return None


def is_flat(pixels: Image) -> bool:
    """Says whether a few levels fill most of a set, as the materials of a flat render do."""
    counts = np.sort(np.unique(pixels[~np.isnan(pixels)], return_counts=True)[1])
    return bool(counts[-12:].sum() > 0.8 * counts.sum())


def bulk(pixels: Image) -> Image:
    """Returns the values between which 90% of the pixels lie, and then those for 50%, as two rows."""
    return np.nanquantile(pixels, [[0.05, 0.95], [0.25, 0.75]])


def lands_on(ours: Image, theirs: Image) -> bool:
    """Says whether two bulks overlap, with neither over four times as wide. A large hot object may widen one row."""
    narrow, wide = np.sort([np.ptp(ours, 1), np.ptp(theirs, 1)], 0)
    overlaps = (ours.min(1) <= theirs.max(1)) & (theirs.min(1) <= ours.max(1))
    return bool((overlaps & ((wide <= 4 * narrow) | (narrow[0] == 0))).any())


def are_same_temperatures(source: Image, target: Image, dtypes: list[str]) -> bool:
    """Says whether two sets evidently share a scale: degrees or kelvin as floats, or a narrow band of counts."""
    bulks = bulk(source), bulk(target)
    if dtypes == ["float32"] * 2:
        return lands_on(*bulks) and all(1.1 < abs(ends[1]).max() < 1000 for ends in bulks)
    return not {"float32", "uint8"} & {*dtypes} and lands_on(*bulks) and all(np.ptp(e[1]) < e[1, 0] / 6 for e in bulks)


def smoothed(curve: Curve, bandwidth: float) -> Curve:
    """Fits a line through the knots within about `bandwidth` of each knot, and returns a curve that rises strictly."""
    inputs, outputs = curve
    offsets = (inputs - inputs[:, None]) / max(bandwidth, 1e-9)
    weights = np.exp(-(offsets**2) / 2)
    weights /= weights.sum(1, keepdims=True)
    centres, means = (weights * offsets).sum(1), weights @ outputs
    deviations = offsets - centres[:, None]
    slopes = (weights * deviations) @ outputs / ((weights * deviations**2).sum(1) + 1e-12)
    fitted = means - slopes * centres
    least_rise = 0.05 * max(np.ptp(outputs), 1e-6) * (inputs - inputs[0]) / np.ptp(inputs)
    return inputs, np.maximum.accumulate(fitted - least_rise) + least_rise


def vertical_trend(image: Image) -> float:
    """Returns how much brighter the top third of an image is than the bottom third, in standard deviations."""
    third = max(1, len(image) // 3)
    top, bottom, whole = (part[~np.isnan(part)] for part in (image[:third], image[-third:], image))
    return float((top.mean() - bottom.mean()) / whole.std()) if top.size and bottom.size and np.ptp(whole) else 0.0


def trends_contradict(first: Image, second: Image) -> bool:
    """Says whether the top of the frame is far darker in one set than in the other, given each image's trend.

    Street photographs by day and by night have no trend on average, while their infrared has a strong one.
    """
    if min(len(first), len(second)) < 4:
        return False
    chance = np.sqrt(sum(trends.var(ddof=1) / len(trends) for trends in (first, second)))
    return bool(abs(first.mean() - second.mean()) > max(0.7, 3 * chance))
