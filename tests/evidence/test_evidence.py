import copy
import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import orbitwise as ow
from orbitwise._core.randomness import seeded

from support import bars

CURVATURES = ["exact", "kronecker", "lanczos"]


def linear(inputs, outputs=1):
    with seeded(0):
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, outputs, bias=False)).double()


def network():
    with seeded(0):
        front = nn.Conv2d(1, 2, 3, stride=2), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout()
        return nn.Sequential(*front, nn.Flatten(), nn.Linear(18, 2))


@pytest.mark.parametrize("curvature", CURVATURES)
@pytest.mark.parametrize("spec", ["none", "reverse"])
def test_laplace_equals_the_closed_form_for_a_linear_gaussian_model(spec, curvature):
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(20, 4)), rng.normal(size=(20, 2))
    features = x if spec == "none" else (x + x[:, ::-1]) / 2
    covariance = 0.1 * features @ features.T + 0.5 * np.eye(20)
    wanted = stats.multivariate_normal(cov=covariance).logpdf(targets.T).sum()
    options = {"targets": targets, "noise_variance": 0.5, "transform": spec, "epochs": 45}
    found = ow.evidence(linear(4, 2), x, curvature=curvature, **options)
    assert found.log_evidence == pytest.approx(wanted, abs=1e-5)
    assert found.log_evidence == found.fit - found.complexity
    assert found.slope < 1e-3


def test_averaging_raises_the_evidence_of_closed_data():
    options = {"targets": [3, 3], "noise_variance": 1, "prior_variance": 1, "epochs": 12}
    for spec, wanted in (("none", -7.031024), ("reverse", -6.684451)):
        found = ow.evidence(linear(2), np.eye(2), transform=spec, **options)
        assert found.log_evidence == pytest.approx(wanted, abs=1e-5)
    model = linear(2, 2)
    model[1].weight.data = torch.tensor([[0.9, 0.1], [0.1, 0.9]]).double().log()
    fits = [ow.evidence(model, np.eye(2), [0, 0], transform=t).fit for t in ("none", "reverse")]
    assert np.exp(fits) == pytest.approx([0.09, 0.25])


def test_an_optimised_variance_nearly_reaches_the_best_evidence():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 5))
    y = x @ rng.normal(size=5) * 2 + rng.normal(size=30)
    best = max(
        stats.multivariate_normal(cov=variance * x @ x.T + np.eye(30)).logpdf(y)
        for variance in np.geomspace(0.01, 100, 300)
    )
    options = {"targets": y, "noise_variance": 1, "prior_variance": "optimise", "epochs": 30}
    found = ow.evidence(linear(5), x, **options)
    assert (found.log_evidence, found.notes) == (pytest.approx(best, abs=0.01), ())


@pytest.mark.parametrize("curvature", CURVATURES)
def test_the_callers_model_is_unchanged_and_the_counted_parameters_are_listed(curvature):
    model = network()
    model[0].bias.requires_grad_(False)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        found = ow.evidence(model, bars(20, 8), epochs=1, curvature=curvature, transform="hflip")
    assert found.counted == ("0.weight", "1.weight", "1.bias", "5.weight", "5.bias")
    assert "60 parameters counted: 0.weight, 1.weight" in str(found)
    assert all(module.training for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())


def test_a_final_softmax_is_noticed():
    plain = ow.evidence(network(), bars(20, 8), transform="hflip")
    soft = ow.evidence(nn.Sequential(network(), nn.Softmax(1)), bars(20, 8), transform="hflip")
    assert soft.log_evidence == pytest.approx(plain.log_evidence, rel=1e-5)
    assert "read as probabilities" in soft.notes[0]


@pytest.mark.parametrize("curvature", CURVATURES)
def test_a_dead_network_has_a_finite_evidence_and_its_edge_is_flagged(curvature):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2), nn.ReLU(), nn.Linear(2, 2, bias=False))
    for weight in model.parameters():
        nn.init.zeros_(weight)
    found = ow.evidence(model, bars(6, 8), curvature=curvature, prior_variance="optimise")
    assert found.log_evidence == pytest.approx(6 * math.log(0.5))
    assert "edge" in found.notes[0]


def test_memory_is_estimated_before_it_is_taken():
    x, model = np.random.default_rng(0).normal(size=(12, 512)), linear(512, 1000)
    with pytest.raises(ow.Error, match=r"3,906 GB for 512,000 parameters.*--curvature lanczos"):
        ow.evidence(model, x, np.arange(12), curvature="exact", matrix="hessian")
    assert ow.evidence(model, x, np.arange(12)).curvature == "kronecker"


def test_a_round_trip(tmp_path):
    found = ow.evidence(network(), bars(10, 8), transform="rotate:10", views=3)
    found.save(tmp_path / "file")
    assert ow.Evidence.load(tmp_path / "file").to_dict() == found.to_dict()
    assert "only nearly invariant" in str(found)


@pytest.mark.parametrize(
    ("model", "options", "word"),
    [
        (linear(5, 2), {}, "cannot read a batch of N×1×8×8"),
        (nn.Flatten(), {}, "requires a gradient"),
        (linear(64, 3), {"noise_variance": 1}, "3 outputs for 2 targets"),
        (linear(64), {"targets": [1]}, "noise_variance"),
        (linear(64), {"prior_variance": 0}, "--prior-variance"),
        (linear(64), {"matrix": "hessian", "curvature": "kronecker"}, "no form"),
        (linear(64), {"memory": 1e-9}, "The views"),
        (linear(64), {"memory": None}, "--memory takes"),
        (nn.Sequential(linear(64, 2), nn.Threshold(1e9, math.nan)), {}, "NaN"),
    ],
)
def test_bad_arguments_are_named(model, options, word):
    with pytest.raises(ow.Error, match=word):
        ow.evidence(model, bars(6, 8), **options)
