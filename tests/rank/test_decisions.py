"""Each rule of the judge and the search, on measurements that the test dictates."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

import orbitwise as ow
from orbitwise._core.targets import Relabelling
from orbitwise._rank import Cause, advise, analyse
from orbitwise._rank.advice import for_the_field
from orbitwise._rank.meter import Measurement, Meter
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Reason
from orbitwise._rank.policy.field import FieldNeeds
from orbitwise._rank.policy.judge import Findings, Standing, objection
from orbitwise.transforms import parse
from orbitwise.transforms._products import leaves

from support import random_images

CLEAR, ERROR = 0.04, 0.01  # a gain of four standard errors


@pytest.fixture(scope="module")
def data():
    """Two classes that differ in brightness, and overlap enough to leave room for a gain."""
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    level = (45 * y + rng.integers(0, 60, 120)).astype(np.uint8)
    return ow.load(random_images(120, side=8, top=40) + level[:, None, None, None], y)


@pytest.fixture
def script(monkeypatch):
    """Sets each step's gain. That of a product is the sum of its steps', unless it is named."""

    def install(gains, *, strange=(), merging=(), varied=(), unfair=(), swapping=()):
        def measure(meter, trial):
            step, plain = trial.step, meter.proxy.plain
            names = [leaf.spec.removesuffix(":p=0.5") for leaf in leaves(step)]
            zeros = np.zeros(len(meter.groups))
            if step.spec == "none":
                return Measurement(zeros, zeros, zeros, plain)
            noise = np.random.default_rng(zlib.crc32(step.spec.encode())).normal(size=len(zeros))
            noise = (noise - noise.mean()) / noise.std(ddof=1) * ERROR * len(zeros) ** 0.5
            found = noise + gains.get(step.spec, sum(gains.get(name, 0) for name in names))
            if step.spec in unfair:
                found += 0.2 * (2 * meter.data.y.numpy() - 1)
            if step.spec in merging:
                plain = replace(plain, probabilities=1 - plain.probabilities)
            return Measurement(
                found,
                zeros,
                found * (meter.features is not None),
                plain,
                views=2,
                relabelling=Relabelling(((0, 1),)) if step.spec in swapping else None,
                spread=1.0 * (step.spec in varied),
                strangeness=noise + (step.spec in strange) if step.is_group else None,
            )

        monkeypatch.setattr(Meter, "measure", measure)

    return install


def causes(data, specs, forbid=None, require=None, scorer=None):
    scorer = scorer or analyse(data).scorer
    constraints = Constraints.parse(forbid, require)
    advice = advise(scorer, list(map(parse, specs)), constraints=constraints, sweep=False)
    return {decision.transform: decision.cause for decision in advice.decisions}


STOCK = "hflip+resized-crop:0.08"
FIVE = ["invert", "channels", "rotate:10", "resized-crop:0.7", "hue:0.1"]
CASES = [
    # The step, its cause, the gains of all candidates, and whatever else was measured.
    ("rot90", Cause.HELPS, {"rot90": CLEAR}, {}),
    ("hflip", Cause.USUAL, {"hflip": 0}, {}),
    ("vflip", Cause.UNCLEAR, {"vflip": 0.01}, {}),
    ("vflip", Cause.ONLY_VARIETY, {"vflip": 0.023}, {}),
    ("rotate:10", Cause.ONLY_VARIETY, {"rotate:10": 0.021}, {"varied": ["rotate:10"]}),
    ("hflip", Cause.HARMS, {"hflip": -CLEAR}, {}),
    ("hflip", Cause.MAY_HARM, {"hflip": -0.021, "vflip": 0, "rot90": 0, "rot180": 0}, {}),
    ("hflip", Cause.MERGES, {"hflip": CLEAR}, {"merging": ["hflip"]}),
    ("hflip", Cause.CLASS_OBJECTS, {"hflip": 0}, {"unfair": ["hflip"]}),
    ("hflip", Cause.ONE_SIDED, {"hflip": 0.01}, {"strange": ["hflip"]}),
    ("hflip", Cause.HELPS, {"hflip": CLEAR}, {"strange": ["hflip"]}),
    ("jitter:0.25:p=0.5", Cause.VARIETY, {"jitter:0.25": 0}, {}),
    ("jitter:0.25", Cause.HALVED, {"jitter:0.25": 0}, {}),
    ("jitter:0.8", Cause.UNCLEAR, {"jitter:0.8": 0}, {}),
    ("rotate:10", Cause.RAISES, {"rot90": 0.06, "rotate:10": CLEAR}, {}),
    (
        "rotate:10",
        Cause.ADDS_NOTHING,
        {"rot90": 0.06, "rotate:10": CLEAR, "rot90+rotate:10": 0.065},
        {},
    ),
    ("crop:1", Cause.LOWERS, {"rot90": 0.08, "crop:1": 0, "rot90+crop:1": -0.02}, {}),
    ("crop:1", Cause.USUAL, {"rot90": 0.08, "crop:1": 0, "rot90+crop:1": 0.05}, {}),
    ("hflip", Cause.IMPLIED, {"d4": 0.08, "hflip": -CLEAR}, {}),
    ("rotate:30", Cause.RIVAL, {"rotate:10": CLEAR, "rotate:30": 0.05}, {}),
    ("rotate:10", Cause.RIVAL, {"rotate:10": CLEAR, "rotate:30": 0.15}, {}),
    (STOCK, Cause.STOCK, {"rot90": CLEAR, STOCK: 0.08}, {}),
    (STOCK, Cause.BEATEN, {"rot90": 0.08, STOCK: CLEAR}, {}),
    (FIVE[-1], Cause.NOT_TRIED, {"rot90": 0.1, **dict.fromkeys(FIVE, 0.05), FIVE[-1]: CLEAR}, {}),
]


@pytest.mark.parametrize(("step", "cause", "gains", "measured"), CASES)
def test_measurements_lead_to_their_cause(data, script, step, cause, gains, measured):
    script(gains, **measured)
    singles = [spec for spec in gains if "+" not in spec or spec == STOCK]
    assert causes(data, singles)[step] == cause.key


def test_constraints_overrule_the_measurements(data, script):
    script({"hflip": 0.08, "vflip": CLEAR, "rot180": 0.1, "noise:0.05": -CLEAR})
    assert causes(data, ["hflip", "vflip", "rot180"], "rot180", "noise:0.05") == {
        "noise:0.05": Cause.REQUIRED.key,
        "hflip": Cause.HELPS.key,
        "vflip": Cause.MAKES_FORBIDDEN.key,
        "rot180": Cause.FORBIDDEN.key,
    }


def test_a_step_waits_where_time_is_up(data, script):
    script({"rot90": 0.08, "rotate:10": CLEAR})
    scorer = analyse(data).scorer
    scorer.has_time = lambda rounds: False
    assert causes(data, ["rot90", "rotate:10"], scorer=scorer)["rotate:10"] == Cause.NO_TIME.key


def test_variety_stays_out_where_it_can_gain_nothing(data, script):
    script({})
    easy = analyse(data).scorer
    easy.accuracy = 0.99
    tags = np.stack([data.y, 1 - data.y], 1)
    masks = data.y[:, None, None].expand(-1, 8, 8)
    for cause, scorer in (
        (Cause.NO_ROOM, easy),
        (Cause.SHORT_TRAINING, analyse(data, features=lambda x: x.flatten(1)).scorer),
        (Cause.RICH_TARGETS, analyse(data.x[:40], masks[:40]).scorer),
        (Cause.HALVED, analyse(data.x, tags, task="multilabel").scorer),
    ):
        assert causes(data, ["jitter:0.25"], scorer=scorer)["jitter:0.25"] == cause.key


def test_every_cause_has_a_test():
    apart = "REQUIRED FORBIDDEN MAKES_FORBIDDEN NO_TIME NO_ROOM SHORT_TRAINING RICH_TARGETS"
    apart += " FIELD UNEXPLAINED CHANGES_LABELS NO_SUCH_STEP"
    assert {case[1].name for case in CASES} | set(apart.split()) == set(Cause.__members__)


def test_doubt_keeps_a_step_out_and_does_not_remove_the_users():
    doubtful = Findings(verdict="unknown", leaning="harms")
    assert objection(doubtful, Standing.USUAL).cause is Cause.MAY_HARM
    assert objection(doubtful, Standing.GIVEN) is None


def test_a_step_is_weakened_to_the_strongest_that_gains(data, script):
    script({"rotate:180": -CLEAR, "rotate:60": -0.005, "rotate:30": 0.02, "rotate:10": 0.03})
    (step,) = ow.check(data, pipeline="rotate:180").steps
    assert (step.action, step.to, step.cause) == ("weaken", "rotate:30", "harms")


def test_of_steps_that_are_too_much_together_one_goes(data, script):
    script({"vflip": 0.06, "invert": 0.01, "vflip+invert": -0.06})
    result = ow.check(data, pipeline="vflip+invert")
    assert [(s.action, s.cause) for s in result.steps] == [("keep", None), ("drop", "lowers")]


def test_a_policy_is_the_mending_of_an_empty_pipeline(data, script):
    script({"rot90": 0.08, "rotate:10": CLEAR, "hflip": -CLEAR})
    policy = ow.rank(data).policy
    assert ow.check(data, pipeline="none").policy == policy
    assert policy.startswith("rot90+rotate:10+crop")
    assert not ow.check(data, pipeline=policy).harmful


def test_habit_adds_nothing_to_the_users_own_pipeline(data, script):
    script({})
    assert ow.check(data, pipeline="vflip").add == ()


def test_the_summary_objects_to_nothing_that_the_policy_makes(data, script):
    """Photos of piled fruit: a flip looks one-sided, yet gains, and the whole square helps."""
    script({"hflip": 0.01, "d4": 0.08, "vflip": -CLEAR}, strange=["hflip"])
    result = ow.rank(data, transforms=["hflip", "vflip", "d4"])
    summary = str(result).partition("Train with")[0]
    assert result.policy == "d4"
    assert "left-right" not in summary
    assert "upside" not in summary
    assert "Avoid     nothing" in summary


def test_a_flip_that_only_looks_one_sided_is_not_said_to_harm(data, script):
    script({"hflip": 0.01}, strange=["hflip"])
    lines = " ".join(str(ow.rank(data, transforms="hflip")).split())
    assert "Avoid nothing" in lines
    assert "Leave out left-right flips: no clear gain, and the items face one way" in lines


def test_a_blind_spot_is_not_blamed_on_the_sample(data, script):
    script({"hflip": 0.01}, strange=["hflip"])
    result = ow.rank(data, transforms="hflip")
    lines = " ".join(str(result).split())
    assert result["hflip"].remark.startswith("the views are unlike the data")
    assert "Only training can judge hflip: the views are unlike the data" in lines
    assert "To be surer, check it by training" in lines
    assert "too small" not in lines


def test_a_blind_spot_stays_beside_a_step_that_changes_labels(data, script):
    script({"vflip": 0.005, "hflip:relabel=0/1": 0.005}, strange=["vflip"])
    assert analyse(data).scorer.effect(parse("vflip+hflip:relabel=0/1")).blind_spot


def test_a_required_step_that_harms_is_warned_of(data, script):
    script({"vflip": -CLEAR})
    result = ow.rank(data, transforms="vflip", require="vflip")
    assert result.warnings[0].startswith("The policy holds vflip because you require it, but it h")
    assert str(result).index("Warning") < str(result).index("Use")


def test_a_group_is_added_though_the_users_other_steps_drown_its_gain(data, script):
    script({"rot90": CLEAR, "hflip+rot90": CLEAR, "hflip+rotate:10+rot90": 0})
    assert ow.check(data, pipeline="hflip+rotate:10").add == ("rot90",)


@pytest.mark.parametrize(
    ("unexplained", "cause", "is_added"),
    [(0.7, Cause.BEATEN, True), (0.3, Cause.BEATEN, False), (0.7, Cause.HARMS, False)],
)
def test_a_broad_recipe_is_added_for_an_unexplained_field(data, unexplained, cause, is_added):
    recipe = parse("trivialaugment")
    advice = replace(advise(None, []), left_out={recipe: Reason(cause)})
    advice = for_the_field(advice, None, FieldNeeds([], data.form.shape, unexplained))
    assert advice.added == ({recipe: Reason(Cause.UNEXPLAINED)} if is_added else {})
    assert (recipe in advice.left_out) != is_added


def with_field(data, given, needed, **options):
    scorer, given = analyse(data).scorer, list(map(parse, given))
    needs = FieldNeeds([parse(needed)], data.form.shape)
    return for_the_field(advise(scorer, [], given=given), scorer, needs, **options)


@pytest.mark.parametrize(
    ("given", "pipeline"),
    [
        (["blur:2"], "blur:2"),  # though it harms the training images
        (["blur:0.5:p=0.3"], "blur:1.5:p=0.3"),
        (["vflip"], "vflip+blur:1.5"),
    ],
)
def test_a_step_is_kept_strengthened_or_added_for_the_field(data, script, given, pipeline):
    script({"blur:2": -CLEAR, "blur:1": -CLEAR, "blur:0.5": 0})
    advice = with_field(data, given, "blur:1.5")
    reasons = [*advice.added.values(), *(ruling.objection for ruling in advice.rulings.values())]
    assert advice.pipeline.spec == pipeline
    assert [why.cause for why in reasons if why] == [Cause.FIELD]


def test_the_field_gets_no_step_that_spoils_the_labels_or_that_the_library_lacks(data, script):
    script({"hflip": -CLEAR}, swapping=["hflip"], merging=["blur:3"])
    (why,) = with_field(data, [], "blur:3").left_out.values()
    assert why.cause is Cause.MERGES
    (why,) = with_field(data, [], "hflip").left_out.values()
    assert why.cause is Cause.CHANGES_LABELS
    (why,) = with_field(data, [], "stain", fits=lambda step: False).left_out.values()
    assert why.cause is Cause.NO_SUCH_STEP
