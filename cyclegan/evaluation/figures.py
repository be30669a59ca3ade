"""Plots and pictures, as data URLs for a self-contained page."""

import base64
import io
import itertools
import math
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..images.files import Image
from .comparison import REAL, SOURCE
from .spectrum import BAND_EDGE, FREQUENCIES, Values

# Okabe and Ito's colours, which colour-blind readers can tell apart. Lines and markers differ too.
_YARDSTICK_STYLES = {REAL: ("#000000", "--", "o"), SOURCE: ("#E69F00", ":", "s")}
_GENERATED_STYLES = [
    ("#0072B2", "-", "^"),
    ("#D55E00", "-", "x"),
    ("#009E73", "-", "D"),
    ("#CC79A7", "-", "+"),
    ("#56B4E9", "-", "v"),
]
_SETTINGS: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
PICTURE_SIDE = 384


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _panels(count: int, columns: int, height: float, **sharing: bool) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(6.4, min(11, 3.7 * columns)), 0.9 + height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def _finish(figure: Figure, handles: list[Any], labels: list[str]) -> str:
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 5), frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=160)
    return _data_url(file.getvalue())


@matplotlib.rc_context(_SETTINGS)
def spectrum_figure(spectra: dict[str, Values]) -> str:
    """One panel for each generated set, beside the yardsticks. `spectra` has a row for each image."""
    yardsticks = [name for name in spectra if name in _YARDSTICK_STYLES]
    generated = [name for name in spectra if name not in yardsticks]
    figure, axes = _panels(
        len(generated), 5 if len(generated) > 6 else 3, 3.3 if len(generated) <= 3 else 2.5, sharey=True
    )
    handles = {}
    for panel, title in zip(axes, generated, strict=True):
        for name in [*yardsticks, title]:
            if len(spectra[name]):
                colour, line, _ = _YARDSTICK_STYLES.get(name, _GENERATED_STYLES[0])
                mean, spread = spectra[name].mean(0), spectra[name].std(0)
                panel.fill_between(FREQUENCIES, mean - spread, mean + spread, color=colour, alpha=0.13, linewidth=0)
                (handles[name if name in yardsticks else "generated"],) = panel.plot(
                    FREQUENCIES, mean, line, color=colour
                )
        panel.axvline(BAND_EDGE, color="0.8", linewidth=0.8, zorder=0)
        panel.set(title=title, xscale="log")
        ticks = [tick for tick in (0.02, 0.05, 0.1, 0.2, 0.5) if tick >= panel.get_xlim()[0]]
        panel.set_xticks(ticks, [str(tick) for tick in ticks])
        panel.tick_params(which="minor", labelbottom=False)
    figure.supxlabel("Spatial frequency (cycles a pixel)", fontsize="medium")
    figure.supylabel("Power density (dB)", fontsize="medium")
    return _finish(figure, [*handles.values()], [*handles])


@matplotlib.rc_context(_SETTINGS)
def embedding_figure(embeddings: dict[float, dict[str, Values]]) -> str:
    figure, axes = _panels(len(embeddings), 3, 3.4)
    handles = {}
    for panel, (perplexity, sets) in zip(axes, embeddings.items(), strict=True):
        styles = itertools.cycle(_GENERATED_STYLES)
        size = 8 if sum(map(len, sets.values())) > 500 else 20
        for name, points in sets.items():
            colour, _, marker = _YARDSTICK_STYLES.get(name) or next(styles)
            width = 1 if marker in "x+" else 0
            handles[name] = panel.scatter(*points.T, s=size, color=colour, marker=marker, alpha=0.7, linewidths=width)
        panel.set(title=f"Perplexity {perplexity}", xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return _finish(figure, [*handles.values()], [*handles])


def picture(image: Image) -> str:
    """On the set's own scale, with no stretching of contrast."""
    if (factor := PICTURE_SIDE / max(image.shape)) < 1:
        shape = [max(1, round(side * factor)) for side in image.shape[::-1]]
        image = cv2.resize(image, shape, interpolation=cv2.INTER_AREA)
    return _data_url(cv2.imencode(".png", np.rint(255 * image.clip(0, 1)).astype(np.uint8))[1].tobytes())
