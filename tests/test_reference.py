import re
import runpy
from pathlib import Path

import pytest

import orbitwise as ow

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def built():
    return runpy.run_path(str(ROOT / "scripts/reference.py"))["Page"]().text()


def test_the_page_is_up_to_date(built):
    is_current = (ROOT / "docs/reference.md").read_text("utf-8") == built
    assert is_current, "docs/reference.md is stale. Rebuild it with scripts/reference."


def test_every_public_name_has_a_section(built):
    modules = {"": ow, "transforms.": ow.transforms, "bounds.": ow.bounds}
    names = {prefix + name for prefix, module in modules.items() for name in module.__all__}
    sections = set(re.findall(r"(?m)^### (?:class )?(.+)", built))
    assert names - sections == {"transforms", "bounds"}


def test_every_link_leads_to_one_heading(built):
    headings = re.findall(r"(?m)^#+ (.+)", built)
    anchors = [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
    links = set(re.findall(r"\]\(#(.+?)\)", built))
    assert "load" in links
    assert [link for link in links if anchors.count(link) != 1] == []
