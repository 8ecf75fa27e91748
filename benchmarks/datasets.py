"""Make the labelled subsets that ORBITWISE_DATA holds, from the downloaded originals."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import orbitwise as ow
from orbitwise._core.dataset import subset


class Original(NamedTuple):
    folder: str
    train: int
    test: int
    side: int | None
    classes: int | None = None
    """Only the first so many."""


ORIGINALS = {
    "cifar10": Original("cifar-10-batches-py", 10_000, 3000, 32),
    "cifar100": Original("cifar-100-python", 3000, 1000, 32),
    "eurosat": Original("EuroSAT_RGB", 3000, 3000, 32),
    "mnist": Original("MNIST", 6900, 2000, 32),
    "swedish_leaf": Original("SwedishLeaf/SwedishLeaf_TRAIN.tsv", 500, 625, None),
    "photos/bloodcells": Original("PBC_dataset_normal_DIB", 240, 640, 96),
    "photos/dtd": Original("dtd/images", 240, 550, 96, classes=10),
    "photos/signdigits": Original("Sign-Language-Digits-Dataset/Dataset", 240, 800, 96),
    "photos/trashnet": Original("dataset-resized", 240, 700, 96),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args(arguments)
    for name, original in ORIGINALS.items():
        if (source := options.downloads / original.folder).exists():
            (out := options.out / f"{name}.npz").parent.mkdir(parents=True, exist_ok=True)
            np.savez(out, **arrays(ow.load(source, size=original.side), original))
        print(f"{name}: {'built' if source.exists() else f'skipped, as there is no {source}'}")


def arrays(data: ow.Dataset, original: Original) -> dict[str, np.ndarray]:
    """As many of each class. Without a test set, the test items are others of the same set."""
    classes, rng = data.classes[: original.classes], np.random.default_rng(0)
    train, test = original.train // len(classes), original.test // len(classes)

    def drawn(part: ow.Dataset) -> list[np.ndarray]:
        return [rng.permutation(np.flatnonzero(part.y == y)) for y in range(len(classes))]

    rows, held = drawn(data), data.test or data
    others = [each[train:] for each in rows] if data.test is None else drawn(held)
    found = {"classes": np.array(classes)}
    for ending, part, by_class, count in (("", data, rows, train), ("_test", held, others, test)):
        chosen = subset(part, np.sort(np.concatenate([each[:count] for each in by_class])))
        x = chosen.x.movedim(1, -1) if data.form.kind == "image" else chosen.x[:, 0]
        found[f"x{ending}"] = x.numpy()
        found[f"y{ending}"] = chosen.y.numpy()
    return found


if __name__ == "__main__":
    main()
