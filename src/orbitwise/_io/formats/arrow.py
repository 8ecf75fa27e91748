"""Hugging Face data: Parquet files and ``datasets`` objects. Images stay encoded until sampled."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error
from orbitwise._core.randomness import Keys, hash_keys
from orbitwise._io.faults import Unsupported, and_more, parsing, require
from orbitwise._io.formats.arrays import list_arrays, pad_signals
from orbitwise._io.formats.signals import list_signals
from orbitwise._io.images.decoding import read_images
from orbitwise._io.labels import Labels
from orbitwise._io.listing import DecodedItems, Decoding, Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TRAIN, in_order_of_use, is_set_apart, role_in, role_of
from orbitwise._io.tables import columns
from orbitwise._io.tables.rows import from_arrow
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.targets.in_memory import encode_targets
from orbitwise._io.trees import Content, Fetched, Tree, beside, open_content, size_of
from orbitwise._samples.summary import Guess

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class _Chunk:
    """Rows that can be read without the others."""

    count: int
    read: Callable[[Sequence[str]], Any]


@dataclass(frozen=True)
class _ArrowTable:
    name: str
    schema: Any
    chunks: Sequence[_Chunk]
    folder: Path | None
    """Where images that are stored as paths must lie; None for anywhere."""

    def table(self, names: Sequence[str]) -> Any:
        with parsing(self.name):
            pyarrow = require("pyarrow", "parquet", self.name)
            return pyarrow.concat_tables([chunk.read(names) for chunk in self.chunks])

    def values(self, name: str) -> list[Any]:
        with parsing(self.name):
            return self.table([name]).column(0).to_pylist()


def _list_value(data: Any, settings: Settings) -> Listing | None:
    return _list_hugging_face(data, settings) if _is_hugging_face(data) else None


def _list_file(path: Path, settings: Settings) -> Listing:
    return _list_parquet(beside(path), [path.name], settings)


def _is_hugging_face(data: Any) -> bool:
    if isinstance(data, Mapping):
        return bool(data) and all(_is_hugging_face(split) for split in data.values())
    return all(hasattr(data, name) for name in ("features", "with_format", "num_rows"))


def _list_hugging_face(data: Any, settings: Settings, name: str = "the dataset") -> Listing:
    if isinstance(data, Mapping):
        splits = {str(key): [str(key)] for key in data}
        return _with_test(
            name, splits, lambda keys: _list_hugging_face(data[keys[0]], settings, keys[0])
        )
    raw = data.with_format("arrow")

    def read(start: int, names: Sequence[str]) -> Any:
        return raw[start : start + _ROWS_AT_ONCE].select(names)

    chunks = [
        _Chunk(min(_ROWS_AT_ONCE, len(data) - start), functools.partial(read, start))
        for start in range(0, len(data), _ROWS_AT_ONCE)
    ]
    return _list(_ArrowTable(name, data.features.arrow_schema, chunks, None), settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    splits: dict[str, list[str]] = {}
    for file in tree.others:
        if file.lower().endswith(".parquet"):
            splits.setdefault(_split_of(file), []).append(file)
    # Shards that name no split are the training set, unless there is one.
    nameless = [name for name in splits if not role_in(name) and not is_set_apart(name)]
    if nameless and not any(role_in(name) == TRAIN and not is_set_apart(name) for name in splits):
        splits[TRAIN] = sorted(file for name in nameless for file in splits.pop(name))
    # Parts of a training set with no plain name, such as train_a and train_b, are one set.
    training = [name for name in splits if role_in(name) == TRAIN and not is_set_apart(name)]
    if training[1:] and not any(map(role_of, training)):
        splits[TRAIN] = sorted(file for name in training for file in splits.pop(name))
    for files in splits.values():
        if len(folders := sorted({file.rpartition("/")[0] for file in files})) > 1:
            raise Error(f"{tree.name} has Parquet files in {' and '.join(folders)}. Name one.")
    if not splits:
        return None
    return _with_test(tree.name, splits, lambda files: _list_parquet(tree, files, settings))


def _split_of(file: str) -> str:
    """``extra`` for ``data/extra-00000-of-00002.parquet``, and for ``extra/0000.parquet``."""
    *folders, name = file[: -len(".parquet")].split("/")
    name = re.sub(r"-[0-9]+-of-[0-9]+.*|([-_.]?(part|shard))?[-_.]?[0-9]+$", "", name)
    telling = (n for n in (name, *reversed(folders)) if role_in(n) or is_set_apart(n))
    if re.search("-[0-9]+-of-[0-9]+", file) and not any(map(role_of, folders)):
        return name
    return next(telling, name or "".join(folders[-1:]))


def _list_parquet(tree: Tree, files: Sequence[str], settings: Settings) -> Listing:
    name = tree.where(files[0]) + and_more(len(files) - 1)
    parquet = require("pyarrow.parquet", "parquet", name)

    def read(content: Content, metadata: Any, group: int, names: Sequence[str]) -> Any:
        with open_content(content) as file:
            reader = parquet.ParquetFile(file, metadata=metadata)
            return reader.read_row_group(group, names, use_threads=False)

    chunks, schemas = [], []
    for file in files:
        content, where = tree.content(file), tree.where(file)
        with parsing(where), open_content(content) as stream:
            reader = parquet.ParquetFile(stream)
            schemas.append(reader.schema_arrow)
            groups = [reader.metadata.row_group(i) for i in range(reader.num_row_groups)]
            sizes = [group.total_byte_size for group in groups]
            settings.limits.check_expansion(where, size_of(content), sum(sizes))
            settings.limits.check_memory(where, max(sizes, default=0))
            chunks += [
                _Chunk(group.num_rows, functools.partial(read, content, reader.metadata, i))
                for i, group in enumerate(groups)
            ]
        if not schemas[-1].equals(schemas[0]):
            raise Error(f"{where} has other columns than {files[0]}. Name one file.")
    return _list(_ArrowTable(name, schemas[0], chunks, Path(tree.name)), settings)


def _with_test(
    name: str, splits: Mapping[str, list[str]], list_split: Callable[[list[str]], Listing]
) -> Listing:
    """Of several splits with one role, such as ``test`` and ``test_hard``, the plainest has it."""
    by_role: dict[str | None, str] = {}
    for split in sorted(splits, key=lambda split: not role_of(split)):
        by_role.setdefault(None if is_set_apart(split) else role_in(split), split)
    roles = in_order_of_use(by_role)
    if not roles and len(splits) > 1:
        raise Error(f"{name} has the splits {', '.join(splits)}. Pass one of them.")
    first, *rest = [by_role[role] for role in roles] or splits
    listing = list_split(splits[first])
    unused = tuple(
        Guess(f"the split {s!r} is not used", "--test") for s in splits if s not in (first, *rest)
    )
    tests = (
        Split(f"the split {split!r}", role, functools.partial(list_split, splits[split]))
        for role, split in zip(roles[1:], rest, strict=True)
    )
    return replace(listing, notes=listing.notes + unused, tests=tuple(tests))


def _list(source: _ArrowTable, settings: Settings) -> Listing:
    count = sum(chunk.count for chunk in source.chunks)
    if count <= 0:
        raise Error(f"{source.name} holds no items. Give at least one.")
    with parsing(source.name):
        names, types = source.schema.names, [str(kind) for kind in source.schema.types]
    label = _label_column(source, names, settings)
    others = [i for i in range(len(names)) if i != label]
    images = [i for i in others if "binary" in types[i] and "list" not in types[i]]
    arrays = [i for i in others if "list" in types[i] or "extension" in types[i]]
    if not images and not arrays:
        with parsing(source.name):
            return list_signals(from_arrow(source.table(names), source.name), settings)
    item = names[min(images or arrays, key=lambda i: names[i] not in ("image", "img"))]
    regions = [names[i] for i in others if names[i] != item and columns.names_regions(names[i])]
    if label is None and regions:
        way_out = "Choose a column of classes with --label-column."
        raise Unsupported.of(f"{source.name} has {regions[0]!r}", way_out)
    if images:
        listing = _list_images(source, item, count)
    else:
        signals = pad_signals(source.values(item), source.name, settings)
        listing = list_arrays({"x": signals}, source.name, settings)
    plain = [names[i] for i in range(len(names)) if i not in images + arrays]
    origin = "no labels" if label is None else f"labels from {names[label]!r}"
    rivals = [name for name in plain if label is None or _class_names(source, name)]
    rivals = [name for name in rivals if label is None or name != names[label]]
    if rivals and settings.label_column is None:
        origin = Guess(f"{origin}; not used: {', '.join(rivals[:5])}", "--label-column")
    return replace(
        listing,
        labels=None if label is None else _labels(source, names[label], count, settings.task),
        columns={name: functools.partial(source.values, name) for name in plain},
        notes=(f"items from column {item!r}", origin, *listing.notes),
        reading="a table of Hugging Face's kind, one item to a row",
    )


def _label_column(source: _ArrowTable, names: Sequence[str], settings: Settings) -> int | None:
    among = range(len(names))
    found = columns.named_label_column(names, among, settings.label_column, source.name)
    classed = [i for i in among if _class_names(source, names[i])]
    if found is None and len(classed) > 1:
        raise columns.unclear_labels(source.name, [names[i] for i in classed])
    return next(iter(classed), None) if found is None else found


def _class_names(source: _ArrowTable, column: str) -> list[str] | None:
    try:
        features = json.loads(source.schema.metadata[b"huggingface"])["info"]["features"]
        return [str(name) for name in features[column]["names"]]
    except (KeyError, TypeError, ValueError):
        return None


def _labels(source: _ArrowTable, column: str, count: int, task: str | None) -> Labels | Annotations:
    values, names = source.values(column), _class_names(source, column)
    if names:  # -1 is Hugging Face's mark for a hidden label
        values = [None if value == -1 else value for value in values]
    return encode_targets(values, count, source.name, names, task)


def _list_images(source: _ArrowTable, column: str, count: int) -> Listing:
    def cells(rows: Rows) -> Iterator[tuple[int, Any]]:
        start = 0
        for chunk in source.chunks:
            low, high = np.searchsorted(rows, (start, start + chunk.count)).tolist()
            if low < high:
                with parsing(source.name):
                    values = chunk.read([column]).column(0).take(rows[low:high] - start).to_pylist()
                yield from enumerate(values, low)
            start += chunk.count

    def fetch(rows: Rows) -> Fetched:
        return ((place, _content(cell, source.folder)) for place, cell in cells(rows))

    def read(rows: Rows, decoding: Decoding) -> DecodedItems:
        names = [f"row {row}" for row in rows]
        return read_images(source.name, names, lambda: fetch(rows), decoding)

    def keys() -> Keys:
        contents = (content for _, content in fetch(np.arange(count)))
        return hash_keys(c if isinstance(c, bytes) else ascii(c).encode() for c in contents)

    return Listing(name=source.name, count=count, read=read, keys=keys)


def _content(cell: Any, folder: Path | None) -> Content | Error:
    fields = cell if isinstance(cell, dict) else {"bytes": cell}
    if isinstance(content := fields.get("bytes"), bytes):
        return content
    if not isinstance(path := fields.get("path"), str):
        return Error("it holds no image")
    if folder is None:
        return Path(path)
    if Path(path).is_absolute() or ".." in Path(path).parts:
        return Error(f"it points outside the dataset's folder, to {path}")
    return folder / path


READER = Reader("a Parquet file", r".*\.parquet", _list_file, _list_folder, value=_list_value)
