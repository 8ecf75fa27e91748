"""Images in a folder or an archive, labelled by their folders or by a table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._core.randomness import hash_keys
from orbitwise._io.images.decoding import read_images
from orbitwise._io.labels import text_labels
from orbitwise._io.listing import Decoding, Items, Listing, Reader
from orbitwise._io.options import Settings
from orbitwise._io.splits import TRAIN, in_order_of_use, role_in, role_of
from orbitwise._io.tables.columns import unclear_labels
from orbitwise._io.tables.labels import LabelTable, NamesNoFile, by_file
from orbitwise._io.tables.rows import Table, read_table
from orbitwise._io.trees import Tree, base_name

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def _list_images(tree: Tree, table: Table | None, settings: Settings) -> Listing:
    metadata = next((file for file in tree.others if file.lower() in _METADATA), None)
    folders = {file.partition("/")[0] for file in tree.images if "/" in file}
    splits = _splits(tree, folders)
    if table is not None:
        return _list_by_table(tree, table, splits, settings, None)
    if metadata is not None:
        found = read_table(tree.content(metadata), tree.where(metadata), settings)
        with suppress(NamesNoFile):  # then it is just another file that lies there
            return _list_by_table(tree, found, splits, settings, metadata)
    if splits:
        return _list_parts(tree, [splits[role] for role in in_order_of_use(splits)], settings)
    if len(folders) == 1 and _is_wrapper(tree, *folders):
        return _list_parts(tree, list(folders), settings)
    return _list_classes(tree)


def _splits(tree: Tree, folders: set[str]) -> dict[str | None, str]:
    """The folder of each split. Alone, "train" may be a class, beside "car" and "ship"."""
    loose = {role_in(folder): folder for folder in sorted(folders)}
    if None not in loose and len(loose) == len(folders) > 1:
        return loose
    exact = {role_of(folder): folder for folder in sorted(folders) if role_of(folder)}
    return exact if (TRAIN in exact and len(exact) > 1) or len(exact) == len(folders) else {}


def _is_wrapper(tree: Tree, folder: str) -> bool:
    """Whether the only folder holds the dataset, as archives' top folders do, and not a class."""
    nested = sum(file.count("/") > 1 for file in tree.images)
    has_metadata = any(f"{folder}/{name}" in tree.others for name in _METADATA)
    return has_metadata or 2 * nested > len(tree.images)


def _list_parts(tree: Tree, folders: Sequence[str], settings: Settings) -> Listing:
    """The first folder as the data, and the second as its test set."""
    listing = _list_images(tree.under(folders[0]), None, settings)
    used = tuple(f"{folder}/" for folder in folders[:2])
    outside = [entry for entry in tree.unused() if not entry.file.startswith(used)]
    strays = {"".join(f.partition("/")[:2]) for f in tree.images if not f.startswith(used)}
    outside += [Skipped(s, f"outside {' and '.join(used)}") for s in sorted(strays)]
    listing = replace(listing, skipped=(*listing.skipped, *outside))
    if len(folders) == 1:
        return listing
    return replace(listing, test=lambda: _list_images(tree.under(folders[1]), None, settings))


def _list_classes(tree: Tree) -> Listing:
    files = [file for file in tree.images if "/" in file]
    if not files:
        return _listing(tree, tree.images, tree.unused())
    strays = [Skipped(file, "not in a class folder") for file in tree.images if "/" not in file]
    labels = text_labels([file.partition("/")[0] for file in files])
    return replace(_listing(tree, files, tree.unused() + strays), labels=labels)


def _list_by_table(
    tree: Tree, table: Table, splits: dict[str | None, str], settings: Settings, own: str | None
) -> Listing:
    """``own`` names the table, if it lies in the tree and was not asked for."""
    images = tree.images
    role_by_folder = {folder: role for role, folder in splits.items()}
    folder_roles = [role_by_folder.get(file.partition("/")[0]) for file in images]
    training = {place for place, role in enumerate(folder_roles) if role == TRAIN}
    body, places, lost = by_file(table, images, training, settings)
    labelled = body.labels(settings)
    if labelled is None and own is None:
        raise unclear_labels(table.where, body.names)
    labels, origin = labelled or _folder_labels([images[place] for place in places], bool(splits))

    row_of = _one_row_each(body, places, labels, images)
    skipped = [s for s in tree.unused() if s.file != own and not table.where.endswith(s.file)]
    skipped += lost
    skipped += [
        Skipped(f, "not in the label table") for p, f in enumerate(images) if p not in row_of
    ]
    roles = body.roles() or [folder_roles[place] if splits else TRAIN for place in places]
    order = in_order_of_use(roles)[:2]
    parts: dict[str | None, list[int]] = {role: [] for role in order}
    for place, row in sorted(row_of.items()):
        if labels is not None and not labels[row]:
            skipped.append(Skipped(images[place], f"line {body.rows[row].line} gives no label"))
        elif roles[row] in parts:
            parts[roles[row]].append(row)
        else:
            skipped.append(Skipped(images[place], f"in neither split: {' or '.join(order)}"))
    if not order or not parts[order[0]]:
        raise Error(f"{table.where} labels none of the training images. Check --label-column.")

    def list_part(rows: list[int], skipped: Sequence[Skipped]) -> Listing:
        listing = _listing(tree, [images[places[row]] for row in rows], skipped)
        return replace(
            listing,
            labels=None if labels is None else text_labels([labels[row] for row in rows]),
            columns={**listing.columns, **body.only(rows).columns()},
            notes=(*table.notes, origin),
        )

    listing = list_part(parts[order[0]], skipped)
    if order[1:] and (held_out := parts[order[1]]):
        name = f"{tree.name} ({order[1]})"
        return replace(listing, test=lambda: replace(list_part(held_out, ()), name=name))
    return listing


def _folder_labels(files: Sequence[str], has_splits: bool) -> tuple[list[str] | None, str]:
    paths = [file.split("/")[has_splits:] for file in files]
    if all(len(path) > 1 for path in paths):
        return [path[0] for path in paths], "labels from the folders"
    return None, "the metadata has no column of labels"


def _one_row_each(
    body: LabelTable, places: Sequence[int], labels: Sequence[str] | None, images: Sequence[str]
) -> dict[int, int]:
    """A repeated row is harmless. A second label is not."""
    row_of: dict[int, int] = {}
    for row, place in enumerate(places):
        first = row_of.setdefault(place, row)
        if labels is not None and labels[first] != labels[row]:
            raise Error(
                f"{body.where}: {images[place]} is {labels[first]!r} in line "
                f"{body.rows[first].line} and {labels[row]!r} in line {body.rows[row].line}. "
                "Give each image one label."
            )
    return row_of


def _listing(tree: Tree, files: Sequence[str], skipped: Sequence[Skipped]) -> Listing:
    def read(rows: Rows, decoding: Decoding) -> Items:
        chosen = [files[row] for row in rows]
        return read_images(tree.name, chosen, lambda: tree.fetch(chosen), decoding)

    def folders() -> list[str]:
        # By its own name, so that a patient's folder is one group in every class and split.
        return [base_name(file.rpartition("/")[0]) for file in files]

    return Listing(
        name=tree.name,
        count=len(files),
        read=read,
        keys=lambda: hash_keys(file.encode(errors="surrogatepass") for file in files),
        columns={"folder": folders},
        files=tuple(files),
        skipped=tuple(skipped),
    )


READER = Reader("a folder or an archive of images", images=_list_images)
