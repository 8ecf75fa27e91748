"""Finding the real datasets, timing, and printing tables."""

from __future__ import annotations

import json
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch

T = TypeVar("T")

OUT = Path(__file__).parent / "out"
_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def dataset(name: str) -> Path:
    """A file or folder under ORBITWISE_DATA; the run ends with a reason if it is absent."""
    root = Path(os.environ.get("ORBITWISE_DATA", "."))
    places = [root / name, root / f"{name}.npz"]
    places += [_DEBIAN_FASHION] if name == "fashion-mnist" else []
    for place in places:
        if place.exists():
            return place
    print(f"Skipped: {name} is not under ORBITWISE_DATA. See docs/development.md.")
    sys.exit(0)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def hardware() -> str:
    cpu, info = platform.processor(), Path("/proc/cpuinfo")
    if info.exists():
        names = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        cpu = names[0].partition(": ")[2] if names else cpu
    return f"{cpu}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def output_path(name: str) -> Path:
    OUT.mkdir(exist_ok=True)
    return OUT / name


def save_json(name: str, content: Any) -> None:
    output_path(f"{name}.json").write_text(json.dumps(content, indent=1))


def spread(values: Sequence[float], scale: float = 1, digits: int = 1) -> str:
    """The mean, and the standard deviation if there are several values."""
    mean = f"{scale * statistics.fmean(values):.{digits}f}"
    return f"{mean} ± {scale * statistics.stdev(values):.{digits}f}" if len(values) > 1 else mean


@contextmanager
def chart(name: str, panels: int = 1) -> Iterator[list[Any]]:
    """Axes side by side, saved as out/NAME.png."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1 + 4 * panels, 3.6), layout="constrained")
    yield list(figure.subplots(1, panels, squeeze=False)[0])
    figure.savefig(output_path(f"{name}.png"), dpi=130)
