"""One dataset in random mixtures of the conventions. It is read right, or refused."""

import csv
import io
import json
import random
import shutil

import orbitwise as ow

SEEDS = range(40)
SPLITS = [
    ("train", "val", "test"),
    ("Training", "Validation", "Testing"),
    ("train_images", "valid_images", "test_images"),
    ("x_train/x_train", "x_dev/x_dev", "x_test/x_test"),
]
FILES = ["{i}.png", "{i:03}.jpg", "{role}{i}.png", "{role} ({i}).PNG", "a,{role}{i}.png"]


def table(rng, rows, names):
    """A suffix and a text, for (file name, label or None) pairs."""
    rng.shuffle(rows)
    style = rng.choice(["csv", "pandas", "stems", "uploads", "one-hot", "list", "jsonl"])
    blank = rng.choice(["", "NaN", "-1"])
    rows = [(file, label or blank) for file, label in rows]
    if style == "list":
        return "txt", "".join(f"{file} {label}\n" for file, label in rows)
    if style == "jsonl":
        return "jsonl", "\n".join(json.dumps({"file_name": f, "label": n}) for f, n in rows)
    cells = {
        "csv": [["image", "label"], *rows],
        "pandas": [["", "class", "path"], *([i, n, f] for i, (f, n) in enumerate(rows))],
        "stems": [["id", "species"], *([f.rpartition(".")[0], n] for f, n in rows)],
        "uploads": [
            ["annotation_id", "choice", "id", "image"],
            *([i, n, i, f"/data/upload/1/{i:08x}-{f}"] for i, (f, n) in enumerate(rows, 1)),
        ],
        "one-hot": [
            ["filename", *names],
            *([f, *(int(n == k) for k in names)] for f, n in rows if n in names),
        ],
    }[style]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows(cells)
    return "csv", text.getvalue()


def lay_out(rng, album, save, root):
    """Each split's photos, whether it is labelled, and a table to pass as the labels."""
    top = root + rng.choice(["", "/download"])
    pattern, splits, given = rng.choice(FILES), {}, None
    for role, folder, count in zip(
        ("train", "val", "test"), rng.choice(SPLITS), (9, 4, 5), strict=True
    ):
        way = rng.choice(["folders", "table", "table", *(["hidden", None] * (role != "train"))])
        if way is None:
            continue
        inner = "{name}/" if way == "folders" else rng.choice(["", "images/"])
        start = len(album.truth)
        rows = album.fill(f"{top}/{folder}/{inner}" + pattern.replace("{role}", role), count)
        splits[role] = (set(range(start, start + count)), way != "hidden")
        if way != "table":
            continue
        rows = [(file.rpartition("/")[2], name) for file, name in rows]
        if rng.random() < 0.3:
            album.add(f"{top}/{folder}/{inner}99.png", None)
            rows.append(("99.png", None))
        suffix, text = table(rng, rows, album.NAMES)
        places = [f"{top}/{role}", f"{top}/meta/{role}", f"{top}/{folder}/_classes"]
        places += [f"{top}/{folder}/metadata"] * (suffix != "txt")
        places += [f"{root}-{role}"] * (given is None)
        place = rng.choice(places)
        path = save(f"{place}.{suffix}", text)
        given = path if place == f"{root}-{role}" else given
    if rng.random() < 0.3:
        album.fill(f"{top}/{rng.choice(['extra', 'unlabeled', 'pred'])}/e{{i}}.png", 2)
    if rng.random() < 0.3:
        save(f"{top}/sample_submission.csv", "id,label\n0,ash\n1,ash\n2,ash\n3,elm\n4,ash\n")
    return splits, given


def test_random_mixtures_are_read_right_or_refused(album, save, tmp_path):
    refusals = {}
    for seed in SEEDS:
        rng, source = random.Random(seed), tmp_path / f"d{seed}"
        splits, given = lay_out(rng, album, save, source.name)
        if rng.random() < 0.2:
            source = shutil.make_archive(source, rng.choice(["zip", "gztar"]), source)
        try:
            data = ow.load(source, given)
        except ow.Error as refusal:
            refusals[seed] = str(refusal)
            continue
        assert set(album.numbers(data)) == splits["train"][0], seed
        assert album.right(data) == 9, seed
        labelled = [splits[role][0] for role in ("test", "val") if splits.get(role, (0, 0))[1]]
        if labelled:
            assert set(album.numbers(data.test)) in labelled[: 2 if given else 1], seed
            assert album.right(data.test), seed
        else:
            assert data.test is None or data.test.y is None, seed
    assert all(f"d{seed}" in text for seed, text in refusals.items())
    assert len(refusals) <= len(SEEDS) / 20, refusals
