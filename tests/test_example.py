import re
from pathlib import Path

import nbclient
import nbformat
import pytest


def test_the_notebook_runs(tmp_path, monkeypatch):
    timm = pytest.importorskip("timm")
    from timm.models._hub import save_for_hf

    save_for_hf(timm.create_model("test_resnet"), tmp_path, safe_serialization=True)
    monkeypatch.setenv("BACKBONE", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("PHOTOS", raising=False)
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "photos.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    shown = [
        o.data["text/plain"] for c in notebook.cells for o in c.get("outputs", ()) if "data" in o
    ]
    assert [text.split()[0] for text in shown] == ["<Check", "step", "<Training", "<Audit"]
    assert re.search(r"RandomHorizontalFlip +drop", shown[1])
