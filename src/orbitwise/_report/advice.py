"""What a ranking comes to, in words. The terminal and the page show the same ones."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from orbitwise._check import Check, CheckedStep
from orbitwise._core.targets import KINDS
from orbitwise._rank import BLIND_SPOTS, SETTINGS, Candidate, Cause, Decision, Ranking
from orbitwise._report.parts import Answer, Line, counted, listed, percent, points
from orbitwise._report.words import in_words, steps_in
from orbitwise.transforms._steps import family_of

_MOST_LINES, _MOST_NAMED, _MOST_PAIRS = 4, 3, 3
_WIDEST_RANGE = 0.15  # beyond this, the upper end of a gain helps nobody decide
_MOSTLY = 0.5
_MORE_SAMPLES = 4  # halves an interval

_WHY_IN = {
    Cause.REQUIRED: "required by you",
    Cause.FIELD: "needed to reach the field images",
    Cause.UNEXPLAINED: "a broad recipe, for what else differs in the field",
    Cause.HELPS: "a clear gain",
    Cause.RAISES: "a further gain beside the others",
    Cause.USUAL: "usual, and nothing in this data speaks against it",
    Cause.VARIETY: "for variety; a rule of thumb that this data does not contradict",
    Cause.STOCK: "a stock recipe, and as good here as anything built from single steps",
}
_WHY_OUT = {
    Cause.HARMS: "the model does worse",
    Cause.MAY_HARM: "it may do harm",
    Cause.UNCLEAR: "no clear gain",
    Cause.ONE_SIDED: "no clear gain, and the items face one way",
    Cause.ADDS_NOTHING: "a gain alone, but none beside the chosen steps",
    Cause.LOWERS: "safe alone, but a loss beside the chosen steps",
    Cause.IMPLIED: "the chosen steps already make it",
    Cause.RIVAL: "another step does the same job about as well, or better",
    Cause.BEATEN: "a whole recipe, and the policy does better",
}
"""Without the figures of ``Decision.reason``, so that steps can share one."""

_CAUSES: dict[str | None, Cause] = {cause.key: cause for cause in Cause}


def answers(result: Ranking) -> list[Answer]:
    """The first screen. Without labels to judge by there is none, and the notes say why."""
    if not result.judged:
        return [in_the_field(result)]
    return [
        in_the_field(result),
        Answer("Use", _to_use(result), "helps"),
        Answer("Avoid", _to_avoid(result), "harms"),
        Answer("Leave out", _to_leave_out(result), "unknown"),
        Answer("Also try", list(_relabellings(result)), "unknown"),
        Answer("Expect", [_expectation(result)]),
        Answer("How sure", list(_certainty(result))),
    ]


def in_the_field(result: Ranking | Check) -> Answer:
    if (field := result.field) is None:
        return Answer("Field", [])
    lines = [Line(field.summary)]
    if field.steps:
        reach = (
            f"{field.covered_with:.0%} of them, where the training images cover {field.covered:.0%}"
        )
        steps = listed([_words(spec, result) for spec in field.steps])
        left = f"{field.unexplained:.0%} of the gap is left, which no step explains."
        lines.append(Line(f"With {steps}, training covers {reach}.", left))
    if field.clean_score is not None:
        is_free = field.clean_score > -SETTINGS.small
        cost = "little or nothing" if is_free else f"something (score {points(field.clean_score)})"
        lines.append(Line(f"On images like the training ones, that costs {cost}."))
    for spec, why in field.left_out.items():
        lines.append(Line(f"They also need {_words(spec, result)}, which is left out: {why}."))
    if field.differs and max(field.unexplained, 1 - field.covered_with) > _MOSTLY:
        lines.append(Line("Augmentation will not close this gap. Label some field images."))
    return Answer("Field", lines)


def left_out(result: Ranking, among: Iterable[Candidate] | None = None) -> dict[str, list[str]]:
    """Each reason for leaving a step out of the policy, with the steps that it holds for."""
    wanted = None if among is None else {candidate.transform for candidate in among}
    found = defaultdict(list)
    for decision in result.decisions:
        cause = _CAUSES.get(decision.cause)
        is_out = not decision.included and cause is not Cause.HALVED
        if is_out and (wanted is None or decision.transform in wanted):
            found[_reason(decision, _WHY_OUT)].append(decision.transform)
    return found


def not_applicable(result: Ranking) -> dict[str, list[str]]:
    """Each obstacle, with the candidates that met it."""
    found = defaultdict(list)
    for candidate in result.candidates:
        if candidate.verdict == "not-applicable":
            found[str(candidate.remark)].append(candidate.transform)
    return found


def objection(step: CheckedStep) -> str:
    if step.confuses:
        return f"it confuses {pairs_in_words(step.confuses)}"
    if step.harms:
        return f"{_WHY_OUT[Cause.HARMS]}, above all on {listed(step.harms, most=3)}"
    return _WHY_OUT.get(_CAUSES[step.cause], str(step.reason))


def basis(result: Ranking | Check) -> str:
    origin = "No network was trained: this is an estimate from a small proxy model"
    if result.stand_in_accuracy is not None and result.chance_accuracy is not None:
        figures = {"score": result.stand_in_accuracy, "chance": result.chance_accuracy}
        origin += f", which {KINDS[result.data.task].skill.format(**figures)}"
    return f"{origin}."


def why_added(cause: str) -> str:
    return _WHY_IN[_CAUSES[cause]]


def pairs_in_words(pairs: Sequence[tuple[str, str]]) -> str:
    return listed([f"{first} with {second}" for first, second in pairs], most=_MOST_PAIRS)


def _words(spec: str, result: Ranking | Check) -> str:
    return in_words(spec, result.data.classes, result.data.kind)


def _reason(decision: Decision, wording: dict[Cause, str]) -> str:
    cause = _CAUSES.get(decision.cause)
    return wording.get(cause, decision.reason) if cause else decision.reason


def _to_use(result: Ranking) -> list[Line]:
    if result.policy == "none":
        return [Line("no augmentation", "nothing showed a clear gain on this sample")]
    chosen = [decision for decision in result.decisions if decision.included]
    # The policy holds a strength as a share of the side, where its decision holds pixels.
    reasons = {family_of(s): _reason(d, _WHY_IN) for d in chosen for s in steps_in(d.transform)}
    merged = next((reasons[family] for family in reasons if family), "")  # for d4, of its parts
    classes, kind = result.data.classes, result.data.kind
    lines = [
        Line(in_words(step, classes, kind), reasons.get(family_of(step), merged))
        for step in steps_in(result.policy)
    ] or [Line(_words(d.transform, result), _reason(d, _WHY_IN)) for d in chosen]
    return each_reason_once(lines) or [Line(result.policy)]


def each_reason_once(lines: Sequence[Line]) -> list[Line]:
    """Lines with one reason come together, and the last of them gives it."""
    reasons = [line.why for line in lines]
    shown = []
    for why, group in itertools.groupby(
        sorted(lines, key=lambda line: reasons.index(line.why)), key=lambda line: line.why
    ):
        *others, last = group
        scope = "" if not (others and why) else "both " if len(others) == 1 else "each "
        shown += [*(Line(line.statement) for line in others), Line(last.statement, scope + why)]
    return shown


def _to_avoid(result: Ranking) -> list[Line]:
    """Steps that merge classes, grouped by their worst pair; then those that only do harm."""
    in_use = {d.transform for d in result.decisions if _is_in_use(d)}
    unused = (candidate for candidate in result.candidates if candidate.transform not in in_use)
    worst_first = sorted(unused, key=lambda candidate: candidate.score)
    merging = defaultdict(list)
    for candidate in worst_first:
        if candidate.confuses:
            merging[frozenset(candidate.confuses[0])].append(candidate)
    groups: dict[str, list[str]] = defaultdict(list)
    for first, *others in merging.values():
        shared = [p for p in first.confuses if all(_has(c.confuses, p) for c in others)]
        groups[f"the model confuses {pairs_in_words(shared)}"] = [
            c.transform for c in (first, *others)
        ]
    named = {candidate.transform for candidate in worst_first if candidate.confuses}
    for decision in result.decisions:
        if decision.cause == Cause.CLASS_OBJECTS.key and decision.transform not in named:
            groups[decision.reason].append(decision.transform)
            named.add(decision.transform)
    if len(groups) > _MOST_LINES:
        rest = [spec for why in list(groups)[_MOST_LINES - 1 :] for spec in groups.pop(why)]
        groups["other classes merge, or do worse"] = rest
    harmful = [c.transform for c in worst_first if c.verdict == "harms"] + _too_strong(result)
    if others_harmed := [spec for spec in dict.fromkeys(harmful) if spec not in named | in_use]:
        groups[_WHY_OUT[Cause.HARMS]] = others_harmed
    lines = [Line(_names(specs, result), why) for why, specs in groups.items()]
    return lines or [Line("nothing", "no candidate clearly does harm")]


def _is_in_use(decision: Decision) -> bool:
    return decision.included or decision.cause in (Cause.HALVED.key, Cause.IMPLIED.key)


def _to_leave_out(result: Ranking) -> list[Line]:
    """Usual steps that a reader would miss, where no harm was measured."""
    specs = [d.transform for d in result.decisions if d.cause == Cause.ONE_SIDED.key]
    return [Line(_names(specs, result), _WHY_OUT[Cause.ONE_SIDED])] * bool(specs)


def _has(pairs: Iterable[tuple[str, str]], pair: tuple[str, str]) -> bool:
    return set(pair) in map(set, pairs)


def _too_strong(result: Ranking) -> list[str]:
    """Of each family that was swept, the weakest strength that harms."""
    harmful = ([p.transform for p in s.rungs if p.verdict == "harms"] for s in result.sweeps)
    return [specs[0] for specs in harmful if specs]


def _names(specs: Sequence[str], result: Ranking) -> str:
    """Single steps come before products, which mostly repeat them."""
    mended = {c.transform for c in result.candidates if c.relabel_verdict not in (None, "harms")}
    names = [
        _words(spec, result) + " with the labels unchanged" * (spec in mended)
        for spec in sorted(specs, key=lambda spec: len(steps_in(spec)) > 1)
    ]
    if len(names) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more below"]
    return "; ".join(names)


def _relabellings(result: Ranking) -> Iterator[Line]:
    """Those that the policy was not allowed to hold."""
    weighed = {decision.transform for decision in result.decisions}
    offers = [
        c
        for c in result.candidates
        if c.relabel_spec and c.relabel_spec not in weighed and c.relabel_verdict != "harms"
    ]
    for offer in offers:
        gain = "a clear gain" if offer.relabel_verdict == "helps" else "safe, with no clear gain"
        why = f"{gain} ({points(offer.relabel_score or 0)})"
        if offer is offers[-1]:
            why += ". --relabel lets the policy change labels"
        yield Line(_words(str(offer.relabel_spec), result), why)


def _expectation(result: Ranking) -> Line:
    if result.expected_gain is not None:
        low, high = (f"{round(100 * end):+d}" for end in result.expected_gain)
        training = "fine-tuning" if result.features else "training from scratch"
        amount = f"{low} to {high} points of {result.metric} over no augmentation."
        if result.expected_gain[1] - result.expected_gain[0] > _WIDEST_RANGE:
            amount = f"Probably at least {low} points of {result.metric}; how much more is unknown."
        return Line(
            amount,
            f"That is for {training} on {counted(result.data.items, result.data.kind)}; "
            "with more, expect less.",
        )
    if (result.stand_in_accuracy or 0) >= SETTINGS.ceiling:
        share = percent(result.stand_in_accuracy)
        return Line("Little or no gain.", f"A simple model already reaches {share} without any.")
    if result.policy_score is None and result.policy != "none":
        return Line("No estimate.", "This result holds no score for the policy as a whole.")
    return Line("No gain that this sample can show.", "That does not rule out a small one.")


def _certainty(result: Ranking) -> Iterator[Line]:
    scored = [c for c in result.candidates if c.verdict != "not-applicable" and c.views != 1]
    open_ones = [c for c in scored if c.verdict == "unknown" and c.remark not in BLIND_SPOTS]
    unseen = {why: [c.transform for c in scored if c.remark == why] for why in BLIND_SPOTS}
    if _has_a_clear_gain(result):
        level = "Fairly sure of a gain, and less of its size."
    elif open_ones and open_ones[0].score > 0 and result.policy_score is not None:
        guess = _words(open_ones[0].transform, result)
        level = f"Not sure: the sample is too small to show a gain. The best guess is {guess}."
    elif 2 * len(open_ones) > len(scored):
        level = "Not sure: this sample cannot tell most candidates from no augmentation."
    elif any(unseen.values()):
        level = "Not sure: the proxy model cannot judge every candidate."
    else:
        level = "Fairly sure that no step tried gains much."
    tally = f" Too close to call: {len(open_ones)} of {len(scored)} candidates." * bool(open_ones)
    yield Line(level, basis(result) + tally)
    for why, specs in unseen.items():
        if specs:
            yield Line(f"Only training can judge {listed(specs)}: {why}.")
    yield Line(f"To be surer, {', or '.join(_remedies(result, bool(open_ones)))}.")


def _has_a_clear_gain(result: Ranking) -> bool:
    clear = (Cause.HELPS, Cause.RAISES, Cause.STOCK)
    helpful = {c.transform for c in result.candidates if c.verdict == "helps"}
    helpful |= {p.transform for s in result.sweeps for p in s.rungs if p.verdict == "helps"}
    chosen = (decision for decision in result.decisions if decision.included)
    return any(_CAUSES.get(d.cause) in clear or d.transform in helpful for d in chosen)


def _remedies(result: Ranking, is_open: bool) -> Iterator[str]:
    data = result.data
    if result.left_out:
        yield f"raise --budget, which left {counted(len(result.left_out), 'candidate')} untried"
    if data.items < data.total - len(data.skipped):
        more = _MORE_SAMPLES * data.items
        yield f"use more {data.kind}s (--samples {more if more < data.total else 'all'})"
    elif is_open:
        yield f"label more {data.kind}s"
    yield "check it by training (orbitwise compare)"
