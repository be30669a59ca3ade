import pytest
import torch
from torch import nn

from cyclegan.common.errors import UserError
from cyclegan.model.junyanz import load_junyanz_generator
from cyclegan.model.paper import Critic, PatchGAN, WideConv
from cyclegan.translation import Translator

from ..helpers import noise
from ..objectives.helpers import make_generator


@pytest.mark.parametrize(
    ("scores", "field"), [(lambda x: PatchGAN(1, 4, normalise=False)(x), 70), (lambda x: Critic(4)(x)[0], 60)]
)
def test_receptive_field(scores, field):
    x = torch.randn(1, 1, 160, 160, requires_grad=True)
    scores(x)[0, 0, 9, 9].backward()
    assert [int(x.grad[0, 0].any(dim).sum()) for dim in (0, 1)] == [field, field]


def test_the_papers_generator():
    generator = make_generator("paper", 64, 9)
    assert len(generator.blocks) == 9
    assert sum(isinstance(module, (nn.Conv2d, nn.ConvTranspose2d)) for module in generator.modules()) == 3 + 18 + 3


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 3), (5, 1), (1, 1)])
def test_each_form_of_the_wide_convolution_is_torchs(inputs, outputs, folds, monkeypatch):
    ours, x = WideConv(inputs, outputs, bias=True).double(), torch.randn(2, inputs, 12, 20).double()
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: folds)
    theirs = nn.Conv2d(inputs, outputs, 7, padding=3, padding_mode="reflect").double()
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(x), theirs(x))
    torch.testing.assert_close(*(torch.autograd.grad(net(x).sin().sum(), net.weight) for net in (ours, theirs)))


@pytest.mark.parametrize("side", [24, 28, 36])
def test_the_critics_slopes_and_their_gradients_are_autograds(side):
    critic, x = Critic(4), torch.randn(3, 1, side, side + 4, requires_grad=True)
    scores, slopes = critic(x, with_slopes=True)
    (wanted,) = torch.autograd.grad(scores.flatten(1).mean(1).sum(), x, create_graph=True)
    weights = [layer.weight for layer in critic if isinstance(layer, nn.Conv2d)]
    gradients = [torch.autograd.grad(each.square().sum(), weights) for each in (slopes, wanted)]
    for ours, theirs in (slopes, wanted), *zip(*gradients, strict=True):
        assert (ours - theirs).norm() <= 1e-5 * theirs.norm()


class Block(nn.Module):
    def __init__(self, n, norm):
        super().__init__()
        half = lambda: [nn.ReflectionPad2d(1), nn.Conv2d(n, n, 3), norm(n)]  # noqa: E731
        self.conv_block = nn.Sequential(*half(), nn.ReLU(), *half())

    def forward(self, x):
        return x + self.conv_block(x)


def published_generator(channels, blocks, norm=nn.InstanceNorm2d, n=4):
    """The architecture of CycleGAN's paper, with the parameter names of junyanz's files."""
    layers = [nn.ReflectionPad2d(3), nn.Conv2d(channels, n, 7), norm(n), nn.ReLU()]
    for k in n, 2 * n:
        layers += [nn.Conv2d(k, 2 * k, 3, 2, 1), norm(2 * k), nn.ReLU()]
    layers += [Block(4 * n, norm) for _ in range(blocks)]
    for k in 2 * n, n:
        layers += [nn.ConvTranspose2d(2 * k, k, 3, 2, 1, 1), norm(k), nn.ReLU()]
    return nn.ModuleDict({"model": nn.Sequential(*layers, nn.ReflectionPad2d(3), nn.Conv2d(n, channels, 7), nn.Tanh())})


@pytest.mark.parametrize(("channels", "blocks"), [(1, 9), (3, 6)])
def test_junyanz_files_load(tmp_path, channels, blocks):
    theirs, path = published_generator(channels, blocks), tmp_path / "latest_net_G_A.pth"
    torch.save({**theirs.state_dict(), "model.2.running_mean": torch.zeros(4)}, path)  # as old files have
    x = torch.rand(1, channels, 32, 40)
    torch.testing.assert_close(load_junyanz_generator(path)[0](x).clean, theirs.model(x), atol=1e-4, rtol=0)
    assert Translator(path)(noise()).shape[:2] == (32, 40)


def test_other_pth_files_are_refused(tmp_path):
    torch.save(published_generator(3, 9, nn.BatchNorm2d).state_dict(), tmp_path / "batch.pth")
    torch.save(published_generator(1, 1), tmp_path / "pickled_code.pth")
    state = published_generator(1, 9).state_dict()
    torch.save(
        {key: value for key, value in state.items() if "weight" in key or "model.26" in key}, tmp_path / "no_norm.pth"
    )
    torch.save({**state, "model.7.filt": torch.ones(8, 1, 3, 3)}, tmp_path / "cut.pth")
    (tmp_path / "empty.pth").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match=f"{path.name} is not a generator"):
            load_junyanz_generator(path)
