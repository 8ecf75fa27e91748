import copy
import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions, nn

import orbitwise as ow
from orbitwise import bounds
from orbitwise._certify.stochastic import (
    AveragingClassifier,
    Gaussians,
    count_errors,
    sampled_error,
)
from orbitwise._certify.training import split_for_bound
from orbitwise._core.orbit import Orbit
from orbitwise._models.small import NETWORKS, small_network

from support import CPU, bars

QUICK = {"width": 4, "epochs": 1, "draws": 200}


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def stochastic(name, data, spec="hflip"):
    orbit = Orbit.plan(ow.transforms.parse(spec), data.form, most=None, drawn=1, seed=0)
    predictor = AveragingClassifier(
        small_network(name, data.form.shape, 2, width=2, seed=0), orbit, CPU
    )
    centre = predictor.initial_weights()
    shift, log_ratio = torch.randn(2, len(centre), generator=generator()) / 2
    return predictor, Gaussians(centre, predictor.natural_scales(), shift, log_ratio)


def true_risk(certificate):
    """Of a linear posterior on N(±1, 1) inputs, by quadrature: each margin is Gaussian."""
    saved, x = certificate.posterior, np.linspace(-8, 8, 4001)
    mean = saved.prior_mean + saved.prior_scale * saved.shift
    variance = (saved.prior_scale * np.exp(saved.log_ratio)) ** 2
    z = (x - saved.input_offset) / saved.input_spread
    margin = (mean[1] - mean[0]) * z + mean[3] - mean[2]
    says_one = stats.norm.cdf(margin / np.sqrt(variance[:2].sum() * z**2 + variance[2:].sum()))
    wrong = stats.norm.pdf(x, -1) * says_one + stats.norm.pdf(x, 1) * (1 - says_one)
    return wrong.sum() * (x[1] - x[0]) / 2


@pytest.mark.parametrize("prior", ["learned", "data-free"])
def test_certificates_lie_above_a_known_true_risk(prior):
    failures, gaps = 0, []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1600)
        x = rng.normal(2.0 * y - 1)[:, None, None]
        options = {"model": "linear", "epochs": 3, "draws": 3000, "delta": 0.1, "seed": seed}
        found = ow.certify(x[:600], y[:600], test=(x[600:], y[600:]), prior=prior, **options)
        risk = true_risk(found)
        failures += found.bound < risk
        gaps.append((found.bound - risk, found.empirical_error - risk, found.test_error - risk))
    slack, *biases = np.mean(gaps, axis=0)
    assert failures <= 1
    assert 0 < slack < 0.2
    assert np.abs(biases).max() < 0.025


@pytest.mark.parametrize("name", NETWORKS)
def test_batched_draws_equal_one_float64_network_at_a_time(name):
    data = ow.load(bars(30, side=8))
    predictor, weights = stochastic(name, data)
    rows, network, wanted = torch.arange(30).view(15, 2), copy.deepcopy(predictor.network), 0
    for line, drawn in zip(rows, weights.draw(15, generator()), strict=True):
        nn.utils.vector_to_parameters(drawn.double(), network.parameters())
        x = data.x[line].double() / 255
        beliefs = network(x).softmax(1) + network(x.flip(-1)).softmax(1)
        wanted += int((beliefs.argmax(1) != data.y[line]).sum())
    assert count_errors(predictor, weights, data, rows, generator()) == wanted


def test_the_kl_and_the_draws_are_those_of_the_stated_gaussians():
    _, weights = stochastic("linear", ow.load(bars(4, side=8)))
    mean = weights.centre + weights.deviation * weights.shift
    posterior = distributions.Normal(mean, weights.deviation * weights.log_ratio.exp())
    prior = distributions.Normal(weights.centre, weights.deviation)
    wanted = float(distributions.kl_divergence(posterior, prior).sum())
    assert float(weights.kl()) == pytest.approx(wanted, rel=1e-5)
    scores = (weights.draw(500, generator()) - mean) / posterior.scale
    assert stats.kstest(scores.flatten(), "norm").pvalue > 0.01


def test_the_monte_carlo_correction_fails_no_more_often_than_delta():
    data = ow.load(bars(10, side=8))
    predictor, weights = stochastic("linear", data, "none")
    truth = sampled_error(predictor, weights, data, 40_000, generator())
    means = [sampled_error(predictor, weights, data, 30, generator(s)) for s in range(1, 101)]
    assert sum(bounds.monte_carlo_bound(m, draws=30, delta=0.2).value < truth for m in means) <= 20


def test_the_bound_follows_from_the_printed_figures_with_delta_shared():
    found = ow.certify(
        bars(100, 8), transforms=["hflip", "vflip"], runs=3, test=bars(40, 8, 1), **QUICK
    )
    assert (found.n, found.n_prior, found.views, found.choices) == (50, 50, 4, 72)
    error = bounds.monte_carlo_bound(found.empirical_error, draws=200, delta=0.01 / 3).value
    wanted = bounds.kl_bound(error, kl=found.kl, n=50, delta=0.04 / 72).value
    assert found.bound == pytest.approx(wanted)
    assert stats.binom.cdf(round(40 * found.test_error), 40, found.test_bound) == pytest.approx(
        0.05 / 3
    )
    assert "over 4 views by hflip+vflip" in found.predictor


def test_the_prior_sees_nothing_of_the_bounds_examples():
    x, y = bars(60, side=8)
    first = ow.certify(x, y, transforms="crop:1", method="augment", **QUICK)
    x[first.bound_rows], y[first.bound_rows] = 255 - x[first.bound_rows], 0
    second = ow.certify(x, y, transforms="crop:1", method="augment", **QUICK)
    assert np.array_equal(first.posterior.prior_mean, second.posterior.prior_mean)
    assert first.posterior.input_offset == second.posterior.input_offset
    assert not np.array_equal(first.posterior.shift, second.posterior.shift)


def test_n_counts_originals_and_their_copies_stay_on_one_side():
    x, y = bars(20, side=8)
    data = ow.load(np.concatenate([x, x[..., ::-1], x]), np.tile(y, 3))
    for_prior, examples = split_for_bound(data, 0.5, seed=0)
    assert (len(for_prior), len(set(examples.rows % 20)), len(examples)) == (30, 10, 10)
    assert not set(for_prior.rows % 20) & set(examples.rows % 20)
    found = ow.certify(data, prior="data-free", **QUICK)
    assert (found.n, found.n_prior, found.vacuous) == (20, 0, True)
    assert "vacuous" in str(found)


def test_a_data_free_prior_gives_a_bound_below_chance():
    found = ow.certify(bars(400), transforms="hflip", prior="data-free", epochs=4)
    assert found.empirical_error < found.bound < 0.5
    assert not found.vacuous
    assert not found.posterior.prior_mean.any()


def test_another_person_can_check_the_figure(cli, tmp_path):
    x, y = bars(80, side=8)
    data, other, saved = tmp_path / "bars.npz", tmp_path / "other.npz", tmp_path / "saved"
    np.savez(data, x=x, y=y, x_test=x[:9], y_test=y[:9])
    np.savez(other, x=x, y=1 - y)
    flags = "-t", "rotate:10", "--views", 3, "--epochs", 1, "--draws", 99, "--samples", 60
    found = cli("certify", data, *flags, "--json", "--save", saved).json
    assert {"bound", "empirical_error", "test_error", "kl", "n", "n_prior", "delta"} <= found.keys()
    assert "shift" not in found["posterior"]
    assert cli("certify", data, "--check", saved, "--json").json == found
    assert cli("certify", other, "--check", saved).is_one_error("does not hold the items")
    assert cli("certify", data, "--check", saved, "--delta", 0.5).is_one_error("--delta")

    certificate = ow.Certificate.load(saved)
    assert dataclasses.replace(certificate, bound=0.0, kl=0.0).check(data).to_dict() == found
    with pytest.raises(ow.Error, match="preset priors"):
        dataclasses.replace(certificate, prior="data-free").check(data)


def test_a_certificate_outlives_its_policy_file(tmp_path):
    data, policy = bars(80, side=8), tmp_path / "policy.json"
    ow.rank(data, transforms="none", require="hflip").save_policy(policy)
    certificate = ow.certify(data, transforms=policy, epochs=1, draws=99)
    policy.unlink()
    assert (certificate.transform, certificate.check(data).bound) == ("hflip", certificate.bound)


def test_a_stored_certificate_still_names_the_same_predictor():
    stored = ow.Certificate.load(Path(__file__).parents[1] / "stored/Certificate-1.safetensors")
    again = stored.check("digits")
    assert again.empirical_error == pytest.approx(stored.empirical_error, abs=0.04)
    assert (again.kl, stored.vacuous) == (pytest.approx(stored.kl), False)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (("--delta", 1), "--delta"),
        (("--prior-share", 0), "--prior-share"),
        (("--samples", 10), "the bound needs 8"),
        (("--model", "resnet"), "--model"),
        (("-t", "reverse"), "needs signals"),
        (("--check", "absent"), "no such file"),
    ],
)
def test_a_bad_flag_gets_one_error(cli, flags, word):
    assert cli("certify", "digits", *flags).is_one_error(word)
