"""The command, the result and the text of the code. No target library is needed."""

import ast
import itertools
import json
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
import torch
from rich.console import Console

import orbitwise as ow
from orbitwise._export import Export, plan
from orbitwise._export.api import WRITERS
from orbitwise.transforms import parse

STORED = Path(__file__).parents[1] / "stored"
GROUPS = ("hflip", "vflip", "rot180", "rot90", "d4", "invert", "channels")


def write_policy(path, spec, size):
    content = {"kind": "orbitwise-policy", "version": 1, "policy": spec, "size": size}
    path.write_text(json.dumps(content))


@pytest.fixture
def policy(tmp_path):
    path = tmp_path / "policy.json"
    write_policy(path, "hflip+crop:0.125+blur:0.03125:unit=side", 64)
    return path


def keyword(code, name):
    nodes = ast.walk(ast.parse(code).body[-1])
    (value,) = (n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == name)
    return ast.literal_eval(value)


@pytest.mark.parametrize(
    ("spec", "size", "pixels"),
    [
        ("crop:4", None, 4),
        ("crop:4", 224, 28),
        ("crop:1", 8, 1),
        ("crop:40", None, 40),
        ("crop:0.125", None, 4),
        ("crop:0.125", 224, 28),
    ],
)
def test_a_plain_spec_is_rescaled_from_32(spec, size, pixels):
    result = ow.export(spec, to="kornia", size=size)
    assert (keyword(result.code, "pixels"), result.size) == (pixels, size or 32)


@pytest.mark.parametrize(("size", "pixels", "sigma"), [(None, 8, 2), (224, 28, 7)])
def test_a_policy_is_rescaled_from_its_own_size(policy, size, pixels, sigma):
    result = ow.export(policy, to="kornia", size=size)
    assert (keyword(result.code, "pixels"), keyword(result.code, "sigma")[1]) == (pixels, sigma)
    assert (result.transform, result.size, result.analysis_size) == (str(policy), size or 64, 64)


def test_only_lengths_depend_on_the_size():
    assert keyword(ow.export("blur:1", to="kornia", size=224).code, "sigma")[1] == 7
    spec = "rotate+scale+shear+cutout+jitter+hue+gamma+noise"
    assert ow.export(spec, to="kornia", size=224).code == ow.export(spec, to="kornia").code


def test_neighbouring_groups_become_the_group_they_generate():
    x = torch.arange(27.0).view(1, 3, 3, 3) / 64

    def orbit(spec, images):
        rows = parse(spec).grid((3, 3, 3))
        return parse(spec).apply(
            images.repeat_interleave(len(rows), 0), rows.repeat(len(images), 1)
        )

    for pair in itertools.combinations_with_replacement(GROUPS, 2):
        spec, views = "+".join(pair), x
        for step in plan(parse(spec), 32, 32):
            views = orbit(step.parsed.name, views)
        assert sorted(views.tolist()) == sorted(orbit(spec, x).tolist()), spec


@pytest.mark.parametrize("target", WRITERS)
def test_the_command_prints_a_module_that_stands_alone(cli, policy, target):
    run = cli("export", policy, "--to", target, "--size", 96)
    result = ow.export(str(policy), to=target, size=96)
    assert (run.status, run.out, run.err) == (0, str(result), "")
    assert cli("export", policy, "--to", target, "--size", 96, "--json").json == result.to_dict()
    imports = [
        n for n in ast.walk(ast.parse(run.out)) if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert imports
    assert not any("orbitwise" in ast.unparse(node) for node in imports)


def test_albumentationsx_is_strict_and_sends_nothing():
    code = ow.export("hflip", to="albumentationsx").code
    assert (keyword(code, "strict"), keyword(code, "telemetry")) == (True, False)


@pytest.mark.parametrize("target", WRITERS)
@pytest.mark.parametrize(
    "name",
    ["a\"\"\"b'''\\", "a\nraise SystemExit\r#", "\x1b[2J\u202e\x85", "coding: utf-7", "<b>[red]"],
)
def test_names_and_specs_stay_text(tmp_path, target, name):
    path = tmp_path / f"{name}.json"
    write_policy(path, "hflip\n+\x1ccrop:\r4", 32)
    result, plain = ow.export(path, to=target), ow.export("hflip+crop:4", to=target)
    assert ast.dump(ast.parse(result.code.encode())) == ast.dump(ast.parse(plain.code))
    assert all(line.isascii() and line.isprintable() for line in result.code.split("\n"))
    assert "<b>" not in result._repr_html_()
    console = Console(width=1000)
    with console.capture() as shown:
        console.print(result)
    assert ascii(str(path)) in shown.get()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("hflip+views --to kornia", ["'views'", "data loader"]),
        ("shift:3 --to torchvision", ["'shift:3'", "signals", "parse"]),
        ("negate --to albumentations", ["'negate'", "signals"]),
        ("scale:0.95 --to torchvision", ["'scale:0.95'", "fill=zero"]),
        ("gamma:0.999 --to albumentations", ["'gamma:0.999'", "gamma:0.99"]),
        ("noise:2 --to albumentationsx", ["'noise:2'", "noise:1"]),
        ("rotate:30:step=0.001 --to torchvision", ["60,001 angles", "kornia"]),
        ("crop:40 --to kornia --size 224", ["'crop:40'", "share"]),
        ("hflip --to kornia --size 0", ["size", "at least 2"]),
        ("hflip --to keras", ["--to", "kornia"]),
        ("hflip", ["--to"]),
        ("hflp --to kornia", ["'hflip'"]),
        ("missing.json --to kornia", ["missing.json"]),
    ],
)
def test_bad_input_is_one_error(cli, arguments, words):
    assert cli("export", *arguments.split()).is_one_error(*words)


def test_the_library_refuses_your_own_code_and_unknown_targets():
    with pytest.raises(ow.Error, match="your own code"):
        ow.export(ow.transforms.product("hflip", torch.sqrt), to="kornia")
    with pytest.raises(ow.Error, match="Did you mean 'kornia'"):
        ow.export("hflip", to="konria")


def test_a_result_is_immutable_and_survives_saving(tmp_path):
    result = ow.export(parse("hflip+crop:4"), to="torchvision")
    with pytest.raises(FrozenInstanceError):
        result.code = ""
    result.save(tmp_path / "export.safetensors")
    assert Export.load(tmp_path / "export.safetensors") == result
    assert repr(result) == str(result) == result.code


def test_the_first_format_still_opens():
    stored = Export.load(STORED / "Export-1.safetensors")
    assert stored.to_dict() == json.loads((STORED / "Export-1.json").read_text())
