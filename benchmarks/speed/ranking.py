"""rank beside the training that it spares, as whole commands; and on more and more items."""

from __future__ import annotations

import argparse
import math
import os
import pty
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import dataset, print_table, timed
from benchmarks.speed.processes import run_command

BACKBONE = "timm/resnet18.a1_in1k"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"scratch": scratch, "features": features, "masks": masks}
    parts |= {"large": large, "scale": scale, "field": field, "first": first}
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args(arguments).only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


def beside(title: str, training: float, runs: dict[str, tuple]) -> None:
    rows = [("one training", f"{training:.0f}", "1", "")]
    for name, command in runs.items():
        _, seconds, peak = run_command("rank", *command)
        rows.append((name, f"{seconds:.0f}", f"{seconds / training:.2f}", f"{peak:.2f}"))
    print_table((title, "Seconds", "Trainings", "Peak GiB"), rows)


def scratch(out: Path) -> None:
    path = dataset("cifar10")
    train = ("train", path, "--samples", 1000, "-t", "hflip+crop:4", "--out", out / "model")
    whole = (path, "--report", out / "r.html", "--policy", out / "p.json")
    runs = {
        "rank, with policy and report": whole,
        "--budget 15s": (path, "--budget", "15s"),
        "--cache, first": (*whole, "--cache", out / "cache"),
        "--cache, again": (*whole, "--cache", out / "cache"),
    }
    beside("1000 CIFAR-10 images", run_command(*train)[1], runs)


def features(out: Path) -> None:
    path = dataset("photos/trashnet")
    referee = [sys.executable, dataset("../referee/finetune.py"), path, out / "runs.csv", "none"]
    seconds = timed(lambda: subprocess.run([*referee, "--seeds", "0"], check=True))[1]
    runs = {"rank --features": (path, "--features", BACKBONE, "--size", 96, "--samples", 240)}
    beside("240 photos at 96 pixels", seconds, runs)


def masks(out: Path) -> None:
    path = dataset("targets/camvid")
    with np.load(path) as stored:  # rolled, so that the copies are other images
        more = {
            k: np.concatenate([np.roll(stored[k], 5 * n, 2) for n in range(10)])
            for k in ("x", "mask")
        }
    np.savez(out / "more.npz", **more)
    runs = {"rank": (path,), "ten times the images": (out / "more.npz", "--samples", "all")}
    beside("CamVid, with the U-Net", run_command("train", path, "--out", out / "model")[1], runs)


def write_large(out: Path) -> None:
    """1000 images of 1024×1024, each a mosaic of 16 CamVid frames; and ten times as many links."""
    stored, rng = dict(np.load(dataset("targets/camvid"))), np.random.default_rng(0)
    kinds = {"images": ("x", "jpg", Image.BILINEAR), "masks": ("mask", "png", Image.NEAREST)}
    for number in range(1000):
        tiles = rng.integers(len(stored["x"]), size=(4, 4))
        for kind, (key, ending, how) in kinds.items():
            for name in ("few", "many"):
                (out / name / kind).mkdir(parents=True, exist_ok=True)
            mosaic = Image.fromarray(np.vstack([np.hstack(row) for row in stored[key][tiles]]))
            mosaic.resize((1024, 1024), how).save(path := out / f"few/{kind}/{number}.{ending}")
            for copy in range(10):
                (out / f"many/{kind}/{copy}-{path.name}").hardlink_to(path)


def large(out: Path) -> None:
    write_large(out)
    rows = [(name, *run_command("rank", out / name)[1:]) for name in ("few", "many")]
    cells = [(name, f"{seconds:.0f}", f"{peak:.2f}") for name, seconds, peak in rows]
    print_table(("1000 and 10,000 images of 1024×1024", "Seconds", "Peak GiB"), cells)


def field(out: Path) -> None:
    path = dataset("cifar10")
    np.savez(out / "field.npz", x=np.load(path)["x_test"][:200] // 2)
    without, with_it = (
        run_command("rank", path, *f)[1] for f in ((), ("--field", out / "field.npz"))
    )
    print(f"rank: {without:.1f} s; with 200 field images: {with_it / without:.2f} times as long")


def first(out: Path) -> None:
    """The first verdicts are shown only on a terminal."""
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "orbitwise", "rank", "demo"], b""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        early = math.nan
        while process.poll() is None:
            if select.select([screen], [], [], 0.05)[0]:
                shown += os.read(screen, 2**16)
            if b"So far" in shown and math.isnan(early):
                early = time.perf_counter() - started
    whole = time.perf_counter() - started
    print(f"First verdicts at {early:.1f} s of {whole:.1f}: {whole / early:.1f} times sooner")


def scale(out: Path) -> None:
    rows = []
    for count in (15_000, 60_000):
        command = "rank", dataset("fashion-mnist"), "-t", "hflip", "--samples", count
        rows.append((f"{count:,}", *(f"{figure:.2f}" for figure in run_command(*command)[1:])))
    print_table(("rank -t hflip on Fashion-MNIST", "Seconds", "Peak GiB"), rows)
