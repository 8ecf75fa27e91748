"""Train each case with each recipe and seed, and append the rows that the table lacks.

A seed fixes the new weights, the batches and the windows for every recipe alike, so gains are
paired. Tests are on whole, clean images. Arithmetic is float32 on every device.
"""

import argparse
import csv
import hashlib
import random
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.io import decode_image
from torchvision.ops import box_convert

from benchmarks.common import hardware
from benchmarks.truth.cases import CASES, Case
from benchmarks.truth.recipes import Item, boxes_within, parse

RESULTS = Path(__file__).with_name("results.csv")
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that `build` wrote.")
    parser.add_argument("--case", action="append", choices=CASES, help="By default, all.")
    parser.add_argument("--recipe", action="append", help="A spec. By default, the case's own.")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--longer", type=int, default=1, help="Multiplies the number of steps.")
    parser.add_argument(
        "--table", type=Path, default=RESULTS, help="A new one starts as a copy of results.csv."
    )
    options = parser.parse_args(arguments)
    if not options.table.exists():
        shutil.copyfile(RESULTS, options.table)
    torch.backends.cudnn.allow_tf32 = False
    torch.set_flush_denormal(True)  # the tails of heat maps would slow a CPU down
    # Other work on a shared CPU must not count, and a GPU's work is not in the process's time.
    clock = time.process_time if _DEVICE == "cpu" else time.perf_counter
    device = hardware() if _DEVICE == "cpu" else _gpu()
    for name in options.case or CASES:
        case = replace(CASES[name], steps=CASES[name].steps * options.longer)
        path = options.data / name
        if not path.is_dir() and not path.with_suffix(".npz").exists():
            print(f"{name}: skipped, as it is not built in {options.data}.", flush=True)
            continue
        train, test = _read(path)
        setup = f"{case.schedule} on {_digest(train + test)}"
        for spec, seed in product(options.recipe or case.recipes, range(options.seeds)):
            key = [name, setup, spec, str(seed)]
            if any(row[:4] == key for row in csv.reader(options.table.read_text().splitlines())):
                continue
            started = clock()
            metric, loss = run(case, train, test, spec, seed)
            row = [*key, f"{metric:.4f}", f"{loss:.5f}", f"{clock() - started:.0f}", device]
            with options.table.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(row)
            print(*row[:-1], flush=True)


def _gpu() -> str:
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"


def _digest(items: Sequence[Item]) -> str:
    """Of the pixels and targets, so that rows from another build of the data are told apart."""
    digest = hashlib.sha256()
    for item in items:
        for values in vars(item).values():
            if values is not None:
                digest.update(values.numpy().tobytes())
    return digest.hexdigest()[:8]


def run(
    case: Case, train: list[Item], test: list[Item], spec: str, seed: int
) -> tuple[Tensor, Tensor]:
    random.seed(seed)
    torch.manual_seed(seed)
    draws = np.random.default_rng(seed)  # apart from the generators that a recipe uses
    augment = parse(spec)
    network = case.network().train().to(_DEVICE, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, case.rate, case.steps, pct_start=0.15)
    epochs = case.steps * case.batch // len(train) + 1
    order = np.concatenate([draws.permutation(len(train)) for _ in range(epochs)])
    for rows in order[: case.steps * case.batch].reshape(case.steps, -1):
        items = [train[row] for row in rows]
        items = [augment(_window(i, case.window, draws) if case.window else i) for i in items]
        optimiser.zero_grad()
        case.task.objective(_predict(network, items), items).backward()
        optimiser.step()
        schedule.step()
    network.eval()
    size = 1 if case.window else case.batch
    with torch.no_grad():
        batches = (_predict(network, test[i : i + size]) for i in range(0, len(test), size))
        return case.task.measure([output for batch in batches for output in batch], test)


def _predict(network: nn.Module, items: Sequence[Item]) -> Tensor:
    """Only the network is on the device: recipes, losses and metrics stay on the CPU."""
    images = (torch.stack([item.image for item in items]) - _MEAN) / _DEVIATION
    return network(images.to(_DEVICE, memory_format=torch.channels_last)).cpu()


def _window(item: Item, side: int, draws: np.random.Generator) -> Item:
    """Anywhere, for a mask. Boxes are sparse, so three windows in four hold a box's centre."""
    room = np.array([item.image.shape[2], item.image.shape[1]]) - side
    corner = draws.integers(room + 1)
    if item.boxes is not None and draws.random() < 0.75:
        box = item.boxes[draws.integers(len(item.boxes))].numpy()
        corner = ((box[:2] + box[2:4]) / 2 - draws.uniform(0, side, 2)).clip(0, room)
    left, top = map(int, corner)
    inside = np.s_[..., top : top + side, left : left + side]
    if item.boxes is None:
        return replace(item, image=item.image[inside], mask=item.mask[inside])
    boxes = boxes_within(item.boxes - torch.tensor([left, top, left, top, 0]), side)
    return replace(item, image=item.image[inside], boxes=boxes)


def _read(path: Path) -> list[list[Item]]:
    """The items for training, and those for the test."""
    if path.is_dir():
        return [[*map(_read_yolo, sorted(path.glob(f"images/{s}/*")))] for s in ("train", "test")]
    with np.load(path.with_suffix(".npz")) as file:
        arrays = {key: torch.from_numpy(file[key]) for key in file if key != "classes"}
    target = next(key for key in ("y", "mask", "keypoints") if key in arrays)
    return [
        [
            Item(
                image.permute(2, 0, 1).contiguous() / 255,
                flip_idx=arrays.get("flip_idx"),
                **{target: value},
            )
            for image, value in zip(arrays[f"x{split}"], arrays[target + split], strict=True)
        ]
        for split in ("", "_test")
    ]


def _read_yolo(path: Path) -> Item:
    image = decode_image(path).contiguous() / 255
    labels = path.parents[2] / "labels" / path.parent.name / f"{path.stem}.txt"
    rows = torch.from_numpy(np.loadtxt(labels, np.float32, ndmin=2))
    sides = torch.tensor([image.shape[2], image.shape[1]] * 2)
    corners = box_convert(rows[:, 1:] * sides, "cxcywh", "xyxy")
    return Item(image, boxes=torch.cat([corners, rows[:, :1]], 1))
