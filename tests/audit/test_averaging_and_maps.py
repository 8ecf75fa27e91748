"""Whether test-time averaging pays, and models that return a map."""

import numpy as np
import pandas
import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise._audit import runs

from support import bars


class OneEyed(nn.Module):
    """It sees the left half alone, so that averaging over flips shows it the rest."""

    def forward(self, x):
        seen = (x[:, 0, :, :6] == 1).float()
        lying, standing = ((seen.diff(dim=axis) != 0).sum((1, 2)).float() for axis in (1, 2))
        return torch.stack([lying, standing], 1)


def test_averaging_is_recommended_where_it_gains():
    result = ow.audit(OneEyed(), bars(300), transforms=["hflip", "vflip", "rot90"])
    flip = result["hflip"]
    assert (result.tta, flip.cost, result["rot90"].cost) == ("hflip", 2, 4)
    assert 0 < flip.averaged_interval[0] < flip.averaged_gain < flip.averaged_interval[1]
    assert flip.averaged_gain == pytest.approx(flip.averaged_accuracy - result.accuracy)


@pytest.mark.parametrize("seed", range(4))
def test_and_not_for_random_weights(seed):
    torch.manual_seed(seed)
    assert ow.audit(nn.Sequential(nn.Flatten(), nn.Linear(144, 2)), bars(200)).tta == "none"


def test_reading_in_runs_changes_no_figure(monkeypatch):
    def audited():
        return ow.audit(OneEyed(), bars(90), transforms=["hflip", "rotate:20"]).to_frame()

    whole = audited()
    monkeypatch.setattr(runs, "RUN_BYTES", 144 * 25)
    pandas.testing.assert_frame_equal(audited(), whole)


def segmenter():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 2, 3, padding=1))


@pytest.mark.parametrize(("spec", "shape"), [("d4", (9, 9)), ("hflip+vflip", (6, 11))])
def test_an_averaged_segmenter_is_equivariant(spec, shape):
    model, x = ow.average(segmenter(), spec, equivariant=True), torch.rand(3, 1, *shape)
    moves = [lambda t: t.flip(-1), lambda t: t.flip(-2), lambda t: t.rot90(1, (-2, -1))]
    for move in moves[: 2 + (spec == "d4")]:
        assert (model(move(x)) - move(model(x))).abs().max() < 1e-5
        assert (segmenter()(move(x)) - move(segmenter()(x))).abs().max() > 1e-2


def test_a_map_is_judged_by_iou_after_it_is_moved_back(tmp_path):
    x = bars(20)[0]
    np.savez(tmp_path / "data.npz", x=x, mask=(x == 255).astype(np.uint8))

    def shifted(batch, by):
        return torch.cat([batch < 1, batch == 1], 1).float().roll(by, -1)

    exact = ow.audit(
        lambda b: shifted(b, 0), tmp_path / "data.npz", transforms=["d4", "crop:2:fill=zero"]
    )
    assert (exact.metric, exact.accuracy) == ("mean IoU", 1)
    assert [candidate.consistency for candidate in exact.candidates] == [1, 1, 1]
    skewed = ow.audit(lambda b: shifted(b, 1), tmp_path / "data.npz", transforms=["hflip", "vflip"])
    assert skewed["hflip"].consistency < skewed["vflip"].consistency == 1
