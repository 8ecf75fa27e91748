"""The scores for masks, boxes and numbers, with each dataset left out of the weights' fit."""

from collections.abc import Sequence

import pandas

import orbitwise as ow
from benchmarks.advice import scores, targets_truth
from benchmarks.advice.cases import FROM_SCRATCH
from benchmarks.common import dataset, print_table
from orbitwise._rank import analyse
from orbitwise._rank.settings import Weights

SCORED = ("camvid", "wbc", "steering", "bccd")


class Measured(scores.Measured):
    @property
    def origin(self) -> str:
        return self.name

    def by_seed(self, column: str | None = None) -> pandas.DataFrame:
        return targets_truth.gains(self.name).reindex(self.terms)


def main(arguments: list[str]) -> None:
    report([measure(name) for name in SCORED])
    mirrored = ow.load(FROM_SCRATCH["mnist, mirrored"].load(), samples=100)
    for data in (mirrored, *map(dataset, ("targets/steering.npz", "cifar10", "eurosat"))):
        result = ow.rank(data, transforms=["hflip", "vflip", "rot180", "invert"])
        print(result.data.source, {c.transform: c.relabel for c in result.candidates if c.relabel})


def measure(name: str) -> Measured:
    scorer = analyse(targets_truth.CASES[name](), size="native", seed=scores.SEED).scorer
    steps = [ow.transforms.parse(spec) for spec in ("none", *targets_truth.STEPS)]
    scorer.score_all(steps)
    terms = {step.spec: scorer.terms(step) for step in steps}
    return Measured(name, False, terms, scorer.groups)


def fit(cases: Sequence[scores.Measured]) -> Weights:
    """The best of a few, by rank: least squares on so few cases would follow their worst losses."""
    tried = [
        Weights(0.47, shift, 0, variety) for shift in (0.3, 0.5) for variety in (0, 0.01, 0.03)
    ]
    return max(tried, key=lambda w: sum(c.gains().corr(c.scores(w), "spearman") for c in cases))


def report(cases: list[Measured]) -> None:
    scores.report(cases, fit)
    rows = []
    for case in cases:
        said = case.verdicts(fit([other for other in cases if other is not case]))
        losers = [said[spec] for spec, gains in case.by_seed().iterrows() if gains.max() < -2]
        rows.append((case.name, len(losers), losers.count("harms"), losers.count("helps")))
    print_table(("Case", "Steps that lose 2 points with every seed", "`harms`", "`helps`"), rows)
