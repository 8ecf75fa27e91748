"""The layout of ``cover``."""

from collections.abc import Iterable

from orbitwise._cover import Cover, Covered, Covering
from orbitwise._report.parts import Blocks, data_heading, note, table
from orbitwise._report.terminal.cover_bounds import bounds_blocks


def size_cell(size: int | None, lower_bound: int | None) -> str:
    if size is None:
        return "–"
    return str(size) if size == lower_bound else f"{lower_bound}–{size}"


def range_note(covers: Iterable[Cover]) -> Blocks:
    if any(c.size != c.lower_bound or c.normalised != c.normalised_lower_bound for c in covers):
        yield note("A range runs from a proven lower bound to the smallest cover found.")


def layout(result: Covering) -> Blocks:
    yield from data_heading(result.data)
    yield table(
        ("transformation", ">views", ">class gap", ">ε", ">cover", ">normalised", "status"),
        [
            (
                *(("", "", "") if i else _describe(candidate)),
                f"{cover.epsilon:g}",
                size_cell(cover.size, cover.lower_bound),
                size_cell(cover.normalised, cover.normalised_lower_bound),
                cover.status,
            )
            for candidate in result.candidates
            for i, cover in enumerate(candidate.covers)
        ],
    )
    yield note(
        "cover: the fewest items that bring all others within ε. class gap: the least distance "
        "between classes. normalised: the cover with ε shrunk as that gap shrank (a heuristic)."
    )
    if not all(candidate.whole_orbit for candidate in result.candidates):
        yield note("* Drawn views. Covers are for those views; more views can only shrink them.")
    yield from range_note(cover for c in result.candidates for cover in c.covers)
    yield note("A small cover is no advice, since it ignores labels: use rank for that.")
    yield from bounds_blocks(
        [
            (entry.transform, [c.bounds for c in entry.covers if c.bounds])
            for entry in result.candidates
        ]
    )


def _describe(candidate: Covered) -> tuple[str, str, str]:
    gap = candidate.class_distance
    views = f"{candidate.views}{' ' if candidate.whole_orbit else '*'}"
    return candidate.transform, views, "–" if gap is None else f"{gap:.3g}"
