import numpy as np
import pytest
import torch

from bench.simulated_sets import second_camera_pair, write_set
from cyclegan.training.checkpoint import load_checkpoint
from cyclegan.training.step import Stepper
from cyclegan.translation import Translator

from ..helpers import CPU, read, resume, train
from ..objectives.helpers import make, random_batch


@pytest.mark.parametrize("networks", ["plain", "paper"])
@pytest.mark.parametrize("kind", ["cycle", "paired"])
@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.exhaustive), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_fast_step_matches_the_eager_one(device, kind, networks, capsys):
    """Six steps, so that a GPU replays its graph. bfloat16 has 8 bits, so gradients agree in direction only."""
    results, batches = [], [tuple(part.to(device) for part in random_batch()) for _ in range(6)]
    for fast in False, True:
        objective = make(kind, networks=networks, width=8, **({"pool": 2} if kind == "cycle" else {}))
        stepper = Stepper(objective, torch.device(device), fast)
        before = torch.cat([parameter.detach().flatten() for parameter in objective.parameters()])
        metrics = []
        for step, batch in enumerate(batches):
            objective.prepare(step, np.random.default_rng(step))
            metrics.append(stepper(batch, 1e-5).clone())
        gradients = torch.cat([parameter.grad.flatten() for parameter in objective.parameters()])
        change = torch.cat([parameter.detach().flatten() for parameter in objective.parameters()]) - before
        results.append((torch.stack(metrics), gradients, change))
    eager, fast = results
    assert "cannot be used" not in capsys.readouterr().out
    torch.testing.assert_close(fast[0], eager[0], atol=0.03, rtol=0.03)
    assert torch.cosine_similarity(fast[1], eager[1], 0) > 0.95
    assert torch.cosine_similarity(fast[2], eager[2], 0) > 0.9


@pytest.mark.parametrize("kind", ["cycle", "paired"])
def test_no_autograd_node_outlives_a_step(kind):
    """One that did would belong to the default stream, and a CUDA graph could not be captured."""
    stepper = Stepper(make(kind), CPU, False)
    parameters = [*stepper.objective.parameters()]
    nodes = [torch.autograd.graph.get_gradient_edge(parameter).node for parameter in parameters]
    for index in range(len(nodes)):
        nodes[index].metadata["from before"] = True
    stepper(random_batch(), 1e-5)
    del nodes
    assert not any(torch.autograd.graph.get_gradient_edge(parameter).node.metadata for parameter in parameters)


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["default", "case3"])
def test_a_run_on_a_gpu_trains_resumes_and_translates_16_bits(tmp_path, preset):
    data = write_set(tmp_path / "data", second_camera_pair, counts={"train": 8, "test": 2})
    before = torch.cuda.current_device(), torch.backends.cudnn.benchmark, torch.backends.cudnn.conv.fp32_precision
    run = train(data, tmp_path / "run", preset=preset, device="cuda", size=64, width=8, steps=10)
    assert load_checkpoint(resume(run, steps=20)).step == 20
    on_gpu, on_cpu = (
        Translator(run, device=device, noise=0)(read(data / "testA/000.png")) for device in ("cuda", "cpu")
    )
    assert on_gpu.dtype == read(run / "translated/000.png").dtype == np.uint16
    assert (on_gpu - on_cpu.astype(float)).std() < 0.02 * on_cpu.std()
    assert before == (
        torch.cuda.current_device(),
        torch.backends.cudnn.benchmark,
        torch.backends.cudnn.conv.fp32_precision,
    )


@pytest.mark.parametrize("kind", ["cycle", "paired"])
@pytest.mark.parametrize(("networks", "kept"), [("plain", 0.99), ("paper", 0)])
def test_the_default_exports_the_weights_running_average(kind, networks, kept):
    objective = make(kind, networks=networks)
    stepper = Stepper(objective, CPU, False)

    def weights(generators):
        return torch.cat([weight.detach().flatten() for net in generators.values() for weight in net.parameters()])

    average = weights(objective.generators)
    for step in range(3):
        objective.prepare(step, np.random.default_rng(step))
        stepper(random_batch(), 0.1)
        average = kept * average + (1 - kept) * weights(objective.generators)
    torch.testing.assert_close(weights(stepper.exported), average)


@pytest.mark.parametrize("kind", ["unpaired", "paired"])
@pytest.mark.parametrize(("networks", "rise"), [("plain", 50), ("paper", 1)])
def test_the_rate_warms_up_for_the_default_and_falls_over_the_second_half(
    request, tmp_path, monkeypatch, kind, networks, rise
):
    rates = []
    monkeypatch.setattr(torch.optim.Adam, "step", lambda adam: rates.append(adam.param_groups[0]["lr"]))
    flags = {"networks": networks, "paired": kind == "paired", "steps": 8, "learning_rate": 1}
    train(request.getfixturevalue(kind), tmp_path, **flags)
    falling = [1, 1, 1, 1, 1, 0.75, 0.5, 0.25]
    assert rates == pytest.approx([min(rate, (step + 1) / rise) for step, rate in enumerate(falling)])


def test_adam_has_cyclegans_betas():
    stepper = Stepper(make("cycle"), CPU, False)
    stepper(random_batch(), 1e-3)
    state = stepper.shared_state()
    for name, parameter in stepper.objective.named_parameters():
        torch.testing.assert_close(state[f"adam.exp_avg.{name}"], (1 - 0.5) * parameter.grad)
        torch.testing.assert_close(state[f"adam.exp_avg_sq.{name}"], (1 - 0.999) * parameter.grad**2, rtol=1e-3, atol=0)
