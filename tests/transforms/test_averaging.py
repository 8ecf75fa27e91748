import copy
import math

import pytest
import torch
from torch import nn

import orbitwise as ow

IMAGE_GROUPS = [
    "hflip",
    "vflip",
    "rot180",
    "rot90",
    "d4",
    "invert",
    "channels",
    "hflip+rot90+invert",
]


def network(seed=0):
    """In training mode, as a fresh module is."""
    torch.manual_seed(seed)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout()
    model = nn.Sequential(*layers, nn.Linear(64, 5))
    model(torch.rand(8, 3, 6, 6))
    return model


def orbit(spec, x):
    t = ow.transforms.parse(spec)
    return [t.apply(x, row.expand(len(x), -1)) for row in t.grid(x.shape[1:])]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("spec", IMAGE_GROUPS)
@pytest.mark.parametrize("how", [{}, {"over": "logits"}, {"over": "outputs"}, {"layer": "2"}])
def test_groups_give_invariance_and_leave_the_model_alone(spec, how):
    model, x = network(), torch.rand(7, 3, 6, 6)
    model[4].eval()
    before = copy.deepcopy(model)
    averaged = ow.average(model, spec, **how).eval()
    assert max((averaged(view) - averaged(x)).abs().max() for view in orbit(spec, x)) < 1e-5
    assert averaged.exact
    assert averaged.residual(x) < 1e-5
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    assert not model[2]._forward_hooks


@pytest.mark.parametrize("spec", ["shift", "reverse", "negate", "shift+reverse+negate"])
def test_signal_groups_give_invariance(spec):
    model = nn.Sequential(
        nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Flatten(), nn.Linear(18, 4)
    )
    averaged, x = ow.average(model, spec), torch.randn(5, 2, 8)
    assert max((averaged(view) - averaged(x)).abs().max() for view in orbit(spec, x)) < 1e-5


@pytest.mark.parametrize("items", [1, 7, 3000])
def test_each_space_equals_its_definition_for_any_batching(items):
    model, x = network().double().eval(), torch.rand(items, 3, 6, 6, dtype=torch.float64)
    logits = torch.stack([model(view) for view in orbit("d4", x)])
    features = torch.stack([model[:3](view) for view in orbit("d4", x)]).mean(0)
    torch.testing.assert_close(ow.average(model, "d4")(x).exp(), logits.softmax(2).mean(0))
    torch.testing.assert_close(ow.average(model, "d4", over="logits")(x), logits.mean(0))
    torch.testing.assert_close(ow.average(model, "d4", layer="2")(x), model[3:](features))


def test_a_model_that_needs_contiguous_features():
    model = nn.Sequential(nn.Conv2d(3, 2, 3), Function(lambda features: features.view(-1, 32)))
    x = torch.rand(4, 3, 6, 6)
    wanted = (model(x) + model(x.flip(-1))) / 2
    torch.testing.assert_close(ow.average(model, "hflip", over="outputs")(x), wanted)


def test_memory_is_bounded_by_the_size_of_each_call():
    calls = []
    ow.average(lambda x: calls.append(len(x)) or x.mean((2, 3)), "d4")(torch.rand(600, 3, 32, 32))
    assert sum(calls) == 8 * 600
    assert max(calls) <= 128


def test_relu_becomes_half_the_absolute_value_and_averaging_is_linear_and_idempotent():
    def reynolds(function):
        return ow.average(function, "negate", over="outputs")

    x = torch.randn(4, 6)
    torch.testing.assert_close(reynolds(torch.relu)(x), x.abs() / 2)
    torch.testing.assert_close(reynolds(reynolds(torch.exp))(x), x.cosh())
    torch.testing.assert_close(reynolds(lambda v: 2 * v.relu() - v.exp())(x), x.abs() - x.cosh())


def test_jensen():
    def squared(model):
        return sum((model(torch.tensor([[s]])) - 1).square().item() for s in (1.0, -1.0)) / 2

    assert squared(lambda x: x + 1) == 1
    assert squared(ow.average(lambda x: x + 1, "negate", over="outputs")) == 0

    model, x, y = network().eval(), torch.rand(20, 3, 6, 6), torch.arange(20) % 5
    each = torch.stack([nn.functional.cross_entropy(model(v), y) for v in orbit("d4", x)])
    for over in ("probabilities", "logits"):
        assert nn.functional.cross_entropy(ow.average(model, "d4", over=over)(x), y) < each.mean()


def test_logits_probabilities_and_a_single_logit():
    x = torch.tensor([[1.0, -1.0]])
    torch.testing.assert_close(
        ow.average(nn.Identity(), "reverse")(x).exp(), torch.full((1, 2), 0.5)
    )
    assert ow.average(nn.Identity(), "reverse")(x * 1e4).isfinite().all()
    assert "probabilities averaged over reverse" in repr(ow.average(nn.Identity(), "reverse"))

    model, images = network().eval(), torch.rand(4, 3, 6, 6)
    with_softmax = ow.average(nn.Sequential(model, nn.Softmax(1)), "d4")
    torch.testing.assert_close(with_softmax(images), ow.average(model, "d4")(images).exp())

    binary = ow.average(lambda v: v[:, 0] + 1, "reverse")(x)
    assert binary.sigmoid().item() == pytest.approx((1 / (1 + math.exp(-2)) + 0.5) / 2)


@pytest.mark.parametrize(
    ("spec", "views"), [("rotate:180:step=45", None), ("crop:1", None), ("d4", 3)]
)
def test_anything_but_a_whole_group_is_called_approximate(spec, views):
    averaged = ow.average(network(), spec, views=views)
    assert not averaged.exact
    assert "approximate" in repr(averaged)
    assert averaged.residual(torch.rand(5, 3, 6, 6)) > 1e-4


def test_a_path_around_the_layer_does_not_break_invariance():
    model = Function(nn.Flatten())
    model.inner = nn.Conv2d(3, 3, 3, padding=1)
    model.forward = lambda x: (model.inner(x) + x).flatten(1)
    assert ow.average(model, "d4", layer="inner").residual(torch.rand(3, 3, 6, 6)) < 1e-5


def test_gradients_reach_the_inputs_and_the_callers_parameters():
    model = network().double()
    x = torch.rand(2, 3, 6, 6, dtype=torch.float64, requires_grad=True)
    averaged = ow.average(model, "rot90")
    assert torch.autograd.gradcheck(averaged, x, fast_mode=True)
    averaged(x).sum().backward()
    assert model[0].weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("spec", "layer"),
    [
        ("d4", None),
        ("hflip+invert", "2"),
        ("crop:1+rotate:9+jitter+hue+cutout+blur+noise", None),
        ("resized-crop+grey:p=0.5+trivialaugment", None),
    ],
)
def test_export_with_a_free_batch_size(spec, layer, tmp_path):
    averaged = ow.average(network(), spec, layer=layer, views=None if layer else 8)
    free = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(averaged, (torch.rand(3, 3, 6, 6),), dynamic_shapes=free)
    torch.export.save(program, tmp_path / "model.pt2")
    x = torch.rand(5, 3, 6, 6)
    torch.testing.assert_close(program.module()(x), averaged(x))
    torch.testing.assert_close(ow.load_model(tmp_path / "model.pt2")(x), averaged(x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": "logit"}, "Did you mean 'logits'"),
        ({"layer": "9"}, "no layer"),
        ({"views": 0}, "views"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ow.Error, match=message):
        ow.average(network(), "d4", **arguments)
