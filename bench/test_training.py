"""A training step, with its data loading, and a translation through each interface."""

import functools
import itertools

import numpy as np
import pytest
import torch

from cyclegan.common.devices import choose_device, working_on
from cyclegan.data import synthetic
from cyclegan.images.files import write_raster
from cyclegan.images.raster import make_raster
from cyclegan.model.noise import Noise
from cyclegan.training import train
from cyclegan.training.fast import CHECKED_REPLAYS, WARM_UP_STEPS
from cyclegan.training.loop import batches
from cyclegan.training.run import CYCLE, PAIRED
from cyclegan.training.step import Stepper
from cyclegan.translation import Translator

from .measuring import DEVICES, synchronised

# On a CPU, the demo's model: a step of the full one takes many seconds. The fast path is for GPUs.
MODELS = {"cpu": {name: CYCLE.config.DEMO[name] for name in ("size", "width", "blocks")}, "cuda": {}}
SPEEDS = {"cpu": {"eager float32": False}, "cuda": {"fast": True, "eager float32": False}}
TRAINERS = {
    "CycleGAN": (CYCLE, "plain"),
    "CycleGAN with the paper's networks": (CYCLE, "paper"),
    "paired": (PAIRED, "plain"),
}
STEPS = 10  # timed together, since the host prepares a step while the GPU runs the one before
FRAMES = 20
APPROACH = 0.004 * np.float32(np.dstack(np.meshgrid(np.arange(-320, 320), np.arange(-256, 256))))


def mosaic(images):
    return np.block([[images[(row + 3 * column) % len(images)] for column in range(5)] for row in range(4)])


@pytest.fixture(scope="module")
def frames():
    """Frames of 640 x 512."""
    rng = np.random.default_rng(0)
    tiles = [synthetic.render_thermal(synthetic.draw_scene(rng), rng) for _ in range(FRAMES)]
    return np.stack([mosaic(tiles[index:] + tiles[:index]) for index in range(FRAMES)])


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory, frames):
    root = tmp_path_factory.mktemp("data")
    for folder in "trainA", "trainB", "train/visible", "train/infrared":
        for index, frame in enumerate(frames):
            write_raster(root / folder / f"{index}.png", make_raster(frame))
    return root


@pytest.mark.parametrize(("device", "speed"), [(device, speed) for device in DEVICES for speed in SPEEDS[device]])
@pytest.mark.parametrize("kind", TRAINERS)
def test_step(measure, data_folder, kind, device, speed):
    (trainer, networks), place, fast = TRAINERS[kind], choose_device(device), SPEEDS[device][speed]
    config = trainer.config.from_flags({**MODELS[device], "data": str(data_folder), "networks": networks})
    data = trainer.data(data_folder, config, place, None)
    stepper, stream = (
        Stepper(trainer.objectives[networks](config, data.units), place, fast),
        enumerate(batches(data, 0)),
    )

    def take_steps(count=STEPS):
        for step, (batch, rng) in itertools.islice(stream, count):
            stepper.objective.prepare(step, rng)
            metrics = stepper(batch, 1e-4)
        assert metrics.isfinite().all()
        return torch.cuda.max_memory_allocated() if device == "cuda" else None

    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    with working_on(place, tuned=fast, full_precision=False):
        take_steps(WARM_UP_STEPS + CHECKED_REPLAYS + 2)
        title = f"{device}, {kind} step, {config.size} x {config.size}, width {config.width}"
        measure.slow(title, speed, take_steps, rounds=5, repeats=STEPS)


@pytest.fixture(scope="module", params=DEVICES)
def translator(request, data_folder, tmp_path_factory):
    run = train(
        data_folder, tmp_path_factory.mktemp("run"), steps=1, device=request.param, fast=False, **MODELS[request.param]
    )
    return Translator(run, device=request.param)


def bare_network(translator, frames, **_):
    x = torch.rand(1, 1, *frames.shape[1:], device=translator.device)
    return lambda: [translator.translation.generator.render(x, None).shape for _ in frames]


def in_onnx_runtime(translator, frames, out, **_):
    onnxruntime = pytest.importorskip("onnxruntime")
    from cyclegan.translation.onnx_export import export_onnx

    if translator.device.type != "cpu":
        pytest.skip("ONNX Runtime is timed on the CPU")
    export_onnx(translator, out / "model.onnx")
    session = onnxruntime.InferenceSession(out / "model.onnx", providers=["CPUExecutionProvider"])
    noise = Noise.drawn(1, *frames.shape[1:], torch.Generator())._asdict()
    noise = {name: layer.contiguous().numpy() for name, layer in noise.items()}
    return lambda: [session.run(None, {"image": np.float32(frame)[None, None], **noise}) for frame in frames]


INTERFACES = {
    "the bare network": bare_network,
    "Translator, on an array": lambda translator, frames, **_: lambda: translator(frames),
    "Translator, on a video": lambda translator, frames, **_: functools.partial(
        Translator(translator.path, device=str(translator.device), sequence=True),
        [np.roll(frames[0], i, 1) for i in range(FRAMES)],
    ),
    "Translator, on a video with flow": lambda translator, frames, **_: functools.partial(
        Translator(translator.path, device=str(translator.device), sequence=True),
        frames,
        flow=np.broadcast_to(APPROACH, (FRAMES, 512, 640, 2)),
    ),
    "Translator, on a folder": lambda translator, folder, out, **_: (
        lambda: range(translator.translate_files(folder, out, overwrite=True))
    ),
    "ONNX Runtime": in_onnx_runtime,
}


@pytest.mark.parametrize("name", INTERFACES)
def test_translation(measure, translator, frames, data_folder, tmp_path, name):
    work = INTERFACES[name](translator=translator, frames=frames, folder=data_folder / "trainA", out=tmp_path)

    def translate():
        assert len(work()) == FRAMES

    width, device = translator.translation.generator.architecture.width, translator.device.type
    title = f"{device}, translating 640 x 512, width {width}"
    measure.slow(title, name, synchronised(translate, device), rounds=5, repeats=FRAMES)
