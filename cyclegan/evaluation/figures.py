"""Draws the figures of the reports and of a run, each as the bytes of an SVG file."""

import functools
import io
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .embedding import some_of
from .results import BASELINE, REAL, SOURCE, Evaluation
from .spectrum import BAND_EDGE, FREQUENCIES, Values

Style = tuple[str, str, str]  # a colour, a line and a marker
# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
_YARDSTICK_STYLES = {REAL: ("#000000", "--", "o"), SOURCE: ("#E69F00", ":", "s"), BASELINE: ("#009E73", "-.", "D")}
_GENERATED_STYLES = [("#0072B2", "-", "^"), ("#D55E00", "-", "x"), ("#CC79A7", "-", "+"), ("#56B4E9", "-", "v")]
_SETTINGS: Any = {
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "fused_ssim",
}


def _svg[**Arguments](draw: Callable[Arguments, Any]) -> Callable[Arguments, bytes]:
    """Turns a function that returns a figure into one that returns its file, with a legend on top."""

    @functools.wraps(draw)
    def drawn(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> bytes:
        import matplotlib  # which takes too long for the start of a training

        with matplotlib.rc_context(_SETTINGS):
            figure, file = draw(*arguments, **keywords), io.BytesIO()
            artists = [artist for panel in figure.axes for artist in (*panel.lines, *panel.collections)]
            handles = {artist.get_gid(): artist for artist in artists if artist.get_gid()}
            for artist in artists:
                artist.set_gid(None)
            if handles:
                figure.legend([*handles.values()], [*handles], loc="outside upper center", ncols=4, frameon=False)
            figure.savefig(file, format="svg", metadata={"Date": None})
        return file.getvalue()

    return drawn


def _panels(count: int, columns: int, height: float, **sharing: bool) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(6.4, min(11, 3.7 * columns)), 0.9 + height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def _styled(names: Iterable[str]) -> Iterator[tuple[str, Style]]:
    others = itertools.cycle(_GENERATED_STYLES)
    return ((name, _YARDSTICK_STYLES.get(name) or next(others)) for name in names)


def _scatter(panel: Any, name: str, style: Style, points: Values, size: float = 10) -> None:
    width = 1 if style[2] in "x+" else 0
    panel.scatter(*points.T, s=size, color=style[0], marker=style[2], alpha=0.6, linewidths=width, gid=name)


@_svg
def spectrum_figure(spectra: dict[str, Values]) -> Any:
    """Draws a panel for each generated set, beside the yardsticks. `spectra` has a row for each image."""
    yardsticks = [name for name in spectra if name in _YARDSTICK_STYLES]
    generated = [name for name in spectra if name not in yardsticks]
    figure, axes = _panels(
        len(generated), 4 if len(generated) > 6 else 3, 3.3 if len(generated) <= 3 else 2.5, sharey=True
    )
    for panel, title in zip(axes, generated, strict=True):
        for name, (colour, line, _) in _styled([*yardsticks, title]):
            if len(spectra[name]):
                mean, spread = spectra[name].mean(0), spectra[name].std(0)
                if name in (REAL, title):
                    panel.fill_between(FREQUENCIES, mean - spread, mean + spread, color=colour, alpha=0.13, linewidth=0)
                panel.plot(FREQUENCIES, mean, line, color=colour, gid=name if name in yardsticks else "generated")
        panel.axvline(BAND_EDGE, color="0.8", linewidth=0.8, zorder=0)
        panel.set(title=title, xscale="log")
        ticks = [tick for tick in (0.02, 0.05, 0.1, 0.2, 0.5) if tick >= panel.get_xlim()[0]]
        panel.set_xticks(ticks, [str(tick) for tick in ticks])
        panel.set_xticks([], minor=True)
    figure.supxlabel("Spatial frequency (cycles a pixel)", fontsize="medium")
    figure.supylabel("Power density (dB)", fontsize="medium")
    return figure


@_svg
def embedding_figure(embeddings: dict[float, dict[str, Values]]) -> Any:
    """Draws a panel for each perplexity, with each set's points."""
    figure, axes = _panels(len(embeddings), 3, 3.4)
    for panel, (perplexity, sets) in zip(axes, embeddings.items(), strict=True):
        for name, style in _styled(sets):
            _scatter(panel, name, style, sets[name], 8 if sum(map(len, sets.values())) > 500 else 20)
        panel.set(title=f"Perplexity {perplexity}", xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return figure


@_svg
def tone_figure(evaluation: Evaluation) -> Any:
    """Draws the histograms and, if there is a source, each output level against its input level."""
    sets = evaluation.sets
    figure, axes = _panels(1 + (SOURCE in sets), 2, 3.3)
    pixels = {
        name: evaluation.to_files_units(m.pixels[np.isfinite(m.pixels)].astype(float)) for name, m in sets.items()
    }
    low, high = np.quantile(np.concatenate([values[::7] for values in pixels.values()]), [0.0005, 0.9995])
    step = (high - low) / 64 or 1.0
    if sets[REAL].images.domain.dtype != "float32":  # bins that hold unequally many whole numbers would show as teeth
        low, step = round(low) - 0.5, math.ceil(step)
    edges = low + step * np.arange(math.ceil((high - low) / step) + 2)
    for name, style in _styled(sets):
        shares = np.histogram(pixels[name], edges)[0] / max(len(pixels[name]), 1)
        axes[0].plot(edges[:-1] + step / 2, shares, style[1], color=style[0], gid=name)
        if SOURCE in sets[name].partners:
            domain = sets[SOURCE].images.domain
            inputs = domain.low + 2 * domain.radius * sets[SOURCE].levels[sets[name].partners[SOURCE]]
            points = np.column_stack([inputs.ravel(), evaluation.to_files_units(sets[name].levels).ravel()])
            _scatter(axes[1], "", style, some_of(points, 300))
            axes[1].set(title="Output against input", xlabel="Level of the source", ylabel="Level of the output")
    axes[0].set(title="Histogram", xlabel="Value, in the real images' units", ylabel="Share of pixels")
    return figure


@_svg
def target_figure(evaluation: Evaluation) -> Any:
    """Draws the contrast of each image's small hot targets against their contrast in the source."""
    figure, (panel,) = _panels(1, 1, 3.3)
    for name, style in _styled(evaluation.sets):
        columns = evaluation.sets[SOURCE if name == REAL else name].columns
        column = "true_target_contrast" if name == REAL else "target_contrast"
        if column in columns and name != SOURCE:
            _scatter(panel, name, style, np.column_stack([columns["source_target_contrast"], columns[column]]), 16)
    panel.axline((0, 0), slope=1, color=_YARDSTICK_STYLES[SOURCE][0], linestyle=":", gid=SOURCE)
    panel.set(xlabel="Contrast in the source", ylabel="Contrast in the output")
    return figure


@_svg
def camera_figure(camera: dict[str, Any]) -> Any:
    """Draws the content of camera.json."""
    figure, (tone, optics, noise) = _panels(3, 3, 2.6)
    tone.plot(*(camera["tone_curve"] or {}).values())
    tone.set(title="Tone curve", xlabel="Source value", ylabel="Infrared value")
    optics.plot(*camera["mtf"].values())
    title = "MTF of the optics" if camera["blur"] else "Sharpening of a smooth source"
    optics.set(title=title, xlabel="Cycles a pixel", ylabel="Response", ylim=0)
    noise.bar([name.replace("_", "\n") for name in camera["noise"]], [*camera["noise"].values()])
    noise.set(title="Noise", ylabel="Standard deviation")
    return figure


@_svg
def curve_figure(lines: list[dict[str, Any]]) -> Any:
    """Draws a run's scores and losses against its steps, from the lines of its log."""
    names = [name for name in dict.fromkeys(name for line in lines for name in line) if "/" in name]
    names.sort(key=lambda name: not name.startswith("held_out/"))
    titles = {name: name.replace("held_out/", "held-out ").split("/")[-1].replace("_", " ") for name in names}
    order = [*dict.fromkeys(titles.values())]
    figure, axes = _panels(max(len(order), 1), 4, 2)
    for name, title in titles.items():
        points = np.array([(line["step"], line[name]) for line in lines if line.get(name) is not None]).reshape(-1, 2)
        direction = name.split("/")[0]
        colour = {"AtoB": _GENERATED_STYLES[0][0], "BtoA": _GENERATED_STYLES[1][0]}.get(direction, "black")
        panel = axes[order.index(title)]
        panel.plot(*points.T, ".-" if len(points) < 30 else "-", color=colour, gid=direction.replace("_", " "))
        panel.set_title(title, fontsize="medium")
    figure.supxlabel("Step", fontsize="medium")
    return figure
