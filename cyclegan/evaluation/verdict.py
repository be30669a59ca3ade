"""Says in plain sentences how good a generated set is, and what is wrong with it."""

from typing import NamedTuple

import numpy as np

from ..images.tones import trends_contradict
from .bootstrap import Estimate, Estimates, means
from .results import BASELINE, REAL, SOURCE, Evaluation, MeasuredSet

# The measures on which sets are compared, as a sentence names them. More is better only for PSNR.
COMPARED = {
    "detector_accuracy": "texture",
    "spectrum_distance": "spectrum",
    "histogram_distance": "tone",
    "psnr": "PSNR",
}
_FAR_IN_DB = 3.0
_ZERO = Estimate(0, 0, 0)


class Verdict(NamedTuple):
    """`str(verdict)` gives its sentences."""

    sentences: list[str]
    faults: list[str]  # of "blank", "copy", "negative", "scrambled", "flattened", "sky", "blurred" and "noisy"
    against: dict[str, str]  # for the source and the baseline: "nearer", "further", "mixed" or "cannot tell"

    def __str__(self) -> str:
        return " ".join(self.sentences)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _psnr_lead(ours: MeasuredSet, theirs: MeasuredSet) -> Estimate:
    """Images differ far more than models do, so the difference is taken image by image."""
    by_name = dict(zip(theirs.images.names, theirs.columns["psnr"], strict=True))
    leads = ours.columns["psnr"] - np.array([by_name.get(name, np.nan) for name in ours.images.names])
    return means({"lead": leads}).get("lead", _ZERO)


def _compare(ours: MeasuredSet, theirs: MeasuredSet, names: list[str], title: str) -> tuple[str, str]:
    """Returns the outcome against a yardstick, and the sentence that says it."""
    nearer, further, unclear = list[str](), list[str](), list[str]()
    for name in (name for name in names if name in ours.metrics and name in theirs.metrics):
        a, b = (_ZERO, _psnr_lead(ours, theirs)) if name == "psnr" else (ours.metrics[name], theirs.metrics[name])
        (nearer if a.is_clearly_below(b) else further if b.is_clearly_below(a) else unclear).append(COMPARED[name])
    if not nearer and not further:
        return "cannot tell", f"We cannot tell whether it is nearer to real than {title}."
    rest = f"; in {_listed(unclear)} we cannot tell." if unclear else "."
    if nearer and further:
        return (
            "mixed",
            f"It is nearer to real than {title} in {_listed(nearer)}, but further in {_listed(further)}{rest}",
        )
    if nearer:
        return "nearer", f"It is nearer to real than {title} in {_listed(nearer)}{rest}"
    return "further", f"It is further from real than {title} in {_listed(further)}{rest}"


def _level_spread(measured: MeasuredSet) -> float:
    """Returns how much the frames' levels differ, against the contrast within a frame."""
    return float(np.nanstd(measured.columns["brightness"])) / max(measured.metrics["contrast"].value, 1e-12)


def _faults(evaluation: Evaluation, measured: MeasuredSet) -> dict[str, str]:
    real, source, metrics, faults = evaluation.sets[REAL], evaluation.sets.get(SOURCE), measured.metrics, {}
    if "brightness" not in metrics:
        return {"blank": "Every pixel of it is missing."}

    def value(name: str, of: MeasuredSet | None = measured) -> float:
        return of.metrics[name].value if of and name in of.metrics else np.nan

    if value("blank_share") > 0.01 + max(value("blank_share", real), np.nan_to_num(value("blank_share", source))):
        count = int(np.nansum(measured.columns["blank_share"]))
        faults["blank"] = f"{count} of its {len(measured.images)} frames are blank."
    if value("blank_share") > 0.5:
        return faults
    if value("source_ssim") > 0.99 and value("correlation") > 0.999:
        faults["copy"] = "It is a copy of the source."
    if value("truth_correlation") < -0.5 or (evaluation.assumes_polarity and value("correlation") < -0.5):
        faults["negative"] = "It is a negative, with hot and cold swapped."
    if value("edge_agreement") < 0.1:
        faults["scrambled"] = "Its structure is scrambled: the edges of the source are not in it."
    if source and evaluation.assumes_polarity and len(measured.images) >= 4:
        expected = min(_level_spread(source), _level_spread(real))
        if expected > 0.1 and _level_spread(measured) < 0.4 * expected:
            faults["flattened"] = "Its level is flattened: warm and cold scenes come out equally bright."
    trends = [each.columns["vertical_trend"] for each in (measured, real)]
    if "negative" not in faults and trends_contradict(*(values[np.isfinite(values)] for values in trends)):
        which = "hot" if value("vertical_trend") > value("vertical_trend", real) else "cold"
        faults["sky"] = f"The top of its frames, such as the sky, is too {which}."
    excess = metrics.get("high_band_excess", _ZERO)
    if excess.high < -_FAR_IN_DB:
        faults["blurred"] = f"It is blurred: its fine detail is {-excess.value:.1f} dB too weak."
    if excess.low > _FAR_IN_DB:
        faults["noisy"] = f"It is too sharp or too noisy: its fine detail is {excess.value:.1f} dB too strong."
    return faults


def _from_real(ours: Estimates, real: Estimates) -> list[str]:
    names = [name for name in ("detector_accuracy", "spectrum_distance") if name in ours and name in real]
    if not names:
        return ["There are too few images, or they are too small, to tell how far it is from real."]
    figures = {
        "detector_accuracy": "a detector names the set of {:.0%} of patches ({:.0%} for real against real)",
        "spectrum_distance": "its spectrum is {:.2f} dB off ({:.2f} dB for real against real)",
    }
    apart = any(real[name].is_clearly_below(ours[name]) for name in names)
    start = "It can be told from real" if apart else "We cannot tell it from real"
    return [f"{start}: {_listed([figures[name].format(ours[name].value, real[name].value) for name in names])}."]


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
    """Judges the generated set of this name against the untouched source, the baseline, and real against real."""
    sets, against = evaluation.sets, {}
    measured = sets[name]
    faults = _faults(evaluation, measured)
    sentences = [*_cautions(evaluation, measured), *faults.values()]
    if SOURCE in sets:
        # A baseline that was fitted on the very images that judge it has their spectrum and their tone.
        fair = [*COMPARED] if evaluation.settings["train"] else ["detector_accuracy"]
        for key, names, title in (SOURCE, [*COMPARED], "the untouched source"), (BASELINE, fair, f"the {BASELINE}"):
            against[key], sentence = _compare(measured, sets[key], names, title)
            sentences.append(sentence)
    sentences += _from_real(measured.metrics, sets[REAL].metrics)
    if SOURCE not in sets:
        sentences.append("With --source, it is also compared with doing nothing and with a simple baseline.")
    return Verdict(sentences, [*faults], against)
