"""Label tables, joined with the images that they name."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Tags
from orbitwise._io.folders.classes import class_folders
from orbitwise._io.folders.files import list_files
from orbitwise._io.folders.parts import SplitFolder
from orbitwise._io.labels import unlabelled_note
from orbitwise._io.listing import Listing, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TRAIN, in_order_of_use, role_in
from orbitwise._io.tables.labels import LabelTable, by_file
from orbitwise._io.tables.rows import Table
from orbitwise._io.tables.targets import RichLabel, labels_from, tag_label
from orbitwise._io.trees import Tree, base_name, stem_of
from orbitwise._samples.summary import Doubt

_FEW = 0.05  # of the rows; a table often outlives some of its images


@dataclass(frozen=True)
class Join:
    """A table's rows, each with its file."""

    body: LabelTable
    files: Sequence[str]
    lost: Sequence[Skipped]
    notes: tuple[str, ...]
    role: str | None = None
    """The split of all its rows, if it is one of several tables that divide the images."""
    labels: Sequence[str] | None = None

    def labelled(self, labels: Sequence[str] | None, origin: str) -> "Join":
        return replace(self, labels=labels, notes=(*self.notes, origin))

    def within(self, folder: str) -> "Join":
        return self.only([row for row, file in enumerate(self.files) if file.startswith(folder)])

    def only(self, rows: Sequence[int]) -> "Join":
        labels = None if self.labels is None else [self.labels[row] for row in rows]
        files = [self.files[row] for row in rows]
        return replace(self, body=self.body.only(rows), files=files, labels=labels)


def join(tree: Tree, table: Table, parts: Sequence[SplitFolder], settings: Settings) -> Join:
    homes = tuple(part.top for part in _homes(tree, table, parts))
    preferred = {place for place, file in enumerate(tree.images) if file.startswith(homes)}
    body, places, lost = by_file(table, tree.images, preferred, settings)
    found = Join(body, [tree.images[place] for place in places], lost, table.notes)
    if len(parts) < 2 or body.roles() or preferred.isdisjoint(places):
        return found
    away = (file for place, file in enumerate(tree.images) if place not in preferred)
    if {stem_of(tree.images[place]) for place in preferred}.isdisjoint(map(stem_of, away)):
        return found
    # Where the splits number their files alike, a bare name speaks of the table's own split only.
    cells = body.file_cells()
    strays = {r for r, cell in enumerate(cells) if places[r] not in preferred}
    strays -= {r for r in strays if "/" in cells[r] or "\\" in cells[r]}
    lost += [
        Skipped(cells[r], "its row in the label table names no file here") for r in sorted(strays)
    ]
    return found.only([row for row in range(len(places)) if row not in strays])


def _homes(tree: Tree, table: Table, parts: Sequence[SplitFolder]) -> Sequence[SplitFolder]:
    """The splits that a table is likely to be about: by its place, its name, or its length."""
    where = "/" + table.where.replace("\\", "/")
    own = [file for file in tree.others if where.endswith(f"/{file}")]
    inside = [part for part in parts if part.top and any(f.startswith(part.top) for f in own)]
    role = role_in(base_name(table.where))
    if named := inside or [part for part in parts if role and part.role == role]:
        return named
    training = [part for part in parts if part.role == TRAIN]
    if training and class_folders(images := tree.under(training[0].folder).images)[1:]:
        flat = [part for part in parts if not class_folders(tree.under(part.folder).images)[1:]]
        if flat and 2 * len(table.rows) < len(images):
            return flat
    return training


def list_joined(
    tree: Tree, joins: Sequence[Join], parts: Sequence[SplitFolder], skipped: Sequence[Skipped]
) -> tuple[str, Listing]:
    """The first split that the tables label, and its role. Their other splits are its tests."""
    entries: dict[str, _Entry] = {}
    for one in joins:
        for row, (file, role) in enumerate(zip(one.files, _roles(one, parts), strict=True)):
            entry = _Entry(one, row, role, one.labels[row] if one.labels else None)
            entries[file] = _reconcile(file, entries[file], entry) if file in entries else entry
    order = in_order_of_use(entry.role for entry in entries.values())
    chosen: dict[str | None, list[str]] = {role: [] for role in order}
    skipped = [*skipped, *(entry for one in joins for entry in one.lost)]
    unlabelled = astray = 0
    for file, entry in sorted(entries.items()):
        if entry.label == "":
            skipped.append(Skipped(file, f"line {entry.line} gives no label"))
            unlabelled += 1
        elif entry.role in chosen:
            chosen[entry.role].append(file)
        else:
            skipped.append(Skipped(file, f"in neither split: {' or '.join(order[:2])}"))
            astray += 1
    if not order or not chosen[order[0]]:
        where = joins[0].body.where
        raise Error(f"{where} labels none of the training images. Check --label-column.")

    def list_split(role: str) -> Listing:
        own = [entries[file] for file in chosen[role]]
        listing = list_files(tree, chosen[role], ())
        sources = list({id(entry.join): entry.join for entry in own}.values())
        columns = {} if sources[1:] else sources[0].body.only([e.row for e in own]).columns()
        labels = [entry.label for entry in own if entry.label is not None]
        return replace(
            listing,
            name=tree.name if role == order[0] else f"{tree.name} ({role})",
            labels=labels_from(labels, tree.name) if labels else None,
            columns={**listing.columns, **columns},
            notes=tuple(note for source in sources for note in source.notes),
            reading=f"images named by {' and '.join(source.body.where for source in sources)}",
            took_label_column=bool(labels),
        )

    first = list_split(order[0])
    tests = [Split(r, r, functools.partial(list_split, r)) for r in order[1:] if chosen[r]]
    notes = (*first.notes, *unlabelled_note(unlabelled))
    if (lost := [row for one in joins for row in one.lost]) and len(lost) > _FEW * len(entries):
        rows = f"{len(lost):,} of the label table's rows"
        notes += (Doubt(f"{rows} name no image here, such as {lost[0].file!r}."),)
    if astray > first.count:
        split = "in no split that is known as train, val or test"
        notes += (Doubt(f"{astray:,} labelled images are left out, as they are {split}."),)
    return order[0], replace(first, skipped=tuple(skipped), notes=notes, tests=tuple(tests))


class _Entry(NamedTuple):
    join: Join
    row: int
    role: str | None
    label: str | None

    @property
    def line(self) -> int:
        return self.join.body.rows[self.row].line


def _roles(one: Join, parts: Sequence[SplitFolder]) -> Sequence[str | None]:
    """A column of splits decides; else the folder, unless the table holds part of it out."""
    if roles := one.body.roles():
        return roles
    if not parts[0].role:
        return [one.role or TRAIN] * len(one.files)
    folders = (next((p.role for p in parts if file.startswith(p.top)), None) for file in one.files)
    return [one.role or TRAIN if role == TRAIN else role for role in folders]


def _reconcile(file: str, first: _Entry, second: _Entry) -> _Entry:
    """A repeated row is harmless. A second label is not."""
    if not first.label or not second.label:
        return second if second.label else first
    if first.label == second.label:
        # A list of all the files must not bring the held-out ones back into training.
        return second if first.join is not second.join and first.role == TRAIN else first
    is_one = first.join is second.join
    tags = [e.label for e in (first, second) if isinstance(e.label, RichLabel)]
    if is_one and tags and tags[0].task == Tags.task:
        return first._replace(label=tag_label(n for t in tags for n in t.values if t.values[n]))
    other = "" if is_one else f" of {second.join.body.where}"
    ours = "Give each image one label; or, if these are tags, pass --task multilabel."
    raise Error(
        f"{first.join.body.where}: {file} is {first.label!r} in line {first.line} and "
        f"{second.label!r} in line {second.line}{other}. "
        + (ours if is_one else "Choose one table with --labels.")
    )
