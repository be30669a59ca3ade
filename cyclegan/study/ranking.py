"""Ranks a sweep's presets, and sums up what it found."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..evaluation import Evaluation, Verdict, verdict_on
from ..evaluation.measures import DISTANCES, MEASURES
from ..evaluation.results import BASELINE, REAL, SOURCE
from .claims import Scores

_GRAVE = {"blank", "negative", "scrambled"}  # faults that a good spectrum cannot make up for


class Run(NamedTuple):
    """One training of a sweep."""

    preset: str
    seed: int

    def __str__(self) -> str:
        return f"{self.preset}-seed{self.seed}"


class Row(NamedTuple):
    """A preset's metrics, as means and standard deviations over its seeds, or those of a yardstick."""

    name: str
    seeds: int
    means: dict[str, float]
    spreads: dict[str, float]
    faults: list[str]


def ranked_metrics(evaluation: Evaluation) -> list[str]:
    """Returns the metrics that decide the ranking. The spectrum alone cannot, since the default trains on it."""
    return [*DISTANCES, "psnr" if evaluation.settings["paired"] else "edge_agreement"]


def values_of(evaluation: Evaluation, name: str) -> dict[str, float]:
    """Returns a set's metrics without their intervals."""
    return {metric: estimate.value for metric, estimate in evaluation.sets[name].metrics.items()}


def _summary(rows: list[Row], verdicts: dict[Run, Verdict]) -> list[str]:
    def beats(preset: str, yardstick: str) -> bool:
        outcomes = [verdict.against[yardstick] for run, verdict in verdicts.items() if run.preset == preset]
        return 2 * outcomes.count("nearer") > len(outcomes)

    sentences = []
    if all(verdict.against[SOURCE] == "further" for verdict in verdicts.values()):
        sentences.append("Every preset is further from real than the untouched source.")
    for yardstick, title in (SOURCE, "the untouched source"), (BASELINE, f"the {BASELINE}"):
        better = ", ".join(row.name for row in rows if beats(row.name, yardstick))
        sentences.append(
            f"These presets mostly beat {title} in some measure, and clearly lose in none: {better}."
            if better
            else f"No preset beats {title} in one measure without losing in another."
        )
    sentences.append(f"The first in the ranking is {rows[0].name}.")
    return sentences + [
        f"{run}: {verdict.sentences[0]}" for run, verdict in verdicts.items() if _GRAVE & set(verdict.faults[:1])
    ]


def rank(scores: Scores, evaluation: Evaluation) -> tuple[list[Row], list[str]]:
    """Returns the presets from best to worst and then the yardsticks, and the sentences that sum them up."""
    runs = [Run(preset, seed) for preset, seeds in scores.items() for seed in seeds]
    verdicts, rows = {run: verdict_on(evaluation, str(run)) for run in runs}, []
    for preset, seeds in scores.items():
        names = dict.fromkeys(metric for run in seeds.values() for metric in run)
        values = {metric: [run[metric] for run in seeds.values() if metric in run] for metric in names}
        means = {metric: float(np.mean(found)) for metric, found in values.items()}
        spreads = {metric: float(np.std(found, ddof=1)) for metric, found in values.items() if len(found) > 1}
        faults = sorted({fault for seed in seeds for fault in verdicts[Run(preset, seed)].faults})
        rows.append(Row(preset, len(seeds), means, spreads, faults))

    places = sum(
        rankdata(
            [(-1 if MEASURES[m].more_is_better else 1) * row.means[m] if m in row.means else np.inf for row in rows]
        )
        for m in ranked_metrics(evaluation)
    )
    rows = [rows[i] for i in np.lexsort((places, [bool(_GRAVE & set(row.faults)) for row in rows]))]
    yardsticks = {"untouched source": SOURCE, BASELINE: BASELINE, "real against real": REAL}
    last_rows = [Row(title, 0, values_of(evaluation, name), {}, []) for title, name in yardsticks.items()]
    return rows + last_rows, _summary(rows, verdicts)
