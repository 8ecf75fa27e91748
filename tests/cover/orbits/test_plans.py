"""Dense, pruned, FFT, spread and resumed searches all give one graph."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import orbitwise as ow
from orbitwise._core import integer_product
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits import cyclic, graph, planner, pruned
from orbitwise._cover.orbits.panels import make_panel
from orbitwise._cover.orbits.resources import Checkpoint, Resources
from orbitwise._cover.orbits.search import Search
from orbitwise._cover.orbits.sketch import Sketcher

import oracles
from support import CPU, Offsets

ALWAYS_PRUNE = {"LEAST_PRUNED_WORK": 0, "LEAST_PRUNED_DEPTH": 0}
SPECS = ["none", "hflip", "d4", "crop:2", "hflip+crop:1:fill=zero", "rotate:20", "cutout:0.1"]


def blobs(count, seed, side=10):
    """Smooth images with copies, mirrored copies and extremes: what bounds can prune."""
    rng = np.random.default_rng(seed)
    coarse = torch.from_numpy(rng.random((count, 3, 2, 2)) * 235)
    x = torch.nn.functional.interpolate(coarse, side, mode="bilinear").numpy()
    x = (x + rng.integers(0, 20, x.shape)).astype(np.uint8)
    x[0], x[1], x[2], x[3] = 0, 255, x[4], x[5, ..., ::-1]
    return x, rng.integers(0, 3, count)


def measure(data, spec, radius, views=None, **resources):
    orbit = Orbit.plan(ow.transforms.parse(spec), data.form, most=views, drawn=6, seed=0)
    return graph.measure_neighbourhoods(data, orbit, radius, None, Resources(CPU, **resources))


def assert_same(one, other, rtol=0):
    assert np.array_equal(one.graph.starts, other.graph.starts)
    assert np.array_equal(one.graph.neighbours, other.graph.neighbours)
    np.testing.assert_allclose(one.graph.lengths, other.graph.lengths, rtol=rtol, atol=0)
    np.testing.assert_allclose(one.class_distance, other.class_distance, rtol=rtol, atol=0)


@st.composite
def cases(draw):
    x, y = blobs(draw(st.integers(6, 90)), draw(st.integers(0, 10**6)))
    data = ow.load(draw(st.sampled_from([x, x, x / 255.5, x * 3.0 - 1e4])), y)
    spec, views = draw(st.sampled_from(SPECS)), draw(st.sampled_from([None, 3]))
    # The radius is itself a distance, so a bound that is off by a rounding loses a pair.
    distances = ow.distances(data, spec, views=views or (6 if spec in SPECS[-2:] else None)).direct
    return data, spec, np.quantile(distances, draw(st.floats(0, 0.4)), method="nearest"), views


@settings(max_examples=60)
@given(
    cases(),
    st.sampled_from([20_000, 2**28]),
    st.sampled_from([(40, 16), (512, 1024)]),
    st.booleans(),
)
def test_pruned_equals_dense(case, panel_bytes, tile, without_vnni):
    dense, narrow = measure(*case), integer_product.NARROW_INT8
    is_narrow = without_vnni and integer_product.is_exact(narrow, CPU, integer_product.NARROW)
    kernel = narrow if is_narrow else integer_product.choose_kernel(CPU)
    with (
        mock.patch.object(integer_product, "choose_narrow_kernel", return_value=kernel),
        mock.patch.multiple(
            planner, PANEL_BYTES=max(panel_bytes, case[0].x.nbytes), **ALWAYS_PRUNE
        ),
        mock.patch.multiple(pruned, TILE_ROWS=tile[0], TILE_COLUMNS=tile[1]),
    ):
        found = measure(*case)
    assert (dense.plan, found.plan) == ("dense", "pruned")
    assert_same(found, dense, rtol=0 if case[0].x.dtype == torch.uint8 else 1e-10)


@given(st.integers(0, 10**6), st.sampled_from([1, 1e-9, 1e9]))
def test_sketches_never_overstate_a_distance_even_far_from_their_sample(seed, scale):
    x = np.concatenate([blobs(20, seed)[0] // 8, blobs(20, seed + 1)[0]])
    data = ow.load(x if scale == 1 else (x - 1.0) * scale)
    still = Orbit.plan(ow.transforms.parse("none"), data.form, most=1, drawn=1, seed=0)
    sketcher = Sketcher(make_panel(data, still, range(2, 20), CPU))
    panel = make_panel(data, still, range(40), CPU)
    sketch, true = sketcher(panel), pdist(panel.views[:, 0].double()) / sketcher.step
    assert (pdist(sketch.codes[:, 0].double()) <= true + 2 * sketch.error).all()
    assert (pdist(sketch.coarse[:, 0]) <= true + 2 * sketch.error).all()


def test_the_planner_prunes_where_it_pays_and_only_there():
    data = ow.load(*blobs(500, 0, side=24))
    assert measure(data, "crop:1", 2).plan == "pruned"
    assert measure(data, "crop:1", 30).plan == "dense"


@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([96, 97]))
def test_the_fft_equals_trying_every_shift(seed, channels, length):
    x = np.random.default_rng(seed).normal(100, 1, (5, channels, length))
    x[1], x[2] = np.roll(x[0], 7, -1), np.roll(x[0], -3, -1) + 1e-7
    data = ow.load(x, layout="NCL")
    orbit = Orbit.plan(ow.transforms.parse("shift"), data.form, most=None, drawn=1, seed=0)
    assert cyclic.suits(orbit)
    views = oracles.all_views(data, orbit)
    wanted = np.linalg.norm(views[:, :, None] - views[:, 0], axis=3).min(1)
    np.testing.assert_allclose(ow.distances(data, "shift").matrix, wanted, rtol=1e-10, atol=0)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),  # later tests must not inherit Dask's thread counts
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **local
        ) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@settings(max_examples=8)
@given(cases(), st.booleans())
def test_executors_give_the_same_graph(client, case, prune):
    alone = measure(*case)
    with (
        mock.patch.multiple(planner, PANEL_BYTES=2**28, **(ALWAYS_PRUNE if prune else {})),
        ThreadPoolExecutor(2) as pool,
    ):
        for executor in (pool, client):
            found = measure(*case, executor=executor)
            assert_same(found, alone, rtol=0 if case[0].x.dtype == torch.uint8 else 1e-10)


def test_the_scheduler_flag(client, cli, tmp_path):
    x, y = blobs(40, 0)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    for command in (["cover"], ["rank"], ["compare", "--epochs=1", "--seeds=2", "--model=cnn:2"]):
        arguments = [*command, tmp_path / "data.npz", "-t", "crop:1", "--json"]
        spread, here = (
            cli(*arguments, "--scheduler", client.scheduler.address).json,
            cli(*arguments).json,
        )
        for there, local in zip(spread["candidates"], here["candidates"], strict=True):
            assert there.get("covers") == local.get("covers")
            assert there.get("score") == pytest.approx(local.get("score"), abs=1e-4)
            assert there.get("gain") == pytest.approx(local.get("gain"), abs=0.15)


def test_a_worker_killed_midway_costs_only_its_blocks(client, tmp_path):
    caller, calls, died = os.getpid(), tmp_path / "calls", tmp_path / "died"

    class Fatal(ow.Transformation):
        keeps_range = True

        def grid(self, shape):
            return torch.tensor([[0.0], [1.0]], dtype=torch.float64)

        def apply(self, x, params):
            if os.getpid() != caller:
                with calls.open("a") as file:
                    file.write(".")
                if calls.stat().st_size >= 6 and not died.exists():
                    died.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
            return x.flip(-1)

    data = ow.load(*blobs(60, 0))
    assert_same(measure(data, Fatal(), 3, executor=client), measure(data, Fatal(), 3))
    assert died.exists()


@pytest.fixture
def counted_blocks(monkeypatch):
    """Counts the blocks that are measured, and interrupts when ``allowed`` have been."""
    run = Search.run

    def counting(search, block):
        if counting.done == counting.allowed:
            raise InterruptedError
        counting.done += 1
        return run(search, block)

    counting.done, counting.allowed = 0, None
    monkeypatch.setattr(Search, "run", counting)
    return counting


def test_a_checkpoint_serves_its_own_run_and_no_other(counted_blocks, tmp_path):
    x, y = blobs(40, 0)

    def blocks_measured(x=x, y=y, spec="crop:1", radius=3, views=5):
        counted_blocks.done, data = 0, ow.load(x, y)
        found = measure(data, spec, radius, views, checkpoint=Checkpoint(tmp_path))
        count = counted_blocks.done
        assert_same(found, measure(data, spec, radius, views), rtol=1e-10)
        return count

    counted_blocks.allowed = 4
    with pytest.raises(InterruptedError):
        blocks_measured()
    counted_blocks.allowed = None
    assert blocks_measured() == 10 - 4
    next(tmp_path.iterdir()).write_bytes(b"damaged")
    assert blocks_measured() == 1
    changed = x.copy()
    changed[-1, 0, 0, 0] ^= 1
    for other in ({"x": changed}, {"y": y[::-1]}, {"radius": 4}, {"views": 6}, {"spec": "crop:2"}):
        assert blocks_measured(**other) == 10
    assert blocks_measured(spec=Offsets(0.1)) == blocks_measured(spec=Offsets(0.2)) == 10


def test_a_stored_block_of_format_1_is_used(counted_blocks, tmp_path):
    stored = Checkpoint(Path(__file__).parents[2] / "stored" / "blocks-1")
    data = ow.load((np.arange(2 * 25).reshape(2, 5, 5) ** 2 % 251).astype(np.uint8), [0, 1])
    counted_blocks.allowed = 0
    assert len(measure(data, "hflip", 9, checkpoint=stored).graph.neighbours) == 4


def test_a_killed_run_resumes_to_the_same_covers(cli, tmp_path):
    x, y = blobs(600, 0, side=16)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    command = ["cover", tmp_path / "data.npz", "-t", "rotate:20", "--epsilon=2", "--json"]
    folder = tmp_path / "blocks"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with subprocess.Popen(
        [sys.executable, "-m", "orbitwise", *command, "--checkpoint", folder]
    ) as run:
        while run.poll() is None and len(list(folder.glob("*.safetensors"))) < 12:
            time.sleep(0.002)
        run.kill()
    assert list(folder.glob("*.safetensors"))
    assert json.dumps(cli(*command, "--checkpoint", folder).json) == json.dumps(cli(*command).json)
    assert [path.name for path in folder.glob("[!.]*")] == ["notes.txt"]


def test_memory_shrinks_the_panels_or_refuses_at_once():
    data = ow.load(*blobs(300, 0))
    orbit = Orbit.plan(ow.transforms.parse("crop:2"), data.form, most=None, drawn=1, seed=0)
    tight = Resources(CPU, memory=planner._BASE_BYTES + 2**22)
    assert len(planner.plan_search(data, orbit, 1, 1, tight).blocks) > 1
    assert_same(measure(data, "crop:2", 1, memory=tight.memory), measure(data, "crop:2", 1))
    for memory, message in (("100MiB", "above --memory"), ("lots", "such as 2GiB")):
        with pytest.raises(ow.Error, match=message):
            ow.cover(data, transforms="hflip", memory=memory)


def test_a_long_run_says_so_first(cli, monkeypatch):
    monkeypatch.setattr(graph, "LONG_SECONDS", 0)
    run = cli("cover", "digits", "-t", "hflip", "--samples=50", "--json")
    assert run.json["data"]["items"] == 50
    assert "hflip: a dense search of 50 items; roughly" in run.err
