"""The paper's claims, and ours about the SSIM term, as differences that a sweep can measure."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ..evaluation.measures import MEASURES

Scores = dict[str, dict[int, dict[str, float]]]  # by preset, seed and metric
Side = str | float | tuple[str, ...]  # a preset or "source", a constant, or the best of several presets
MIXED = 0.6  # sets mix if the nearest-neighbour accuracy is below this


class Claim(NamedTuple):
    """It predicts that a metric is higher on one side than on the other."""

    text: str
    metric: str
    higher: Side
    lower: Side


CLAIMS = [
    Claim("L1 alone loses features", "edge_agreement", "case3", "l1"),
    Claim("Case 3 is best", "edge_agreement", "case3", ("case1", "case2", "case4", "case5")),
    Claim("Case 1 beats Case 5", "edge_agreement", "case1", "case5"),
    Claim("Case I brightens", "brightness", "caseI", "case3"),
    Claim("Case II adds contrast", "contrast", "caseII", "case3"),
    Claim("Case III distorts", "source_ssim", "case3", "caseIII"),
    Claim("Generated and real images mix", "neighbour_accuracy", MIXED, "case3"),
    Claim("The source stays further apart", "neighbour_accuracy", "source", "case3"),
    Claim("SSIM straightens the spectrum", "departure_from_line", "l1", "case3"),
    Claim("Generated images lack high frequencies", "high_band_excess", 0.0, "case3"),
    Claim("SSIM makes the default's texture more real", "detector_accuracy", "no-ssim", "default"),
    Claim("SSIM brings the default's spectrum nearer", "spectrum_distance", "no-ssim", "default"),
    Claim("SSIM keeps the default's edges", "edge_agreement", "default", "no-ssim"),
    Claim("SSIM brings the default nearer to the truth", "psnr", "default", "no-ssim"),
]


class Finding(NamedTuple):
    """What a sweep says about a claim."""

    claim: str
    measured_as: str
    difference: float | None
    spread: float | None  # the standard deviation of the difference between seeds
    verdict: str


def decide(claim: Claim, scores: Scores, source: dict[str, float]) -> Finding:
    """Decides a claim by a paired t-test over the seeds. `source` has the untouched source's metrics."""
    seeds = {seed for runs in scores.values() for seed in runs}

    def by_seed(side: Side) -> tuple[str, dict[int, float]]:
        if isinstance(side, tuple):
            return max(map(by_seed, side), key=lambda found: np.mean([*found[1].values()] or -np.inf))
        if isinstance(side, float):
            return f"{side:g}", dict.fromkeys(seeds, side)
        runs = dict.fromkeys(seeds, source) if side == "source" else scores.get(side, {})
        return side, {seed: metrics[claim.metric] for seed, metrics in runs.items() if claim.metric in metrics}

    (higher_name, higher), (lower_name, lower) = by_seed(claim.higher), by_seed(claim.lower)
    measured_as = f"{MEASURES[claim.metric].title}: {higher_name} minus {lower_name}"
    differences = [higher[seed] - lower[seed] for seed in higher if seed in lower]
    if len(differences) < 2:
        return Finding(
            claim.text, measured_as, differences[0] if differences else None, None, "undecided: too few seeds"
        )
    mean, spread = float(np.mean(differences)), float(np.std(differences, ddof=1))
    margin = stats.t.ppf(0.975, len(differences) - 1) * spread / np.sqrt(len(differences))
    verdict = "held" if mean > margin else "did not hold" if mean < -margin else "undecided"
    return Finding(claim.text, measured_as, mean, spread, verdict)
