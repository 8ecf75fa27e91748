"""Label tables that lie among the images, and that nobody named; and their class numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from shlex import quote

from orbitwise._core.errors import Error
from orbitwise._io.folders.classes import class_folders, labels_in_paths
from orbitwise._io.folders.joins import Join, join
from orbitwise._io.folders.parts import METADATA, SplitFolder, folders_down_to
from orbitwise._io.labels import Labels, natural_order, text_labels
from orbitwise._io.listing import Listing
from orbitwise._io.options import Settings
from orbitwise._io.splits import role_in
from orbitwise._io.tables import columns
from orbitwise._io.tables.cells import FileIndex, is_number
from orbitwise._io.tables.labels import NamesNoFile
from orbitwise._io.tables.rows import read_table
from orbitwise._io.tables.targets import RichLabel
from orbitwise._io.trees import Tree, base_name, stem_of
from orbitwise._samples.summary import Guess

_BINARY = (".xlsx", ".parquet")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", *_BINARY)
# Made-up answers, credits and lists of splits name every image, too.
_NOT_LABELS = re.compile("submission|predict|licen[cs]e|readme|credit|attribution|partition", re.I)
_LABELS = re.compile("label|class|annot|truth|target|(?<![a-z])(gt|train)", re.I)
_MOST_TABLES, _MOST_OFFERS = 12, 3
_MOST_LINES, _MOST_CELLS = 100, 200
_FEW_CLASSES = 20
_LEAST_AGREEMENT = 0.8


@dataclass(frozen=True)
class SideTable:
    file: str
    join: Join
    fault: Error | None = None
    """Why it gives no labels, though it names the images."""
    class_columns: Sequence[int] = ()
    """The columns whose values recur."""

    @property
    def says_labels(self) -> bool:
        """Whether it is called a table of labels, and does not just have a second column."""
        names = self.join.body.names
        is_list = not any(names) and self.join.role is not None
        is_called_so = is_named_for_labels(self.file) and bool(self.class_columns or self.fault)
        return (
            is_list or is_called_so or not columns.LABEL_NAMES.isdisjoint(map(columns.plain, names))
        )


def is_named_for_labels(file: str) -> bool:
    return _LABELS.search(base_name(file)) is not None


def find_tables(
    tree: Tree, parts: Sequence[SplitFolder], settings: Settings
) -> tuple[list[SideTable], dict[str, Error]]:
    """Also what is wrong with those that mention an image and cannot be read."""
    tables, faults = [], {}
    for file in naming_images(tree, candidates(tree, parts)):
        try:
            tables.append(_side_table(tree, file, parts, settings))
        except NamesNoFile:  # then it is just another file that lies there
            continue
        except Error as fault:
            faults[file] = fault
    return [table for table in tables if table], faults


def naming_images(tree: Tree, files: Sequence[str]) -> Iterator[str]:
    """Those whose first lines name an image, so that no other file is parsed whole."""
    index = FileIndex(tree.images)
    for file, head in tree.heads(files):
        lines = head.replace("\\/", "/").splitlines()[:_MOST_LINES]
        words = (
            word.strip(' "')
            for line in lines
            for mark in '\t,;|" '
            for word in (line.rpartition(mark)[0], *line.split(mark, _MOST_CELLS)[:_MOST_CELLS])
        )
        if file.lower().endswith(_BINARY) or any(index.find(word)[0] for word in words if word):
            yield file


def about(tables: Sequence[SideTable], part: SplitFolder, count: int) -> list[SideTable]:
    """The tables that name most of the ``count`` images of a part, alone or as its splits."""
    own = [replace(table, join=table.join.within(part.top)) for table in tables]
    own = [t for t in own if t.join.files and (t.join.role or 2 * len(t.join.files) >= count)]
    usable = [table for table in own if table.fault is None]
    rivals = [t for t in own if t.fault is None or t.says_labels or t.class_columns]
    own = [table for table in usable if table.says_labels] or rivals or own
    return own if 2 * len({file for table in own for file in table.join.files}) >= count else []


def contradiction(table: SideTable, folder: str, where: str) -> Error | None:
    """The question to ask if the table divides the images otherwise than the class folders do."""
    one = table.join
    paths = [file[len(folder) :] for file in one.files]
    tops = labels_in_paths(paths, columns.TOP_FOLDER)
    readings: dict[str, Sequence[str]] = {"": one.labels or ()}
    if table.fault:
        readings = {
            f" --label-column {quote(one.body.title(i))}": one.body.column(i)
            for i in table.class_columns
        }
    if all(_agree(tops, labels) for labels in readings.values()):
        return None
    flags = list(readings)[:_MOST_OFFERS]
    choices = {f"--labels {quote(where)}{flag}": readings[flag] for flag in flags}
    choices[f"--label-column {columns.TOP_FOLDER}"] = tops
    if not _agree(tops, own := labels_in_paths(paths, columns.OWN_FOLDER)):
        choices[f"--label-column {columns.OWN_FOLDER}"] = own
    offers = [f"{flag} ({len(set(labels) - {''}):,} classes)" for flag, labels in choices.items()]
    return Error(
        f"{where} and the folders give the images different classes. Choose with "
        f"{', or '.join(offers)}."
    )


def _agree(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether two labellings divide the items alike, but for a few mistakes."""
    pairs = Counter(pair for pair in zip(one, other, strict=False) if pair[1])
    for side in (0, 1):
        commonest = {pair[side]: count for pair, count in reversed(pairs.most_common())}
        if sum(commonest.values()) < _LEAST_AGREEMENT * pairs.total():
            return False
    return True


def candidates(tree: Tree, parts: Sequence[SplitFolder]) -> list[str]:
    """Tables above the classes, or in a folder of their own. Not one for each image or class."""
    if not any(file.lower().endswith(TABLE_SUFFIXES) for file in tree.others):
        return []
    stems = set(map(stem_of, tree.images))
    leaves = {file.removesuffix(base_name(file)) for file in tree.images}
    with_images = {folder for leaf in leaves for folder in folders_down_to(leaf)}
    above: set[str] = set()
    for part in parts:
        names = class_folders(tree.under(part.folder).images)
        above.update(folders_down_to(part.folder + (f"{names[0]}/" if len(names) == 1 else "")))

    def is_placed(file: str) -> bool:
        *parents, folder = folders_down_to(file)
        return folder in above or (parents[-1] in above and folder not in with_images)

    files = [
        file
        for file in tree.others
        if file.lower().endswith(TABLE_SUFFIXES) and base_name(file).lower() not in METADATA
        if stem_of(file) not in stems and not _NOT_LABELS.search(base_name(file))
        if is_placed(file)
    ]
    return sorted(files, key=lambda file: file.count("/"))[:_MOST_TABLES]


def _side_table(
    tree: Tree, file: str, parts: Sequence[SplitFolder], settings: Settings
) -> SideTable | None:
    table = read_table(tree.content(file), tree.where(file), settings)
    found = replace(join(tree, table, parts, settings), role=role_in(base_name(file)))
    body = found.body
    name = columns.plain(body.names[body.file_column or 0])
    is_about_files = name in columns.FILE_NAMES or name.endswith("id")
    if not is_about_files and all(map(is_number, body.file_cells())):
        return None  # any count, such as of epochs, matches numbered files
    recurring = body.class_columns(settings)
    try:
        labels, origin = body.labels(settings) or ([], "")
    except Error as fault:
        return SideTable(file, found, fault, recurring)
    note = Guess(f"{origin} of {file}", origin.flag if isinstance(origin, Guess) else "--labels")
    side = SideTable(file, found.labelled(labels, note), None, recurring)
    distinct = len(set(labels) - {""})
    # Classes recur, unlike captions; but a small split may have only one item of each.
    is_of_split = found.role or any(part.role and file.startswith(part.top) for part in parts)
    most = max(len(labels) / 2, _FEW_CLASSES if is_of_split else 0)
    is_valued = any(isinstance(label, RichLabel) for label in labels)
    # Measurements do not recur either.
    if is_valued and (settings.task or recurring or is_of_split or is_named_for_labels(file)):
        return side
    if is_named_for_labels(file) and distinct and all(map(is_number, filter(None, labels))):
        return side
    return (
        side
        if distinct and (side.says_labels or settings.label_column or 1 < distinct <= most)
        else None
    )


def name_numbers(
    test: Listing, classes: Sequence[str], lists: Sequence[Join], folder: str, tree: Tree
) -> Listing:
    """``lists`` number the training images, whose class folders lie in ``folder``."""
    labels = test.labels
    if not isinstance(labels, Labels) or not all(name.isdecimal() for name in labels.classes):
        return test
    names, origin = _from_lists(lists, folder), "the list of training files"
    if not names:
        if set(labels.classes) <= set(classes):
            return test
        order, origin = _order(tree, classes)
        # A list that never says 0 may count from 1.
        is_sure = "0" in labels.classes
        names = {str(number): name for number, name in enumerate(order)} if is_sure else {}
    if not set(labels.classes) <= names.keys() or all(n == name for n, name in names.items()):
        return test
    named = text_labels([names[number] for number in labels.classes])
    return replace(
        test,
        labels=Labels(named.y[labels.y], named.classes, are_named=True),
        notes=(*test.notes, Guess(f"class numbers named by {origin}", "--test")),
    )


def _from_lists(lists: Sequence[Join], folder: str) -> dict[str, str]:
    pairs = {
        (label, file[len(folder) :].partition("/")[0])
        for one in lists
        for label, file in zip(one.labels or (), one.files, strict=False)
    }
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}


def _order(tree: Tree, classes: Sequence[str]) -> tuple[Sequence[str], str]:
    """That of a file with one class to a line; else the sorted one, if there is only one such."""
    files = sorted((f for f in tree.others if f.lower().endswith((".txt", ".names"))), key=len)
    known = set(classes)
    for file, head in tree.heads(files[:_MOST_TABLES]):
        lines = [line.strip() for line in head.splitlines() if line.strip()]
        names = [line if line in known else line.split()[0] for line in lines]
        if sorted(names) == sorted(classes):
            return names, file
    is_plain = (
        sorted(classes) == sorted(classes, key=natural_order) == sorted(classes, key=str.lower)
    )
    return sorted(classes) if is_plain else [], "the sorted class folders, counted from 0"
