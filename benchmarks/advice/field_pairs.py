"""Real pairs of a training set and a field: the policy for the field, trained beside the others.

DOWNLOADS holds the folders that docs/field.md names. Finished runs are kept, and not repeated.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas
from PIL import Image

import orbitwise as ow
from benchmarks.common import print_table

RUNS = Path(__file__).with_name("field_truth.csv")

Labelled = tuple[np.ndarray, np.ndarray]


def _images(files: Iterable[Path], size: tuple[int, int]) -> np.ndarray:
    return np.stack([Image.open(f).convert("RGB").resize(size, Image.BILINEAR) for f in files])


def _masks(files: Iterable[Path], size: tuple[int, int], how: int = Image.NEAREST) -> np.ndarray:
    return np.stack([Image.open(file).convert("L").resize(size, how) for file in files])


def stain(downloads: Path) -> Iterable[Labelled]:
    for name in ("Dataset 1", "Dataset 2"):
        folder = downloads / "segmentation_WBC" / name
        masks = _masks(sorted(folder.glob("*.png")), (64, 64))
        yield _images(sorted(folder.glob("*.bmp")), (64, 64)), np.digitize(masks, (64, 192))


def dusk(downloads: Path) -> Iterable[Labelled]:
    frames = sorted((downloads / "CamVid").glob("t*[nt]/*.png"))
    frames = [frame for frame in frames if "annot" not in frame.parent.name]
    by_day = [frame for frame in frames if "0001TP" not in frame.name][::2]
    for files in (by_day, [frame for frame in frames if "0001TP" in frame.name]):
        masks = _masks((Path(f"{file.parent}annot", file.name) for file in files), (80, 64))
        yield _images(files, (80, 64)), np.where(masks == 11, 255, masks)


def office(downloads: Path, cameras: tuple[str, str]) -> Iterable[Labelled]:
    for name in cameras:
        files = sorted((downloads / "Office_Caltech_DA_Dataset" / name).glob("*/*.jpg"))
        yield _images(files, (32, 32)), np.array([file.parent.name for file in files])


_EYES = {
    "DRIVE": ("images/*", "manual/*"),
    "AV-WIDE": ("images/*", "manual/*"),
    "CHASEDB": ("images/*", "manual/*_1stHO.png"),
    "STARE": ("stare-images/*", "labels-ah/*"),
}


def retina(downloads: Path, field: tuple[str, ...]) -> Iterable[Labelled]:
    root = downloads / "deepdyn/data"
    for names in (("DRIVE",), field):
        images, masks = (
            [file for name in names for file in sorted((root / name).glob(_EYES[name][part]))]
            for part in (0, 1)
        )
        vessels = _masks(masks, (128, 128), Image.BOX) > 64
        yield _images(images, (128, 128)), vessels.astype(np.uint8)


PAIRS: dict[str, Callable[[Path], Iterable[Labelled]]] = {
    "stain": stain,
    "dusk": dusk,
    "webcam": partial(office, cameras=("amazon", "webcam")),
    "dslr": partial(office, cameras=("amazon", "dslr")),
    "retina": partial(retina, field=("AV-WIDE",)),
    "cheaper camera": partial(office, cameras=("dslr", "webcam")),
    "other clinics": partial(retina, field=("CHASEDB", "STARE")),
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("--pair", action="append", choices=PAIRS, help="By default, all.")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args(arguments)
    rows = {}
    for name in options.pair or PAIRS:
        training, field = PAIRS[name](options.downloads)
        cached = {"cache": "benchmarks/out/cache"}
        default, advised = (ow.rank(*training, field=f, **cached) for f in (None, field[0]))
        print(name, advised.field.summary, advised.policy, advised.field.left_out, flush=True)
        specs = default.policy, advised.policy, "trivialaugment"
        found = [accuracy(name, spec, options.seeds, training, field) for spec in specs]
        rows[name] = *found, advised.field.unexplained
    table = 100 * pandas.DataFrame(rows, ["Default", "Field", "TrivialAugment", "Unexplained"]).T
    table.loc["Mean"] = table.mean()
    print_table(("Pair", *table.columns), table.round(1).itertuples())


def accuracy(pair: str, spec: str, seeds: int, training: Labelled, field: Labelled) -> float:
    runs = pandas.read_csv(RUNS, index_col=["pair", "spec", "seed"]).field_accuracy
    for seed in range(seeds):
        if (pair, spec, seed) not in runs:
            run = ow.train(*training, transforms=spec, test=field, validation=0, seed=seed)
            runs[pair, spec, seed] = round(run.test_accuracy, 4)
            runs.to_csv(RUNS)
    return float(np.mean([runs[pair, spec, seed] for seed in range(seeds)]))
