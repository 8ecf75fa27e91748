"""Reading: a large folder, JPEG decoding, how inspect scales, and the limits."""

from __future__ import annotations

import argparse
import gc
import io
import json
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import orbitwise as ow
from benchmarks.common import dataset, print_table, save_json, timed
from orbitwise._io import open_source

CLASSES = 10
CAP = 4 * 2**30
SAMPLE = 1000

# A fresh process, so that its peak memory is inspect's own. Linux reports the peak in /proc.
MEASURE_INSPECT = """
import json, re, sys, time
from orbitwise import inspect
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
inspect(sys.argv[1] + "/0", samples=8)
before, started = peak(), time.perf_counter()
inspect(sys.argv[1])
print(json.dumps([time.perf_counter() - started, peak() - before, peak()]))
"""
MEASURE_COCO = """
import json, re, sys, time
import orbitwise as ow
read = lambda key: int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
way, root = sys.argv[1:]
ow.load("digits", samples=8)
before, started = read("VmRSS"), time.process_time()
if way == "json.load":
    kept = json.load(open(root + "/annotations.json"))
else:
    kept = ow.load(root, samples=1000)
print(json.dumps([time.process_time() - started, read("VmHWM") - before]))
"""
CAPPED_COMMAND = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
from orbitwise._cli import main
main()
"""


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="reading", description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="files in the large folder")
    parser.add_argument("--only", choices=["yolo", "coco"], help="run this part alone")
    options = parser.parse_args(arguments)
    files = options.files
    figures: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        if options.only != "coco":
            figures["yolo"] = yolo_labels(root / "yolo", files // 5)
        if options.only != "yolo" and sys.platform == "linux":
            figures["coco"] = coco_file(root / "coco", files)
        if options.only:
            return
        figures["large folder"] = large_folder(root, files)
        if sys.platform == "linux":
            figures["inspect"] = inspect_scaling(root, files // 50)
            figures["limits"] = limits(root)
    save_json("reading", figures)
    save_json("reading", {**figures, "flowers": flowers()})


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timed(work)[1] for _ in range(repeats))


def write_folder(root: Path, count: int, distinct: int | None = None) -> Path:
    """Class folders of 32×32 PNGs. Past ``distinct``, files are links to earlier ones."""
    rng = np.random.default_rng(0)
    looks = rng.integers(0, 128, (CLASSES, 4, 4, 3), np.uint8)
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
    for i in range(count):
        folder = root / str(i % CLASSES)
        if distinct and i >= distinct:
            os.link(folder / f"{i % distinct}.png", folder / f"{i}.png")
        else:
            coarse = looks[i % CLASSES] + rng.integers(0, 128, (4, 4, 3), np.uint8)
            Image.fromarray(coarse).resize((32, 32)).save(folder / f"{i}.png", compress_level=1)
    return root


def large_folder(root: Path, count: int) -> dict[str, float]:
    large = write_folder(root / "large", count, distinct=5 * SAMPLE)
    small = write_folder(root / "small", SAMPLE)

    def listing() -> list[Path]:
        return sorted(large.rglob("*.png"))

    def reading(folder: Path) -> float:
        return best_of(3, lambda: open_source(folder).read(SAMPLE, 0))

    def ranking(folder: Path) -> float:
        return best_of(2, lambda: ow.rank(folder, transforms=["hflip"], epsilon=1))

    seconds = {
        f"list {count:,} files with os.walk": best_of(3, lambda: list(os.walk(large))),
        f"list {count:,} files with sorted(Path.rglob)": best_of(3, listing),
        f"read {SAMPLE:,} of {SAMPLE:,}": reading(small),
        f"read {SAMPLE:,} of {count:,}": reading(large),
        f"rank hflip on {SAMPLE:,} files": ranking(small),
        f"rank hflip on {count:,} files": ranking(large),
    }
    print_table(("Step", "Seconds"), [(step, f"{s:.2f}") for step, s in seconds.items()])
    return seconds


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of a few runs, in processor time, which other work on the machine disturbs least."""
    return min(timeit.repeat(work, "gc.enable()", time.process_time, repeats, 1, {"gc": gc}))


def yolo_labels(root: Path, count: int) -> dict[str, float]:
    """Each label file has seven boxes, as COCO's images have on average."""
    rng = np.random.default_rng(0)
    for folder in ("images", "labels"):
        (root / folder / "train").mkdir(parents=True)
    (root / "data.yaml").write_text(f"train: images/train\nnames: {list('abcdefghij')}\n")
    for i in range(count):
        Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8)).save(
            root / f"images/train/{i}.png"
        )
        boxes = np.c_[rng.integers(0, CLASSES, 7), rng.uniform(0.2, 0.6, (7, 4))]
        np.savetxt(root / f"labels/train/{i}.txt", boxes, "%d %.6f %.6f %.6f %.6f")

    def plain() -> list[list[list[str]]]:
        files = (root / "labels").rglob("*.txt")
        return [[line.split() for line in file.read_text().splitlines()] for file in files]

    def pillow() -> list[np.ndarray]:
        return [np.asarray(Image.open(file)) for file in (root / "images").rglob("*.png")]

    seconds = {
        "plain Python: read and split": cpu_seconds(plain),
        "Pillow: decode every image": cpu_seconds(pillow),
        "inspect, decoding 100 images": cpu_seconds(lambda: ow.inspect(root, samples=100)),
        "inspect, decoding every image": cpu_seconds(lambda: ow.inspect(root)),
        "inspect of the images alone": cpu_seconds(lambda: ow.inspect(root / "images/train")),
    }
    *_, every, alone = seconds.values()
    seconds["the labels' part: the difference of those two"] = every - alone
    print_ratios(f"{count:,} YOLO label files", seconds)
    return seconds


def coco_file(root: Path, count: int) -> dict[str, list[float]]:
    """Eight objects to an image, with boxes alone: outlines would slow both sides alike."""
    rng = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    images, objects = [], []
    for i in range(count):
        path = root / f"images/{i:012}.png"
        if i < SAMPLE:
            Image.fromarray(rng.integers(0, 256, (32, 32), np.uint8)).save(path)
        else:
            os.link(root / f"images/{i % SAMPLE:012}.png", path)
        images.append({"id": i, "file_name": path.name, "width": 32, "height": 32})
        for numbers in rng.uniform(1, 16, (8, 4)).round(2).tolist():
            where = {"bbox": numbers, "segmentation": [], "area": numbers[0]}
            ids = {"id": len(objects), "image_id": i, "category_id": int(numbers[1] * 100) % 80}
            objects.append(json.dumps({**ids, **where, "iscrowd": 0}))
    categories = [{"id": i, "name": f"class {i}"} for i in range(80)]
    start = json.dumps({"images": images, "categories": categories})[:-1]
    (root / "annotations.json").write_text(f'{start}, "annotations": [{",".join(objects)}]}}')
    runs = {}
    for way in ("json.load", "load, a sample of 1000"):
        command = [sys.executable, "-c", MEASURE_COCO, way, root]
        runs[way] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    ratios = [ours / plain for plain, ours in zip(*runs.values(), strict=True)]
    rows = [(way, *(f"{v:.2f}" for v in run)) for way, run in {**runs, "ratio": ratios}.items()]
    print_table((f"COCO: {count:,} images, {len(objects):,} objects", "CPU seconds", "MiB"), rows)
    return runs


def print_ratios(title: str, seconds: dict[str, float]) -> None:
    first = next(iter(seconds.values()))
    rows = [(step, f"{s:.2f}", f"{s / first:.2f}") for step, s in seconds.items()]
    print_table((title, "CPU seconds", "Ratio"), rows)


def flowers() -> dict[str, float]:
    folder = dataset("flowers")
    paths = sorted(folder.rglob("*.jpg"))

    def plain_loop() -> None:
        for path in paths:
            with Image.open(path) as image:
                np.asarray(image.convert("RGB").resize((32, 32)))

    plain, ours = best_of(5, plain_loop), best_of(5, lambda: ow.load(folder, size=32))
    print_table(
        (f"{len(paths)} photos to 32×32", "Seconds", "Ratio"),
        [
            ("Pillow: open, convert, resize", f"{plain:.3f}", 1),
            (f"load, on {os.cpu_count()} cores", f"{ours:.3f}", f"{plain / ours:.1f}"),
        ],
    )
    return {"pillow": plain, "load": ours}


def inspect_scaling(root: Path, count: int) -> dict[int, list[float]]:
    runs = {}
    for files in (count, 10 * count):
        command = [sys.executable, "-c", MEASURE_INSPECT, write_folder(root / str(files), files)]
        runs[files] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    ratios = [large / max(small, 1e-9) for small, large in zip(*runs.values(), strict=True)]
    rows = [(f"{files:,} files", *(f"{v:.2f}" for v in run)) for files, run in runs.items()]
    print_table(
        ("inspect", "Seconds", "MiB added", "Peak MiB"),
        [*rows, ("ratio", *(f"{ratio:.1f}" for ratio in ratios))],
    )
    return runs


def giant_png(side: int) -> bytes:
    """A whole, valid black image of one bit a pixel, made without holding it."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    packer, row = zlib.compressobj(1), bytes(1 + side // 8)
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 1, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def write_annotation_bombs(root: Path) -> None:
    aliases = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9))
    entities = "".join(f"<!ENTITY e{i + 1} '{f'&e{i};' * 9}'>" for i in range(9))
    region = {"size": [100_000, 100_000], "counts": [5, 5]}
    coco = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": region}],
    }
    files = {
        "aliases/data.yaml": f"a0: &a0 a\n{aliases}names: *a9".encode(),
        "entities/1.xml": f"<!DOCTYPE a [<!ENTITY e0 'a'>{entities}]><annotation>&e9;".encode(),
        "mask/masks/1.png": giant_png(32_000),
        "runs/coco.json": json.dumps(coco).encode(),
    }
    for name, content in files.items():
        (folder := root / name.partition("/")[0] / "images").mkdir(parents=True)
        Image.new("L", (32, 32)).save(folder / "1.png")
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)


def limits(root: Path) -> list[tuple[str, str, str]]:
    (root / "giant" / "a").mkdir(parents=True)
    (root / "giant" / "a" / "1.png").write_bytes(giant_png(30_000))
    zeros = bytes(2**28)
    with zipfile.ZipFile(root / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.png", zeros)
    with tarfile.open(root / "a.tar.gz", "w:gz") as tar:
        member = tarfile.TarInfo("a/1.png")
        member.size = len(zeros)
        tar.addfile(member, io.BytesIO(zeros))
    np.save(root / "x.npy", np.random.default_rng(0).integers(0, 256, (20, 32, 32), np.uint8))
    write_annotation_bombs(root)
    cases = {
        "a data.yaml with aliases nine deep": ["inspect", root / "aliases"],
        "XML with entities nine deep": ["inspect", root / "entities"],
        "a mask of 10⁹ pixels": ["rank", root / "mask"],
        "run lengths for 10¹⁰ pixels": ["rank", root / "runs"],
        "a 30,000×30,000 PNG": ["rank", root / "giant"],
        "a zip that expands a thousandfold": ["rank", root / "a.zip"],
        "a tar.gz that expands a thousandfold": ["rank", root / "a.tar.gz"],
        "a spec with 10⁹ views": ["cover", root / "x.npy", "-t", "rotate:50:step=0.0000001"],
    }
    rows = []
    for case, arguments in cases.items():
        command = [sys.executable, "-c", CAPPED_COMMAND, *arguments]
        run, seconds = timed(lambda c=command: subprocess.run(c, capture_output=True, text=True))
        flags = [word.rstrip(".,)") for word in run.stderr.split() if word.startswith("--")]
        outcome = {0: "handled", 2: f"refused, naming {flags[0] if flags else 'no flag'}"}
        rows.append((case, outcome.get(run.returncode, "crashed"), f"{seconds:.1f}"))
    print_table(("Under a 4 GiB cap", "Outcome", "Seconds, with start-up"), rows)
    return rows
