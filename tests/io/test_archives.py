import shutil
import tarfile
import zipfile

import numpy as np
import pytest

import orbitwise as ow

from support import random_images

X = random_images(1, side=4)


def test_a_tar_that_ends_in_a_zip_file_is_a_tar(save, tmp_path):
    save("set/a/1.png", X[0])
    np.savez(tmp_path / "set" / "z.npz", x=X)
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.add(tmp_path / "set", "set")
    assert zipfile.is_zipfile(tmp_path / "set.tar")
    assert np.array_equal(ow.load(tmp_path / "set.tar").x, X)


def test_a_zip_file_is_known_by_its_content_and_refused_when_cut(save, tmp_path):
    save("set/a/1.png", X[0])
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    content = (tmp_path / "set.zip").read_bytes()
    assert np.array_equal(ow.load(save("misnamed.tar.gz", content)).x, X)
    with pytest.raises(ow.Error, match=r"cut\.zip is not a whole zip"):
        ow.load(save("cut.zip", content[:-30]))
