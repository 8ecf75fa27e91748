import itertools

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from torch import nn

import orbitwise as ow
from orbitwise._audit.classes import summarise_views
from orbitwise._train.schedules import SCHEDULES

from support import Offsets

EVEN, SKEWED = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()


class PlusOne(Offsets):
    """Its views are x and x + 1, and every draw is the second."""

    def __init__(self):
        super().__init__(1)

    def draw(self, uniform, shape):
        return torch.ones_like(uniform)


def regulariser(clean, moved):
    """Of a model with these logits for the items and for their views."""
    x = torch.zeros(3, 1, 1)
    return ow.invariance_loss(
        lambda batch: torch.where(batch[:, 0] > 0, moved, clean), x, PlusOne()
    )


def test_the_regulariser_runs_from_the_clean_prediction_to_the_transformed_one():
    assert regulariser(EVEN, SKEWED).item() == pytest.approx(0.510826, abs=1e-6)
    assert regulariser(SKEWED, EVEN).item() == pytest.approx(0.368064, abs=1e-6)


def test_gradients_pass_through_both_terms():
    clean, moved = EVEN.clone().requires_grad_(), SKEWED.clone().requires_grad_()
    regulariser(clean, moved).backward()
    # In the logits, KL(p ‖ q) has the slopes p (ln(p/q) − KL) and q − p.
    assert clean.grad[0].tolist() == pytest.approx([-0.549306, 0.549306], abs=1e-6)
    assert moved.grad[0].tolist() == pytest.approx([0.4, -0.4], abs=1e-6)


def test_the_invariance_metric_is_the_mean_over_ordered_pairs():
    two = summarise_views([EVEN.double(), SKEWED.double()])
    assert two.divergence[0] == pytest.approx(0.439445, abs=1e-6)

    views = np.random.default_rng(0).dirichlet(np.ones(4), size=(5, 3))
    pairs = [stats.entropy(p, q, axis=1) for p, q in itertools.permutations(views, 2)]
    assert summarise_views(torch.tensor(views).log()).divergence == pytest.approx(np.mean(pairs, 0))


@pytest.mark.parametrize("method", ["augment", "regularise", "average"])
def test_a_step_of_training_descends_the_papers_loss(method):
    rng = np.random.default_rng(0)
    x, y, start = rng.random((24, 5)), np.arange(24) % 3, rng.normal(size=15)

    def loss(weights):
        p, q = (special.softmax(v @ weights.reshape(3, 5).T, axis=1) for v in (x[:18], x[:18] + 1))
        judged = {"augment": q, "regularise": p, "average": (p + q) / 2}[method]
        penalty = 3 * stats.entropy(p, q, axis=1).mean() * (method == "regularise")
        return penalty - np.log(judged[np.arange(18), y[:18]]).mean()

    model = nn.Sequential(nn.Flatten(), nn.Linear(5, 3, bias=False))
    model[1].weight.data = torch.tensor(start).reshape(3, 5).float()
    one_step = {"schedule": "zhu", "epochs": 1, "validation": 0, "test": (x[18:], y[18:])}
    result = ow.train(
        x[:18], y[:18], transforms=PlusOne(), method=method, model=model, weight=3, **one_step
    )
    (reached,) = result.model.parameters()
    slope = optimize.approx_fprime(start, loss) + 5e-4 * start  # with Zhu et al.'s weight decay
    assert result.history[0].loss == pytest.approx(loss(start), rel=1e-5)
    assert reached.detach().numpy().ravel() == pytest.approx(start - 0.01 * slope, abs=1e-6)


def test_zhus_rate_falls_tenfold_every_fifty_epochs():
    rates = [SCHEDULES["zhu"].rate_at(epoch / 110) for epoch in (0, 49, 50, 99, 100, 109)]
    assert rates == pytest.approx([0.01, 0.01, 0.001, 0.001, 0.0001, 0.0001])


def test_loader_workers_draw_differently_and_reproducibly():
    class Copies(torch.utils.data.Dataset):
        transform = ow.transforms.parse("rotate:30")

        def __len__(self):
            return 8

        def __getitem__(self, index):
            return self.transform(torch.linspace(0, 1, 64).reshape(1, 8, 8))

    def two_epochs():
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(
            Copies(), 2, num_workers=2, multiprocessing_context="fork"
        )
        return torch.cat([*loader, *loader])

    first = two_epochs()
    assert len(first.unique(dim=0)) == 16
    assert torch.equal(first, two_epochs())
