"""The files of one evaluation: report.html, metrics.json and images.csv."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..common.atomic import write_json
from .comparison import REAL, SOURCE, Evaluation
from .documents import check_replaceable, write_csv, write_page
from .embedding import embed
from .figures import embedding_figure, picture, spectrum_figure

FILES = "report.html", "metrics.json", "images.csv"
SHOWN = 3  # typical cases, and as many of the worst


def spread_over(count: int, shown: int) -> list[int]:
    return sorted({int((i + 0.5) * count / shown) for i in range(shown)})


def _badness(evaluation: Evaluation, name: str) -> tuple[str, Any]:
    measured, real = evaluation.sets[name], evaluation.sets[REAL]
    if "ssim" in measured.columns:
        return "lowest SSIM with the true image", -measured.columns["ssim"]
    if "source_ssim" in measured.columns:
        return "lowest SSIM with the source", -measured.columns["source_ssim"]
    real_spectra = real.spectra[real.has_spectrum]
    squares = (measured.spectra - real_spectra.sum(0) / max(len(real_spectra), 1)) ** 2
    return "farthest from the real spectrum", np.where(measured.has_spectrum, np.nansum(squares, axis=1), np.inf)


def _gallery(evaluation: Evaluation, name: str) -> dict[str, Any]:
    measured = evaluation.sets[name]
    criterion, badness = _badness(evaluation, name)
    worst = np.argsort(-badness)[:SHOWN].tolist()
    typical = [index for index in spread_over(len(badness), SHOWN) if index not in worst]

    def case(index: int) -> dict[str, Any]:
        partners = {
            other: evaluation.sets[other].images[indices[index]] for other, indices in measured.partners.items()
        }
        panels = {"source": partners.get(SOURCE), "generated": measured.images[index], "true": partners.get(REAL)}
        pictures = {title: picture(image) for title, image in panels.items() if image is not None}
        return {"name": measured.images.names[index], "pictures": pictures}

    return {"Spread evenly over the set": [*map(case, typical)], f"The worst: {criterion}": [*map(case, worst)]}


def _image_rows(evaluation: Evaluation) -> Iterator[list[object]]:
    columns = list(dict.fromkeys(column for measured in evaluation.sets.values() for column in measured.columns))
    yield ["set", "image", *columns]
    for title, measured in evaluation.sets.items():
        for index, name in enumerate(measured.images.names):
            yield [title, name, *(float(measured.columns[c][index]) if c in measured.columns else "" for c in columns)]


def write_report(evaluation: Evaluation, out: str | Path) -> None:
    out, sets = Path(out), evaluation.sets
    check_replaceable(out, FILES)
    embeddings = embed({name: measured.points for name, measured in sets.items()})
    real = sets[REAL].images
    out.mkdir(parents=True, exist_ok=True)
    write_page(
        out / "report.html",
        "evaluation.html",
        sets=sets,
        spectrum=spectrum_figure({name: measured.spectra[measured.has_spectrum] for name, measured in sets.items()}),
        embedding=embeddings and embedding_figure(embeddings),
        embedded=sum(map(len, next(iter(embeddings.values()), {}).values())),
        galleries={name: _gallery(evaluation, name) for name in evaluation.generated},
        real_examples={real.names[index]: picture(real[index]) for index in spread_over(len(real), 2 * SHOWN)},
    )
    write_json(out / "metrics.json", evaluation.to_json())
    write_csv(out / "images.csv", _image_rows(evaluation))
