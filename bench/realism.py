"""Trains the default on sets with a known answer, and scores it: `python -m bench.realism OUT [--aerial DATA]`.

It writes the sets and the runs into OUT, and adds each run's figures to OUT/realism.json. A run that is there is kept.
"""

import argparse
import contextlib
import functools
import io
import json
import multiprocessing
import shutil
from pathlib import Path

import cv2
import noise3d.noise
import numpy as np
import torch
from scipy import ndimage

from cyclegan.data import synthetic
from cyclegan.data.synthetic import SENSOR, Sensor
from cyclegan.images.files import read_pages, write_raster
from cyclegan.images.raster import make_raster
from cyclegan.training import train
from cyclegan.training.log import read_metrics
from cyclegan.translation import Translator

from . import scores
from .measuring import describe_machine
from .simulated_sets import HEAT, KNOWN_KELVIN, known_camera_pair, target_responses, true_camera, write_set

CAMERAS = {"known": SENSOR, "soft": Sensor(1.8, 0.004, 0.02), "sharp": Sensor(0.6, 0.02, 0.005)}
VARIANTS = {
    "default": {},
    "L1": {"direct_ssim_weight": 0, "direct_l1_weight": 60},
    "no term": {"direct_ssim_weight": 0},
    "smaller": {"width": 4, "blocks": 0},
    "small crops": {"size": 32},
    "shorter": {"steps": 1000},
    "longer": {"steps": 6000},
}
SEEDS = range(3)
STUDY = [
    *((name, "default", seed) for seed in SEEDS for name in ("known", "rendered", "aerial")),
    *((name, "default", 0) for name in ("soft", "sharp")),
    *(("known", variant, seed) for seed in SEEDS for variant in ("L1", "no term")),
    *((name, variant, 0) for variant in [*VARIANTS][3:] for name in ("known", "rendered")),
]


def read_all(folder):
    return [next(read_pages(path))[1].image for path in sorted(folder.iterdir())]


def as_render(frame):
    """Smooth surfaces, no sensor texture and another tone curve, as the paper's renders have."""
    for _ in range(3):
        frame = cv2.bilateralFilter(frame, 9, 25, 3)
    return (255 * (0.08 + 0.8 * cv2.GaussianBlur(np.float32(frame) / 255, (0, 0), 0.8) ** 1.4)).round().astype(np.uint8)


def write_sets(out, aerial):
    for name, sensor in CAMERAS.items():
        write_set(
            out / name, functools.partial(known_camera_pair, sensor=sensor), counts={"train": 120, "test": 48}, seed=5
        )
    if aerial:
        grey = {
            folder: [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted((aerial / folder).iterdir())]
            for folder in ("trainA", "trainB", "testA", "testB")
        }
        rendered = grey | {
            "trainA": map(as_render, grey["trainB"][::2]),
            "trainB": grey["trainB"][1::2],
            "testA": map(as_render, grey["testB"]),
        }
        for name, folders in {"rendered": rendered, "aerial": grey | {"testB": grey["testB"][2::2]}}.items():
            for folder, images in folders.items():
                for index, image in enumerate(images):
                    write_raster(out / name / folder / f"{index:03}.png", make_raster(image))


def video_figures(run, sensor, world):
    """Still views' noise over the simulated camera's, as noise3d finds both, and the clutter's correlation in a pan."""
    rng, variances = np.random.default_rng(0), []
    for seed in range(24):
        scene = synthetic.draw_scene(rng)
        render, emitted = np.float32(285 + KNOWN_KELVIN * HEAT[scene]), synthetic.radiance(scene, rng)
        true = [285 + KNOWN_KELVIN * synthetic.observe(emitted, sensor, rng) for _ in range(8)]
        videos = np.float64([Translator(run, seed=seed, sequence=True)([render] * 8), true])
        videos -= ndimage.gaussian_filter(render, sensor.blur)
        variances.append([noise3d.noise.get_all_3d_corrected_var_matrix(video)[:7] for video in videos])
    ours, true = np.abs(np.mean(variances, 0))
    _, _, columns, _, _, fixed, pixels = np.sqrt(ours / true)
    frames = np.array([ndimage.shift(world, (0, 1.3 * i), order=1, mode="nearest") for i in range(9)])
    translate = Translator(run, sequence=True)
    translate.translation.generator.camera.settings[3:] = 0  # which leaves the clutter alone
    clutter = translate(frames) - Translator(run, noise=0)(frames)
    first, last = (image[20:-20, 20:-20].ravel() for image in (clutter[0], ndimage.shift(clutter[8], (0, -10.4))))
    correlation = np.corrcoef(first, last)[0, 1]
    return {"video pixels": pixels, "video columns": columns, "video clutter": fixed, "pan correlation": correlation}


def camera_figures(run, sensor):
    camera = json.loads((run / "camera.json").read_text())
    responses = target_responses(Translator(run, noise=0), sensor.blur)
    return {
        "lowest peak": min(peak for peak, _ in responses.values()),
        "highest peak": max(peak for peak, _ in responses.values()),
        "point error": max(error for (side, _), (_, error) in responses.items() if side == 1),
        "square error": max(error for (side, _), (_, error) in responses.items() if side > 1),
        **{name: ((camera | camera["noise"])[name] or 0) / value for name, value in true_camera(sensor).items()},
    }


def measure(out, device, job):
    name, variant, seed = job
    torch.set_num_threads(1)
    run, data = out / f"{name}, {variant}, {seed}", out / name
    if not (run / "curves.svg").exists():
        shutil.rmtree(run, ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()):
            train(data, run, seed=seed, device=device, **VARIANTS[variant])
    sources, real, noisy = map(read_all, (data / "testA", data / "testB", run / "translated"))
    figures = {}
    if name in CAMERAS:
        figures = camera_figures(run, CAMERAS[name]) | video_figures(run, CAMERAS[name], sources[0])
        levels = np.mean(sources, (1, 2), keepdims=True)
        real, noisy = (128 + 12 * (images - levels) for images in (real, noisy))
    if name == "rendered":
        figures["psnr"] = scores.psnr(real, [*map(Translator(run, noise=0), sources)])
    figures |= {
        "spectrum": scores.spectrum_distance(real, noisy),
        "classifier": scores.classifier_accuracy(real, noisy),
    }
    course = [line[key] for line in read_metrics(run) if (key := "held_out/spectrum_distance") in line]
    return run.name, {key: round(float(value), 3) for key, value in figures.items()} | {
        "course": np.round(course, 2).tolist()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The folder for the sets, the runs and the results.")
    parser.add_argument(
        "--aerial", type=Path, metavar="DATA", help="A data folder of aerial photographs and 8-bit infrared."
    )
    parser.add_argument("--processes", type=int, default=torch.get_num_threads(), help="The number of runs at a time.")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    write_sets(given.out, given.aerial)
    path = given.out / "realism.json"
    results = json.loads(path.read_text())["results"] if path.exists() else {}
    jobs = [job for job in STUDY if (given.out / job[0]).exists() and ", ".join(map(str, job)) not in results]
    with multiprocessing.get_context("spawn").Pool(given.processes) as pool:
        for title, figures in pool.imap_unordered(functools.partial(measure, given.out, given.device), jobs):
            results[title] = figures
            print(title, figures, flush=True)
            rows = ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in sorted(results.items()))
            path.write_text(f'{{"machine": {json.dumps(describe_machine())},\n"results": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main()
