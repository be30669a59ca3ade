"""Finds a run's units from its training images: ranges, the size of its crops, the tone curve and the contrast."""

import dataclasses
import statistics

import numpy as np
import torch

from ..common.errors import UserError, note
from ..common.limits import SMALLEST_CROP
from ..config import Config
from ..images.pixels import filled
from ..images.ranges import Domain, find_domain, range_arguments, share_units
from ..images.raster import Image
from ..images.tones import match_histograms, smoothed, trends_contradict, vertical_trend
from ..model.encoding import Encoder, Knots, Units
from ..model.plain import local_mean
from .frames import Frames
from .survey import GRID, Survey, survey

HEADROOM = 0.5  # a scene may be warmer or colder than any in training, by a quarter of the range
_LEAST_CONTRAST = 1e-5


def _stated_range(name: str, config: Config) -> tuple[float, float] | None:
    return config.range_a if name == "A" else config.range_b


def _range_flag(name: str) -> str:
    return f"--range-{name.lower()}"


def _check_ranges(name: str, domain: Domain, train: Frames, held_out: Frames, config: Config, resumed: bool) -> None:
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


def _crop_size(train: dict[str, Frames], config: Config) -> int:
    """Frames are never enlarged, since translation does not enlarge them. The crops shrink to fit instead."""
    typical = min(statistics.median_low(frames.shorter_sides) for frames in train.values())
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
    return Encoder(domain).encode(torch.from_numpy(pixels)).numpy()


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
    x = Encoder(domain).encode(filled(crops))
    deviations = (x - local_mean(x)).masked_fill(crops.isnan(), torch.nan).square().nanmean((1, 2, 3)).sqrt()
    varied = deviations[deviations > _LEAST_CONTRAST]
    return 1.5 * float(varied.median()) if len(varied) else 0.15


def _profile(pixels: Image, domain: Domain, degree: int) -> tuple[float, ...]:
    rows = _known_mean(_in_network_units(pixels, domain), (0, 2))
    heights, known = 1 - (2 * np.arange(GRID) + 1) / GRID, np.isfinite(rows)
    return tuple(np.polyfit(heights[known], rows[known], min(degree, known.sum() - 1)).tolist())


def _new_units(base: Units, surveys: dict[str, Survey], config: Config, paired: bool) -> Units:
    domains = base.domains
    follows = (paired and config.networks == "paper") or _brighter_means_hotter(surveys, config, paired)
    if config.networks == "paper":
        return base
    kind = config.tone_curve
    if kind == "auto":
        kind = "identity" if share_units(*domains.values()) else "match"
    found = [name for name in "AB" if not _stated_range(name, config) and domains[name].dtype != "uint8"]
    ends = {"low": min(d.low for d in domains.values()), "high": max(d.high for d in domains.values())}
    shared = ends if follows and kind == "identity" else {}
    domains = domains | {name: dataclasses.replace(domains[name], headroom=HEADROOM, **shared) for name in found}  # type: ignore[arg-type]
    units = dataclasses.replace(base, domains=domains, dithers=follows)
    if follows:
        return dataclasses.replace(units, tone_curve=_tone_curve(kind, domains, surveys))
    profiles = {name: _profile(surveys[name].pixels, domains[name], 5 * units.heights) for name in "AB"}
    # The cycle is as good with either sign of the detail. Left to chance, some seeds would keep the sky bright.
    gain = (-0.5 if _contradict(surveys) else 0.5) if config.source == "photograph" and not paired else 0.0
    return dataclasses.replace(units, profiles=profiles, detail_gain=gain)


def calibrate(
    train: dict[str, Frames],
    held_out: dict[str, Frames],
    config: Config,
    stored: Units | None,
    *,
    paired: bool,
    heights: bool,
    classes: dict[str, int],
) -> tuple[Units, dict[str, Survey]]:
    """Returns a run's units, which a resumed run has `stored`, and a survey of each domain.

    It refuses images that those units do not hold. If the frames are `paired`, the two domains are in the same order.
    """
    units = stored
    if units is None:
        domains = {
            name: find_domain(train[name].extents, _stated_range(name, config), _range_flag(name)) for name in "AB"
        }
        units = Units(domains, _crop_size(train, config), config.resize, config.false_colour_to_grey, classes, heights)
    assert units.crop
    surveys = {name: survey(frames, units.crop) for name, frames in train.items()}
    if stored is None:
        units = _new_units(units, surveys, config, paired)
    for name in "AB":
        _check_ranges(name, units.domains[name], train[name], held_out[name], config, resumed=stored is not None)
    if not units.contrasts:
        # Through its tone curve, a render has the contrast of infrared.
        like = dict.fromkeys("AB", "B") if units.dithers else {"A": "A", "B": "B"}
        found = {name: _contrast(surveys[name].crops, units.domains[name]) for name in set(like.values())}
        units = dataclasses.replace(units, contrasts={name: found[like[name]] for name in "AB"})
    return units, surveys
