import contextlib

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import orbitwise as ow
from orbitwise.transforms import parse
from orbitwise.transforms._registry import FAMILIES


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        *[("none", 1), ("hflip", 2), ("vflip", 2), ("rot180", 2), ("rot90", 4), ("d4", 8)],
        *[("channels", 6), ("crop:4", 81), ("crop:0.125", 81), ("rotate:30:step=2", 31)],
        *[("rotate:180:step=45", 8), ("rotate:0.3:step=0.1", 7), ("hflip+crop:4", 162)],
        *[("hflip+vflip", 4), ("hflip+rot90", 8), ("hflip+hflip", 2), ("none+rot90+rot180", 4)],
    ],
)
def test_orbit_sizes(spec, count):
    assert len(parse(spec).grid((3, 32, 32))) == count


def test_a_spec_is_echoed_as_typed():
    for spec in ("HFlip + crop:04:fill=zero", "rotate:30.0", "none+hflip"):
        assert parse(spec).spec == spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hflpi", "Did you mean 'hflip'"),
        ("RandomHorizontalFlip", "Did you mean 'hflip'"),
        ("hflip+", "empty step"),
        ("hflip:2", "takes none"),
        *((f"rotate:{bad}", "at most 180") for bad in ("abc", "-5", "0", "181", "nan", "inf", "")),
        ("crop:2.5", "whole number"),
        ("scale:1", "below 1"),
        ("crop:4:fil=zero", "Did you mean 'fill'"),
        ("crop:4:fill=black", "edge, zero"),
        ("crop:4:fill=zero:fill=edge", "twice"),
        ("rotate:30:step=0", "Bad step"),
        *((f"crop:4:p={bad}", "a probability") for bad in ("0", "1.5", "half", "")),
        ("hflip:p=0.5", "Unknown option"),
        ("views+views", "only once"),
    ],
)
def test_errors_name_the_way_out(spec, message):
    with pytest.raises(ow.Error, match=message):
        parse(spec)


PIECES = [*FAMILIES, *":::++=. -", "step=", "fill=zero", "0", "1", "3", "0.5", "1e9", "1e-30", "٣"]
PIECES += [":p=0.5"]


@settings(max_examples=400)
@given(st.one_of(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), st.text()))
def test_any_text_gives_a_transformation_or_our_error(spec):
    for x in (torch.rand(2, 3, 6, 6), torch.rand(2, 1, 6)):
        with contextlib.suppress(ow.Error):
            assert parse(spec)(x, seed=0).isfinite().all()
