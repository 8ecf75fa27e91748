"""One Dask worker against two, each with one thread, on this machine."""

from __future__ import annotations

import functools

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed


def main(arguments: list[str]) -> None:
    import distributed

    data = ow.load(dataset("cifar10"), samples=4000)
    ask = functools.partial(ow.cover, data, transforms="crop:4:fill=zero", epsilon=6.2, views=50)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    seconds = {}
    for workers in (1, 2):
        with (
            distributed.LocalCluster(
                n_workers=workers, threads_per_worker=1, scheduler_kwargs=scheduler, **local
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            ask(samples=200, executor=client)  # workers import torch on their first task
            seconds[workers] = timed(functools.partial(ask, samples="all", executor=client))[1]
    rows = [(workers, f"{s:.1f}", f"{seconds[1] / s:.2f}") for workers, s in seconds.items()]
    print_table((f"Workers, on {len(data)} images", "Seconds", "Ratio"), rows)
