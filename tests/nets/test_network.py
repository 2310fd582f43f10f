import pytest
import torch
from torch import nn
from torch.testing import assert_close

from reverie import ReverieError
from reverie.algos.optimiser import Optimiser, clip
from reverie.algos.settings import AlgoSettings
from reverie.nets.affine import affine
from reverie.nets.device import prepare_device
from reverie.nets.network import Network, Placement


@pytest.mark.parametrize("outputs", [1, 2, 20])
def test_each_member_computes_and_learns_as_a_plain_network_does(outputs):
    network, inputs = Network([3, 5, outputs], [1, 2], Placement(), copies=3), torch.randn(2, 7, 3)
    result = network(inputs)
    gradient = network.gradient(result.square().sum())
    plain = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, outputs))
    for parameter, layer in zip(plain.parameters(), network.layers, strict=True):
        parameter.data = layer[2 * 2 + 1].detach().T.reshape(parameter.shape)
    plain(inputs[1]).square().sum().backward()
    assert_close(result[2, 1], plain(inputs[1]))
    assert_close(gradient[2, 1], torch.cat([p.grad.t().flatten() for p in plain.parameters()]))


@pytest.mark.parametrize("outputs", [1, 20])
def test_emulated_bfloat16_gives_what_torchs_own_does(outputs, monkeypatch):
    monkeypatch.setattr("reverie.nets.affine.emulates_bfloat16", lambda device: True)
    shapes = [(2, 7, 30), (2, 30, outputs), (2, 1, outputs)]
    x, matrix, bias = given = [torch.randn(s).bfloat16().requires_grad_() for s in shapes]
    ours, theirs = affine(x, matrix, bias), torch.baddbmm(bias, x, matrix)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each.sum(), given) for each in (ours, theirs)))


def test_bfloat16_products_stay_close_and_return_float32():
    inputs = torch.randn(1, 7, 3)
    exact, rough = (
        Network([3, 8, 2], [1], Placement(precision=p))(inputs)
        for p in (torch.float32, torch.bfloat16)
    )
    assert_close(rough, exact, atol=0.03, rtol=0.03)
    assert not torch.equal(rough, exact)


@pytest.mark.parametrize(
    ("settings", "plain"),
    [
        ({"weight_decay": 0.1}, lambda p: torch.optim.AdamW(p, 0.01, weight_decay=0.1)),
        ({"optimiser": "sgd"}, lambda p: torch.optim.SGD(p, 0.01, momentum=0.9)),
        ({"optimiser": "rmsprop"}, lambda p: torch.optim.RMSprop(p, 0.01)),
    ],
)
@pytest.mark.parametrize("accumulate", [1, 3])
def test_optimisers_step_as_torchs_do(settings, plain, accumulate):
    ours, theirs = torch.ones(2, 4), torch.ones(2, 4, requires_grad=True)
    optimiser = Optimiser(ours, AlgoSettings(learning_rate=0.01, accumulate=accumulate, **settings))
    reference = plain([theirs])
    for gradients in torch.randn(5, accumulate, 2, 4):
        assert [optimiser.step(each) for each in gradients] == [False] * (accumulate - 1) + [True]
        theirs.grad = gradients.mean(0)
        reference.step()
    assert_close(ours, theirs.detach())


def test_clipping_is_by_member():
    assert_close(
        clip(torch.tensor([[30.0, 40], [0.3, 0.4]]), 1), torch.tensor([[0.6, 0.8], [0.3, 0.4]])
    )


def test_asking_for_an_absent_gpu_is_explained(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert prepare_device("auto").type == "cpu"
    with pytest.raises(ReverieError, match="finds no GPU"):
        prepare_device("cuda")
