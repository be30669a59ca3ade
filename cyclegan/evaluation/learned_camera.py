"""What a model has learned about the camera, and what it does to targets, in the infrared files' units."""

import itertools
from typing import Any

import numpy as np
import torch

from ..model.camera import RADIUS, gaussians
from ..model.generator import Rendering
from ..model.saved import Model

_SHARPENS = 1.03  # an MTF that rises above this is no lens's


@torch.no_grad()
def describe_camera(model: Model) -> dict[str, Any] | None:
    """Returns the content of camera.json, or None for a model without a camera."""
    camera, units = model.generators["AtoB"].camera, model.units
    if camera is None:
        return None
    taps, widths, frequencies = camera.taps()[0], torch.linspace(0.1, 4, 391), np.linspace(0, 0.5, 26)
    mtf = np.cos(2 * np.pi * frequencies[:, None] * np.arange(-RADIUS, RADIUS + 1)) @ taps.numpy()
    sharpens = bool(mtf.max() > _SHARPENS)
    columns, rows, pixels = (units.domains["B"].radius * camera.strengths()).tolist()
    levels = np.linspace(units.domains["A"].low, units.domains["A"].high, 33).tolist()
    return {
        "tone_curve": {"source": levels, "infrared": units.toned(levels)}
        if units.calibration.start == "input"
        else None,
        "blur": None if sharpens else round(float(widths[(gaussians(widths) - taps).norm(dim=1).argmin()]), 2),
        "mtf": {"cycles_a_pixel": frequencies.tolist(), "response": mtf.tolist()},
        "noise": {"pixels": pixels, "column_stripes": columns, "row_stripes": rows},
    }


def camera_in_words(camera: dict[str, Any]) -> str:
    """Returns a few lines about the result of `describe_camera`."""
    optics = f"Its optics blur as a Gaussian with a standard deviation of {camera['blur']} pixels does."
    if camera["blur"] is None:
        optics = (
            f"It sharpens by up to {max(camera['mtf']['response']):.2f} times, since the source is smoother than the "
            "real images. So their lens cannot be measured."
        )
    noise = ", ".join(f"{name.replace('_', ' ')} {value:.3g}" for name, value in camera["noise"].items())
    return f"The camera:\n  {optics}\n  Its noise has these standard deviations, in the infrared files' units: {noise}."


@torch.no_grad()
def probe_targets(model: Model) -> list[dict[str, float]]:
    """Shows the generator squares on flat ground, and returns each one's peak over that which its optics alone give."""
    generator, contrast = model.generators["AtoB"], model.units.calibration.contrasts["B"]
    if not generator.follows_input or model.units.classes:
        return []
    flat, probes = torch.zeros(1, generator.inputs, 96, 96), []
    flat[:, : generator.colours] = sum(generator.ends) / 2
    for side, height in itertools.product((1, 3, 12), (0.15 * contrast, contrast, 10 * contrast, 100 * contrast)):
        scene = flat.clone()
        scene[:, : generator.colours, 42 : 42 + side, 42 : 42 + side] += height
        found = generator.render(scene, None) - generator.render(flat, None)
        wanted = generator.image(Rendering((scene - flat)[:, :1]), None)
        kept = float(found.max() / wanted.max())
        probes.append({"side": side, "contrast": height * model.units.domains["B"].radius, "kept": kept})
    return probes
