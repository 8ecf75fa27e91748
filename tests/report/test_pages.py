import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow
from orbitwise.transforms._grammar import spec_of

from support import bars

HOSTILE = ["<img src=x onerror=alert(1)>", "\"'$\\frac{$ {{7*7}}\x1b[31m\u202e"]
FILE = '"><script>alert(1)<_script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile")
    for number, (image, label) in enumerate(zip(*bars(120), strict=True)):
        (root / HOSTILE[label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / HOSTILE[label] / f"{number}{FILE}.png")
    flip = ow.transforms.wrap(lambda x: x.flip(-1), name=HOSTILE[0] + HOSTILE[1])
    small = {"model": "cnn:8", "epochs": 10}
    trained = ow.train(root, **small)
    return {
        "rank": ow.rank(
            root, transforms=["rot90", "crop:1", "hue", flip], require="vflip", sweep=True, views=6
        ),
        "check": ow.check(root, pipeline=[flip, ow.transforms.parse("rot90")], views=4),
        "audit": ow.audit(trained.model, root, transforms=["rot90", flip]),
        "compare": ow.compare(root, transforms=[flip], seeds=1, **small),
        "train": trained,
        "cover": ow.cover(root, transforms=flip, views=2),
        "distances": ow.distances(root, flip, views=2),
        "select": ow.select(root, transforms="hflip", method="kernel"),
    }


@pytest.fixture(params=["rank", "check", "audit", "compare"])
def report(request, results, tmp_path):
    results[request.param].save_report(tmp_path / f"{request.param}.html")
    return tmp_path / f"{request.param}.html"


def test_a_report_is_offline_and_users_text_stays_text(report):
    html = report.read_text(encoding="utf-8")
    page = Page(html)
    assert not page.tags & {"script", "link", "iframe"}
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    links = [value for name, value in page.attributes if name.endswith(("src", "href"))]
    assert all(link.startswith(("data:image/png", "#")) for link in links)
    assert HOSTILE[0] in page.text
    assert "{{7*7}}\\x1b[31m\\u202e" in page.text
    assert (FILE in page.text) == (report.stem != "compare")
    assert not re.search("[\x1b\u202e]", html)


def test_the_ranking_report_leads_with_the_code_and_has_every_part(results, tmp_path):
    results["rank"].save(tmp_path / "saved")
    ow.Ranking.load(tmp_path / "saved").save_report(tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text
    parts = [
        "How sure",
        "under this policy",
        "Train with",
        "Ranking",
        "classes merge",
        "How strong",
        "each class",
        "Covering numbers",
    ]
    assert sorted(parts, key=text.index) == parts


@pytest.mark.parametrize(
    "data", [np.random.default_rng(0).normal(size=(9, 30)), np.ones((4, 13, 20, 20))]
)
def test_reports_on_signals_and_bands_without_labels(data, tmp_path):
    ow.rank(data, views=2, require="noise").save_report(tmp_path / "page.html")
    assert "cannot judge" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_every_result_plots_and_shows_in_a_notebook(results):
    for result in results.values():
        assert result.plot().axes[0].has_data()
        assert "img" not in Page(result.plot()._repr_svg_()).tags
        assert Page(result._repr_html_()).tags <= {"pre", "span"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_long_policy_breaks_between_its_steps(results):
    spec = "+".join(f"{name}:0.25:p=0.5" for name in ("scale", "crop", "jitter", "gamma") * 2)
    compared = results["compare"]
    compared = replace(compared, candidates=(replace(compared.candidates[0], transform=spec),))
    assert "+gamma:0.25:p=0.5" in compared.plot()._repr_svg_()
    assert str(compared).count(":0.25:p=0.5") == 8
    shown = str(replace(results["rank"], policy=spec, decisions=()))
    pasted = re.search(r"Train with: (.*?)\n(?! +\+)", shown, re.DOTALL)[1]
    assert spec_of(ow.transforms.parse(pasted)) == spec


MEASURE = """<iframe src="{page}" style="width:{width}px;height:800px;border:0" onload="
  const page = this.contentDocument, root = page.documentElement;
  const broken = [...page.images].filter(image => !image.naturalWidth).length;
  document.body.textContent = `overflow ${{root.scrollWidth - root.clientWidth}} broken ${{broken}}`
"></iframe>"""


@pytest.mark.parametrize("width", [375, 1280])
def test_a_report_fits_the_window_in_chromium(report, width, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not on the PATH")
    (tmp_path / "frame.html").write_text(MEASURE.format(page=report.name, width=width))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "overflow 0 broken 0" in shown


def test_finding_no_gain_comes_with_its_reason(results):
    ranking = replace(results["rank"], policy="none", notes=(), stand_in_accuracy=0.6)
    ranking = replace(ranking, decisions=(), expected_gain=None)
    guess = replace(ranking["crop:1"], verdict="unknown", score=0.02)
    assert "best guess is shifts of up to 1 pixel" in " ".join(
        str(replace(ranking, candidates=(guess,))).split()
    )
    assert "reaches 99.0%" in " ".join(str(replace(ranking, stand_in_accuracy=0.99)).split())


def test_each_note_on_reading_has_a_line_and_warnings_precede_the_advice(results, tmp_path):
    data = replace(results["rank"].data, notes=("a guess", "a fact"), warnings=("misread",))
    ranking = replace(results["rank"], data=data, warnings=("misread", "unsure"))
    assert "\na guess\na fact\nWarning: misread\nWarning: unsure\n" in str(ranking)
    ranking.save_report(tmp_path / "page.html")
    lines = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text.split()
    assert lines.count("misread") == 1
    assert (
        lines.index("guess") < lines.index("misread") < lines.index("unsure") < lines.index("Use")
    )
