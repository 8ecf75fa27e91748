from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import orbitwise as ow
from orbitwise._compare.api import outcome
from orbitwise._rank import SETTINGS, Estimate

from support import bars

SMALL = {"model": "cnn:8", "epochs": 12, "test": bars(200, seed=1)}


def test_gains_are_paired_and_stand_beside_the_prediction():
    result = ow.compare(bars(400), transforms=["rot90", "hflip"], samples=200, **SMALL)
    turned, plain = result["rot90"], result["none"]
    paired = stats.ttest_rel(turned.accuracies, plain.accuracies).confidence_interval()
    assert turned.gain == pytest.approx(turned.test_accuracy - plain.test_accuracy)
    assert turned.interval == pytest.approx(tuple(paired))
    assert (turned.predicted_verdict, turned.outcome) == ("harms", "hit")
    assert result.candidates[-1] is turned
    assert (plain.gain, plain.interval, plain.outcome) == (0, (0, 0), None)

    alone = ow.train(bars(400), transforms="rot90", samples=200, seed=2, validation=0, **SMALL)
    assert alone.test_accuracy == turned.accuracies[2]


def test_the_prediction_is_ranks_own_at_the_size_asked_for():
    data, options = bars(40, side=80), {"transforms": "crop:9", "size": 72, "views": None}
    compared = ow.compare(data, seeds=1, epochs=1, model="cnn:2", test=bars(8, 80, 1), **options)
    assert compared["crop:9"].predicted_score == ow.rank(data, **options)["crop:9"].score


def test_a_test_set_without_labels_is_replaced_by_held_out_items():
    x, y = bars(60)
    result = ow.train({"x": x, "y": y, "x_test": x[:5] // 2}, epochs=1, model="cnn:2")
    assert result.test_items == 12
    assert "the test set has no labels" in result.data.notes[-1]


def test_an_executor_changes_nothing():
    settings = {"transforms": "crop:1", "seeds": 2, **SMALL, "epochs": 2}
    with ThreadPoolExecutor(2) as pool:
        spread = ow.compare(bars(60), executor=pool, **settings)
    assert spread.to_dict() == ow.compare(bars(60), **settings).to_dict()


def test_the_command_with_its_baseline_and_default_candidates(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(vars(SETTINGS), "most_views", 8)
    x, y = bars(100)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    flags = ["--seeds=1", "--epochs=2", "--model=cnn:4", "--baseline=trivialaugment", "--json"]
    found = {
        c["transform"]: c for c in cli("compare", tmp_path / "data.npz", *flags).json["candidates"]
    }
    assert len(found) >= 4
    assert found["trivialaugment"]["predicted_verdict"] is None
    assert all(c["interval"][0] <= c["gain"] <= c["interval"][1] for c in found.values())


@pytest.mark.parametrize(
    ("verdict", "low", "high", "expected"),
    [
        ("helps", -0.05, -0.01, "miss"),
        ("harms", 0.01, 0.05, "miss"),
        ("neutral", 0.02, 0.05, "miss"),
        ("helps", 0.01, 0.05, "hit"),
        ("helps", -0.01, 0.05, "unclear"),
        ("unknown", 0.01, 0.05, "unclear"),
    ],
)
def test_misses_are_called_misses(verdict, low, high, expected):
    assert outcome(verdict, Estimate((low + high) / 2, low, high)) == expected


def test_each_seeds_sample_numbers_its_classes_with_the_test_set(tmp_path):
    """Each image has a class of its own, so that no two samples hold the same ones."""
    for split in ("train", "test"):
        for folder in ("images", "masks"):
            (tmp_path / split / folder).mkdir(parents=True)
        for number, image in enumerate(bars(8, seed=len(split))[0]):
            mask = np.zeros((12, 12, 3), np.uint8)
            mask[image == 255] = 30 * number + 20, 200, 0
            Image.fromarray(image).save(tmp_path / split / "images" / f"{number}.png")
            Image.fromarray(mask).save(tmp_path / split / "masks" / f"{number}.png")
    options = {"transforms": "none", "samples": 4, "epochs": 3}
    alone = ow.train(tmp_path, seed=1, validation=0, **options)
    assert ow.compare(tmp_path, seeds=2, **options)["none"].accuracies[1] == alone.test_accuracy
