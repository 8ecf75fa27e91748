import numpy as np
import pytest

import orbitwise as ow

from support import bars

HOSTILE = "<b>[red]\x1b[2J'\"x"


@pytest.fixture
def data(tmp_path):
    x, y = bars(120)
    np.savez(
        tmp_path / "bars.npz", x=x, y=y, classes=["lying", HOSTILE], x_test=x[:6], y_test=y[:6]
    )
    return tmp_path / "bars.npz"


def test_inspect_json(cli, data):
    found = cli("inspect", data, "--json").json
    wanted = {"items": 120, "classes": ["lying", HOSTILE], "counts": [60, 60], "shape": [1, 12, 12]}
    assert found["data"].items() >= {**wanted, "skipped": []}.items()
    assert found["test"]["items"] == 6


def test_cover_json_follows_the_order_of_the_flags(cli, data):
    found = cli("cover", data, "-t", "d4", "--epsilon", 9, "--epsilon", 0, "--json").json
    assert [c["transform"] for c in found["candidates"]] == ["none", "d4"]
    wide, narrow = found["candidates"][1]["covers"]
    assert (wide["epsilon"], wide["size"], wide["lower_bound"], wide["normalised"]) == (9, 1, 1, 1)
    assert narrow["centres"] == list(range(120))


def test_rank_json(cli, data):
    found = cli("rank", data, "-t", "rot90", "-t", "hue:0.1", "-t", "hflip", "--json").json
    keys = {"transform", "score", "interval", "verdict", "confuses", "covers"}
    assert all(keys <= candidate.keys() for candidate in found["candidates"])
    by_name = {c["transform"]: c for c in found["candidates"]}
    assert by_name["none"]["score"] == by_name["hue:0.1"]["score"] == 0
    assert by_name["hue:0.1"]["verdict"] == "not-applicable"
    assert ow.transforms.parse(found["policy"])


@pytest.mark.parametrize("command", [["inspect"], ["rank", "-t", "rot90"]])
def test_class_names_stay_text_in_the_terminal(cli, data, command):
    out = cli(*command, data).out
    assert "<b>[red]\\x1b[2J'\"x" in out
    assert "\x1b" not in out


def test_class_names_stay_text_in_a_notebook(data):
    html = ow.inspect(data)._repr_html_()
    assert "&lt;b&gt;[red]" in html
    assert "<b>" not in html


def test_save_writes_what_the_library_loads(cli, data, tmp_path):
    printed = cli("cover", data, "-t", "hflip", "--json", "--save", tmp_path / "out").json
    assert ow.Covering.load(tmp_path / "out").to_dict() == printed
    assert cli("cover", data, "--save", data).is_one_error("one of the inputs")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-t", "rotat:30"], ["'rotat'", "Did you mean 'rotate'"]),
        (["-t", "rotate:lots"], ["'lots'", "degrees"]),
        (["--samples", "0"], ["--samples"]),
        (["--samples", "many"], ["--samples"]),
        (["--views", "0"], ["--views"]),
        (["--epsilon", "-1"], ["--epsilon"]),
        (["--epsilon", "nan"], ["--epsilon"]),
        (["--seed", "-1"], ["--seed"]),
        (["--size", "0"], ["--size"]),
        (["--layout", "NHWC"], ["--layout"]),
        (["--device", "cuda:99"], ["--device cpu"]),
        (["--device", "abacus"], ["abacus"]),
        (["--frobnicate"], ["--frobnicate"]),
    ],
)
@pytest.mark.parametrize("command", ["rank", "cover"])
def test_a_bad_flag_gets_one_error(cli, data, command, flags, words):
    assert cli(command, data, *flags).is_one_error(*words)


@pytest.mark.parametrize("command", ["inspect", "rank", "cover"])
def test_bad_data_gets_one_error(cli, tmp_path, command):
    x, y = bars(10)
    holed = x.astype(np.float32)
    holed[7, 0, 0] = np.nan
    np.savez(tmp_path / "short.npz", x=x, y=y[:9])
    np.savez(tmp_path / "holed.npz", x=holed, y=y)
    assert cli(command, tmp_path / "shrot.npz").is_one_error("shrot.npz", "no such", "'short.npz'")
    assert cli(command, tmp_path / "short.npz").is_one_error("short.npz", "9 labels for 10 items")
    assert cli(command, tmp_path / "holed.npz").is_one_error("holed.npz", "row 7 holds NaN")


def test_no_arguments_show_the_way_in(cli):
    assert "orbitwise rank demo" in cli().out


def test_a_shared_flag_that_does_not_apply_is_accepted_with_a_warning(cli, data):
    run = cli("inspect", data, "--device", "cpu", "--json")
    assert (run.json["data"]["items"], run.err) == (
        120,
        "Warning: --device has no effect on inspect.\n",
    )


def test_cover_prints_bounds_when_given_both_constants(cli, data):
    flags = ["cover", data, "-t", "hflip", "--epsilon", 0, "--lipschitz", 1]
    bounds = cli(*flags, "--output-bound", 1, "--json").json["candidates"][1]["covers"][0]["bounds"]
    assert (bounds["direct"]["value"], bounds["direct"]["vacuous"]) == (pytest.approx(1), True)
    assert "vacuous" in cli(*flags, "--output-bound", 1).out
    assert cli(*flags).is_one_error("--output-bound")


def test_outputs_are_checked_before_the_work(cli, data, tmp_path):
    assert cli("rank", data, "--report", tmp_path / "no" / "r.html").is_one_error("no folder")
    assert cli("rank", data, "--policy", tmp_path / "p.txt").is_one_error(".json")
    twice = tmp_path / "p.json"
    assert cli("rank", data, "--policy", twice, "--save", twice).is_one_error("both named")
