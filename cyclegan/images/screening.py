"""Refuses images that look wrong, with the flag that settles it. No pixel is dropped or changed here."""

from collections import Counter

import numpy as np

from ..common.errors import UserError
from ..common.parallel import run_ahead, spread_over
from .ranges import Extent
from .raster import Image
from .reader import Reader

_SCREENED_FRAMES = 16
_EDGE_LINES = 4  # cameras put telemetry in up to this many rows or columns
_JPEG_RIPPLE = 3  # grey levels


def check_pixels(extents: list[Extent], reader: Reader, accepted: tuple[float, float] | None) -> None:
    """Refuses alpha that hides most of these images, and heaps at a value outside the `accepted` range."""
    if reader.rules.ignore_alpha is None and np.mean([extent.hidden for extent in extents]) > 0.5:
        worst = max(extents, key=lambda extent: extent.hidden)
        raise UserError(
            f"alpha hides {worst.hidden:.0%} of {worst.page}, though there is a picture under it. If alpha means "
            "nothing here, as in a game engine's output, add --ignore-alpha. If it is meant, add --no-ignore-alpha"
        )
    low, high = accepted or (np.inf, -np.inf)
    found = {value: extent for extent in extents for value in extent.heaps if not low <= value <= high}
    if found:
        side, stated = ("b", reader.rules.nodata_b) if reader.infrared else ("a", reader.rules.nodata_a)
        values = " ".join(str(np.float32(value)).removesuffix(".0") for value in sorted({*found, *(stated or ())}))
        raise UserError(
            f"many pixels of {found[min(found)].page} are {min(found):g}, far from its scene. If they hold no data, "
            f"add --nodata-{side} {values}. If they are true, train with a --range-{side} LOW HIGH that holds them"
        )


def _bar_width(lines: Image, ripple: float) -> int:
    """Counts the first lines that have one value, if the scene then starts at once, which a clipped sky does not."""
    level = np.median(lines[0])
    for count, line in enumerate(lines[: len(lines) // 2]):
        if not np.quantile(abs(line - level), 0.6) <= ripple:
            return count if np.ptp(line) and np.quantile(abs(line - level), 0.25) > 2 * ripple else 0
    return 0


def _telemetry_width(lines: Image) -> int:
    """Counts the first lines with values far outside the scene's that stand still or jump, as no noisy scene does."""
    inner = lines[_EDGE_LINES:-_EDGE_LINES:3, _EDGE_LINES:-_EDGE_LINES:3]
    if not np.isfinite(inner).any():
        return 0
    low, high = np.nanquantile(inner, [0.01, 0.99])
    edge, span = lines[:_EDGE_LINES], high - low
    steps, is_far = abs(np.diff(edge)), (abs(edge - (low + high) / 2) > 1.5 * span)[:, 1:]
    codes = (is_far & ((steps == 0) | (steps > span))).sum(1)
    return int(np.flatnonzero((codes > 0.1 * edge.shape[1]) & (codes > 0.6 * is_far.sum(1))).max(initial=-1)) + 1


def check_borders(extents: list[Extent], reader: Reader) -> None:
    """Refuses a camera's files if most have the same bar or lines of telemetry at an edge."""

    def widths(index: int) -> list[int]:
        image = next(reader.read(*extents[index].page))[1].image.astype(np.float32)
        sides = image, image[::-1], image.T, image.T[::-1]
        if extents[index].dtype == "uint8":
            return [_bar_width(lines, _JPEG_RIPPLE) for lines in sides]
        return [max(_bar_width(lines, 0), _telemetry_width(lines)) for lines in sides]

    if reader.infrared and reader.rules.trim_b is None:
        found = np.array([*run_ahead(widths, spread_over(len(extents), _SCREENED_FRAMES))])
        usual = [Counter(side).most_common(1)[0] for side in found.T]
        if any(trim := [width if 2 * count > len(found) else 0 for width, count in usual]):
            raise UserError(
                f"most frames in {extents[0].page.path.parent} have a constant border or lines of telemetry. To leave "
                f"those out, add --trim-b {' '.join(map(str, trim))}. If they are the scene, add --trim-b 0 0 0 0"
            )
