"""Evaluates a run with its own folders and settings."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..common.atomic import read_json
from ..images.folders import find_layout
from ..images.image_set import open_set
from ..images.reader import Reader
from ..model.saved import CONFIG_FILE, DEMO_DATA, TRANSLATED, load_model
from ..translation import Translator
from .bootstrap import means
from .comparison import evaluate
from .learned_camera import probe_targets
from .pairs import against_truth
from .results import REAL, Evaluation

_MOST_FROM_TRAINING = 100  # sources that are translated if the data has no test images


def evaluate_run(run: str | Path, **options: Any) -> Evaluation:
    """Does what `evaluate` does for a run's best model, and probes it with targets. `options` override the run's."""
    run = Path(run)
    config = read_json(run / CONFIG_FILE, "give the folder that training wrote")
    root, is_paired = Path(config["data"] or run / DEMO_DATA), config.get("trainer") == "paired"
    layout, translator = find_layout(root, is_paired), Translator(run)
    folders = layout.train | layout.test
    labels = folders.get("labels") if translator.units.classes else None
    most = None if "A" in layout.test else _MOST_FROM_TRAINING
    if most or not (run / TRANSLATED).exists():
        translator.translate_files(folders["A"], run / TRANSLATED, labels, overwrite=True, most=most)
    own: dict[str, Any] = {"real": folders["B"], "generated": run / TRANSLATED, "source": folders["A"], "train": root}
    own |= {"paired": is_paired or not config["data"], "intensity_range": config["range_b"]}
    evaluation = evaluate(**own | dataclasses.asdict(translator.units.reading) | options)
    evaluation.probes = probe_targets(load_model(translator.path))

    if evaluation.settings["paired"]:  # clutter is right in kind but not in place, which PSNR would punish
        measured, real = evaluation.sets["generated"], evaluation.sets[REAL].images
        with tempfile.TemporaryDirectory() as folder:
            Translator(run, noise=0).translate_files(folders["A"], folder, labels, most=most)
            clean = open_set(Path(folder), Reader()).on(real.domain)
            pairs = zip(measured.images.partners_in(clean), measured.partners[REAL], strict=True)
            column = {
                "psnr_without_noise": np.array([against_truth(clean[i], real[k]).get("psnr", np.nan) for i, k in pairs])
            }
        measured.columns |= column
        measured.metrics |= means(column)
    return evaluation
