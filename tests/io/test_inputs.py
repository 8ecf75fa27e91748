import shutil

import numpy as np

import orbitwise as ow
from orbitwise._io import is_input


def test_files_of_a_folder_are_inputs_and_earlier_outputs_are_not(album, save, tmp_path):
    album.fill("d/{i}.png", 4)
    root, table = tmp_path / "d", save("d/metadata.csv", "file_name,label\n0.png,a\n1.png,b\n")
    export = save("d/export.json", '[{"image": "0.png", "label": "a"}]')
    (tmp_path / "link").symlink_to(table)
    (root / "linked.png").symlink_to(shutil.copy(root / "0.png", tmp_path / "far.png"))
    used = [table, export, root / "1.png", tmp_path / "link", tmp_path / "far.png"]
    free = [save("d/report.html", "<p>"), save("d/policy.json", '{"steps": ["hflip"]}')]
    free += [root / "new.csv", save("other.csv", "a"), root, root / ("x" * 300)]
    for source in (root, str(root), ow.load(root)):
        assert [is_input(path, source, None, None) for path in used + free] == [True] * 5 + [
            False
        ] * 6


def test_lone_files_and_what_is_read_beside_them(save, tmp_path):
    train, test = (save(f"Leaf_{split}.tsv", "1\t2.5\t3\n") for split in ("TRAIN", "TEST"))
    labels = save("y.csv", "label\na\n")
    assert [is_input(path, train) for path in (train, test, labels)] == [True, True, False]
    assert is_input(labels, np.ones((1, 2)), labels, None)
    assert is_input(labels, ow.load((np.ones((1, 2)), ["a"]), labels))
    assert not is_input(labels, "digits", ["a"], None)
