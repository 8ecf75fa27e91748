import itertools

import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise._audit.metrics import summarise_views
from orbitwise._train.gradients import gradient_variance
from orbitwise._train.losses import divergence
from orbitwise._train.schedules import SCHEDULES
from orbitwise._train.trainer import Recipe, Trainer

from support import CPU, Offsets, bars

EVEN, SKEWED = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()


def test_the_regulariser_runs_from_the_clean_prediction_to_the_transformed_one():
    class AlwaysOne(Offsets):
        def draw(self, uniform, shape):
            return torch.ones_like(uniform)

    def model(x):
        return torch.where(x[:, 0] > 0, SKEWED, EVEN)

    loss = ow.invariance_loss(model, torch.zeros(3, 1, 1), AlwaysOne(1))
    assert loss.item() == pytest.approx(0.510826, abs=1e-6)
    assert divergence(SKEWED, EVEN).item() == pytest.approx(0.368064, abs=1e-6)


def test_gradients_pass_through_both_terms():
    clean, moved = EVEN.clone().requires_grad_(), SKEWED.clone().requires_grad_()
    divergence(clean, moved).backward()
    assert min(clean.grad.abs().min(), moved.grad.abs().min()) > 0.1


def test_the_invariance_metric_is_the_mean_over_ordered_pairs():
    two = summarise_views([EVEN.double(), SKEWED.double()])
    assert two.divergence[0] == pytest.approx(0.439445, abs=1e-6)

    views = torch.randn(5, 1, 4, dtype=torch.float64).log_softmax(2)
    pairs = [divergence(a, b) for a, b in itertools.permutations(views, 2)]
    assert summarise_views(views).divergence[0] == pytest.approx(sum(pairs) / 20)


@pytest.mark.parametrize(("method", "spec"), [("augment", "none"), ("regularise", "rot90")])
def test_the_trainers_loss_is_the_papers(method, spec):
    transformation = ow.transforms.parse(spec)
    recipe = Recipe(
        model=nn.Sequential(nn.Flatten(), nn.Linear(144, 2)),
        transformation=transformation,
        method=method,
        schedule=SCHEDULES["zhu"],
        epochs=1,
        weight=3,
    )
    trainer = Trainer(recipe, ow.load(bars(16)), CPU)
    clean, moved, labels = next(trainer._batches(1))
    logits = trainer.network(clean / (255 if method == "augment" else 1))
    wanted = nn.functional.cross_entropy(logits, labels) + 3 * divergence(
        logits, trainer.network(moved)
    )
    torch.testing.assert_close(trainer.loss(clean, moved, labels), wanted)


def test_zhus_rate_falls_tenfold_every_fifty_epochs():
    rates = [SCHEDULES["zhu"].rate_at(epoch / 110) for epoch in (0, 49, 50, 99, 100, 109)]
    assert rates == pytest.approx([0.01, 0.01, 0.001, 0.001, 0.0001, 0.0001])


def test_averaging_the_loss_lowers_gradient_variance_and_averaging_outputs_may_not():
    theta = torch.ones((), dtype=torch.float64, requires_grad=True)
    examples = [(torch.tensor([[1.0]]), 0), (torch.tensor([[2.0]]), 2)]

    def model(x):
        return theta * x.relu()

    def loss(function, x, y):
        return (function(x) - y).square().sum() / 2

    averaged = ow.average(model, "negate", over="outputs")
    sampled = (loss(model, sign * x, y) for x, y in examples for sign in (1, -1))
    mean_loss = ((loss(model, x, y) + loss(model, -x, y)) / 2 for x, y in examples)
    mean_output = (loss(averaged, x, y) for x, y in examples)
    variances = [gradient_variance(losses, [theta]) for losses in (sampled, mean_loss, mean_output)]
    assert variances == pytest.approx([0.1875, 0.0625, 0.390625])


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
