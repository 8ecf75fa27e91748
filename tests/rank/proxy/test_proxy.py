import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import orbitwise as ow
from orbitwise._rank import effects
from orbitwise._rank.proxy import model
from orbitwise._rank.proxy.ridge import held_out, held_out_in_span
from orbitwise._rank.scorer import Scorer

from support import CPU, bars


def refitted(kernel, ridge, targets, groups):
    """Train without each group in turn."""
    blocks = len(kernel) // len(targets)
    predictions = torch.empty_like(targets)
    for group in groups.unique():
        kept = (groups != group).repeat(blocks)
        dual = torch.linalg.solve(
            (kernel + ridge.diag())[kept][:, kept], targets.repeat(blocks, 1)[kept]
        )
        predictions[groups == group] = kernel[: len(targets)][groups == group][:, kept] @ dual
    return predictions


@given(st.integers(4, 30), st.integers(1, 2), st.integers(2, 30), st.integers(0, 10**6))
def test_closed_forms_equal_refitting(n, blocks, group_count, seed):
    torch.manual_seed(seed)
    points, targets = torch.randn(blocks * n, 5).double(), torch.randn(n, 3).double()
    kernel = torch.exp(-(torch.cdist(points, points) ** 2) / 6)
    ridge, groups = 0.02 + torch.rand(blocks * n).double(), torch.randperm(n) % min(group_count, n)
    wanted = refitted(kernel, ridge, targets, groups)
    found = held_out(kernel.float(), ridge.float(), targets, groups)
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)

    design, basis = kernel[:, :3], kernel[:3, :3]
    same_item = torch.eye(n, dtype=torch.bool).repeat(blocks, blocks)
    wanted = refitted(
        torch.where(same_item, kernel, design @ basis.inverse() @ design.T), ridge, targets, groups
    )
    own = kernel.view(blocks, n, blocks, n).diagonal(dim1=1, dim2=3).movedim(2, 0)
    found = held_out_in_span(
        *(part.float() for part in (design, basis, own, ridge)), targets, groups
    )
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)


THIRDS = [0, 1 / 3, 1 / 3, 1 / 3]


@pytest.mark.parametrize(
    ("parts", "mix", "weights", "views"),
    [
        (1, None, [[1, 0, 0, 0], THIRDS], [1, 3]),
        (1, [[0.25, 0.75]], [[0.25] * 4], [4]),
        (2, None, [[1, 0, 0, 0], [0, 0.5, 0, 0.5], [0, 0, 1, 0]], [1, 2, 1]),
        (3, None, np.eye(4).tolist(), [model.UNSEEN, 1, 1, 1]),
    ],
)
def test_the_proxy_model_equals_its_float64_definition(parts, mix, weights, views):
    x, y = bars(30)
    scorer = Scorer(ow.load(x, np.where(np.arange(30) < 9, 0, y)), 0, CPU)
    orbit, proxy = scorer.orbit(ow.transforms.parse("rotate:40"), 4), scorer.proxy
    codes = torch.cat([view.values for view in proxy.kernel.encode_views(orbit, range(30))])
    among_views = torch.exp(-proxy.kernel.rate * torch.cdist(codes.double(), codes.double()) ** 2)
    rows = torch.kron(torch.tensor(weights).double(), torch.eye(30).double())
    shares = torch.from_numpy(15 / np.bincount(scorer.labels)[scorer.labels])
    # A row that is only predicted is as good as absent.
    counts = torch.tensor([1e-12 if count == model.UNSEEN else count for count in views]).double()
    ridges = 0.1 / torch.outer(counts, shares).flatten()
    wanted = refitted(rows @ among_views @ rows.T, ridges, proxy.model.targets, torch.arange(30))
    gram = proxy.model.gram(orbit, parts)
    found = proxy.model.predict(gram.mixed(*mix) if mix else gram, views)
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=0)


def test_the_evidence_is_a_gaussian_density_at_its_best_scale_and_noise():
    scorer = Scorer(ow.load(bars(30)), 0, CPU)
    orbit, proxy = scorer.orbit(ow.transforms.parse("hflip")), scorer.proxy
    kernel, targets = (
        proxy.invariant_kernel(orbit).double().numpy(),
        proxy.model.targets.T,
    )

    def density(scale, noise):
        return (
            stats.multivariate_normal(cov=scale * kernel + noise * np.eye(30)).logpdf(targets).sum()
        )

    best = max(density(s, n) for s in np.logspace(-1.5, 0.5, 30) for n in np.logspace(-5, 0, 20))
    fit, complexity = proxy.log_evidence(orbit)
    assert fit - complexity == pytest.approx(best, abs=0.2)


def test_the_linear_time_form_tracks_the_exact_one(monkeypatch):
    def scores():
        scorer = Scorer(ow.load(bars(300)), 0, CPU)
        return [
            scorer.effect(ow.transforms.parse(spec)).mean for spec in ("hflip", "rot90", "crop:2")
        ]

    exact = scores()
    monkeypatch.setattr(model, "EXACT_ITEMS", 100)
    monkeypatch.setattr(model, "BASIS_ITEMS", 250)
    monkeypatch.setattr(model, "_ITEMS_AT_ONCE", 128)
    assert scores() == pytest.approx(exact, abs=0.02)


def test_a_transformation_that_changes_nothing_scores_nothing():
    x, y = bars(80)
    scorer = Scorer(ow.load(np.repeat(x[:, None], 3, axis=1), y), 0, CPU)
    effect = scorer.effect(ow.transforms.parse("channels"))
    assert (effect.mean, effect.verdict) == (pytest.approx(0, abs=1e-4), "neutral")


def test_intervals_of_many_candidates_on_grouped_items_hold_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(25), 8)

    def any_misses(grouping, confidence):
        noise = rng.normal(size=(10, 25))[:, groups] + rng.normal(size=(10, 200))
        found = (effects.estimate(row, grouping, confidence) for row in noise)
        return any(not e.low <= 0 <= e.high for e in found)

    together = effects.for_each_of(10)
    assert np.mean([any_misses(groups, together) for _ in range(400)]) < 0.075
    assert np.mean([any_misses(np.arange(200), together) for _ in range(50)]) > 0.5
    assert np.mean([any_misses(groups, 0.95) for _ in range(50)]) > 0.2


@pytest.mark.parametrize("real_effects", [0, 6])
def test_few_of_the_verdicts_in_a_table_are_false(real_effects):
    rng, groups, false_shares = np.random.default_rng(0), np.arange(60), []
    for _ in range(300):
        table = rng.normal(size=(12, 60)) + (np.arange(12) < real_effects)[:, None]
        confidence = effects.allowing_for_many(table, groups)
        verdicts = [effects.estimate(row, groups, confidence).verdict for row in table]
        clear = np.isin(verdicts, ("helps", "harms"))
        assert clear[:real_effects].all()
        false_shares.append(clear[real_effects:].sum() / max(1, clear.sum()))
    assert np.mean(false_shares) < 0.07
