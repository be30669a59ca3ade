"""One report over all the runs of a sweep: report.html, ranking.csv and metrics.json."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.atomic import write_json
from ..config import CycleConfig
from ..evaluation.comparison import REAL, SOURCE, Evaluation, MeasuredSet
from ..evaluation.documents import write_csv, write_page
from ..evaluation.embedding import embed
from ..evaluation.figures import embedding_figure, picture, spectrum_figure
from ..evaluation.report import spread_over
from .claims import CLAIMS, Scores, judge

COLUMNS = (
    "spectrum_distance",
    "departure_from_line",
    "neighbour_accuracy",
    "edge_agreement",
    "cycle_ssim",
    "brightness",
    "contrast",
    "inverted_share",
)
GALLERIES = {
    "Figure 5: the windows": ("l1", "case1", "case2", "case3", "case4", "case5"),
    "Figure 6: the weights": ("case3", "caseI", "caseII", "caseIII", "default"),
}


class Run(NamedTuple):
    preset: str
    seed: int

    def __str__(self) -> str:
        return f"{self.preset}-seed{self.seed}"


class Row(NamedTuple):
    name: str
    seeds: int
    means: dict[str, float]
    spreads: dict[str, float]


def _values(measured: MeasuredSet) -> dict[str, float]:
    return {metric: estimate.value for metric, estimate in measured.metrics.items()}


def _rank(scores: Scores, evaluation: Evaluation) -> list[Row]:
    rows = []
    for preset, runs in scores.items():
        values = {metric: [run[metric] for run in runs.values() if metric in run] for metric in COLUMNS}
        means = {metric: float(np.mean(found)) for metric, found in values.items() if found}
        spreads = {metric: float(np.std(found, ddof=1)) for metric, found in values.items() if len(found) > 1}
        rows.append(Row(preset, len(runs), means, spreads))
    rows.sort(key=lambda row: row.means.get(COLUMNS[0], np.inf))
    yardsticks = {"untouched source": SOURCE, "real against real": REAL}
    return rows + [Row(title, 0, _values(evaluation.sets[name]), {}) for title, name in yardsticks.items()]


def _gallery(presets: tuple[str, ...], first: dict[str, MeasuredSet], source: MeasuredSet) -> dict[str, list[str]]:
    names = [source.images.names[index] for index in spread_over(len(source.images), 3)]
    columns = {SOURCE: source, **{preset: first[preset] for preset in presets if preset in first}}
    return {title: [picture(m.images[m.images.names.index(name)]) for name in names] for title, m in columns.items()}


def write_sweep_report(
    out: Path, config: CycleConfig, evaluation: Evaluation, cycle_ssims: dict[Run, float], failed: list[Run]
) -> list[Row]:
    """`evaluation` has a generated set for each run in `cycle_ssims`. Returns the ranking."""
    sets = evaluation.sets
    scores: Scores = {}
    first: dict[str, MeasuredSet] = {}
    spectra: dict[str, list[Any]] = {name: [sets[name].spectra[sets[name].has_spectrum]] for name in (REAL, SOURCE)}
    for run, cycle_ssim in cycle_ssims.items():
        measured = sets[str(run)]
        scores.setdefault(run.preset, {})[run.seed] = _values(measured) | {"cycle_ssim": cycle_ssim}
        first.setdefault(run.preset, measured)
        spectra.setdefault(run.preset, []).append(measured.spectra[measured.has_spectrum])

    ranking = _rank(scores, evaluation)
    findings = [judge(claim, scores, _values(sets[SOURCE])) for claim in CLAIMS]
    shown: dict[str, MeasuredSet] = {name: first[name] for name in ("case3", "default") if name in first} or first
    embeddings = embed({name: m.points for name, m in {REAL: sets[REAL], SOURCE: sets[SOURCE], **shown}.items()})
    write_page(
        out / "report.html",
        "sweep.html",
        config=config,
        runs=len(cycle_ssims),
        sources=len(sets[SOURCE].images),
        reals=len(sets[REAL].images),
        failed=failed,
        columns=COLUMNS,
        ranking=ranking,
        findings=findings,
        galleries={heading: _gallery(presets, first, sets[SOURCE]) for heading, presets in GALLERIES.items()},
        embedding=embeddings and embedding_figure(embeddings),
        spectrum=spectrum_figure({name: np.concatenate(parts) for name, parts in spectra.items()}),
    )
    header = ["preset", "seeds", *(f"{metric}{part}" for metric in COLUMNS for part in ("", "_spread"))]
    cells = [
        [row.name, row.seeds, *(of.get(m, "") for m in COLUMNS for of in (row.means, row.spreads))] for row in ranking
    ]
    write_csv(out / "ranking.csv", [header, *cells])
    claims = [finding._asdict() for finding in findings]
    write_json(out / "metrics.json", {"runs": scores, "claims": claims, "failed": [*map(str, failed)]})
    return ranking
