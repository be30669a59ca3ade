"""Says in a short table where a generated set agrees with the real one, and what to try where it does not."""

import math
import textwrap
from typing import NamedTuple

import numpy as np

from ..images.tones import bulk, lands_on, trends_contradict
from .bootstrap import FEWEST_IMAGES, Estimate, means
from .measures import DISTANCES
from .results import BASELINE, REAL, SOURCE, Evaluation, MeasuredSet

_TONE, _SHARPNESS, _SENSOR, _TEXTURE, _TARGETS = (
    "Units and tone",
    "Sharpness",
    "Noise and stripes",
    "Texture",
    "Small targets",
)
_TRAIN_ON = "Train the default preset for more --steps"
# Each fault's row, and its likely cause and what to try. The gravest come first.
FAULTS = {
    "blank": (_TONE, "Frames are blank. Look at the sources, and at the decisions in the run's config.json."),
    "units": (_TONE, "The sets seem to be in different units, such as degrees and kelvin. Export both alike."),
    "copy": (_TEXTURE, "It is a copy of the source. Check that --generated names the translations."),
    "negative": (_TONE, "Frames are negatives, with hot and cold swapped. Check --source and --tone-curve."),
    "scrambled": (_TEXTURE, "It is scrambled: the source's edges are not in it. Check the names, or train again."),
    "flattened": (_TONE, "Its level is flattened, so warm and cold scenes look alike. Train the default preset."),
    "sky": (_TONE, "The top of its frames, such as the sky, has the wrong level. Try --source photograph."),
    "tone": (_TONE, "Its levels are off. If the sets show the same weather and scenes, state --calibration."),
    "blurred": (_SHARPNESS, f"It is blurred, or lacks fine detail. {_TRAIN_ON}, or raise --spectrum-weight."),
    "noisy": (_SHARPNESS, f"It is too sharp or too noisy. {_TRAIN_ON}, or translate with a lower --noise."),
    "sensor": (_SENSOR, f"Its noise is not this camera's. {_TRAIN_ON}, on frames of this camera alone."),
    "texture": (
        _TEXTURE,
        "Its surfaces look unlike real ones. More detail in the source helps most, and then --steps.",
    ),
    "targets": (_TARGETS, f"Targets lose or gain contrast. {_TRAIN_ON}, or raise --direct-ssim-weight."),
}
_SENSOR_MEASURES = "noise", "column_striping", "row_striping"
_FAR_IN_DB, _TOLD_APART = 3.0, 0.75
_ZERO, _UNKNOWN = Estimate(0, 0, 0), Estimate(math.nan, math.nan, math.nan)


class Row(NamedTuple):
    """One aspect of a generated set."""

    aspect: str
    ours: str
    real: str
    agree: str  # "yes", "no" or "cannot tell"
    advice: str


class Verdict(NamedTuple):
    """`str(verdict)` gives its table."""

    rows: list[Row]
    sentences: list[str]  # what to bear in mind, and then each fault's advice
    faults: list[str]  # of FAULTS
    against: dict[str, str]  # for the source and the baseline: "nearer", "further", "mixed" or "cannot tell"

    def __str__(self) -> str:
        table = [("", "Ours", "Real", "Agree"), *(row[:4] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["   ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        return "\n".join(
            lines + [textwrap.fill(text, 110, initial_indent="- ", subsequent_indent="  ") for text in self.sentences]
        )


def _of(measured: MeasuredSet | None, name: str) -> Estimate:
    return measured.metrics.get(name, _UNKNOWN) if measured else _UNKNOWN


def _chance(real: MeasuredSet) -> Estimate:
    """Returns the classifier's accuracy on real against real, or that of guessing if the set is too small to halve."""
    return real.metrics.get("detector_accuracy", Estimate(0.5, 0.5, 0.5))


def _against(ours: MeasuredSet, theirs: MeasuredSet, names: list[str]) -> str:
    pairs = [(_of(ours, name), _of(theirs, name)) for name in names if name != "psnr"]
    if "psnr" in names and "psnr" in ours.columns:  # images differ far more than models do, so it goes image by image
        by_name = dict(zip(theirs.images.names, theirs.columns["psnr"], strict=True))
        own = ours.columns.get("psnr_without_noise", ours.columns["psnr"])
        leads = own - np.array([by_name.get(name, np.nan) for name in ours.images.names])
        pairs.append((_ZERO, means({"lead": leads}).get("lead", _ZERO)))
    nearer, further = any(a.is_clearly_below(b) for a, b in pairs), any(b.is_clearly_below(a) for a, b in pairs)
    return ["cannot tell", "nearer", "further", "mixed"][nearer + 2 * further]


def _level_spread(measured: MeasuredSet) -> float:
    """Returns how much the frames' levels differ, against the contrast within a frame."""
    return float(np.nanstd(measured.columns["brightness"])) / max(measured.metrics["contrast"].value, 1e-12)


def _targets(evaluation: Evaluation, ours: MeasuredSet) -> tuple[str, str, bool]:
    """Returns the targets' contrast, what it should be, and whether it is off. The best evidence at hand decides."""
    if kept := [probe["kept"] for probe in evaluation.probes]:
        return f"{min(kept):.2f} to {max(kept):.2f} of a probe's peak", "1", min(kept) < 0.8 or max(kept) > 1.25
    if not math.isnan((share := _of(ours, "targets_against_truth")).value):
        return f"{share.value:.2f} of the true contrast", "1", share.high < 0.8 or share.low > 1.25
    own, blurred = _of(ours, "target_contrast"), _of(evaluation.sets.get(BASELINE), "target_contrast")
    is_off = (
        evaluation.assumes_polarity
        and blurred.low > 0
        and (own.high < 0.6 * blurred.value or own.low > 1.7 * blurred.value)
    )
    return f"a contrast of {own.value:.3g}", f"about {blurred.value:.3g}", is_off


def _faults(evaluation: Evaluation, ours: MeasuredSet, bulks: list[np.ndarray]) -> list[str]:
    real, source = evaluation.sets[REAL], evaluation.sets.get(SOURCE)

    def differs(name: str) -> bool:
        a, b = sorted([_of(ours, name), _of(real, name)])
        return a.is_clearly_below(b) and b.value > max(1.5 * a.value, a.value + _of(real, "noise").value / 3)

    blank, excess = _of(ours, "blank_share").value, _of(ours, "high_band_excess")
    accuracy, distance = _of(ours, "detector_accuracy"), _of(ours, "histogram_distance")
    trends = [values[np.isfinite(values)] for values in (each.columns["vertical_trend"] for each in (ours, real))]
    spread = min(map(_level_spread, (source, real))) if source and evaluation.assumes_polarity else 0
    found = {
        "blank": blank > 0.01 + max(_of(real, "blank_share").value, np.nan_to_num(_of(source, "blank_share").value)),
        "units": bool(np.all(abs(abs(bulks[0] - bulks[1]) - 273.15) < 27) and ours.images.domain.dtype == "float32")
        or (distance.low > np.ptp(bulks[1]) and not lands_on(*bulks))
        or np.ptp(bulks[0]) < np.ptp(bulks[1]) / 6,
        "copy": _of(ours, "source_ssim").value > 0.99 and _of(ours, "correlation").value > 0.999,
        "negative": _of(ours, "truth_correlation").value < -0.5 or _of(ours, "inverted_share").value > 0.2,
        "scrambled": _of(ours, "edge_agreement").value < 0.1,
        "flattened": len(ours.images) >= 4 and spread > 0.1 and _level_spread(ours) < 0.4 * spread,
        "sky": trends_contradict(*trends),
        "tone": _of(real, "histogram_distance").is_clearly_below(distance) and distance.low > 0.12 * np.ptp(bulks[1]),
        "blurred": excess.high < -_FAR_IN_DB,
        "noisy": excess.low > _FAR_IN_DB,
        "sensor": any(map(differs, _SENSOR_MEASURES)),
        "texture": _chance(real).is_clearly_below(accuracy) and accuracy.low > _TOLD_APART,
        "targets": _targets(evaluation, ours)[2],
    }
    if found["scrambled"]:  # then a frame's sign is chance
        found["negative"] = False
    if blank > 0.5 or found["units"]:  # then the other measures mean nothing
        return ["blank" if blank > 0.5 else "units"]
    return [name for name, is_found in found.items() if is_found]


def _cautions(evaluation: Evaluation, measured: MeasuredSet) -> list[str]:
    sentences, source = [], evaluation.sets.get(SOURCE)
    if source and len(measured.images) < len(source.images):
        sentences.append(f"Only {len(measured.images)} of the {len(source.images)} source images have an output.")
    ours, theirs = measured.images.typical_side, evaluation.sets[REAL].images.typical_side
    if not 2 / 3 < ours / theirs < 3 / 2:
        sentences.append(
            f"Its images' shorter side is {ours} pixels and the real ones' is {theirs}: if the model was trained with "
            f"--resize, these figures are wrong until you add --resize {ours} here too."
        )
    return sentences


def verdict_on(evaluation: Evaluation, name: str = "generated") -> Verdict:
    """Judges the generated set of this name against the real one, the untouched source and the baseline."""
    sets, ours, real = evaluation.sets, evaluation.sets[name], evaluation.sets[REAL]
    if "brightness" not in ours.metrics:
        return Verdict([], ["Every pixel of it is missing."], ["blank"], dict.fromkeys((SOURCE, BASELINE), "further"))
    bulks = [evaluation.to_files_units(bulk(each.pixels)) for each in (ours, real)]
    cells = {
        _TONE: ["{:.5g} to {:.5g}".format(*ends[0]) for ends in bulks],
        _SHARPNESS: [f"{_of(ours, 'high_band_excess').value:+.1f} dB of fine detail", "0 dB"],
        _SENSOR: [", ".join(f"{_of(each, key).value:.3g}" for key in _SENSOR_MEASURES) for each in (ours, real)],
        _TEXTURE: [f"{each.value:.0%} told from real" for each in (_of(ours, "detector_accuracy"), _chance(real))],
        _TARGETS: [*_targets(evaluation, ours)[:2]],
    }
    faults, rows = _faults(evaluation, ours, bulks), []
    is_unclear = min(len(ours.images), len(real.images)) < FEWEST_IMAGES or faults == ["units"]
    for aspect, (own, wanted) in cells.items():
        advice = " ".join(FAULTS[fault][1] for fault in faults if FAULTS[fault][0] == aspect)
        own, wanted = ("" if "nan" in cell else cell for cell in (own, wanted))
        rows.append(
            Row(
                aspect,
                own,
                wanted,
                "no" if advice else "cannot tell" if is_unclear or not (own and wanted) else "yes",
                advice,
            )
        )
    # A baseline that was fitted on the very images that judge it has their spectrum and their tone.
    compared = {
        SOURCE: [*DISTANCES, "psnr"],
        BASELINE: [*DISTANCES, "psnr"] if evaluation.settings["train"] else [DISTANCES[0]],
    }
    against = {key: _against(ours, sets[key], names) for key, names in compared.items() if key in sets}
    return Verdict(rows, _cautions(evaluation, ours) + [FAULTS[fault][1] for fault in faults], faults, against)
