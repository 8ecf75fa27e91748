"""Naming a part imports all the parts of its benchmark, so none can fall behind the source."""

import importlib
import sys
from pathlib import Path

import pytest
from PIL import Image

import orbitwise as ow

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("ignore:An input array is constant")
@pytest.mark.parametrize(
    "main", sorted(ROOT.glob("benchmarks/*/__main__.py")), ids=lambda p: p.parent.name
)
def test_the_quick_part_prints_a_table_without_any_dataset(main, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.delenv("ORBITWISE_DATA", raising=False)
    monkeypatch.setattr(sys, "argv", [str(main), "quick"])
    importlib.import_module("benchmarks.suite").run_parts(f"benchmarks.{main.parent.name}")
    said = capsys.readouterr().out
    assert "Skipped" not in said
    assert said.count("\n| ") >= 4


def test_a_downloaded_folder_becomes_balanced_splits_that_share_no_image(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    datasets = importlib.import_module("benchmarks.datasets")
    monkeypatch.setattr(datasets, "ORIGINALS", {"a/b": datasets.Original("photos", 4, 6, 8, 2)})
    for number in range(18):
        (folder := tmp_path / "photos" / "xyz"[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (10 * number, 0, 255)).save(folder / f"{number}.png")
    datasets.main([str(tmp_path), str(tmp_path / "out")])
    data = ow.load(tmp_path / "out/a/b.npz")
    assert (data.x.shape, data.classes) == ((4, 3, 8, 8), ("x", "y"))
    assert (data.y.bincount().tolist(), data.test.y.bincount().tolist()) == ([2, 2], [3, 3])
    assert len({int(x[0, 0, 0]) for x in (*data.x, *data.test.x)}) == 10
