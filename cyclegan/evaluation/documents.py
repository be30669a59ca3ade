"""Writes pages and tables in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..common.atomic import write_atomically
from ..common.errors import UserError

METRIC_TITLES = {
    "slope": "Slope of the spectrum",
    "departure_from_line": "Departure from a straight line (dB)",
    "spectrum_distance": "Spectrum distance (dB)",
    "low_band_distance": "Low-band distance (dB)",
    "high_band_distance": "High-band distance (dB)",
    "high_band_excess": "High-band power above real (dB)",
    "neighbour_accuracy": "Nearest-neighbour accuracy",
    "frechet_dinov2": "Fréchet distance, DINOv2-small",
    "kernel_dinov2": "Kernel distance, DINOv2-small",
    "brightness": "Brightness",
    "contrast": "Contrast",
    "source_ssim": "SSIM with the source",
    "edge_agreement": "Edge agreement",
    "correlation": "Correlation with the source",
    "inverted_share": "Share of images inverted",
    "cycle_ssim": "SSIM of the cycle",
    "psnr": "PSNR (dB)",
    "ssim": "SSIM with the true image",
    "mean_absolute_error": "Mean absolute error",
}
_GENERATOR_TAG = '<meta name="generator" content="fused_ssim">'


def check_replaceable(out: Path, names: Iterable[str]) -> None:
    """A report may replace an earlier one, but not files of the same names from elsewhere."""
    page = out / "report.html"
    if not (page.is_file() and _GENERATOR_TAG.encode() in page.read_bytes()[:500]):
        for name in names:
            if (out / name).exists():
                raise UserError(f"{out / name} is not from an earlier report, and would be lost: choose another --out")


def _number(value: float) -> str:
    digits = 0 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3
    return f"{value:.{digits}f}".replace("-", "\N{MINUS SIGN}")


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = _number
    page = environment.get_template(template).render(titles=METRIC_TITLES, **content)
    write_atomically(path, page.encode(errors="replace"))


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell[:1] in tuple("=+-@\t\r") else cell for cell in row
        )
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))
