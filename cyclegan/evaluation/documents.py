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
from .measures import MEASURES

FIGURES, SAMPLES = "figures", "samples"
PICTURE_SIDE = 384
_GENERATOR_TAG = b'<meta name="generator" content="fused_ssim">'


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


def check_folder(out: Path, table: str, evaluated: Iterable[str | Path | None] = ()) -> None:
    """Refuses a folder among the `evaluated` images, or with anything but an earlier report with this CSV `table`."""
    for folder in filter(None, evaluated):
        if out.resolve().is_relative_to(Path(folder).resolve()):
            raise UserError(f"--out {out} lies in {folder}, where its samples would count as images: choose another")
    page = out / "report.html"
    if not (page.is_file() and _GENERATOR_TAG in page.read_bytes()[:500] and (out / table).exists()):
        for path in (out / name for name in (page.name, "metrics.json", table, FIGURES, SAMPLES)):
            if path.exists():
                raise UserError(
                    f"{path} is not from an earlier report like this, and would be lost: choose another --out"
                )


def write_page(out: Path, template: str, figures: dict[str, bytes], **content: Any) -> None:
    """Writes the page, which holds each SVG figure, and those figures by their names. `content` fills the template."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = _number
    urls = {name: _data_url("svg+xml", svg) for name, svg in figures.items()}
    page = environment.get_template(template).render(measures=MEASURES, figures=urls, **content)
    write_atomically(out / "report.html", page.encode(errors="replace"))
    for name, svg in figures.items():
        write_atomically(out / FIGURES / f"{name}.svg", svg, durable=False)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes a table, in which a leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell[:1] in tuple("=+-@\t\r") else cell for cell in row
        )
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))
