"""Writes one report over all the runs of a sweep: report.html, ranking.csv, metrics.json and figures/."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from ..common.atomic import write_json
from ..common.parallel import spread_over
from ..config import CycleConfig
from ..evaluation.documents import ReportFolder, picture, provenance, write_csv
from ..evaluation.embedding import embed
from ..evaluation.figures import embedding_figure, spectrum_figure
from ..evaluation.results import REAL, SOURCE, YARDSTICKS, Evaluation, MeasuredSet
from .claims import CLAIMS, Scores, decide
from .ranking import Row, Run, rank, ranked_metrics, values_of

FURTHER_COLUMNS = (
    "edge_agreement",
    "level_slope",
    "targets_against_truth",
    "truth_correlation",
    "departure_from_line",
    "neighbour_accuracy",
    "cycle_ssim",
    "brightness",
    "contrast",
    "inverted_share",
)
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
    sets, folder = evaluation.sets, ReportFolder(out, "sweep", "ranking.csv")
    scores: Scores = {}
    first: dict[str, MeasuredSet] = {}
    spectra: dict[str, list[Any]] = {name: [sets[name].spectra[sets[name].has_spectrum]] for name in YARDSTICKS}
    for run, cycle_ssim in cycle_ssims.items():
        measured = sets[str(run)]
        scores.setdefault(run.preset, {})[run.seed] = values_of(evaluation, str(run)) | {"cycle_ssim": cycle_ssim}
        first.setdefault(run.preset, measured)
        spectra.setdefault(run.preset, []).append(measured.spectra[measured.has_spectrum])

    ranking, summary = rank(scores, evaluation)
    columns = [*dict.fromkeys([*ranked_metrics(evaluation), *FURTHER_COLUMNS])]
    columns = [metric for metric in columns if any(metric in row.means for row in ranking)]
    claims = [claim for claim in CLAIMS if claim.metric != "psnr" or evaluation.settings["paired"]]
    findings = [decide(claim, scores, values_of(evaluation, SOURCE)) for claim in claims]
    shown: dict[str, MeasuredSet] = {name: first[name] for name in ("case3", "default") if name in first} or first
    embeddings = embed({name: m.points for name, m in {REAL: sets[REAL], SOURCE: sets[SOURCE], **shown}.items()})
    figures = {"spectrum": spectrum_figure({name: np.concatenate(parts) for name, parts in spectra.items()})}
    folder.begin()
    folder.write_page(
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
    header = ["preset", "seeds", *(f"{metric}{part}" for metric in columns for part in ("", "_spread")), "faults"]
    cells = [
        [
            row.name,
            row.seeds,
            *(of.get(m, "") for m in columns for of in (row.means, row.spreads)),
            " ".join(row.faults),
        ]
        for row in ranking
    ]
    write_csv(out / "ranking.csv", [header, *cells])
    results = {
        "summary": summary,
        "runs": scores,
        "claims": [f._asdict() for f in findings],
        "failed": [*map(str, failed)],
    }
    write_json(out / "metrics.json", provenance(dataclasses.asdict(config) | evaluation.settings) | results)
    return ranking, summary
