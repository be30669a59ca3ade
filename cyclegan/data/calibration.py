"""Finds a run's units from its training images: ranges, the size of its crops, the tone curve and the contrast."""

import dataclasses

import numpy as np
import torch

from ..common.errors import UserError, note
from ..common.limits import SMALLEST_CROP
from ..config import Config, PairedConfig
from ..images.image_set import ImageSet
from ..images.pixels import filled
from ..images.ranges import Domain, find_domain, range_arguments, share_units
from ..images.raster import Image
from ..images.tones import match_histograms, smoothed, trends_contradict, vertical_trend
from ..model.encoding import Encoder, Knots
from ..model.plain import local_mean
from ..model.units import USUAL_CONTRAST, Calibration, Units
from .survey import GRID, Survey

HEADROOM = 0.5  # a scene may be warmer or colder than any in training, by a quarter of the range
_LEAST_CONTRAST = 1e-5


def _stated_range(name: str, config: Config) -> tuple[float, float] | None:
    return config.range_a if name == "A" else config.range_b


def _range_flag(name: str) -> str:
    return f"--range-{name.lower()}"


def check_ranges(name: str, domain: Domain, train: ImageSet, held_out: ImageSet, config: Config, resumed: bool) -> None:
    """Refuses images that a domain does not hold."""
    remedy = f"train with {_range_flag(name)} {range_arguments(train.extents + held_out.extents)}"
    if resumed:
        remedy = "start a new run with another --out, and give this one as --init-from in place of --resume"
    outside = [extent for extent in train.extents if not domain.holds(extent)]
    # A stated range may cut off some frames on purpose.
    if _stated_range(name, config) and 2 * len(outside) < len(train):
        outside = [extent for extent in outside if extent.dtype != domain.dtype]
    own = {extent.page for extent in train.extents}
    for extent in outside[:1] + [extent for extent in held_out.extents if extent.page not in own]:
        domain.check(extent, remedy)


def crop_size(train: dict[str, ImageSet], config: Config) -> int:
    """Frames are never enlarged, since translation does not enlarge them. The crops shrink to fit instead."""
    typical = min(images.typical_side for images in train.values())
    size = min(config.size, max(typical // 4 * 4, SMALLEST_CROP, -(-max(config.windows) // 4) * 4))
    if size < config.size:
        note(f"the crops are {size} pixels a side, because many frames are smaller than --size {config.size}")
    return size


def _contradict(surveys: dict[str, Survey]) -> bool:
    return trends_contradict(*(np.array([*map(vertical_trend, each.pixels)]) for each in surveys.values()))


def _brighter_means_hotter(surveys: dict[str, Survey], config: Config, paired: bool) -> bool:
    if not config.assumes_polarity or config.source or config.tone_curve == "inverted":
        return config.assumes_polarity
    source, real = surveys["A"].pixels, surveys["B"].pixels
    if paired:
        pairs = np.stack([source, real]).reshape(2, len(source), -1)
        x, y = np.nan_to_num(pairs - _known_mean(pairs, 2)[..., None])
        correlations = (x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1) + 1e-30)
        return bool(np.median(correlations) > 0.5) or config.tone_curve != "auto"
    if _contradict(surveys):
        raise UserError(
            "the top of the frame is far darker in one set than in the other, as with a bright sky that is cold, so "
            "brighter does not seem to mean hotter. For photographs, add --source photograph. For black-hot infrared, "
            f"add {'--tone-curve inverted' if config.networks == 'plain' else '--no-keep-polarity'}. "
            "To train on them as renders all the same, add --source render"
        )
    return True


def _known_mean(values: Image, axis: int | tuple[int, ...]) -> Image:
    """Returns NaN without a warning where every value is missing."""
    with np.errstate(invalid="ignore"):
        means: Image = np.nansum(values, axis, dtype=float) / np.isfinite(values).sum(axis)
    return means


def _in_network_units(pixels: Image, domain: Domain) -> Image:
    return Encoder(domain).view(torch.from_numpy(pixels)).numpy()


def _tone_curve(kind: str, domains: dict[str, Domain], surveys: dict[str, Survey]) -> Knots:
    a, b = domains["A"], domains["B"]
    if kind == "identity":
        return (-1.0, (a.low - b.middle) / b.radius), (1.0, (a.high - b.middle) / b.radius)
    source, real = (_in_network_units(surveys[name].pixels, domains[name]) for name in "AB")
    if kind == "linear" or not (np.nanstd(source) > 1e-6 and np.nanstd(real) > 1e-6):
        return ()
    sign = -1 if kind == "inverted" else 1
    curve = match_histograms(sign * source, real)
    if len(curve[0]) < 2:
        return ()
    # Two sets also differ by the chance of which scenes they show. Wiggles on that scale would distort contrasts.
    chance = sum(np.nanvar(_known_mean(pixels, (1, 2))) / np.nanvar(pixels) / len(pixels) for pixels in (source, real))
    inputs, outputs = smoothed(curve, bandwidth=10 * float(np.sqrt(chance) * np.nanstd(source)))
    return tuple(sorted(zip((sign * inputs).tolist(), outputs.tolist(), strict=True)))


def _contrast(crops: torch.Tensor, domain: Domain) -> float:
    """Returns about the deviation of a typical crop from its local mean."""
    crops = crops[:: max(1, crops.numel() // 2**21)]
    x = Encoder(domain).view(filled(crops))
    deviations = (x - local_mean(x)).masked_fill(crops.isnan(), torch.nan).square().nanmean((1, 2, 3)).sqrt()
    varied = deviations[deviations > _LEAST_CONTRAST]
    return 1.5 * float(varied.median()) if len(varied) else USUAL_CONTRAST


def _profile(pixels: Image, domain: Domain, degree: int) -> list[float]:
    rows = _known_mean(_in_network_units(pixels, domain), (0, 2))
    heights, known = 1 - (2 * np.arange(GRID) + 1) / GRID, np.isfinite(rows)
    return list(np.polyfit(heights[known], rows[known], min(degree, int(known.sum()) - 1)).tolist())


def _calibrated(
    domains: dict[str, Domain], surveys: dict[str, Survey], config: Config, paired: bool, heights: bool
) -> tuple[dict[str, Domain], Calibration]:
    """Chooses what the generators start from. Returns the domains as they need them, and their calibration."""
    if config.networks == "paper":
        if not paired:
            _brighter_means_hotter(surveys, config, paired)
        return domains, Calibration("nothing", {name: _contrast(surveys[name].crops, domains[name]) for name in "AB"})
    follows = _brighter_means_hotter(surveys, config, paired)
    kind = config.tone_curve
    if kind == "auto":
        kind = "identity" if share_units(*domains.values()) else "match"
    found = [name for name in "AB" if not _stated_range(name, config) and domains[name].dtype != "uint8"]
    ends = {"low": min(d.low for d in domains.values()), "high": max(d.high for d in domains.values())}
    shared = ends if follows and kind == "identity" else {}
    domains = domains | {name: dataclasses.replace(domains[name], headroom=HEADROOM, **shared) for name in found}  # type: ignore[arg-type]
    contrasts = {name: _contrast(surveys[name].crops, domains[name]) for name in "AB"}
    if follows:  # through its tone curve, a render has the contrast of infrared
        return domains, Calibration("input", dict.fromkeys("AB", contrasts["B"]), _tone_curve(kind, domains, surveys))
    profiles = {name: _profile(surveys[name].pixels, domains[name], 5 * heights) for name in "AB"}
    # The cycle is as good with either sign of the detail. Left to chance, some seeds would keep the sky bright.
    gain = (-0.5 if _contradict(surveys) else 0.5) if config.source == "photograph" and not paired else 0.0
    return domains, Calibration("profile", contrasts, (), profiles, gain)


def find_units(
    train: dict[str, ImageSet], surveys: dict[str, Survey], config: Config, classes: dict[str, int]
) -> Units:
    """Returns the units of a new run."""
    paired = isinstance(config, PairedConfig)
    heights = config.heights if isinstance(config, PairedConfig) else config.source == "photograph"
    domains = {name: find_domain(train[name].extents, _stated_range(name, config), _range_flag(name)) for name in "AB"}
    domains, calibration = _calibrated(domains, surveys, config, paired, heights)
    return Units(domains, config.reading, calibration, surveys["A"].crops.shape[-1], classes, heights)
