"""One Dask worker against two, each with one thread, on this machine."""

from __future__ import annotations

import functools

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed


def main(arguments: list[str]) -> None:
    import dask
    import distributed

    # Dask's default makes glibc map every tensor afresh, which halves the speed.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})

    few, many = (ow.load(dataset("cifar10"), samples=count) for count in (1000, 4000))
    questions = {
        "cover": functools.partial(
            ow.cover, many, transforms="crop:4:fill=zero", epsilon=6.2, views=50
        ),
        "rank": functools.partial(ow.rank, few),
    }
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    runs = {}
    for workers in (1, 2):
        with (
            distributed.LocalCluster(
                n_workers=workers, threads_per_worker=1, scheduler_kwargs=scheduler, **local
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            for name, ask in questions.items():
                ask(samples=100, executor=client)  # workers import torch on their first task
                runs[name, workers] = timed(functools.partial(ask, samples="all", executor=client))
    rows = []
    for name in questions:
        (first, slow), (second, quick) = runs[name, 1], runs[name, 2]
        is_same = first.to_dict() == second.to_dict()
        rows.append((name, f"{slow:.1f}", f"{quick:.1f}", f"{slow / quick:.2f}", is_same))
    print_table(("Seconds for", "One worker", "Two", "Ratio", "The same result"), rows)
