"""Which steps to add to a pipeline, which may be empty. Each combination is judged as a whole."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orbitwise._core.progress import progress
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Reason
from orbitwise._rank.policy.judge import Judge, Standing
from orbitwise._rank.policy.order import extended, halved, is_implied, job_of
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Identity
from orbitwise.transforms._grammar import spec_of
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import leaves
from orbitwise.transforms._registry import STOCK_RECIPES

_ROUNDS_FOR_A_TRIAL = 3  # and then for the score of the whole


@dataclass(frozen=True)
class Additions:
    added: Mapping[Transformation, Reason]
    left_out: Mapping[Transformation, Reason]


def search(
    judge: Judge,
    candidates: Sequence[Transformation],
    kept: Sequence[Transformation],
    constraints: Constraints,
    *,
    by_habit: bool,
) -> Additions:
    """At most one step for each job, such as warping or changing colour, beside the ``kept`` ones.

    With ``by_habit``, usual steps enter unless the data objects. Any other must help alone and
    raise the whole. So thin evidence gives the usual pipeline, and not one that follows the noise.
    """
    draft, shape = _Draft(judge, kept, constraints), judge.scorer.as_trained.form.shape
    required = {step.spec for step in constraints.required}
    distinct: dict[object, Transformation] = {}
    for step in candidates:
        if not isinstance(step, Identity) and step.spec not in required:
            distinct.setdefault(spec_of(step) or step, step)
    for step in distinct.values():
        if banned := constraints.broken_by([step], shape):
            draft.left_out[step] = Reason(Cause.FORBIDDEN, banned)
        elif why := judge.objection(step, judge.standing(step) if by_habit else Standing.UNPROVEN):
            draft.left_out[step] = why
    admitted = [step for step in distinct.values() if step not in draft.left_out]
    chosen = draft.one_for_each_job([s for s in admitted if s.spec not in STOCK_RECIPES])
    variety = [step for step in chosen if judge.standing(step) is Standing.VARIETY]
    ranked = sorted((step for step in chosen if step not in variety), key=draft.turn)
    with progress("Combining", len(ranked)) as advance:
        for turn, step in enumerate(ranked):
            later = [[other] for other in ranked[turn + 1 :]] + [list(map(halved, variety))]
            draft.offer(step, SETTINGS.most_steps - len(variety), later)
            advance(1)
    draft.offer_variety(variety)
    draft.offer_recipes([step for step in admitted if step.spec in STOCK_RECIPES])
    # Whatever spoke against a flip alone, it is not left out if the chosen steps make it.
    plain = [step for step in draft.steps if not relabels(step)]
    implied = [step for step in draft.left_out if is_implied(step, plain) and not relabels(step)]
    return Additions(draft.added, draft.left_out | dict.fromkeys(implied, Reason(Cause.IMPLIED)))


class _Draft:
    """The pipeline so far. Each step that it is offered ends in ``added`` or in ``left_out``."""

    def __init__(
        self, judge: Judge, kept: Sequence[Transformation], constraints: Constraints
    ) -> None:
        self.judge, self.scorer = judge, judge.scorer
        self.kept, self.constraints = kept, constraints
        self.added = dict.fromkeys(constraints.required, Reason(Cause.REQUIRED))
        self.left_out: dict[Transformation, Reason] = {}
        self._trials = 0

    @property
    def steps(self) -> list[Transformation]:
        return [*self.kept, *self.added]

    def one_for_each_job(self, steps: Sequence[Transformation]) -> list[Transformation]:
        jobs = defaultdict(list)
        for step in steps:
            jobs[job_of(step)].append(step)
        chosen = [self.judge.choose(rivals) for rivals in jobs.values()]
        for best, rivals in zip(chosen, jobs.values(), strict=True):
            self.left_out |= {s: Reason(Cause.RIVAL, best.spec) for s in rivals if s is not best}
        return chosen

    def turn(self, step: Transformation) -> tuple[bool, float]:
        """Groups and usual steps go first: the score misses that they blur no pixel."""
        return not self._is_likely(step), -self.scorer.score(step)

    def offer(
        self, step: Transformation, room: int, later: Sequence[Sequence[Transformation]]
    ) -> None:
        """``later`` are the offers that will follow."""
        is_full = len(self.added) >= room or self._trials >= SETTINGS.most_trials
        if conflict := self._conflict(step):
            self.left_out[step] = conflict
        elif self.judge.standing(step) is Standing.USUAL or not self.steps:
            cause = Cause.HELPS if self.judge.is_proven(step) else Cause.USUAL
            self._add_unless_it_lowers({step: self._alone(cause, step)}, later)
        elif is_full and not step.is_group:
            self.left_out[step] = Reason(Cause.NOT_TRIED)
        elif not self.scorer.has_time(_ROUNDS_FOR_A_TRIAL):
            self.left_out[step] = Reason(Cause.NO_TIME)
        else:
            self._trials += not step.is_group
            self._add_if_it_raises(step, later)

    def offer_variety(self, steps: Sequence[Transformation]) -> None:
        """For half of the items, so that the others stay as the test items are."""
        halves = {}
        for step in steps:
            if conflict := self._conflict(step):
                self.left_out[step] = conflict
            else:
                halves[step] = halved(step)
        extra = {half: self._alone(Cause.VARIETY, step) for step, half in halves.items()}
        self._add_unless_it_lowers(extra)
        for step, half in halves.items():
            self.left_out[step] = self.left_out.get(half, Reason(Cause.HALVED, half.spec))

    def offer_recipes(self, recipes: Sequence[Transformation]) -> None:
        """A stock recipe competes with the whole. As everyone knows it, it wins a tie."""
        scorer, whole = self.scorer, extended(self.kept, list(self.added))
        scorer.score_all([whole, *self.added] if recipes else [])
        for recipe in sorted(recipes, key=scorer.score, reverse=True):
            # Few views underrate a long product, so the recipe must match its best step too.
            ours, theirs = max(map(scorer.score, [whole, *self.added])), scorer.score(recipe)
            if self.kept or self.constraints.required or theirs < ours:
                self.left_out[recipe] = Reason(Cause.BEATEN, whole.spec, (theirs, ours))
            else:
                halves = (s for s, why in self.left_out.items() if why.cause is Cause.HALVED)
                replaced = dict.fromkeys([*self.added, *halves], Reason(Cause.RIVAL, recipe.spec))
                self.left_out |= replaced
                self.added, whole = {recipe: Reason(Cause.STOCK, scores=(ours, theirs))}, recipe

    def _is_likely(self, step: Transformation) -> bool:
        return step.is_group or self.judge.standing(step) is not Standing.UNPROVEN

    def _alone(self, cause: Cause, step: Transformation) -> Reason:
        return Reason(cause, scores=(self.scorer.score(step),))

    def _conflict(self, step: Transformation) -> Reason | None:
        if banned := self.constraints.broken_by(
            [*self.steps, step], self.scorer.as_trained.form.shape
        ):
            return Reason(Cause.MAKES_FORBIDDEN, banned)
        if is_implied(step, self.steps):
            return Reason(Cause.IMPLIED)
        jobs = {job_of(leaf) for leaf in leaves(step)}
        held = (leaf for other in self.steps for leaf in leaves(other))
        rival = next((leaf for leaf in held if job_of(leaf) in jobs), None)
        return None if rival is None else Reason(Cause.RIVAL, rival.spec)

    def _add_if_it_raises(
        self, step: Transformation, later: Sequence[Sequence[Transformation]]
    ) -> None:
        change, scores = self._change([step], SETTINGS.raising, later)
        if change.low <= 0:
            self.left_out[step] = Reason(Cause.ADDS_NOTHING, scores=scores)
            return
        for other in list(self.added):
            if other not in self.constraints.required and is_implied(other, [step]):
                del self.added[other]
                self.left_out[other] = Reason(Cause.IMPLIED)
        self.added[step] = Reason(Cause.RAISES, scores=scores)

    def _add_unless_it_lowers(
        self, extra: dict[Transformation, Reason], later: Sequence[Sequence[Transformation]] = ()
    ) -> None:
        if self.steps and extra and self.scorer.has_time(_ROUNDS_FOR_A_TRIAL):
            change, scores = self._change(list(extra), SETTINGS.objection, later)
            # Other steps spread a product's few views thin, so a small fall means nothing.
            allowed = 0 if all(step.is_group for step in extra) else SETTINGS.small
            if change.high < -allowed:
                self.left_out |= dict.fromkeys(extra, Reason(Cause.LOWERS, scores=scores))
                return
        self.added |= extra

    def _change(
        self,
        extra: Sequence[Transformation],
        confidence: float,
        later: Sequence[Sequence[Transformation]],
    ) -> tuple[Estimate, tuple[float, ...]]:
        """What these steps add to the whole, and its scores without and with them."""
        scorer, added = self.scorer, list(self.added)
        # A group is weighed beside the user's other groups alone, as it is in a new policy, where
        # groups go first. Beside their other steps, its gain would drown in the few views.
        is_exact = all(step.is_group for step in extra)
        kept = [step for step in self.kept if step.is_group or not is_exact]
        before, after = extended(kept, added), extended(kept, [*added, *extra])
        wanted = [whole for whole in (before, after) if not scorer.is_scored(whole, as_whole=True)]
        # Workers that would be idle measure the likeliest next trials. No decision reads those.
        likely = [*added, *extra] if all(map(self._is_likely, extra)) else added
        for steps in later if wanted else ():
            if len(wanted) < scorer.width and steps and not is_implied(steps[0], likely):
                wanted.append(extended(self.kept, [*likely, *steps]))
        scorer.score_all(wanted, as_whole=True)
        scores = tuple(scorer.score(whole, as_whole=True) for whole in (before, after))
        return scorer.lead(after, before, confidence, as_whole=True), scores
