import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def without(monkeypatch):
    """Make packages look uninstalled."""

    def hide(*modules):
        for module in modules:
            monkeypatch.setitem(sys.modules, module, None)

    return hide


@pytest.fixture
def save(tmp_path):
    """Write an image, bytes or text below ``tmp_path``."""

    def write(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            content = Image.fromarray(content.transpose(1, 2, 0) if content.ndim == 3 else content)
        if isinstance(content, Image.Image):
            content.save(path, **options)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
