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


class Album:
    """Writes small photos that carry a number, and tells what became of each after loading."""

    NAMES = ("ash", "elm", "oak")

    def __init__(self, save):
        self.save, self.truth = save, []

    def add(self, path, label):
        pixels = np.random.default_rng(len(self.truth)).integers(0, 256, (3, 8, 8), np.uint8)
        pixels[:2, 0, 0] = divmod(len(self.truth), 256)
        self.truth.append(label)
        self.save(path, pixels, format="PNG")

    def fill(self, pattern, count):
        """The files' paths and labels. ``pattern`` may hold ``{i}`` and ``{name}``."""
        entries = [(i, self.NAMES[i % 3]) for i in range(count)]
        rows = [(pattern.format(i=i, name=name), name) for i, name in entries]
        for path, name in rows:
            self.add(path, name)
        return rows

    def numbers(self, data):
        return [256 * int(x[0, 0, 0]) + int(x[1, 0, 0]) for x in data.x]

    def right(self, data, names=NAMES):
        """The count of items, which must all have their own label, spelled as in ``names``."""
        wanted = [names[self.NAMES.index(self.truth[n])] for n in self.numbers(data)]
        assert [data.classes[y] for y in data.y] == wanted
        return len(wanted)


@pytest.fixture
def album(save):
    return Album(save)
