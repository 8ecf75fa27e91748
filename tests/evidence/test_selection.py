import math

import numpy as np
import pytest
import torch
from torch import nn

import orbitwise as ow

from support import bars

QUICK = {"width": 2, "epochs": 2, "seeds": 1}


def mirrored_classes(count=80):
    """A noisy pattern that is its own mirror image. Class 1 has it upside down."""
    rng = np.random.default_rng(0)
    pattern, y = rng.normal(size=(6, 6)), np.arange(count) % 2
    pattern += pattern[:, ::-1]
    x = np.where(y[:, None, None], pattern[::-1], pattern) + 2 * rng.normal(size=(count, 6, 6))
    return x.astype(np.float32), y


def test_laplace_favours_the_true_invariance_and_rejects_the_harmful_one():
    result = ow.select(mirrored_classes(), transforms=["vflip", "hflip"], model="linear", epochs=9)
    assert [c.transform for c in result.candidates] == ["hflip", "none", "vflip"]
    best = result["hflip"]
    assert best.log_evidence == pytest.approx(best.fit - best.complexity)
    assert best.spread == pytest.approx(np.std([t.log_evidence for t in best.trials], ddof=1))
    assert "The evidence favours hflip." in str(result)


def test_the_kernel_rejects_a_turn_that_swaps_the_classes():
    result = ow.select(bars(80), transforms=["rot90", "hflip"], method="kernel", seeds=2)
    assert (result.candidates[-1].transform, result.model) == ("rot90", None)
    assert "Exact for the proxy model" in str(result)


def test_json_and_saving(cli, tmp_path):
    x, y = bars(30, side=8)
    np.savez(tmp_path / "bars.npz", x=x, y=y)
    flags = "--width", 2, "--epochs", 2, "--seeds", 1, "--prior-variance", "optimise"
    found = cli(
        "select", tmp_path / "bars.npz", "-t", "rot90", *flags, "--json", "--save", tmp_path / "out"
    ).json
    first, second = found["candidates"]
    assert {first["transform"], second["transform"]} == {"none", "rot90"}
    assert first["log_evidence"] >= second["log_evidence"]
    assert first["trials"][0]["prior_variance"] != 0.1
    assert ow.Selection.load(tmp_path / "out").to_dict() == found


def test_row_order_changes_nothing():
    x, y = bars(20, side=8)
    forwards, backwards = (ow.select(x[::s], y[::s], transforms="hflip", **QUICK) for s in (1, -1))
    assert forwards.candidates == backwards.candidates


def test_signals_get_their_own_groups():
    x = np.random.default_rng(0).normal(size=(16, 1, 6))
    result = ow.select(x, np.arange(16) % 2, **QUICK)
    assert {c.transform for c in result.candidates} == {"none", "shift", "reverse", "negate"}


def test_augmented_data_are_noticed():
    x, y = bars(10, side=8)
    result = ow.select(np.concatenate([x, x[..., ::-1]]), np.tile(y, 2), transforms="none", **QUICK)
    assert result.notes[0].startswith("10 items are copies")


class Root(nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1).sqrt())


@pytest.mark.parametrize("options", [{"prior_variance": "optimise"}, {"curvature": "lanczos"}])
def test_nan_is_never_ranked(options):
    x = torch.arange(300.0).view(10, 1, 30) / 301
    options = {"transforms": "negate", "model": lambda: Root(30, 2), **QUICK, **options}
    result = ow.select(x, [0, 1] * 5, **options)
    assert ([c.transform for c in result.candidates], result.failed) == (["none"], ("negate",))
    assert math.isfinite(result["none"].log_evidence)
    assert "Not ranked" in str(result)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (("--seeds", 0), "--seeds"),
        (("--model", "cnm"), "Did you mean 'cnn'"),
        (("--prior-variance", "big"), "--prior-variance"),
        (("--curvature", "exact", "--width", 64), "--curvature kronecker"),
        (("--method", "kernel", "--memory", 0.01), "--samples"),
        (("--method", "kernel", "--memory", "10MiB"), "--samples"),
        (("--samples", 1), "one class"),
    ],
)
def test_a_bad_flag_gets_one_error(cli, flags, word):
    assert cli("select", "digits", "-t", "hflip", *flags).is_one_error(word)
