"""One short pipeline from many candidates. Each combination is judged as a whole."""

from collections import defaultdict
from collections.abc import Sequence

from orbitwise._core.progress import progress
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.admission import Admission
from orbitwise._rank.policy.decisions import Cause, Decision, Why
from orbitwise._rank.policy.order import in_order, is_implied, job_of
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Identity
from orbitwise.transforms._grammar import spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of

_ROUNDS_FOR_A_TRIAL = 3  # and then for the score of the whole


class PolicySearch:
    """At most one step for each job, such as warping or changing colour.

    Usual steps enter unless the data objects. Any other must help alone and raise the whole. So
    thin evidence gives the usual pipeline, and not one that follows the noise.
    """

    def __init__(self, admission: Admission) -> None:
        self.admission, self.scorer = admission, admission.scorer
        self.required = list(admission.constraints.required)
        self.steps: dict[Transformation, Why] = dict.fromkeys(self.required, Why(Cause.REQUIRED))
        self.left_out: dict[Transformation, Why] = {}
        self.trials = 0
        self._ahead: list[list[Transformation]] = []

    def run(self, candidates: Sequence[Transformation], stock: Sequence[Transformation]) -> None:
        """``stock`` are those of the candidates that compete with the whole policy."""
        admission, settled = self.admission, {step.spec for step in self.required}
        fresh = {spec_of(step) or step: step for step in reversed(candidates)}.values()
        open_steps = [s for s in fresh if not isinstance(s, Identity) and s.spec not in settled]
        self.left_out |= {step: why for step in open_steps if (why := admission.objection(step))}
        admitted = [step for step in reversed(open_steps) if step not in self.left_out]
        chosen = self._one_for_each_job([step for step in admitted if step not in stock])
        variety = [step for step in chosen if admission.is_for_variety(step)]
        ranked = sorted((step for step in chosen if step not in variety), key=self._turn)
        with progress("Combining", len(ranked)) as advance:
            for turn, step in enumerate(ranked):
                self._ahead = [[later] for later in ranked[turn + 1 :]] + [self._halved(variety)]
                self._try(step, room=SETTINGS.most_steps - len(variety))
                advance(1)
        self._ahead = []
        self._add_variety(variety)
        self._weigh_stock([step for step in admitted if step in stock])

    @property
    def decisions(self) -> list[Decision]:
        kept = [why.decision(step, included=True) for step, why in self.steps.items()]
        return kept + [why.decision(s, included=False) for s, why in self.left_out.items()]

    def _one_for_each_job(self, steps: Sequence[Transformation]) -> list[Transformation]:
        jobs = defaultdict(list)
        for step in steps:
            jobs[job_of(step)].append(step)
        chosen = [self.admission.choose(rivals) for rivals in jobs.values()]
        for winner, rivals in zip(chosen, jobs.values(), strict=True):
            self.left_out |= {s: Why(Cause.RIVAL, winner.spec) for s in rivals if s is not winner}
        return chosen

    def _turn(self, step: Transformation) -> tuple[bool, float]:
        """Groups and usual steps go first: the score misses that they blur no pixel."""
        return not (step.is_group or self.admission.is_usual(step)), -self.scorer.score(step)

    def _try(self, step: Transformation, room: int) -> None:
        if why := self._conflict(step):
            self.left_out[step] = why
        elif self.admission.is_usual(step) or not self.steps:
            cause = Cause.HELPS if self.admission.helps(step) else Cause.USUAL
            self._include_unless_it_lowers({step: Why(cause, scores=(self.scorer.score(step),))})
        elif not step.is_group and (len(self.steps) >= room or self.trials >= SETTINGS.most_trials):
            self.left_out[step] = Why(Cause.NOT_TRIED)
        elif not self.scorer.has_time(_ROUNDS_FOR_A_TRIAL):
            self.left_out[step] = Why(Cause.NO_TIME)
        else:
            self.trials += not step.is_group
            change, scores = self._change([step], SETTINGS.raising)
            if change.low > 0:
                self._drop_implied_by(step)
                self.steps[step] = Why(Cause.RAISES, scores=scores)
            else:
                self.left_out[step] = Why(Cause.ADDS_NOTHING, scores=scores)

    def _conflict(self, step: Transformation) -> Why | None:
        shape = self.scorer.data.form.shape
        if banned := self.admission.constraints.broken_by([*self.steps, step], shape):
            return Why(Cause.MAKES_FORBIDDEN, banned)
        held = [leaf for other in self.steps for leaf in leaves(other)]
        if is_implied(step, held):
            return Why(Cause.IMPLIED)
        jobs = {job_of(leaf) for leaf in leaves(step)}
        rival = next((leaf for leaf in held if job_of(leaf) in jobs), None)
        return None if rival is None else Why(Cause.RIVAL, rival.spec)

    def _drop_implied_by(self, step: Transformation) -> None:
        for other in [s for s in self.steps if s not in self.required and is_implied(s, [step])]:
            del self.steps[other]
            self.left_out[other] = Why(Cause.IMPLIED)

    def _add_variety(self, steps: Sequence[Transformation]) -> None:
        """For half of the items, so that the others stay as the test items are."""
        extra = {}
        for step, occasional in zip(steps, self._halved(steps), strict=True):
            if why := self._conflict(step):
                self.left_out[step] = why
                continue
            self.left_out[step] = Why(Cause.HALVED, occasional.spec)
            extra[occasional] = Why(Cause.VARIETY, scores=(self.scorer.score(step),))
        self._include_unless_it_lowers(extra)

    @staticmethod
    def _halved(steps: Sequence[Transformation]) -> list[Transformation]:
        return [
            step.with_chance(SETTINGS.chance).build() for step in filter(None, map(step_of, steps))
        ]

    def _include_unless_it_lowers(self, extra: dict[Transformation, Why]) -> None:
        if not self.steps or not extra or not self.scorer.has_time(_ROUNDS_FOR_A_TRIAL):
            self.steps |= extra
            return
        change, scores = self._change(list(extra), SETTINGS.objection)
        # Other steps spread a product's few views thin, so a small fall means nothing.
        allowed = 0 if all(step.is_group for step in extra) else SETTINGS.small
        if change.high >= -allowed:
            self.steps |= extra
        else:
            self.left_out |= dict.fromkeys(extra, Why(Cause.LOWERS, scores=scores))

    def _change(
        self, extra: Sequence[Transformation], confidence: float
    ) -> tuple[Estimate, tuple[float, ...]]:
        """What these steps add to the whole, and its scores without and with them."""
        before, after = in_order(list(self.steps)), in_order([*self.steps, *extra])
        self._score_ahead(before, after, extra)
        scores = tuple(self.scorer.score(whole, as_whole=True) for whole in (before, after))
        return self.scorer.lead(after, before, confidence, as_whole=True), scores

    def _score_ahead(
        self, before: Transformation, after: Transformation, extra: Sequence[Transformation]
    ) -> None:
        """Workers that would be idle measure the likeliest next trials. No decision reads those."""
        scorer = self.scorer
        wanted = [whole for whole in (before, after) if not scorer.is_scored(whole, as_whole=True)]
        is_usual = all(step.is_group or self.admission.is_usual(step) for step in extra)
        likely = [*self.steps, *extra] if is_usual else list(self.steps)
        for later in self._ahead if wanted else ():
            if len(wanted) < scorer.width and later and not is_implied(later[0], likely):
                wanted.append(in_order([*likely, *later]))
        scorer.score_all(wanted, as_whole=True)

    def _weigh_stock(self, recipes: Sequence[Transformation]) -> None:
        """A recipe that everyone knows wins a tie."""
        scorer, whole = self.scorer, in_order(list(self.steps))
        scorer.score_all([whole, *self.steps] if recipes else [])
        for recipe in sorted(recipes, key=scorer.score, reverse=True):
            # Few views underrate a long product, so the recipe must match its best step too.
            scores = max(map(scorer.score, [whole, *self.steps])), scorer.score(recipe)
            if self.required or scores[1] < scores[0]:
                self.left_out[recipe] = Why(Cause.BEATEN, whole.spec, scores[::-1])
            else:
                self.left_out |= dict.fromkeys(self.steps, Why(Cause.RIVAL, recipe.spec))
                self.steps, whole = {recipe: Why(Cause.STOCK, scores=scores)}, recipe
