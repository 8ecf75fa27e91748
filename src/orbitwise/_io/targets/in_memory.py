"""Which kind of target the labels in an array or a list are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.targets import Boxes, Classes, Keypoints, Masks, Numbers, Tags, Targets
from orbitwise._core.targets.motion import AffineMotion, affine
from orbitwise._io.labels import Labels, as_text, encode_labels
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.boxes import list_boxes, list_tables
from orbitwise._io.targets.keypoints import are_keypoints, list_keypoints
from orbitwise._io.targets.mask_values import distinct
from orbitwise._io.targets.masks import list_masks, nearest
from orbitwise._io.targets.values import list_numbers, list_tag_sets, list_tags

_COLLECTIONS = (list, tuple, set, frozenset, Mapping, np.ndarray)


def encode_targets(
    values: Any, count: int, where: str, names: Any, task: str | None
) -> Labels | Annotations:
    """By their shape and values, unless ``task`` says."""
    if isinstance(values, Targets):
        values, task = values.values, values.task
    if names is None and hasattr(values, "columns"):  # a data frame
        names = list(values.columns) if task in (Tags.task, Numbers.task) else None
    entries = _entries(values)
    task = task or _task_of(entries, where)
    if task == Classes.task:
        return encode_labels(entries, count, where, names)
    if not entries.ndim or len(entries) != count:
        given = len(entries) if entries.ndim else 1
        raise Error(f"{where}: {given} labels for {count} items. Give one label per item.")
    names = None if names is None else [as_text(n) for n in np.asarray(names, object).reshape(-1)]
    if task == Masks.task:
        return list_masks([_as_mask(entry, where) for entry in entries], names, where)
    if task == Keypoints.task:
        return list_keypoints([_as_keypoints(entry) for entry in entries], names, where)
    if task == Boxes.task:
        return list_boxes([_as_boxes(entry, where) for entry in entries], names, where)
    if entries.ndim == 1 and task == Tags.task and entries.dtype.kind not in "OUS":
        entries = entries[:, None]
    if task == Tags.task and entries.dtype.kind in "OUS":
        return list_tag_sets([_as_tags(entry, names) for entry in entries], where)
    try:
        table = entries.astype(float)
    except (TypeError, ValueError):
        table = np.zeros(())
    if table.ndim not in (1, 2) or not table.size:
        raise Error(f"{where}: --task {task} needs N or N×K numbers as labels. Give those.")
    return (list_tags if task == Tags.task else list_numbers)(
        table.reshape(count, -1), names, where
    )


def list_loaded(targets: Targets, classes: tuple[str, ...], where: str) -> Annotations:
    """The targets of a loaded ``Dataset``, whose numbering stays as it is."""
    if isinstance(targets, Boxes):
        return list_tables([each.double().numpy() for each in targets.values], classes)
    if isinstance(targets, Tags | Numbers):
        listed = list_tags if isinstance(targets, Tags) else list_numbers
        return listed(targets.values.numpy(), classes, where)
    if not isinstance(targets, Masks):
        return Annotations(targets.task, lambda asked: Decoded(_resized(targets, asked), classes))
    values = targets.values.numpy()

    def read(asked: TargetRequest) -> Decoded:
        masks = np.stack([nearest(values[row], asked.size) for row in asked.rows])
        return Decoded(Masks(torch.from_numpy(masks)), classes)

    return Annotations(Masks.task, read, lambda rows: [distinct([values[r]]) for r in rows])


def _resized(targets: Targets, asked: TargetRequest) -> Targets:
    taken = targets.take(torch.from_numpy(asked.rows))
    if not targets.has_places:
        return taken
    down, across = (torch.tensor(asked.size) / torch.tensor([f.size for f in asked.frames])).T
    return taken.moved(AffineMotion([affine(across, 0, 0, 0, down, 0)], (1, *asked.size)))


def plain(value: Any) -> Any:
    """Tensors and images as arrays, at any depth of lists and records."""
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return np.asarray(value) if hasattr(value, "getbands") else value


def _entries(values: Any) -> np.ndarray:
    """One array; of objects, if the entries differ in shape."""
    values = plain(values)
    try:
        return np.asarray(values)
    except ValueError:
        return np.fromiter(values, object, len(values))


def _task_of(entries: np.ndarray, where: str) -> str:
    if entries.dtype == object and entries.ndim:
        parts = [part for part in entries.flat if isinstance(part, _COLLECTIONS)]
        if parts:
            return _task_of_part(next((part for part in parts if len(part)), parts[0]))
        if all(isinstance(value, int | float | None) for value in entries.flat):
            return _task_of(entries.astype(float), where)
    if entries.ndim > 2:
        if are_keypoints(entries, of_objects=entries.ndim > 3):
            return Keypoints.task
        return Boxes.task if entries.shape[2:] == (5,) else Masks.task
    is_wide = entries.ndim == 2 and entries.shape[1] > 1
    if entries.dtype.kind not in "biuf":
        return Tags.task if is_wide else Classes.task
    known = entries[entries == entries]
    if entries.dtype.kind == "f" and (known != known.round()).any():
        return Numbers.task
    is_tags = is_wide and np.isin(known, (0, 1)).all() and (entries.sum(1) != 1).any()
    return Tags.task if is_tags else Classes.task


def _task_of_part(part: Any) -> str:
    if isinstance(part, Mapping):
        if "keypoints" in part and "boxes" not in part:
            return Keypoints.task
        has_boxes = "boxes" in part or not {"mask", "masks"} & part.keys()
        return Boxes.task if has_boxes else Masks.task
    first = next(iter(part), None)
    if not isinstance(first, _COLLECTIONS):
        return Tags.task
    if (array := _entries(part)).ndim > 1 and are_keypoints(array, of_objects=array.ndim > 2):
        return Keypoints.task
    return (
        Boxes.task
        if isinstance(first, Mapping) or np.asarray(first, object).shape == (5,)
        else Masks.task
    )


def _as_tags(entry: Any, names: Sequence[str] | None) -> list[str]:
    tags = entry if isinstance(entry, _COLLECTIONS) else [] if entry is None else [entry]
    named = dict(enumerate(names or ()))
    return [text for tag in tags if (text := named.get(tag) or as_text(tag))]


def _as_mask(entry: Any, where: str) -> np.ndarray:
    """A record holds a ``mask``, or as in torchvision ``masks`` and ``labels`` of its objects."""
    if not isinstance(entry, Mapping):
        return _entries(entry)
    if "mask" in entry:
        return _entries(entry["mask"])
    if not {"masks", "labels"} <= entry.keys():
        raise _strange(entry, "'mask', or 'masks' and 'labels'", where)
    mask = np.zeros(np.shape(entry["masks"])[-2:], np.int64)
    for shape, label in zip(entry["masks"], entry["labels"], strict=False):
        mask[np.asarray(shape, bool)] = label
    return mask


def _as_keypoints(entry: Any) -> np.ndarray:
    """An array, or torchvision's record with ``keypoints``."""
    entry = entry.get("keypoints") if isinstance(entry, Mapping) else entry
    return _entries([] if entry is None else entry)


def _as_boxes(entry: Any, where: str) -> np.ndarray:
    """Rows of five; torchvision's ``boxes`` and ``labels``; or COCO's records of objects."""
    objects = entry if isinstance(entry, list | np.ndarray) else []
    try:
        if isinstance(entry, Mapping):
            boxes = np.asarray(entry["boxes"], float)
            labels = entry.get("labels", np.zeros(len(boxes)))
            return boxes if boxes.shape[1:] != (4,) else np.c_[boxes, labels]
        if len(objects) and isinstance(objects[0], Mapping):
            rows = [
                [*each["bbox"], each["category_id"]] for each in objects if not each.get("iscrowd")
            ]
            boxes = np.array(rows, float).reshape(-1, 5)
            return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:4], boxes[:, 4]]
    except (KeyError, TypeError, ValueError):
        record = entry if isinstance(entry, Mapping) else objects[0]
        raise _strange(record, "K×4 'boxes' and K 'labels'", where) from None
    return _entries([] if entry is None else entry)


def _strange(record: Mapping[Any, Any], wanted: str, where: str) -> Error:
    keys = ", ".join(map(str, record))
    return Error(f"{where}: a label is a record with the keys {keys}. Give {wanted}.")
