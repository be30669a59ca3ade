"""Finds a run's units from its training images: ranges, the size of its crops, the tone curve and the contrast."""

import dataclasses
from typing import Any

import numpy as np
import torch

from ..common.errors import UserError
from ..common.limits import SMALLEST_CROP
from ..config import Config, PairedConfig
from ..images.image_set import ImageSet
from ..images.pixels import filled
from ..images.ranges import Domain, find_domain, range_arguments
from ..images.raster import Image
from ..images.tones import bulk, lands_on, trends_contradict, vertical_trend
from ..model.encoding import Encoder
from ..model.plain import local_mean
from ..model.units import USUAL_CONTRAST, Calibration, Units
from .survey import GRID, Survey
from .tone_curve import in_network_units, keeps_values, known_mean, tone_curve

HEADROOM = 0.5  # a scene may be warmer or colder than any in training, by a quarter of the range
_LEAST_CONTRAST = 1e-5


def _range_flag(name: str) -> str:
    return f"--range-{name.lower()}"


def check_ranges(name: str, domain: Domain, train: ImageSet, held_out: ImageSet, config: Config, resumed: bool) -> None:
    """Refuses images that a domain does not hold."""
    remedy = f"train with {_range_flag(name)} {range_arguments(train.extents + held_out.extents)}"
    if resumed:
        remedy = "start a new run with another --out, and give this one as --init-from in place of --resume"
    outside = [extent for extent in train.extents if not domain.holds(extent)]
    # A stated range may cut off some frames on purpose.
    if config.stated_range(name) and 2 * len(outside) < len(train):
        outside = [extent for extent in outside if extent.dtype != domain.dtype]
    own = {extent.page for extent in train.extents}
    for extent in outside[:1] + [extent for extent in held_out.extents if extent.page not in own]:
        domain.check(extent, remedy)


def crop_size(train: dict[str, ImageSet], config: Config) -> int:
    """Frames are never enlarged, since translation does not enlarge them. The crops shrink to fit instead."""
    typical = min(images.typical_side for images in train.values())
    return min(config.size, max(typical // 4 * 4, SMALLEST_CROP, -(-max(config.windows) // 4) * 4))


def _contradict(surveys: dict[str, Survey]) -> bool:
    return trends_contradict(*(np.array([*map(vertical_trend, each.pixels)]) for each in surveys.values()))


def _brighter_means_hotter(surveys: dict[str, Survey], config: Config, paired: bool) -> bool:
    if not config.assumes_polarity or config.source or config.tone_curve == "inverted" or config.calibration:
        return config.assumes_polarity
    source, real = surveys["A"].pixels, surveys["B"].pixels
    if paired:
        pairs = np.stack([source, real]).reshape(2, len(source), -1)
        x, y = np.nan_to_num(pairs - known_mean(pairs, 2)[..., None])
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


def _contrast(crops: torch.Tensor, domain: Domain) -> float:
    """Returns about the deviation of a typical crop from its local mean."""
    crops = crops[:: max(1, crops.numel() // 2**21)]
    x = Encoder(domain).view(filled(crops))
    deviations = (x - local_mean(x)).masked_fill(crops.isnan(), torch.nan).square().nanmean((1, 2, 3)).sqrt()
    varied = deviations[deviations > _LEAST_CONTRAST]
    return 1.5 * float(varied.median()) if len(varied) else USUAL_CONTRAST


def _profile(pixels: Image, domain: Domain, degree: int) -> list[float]:
    rows = known_mean(in_network_units(pixels, domain), (0, 2))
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
    pixels = [surveys[name].pixels for name in "AB"]
    found = [name for name in "AB" if not config.stated_range(name) and domains[name].dtype != "uint8"]
    ends = {"low": min(d.low for d in domains.values()), "high": max(d.high for d in domains.values())}
    shared: Any = ends if follows and keeps_values(config, [*domains.values()], pixels) else {}
    domains = domains | {name: dataclasses.replace(domains[name], headroom=HEADROOM, **shared) for name in found}
    contrasts = {name: _contrast(surveys[name].crops, domains[name]) for name in "AB"}
    if follows:  # through its tone curve, a render has the contrast of infrared
        curve, reason = tone_curve(config, [*domains.values()], pixels)
        return domains, Calibration("input", dict.fromkeys("AB", contrasts["B"]), curve, reason=reason)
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
    domains = {name: find_domain(train[name].extents, config.stated_range(name), _range_flag(name)) for name in "AB"}
    domains, calibration = _calibrated(domains, surveys, config, paired, heights)
    units = Units(domains, config.reading, calibration, surveys["A"].crops.shape[-1], classes, heights)
    ours, theirs = np.array(units.toned(bulk(surveys["A"].pixels).tolist())), bulk(surveys["B"].pixels)
    if calibration.start == "input" and not lands_on(ours, theirs):
        raise UserError(
            f"the tone curve ({calibration.reason}) puts the bulk of the source at {ours.min():g} to {ours.max():g}, "
            f"but that of the infrared images is at {theirs.min():g} to {theirs.max():g}. Check --calibration, "
            "--tone-curve and the ranges, or add --tone-curve match if the sets show the same kind of scene"
        )
    return units
