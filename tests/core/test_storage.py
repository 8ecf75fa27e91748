import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pytest

import orbitwise as ow
from orbitwise._core.storage import write_atomically, write_document

from support import bars

STORED = Path(__file__).parents[1] / "stored"


def holds(whole, part):
    """Whether every value of ``part`` is in ``whole``. Later releases may add keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("question", [ow.inspect, ow.cover, ow.rank, ow.distances])
def test_results_are_immutable_and_survive_a_round_trip(question, tmp_path):
    result = question(bars(12, side=8))
    result.save(tmp_path / "result")
    again = type(result).load(tmp_path / "result")
    assert (again.to_dict(), str(again)) == (result.to_dict(), str(result))
    with pytest.raises(dataclasses.FrozenInstanceError):
        again.data = None
    with pytest.raises(ValueError, match="read-only"):
        again.data.rows[0] = 5


@pytest.mark.parametrize("path", sorted(STORED.glob("*-*.safetensors")), ids=lambda p: p.stem)
def test_every_stored_format_opens_whole(path):
    result = getattr(ow, path.stem.partition("-")[0]).load(path)
    assert holds(result.to_dict(), json.loads(path.with_suffix(".json").read_text()))
    assert (result.spec if isinstance(result, ow.Export) else result.data.source) in repr(result)


def test_foreign_files_are_refused(tmp_path):
    path = tmp_path / "file"
    for write, message in (
        (lambda: None, "no such file"),
        (lambda: path.write_bytes(b"junk"), "damaged"),
        (lambda: write_document(path, "Covering", 1, {}, {}), "holds a Covering"),
        (lambda: write_document(path, "Ranking", 99, {}, {}), "Upgrade"),
        (lambda: write_document(path, "Ranking", 1, {}, {"0": np.ones(1)}), "damaged"),
    ):
        write()
        with pytest.raises(ow.Error, match=message):
            ow.Ranking.load(path)


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((ow.Error, KeyboardInterrupt)):
        write_atomically(tmp_path / "file", b"new")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("file", b"old")]
