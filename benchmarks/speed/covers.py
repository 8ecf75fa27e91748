"""Covers of 1000 CIFAR-10 images under 50 crops, beside the authors' loop and faiss."""

from __future__ import annotations

import argparse
import functools
import statistics
from unittest import mock

import torch

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed
from benchmarks.speed.processes import run_command
from orbitwise._core.integer_product import choose_kernel
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits import planner, tiles
from orbitwise._cover.orbits.panels import make_panel

SPEC, VIEWS, RADII = "crop:4:fill=zero", 50, (4.9, 6.2, 7.6)
CPU = torch.device("cpu")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="time all of the rivals' equal steps")
    parser.add_argument("--unpruned", action="store_true", help="also time the dense plan")
    options = parser.parse_args(arguments)
    share = 1 if options.full else 0.04
    data = ow.load(dataset("cifar10"), samples=1000)
    orbit = Orbit.plan(ow.transforms.parse(SPEC), data.form, most=VIEWS, drawn=VIEWS, seed=0)
    panel = make_panel(data, orbit, range(len(data)), CPU)
    views = ((panel.views.float() + 128) / 255).transpose(0, 1).contiguous()

    ask = functools.partial(
        ow.cover, data.x.numpy(), data.y, transforms=SPEC, epsilon=RADII, views=VIEWS
    )
    runs = [timed(ask) for _ in range(5)]
    found, unpruned = runs[0][0][SPEC], {}
    assert all(cover.status == "optimal" for cover in found.covers)
    if options.unpruned:
        with mock.patch.object(planner, "LEAST_PRUNED_WORK", float("inf")):
            dense, unpruned["the same, without pruning"] = timed(ask)
        assert [c.size for c in found.covers] == [c.size for c in dense[SPEC].covers]
    seconds = {
        f"orbitwise, array to proven covers ({found.plan}; median of 5)": statistics.median(
            s for _, s in runs
        ),
        "the same, first call in the process": runs[0][1],
        **unpruned,
        "faiss exact range search, distances only": faiss_seconds(views, share),
        "the authors' loop, distances only": (theirs := authors_seconds(views, share)),
    }
    print(f"Kernel: {found.kernel}. Rivals are timed on {share:.0%} of their steps, and scaled up.")
    rows = [(method, f"{s:.2f}", f"{theirs / s:.1f}") for method, s in seconds.items()]
    print_table(("Method", "Seconds", "Times the authors' speed"), rows)
    print(f"The dense tile runs at {tile_efficiency(panel):.0%} of the bare product's rate.")
    flags = [word for radius in RADII for word in ("--epsilon", radius)]
    _, whole, peak = run_command("cover", dataset("cifar10"), "-t", SPEC, "--views", VIEWS, *flags)
    print(f"The whole command takes {whole:.1f} s, and {peak:.2f} GiB at its peak.")


def authors_seconds(views: torch.Tensor, share: float) -> float:
    """Float32 cdist for every ordered pair of views, keeping the running minimum."""
    pairs = [(a, b) for a in views for b in views][:: round(1 / share)]
    least = torch.cdist(*pairs[0])

    def loop() -> None:
        for a, b in pairs:
            torch.minimum(least, torch.cdist(a, b), out=least)

    return timed(loop)[1] * len(views) ** 2 / len(pairs)


def faiss_seconds(views: torch.Tensor, share: float) -> float:
    import faiss

    rows = views.flatten(0, 1).numpy()
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows)
    queries = rows[: max(4096, round(share * len(rows)))]  # at least one whole block of its own
    return timed(lambda: index.range_search(queries, max(RADII) ** 2))[1] * len(rows) / len(queries)


def tile_efficiency(panel: tiles.Panel) -> float:
    first, *others = panel.split(tiles.TILE_ROWS // VIEWS)[:21]
    kernel, bare, whole = choose_kernel(CPU), [], []
    for other in others * 2:
        bare.append(
            timed(functools.partial(kernel, *(p.views.flatten(0, 1) for p in (first, other))))[1]
        )
        whole.append(timed(lambda other=other: list(tiles.panel_tiles(first, other)))[1])
    return statistics.median(bare) / statistics.median(whole)
