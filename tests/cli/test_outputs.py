"""Where results go, and how a command ends."""

import errno
import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._cli import main
from orbitwise._core.storage import write_atomically
from orbitwise._models.backbones import Backbone
from orbitwise._rank import analysis

from support import bars

QUICK = ["--model", "cnn:2", "--epochs", 1]


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = bars(40, side=8)
    np.savez("bars.npz", x=x, y=y)


@pytest.fixture
def _no_reading(monkeypatch):
    monkeypatch.setattr("orbitwise._io.source.list_source", lambda *_: pytest.fail("it was read"))


@pytest.mark.parametrize("target", ["photos/metadata.csv", "photos/0.png", "link", "twin"])
def test_a_file_of_the_dataset_is_never_replaced(cli, target):
    Path("photos").mkdir()
    for i, image in enumerate(bars(4)[0]):
        Image.fromarray(image).save(f"photos/{i}.png")
    rows = "".join(f"{i}.png,{i % 2}\n" for i in range(4))
    Path("photos/metadata.csv").write_text(f"file_name,label\n{rows}")
    Path("link").symlink_to("photos/metadata.csv")
    Path("twin").hardlink_to("photos/1.png")
    before = Path(target).read_bytes()
    assert cli("rank", "photos", "--report", target).is_one_error(target, "one of the inputs")
    assert cli("inspect", "bars.npz", "--test", "photos", "--save", target).is_one_error("inputs")
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        "cover bars.npz -t hflip -t p.json --save p.json",
        "rank bars.npz --require p.json --policy p.json",
        "audit run bars.npz --report run/model.safetensors",
        "audit run bars.npz --classes names.txt --save names.txt",
        "train bars.npz --out run --save run/model.safetensors",
        "train bars.npz --model ./run --out run --overwrite",
    ],
)
def test_other_inputs_are_never_replaced(cli, command, monkeypatch):
    monkeypatch.setattr(
        "orbitwise._train.api.TrainingOptions", lambda **_: None
    )  # loads no backbone
    Path("run").mkdir()
    for name in ("p.json", "names.txt", "run/model.safetensors"):
        Path(name).write_text("mine")
    assert cli(*command.split()).is_one_error("one of the inputs")


@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_written_through(cli, exists):
    Path("store").mkdir()
    if exists:
        Path("store/result").write_text("old")
    Path("latest").symlink_to("store/result")
    assert cli("inspect", "bars.npz", "--save", "latest").status == 0
    assert Path("latest").is_symlink()
    assert ow.Inspection.load("store/result").data.items == 40


@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_fifo_is_written_through(cli, name):
    os.mkfifo("pipe")
    Path("link").symlink_to("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli("inspect", "bars.npz", "--save", name).status == 0
    write_atomically("copy", os.read(reader, 2**16))
    os.close(reader)
    assert (Path("pipe").is_fifo(), Path("link").is_symlink()) == (True, True)
    assert ow.Inspection.load("copy").data.items == 40


@pytest.mark.usefixtures("_no_reading")
@pytest.mark.parametrize("flags", ["rank --report locked/r.html", "train --out locked/new/run"])
@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_folder_that_takes_no_files_is_noticed_first(cli, monkeypatch, flags, number):
    def refuse(path, **_):  # permissions would not stop root
        raise OSError(number, os.strerror(number))

    Path("locked").mkdir()
    monkeypatch.setattr(Path, "touch", refuse)
    assert cli(*flags.split(), "bars.npz").is_one_error("locked", os.strerror(number))


@pytest.mark.usefixtures("_no_reading")
@pytest.mark.parametrize("flags", ["inspect --save", "train --out", "cover --checkpoint"])
@pytest.mark.parametrize("name", ["n" * 300, "loop", "bars.npz/inside"])
def test_an_impossible_name_is_noticed_first(cli, flags, name):
    Path("loop").symlink_to("loop")
    assert cli(*flags.split(), name, "bars.npz").is_one_error("Cannot write", name)


@pytest.mark.parametrize(
    "command",
    [
        "inspect bars.npz --save kept",
        "inspect bars.npz --save kept --json --device cpu",
        "export hflip --to kornia",
        "rank --help",
    ],
)
def test_a_reader_that_leaves_early_ends_nothing(command, monkeypatch):
    ends = [os.pipe(), os.pipe()]
    with os.fdopen(ends[0][1], "w") as out, os.fdopen(ends[1][1], "w") as err:
        for reader, _ in ends:
            os.close(reader)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            with pytest.raises(SystemExit) as stop:
                main(command.split())
    assert (stop.value.code, Path("kept").exists()) == (0, "kept" in command)


def test_files_are_saved_before_anything_is_printed(cli, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "orbitwise._cli.output._show", lambda *_: seen.append(Path("kept").exists())
    )
    cli("inspect", "bars.npz", "--save", "kept")
    assert seen == [True]


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: np.empty(2**60, np.uint8),
        lambda: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA out of memory.")),
    ],
)
def test_a_failed_allocation_gets_one_error(cli, monkeypatch, allocate):
    monkeypatch.setattr("orbitwise._audit.api.open_any", lambda *_: allocate())
    assert cli("audit", "model.onnx", "bars.npz").is_one_error("Out of memory", "--size")


def test_a_truncated_checkpoint_is_called_damaged(cli):
    stored = next((Path(__file__).parents[1] / "stored/checkpoint-1").rglob("checkpoint.*"))
    Path("run").mkdir()
    Path("run/checkpoint.safetensors").write_bytes(stored.read_bytes()[:-9])
    run = cli("train", "bars.npz", "--out", "run", *QUICK)
    assert run.is_one_error("checkpoint.safetensors", "cut short", "--overwrite")


def test_what_is_stored_outlives_the_policy_file(cli):
    Path("p.json").write_text(
        json.dumps({"kind": "orbitwise-policy", "version": 1, "policy": "hflip+crop:1", "size": 8})
    )
    exported = ow.export(ow.transforms.product("p.json", "vflip"), to="kornia")
    certificate = ow.certify("bars.npz", transforms="p.json", epochs=1, draws=2, width=2, views=2)
    assert cli("train", "bars.npz", "-t", "p.json", "--out", "run", *QUICK).status == 0
    Path("p.json").unlink()
    assert (exported.spec, certificate.transform) == ("hflip+crop:1+vflip", "hflip+crop:1")
    assert ow.audit("run", "bars.npz").candidates[1].transform == "hflip+crop:1"


def test_exports_size_has_a_limit(cli):
    assert cli("export", "crop:4", "--to", "kornia", "--size", 10**400).is_one_error("--size")
    policy = {"kind": "orbitwise-policy", "version": 1, "policy": "crop:4", "size": 10**400}
    Path("p.json").write_text(json.dumps(policy))
    assert cli("export", "p.json", "--to", "kornia", "--size", 8).is_one_error("p.json", "limit")


def test_rank_names_what_it_wrote_and_its_code_loads_the_saved_policy(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=bars(40)[0], y=bars(40)[1])
    asked = ["rank", "data.npz", "-t", "none", "--require", "hflip"]
    assert "--report why.html" in cli(*asked).out
    shown = cli(*asked, "--report", "page.html", "--policy", "my policy.json").out
    assert "--report" not in shown
    assert "Wrote the report to page.html\nWrote the policy to my policy.json\n" in shown
    command = shlex.split(re.search("As code: +orbitwise (.*)", shown)[1])
    assert command[:2] == ["export", "my policy.json"]
    assert "RandomHorizontalFlip" in cli(*command).out
    assert "parse('my policy.json')" in shown


@pytest.mark.parametrize(("flags", "is_default"), [([], True), (["--samples=1000"], False)])
def test_only_the_default_number_of_samples_may_shrink(cli, monkeypatch, flags, is_default):
    def spy(*arguments, may_shrink):
        raise ow.Error(f"may shrink: {may_shrink}")

    monkeypatch.setattr(analysis, "open_features", lambda *_: object.__new__(Backbone))
    monkeypatch.setattr(analysis, "sample_for_backbone", spy)
    assert cli("rank", "demo", "--features=x", *flags).is_one_error(f"may shrink: {is_default}")
