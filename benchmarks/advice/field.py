"""Shifts planted in images that are kept apart: are they found, and does the policy win them back?

The shifts are made with Pillow and NumPy, and share no code with the steps that imitate them.
"""

import argparse
import io
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

import orbitwise as ow
from benchmarks.common import dataset, print_table
from orbitwise._field import study_field
from orbitwise._io import open_source
from orbitwise.transforms._steps import step_of

DATASETS = ("cifar10", "eurosat", "photos/trashnet")
FIELD_IMAGES, NULL_DRAWS = 100, 20


class Planted(NamedTuple):
    family: str
    apply: Callable[[Image.Image], Image.Image]
    reach: Callable[[float, int], float]
    """How many times the shift a step of some strength spans, on images of some side."""


def _scaled(image: Image.Image, gains: object, noise: float = 0) -> Image.Image:
    pixels = np.asarray(image) * np.array(gains)
    pixels = pixels + noise * 255 * np.random.default_rng(int(pixels.sum())).normal(
        size=pixels.shape
    )
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def _compressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=20)
    return Image.open(file)


def _zoomed(image: Image.Image) -> Image.Image:
    margin = image.width * (1 - 1 / 1.4) / 2
    box = (margin, margin, image.width - margin, image.height - margin)
    return image.resize(image.size, Image.Resampling.BILINEAR, box)


SHIFTS = {  # in the order in which two are applied
    "turned": Planted(
        "rotate", lambda i: i.rotate(25, Image.Resampling.BILINEAR), lambda s, _: s / 25
    ),
    "zoomed": Planted("scale", _zoomed, lambda s, _: s / 0.4),
    "darker": Planted("exposure", lambda i: _scaled(i, 0.5), lambda s, _: s),
    "cast": Planted("white-balance", lambda i: _scaled(i, (1.2, 1, 0.8)), lambda s, _: s / 0.21),
    "blurred": Planted(
        "blur", lambda i: i.filter(ImageFilter.GaussianBlur(1.2)), lambda s, side: s * side / 1.2
    ),
    "noisy": Planted("noise", lambda i: _scaled(i, 1, 0.08), lambda s, _: s / 0.08),
    "compressed": Planted("jpeg", _compressed, lambda s, _: 20 / s),
}


def planted(images: np.ndarray, names: Iterable[str]) -> np.ndarray:
    for name in names:
        images = np.stack([SHIFTS[name].apply(Image.fromarray(image)) for image in images])
    return images


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=["one", "two", "none", "train"])
    parser.add_argument("--data", action="append", help=f"By default {', '.join(DATASETS)}.")
    options = parser.parse_args(arguments)
    ask = {"one": find, "two": find, "none": find_nothing, "train": train}[options.question]
    for name in options.data or DATASETS:
        print(f"\n{name}")
        ask(dict(np.load(dataset(name))), 2 if options.question == "two" else 1)


def steps_for(data: dict[str, np.ndarray], field: np.ndarray, seed: int = 0) -> list:
    source = open_source(data["x"], data["y"])
    return study_field(source, source.read(1000, seed), field, seed).steps


def find(data: dict[str, np.ndarray], count: int) -> None:
    rows, rng = [], np.random.default_rng(0)
    for names in itertools.combinations(SHIFTS, count):
        field = planted(rng.choice(data["x_test"], FIELD_IMAGES, replace=False), names)
        steps = steps_for(data, field)
        found = {step_of(step).name: step_of(step).strength for step in steps}
        reaches = [
            shift.reach(found[shift.family], field.shape[1]) if shift.family in found else 0
            for shift in map(SHIFTS.get, names)
        ]
        specs, is_right = " ".join(s.spec for s in steps), all(1 <= r < 2 for r in reaches)
        rows.append((" and ".join(names), specs, all(reaches), is_right))
    print_table(("Planted", "Steps", "Named", "And reached"), rows)
    print(f"Named: {sum(r[2] for r in rows)}, reached: {sum(r[3] for r in rows)}, of {len(rows)}")


def find_nothing(data: dict[str, np.ndarray], _: int) -> None:
    for mix, evenness in (("the same mix", 1000), ("another mix", 0.5)):
        quiet = 0
        for seed in range(NULL_DRAWS):
            rng = np.random.default_rng(seed)
            odds = rng.dirichlet(np.full(data["y"].max() + 1, evenness))[data["y_test"]] + 1e-9
            field = rng.choice(data["x_test"], FIELD_IMAGES, replace=False, p=odds / odds.sum())
            quiet += not steps_for(data, field, seed)
        print(f"With {mix} of classes, no step in {quiet} of {NULL_DRAWS} draws", flush=True)


def train(data: dict[str, np.ndarray], _: int) -> None:
    """The field images that the advice sees are not among those that test it."""
    sample, order = ow.load(data["x"], data["y"], samples=1000), np.random.default_rng(0)
    order = order.permutation(len(data["x_test"]))[: FIELD_IMAGES + 1000]
    seen, tested = order[:FIELD_IMAGES], order[FIELD_IMAGES:]

    def accuracies(policy: str, shifts: Iterable[str]) -> list[float]:
        x, y = data["x_test"][tested], data["y_test"][tested]
        model = ow.train(sample, transforms=policy, validation=0, size=32, test=(x, y)).model
        tests = (planted(x, [shift] if shift else []) for shift in ("", *shifts))
        return [
            100 * ow.audit(model, each, y, transforms="none", size=32).accuracy for each in tests
        ]

    options = {"cache": "benchmarks/out/cache"}
    clean, *before = accuracies(ow.rank(sample, **options).policy, SHIFTS)
    rows = []
    for name, was in zip(SHIFTS, before, strict=True):
        result = ow.rank(sample, field=planted(data["x_test"][seen], [name]), **options)
        now_clean, now = accuracies(result.policy, [name])
        rows.append((name, " ".join(result.field.steps), clean - was, now - was, now_clean - clean))
        print(rows[-1], flush=True)
    cost, won, change = np.mean([row[2:] for row in rows], 0)
    headings = ("Planted", "Steps", "It cost", "Won back", "On clean images")
    print_table(headings, [(*row[:2], *np.round(row[2:], 1)) for row in rows])
    print(f"Won back {won / cost:.0%} of {cost:.1f} points; {change:+.1f} on clean images")
