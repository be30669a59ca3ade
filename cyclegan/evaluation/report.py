"""Writes the files of one evaluation: the page, the numbers, and the figures and samples for a paper."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..common.atomic import write_atomically, write_json
from ..common.parallel import spread_over
from ..images.raster import Image
from . import figures
from .documents import SAMPLES, check_folder, eight_bit_png, picture, provenance, write_csv, write_page
from .embedding import embed
from .results import BASELINE, REAL, SOURCE, Evaluation, MeasuredSet
from .spectrum import FREQUENCIES
from .verdict import Verdict, verdict_on

SHOWN = 3  # typical cases, and as many of the worst
TABLE = "images.csv"


def _badness(evaluation: Evaluation, name: str) -> tuple[str, Any]:
    measured, real = evaluation.sets[name], evaluation.sets[REAL]
    if "ssim" in measured.columns:
        return "lowest SSIM with the true image", -measured.columns["ssim"]
    if "source_ssim" in measured.columns:
        return "lowest SSIM with the source", -measured.columns["source_ssim"]
    real_spectra = real.spectra[real.has_spectrum]
    squares = (measured.spectra - real_spectra.sum(0) / max(len(real_spectra), 1)) ** 2
    return "farthest from the real spectrum", np.where(measured.has_spectrum, np.nansum(squares, axis=1), np.inf)


def _panels(evaluation: Evaluation, measured: MeasuredSet, index: int) -> dict[str, Image]:
    """Returns an image between its source and its truth. Those that share a thin band are stretched alike."""
    partners = {other: evaluation.sets[other].images[indices[index]] for other, indices in measured.partners.items()}
    found = {"source": partners.get(SOURCE), "generated": measured.images[index], "true": partners.get(REAL)}
    panels = {title: image for title, image in found.items() if image is not None}
    own_scale = SOURCE in panels and evaluation.sets[SOURCE].images.domain != measured.images.domain
    return panels | _stretched(evaluation, {t: image for t, image in panels.items() if not (own_scale and t == SOURCE)})


def _stretched(evaluation: Evaluation, images: dict[str, Image]) -> dict[str, Image]:
    real = evaluation.sets[REAL]
    values = np.concatenate([image[np.isfinite(image)] for image in images.values()])
    if real.images.domain.dtype == "uint8" or real.metrics["contrast"].value > 0.05 or not values.size:
        return images
    return {title: (image - values.min()) / max(np.ptp(values), 1e-12) for title, image in images.items()}


def _gallery(evaluation: Evaluation, name: str, out: Path) -> dict[str, Any]:
    """Returns the page's cases of a generated set, and writes each at its own resolution."""
    measured, number = evaluation.sets[name], evaluation.generated.index(name) + 1
    criterion, badness = _badness(evaluation, name)
    worst = np.argsort(-badness)[:SHOWN].tolist()
    typical = [index for index in spread_over(len(badness), SHOWN) if index not in worst]

    def case(index: int) -> dict[str, Any]:
        panels = _panels(evaluation, measured, index)
        for title, image in panels.items():
            write_atomically(out / SAMPLES / f"set{number}-image{index + 1}-{title}.png", eight_bit_png(image), False)
        return {
            "name": measured.images.names[index],
            "pictures": {title: picture(image) for title, image in panels.items()},
        }

    return {"Spread evenly over the set": [*map(case, typical)], f"The worst: {criterion}": [*map(case, worst)]}


def _image_rows(evaluation: Evaluation) -> Iterator[list[object]]:
    columns = list(dict.fromkeys(column for measured in evaluation.sets.values() for column in measured.columns))
    yield ["set", "image", *columns]
    for title, measured in evaluation.sets.items():
        for index, name in enumerate(measured.images.names):
            yield [
                title,
                name,
                *_or_none(measured.columns[c][index] if c in measured.columns else np.nan for c in columns),
            ]


def _or_none(values: Any) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]


def _as_json(measured: MeasuredSet, verdict: Verdict | None) -> dict[str, Any]:
    spectrum = measured.relative_spectra.mean(0) if len(measured.relative_spectra) else []
    return {
        **({"verdict": verdict._asdict() | {"rows": [row._asdict() for row in verdict.rows]}} if verdict else {}),
        "images": len(measured.images),
        "range": [measured.images.domain.low, measured.images.domain.high],
        "left_out_of_spectrum": measured.left_out,
        "metrics": {
            metric: dict(zip(found._fields, _or_none(found), strict=True)) for metric, found in measured.metrics.items()
        },
        "spectrum_db": _or_none(spectrum),
    }


def write_report(evaluation: Evaluation, out: str | Path) -> None:
    """Writes report.html, metrics.json, images.csv, figures/ and samples/ into the folder `out`."""
    out, sets = Path(out), evaluation.sets
    check_folder(out, TABLE, evaluation.settings["folders"].values())
    real = sets[REAL].images
    embeddings = embed({name: measured.points for name, measured in sets.items() if name != BASELINE})
    verdicts = {name: verdict_on(evaluation, name) for name in evaluation.generated}

    drawn = {
        "spectrum": figures.spectrum_figure({name: m.spectra[m.has_spectrum] for name, m in sets.items()}),
        "tone": figures.tone_figure(evaluation),
        **({"targets": figures.target_figure(evaluation)} if SOURCE in sets else {}),
        **({"embedding": figures.embedding_figure(embeddings)} if embeddings else {}),
    }
    for earlier in out.glob(f"{SAMPLES}/set*-image*-*.png"):
        earlier.unlink()
    write_csv(out / TABLE, _image_rows(evaluation))
    examples = {real.names[index]: real[index] for index in spread_over(len(real), 2 * SHOWN)}
    write_page(
        out,
        "evaluation.html",
        drawn,
        sets=sets,
        verdicts=verdicts,
        settings=evaluation.settings,
        probes=evaluation.probes,
        embedded=sum(map(len, next(iter(embeddings.values()), {}).values())),
        galleries={name: _gallery(evaluation, name, out) for name in evaluation.generated},
        real_examples={name: picture(_stretched(evaluation, {name: image})[name]) for name, image in examples.items()},
    )
    described = {name: _as_json(measured, verdicts.get(name)) for name, measured in sets.items()}
    write_json(
        out / "metrics.json",
        {
            **provenance(evaluation.settings),
            "frequencies": FREQUENCIES.tolist(),
            "sets": described,
            "probes": evaluation.probes,
        },
    )
