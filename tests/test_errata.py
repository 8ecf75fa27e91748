"""Each test shows one entry of docs/errata.md."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import nn

import orbitwise as ow
from orbitwise import bounds
from orbitwise._train.losses import gradient_variance

ROOT = Path(__file__).parents[1]


def line(inputs):
    model = nn.Sequential(nn.Flatten(), nn.Linear(inputs, 1, bias=False)).double()
    nn.init.zeros_(model[1].weight)
    return model


@pytest.mark.parametrize(("rank", "printed", "true"), [(4, 0.1, 0.187997), (1, 0.01, 0.079788)])
def test_e1_the_printed_gaussian_bounds_lie_below_the_truth(rank, printed, true):
    found = bounds.gaussian_rademacher(rank, n=100)
    assert found.value == pytest.approx(true, abs=1e-6)
    assert printed < found.value < found.upper_bound == pytest.approx(math.sqrt(rank / 100))


def test_e2_the_loss_bound_must_not_multiply_the_complexity():
    # A function that is 0 on the sample and B elsewhere has gap B, and its class complexity B/2.
    top, known = 0.01, {"n": 1000, "loss_bound": 0.01}
    printed = bounds.generalisation(0, rademacher=top * top / 2, **known).value
    assert printed == pytest.approx(0.0014, abs=5e-5)
    assert printed < top <= bounds.generalisation(0, rademacher=top / 2, **known).value


def test_e3_the_constant_24_is_loose():
    n = 10**6
    integral = bounds.cover_dudley([n], epsilon=0, lipschitz=0, output_bound=1, alpha=0).value
    unrounded = bounds.dudley(lambda tau: math.log(2 / tau), n=n, output_bound=1, alpha=0).value
    assert [integral * 1000, unrounded * 1000] == pytest.approx([12.89, 15.07], abs=0.01)
    assert bounds.direct_bound([n], np.zeros(n), lipschitz=0, output_bound=1).value < n**-0.5
    assert [bounds.orbit_bound([k], output_bound=1).vacuous for k in (576, 577)] == [True, False]


def test_e4_an_observed_gradient_is_no_lipschitz_constant():
    # Smooth steps are flat at 0, 1, …, 8 and take any signs there, so their complexity is 1.
    x = torch.arange(9.0, dtype=torch.float64, requires_grad=True)
    zigzag = torch.cos(math.pi * x)
    observed = float(torch.autograd.grad(zigzag.sum(), x)[0].abs().max())
    covers = ow.cover(np.arange(9.0), transforms="none", epsilon=4)["none"].covers
    assert bounds.least_direct_bound(covers, lipschitz=observed, output_bound=1).value < 0.3
    assert bounds.least_direct_bound(covers, lipschitz=math.pi, output_bound=1).value >= 1


@pytest.mark.parametrize(
    ("spec", "means", "exact"), [("shift", [2.5, 2.5], True), ("shift:1", [2, 3], False)]
)
def test_e4_a_mean_over_a_set_that_is_no_group_is_not_invariant(spec, means, exact):
    # One step either way brings 5, 0, 1 to the front of the first, and 4, 5, 0 to the second.
    x = torch.tensor([[[0.0, 1, 2, 3, 4, 5]], [[5.0, 0, 1, 2, 3, 4]]])
    first_value = ow.average(lambda batch: batch[:, :, 0], spec, over="outputs")
    assert first_value(x).flatten().tolist() == pytest.approx(means)
    assert first_value.exact is exact


def test_e7_the_text_is_followed_where_the_authors_code_departs():
    assert len(ow.transforms.parse("rotate:30:step=1").grid((1, 8, 8))) == 61
    assert ow.transforms.parse("crop:4")(torch.ones(20, 1, 8, 8), seed=0).min() == 1
    far_apart = ow.cover(np.arange(20.0), transforms="none", epsilon=0.5, method="kmedoids")
    together = ow.cover(np.arange(20.0), transforms="none", epsilon=99, method="kmedoids")
    assert [result["none"].covers[0].size for result in (far_apart, together)] == [20, 1]


def test_e9_averaging_can_lower_the_evidence():
    options = {"targets": [3], "noise_variance": 1, "prior_variance": 1, "epochs": 12}
    found = [
        ow.evidence(line(2), np.array([[1.0, -1.0]]), transform=spec, **options).log_evidence
        for spec in ("none", "reverse")
    ]
    assert found == pytest.approx([-2.968245, -5.418939], abs=1e-5)


def test_e9_on_closed_data_even_a_harmful_group_passes():
    x = np.array([[1.0, -1.0], [-1.0, 1.0]])  # the swap changes the true function's sign
    options = {"targets": [3, 3], "noise_variance": 1, "prior_variance": 1, "epochs": 12}
    plain, averaged = (ow.evidence(line(2), x, transform=t, **options) for t in ("none", "reverse"))
    assert averaged.log_evidence > plain.log_evidence


def test_e10_averaging_can_raise_the_error_and_so_the_bound():
    def model(x):  # the first value is the probability of class 0
        return torch.cat([x[:, :, 0], 1 - x[:, :, 0]], dim=1)

    x = np.array([[0.6, 0.6, 0], [0.4, 0.4, 1]])
    found = ow.audit(model, x, [0, 1], transforms="shift")["shift"]
    errors = {"error": 1 - found.mean_accuracy, "averaged_error": 1 - found.averaged_accuracy}
    assert errors == pytest.approx({"error": 1 / 3, "averaged_error": 1})
    lemma = bounds.kl_lemma([1, 0, 0], [1 / 3] * 3, fibres=[0, 0, 0])
    assert (lemma.kl_before, lemma.kl_after) == pytest.approx((math.log(3), 0))
    gain = bounds.averaging_gain(lemma, **errors, n=1000, beta=1)
    assert not gain.guaranteed
    assert gain.averaged.value > gain.plain.value


def test_e11_tuning_beta_is_not_free():
    known, betas = {"kl": 5, "n": 1000}, np.linspace(0.3, 0.5, 201)
    tuned = min(bounds.catoni(0.1, beta=beta, **known).value for beta in betas)
    paid_for = min(bounds.catoni(0.1, beta=beta, choices=201, **known).value for beta in betas)
    assert tuned == pytest.approx(0.142144, abs=1e-6)
    assert tuned < bounds.kl_bound(0.1, **known).value < paid_for


def test_e12_averaging_outputs_can_raise_the_gradients_variance():
    theta = torch.ones((), dtype=torch.float64, requires_grad=True)
    examples = [(torch.tensor([[1.0]]), 0), (torch.tensor([[2.0]]), 2)]

    def model(x):
        return theta * x.relu()

    def loss(function, y):
        return lambda x: (function(x) - y).square() / 2

    def averaged(function):
        return ow.average(function, "negate", over="outputs")

    sampled = [loss(model, y)(sign * x) for x, y in examples for sign in (1, -1)]
    mean_loss = [averaged(loss(model, y))(x) for x, y in examples]
    mean_output = [loss(averaged(model), y)(x) for x, y in examples]
    found = [gradient_variance(losses, [theta]) for losses in (sampled, mean_loss, mean_output)]
    # By hand, the gradients are (1, 0, 0, 0), (1/2, 0) and (1/4, -1).
    assert found == pytest.approx([0.1875, 0.0625, 0.390625])


def test_e12_averaging_logits_obeys_jensen():
    x = np.random.default_rng(0).normal(size=(20, 2))
    closed, y = np.concatenate([x, x[:, ::-1]]), np.arange(40) % 2
    model = nn.Sequential(nn.Flatten(), nn.Linear(2, 2, bias=False))
    model[1].weight.data = torch.tensor([[3.0, 0.0], [0.0, -1.0]])
    fits = [
        ow.evidence(model, closed, y, transform=spec, over=over).fit
        for spec, over in (("none", "logits"), ("reverse", "logits"), ("reverse", "probabilities"))
    ]
    margins = (1 - 2 * y) * np.stack([closed @ [3, 1], closed @ [1, 3]])  # of the true class
    chances = special.expit(margins)
    wanted = np.log([chances[0], special.expit(margins.mean(0)), chances.mean(0)]).sum(1)
    assert fits == pytest.approx(wanted, rel=1e-5)
    assert fits[0] < min(fits[1:])


def test_e13_the_variance_multiplies_the_eigenvalue():
    model, x = line(1), np.array([1.0, 2.0])
    nn.init.constant_(model[1].weight, 1 / 3)
    found = ow.evidence(model, x, targets=x, noise_variance=1)
    true = stats.multivariate_normal(cov=np.eye(2) + 0.1 * np.outer(x, x)).logpdf(x)
    assert (found.log_evidence, found.slope) == pytest.approx((true, 0), abs=1e-6)
    printed = found.log_evidence + (found.log_determinant - math.log((5 + 1 / 0.1) / 0.1)) / 2
    assert (found.log_evidence, printed) == pytest.approx((-3.707276, -6.009861), abs=1e-6)


def test_e13_small_eigenvalues_add_up():
    found = ow.evidence(line(100), np.eye(100), targets=np.zeros(100), noise_variance=1)
    assert found.complexity == pytest.approx(4.766, abs=5e-4)  # a hundred eigenvalues of 1


def test_e14_a_log_determinant_of_kept_terms_is_never_negative():
    # (ab - 3)²/2 has a saddle at a = b = 0, where its Hessian has the eigenvalues 3 and -3.
    model = nn.Sequential(line(1), line(1))
    found = ow.evidence(model, np.array([1.0]), targets=[3], noise_variance=1, matrix="hessian")
    assert found.log_determinant == pytest.approx(math.log(1 + 0.1 * 3))  # with both, ln 0.91


def test_e15_table_7_fits_the_radii_of_table_9(real_data):
    found = ow.cover(real_data / "cifar100.npz", transforms="hflip", epsilon=[7.6, 9.4])["hflip"]
    at_table_9s, at_its_own = (cover.size for cover in found.covers)
    assert at_table_9s == pytest.approx(945, abs=15)  # which the table prints under 9.4
    assert at_its_own < 800


def test_every_entry_of_the_page_cites_a_test_that_exists():
    entries = re.split(r"^### E\d+", (ROOT / "docs/errata.md").read_text("utf-8"), flags=re.M)[1:]
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("*.py"))
    cited = [re.findall(r"`(test_\w+)`", entry) for entry in entries]
    assert len(cited) == 15
    assert all(names and all(f"def {name}(" in source for name in names) for names in cited)
