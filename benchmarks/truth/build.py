"""Convert downloaded datasets to files that both `train` and `orbitwise rank` read.

docs/truth.md says where each comes from. The images are few, so that a short training sees each
of them several times, and they are stored at the scale that the model sees.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas
from PIL import Image
from scipy.io import loadmat

from benchmarks.truth.recipes import IGNORED

Split = list[tuple[np.ndarray, object]]
"""Images, each with its target."""


def trashnet(source: Path, out: Path) -> None:
    """Thung and Yang 2016. Objects are not named, so one can be in both splits, in other poses."""
    folders = sorted(source.glob("*/"))
    _save_classes(out, 224, {f.name: _ends(_numbered(f), 20, 45) for f in folders})


def landuse(source: Path, out: Path) -> None:
    """UC Merced, Yang and Newsam 2010. The tiles of a place are numbered in a row."""
    names = ["buildings", "denseresidential", "freeway", "intersection", "mediumresidential"]
    names += ["mobilehomepark", "overpass", "runway", "storagetanks", "tenniscourt"]
    images = source / "Images"
    _save_classes(out, 224, {name: _ends(_numbered(images / name), 12, 27) for name in names})


def roadsigns(source: Path, out: Path) -> None:
    """GTSRB, Stallkamp et al. 2011. Split by the physical sign. Eight classes are mirror pairs."""
    names = {19: "bend left", 20: "bend right", 34: "turn left", 33: "turn right"}
    names |= {37: "ahead or left", 36: "ahead or right", 39: "keep left", 38: "keep right"}
    names |= {35: "ahead", 40: "roundabout", 18: "danger", 21: "double bend"}
    classes = {}
    for number, name in names.items():
        frames = sorted((source / f"Final_Training/Images/{number:05}").glob("*.ppm"))
        signs = [frames[start + 9 : start + 30 : 4] for start in range(0, len(frames), 30)][:12]
        cut = min(4, len(signs) - 2)
        classes[name] = [*chain(*signs[:cut])], [*chain(*signs[cut:])]
    _save_classes(out, 96, classes)


def hands(source: Path, out: Path) -> None:
    """Sign language digits, Mavi and Dikle. A person's photos are numbered in a row."""
    folders = sorted(source.glob("Dataset/*/"))
    _save_classes(out, 96, {f.name: _ends(_numbered(f), 15, 50) for f in folders})


_STREET = ["sky", "building", "pole", "road", "pavement", "tree", "sign", "fence", "car"]
_STREET += ["pedestrian", "bicyclist"]


def _street_frames(source: Path, split: str, count: int) -> Split:
    """By day only: the drive at dusk is in both of the stock splits."""
    paths = [p for p in sorted((source / split).glob("*.png")) if "0001TP" not in p.name]
    return [
        (_image(path), np.array(Image.open(source / f"{split}annot" / path.name)))
        for path in _spread(paths, count)
    ]


def camvid(source: Path, out: Path) -> None:
    """Brostow et al. 2009. Split by drive."""
    splits = [
        [(image, np.where(mask == 11, IGNORED, mask)) for image, mask in frames]
        for frames in (_street_frames(source, "train", 30), _street_frames(source, "test", 30))
    ]
    _save(out, "mask", *splits, classes=_STREET)


def streettags(source: Path, out: Path) -> None:
    """Windows of CamVid, Brostow et al. 2009, tagged with what covers 1%. Split by drive."""
    tags = [0, 2, 5, 6, 8, 9]  # the others are in nearly every window, or in few
    windows = [np.s_[120:248, left : left + 128] for left in (0, 176, 352)]
    splits = [
        [
            (image[window], (mask[window][..., None] == tags).mean((0, 1)) > 0.01)
            for image, mask in frames
            for window in windows
        ]
        for frames in (_street_frames(source, "train", 50), _street_frames(source, "test", 120))
    ]
    splits = [[(image, found.astype(np.uint8)) for image, found in split] for split in splits]
    _save(out, "y", *splits, classes=[_STREET[tag] for tag in tags])


def vessels(source: Path, out: Path) -> None:
    """DRIVE, Staal et al. 2004. Eight of its training eyes, and twelve of its test eyes."""

    def eye(path: Path) -> tuple[np.ndarray, np.ndarray]:
        mask = _image(source / f"manual/{path.name[:2]}_manual1.gif")[..., 0] > 127
        return _image(path), mask.astype(np.uint8)

    paths = sorted((source / "images").glob("*.tif"))
    eyes = [eye(path) for path in paths]
    _save(out, "mask", eyes[20:28], eyes[:12], classes=["background", "vessel"])


def cracks(source: Path, out: Path) -> None:
    """CrackForest, Shi et al. 2016. The splits come from the two ends of its numbering."""

    def road(path: Path) -> tuple[np.ndarray, np.ndarray]:
        mask = loadmat(path)["groundTruth"][0, 0]["Segmentation"] == 2
        return _image(source / f"image/{path.stem}.jpg"), mask.astype(np.uint8)

    splits = _ends(_numbered(source / "groundTruth"), 20, 30)
    _save(out, "mask", *([road(p) for p in split] for split in splits), classes=["road", "crack"])


def aerial(source: Path, out: Path) -> None:
    """Kharuzhy and the Minsk OSM community; the KIT AIS data set. Split by flight."""

    def flight(pattern: str, count: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        for path in _spread(sorted(source.glob(pattern)), count):
            image = Image.open(path).convert("RGB")
            boxes = np.loadtxt(path.with_suffix(".txt"), ndmin=2)
            boxes[:, 0] = 0
            # Halving the drone's frames brings their cars to the size of the aircraft's.
            yield np.array(image.reduce(2 if image.height == 1080 else 1)), boxes

    train = [*flight("DJI_0005-*.jpg", 12), *flight("DJI-00760-*.jpg", 6), *flight("MOS1??.png", 2)]
    test = [*flight("DJI_0762-*.jpg", 5), *flight("DJI_0013-*.jpg", 3)]
    test += [*flight("MOS??.png", 2), *flight("Munich*.png", 2)]
    _save_yolo(out, train, test, ["vehicle"])


def pcb(source: Path, out: Path) -> None:
    """DeepPCB, Tang et al. 2019. Split by the group of boards."""

    def boards(groups: Sequence[str], count: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        for group in groups:
            folder = source / f"PCBData/group{group}"
            for path in _spread(sorted(folder.glob("*_not/*.txt")), count):
                low, high, kind = np.split(np.loadtxt(path, ndmin=2), [2, 4], axis=1)
                boxes = np.hstack([kind - 1, (low + high) / 2 / 640, (high - low) / 640])
                yield _image(folder / group / f"{path.stem}_test.jpg"), boxes

    train = list(boards(["00041", "13000", "20085", "44000", "50600", "77000"], 5))
    test = list(boards(["12100", "12300", "90100", "92000"], 5))
    _save_yolo(out, train, test, ["open", "short", "mousebite", "spur", "copper", "pinhole"])


def steering(source: Path, out: Path) -> None:
    """Udacity's simulator, driven by rslim087a. Split into stretches of time, on one track."""
    log = pandas.read_csv(source / "driving_log.csv", header=None)
    # The driver tapped keys, so one frame's angle is mostly noise, and its neighbours' mean is not.
    angles = log[3].rolling(15, center=True, min_periods=1).mean()
    log[3] = angles * 10  # to a spread near 1
    log = log[angles.abs() < 0.3]  # a few turns at full lock would be most of the variance
    splits = []
    for start, count in ((0, 200), (60, 400)):
        rows = log[(log.index - start) % 120 < 40]
        frames = _spread(list(zip(rows[0], rows[3], strict=True)), count)
        splits.append([(_image(source / "IMG" / n.split("\\")[-1], 128), y) for n, y in frames])
    _save(out, "y", *splits)


def bees(source: Path, out: Path) -> None:
    """The apic.ai bee pose dataset, Marstaller et al. 2019. Split by video."""
    frames = defaultdict(list)
    for entry in json.loads((source / "data/pose_dataset.json").read_text()):
        if entry["keypoints"]:
            points = np.zeros((32, 3), np.float32)
            for number, place in entry["keypoints"].items():
                points[int(number)] = *(np.array(place) * 128 / 299), 2
            points[((points[:, :2] < 0) | (points[:, :2] > 128)).any(1)] = 0
            bee = entry["path"].rpartition("_f")[0]
            frames[bee].append((_image(source / "data" / entry["path"], 128), points))
    train, test = [], []
    for bee, found in sorted(frames.items()):
        is_test = re.search("video_(1208|101|612|1071)_", bee)
        (test if is_test else train).extend(_spread(found, 16))
    flip_idx = [0, 2, 1, 3, 4, 5, 7, 6, *range(20, 32), *range(8, 20)]
    _save(out, "keypoints", train, test, flip_idx=flip_idx)


FOLDERS: dict[Callable[[Path, Path], None], str] = {
    aerial: "aerial-cars-dataset",
    camvid: "CamVid",
    pcb: "DeepPCB",
    vessels: "DRIVE",
    roadsigns: "GTSRB",
    hands: "Sign-Language-Digits-Dataset",
    bees: "apic-bee-pose-dataset",
    trashnet: "dataset-resized",
    steering: "track",
    streettags: "CamVid",
    cracks: "CrackForest",
    landuse: "UCMerced_LandUse",
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="Holds the folders that docs/truth.md lists.")
    parser.add_argument("out", type=Path)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    for builder, folder in FOLDERS.items():
        name, source = builder.__name__, options.downloads / folder
        if source.exists():
            builder(source, options.out / name)
            print(f"{name}: {builder.__doc__}", flush=True)
        else:
            print(f"{name}: skipped, as there is no {source}. See docs/truth.md.")


def _image(path: Path, side: int | None = None) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    return np.array(image.resize((side, side), Image.Resampling.BILINEAR) if side else image)


def _numbered(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"), key=lambda path: int(re.search(r"\d+", path.stem)[0]))


def _spread(items: Sequence, count: int) -> list:
    """At most ``count``, evenly from first to last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items)), dtype=int)]


def _ends(paths: list[Path], train: int, test: int) -> tuple[list[Path], list[Path]]:
    """From the first two fifths and the last two, so that neighbours stay in one split."""
    part = 2 * len(paths) // 5
    return _spread(paths[:part], train), _spread(paths[-part:], test)


def _save_classes(out: Path, side: int, classes: dict[str, tuple[list[Path], list[Path]]]) -> None:
    splits = (
        [(_image(path, side), y) for y, paths in enumerate(split) for path in paths]
        for split in zip(*classes.values(), strict=True)
    )
    _save(out, "y", *splits, classes=list(classes))


def _save(out: Path, target: str, train: Split, test: Split, **arrays: list) -> None:
    for suffix, split in (("", train), ("_test", test)):
        arrays[f"x{suffix}"], arrays[target + suffix] = zip(*split, strict=True)
    np.savez(out.with_suffix(".npz"), **arrays)


def _save_yolo(out: Path, train: Split, test: Split, names: list[str]) -> None:
    for name, split in (("train", train), ("test", test)):
        for kind in ("images", "labels"):
            (out / kind / name).mkdir(parents=True, exist_ok=True)
        for number, (image, boxes) in enumerate(split):
            Image.fromarray(image).save(out / f"images/{name}/{number:03}.png", compress_level=1)
            np.savetxt(out / f"labels/{name}/{number:03}.txt", boxes, "%d %.6f %.6f %.6f %.6f")
    (out / "data.yaml").write_text(f"train: images/train\nval: images/test\nnames: {names}\n")
