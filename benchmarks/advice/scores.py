"""Scores and verdicts against trained gains, with each dataset left out of the weights' fit."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas
from scipy.optimize import nnls

import orbitwise as ow
from benchmarks.advice import truth
from benchmarks.advice.cases import BACKBONE, FINE_TUNING, FROM_SCRATCH
from benchmarks.common import print_table
from orbitwise._rank import analyse
from orbitwise._rank.effects import allowing_for_many
from orbitwise._rank.settings import SETTINGS, Weights
from orbitwise._rank.terms import Terms, expected_gain

SEED = 10  # the score's form was chosen on samples with another seed
RUINOUS = -20  # a step that wrecks the network would decide a least-squares fit alone
AGREEING = 0.6


@dataclass(frozen=True)
class Measured:
    name: str
    fine_tuning: bool
    terms: dict[str, Terms]
    groups: np.ndarray

    @property
    def origin(self) -> str:
        return (FINE_TUNING if self.fine_tuning else FROM_SCRATCH)[self.name].origin

    def by_seed(self, column: str | None = None) -> pandas.DataFrame:
        column = column or ("test_brier" if self.fine_tuning else "test_accuracy")
        table = truth.gains(self.name, fine_tuning=self.fine_tuning, column=column)
        return table.reindex(self.terms)

    def gains(self, column: str | None = None) -> pandas.Series:
        return self.by_seed(column).mean(axis=1).dropna()

    def scores(self, weights: Weights) -> pandas.Series:
        return pandas.Series({s: 100 * t.gains(weights).mean() for s, t in self.terms.items()})

    def verdicts(self, weights: Weights) -> dict[str, str]:
        gains = [terms.gains(weights) for spec, terms in self.terms.items() if spec != "none"]
        confidence = allowing_for_many(gains, self.groups)
        return {
            s: t.effect(weights, self.groups, confidence).verdict for s, t in self.terms.items()
        }


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fine-tuning", action="store_true")
    fine_tuning = parser.parse_args(arguments).fine_tuning
    report([measure(name, fine_tuning) for name in (FINE_TUNING if fine_tuning else FROM_SCRATCH)])


def measure(name: str, fine_tuning: bool) -> Measured:
    case = (FINE_TUNING if fine_tuning else FROM_SCRATCH)[name]
    data = ow.load(case.load(), samples=case.samples, seed=SEED)
    features = BACKBONE if fine_tuning else None
    scorer = analyse(data, features=features, samples="all", size="native", seed=SEED).scorer
    steps = map(ow.transforms.parse, ("none", *case.specs))
    usable = [step for step in steps if step.obstacle(data.form) is None]
    scorer.score_all(usable)
    terms = {step.spec: scorer.terms(step) for step in usable}
    return Measured(name, fine_tuning, terms, scorer.groups)


def fit(cases: Sequence[Measured]) -> Weights:
    """Least squares with no negative weight. Each case counts alike, whatever its gains' size."""
    rows, targets = [], []
    for case in cases:
        gains = case.gains()
        gains = gains[gains > RUINOUS] / 100
        size = np.sqrt((gains**2).mean())
        rows += [np.array(case.terms[spec].means) / size for spec in gains.index]
        targets += [(gain + case.terms[spec].looseness) / size for spec, gain in gains.items()]
    return Weights(*nnls(np.array(rows), np.array(targets))[0].tolist())


def fit_gain(cases: Sequence[Measured], weights: Weights) -> tuple[float, float]:
    """The multiples of a score between which four in five gains in accuracy lie."""
    scores, gains = np.concatenate([_promising(case, weights) for case in cases], axis=1)
    luck = SETTINGS.gain_slack / 2  # a mean over seeds holds less of it than one training
    low, high = np.quantile((gains + luck) / scores, 0.1), np.quantile((gains - luck) / scores, 0.9)
    return float(low), float(high)


def _promising(case: Measured, weights: Weights) -> np.ndarray:
    gains, scores = case.gains("test_accuracy"), case.scores(weights)
    helping = [s for s, v in case.verdicts(weights).items() if v == "helps" and s in gains]
    return np.array([scores[helping], gains[helping]]).reshape(2, -1) / 100


def report(cases: Sequence[Measured], fit: Callable[[Sequence[Measured]], Weights] = fit) -> None:
    rows, verdicts, covered = {}, [], []
    for case in cases:
        others = [other for other in cases if other.origin != case.origin]
        weights, gains = fit(others), case.gains()
        scores, accuracy = case.scores(weights)[gains.index], case.gains("test_accuracy")
        blind = pandas.concat([other.gains() for other in others], axis=1).mean(axis=1)
        rows[case.name] = {
            "Data-blind": gains.corr(blind, "spearman", min_periods=5),
            "Score": gains.corr(scores, "spearman"),
            "Another seed": _seed_agreement(case.by_seed()),
            "Points lost by the top pick": accuracy.max() - accuracy[scores.idxmax()],
        }
        said = case.verdicts(weights)
        verdicts += [(case.name, s, said[s], round(gain, 1)) for s, gain in accuracy.items()]
        factors = fit_gain(others, weights)
        for score, gain in _promising(case, weights).T:
            low, high = expected_gain(score, factors) or (-np.inf, SETTINGS.gain_slack)
            covered.append(low <= gain <= high)
    table = pandas.DataFrame(rows).T
    agreeing = table[table["Another seed"] >= AGREEING].mean()
    table.loc["Mean"], table.loc[f"Mean where seeds agree at {AGREEING}"] = table.mean(), agreeing
    cells = table.map(lambda value: "" if pandas.isna(value) else f"{value:.2f}")
    print_table(("Case", *table.columns), cells.itertuples())
    _report_verdicts(verdicts)
    print(f"Gains within their expected range: {sum(covered)} of {len(covered)}")
    print("Fitted on all:", fit(cases), "with gains of", fit_gain(cases, fit(cases)), "times")


def _seed_agreement(table: pandas.DataFrame) -> float:
    """One training of each candidate, against the mean of the other seeds."""
    table = table.dropna(axis=1, thresh=len(table) - 1).dropna()
    if table.shape[1] < 2:
        return np.nan
    return np.mean([table[s].corr(table.drop(columns=s).mean(axis=1), "spearman") for s in table])


def _report_verdicts(verdicts: list[tuple[str, str, str, float]]) -> None:
    wrong = [v for v in verdicts if v[2] == ("helps" if v[3] < -2 else "harms" if v[3] > 2 else "")]
    large = [v for v in verdicts if abs(v[3]) > 4]
    missed = [v for v in large if v[2] != ("helps" if v[3] > 0 else "harms")]
    print(f"Wrong verdicts on effects over 2 points: {len(wrong)}", wrong)
    print(f"Effects over 4 points with their verdict: {len(large) - len(missed)} of {len(large)}")
    print("Without it:", missed)
    print("Losses over 5 points not called harms:", [v for v in missed if v[3] < -5], flush=True)
