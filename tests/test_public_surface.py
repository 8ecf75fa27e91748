"""A release may add to the public surface, and never removes or changes a part of it."""

from pathlib import Path

import pytest
import surface

RELEASED = Path(__file__).with_name("public_surface.txt").read_text("utf-8").splitlines()
ADDED = {"orbitwise.Check", "orbitwise.check"}
"""Public names that are newer than the pin, such as "orbitwise.rank"."""


def test_all_that_was_released_is_still_there():
    today = set(surface.facts())
    assert [fact for fact in RELEASED if fact not in today] == []


@pytest.mark.parametrize("prefix", surface.MODULES)
def test_a_new_public_name_is_deliberate(prefix):
    released = {fact.removesuffix(": name") for fact in RELEASED if fact.endswith(": name")}
    wanted = sorted(name for name in released | ADDED if name.startswith(f"{prefix}."))
    assert sorted(f"{prefix}.{name}" for name in surface.MODULES[prefix].__all__) == wanted
