"""Opens the sets, measures them, and compares each with the real one."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import UserError
from ..config import Reading
from ..images.folders import find_layout
from ..images.image_set import Images, ImageSet, open_set
from ..images.ranges import Domain, find_domain, range_arguments
from ..images.reader import Reader
from ..images.screening import check_pixels
from ..images.tones import are_same_temperatures, trends_contradict
from . import baseline
from .bootstrap import Estimates, bootstrap, mean_of, means
from .detector import detector_accuracy
from .embedding import neighbour_accuracy, principal_components, some_of
from .measuring import measure_set
from .results import BASELINE, REAL, SOURCE, YARDSTICKS, Evaluation, MeasuredSet
from .spectrum import Values, common_spectra, compare_spectra, fit_line

_MOST_DRAWN = 1000  # images in a bootstrap of pixels
_INPUTS_OF_RATIOS = "source_target_contrast", "true_target_contrast"


def _ratios(measured: MeasuredSet) -> Estimates:
    """Returns the shares of the targets' contrast in the source, and in the true image, that are kept."""
    estimates: Estimates = {}
    for name, column in zip(("targets_kept", "targets_against_truth"), _INPUTS_OF_RATIOS, strict=True):
        if column in measured.columns:
            rows = np.column_stack([measured.columns["target_contrast"], measured.columns[column]])
            rows = rows[np.isfinite(rows).all(1)]
            if len(rows) and mean_of(rows[:, 1]).low > 0:  # what is bright in a photograph need not be hot at all
                ratio = bootstrap(lambda drawn: {"ratio": drawn[:, 0].mean() / max(drawn[:, 1].mean(), 1e-30)}, rows)
                estimates[name] = ratio["ratio"]
    return estimates


def _level_slope(measured: MeasuredSet, source: MeasuredSet) -> Estimates:
    """Returns the rise of the output's level for a rise of 1 in the input's, each in its files' units."""
    x = source.levels[measured.partners[SOURCE]] * source.images.domain.radius
    y = measured.levels * measured.images.domain.radius

    def slope(rows: Values) -> dict[str, float]:
        inputs, outputs = rows[:, 0] - rows[:, 0].mean(), rows[:, 1] - rows[:, 1].mean()
        return {"level_slope": (inputs * outputs).mean() / inputs.var()} if inputs.any() else {}

    return bootstrap(slope, some_of(np.stack([x, y], 1).astype(float), _MOST_DRAWN))


def _describe(measured: MeasuredSet, source: MeasuredSet | None) -> Estimates:
    def line(spectra: Values) -> dict[str, float]:
        return dict(zip(("slope", "departure_from_line"), fit_line(spectra.mean(0)), strict=True))

    spectra = measured.spectra[measured.has_spectrum]
    estimates = means({name: values for name, values in measured.columns.items() if name not in _INPUTS_OF_RATIOS})
    estimates |= _ratios(measured) | (bootstrap(line, spectra) if len(spectra) else {})
    return estimates | (_level_slope(measured, source) if source and SOURCE in measured.partners else {})


def _histogram_distance(pixels: Values, real: Values, span: float) -> Estimates:
    """Returns the mean distance by which one set's pixels must move to give the other's histogram."""
    sides = [rows[np.isfinite(rows[:, 0])] for rows in (pixels, real)]
    if not min(map(len, sides)):
        return {}
    edges = np.quantile(np.concatenate(sides), np.linspace(0, 1, 129))

    def areas(rows: Values) -> Values:
        """Returns the area under each image's cumulative histogram between each two edges."""
        return np.diff([np.maximum(edges[:, None] - row, 0).mean(1) for row in rows])

    def distance(ours: Values, theirs: Values) -> dict[str, float]:
        return {"histogram_distance": span * float(abs(ours.mean(0) - theirs.mean(0)).sum())}

    return bootstrap(distance, *map(areas, sides))


def _distances(measured: MeasuredSet, real: MeasuredSet, feature_count: int) -> Estimates:
    def sides(rows: Any, real_rows: Any) -> tuple[Any, Any]:
        if measured is not real:
            return rows, real_rows
        order = np.random.default_rng(0).permutation(len(rows))
        halves = [np.sort(half) for half in (order[: len(rows) // 2], order[len(rows) // 2 :])]
        first, second = ([rows[i] for i in half] if isinstance(rows, list) else rows[half] for half in halves)
        return first, second

    estimates: Estimates = {}
    spectra = sides(measured.spectra[measured.has_spectrum], real.spectra[real.has_spectrum])
    if min(map(len, spectra)) > 0:
        estimates |= bootstrap(lambda ours, theirs: compare_spectra(ours.mean(0), theirs.mean(0)), *spectra)
    ours, theirs = (some_of(rows, _MOST_DRAWN) for rows in sides(measured.pixels, real.pixels))
    estimates |= _histogram_distance(ours, theirs, 2 * real.images.domain.radius)
    if accuracy := detector_accuracy(*sides(measured.patches, real.patches)):
        estimates["detector_accuracy"] = accuracy
    points = sides(measured.points, real.points)
    if REAL in measured.partners:  # an image's nearest neighbour would be its own partner
        points = measured.points[::2], real.points[measured.partners[REAL][1::2]]
    if min(map(len, points)) > 1:
        estimates["neighbour_accuracy"] = neighbour_accuracy(*points)
    if measured.features is not None and real.features is not None:
        from .features import feature_distances

        estimates |= feature_distances(
            *(some_of(rows, feature_count) for rows in sides(measured.features, real.features))
        )
    return estimates


def _on_scale(images: ImageSet, scale: Domain, stated: bool) -> ImageSet:
    """Puts a set on the scale of another, and refuses it if it is in other units."""
    for extent in images.extents:
        if extent.dtype != scale.dtype and not (extent.missing and extent.dtype == "float32"):
            scale.check(extent, "")
    # A poor model may miss the range, but not by several times its width.
    far = [e for e in images.extents if e.is_varied and abs(e.median - scale.middle) > 5 * scale.radius]
    if 2 * len(far) > len(images) and not stated:
        both = [*images.extents, far[0]._replace(low=scale.low, high=scale.high)]
        raise UserError(
            f"{far[0]} is not in the units of the real images ({scale}): export both sets alike or, "
            f"if they do share one scale, state it with --range {range_arguments(both)}"
        )
    return images.on(scale)


def _baseline(opened: dict[str, ImageSet], train: str | Path | None, readers: dict[str, Reader]) -> ImageSet:
    fitted = {"A": opened[SOURCE], "B": opened[REAL]}
    if train is not None:
        for name, images in fitted.items():
            found = open_set(find_layout(Path(train)).train[name], readers[name], most=baseline.MOST_FITTED)
            fitted[name] = _on_scale(found, images.domain, stated=True)
    return baseline.baseline_set(BASELINE, opened[SOURCE], *fitted.values())


def _allows_polarity(sets: dict[str, MeasuredSet]) -> bool:
    if SOURCE not in sets:
        return False
    if with_truth := sets[SOURCE].metrics.get("truth_correlation"):
        return with_truth.value > 0.5
    trends = [sets[name].columns["vertical_trend"] for name in (SOURCE, REAL)]
    return not trends_contradict(*(values[np.isfinite(values)] for values in trends))


def evaluate(
    real: Images,
    generated: Images | Mapping[str, Images],
    source: Images | None = None,
    *,
    paired: bool = False,
    train: str | Path | None = None,
    features: str | None = None,
    intensity_range: tuple[float, float] | None = None,
    **reading: Any,
) -> Evaluation:
    """Compares generated images with real ones. Each set is a folder, or a sequence of (H, W) arrays.

    Args:
        real: Real infrared images.
        generated: One set in the real images' units, or several by name.
        source: The images that were translated, matched with the generated ones by file name or by position.
        paired: Whether `real` holds each generated image's true partner, matched in the same way.
        train: The data folder of the training. The baseline is fitted on it, and otherwise on `source` and `real`.
        features: The hub name or the folder of DINOv2-small, for two further distances.
        intensity_range: The lowest and the highest infrared value. By default they are found.
        reading: How the files were read in training, such as `resize`, `raw_counts` or `nodata_b`.
    """
    named = generated if isinstance(generated, Mapping) else {"generated": generated}
    if taken := set(YARDSTICKS) & set(named):
        raise UserError(f"a generated set cannot be named {taken.pop()!r}")
    if intensity_range and not -np.inf < intensity_range[0] < intensity_range[1] < np.inf:
        raise UserError(f"--range must be a low and then a higher value, but is {intensity_range}")
    if train is not None and source is None:
        raise UserError("--train is for the baseline, which also needs --source")
    if features:
        from .features import FeatureExtractor

        extract = FeatureExtractor(features)

    rules = Reading(**reading)
    readers = {name: Reader(name == "B", False, rules) for name in "AB"}
    opened = {REAL: open_set(real, readers["B"], REAL)}
    check_pixels(opened[REAL].extents, readers["B"], intensity_range)
    if source is not None:
        opened[SOURCE] = open_set(source, readers["A"], SOURCE)
        opened[SOURCE] = opened[SOURCE].on(find_domain(opened[SOURCE].extents, None, None))
    opened[REAL] = opened[REAL].on(find_domain(opened[REAL].extents, intensity_range, "--range"))
    scale = opened[REAL].domain
    as_written = Reader(True, False, Reading(rules.resize, rules.false_colour_to_grey))
    made = {
        name: _on_scale(open_set(images, as_written, name), scale, bool(intensity_range))
        for name, images in named.items()
    }
    others = [SOURCE] * (source is not None) + [REAL] * paired
    partners = {
        name: {other: images.partners_in(opened[other]) for other in others if name not in (REAL, other)}
        for name, images in (opened | made).items()
    }
    if source is not None:
        opened[BASELINE] = _baseline(opened, train, readers)
        partners[BASELINE] = {other: opened[BASELINE].partners_in(opened[other]) for other in others}
        ours, theirs = (baseline.sampled_pixels(opened[name].thinned(50)) for name in (SOURCE, REAL))
        if are_same_temperatures(ours, theirs, [opened[SOURCE].domain.dtype, scale.dtype]):
            opened[SOURCE] = opened[SOURCE].on(scale)

    sets = {
        name: measure_set(images, opened, partners[name], 2 * scale.radius) for name, images in (opened | made).items()
    }
    components = principal_components([measured.points for measured in sets.values()])
    spectra = common_spectra([measured.spectra for measured in sets.values()])
    for measured, points, rows in zip(sets.values(), components, spectra, strict=True):
        measured.points, measured.spectra = points, rows
        measured.features = extract(measured.images) if features else None
    # The Fréchet distance grows as sets shrink, so all of its sets have one size.
    feature_count = min(
        len(m.features) // (1 + (m is sets[REAL])) if m.features is not None else 0 for m in sets.values()
    )
    for measured in sets.values():
        measured.metrics = _describe(measured, sets.get(SOURCE)) | _distances(measured, sets[REAL], feature_count)

    assumes_polarity = _allows_polarity(sets)
    for measured in () if assumes_polarity else sets.values():
        measured.metrics.pop("inverted_share", None)
        measured.columns.pop("inverted_share", None)
    places = {REAL: real, SOURCE: source, **named}
    settings = {
        "folders": {name: str(place) for name, place in places.items() if isinstance(place, (str, Path))},
        "paired": paired,
        "train": train and str(train),
        "features": features,
        "range": intensity_range,
        **dataclasses.asdict(rules),
    }
    return Evaluation(sets, settings, assumes_polarity)
