import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import orbitwise as ow
from orbitwise._rank import KernelEvidence, analyse, effects
from orbitwise._rank.proxy import model, ridge
from orbitwise._rank.proxy.kernel import Codes, FeatureKernel
from orbitwise._rank.proxy.model import CLEAN, TrainingRow
from orbitwise._samples.intervals import for_each_of

from support import CPU, bars


def scorer_of(*data):
    return analyse(*data, samples="all").scorer


def refitted(kernel, noise, targets, groups, at=None):
    """Train without each group in turn. ``at`` is the kernel of what to predict with the rows."""
    blocks, at = len(kernel) // len(groups), kernel[: len(groups)] if at is None else at
    predictions = torch.empty_like(targets[: len(groups)])
    for group in groups.unique():
        kept = (groups != group).repeat(blocks)
        dual = torch.linalg.solve((kernel + noise.diag())[kept][:, kept], targets[kept])
        predictions[groups == group] = at[groups == group][:, kept] @ dual
    return predictions


@given(st.integers(4, 30), st.integers(1, 2), st.integers(2, 30), st.integers(0, 10**6))
def test_closed_forms_equal_refitting(n, blocks, group_count, seed):
    torch.manual_seed(seed)
    points, targets = torch.randn((blocks + 1) * n, 5).double(), torch.randn(blocks * n, 3).double()
    among = torch.exp(-(torch.cdist(points, points) ** 2) / 6)
    kernel, elsewhere = among[:-n, :-n], among[-n:, :-n]
    noise, groups = 0.02 + torch.rand(blocks * n).double(), torch.randperm(n) % min(group_count, n)

    def check(found, kernel, at=None):
        torch.testing.assert_close(
            found, refitted(kernel, noise, targets, groups, at), atol=1e-3, rtol=0
        )

    for at in (None, elsewhere):
        inverse = ridge.inverse_of(kernel.float(), noise.float())
        check(ridge.held_out(inverse, targets, groups, at), kernel, at)
    if blocks == 2:
        known = ridge.inverse_of(kernel[:n, :n], noise[:n])
        parts = (known, kernel[:n, n:], kernel[n:, n:], noise[n:])
        check(ridge.held_out_beside(*(part.float() for part in parts), targets, groups), kernel)

    design, basis = kernel[:, :3], kernel[:3, :3]
    own = kernel.view(blocks, n, blocks, n).diagonal(dim1=1, dim2=3).movedim(2, 0)
    parts = design.reshape(blocks, n, 3), own, noise.view(blocks, n).T
    run = ridge.GroupBatch(*(part.float() for part in parts), targets.view(blocks, n, 3), groups)
    (found,) = ridge.held_out_in_span(lambda: iter([run]), basis.float())
    same_item = torch.eye(n, dtype=torch.bool).repeat(blocks, blocks)
    check(found, torch.where(same_item, kernel, design @ basis.inverse() @ design.T))


THIRDS = [0, 1 / 3, 1 / 3, 1 / 3]


@pytest.mark.parametrize(
    ("parts", "mixes", "weights", "views"),
    [
        (1, [CLEAN, (0, 1)], [[1, 0, 0, 0], THIRDS], [1, 3]),
        (1, [(0.25, 0.75)], [[0.25] * 4], [4]),
        (2, [CLEAN, (0, 1), (0, 0, 1)], [[1, 0, 0, 0], [0, 0.5, 0, 0.5], [0, 0, 1, 0]], [1, 2, 1]),
        (3, [(0, 1), (0, 0, 1), (0, 0, 0, 1)], np.eye(4)[1:].tolist(), [1, 1, 1]),
    ],
)
def test_the_proxy_model_equals_its_float64_definition(parts, mixes, weights, views):
    x, y = bars(30)
    y = np.where(np.arange(30) < 9, 0, y)
    meter = scorer_of(x, y).meter
    y = meter.data.y.numpy()  # in content order
    orbit, proxy = meter.orbit(ow.transforms.parse("rotate:40"), 4), meter.proxy
    codes = torch.cat(
        [proxy.model.clean.values, *torch.cat(list(proxy._encode(orbit, 30))).unbind(1)]
    ).double()
    among_views = torch.exp(-proxy.kernel.rate * torch.cdist(codes, codes) ** 2)
    rows = torch.kron(torch.tensor(weights).double(), torch.eye(30).double())
    noise = 0.1 / np.outer(views, 15 / np.bincount(y)[y]).ravel()
    targets = proxy.objective.targets
    known = torch.tensor(noise), targets.repeat(len(views), 1), torch.arange(30)
    wanted = refitted(rows @ among_views @ rows.T, *known, at=among_views[:30] @ rows.T)
    fitted = [TrainingRow(mix, count, targets) for mix, count in zip(mixes, views, strict=True)]
    torch.testing.assert_close(
        proxy.gram(orbit, parts=parts).predict(fitted, at=CLEAN), wanted, atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("spec", ["rotate:10", "crop:2", "jitter:0.4"])
def test_a_few_centres_stand_for_many_views(spec):
    meter = scorer_of(bars(60)).meter
    orbit = meter.orbit(ow.transforms.parse(spec), 12)
    exact, short = (meter.proxy.gram(orbit, centres=n).between((0, 1), (0, 1)) for n in (None, 4))
    assert (short - exact).norm() < 0.1 * exact.norm()


def test_the_evidence_is_a_gaussian_density_at_its_best_scale_and_noise():
    scorer = scorer_of(bars(30))
    orbit, proxy = scorer.meter.orbit(ow.transforms.parse("hflip")), scorer.meter.proxy
    kernel, targets = proxy.invariant_kernel(orbit).double().numpy(), proxy.objective.targets.T

    def density(scale, noise):
        return (
            stats.multivariate_normal(cov=scale * kernel + noise * np.eye(30)).logpdf(targets).sum()
        )

    best = max(density(s, n) for s in np.logspace(-1.5, 0.5, 30) for n in np.logspace(-5, 0, 20))
    fit, complexity = KernelEvidence(scorer.data, scorer.groups, 0, CPU)(orbit)
    assert fit - complexity == pytest.approx(best, abs=0.2)


def test_the_linear_time_form_tracks_the_exact_one(monkeypatch):
    def scores():
        scorer = scorer_of(bars(300))
        return [scorer.score(ow.transforms.parse(spec)) for spec in ("hflip", "rot90", "crop:2")]

    exact = scores()
    monkeypatch.setattr(model, "EXACT_ITEMS", 100)
    monkeypatch.setattr(model, "BASIS_ITEMS", 250)
    monkeypatch.setattr(model, "ITEMS_AT_ONCE", 128)
    assert scores() == pytest.approx(exact, abs=0.02)


def test_a_transformation_that_changes_nothing_scores_nothing():
    x, y = bars(80)
    scorer = scorer_of(np.repeat(x[:, None], 3, axis=1), y)
    effect = scorer.effect(ow.transforms.parse("channels"))
    assert (effect.mean, effect.verdict) == (pytest.approx(0, abs=1e-4), "neutral")


def test_intervals_of_many_candidates_on_grouped_items_hold_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(25), 8)

    def any_misses(grouping, confidence):
        noise = rng.normal(size=(10, 25))[:, groups] + rng.normal(size=(10, 200))
        found = (effects.estimate(row, grouping, confidence) for row in noise)
        return any(not e.low <= 0 <= e.high for e in found)

    together = for_each_of(10)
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


def test_weighted_copies_of_one_code_keep_the_kernel_positive_definite():
    kernel = FeatureKernel(torch.randn(50, 16, generator=torch.manual_seed(0)))
    same = Codes.of(kernel.rounded(torch.ones(100, 16)))
    weighted = Codes(same.values, same.norms + torch.linspace(-20, 20, 100))
    assert torch.linalg.eigvalsh(kernel(weighted, weighted).double())[0] > -1e-4
