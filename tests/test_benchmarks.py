"""Naming a part imports all the parts of its benchmark, so none can fall behind the source."""

import importlib
import sys
from pathlib import Path

import pytest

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
