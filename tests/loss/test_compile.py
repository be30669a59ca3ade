"""torch.compile, torch.export and the operator's registration."""

import io

import pytest
import torch

from fused_ssim import FusedSSIMMap, WeightedMultiWindowSSIM, fused_ssim, ms_ssim, ssim, ssim_map
from fused_ssim.settings import Keywords, resolve

from .oracle import assert_close, differentiate
from .scenes import LAYOUTS, NEEDS, textured

DEFAULT = WeightedMultiWindowSSIM()
FUNCTIONS = {
    "module": WeightedMultiWindowSSIM(l1_weight=0.5, data_range=(-1, 1), reduction="none"),
    "ssim": lambda x, y: ssim(x, y, [7, 8], w_s=2, data_range=2.0, mask=y[:1, :1] < 0.999, padding="reflect"),
    "ssim_map": ssim_map,
    "ms_ssim": lambda x, y: ms_ssim(x, y, scale_weights=(0.4, 0.6)),
    "fused_ssim": lambda x, y: fused_ssim(x, y) + y.mean(),
    "float64": lambda x, y: ssim(x.double(), y, 3),
    "reference": lambda x, y: ssim(x, y, 3, mask=y),  # a mask that needs a gradient
    "weights": lambda x, y: ssim(x, y, 7, mask=y.detach()),
    "ranges": lambda x, y: DEFAULT(x, y, data_range=y.amax((1, 2, 3))),
    "volumes": lambda x, y: ssim(x, y, 5, padding="same", spatial_dims=3),
    "thin volumes": lambda x, y: ssim_map(x, y, 5, depth_sizes=1, spatial_dims=3, data_range=y.max()),
    "FusedSSIMMap": lambda x, y: FusedSSIMMap.apply(1e-4, 9e-4, x, y) + y.mean(),
}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_graph_serves_every_shape(device, name):
    compiled = torch.compile(FUNCTIONS[name], fullgraph=True, dynamic=True, backend="aot_eager")
    for i, shape in enumerate([(2, 3, 30, 40), (4, 2, 37, 50)]):
        x, y = textured(shape, device)
        with torch._dynamo.config.patch(error_on_recompile=i > 0):
            result = differentiate(compiled, x, y, (True, True))
        assert_close(result, differentiate(FUNCTIONS[name], x, y, (True, True)))


def test_a_mask_of_the_wrong_shape_is_still_named(device):
    x, y = textured((1, 1, 20, 20), device)
    with pytest.raises(ValueError, match="does not broadcast"):
        torch.compile(ssim, backend="aot_eager")(x, y, mask=y[0, 0, :3, :3] > 0)


def test_inductor(device):
    def step(x, y):
        return 0.2 * FUNCTIONS["module"](x.tanh(), y)

    x, y = textured((2, 3, 30, 40), device)
    x = LAYOUTS["channels last"](x)
    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    assert_close(differentiate(compiled, x, y, (True, False)), differentiate(step, x, y, (True, False)))


def test_compiled_torch_func(device):
    x, y = textured((1, 1, 12, 14), device)
    gradient = torch.func.grad(lambda a: ssim(a, y, 3))
    found = torch.compile(gradient, fullgraph=True, backend="aot_eager")(x)
    assert found.norm() > 0
    torch.testing.assert_close(found, gradient(x))


@pytest.mark.parametrize("strict", [False, True])
def test_exported_program_is_saved_and_trains(device, strict):
    criterion = FUNCTIONS["module"]
    dims = {0: torch.export.Dim("batch"), 2: torch.export.Dim("height", min=22), 3: torch.export.Dim("width", min=22)}
    program = torch.export.export(
        criterion, textured((2, 3, 30, 40), device), dynamic_shapes=(dims, dims), strict=strict
    )
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    x, y = textured((3, 3, 50, 33), device)
    for needs in NEEDS:
        assert_close(differentiate(loaded, x, y, needs), differentiate(criterion, x, y, needs))


def test_the_operator_takes_the_arguments_that_exported_programs_of_0_2_have():
    x, y = textured((1, 1, 20, 20))
    settings = [11], [1.0], [1.5], [0.0, 1.0], [0.0, 1.0], 1.0, 1.0, 1.0, 0.01, 0.03, 0.0, "valid", "batch", False

    def stored(a, b):
        return torch.ops.fused_ssim.evaluate.default(a, b, None, None, True, False, *settings)[0]

    assert_close(differentiate(stored, x, y, (True, False)), differentiate(ssim, x, y, (True, False)))


@pytest.mark.parametrize("needs", NEEDS)
@pytest.mark.parametrize("reduction", ["batch", "image", "plane", "map"])
def test_opcheck(device, needs, reduction):
    x, y = textured((2, 2, 12, 14), device)
    x, y = LAYOUTS["channels last"](x).requires_grad_(needs[0]), y.requires_grad_(needs[1])
    settings = resolve(Keywords(5), None, x.dtype, y.dtype, 4)._replace(reduction=reduction)
    stored = (False, False) if reduction == "map" else needs
    results = torch.library.opcheck(torch.ops.fused_ssim.evaluate.default, (x, y, None, None, *stored, *settings[:-1]))
    assert set(results.values()) == {"SUCCESS"}
