import numpy as np
import pytest
import scipy.io

import orbitwise as ow
from orbitwise._io import dispatch
from orbitwise._io.faults import parsing
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.listing import Reader

from support import random_images


def list_matlab(path, settings):
    with parsing(path):
        return list_arrays(scipy.io.loadmat(path, squeeze_me=True), str(path), settings)


def test_a_new_format_needs_only_its_entry_in_the_list(tmp_path, monkeypatch):
    x = random_images(4, side=8)
    scipy.io.savemat(tmp_path / "a.mat", {"x": x, "y": [0, 1, 1, 0]})
    with pytest.raises(ow.Error, match=r"a\.mat.*an IDX file"):
        ow.load(tmp_path / "a.mat")
    reader = Reader("a MATLAB file", r".*\.mat", list_matlab)
    monkeypatch.setattr(dispatch, "READERS", (*dispatch.READERS, reader))
    data = ow.load(tmp_path / "a.mat")
    assert np.array_equal(data.x, x)
    assert data.y.tolist() == [0, 1, 1, 0]
