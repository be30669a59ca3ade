"""The loss as a citizen of autograd."""

import pytest
import torch
from monai.data import MetaTensor
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from fused_ssim import WeightedMultiWindowSSIM, ssim, ssim_map

from . import oracle
from .scenes import NEEDS, textured

criterion = WeightedMultiWindowSSIM((5, 8))


def exact(x, y):
    return oracle.loss(x.double().cpu(), y.double().cpu(), None, (5, 8))


def assert_near(found, wanted):
    assert wanted.norm() > 0
    assert (found.cpu() - wanted.cpu()).norm() <= 1e-5 * wanted.norm()


@pytest.fixture
def pair(device):
    return textured((2, 1, 14, 16), device)


@pytest.mark.parametrize("needs", NEEDS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_either_gradient_or_both(backend, needs, reduction):
    oracle.check_loss(*textured((3, 2, 25, 30), backend), needs=needs, reduction=reduction)


def test_backward_twice_with_other_factors(pair):
    x, y = pair[0].requires_grad_(), pair[1]
    (wanted,) = torch.autograd.grad(exact(x, y), x)
    loss = criterion(x, y)
    found = [torch.autograd.grad(factor * loss, x, retain_graph=True)[0] for factor in (0.2, 1, 3)]
    for factor, gradient in zip((0.2, 1, 3), found, strict=True):
        assert_near(gradient, factor * wanted)


def test_backward_twice_without_retain_graph_is_torchs_error(pair):
    loss = criterion(pair[0].requires_grad_(), pair[1])
    loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_an_input_changed_in_place(pair):
    x, y = pair[0].requires_grad_(), pair[1]
    (wanted,) = torch.autograd.grad(exact(x, y), x)
    loss = criterion(x, y)
    y.zero_()
    loss.backward(retain_graph=True)
    assert_near(x.grad, wanted)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_result_changed_in_place(pair):
    x, y = pair[0].requires_grad_(), pair[1]
    loss = criterion(x, y)
    loss *= 3
    assert_near(*torch.autograd.grad(loss, x), 3 * torch.autograd.grad(exact(x, y), x)[0])


@pytest.mark.parametrize("second", [lambda x, y: y, lambda x, y: x.flip(-1) * y], ids=["constant", "dependent"])
def test_double_backward(pair, second):
    def both_derivatives(function):
        x = pair[0].clone().requires_grad_()
        (gradient,) = torch.autograd.grad(function(x, second(x, pair[1])) ** 2, x, create_graph=True)
        return gradient, *torch.autograd.grad(gradient.square().sum(), x)

    for found, wanted in zip(both_derivatives(criterion), both_derivatives(exact), strict=True):
        assert_near(found, wanted)


def test_float64_passes_gradcheck():
    x, y = (image.double().requires_grad_() for image in textured((1, 1, 9, 10)))
    assert torch.autograd.gradcheck(criterion, (x, y), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(criterion, (x, y), fast_mode=True)


def test_torch_func(pair):
    x, y = pair
    wanted = torch.func.grad(exact)(x, y)
    assert_near(torch.func.grad(criterion)(x, y), wanted)
    assert_near(torch.func.jvp(lambda a: criterion(a, y), (x,), (y,))[1], (wanted * y).sum())
    assert_near(torch.vmap(ssim)(x, y), ssim(x, y, reduction="none"))
    assert_near(torch.vmap(torch.func.grad(criterion))(x, y), len(x) * wanted)


def test_a_tensor_that_has_left_a_transform(pair):
    x, y = pair[0].requires_grad_(), pair[1]
    left = []
    torch.func.grad(lambda a: left.append(a * a) or a.sum())(x)
    assert_near(*torch.autograd.grad(criterion(left[0], y), x), *torch.autograd.grad(exact(x * x, y), x))


def test_forward_mode(pair):
    x, y = pair
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(criterion(forward_ad.make_dual(x, y), y)).tangent
    assert_near(tangent, (torch.func.grad(exact)(x, y) * y).sum())


@pytest.mark.parametrize("function", [criterion, ssim_map, WeightedMultiWindowSSIM(5, reduction="none")])
def test_batched_backward(pair, function):
    x, y = pair
    jacobians = [torch.autograd.functional.jacobian(lambda a: function(a, y), x, vectorize=v) for v in (True, False)]
    assert_near(*jacobians)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(pair, reentrant):
    x, y = pair[0].requires_grad_(), pair[1]
    checkpoint(lambda a: criterion(a * a, y), x, use_reentrant=reentrant).backward()
    assert_near(x.grad, torch.autograd.grad(exact(x * x, y), x)[0])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_modes_without_gradients(pair, mode):
    x, y = pair[0].requires_grad_(), pair[1]
    with mode():
        value = criterion(x, y + 0)
    assert not value.requires_grad
    assert_near(value, exact(x, y))


def test_meta_tensors():
    x = torch.empty(2, 3, 20, 30, device="meta", requires_grad=True)
    assert ssim_map(x, x).shape == (2, 3, 10, 20)
    criterion(x, x.detach()).backward()
    assert x.grad.shape == x.shape


def test_tensor_subclasses(pair):
    class Image(torch.Tensor):
        pass

    x, y = pair[0].requires_grad_(), pair[1]
    for image in x.as_subclass(Image), MetaTensor(x):
        assert_near(*torch.autograd.grad(criterion(image, y), x), *torch.autograd.grad(exact(x, y), x))
