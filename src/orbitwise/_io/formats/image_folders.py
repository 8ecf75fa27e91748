"""Images in a folder or an archive, labelled by their folders or by tables."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from shlex import quote

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import Unsupported
from orbitwise._io.folders import side_tables
from orbitwise._io.folders.annotations import (
    refuse_boxes,
    refuse_shared_masks,
    unused_annotations,
    without_masks,
)
from orbitwise._io.folders.classes import class_folders, labels_in_paths, list_classes
from orbitwise._io.folders.joins import Join, join, list_joined
from orbitwise._io.folders.parts import METADATA, SplitFolder, find_parts, folders_down_to
from orbitwise._io.folders.side_tables import name_numbers
from orbitwise._io.formats.annotated import list_annotated
from orbitwise._io.listing import Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TEST, TRAIN, role_in, role_of
from orbitwise._io.tables.columns import (
    FILE_PREFIX,
    NO_COLUMN,
    NOT_COLUMNS,
    TOP_FOLDER,
    find_column,
    unclear_labels,
)
from orbitwise._io.tables.labels import NamesNoFile
from orbitwise._io.tables.rows import Table, read_table
from orbitwise._io.trees import IMAGE_SUFFIXES, Tree, base_name
from orbitwise._samples.summary import Guess

_MOST_NOTES = 3


def _list_images(tree: Tree, table: Table | None, settings: Settings) -> Listing:
    by_folder = table is None and settings.label_column in NOT_COLUMNS
    plain, masks = (tree, {}) if by_folder else without_masks(tree, settings.limits)
    folder = _ImageFolder(plain, settings)
    listing = folder.unasked() if table is None else folder.by_table(table, None)
    if table is None and not by_folder and not folder.used:
        refuse_shared_masks(plain, settings.limits)
    is_by_case = masks and listing.classes and len(listing.classes.classes) == listing.count
    if (is_by_case or not _has_classes(listing)) and table is None and not by_folder:
        if annotated := list_annotated(tree, settings):
            return annotated
        refuse_boxes(plain)
        listing = replace(listing, notes=(*listing.notes, *folder.why_no_labels()))
    unused = () if table or settings.task else unused_annotations(plain, masks)
    return replace(listing, notes=(*listing.notes, *unused))


class _ImageFolder:
    """Each split takes its labels from the first of: a table that was named, Hugging Face's
    metadata, its class folders, and other tables that name its images."""

    def __init__(self, tree: Tree, settings: Settings) -> None:
        self.tree, self.settings, self.parts = tree, settings, find_parts(tree)
        if settings.label_column == TOP_FOLDER and self._has_flat_splits():
            above = folders_down_to(self.parts[0].top)[-2]
            self.parts = [SplitFolder(None, above, above)]  # classes such as bullet_train
        self.faults: dict[str, Error] = {}
        """Of tables that mention the images, and cannot be read."""
        self.used: set[str] = set()
        """The tables that were found and can label images."""

    def unasked(self) -> Listing:
        first, *others = self.parts
        shared = [f for f in folders_down_to(first.top) if all(p.top.startswith(f) for p in others)]
        if listing := self._by_metadata(shared):
            return listing
        listing = self._list_part(first, shared)
        tests = [
            Split(p.top, p.role or TEST, functools.partial(self._list_test, p, listing, shared))
            for p in others
        ]
        return self._assemble(listing, tests, first)

    def by_table(self, table: Table, own: str | None) -> Listing:
        """``own`` names the table, if it lies in the tree and was not asked for."""
        tree, first = self.tree, self.parts[0]
        found = join(tree, table, self.parts, self.settings)
        found = self._with_labels(found, own)
        # The table may be for one split only. The others are then read as they are without it.
        rest = {p: self._if_labelled(p) for p in self.parts if not found.within(p.top).files}
        rest_tops = tuple(part.top for part, listing in rest.items() if listing)
        skipped = [s for s in tree.unused() if s.file != own and not table.where.endswith(s.file)]
        skipped += _not_named(tree.images, [found])
        skipped = [entry for entry in skipped if not entry.file.startswith(rest_tops)]
        role, listing = list_joined(tree, [found], self.parts, skipped)
        tests = list(listing.tests)
        if role != TRAIN and first.role == TRAIN and (train := rest.pop(first, None)):
            held_out = replace(listing, name=f"{tree.name} ({role})", tests=())
            named = self._with_class_names(held_out, train)  # the user wants to test on this
            tests = [Split(role, TEST, lambda: named), *tests]
            listing = replace(train, took_label_column=True)
        known = set(listing.classes.classes if listing.classes else ())
        for part, other in rest.items():
            if other:
                other = self._with_class_names(replace(other, name=tree.where(part.top)), listing)
            if other and (not other.classes or set(other.classes.classes) <= known | {"-1"}):
                tests.append(Split(part.top, part.role or TEST, functools.partial(replace, other)))
            elif other:
                unused = Skipped(part.top, "not in the label table")
                listing = replace(listing, skipped=(*listing.skipped, unused))
        return replace(listing, tests=_test_first(tests))

    def why_no_labels(self) -> list[Guess]:
        """Raises if a table was meant to give labels. Else, what might give them."""
        tables = self._tables_of(self.parts[0])
        faults = {**self.faults, **{table.file: table.fault for table in tables if table.fault}}
        files = side_tables.candidates(self.tree, self.parts)
        named = list(filter(side_tables.is_named_for_labels, files))
        for file, head in self.tree.heads(named):
            if file not in faults and any(suffix in head.lower() for suffix in IMAGE_SUFFIXES):
                try:
                    join(self.tree, self._read(file), self.parts, self.settings)
                except Error as fault:  # such as names that match no image
                    faults[file] = fault
        meant = {*named, *(t.file for t in tables if t.says_labels or t.class_columns)}
        for file, why in faults.items():
            if file in meant or isinstance(why, Unsupported):
                raise Error(f"{why} To go on without labels, pass --label-column {NO_COLUMN}.")
        sheets = (file for file in files if file.lower().endswith((".csv", ".tsv", ".xlsx")))
        unused = sorted({*faults, *(table.file for table in self._tables), *named, *sheets})
        notes = [Guess(f"no labels are taken from {file}", "--labels") for file in unused]
        images = self.tree.under(self.parts[0].folder).images
        prefixes = sorted(set(labels_in_paths(images, FILE_PREFIX)))
        if 1 < len(prefixes) <= len(images) / 3 and all(prefixes):
            text = f"no labels are taken from the names' starts, such as {prefixes[0]!r}"
            notes.append(Guess(text, f"--label-column {FILE_PREFIX}"))
        if self._has_flat_splits() and not notes:
            tops = " and ".join(part.top for part in self.parts)
            notes.append(Guess(f"{tops} taken as splits", f"--label-column {TOP_FOLDER}"))
        return notes[-_MOST_NOTES:]

    def _read(self, file: str) -> Table:
        return read_table(self.tree.content(file), self.tree.where(file), self.settings)

    def _has_flat_splits(self) -> bool:
        folders = (class_folders(self.tree.under(part.top).images) for part in self.parts)
        return len(self.parts) > 1 and not any(folders)

    def _with_labels(self, found: Join, own: str | None) -> Join:
        """From a column; or from the paths, if the user says so or the metadata has none."""
        body, asked, first = found.body, self.settings.label_column, self.parts[0]
        is_by_path = asked in NOT_COLUMNS and find_column(body.names, asked or "") is None
        if is_by_path or (labelled := body.labels(self.settings)) is None:
            if own is None and not is_by_path:
                raise unclear_labels(body.where, body.names)
            folders = [part.folder for part in self.parts]
            paths = [f.removeprefix(next(filter(f.startswith, folders), "")) for f in found.files]
            labels = labels_in_paths(paths, asked)
            if asked == NO_COLUMN or not (any if is_by_path else all)(labels):
                return found.labelled(None, "no column of labels")
            return found.labelled(labels, "labels from the paths")
        found = found.labelled(*labelled)
        if own and not asked and class_folders(self.tree.under(first.folder).images)[1:]:
            table = side_tables.SideTable(own, found.within(first.folder))
            if question := side_tables.contradiction(table, first.folder, body.where):
                if not table.says_labels:
                    raise question
                note = f"labels from {own}, though the folders give other classes"
                return found.labelled(found.labels, Guess(note, f"--label-column {TOP_FOLDER}"))
        return found

    @functools.cached_property
    def _tables(self) -> list[side_tables.SideTable]:
        if self.settings.label_column in NOT_COLUMNS:
            return []
        tables, self.faults = side_tables.find_tables(self.tree, self.parts, self.settings)
        self.used = {table.file for table in tables if table.fault is None}
        return tables

    def _tables_of(self, part: SplitFolder) -> list[side_tables.SideTable]:
        return side_tables.about(self._tables, part, len(self.tree.under(part.folder).images))

    def _by_metadata(self, folders: Sequence[str]) -> Listing | None:
        for folder in folders:
            tree = self.tree.under(folder)
            if file := next((file for file in tree.others if file.lower() in METADATA), None):
                table = self._read(folder + file)
                with suppress(NamesNoFile):  # then it is just another file that lies there
                    listing = _ImageFolder(tree, self.settings).by_table(table, file)
                    return self._with_outside(listing, [folder]) if not self.parts[1:] else listing
        return None

    def _list_part(self, part: SplitFolder, tried: Sequence[str]) -> Listing:
        untried = [folder for folder in folders_down_to(part.folder) if folder not in tried]
        if listing := self._by_metadata(untried):
            return listing
        tree, tables = self.tree.under(part.folder), self._tables_of(part)
        usable = [table for table in tables if table.fault is None]
        has_folders = len(class_folders(tree.images)) > 1
        if usable and (not has_folders or self.settings.label_column):
            if len(usable) < len(tables) and not self.settings.label_column:
                flags = " or ".join(f"--labels {quote(self.tree.where(t.file))}" for t in tables)
                raise Error(f"{tree.name}: several tables could label it. Choose with {flags}.")
            joins = [table.join for table in usable]
            skipped = [s for s in self.tree.unused() if s.file not in self.used]
            skipped += _not_named(self.tree.images, joins)
            inside = [entry for entry in skipped if entry.file.startswith(part.folder)]
            return list_joined(self.tree, joins, [part], inside)[1]
        notes = []
        for table in tables if has_folders else ():
            where = self.tree.where(table.file)
            if self.settings.label_column and table.fault:
                raise table.fault
            if question := side_tables.contradiction(table, part.folder, where):
                if table.says_labels:
                    raise question
                notes.append(
                    Guess(f"labels from the folders, and not from {table.file}", "--labels")
                )
        if has_folders and not part.role and self.settings.label_column is None:
            lists = (f for f in side_tables.candidates(self.tree, [part]) if role_in(f) == TRAIN)
            plain = [file for file in lists if not file.lower().endswith(".json")]
            for file in side_tables.naming_images(self.tree, plain):
                flags = f"--labels {quote(self.tree.where(file))} --label-column {TOP_FOLDER}"
                notes.append(Guess(f"all images are used, whether {file} lists them or not", flags))
        listing = list_classes(tree, self.settings, is_split=part.role is not None)
        return replace(listing, notes=(*listing.notes, *notes[:1]))

    def _if_labelled(self, part: SplitFolder) -> Listing | None:
        """A split that the user's table leaves out must not stop the command."""
        with suppress(Error):
            shared = folders_down_to(part.top)[:-1]
            listing = self._list_part(part, shared)
            return listing if _has_classes(listing) else None
        return None

    def _list_test(self, part: SplitFolder, train: Listing, tried: Sequence[str]) -> Listing:
        listing = self._list_part(part, tried)
        if listing.name == self.tree.name:
            listing = replace(listing, name=self.tree.where(part.top))
        labels, classes = listing.classes, train.classes.classes if train.classes else ()
        # Loaders that insist on class folders get one, with a name such as "unknown".
        is_placeholder = labels and labels.are_named and len(labels.classes) == 1
        if labels and is_placeholder and labels.classes[0] not in classes:
            note = f"{labels.classes[0]}/ is no training class, so its images have no labels"
            return replace(listing, labels=None, notes=(*listing.notes, note))
        return self._with_class_names(listing, train)

    def _with_class_names(self, listing: Listing, train: Listing) -> Listing:
        first, named, own = self.parts[0], train.classes, listing.classes
        if not (named and named.are_named) or not own or own.are_named:
            return listing
        lists = [table.join for table in self._tables_of(first)]
        return name_numbers(listing, named.classes, lists, first.folder, self.tree)

    def _assemble(self, listing: Listing, tests: Sequence[Split], first: SplitFolder) -> Listing:
        listing = self._with_outside(listing, [part.folder for part in self.parts])
        reading = f"{first.top} as the data: {listing.reading}" if first.role else listing.reading
        if len(self.parts) > 1 and not all(role_of(base_name(p.top[:-1])) for p in self.parts):
            roles = ", ".join(f"{part.top} as the {part.role} set" for part in self.parts)
            listing = replace(listing, notes=(*listing.notes, Guess(roles, "--test")))
        return replace(listing, tests=_test_first([*tests, *listing.tests]), reading=reading)

    def _with_outside(self, listing: Listing, folders: Sequence[str]) -> Listing:
        """Adds what lies outside the folders that were read to what was skipped."""
        used, tree = tuple(folders), self.tree
        if "" in used:
            return listing
        above = {folder for path in used for folder in folders_down_to(path)}
        strays = {
            next((f for f in folders_down_to(file) if f not in above), file)
            for file in tree.images
            if not file.startswith(used)
        }
        outside = [s for s in tree.unused() if not s.file.startswith(used)]
        outside = [entry for entry in outside if entry.file not in self.used]
        outside += [Skipped(stray, f"outside {' and '.join(used)}") for stray in sorted(strays)]
        apart = [
            Guess(f"{stray} not used", "--test") for stray in sorted(strays) if stray.endswith("/")
        ]
        skipped = tuple(dict.fromkeys((*listing.skipped, *outside)))
        return replace(listing, skipped=skipped, notes=(*listing.notes, *apart[:_MOST_NOTES]))


def _has_classes(listing: Listing) -> bool:
    """One folder, such as ``images``, is not yet a class."""
    labels = listing.classes
    return bool(listing.labels) and (not labels or len(labels.classes) > 1 or not labels.are_named)


def _test_first(tests: Sequence[Split]) -> tuple[Split, ...]:
    return tuple(sorted(tests, key=lambda split: split.role != TEST))


def _not_named(images: Sequence[str], joins: Sequence[Join]) -> list[Skipped]:
    named = {file for one in joins for file in one.files}
    return [Skipped(file, "not in the label table") for file in images if file not in named]


READER = Reader("a folder or an archive of images", images=_list_images)
