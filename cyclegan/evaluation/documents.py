"""Writes pages and tables in which users' text stays text."""

import base64
import csv
import importlib.metadata
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..common.atomic import write_atomically
from ..common.errors import UserError
from ..images.files import encode_png
from ..images.pixels import resized
from ..images.raster import Image

METRIC_TITLES = {
    "slope": "Slope of the spectrum",
    "departure_from_line": "Departure from a straight line (dB)",
    "spectrum_distance": "Spectrum distance (dB)",
    "low_band_distance": "Low-band distance (dB)",
    "high_band_distance": "High-band distance (dB)",
    "high_band_excess": "High-band power above real (dB)",
    "detector_accuracy": "Detector accuracy",
    "histogram_distance": "Histogram distance",
    "level_slope": "Slope of output level on input level",
    "noise": "Noise",
    "column_striping": "Column striping",
    "row_striping": "Row striping",
    "target_contrast": "Contrast of small hot targets",
    "targets_kept": "Targets' contrast over the source's",
    "targets_against_truth": "Targets' contrast over the true one",
    "blank_share": "Share of blank images",
    "vertical_trend": "Top of the frame above the bottom",
    "truth_correlation": "Correlation with the true image",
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
FIGURES, SAMPLES = "figures", "samples"
PICTURE_SIDE = 384
_GENERATOR_TAG = '<meta name="generator" content="fused_ssim">'


def provenance(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries of metrics.json that say how it was made."""
    return {"version": importlib.metadata.version("fused_ssim"), "settings": settings}


def eight_bit_png(image: Image) -> bytes:
    """Returns a PNG of an (H, W) image on a scale of 0 to 1, with missing pixels black."""
    return encode_png(np.rint(255 * np.nan_to_num(image).clip(0, 1)).astype(np.uint8))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture(image: Image) -> str:
    """Returns an (H, W) image on a scale of 0 to 1 as a data URL, made small enough for a page."""
    factor = min(1, PICTURE_SIDE / max(image.shape))
    return _data_url("png", eight_bit_png(resized(image, *(max(1, round(side * factor)) for side in image.shape))))


def _number(value: float) -> str:
    digits = 0 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3
    return f"{value:.{digits}f}".replace("-", "\N{MINUS SIGN}")


class ReportFolder:
    """A report may replace an earlier one of its `kind`, but not files of the same names from elsewhere.

    The kind is "evaluation" or "sweep", and `table` is the name of its CSV file.
    """

    def __init__(self, out: Path, kind: str, table: str) -> None:
        self.out, self.kind, page = out, kind, out / "report.html"
        if kind != "sweep" and (out / "sweep.json").exists():
            raise UserError(f"{out} is a sweep's folder, whose report would be lost: choose another --out")
        if not (page.is_file() and _GENERATOR_TAG.encode() in page.read_bytes()[:500]):
            for path in page, out / "metrics.json", out / table, *self._pictures():
                if path.exists():
                    raise UserError(f"{path} is not from an earlier report, and would be lost: choose another --out")

    def _pictures(self) -> list[Path]:
        names = "spectrum", "detector", "tone", "sensor", "targets", "embedding"
        return [*(self.out / FIGURES / f"{name}.svg" for name in names), *self.out.glob(f"{SAMPLES}/set*-image*-*.png")]

    def begin(self) -> None:
        """Marks the folder as a report's, and removes the figures and samples of an earlier one."""
        write_atomically(self.out / "report.html", f"{_GENERATOR_TAG}This report is not finished.".encode())
        for path in self._pictures():
            path.unlink(missing_ok=True)

    def write_page(self, figures: dict[str, bytes], **content: Any) -> None:
        """Writes each SVG figure by its name, and the page, which holds them too. `content` fills its template."""
        for name, svg in figures.items():
            write_atomically(self.out / FIGURES / f"{name}.svg", svg, durable=False)
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.filters["number"] = _number
        urls = {name: _data_url("svg+xml", svg) for name, svg in figures.items()}
        page = environment.get_template(f"{self.kind}.html").render(titles=METRIC_TITLES, figures=urls, **content)
        write_atomically(self.out / "report.html", page.encode(errors="replace"))


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes a table, in which a leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell[:1] in tuple("=+-@\t\r") else cell for cell in row
        )
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))
