"""Runs the examples of the README and the manual.

Each ``python`` and ``sh`` block of a page runs, in order, in one temporary folder and one
namespace. A shell line is an ``orbitwise`` command, and must exit with 0 unless its comment says
``exits with 1``. The files and variables of ``stand_ins.py`` are there for a page that names them.
A block that cannot run here has ``<!-- not run: the reason -->`` on the line above it.
"""

import re
import shlex
from pathlib import Path

import pytest

import orbitwise as ow
from orbitwise._certify import training
from orbitwise._evidence.curvature import mode
from orbitwise._io.formats import built_in
from orbitwise._rank.analysis import Analysis
from orbitwise._rank.settings import SETTINGS
from orbitwise._train.schedules import Schedule

import stand_ins

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
BLOCK = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n+)?```(\w*)\n(.*?)^```$")

# These list names, or commands that take minutes or hours, and so need not open on an example.
LOOK_UP_PAGES = {"development", "reference", "truth"}


def text_of(page):
    return PAGES[page].read_text("utf-8")


def examples(text):
    """The language and the code of each block that runs."""
    blocks = BLOCK.findall(text)
    assert len(blocks) * 2 == text.count("```"), "A block of code is indented or left open."
    assert {kind for _, kind, _ in blocks} <= {"python", "sh", "text", "json", "yaml", "csv", "xml"}
    return [(kind, code) for skip, kind, code in blocks if kind in ("python", "sh") and not skip]


def run_command(line, cli):
    program, *words = shlex.split(line, comments=True)
    assert program == "orbitwise", f"Only orbitwise can run here: {line}"
    arguments, file = (words[:-2], words[-1]) if ">" in words else (words, None)
    run = cli(*arguments)
    assert run.status == ("exits with 1" in line), f"{line}\n{run.err}"
    if file:
        Path(file).write_text(run.out, "utf-8")


@pytest.fixture
def little_work(monkeypatch):
    """An example has to run, not to be accurate: few items, candidates, views and steps will do."""
    few = [ow.transforms.parse(spec) for spec in ("none", "hflip", "cutout:0.05")]
    monkeypatch.setattr(Analysis, "usual_candidates", lambda self: few)
    monkeypatch.setattr(mode, "_LEAST_BATCHES", 1)
    monkeypatch.setattr(training, "_LEAST_STEPS_PER_EPOCH", 1)
    monkeypatch.setattr(built_in, "_DEMO_ITEMS", 30)
    monkeypatch.setattr(Schedule, "epochs_for", lambda self, items: 1)
    for name in ("fewest_views", "most_views", "fewest_product_views", "backbone_views"):
        monkeypatch.setitem(vars(SETTINGS), name, 4)
    monkeypatch.setitem(vars(SETTINGS), "points", 200)


@pytest.mark.usefixtures("little_work")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    blocks = examples(text_of(page))
    monkeypatch.chdir(tmp_path)
    for name, write in stand_ins.FILES.items():
        if any(name in code for _, code in blocks):
            write(tmp_path / name)
    namespace = stand_ins.variables()
    for kind, code in blocks:
        if kind == "python":
            exec(compile(code, f"an example of {page}.md", "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.strip() and not line.startswith("#"):
                run_command(line, cli)


@pytest.mark.parametrize("page", sorted(PAGES.keys() - LOOK_UP_PAGES))
def test_a_page_opens_on_an_example_that_runs(page):
    opening = text_of(page).split("\n## ")[0]
    assert examples(opening), "No example runs above the first section."


def test_the_reference_lists_every_public_name():
    modules = {"": ow, "transforms.": ow.transforms, "bounds.": ow.bounds}
    public = {prefix + name for prefix, module in modules.items() for name in module.__all__}
    listed = set(re.findall(r"(?m)^::: orbitwise\.(\S+)", text_of("reference")))
    assert public - listed == {"transforms", "bounds"}
