"""A training step, with its data loading, beside our own eager float32 step; and translation."""

import itertools

import numpy as np
import pytest
import torch
from cyclegan.training.tasks import CYCLE, PAIRED

from cyclegan.common.devices import choose_device
from cyclegan.data import synthetic
from cyclegan.images.files import write_image
from cyclegan.training.distributed import Team
from cyclegan.training.loop import batches
from cyclegan.training.run import run_training
from cyclegan.training.step import WARM_UP_STEPS, Stepper
from cyclegan.translation.translator import Translator

from .measuring import DEVICES

# On a CPU, the demo's model: a step of the full one takes many seconds. The fast path is for GPUs.
MODELS = {"cpu": CYCLE.config.DEMO, "cuda": {}}
SPEEDS = {"cpu": {"eager float32": False}, "cuda": {"fast": True, "eager float32": False}}
TRAINERS = {"CycleGAN": (CYCLE, True), "CycleGAN without skips": (CYCLE, False), "paired": (PAIRED, True)}
STEPS = 10  # timed together, since the host prepares a step while the GPU runs the one before


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for paired in False, True:
        synthetic.write_set(root, paired, counts={"train": 20})
    return root


@pytest.mark.parametrize(("device", "speed"), [(device, speed) for device in DEVICES for speed in SPEEDS[device]])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_step(measure, data_folder, trainer, device, speed):
    torch.compiler.reset()
    task, skips = TRAINERS[trainer]
    config = task.config.from_flags({**MODELS[device], "data": str(data_folder), "skips": skips})
    data = task.data(data_folder, config, choose_device(device), None)
    stepper = Stepper(task.objective(config, data.units), choose_device(device), SPEEDS[device][speed], Team())
    stream = enumerate(batches(data, config, Team(), 0))

    def take_steps(count=STEPS):
        for step, (batch, rng) in itertools.islice(stream, count):
            stepper.objective.prepare(step, rng)
            metrics = stepper(batch, config.learning_rate)
        assert metrics.isfinite().all()
        return torch.cuda.max_memory_allocated() if device == "cuda" else None

    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    take_steps(WARM_UP_STEPS + 2)
    title = f"{device}, {trainer} step, {config.size} x {config.size}, width {config.width}"
    measure.slow(title, speed, take_steps, rounds=5, repeats=STEPS)


@pytest.mark.parametrize("device", DEVICES)
def test_translation(measure, data_folder, tmp_path, device):
    flags = {**MODELS[device], "data": str(data_folder), "steps": 1, "device": device, "fast": False}
    run_training(CYCLE, flags, tmp_path / "run")
    for index in range(STEPS):
        write_image(tmp_path / f"in/{index}.png", np.random.default_rng(index).integers(0, 255, (512, 640), np.uint8))
    translator = Translator(tmp_path / "run", device=device)

    def translate():
        assert translator.translate_files(tmp_path / "in", tmp_path / "out", overwrite=True) == STEPS

    title = f"{device}, translating a file of 640 x 512, width {translator.generator.architecture['width']}"
    measure.slow(title, "float32", translate, rounds=3, repeats=STEPS)
