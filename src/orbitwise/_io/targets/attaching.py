"""Sampling items that have targets, and giving the decoded ones theirs."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, subset
from orbitwise._core.errors import Error
from orbitwise._core.randomness import Keys
from orbitwise._core.targets import IGNORE, KINDS, Boxes, Masks, Numbers, Tags, Targets
from orbitwise._io.faults import and_more
from orbitwise._io.targets.annotations import Annotations, TargetRequest
from orbitwise._samples.sampling import balanced_sample

_SEARCHED = 4  # times the sample's size; masks must be decoded to see their classes
_MOST_NAMED = 10


def sample(listed: Annotations, rows: Rows, keys: Keys, count: int, seed: int) -> Rows:
    """A random sample, of which a quarter is drawn evenly by each item's rarest class."""
    if listed.holds is None:
        return rows[balanced_sample(keys, None, count, seed)]
    if listed.task == Masks.task:
        pool = balanced_sample(keys, None, max(_SEARCHED * count, 500), seed)
        rows, keys = rows[pool], keys[pool]
    held = list(map(set, listed.holds(rows)))
    seen = Counter(name for classes in held for name in classes)
    order = {name: i for i, name in enumerate(sorted(seen, key=lambda name: (seen[name], name)))}
    rarest = np.array([min(map(order.__getitem__, each), default=len(order)) for each in held])
    even = balanced_sample(keys, rarest, min(count, max(count // 4, len(set(rarest)))), seed)
    rest = np.delete(np.arange(len(rows)), even)
    others = rest[balanced_sample(keys[rest], None, count - len(even), seed)]
    return rows[np.sort(np.concatenate([even, others]))]


def attach(data: Dataset, listed: Annotations, asked: TargetRequest) -> Dataset:
    if KINDS[listed.task].has_places and data.form.kind != "image":
        raise Error(f"{data.source} holds signals, and {listed.task} needs images. Check --layout.")
    found = listed.read(asked)
    if failed := found.failed:
        some_left = len(failed) < len(data)
        if not (some_left and asked.settings.skip_bad):
            named = [f"{s.file} ({s.reason})" for s in islice(failed.values(), _MOST_NAMED)]
            raise Error(
                f"{data.source}: cannot use {', '.join(named)}"
                f"{and_more(len(failed) - len(named))}. "
                f"Repair or remove them{', or pass --skip-bad to go on without them' * some_left}."
            )
        data = subset(data, np.delete(np.arange(len(data)), list(failed)))
    return replace(
        data,
        targets=found.targets,
        classes=found.classes,
        total=data.total - len(failed),
        skipped=tuple(dict.fromkeys((*failed.values(), *found.skipped, *data.skipped))),
        notes=tuple(dict.fromkeys(data.notes + found.notes)),
    )


def share_classes(train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Both sets with one numbering. A class that only the test set has comes last."""
    if test.targets is None or train.targets is None or test.classes == train.classes:
        return train, test
    is_unnamed = test.classes in (("y",), tuple(map(str, range(len(test.classes)))))
    if isinstance(train.targets, Numbers) and not (
        len(test.classes) == len(train.classes)
        and (is_unnamed or len(test.classes) == 1 or set(test.classes) == set(train.classes))
    ):
        raise Error(
            f"{test.source} has the columns {', '.join(test.classes)}, and the training set "
            f"{', '.join(train.classes)}. Use the same in both."
        )
    is_by_place = isinstance(train.targets, Numbers) or is_unnamed
    if (
        is_by_place
        and len(test.classes) <= len(train.classes)
        and {*test.classes} - {*train.classes}
    ):
        test = replace(test, classes=train.classes[: len(test.classes)])
    classes = tuple(dict.fromkeys(train.classes + test.classes))
    if new := classes[len(train.classes) :]:
        note = f"only the test set has {new[0]!r}{and_more(len(new) - 1)}"
        train = replace(train, notes=(*train.notes, note))
    return _renumbered(train, classes), _renumbered(test, classes)


def _renumbered(data: Dataset, classes: tuple[str, ...]) -> Dataset:
    number = torch.tensor([classes.index(name) for name in data.classes])
    targets: Targets | None = data.targets
    if isinstance(targets, Boxes):
        parts = ((each[:, :4], number[each[:, 4:].long()]) for each in targets.values)
        targets = Boxes(tuple(torch.cat(part, 1) for part in parts))
    elif isinstance(targets, Masks):
        table = np.full(IGNORE + 1, IGNORE, np.uint8)
        table[: len(number)] = number
        targets = Masks(torch.from_numpy(table[targets.values.numpy()]))
    elif isinstance(targets, Tags | Numbers):
        wide = targets.values.new_zeros(len(data), len(classes))
        targets = type(targets)(wide.index_copy(1, number, targets.values))
    return replace(data, targets=targets, classes=classes)
