"""A picture of whole held-out frames, their translations and real frames."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from ..common.parallel import spread_over
from ..data.dataset import Data
from ..images.ranges import Domain
from ..images.raster import Image
from ..translation import Translator

TITLES = "source", "without noise", "generated", "real"
_TITLE_HEIGHT, _TITLE_WIDTH, _LONGEST_SIDE = 14, 70, 2048


def _visible(image: Image, domain: Domain) -> PIL.Image.Image:
    """A frame of more than 8 bits gets its own range, since it may fill only a thin band of its set's."""
    known = image[np.isfinite(image)]
    low, high = (0, 255) if domain.dtype == "uint8" or not known.size else np.quantile(known, [0.001, 0.999])
    levels = 255 * (image.astype(np.float32) - low) / max(high - low, 1e-12)
    return PIL.Image.fromarray(np.nan_to_num(levels).clip(0, 255).round().astype(np.uint8))


def preview(model: Path, data: Data) -> Image:
    """Returns an RGB picture with a titled column of each kind, and more rows if the frames are small."""
    translators = [Translator(model, device=str(data.device), noise=strength) for strength in (0, 1)]
    sets, domains, rows = data.held_out, data.units.domains, []
    for index in spread_over(len(sets["A"]), 3 if sets["A"].typical_side < 400 else 1):
        frames = {name: sets[name].read(index % len(sets[name]))[:_LONGEST_SIDE, :_LONGEST_SIDE] for name in sets}
        made = [each.translate_checked(frames["A"], frames.get("labels"))[0, 0].cpu().numpy() for each in translators]
        infrared = [_visible(image, domains["B"]) for image in (*made, frames["B"])]
        rows.append([_visible(frames["A"], domains["A"]), *infrared])
    width, height = np.max([(_TITLE_WIDTH, 0), *(cell.size for row in rows for cell in row)], 0) + 2
    picture = PIL.Image.new("RGB", (len(TITLES) * width, _TITLE_HEIGHT + len(rows) * height), "white")
    for column, title in enumerate(TITLES):
        PIL.ImageDraw.Draw(picture).text((column * width + 2, 1), title, "black")
        for number, row in enumerate(rows):
            picture.paste(row[column], (column * width, _TITLE_HEIGHT + number * height))
    return np.array(picture)
