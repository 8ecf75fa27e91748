"""The time budget, the cache and executors."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import orbitwise as ow
from orbitwise._rank.cache import read_measurement
from orbitwise._rank.meter import Meter

from support import bars

SPECS = ["hflip", "rot90", "crop:1", "jitter:0.2", "noise:0.1"]


@pytest.fixture
def measured(monkeypatch):
    steps, measure = [], Meter.measure

    def spy(self, trial):
        steps.append(trial.step.spec)
        return measure(self, trial)

    monkeypatch.setattr(Meter, "measure", spy)
    return steps


def test_the_cache_answers_a_second_question_and_only_about_the_same_data(tmp_path, measured):
    x, y = bars(60)
    first = ow.rank(x, y, transforms=SPECS, cache=tmp_path).to_dict()
    measured.clear()
    assert ow.rank(x, y, transforms=SPECS, cache=tmp_path).to_dict() == first
    assert measured == []
    for change in ({"labels": y[::-1].copy()}, {"seed": 1}, {"views": 4}, {"data": 255 - x}):
        ow.rank(**{"data": x, "labels": y, **change}, transforms="hflip", cache=tmp_path)
        assert "hflip" in measured
        measured.clear()


def test_a_damaged_cache_is_measured_again(tmp_path):
    first = ow.rank(bars(40), transforms="hflip", cache=tmp_path)["hflip"].score
    for file in (path for path in tmp_path.rglob("*") if path.is_file()):
        file.write_bytes(file.read_bytes()[:40])
    assert ow.rank(bars(40), transforms="hflip", cache=tmp_path)["hflip"].score == first


def test_what_does_not_fit_the_budget_is_named(monkeypatch, measured):
    monkeypatch.setattr("time.monotonic", lambda: float(len(measured)))  # a second for each
    result = ow.rank(bars(60), budget="12s", views=4)
    tried = {candidate.transform for candidate in result.candidates}
    assert len(measured) <= 12
    assert "hflip" in tried
    assert result.left_out
    assert tried.isdisjoint(result.left_out)
    assert "lack of time" in str(result)


@pytest.mark.parametrize("budget", ["soon", 0, "-5s", float("nan")])
def test_a_bad_budget_is_named(budget):
    with pytest.raises(ow.Error, match="budget"):
        ow.rank(bars(20), budget=budget)


def test_an_executor_changes_no_answer():
    for question, options in (
        (ow.rank, {"transforms": SPECS}),
        (ow.check, {"pipeline": "rot90+crop:1"}),
    ):
        with ThreadPoolExecutor(3) as pool:
            spread = question(bars(60), views=4, executor=pool, **options)
        assert spread.to_dict() == question(bars(60), views=4, **options).to_dict()


def test_a_stored_measurement_of_format_1_opens():
    (path,) = (Path(__file__).parents[1] / "stored" / "cache-1").iterdir()
    found = read_measurement(path)
    assert (found.views, found.patches.shape, found.outcome.probabilities.shape) == (
        2,
        (12,),
        (12, 2),
    )


def test_the_cache_does_not_outlive_a_change_to_the_code(tmp_path, measured, monkeypatch):
    ow.rank(bars(40), transforms="hflip", cache=tmp_path)
    measured.clear()
    monkeypatch.setattr("orbitwise._rank.cache._code_digest", lambda: "another")
    ow.rank(bars(40), transforms="hflip", cache=tmp_path)
    assert "hflip" in measured
