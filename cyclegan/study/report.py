"""Writes one report over all the runs of a sweep: report.html, ranking.csv, metrics.json and figures/."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from ..common.atomic import write_json
from ..common.parallel import spread_over
from ..config import CycleConfig
from ..evaluation.documents import picture, provenance, write_csv, write_page
from ..evaluation.embedding import embed
from ..evaluation.figures import embedding_figure, spectrum_figure
from ..evaluation.measures import MEASURES
from ..evaluation.results import REAL, SOURCE, YARDSTICKS, Evaluation, MeasuredSet
from .claims import CLAIMS, Scores, decide
from .ranking import Row, Run, rank, ranked_metrics, values_of

TABLE = "ranking.csv"
GALLERIES = {
    "Figure 5: the windows": ("l1", "case1", "case2", "case3", "case4", "case5"),
    "Figure 6: the weights": ("case3", "caseI", "caseII", "caseIII", "default", "no-ssim"),
}


def _gallery(presets: tuple[str, ...], first: dict[str, MeasuredSet], source: MeasuredSet) -> dict[str, list[str]]:
    names = [source.images.names[index] for index in spread_over(len(source.images), 3)]
    columns = {SOURCE: source, **{preset: first[preset] for preset in presets if preset in first}}
    return {title: [picture(m.images[m.images.names.index(name)]) for name in names] for title, m in columns.items()}


def write_sweep_report(
    out: Path, config: CycleConfig, evaluation: Evaluation, cycle_ssims: dict[Run, float], failed: list[Run]
) -> tuple[list[Row], list[str]]:
    """`evaluation` has a generated set for each run in `cycle_ssims`. Returns the ranking and its summary."""
    sets = evaluation.sets
    scores: Scores = {}
    first: dict[str, MeasuredSet] = {}
    spectra: dict[str, list[Any]] = {name: [sets[name].relative_spectra] for name in YARDSTICKS}
    for run, cycle_ssim in cycle_ssims.items():
        measured = sets[str(run)]
        scores.setdefault(run.preset, {})[run.seed] = values_of(evaluation, str(run)) | {"cycle_ssim": cycle_ssim}
        first.setdefault(run.preset, measured)
        spectra.setdefault(run.preset, []).append(measured.relative_spectra)

    ranking, summary = rank(scores, evaluation)
    columns = [*dict.fromkeys([*ranked_metrics(evaluation), *(name for name in MEASURES if MEASURES[name].in_sweep)])]
    columns = [metric for metric in columns if any(metric in row.means for row in ranking)]
    claims = [claim for claim in CLAIMS if claim.metric != "psnr" or evaluation.settings["paired"]]
    findings = [decide(claim, scores, values_of(evaluation, SOURCE)) for claim in claims]
    shown: dict[str, MeasuredSet] = {name: first[name] for name in ("case3", "default") if name in first} or first
    embeddings = embed({name: m.points for name, m in {REAL: sets[REAL], SOURCE: sets[SOURCE], **shown}.items()})
    figures = {"spectrum": spectrum_figure({name: np.concatenate(parts) for name, parts in spectra.items()})}
    write_page(
        out,
        "sweep.html",
        figures | ({"embedding": embedding_figure(embeddings)} if embeddings else {}),
        summary=summary,
        config=config,
        runs=len(cycle_ssims),
        sources=len(sets[SOURCE].images),
        reals=len(sets[REAL].images),
        failed=failed,
        ranked=ranked_metrics(evaluation),
        columns=columns,
        ranking=ranking,
        findings=findings,
        galleries={heading: _gallery(presets, first, sets[SOURCE]) for heading, presets in GALLERIES.items()},
    )
    table: list[list[object]] = [
        ["preset", "seeds", *(m + part for m in columns for part in ("", "_spread")), "faults"]
    ]
    for row in ranking:
        numbers = [values.get(metric, "") for metric in columns for values in (row.means, row.spreads)]
        table.append([row.name, row.seeds, *numbers, " ".join(row.faults)])
    write_csv(out / TABLE, table)
    results = {"summary": summary, "runs": scores, "claims": [finding._asdict() for finding in findings]}
    settings = provenance(dataclasses.asdict(config) | evaluation.settings)
    write_json(out / "metrics.json", {**settings, **results, "failed": [*map(str, failed)]})
    return ranking, summary
