"""Masks: from stored values to class numbers, at the size of the images."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Masks
from orbitwise._io.images.planes import Size
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest

BINARY = ("background", "foreground")
_LEAST_GAP = 24  # between grey levels that were chosen to be seen


def nearest(mask: np.ndarray, size: Size) -> np.ndarray:
    """The value under the centre of each new pixel."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape[:2], size, strict=True)
    )
    return np.asarray(mask[rows[:, None], columns])


def other_size(mask: Sequence[int], image: Size) -> str:
    return f"the mask is {mask[0]}×{mask[1]}, and its image {image[0]}×{image[1]}"


def list_masks(masks: Sequence[np.ndarray], names: Sequence[str] | None, where: str) -> Annotations:
    """Masks in memory, each H×W or with an axis of one or of one-hot classes."""

    def read(asked: TargetRequest) -> Decoded:
        kept, failed = [], {}
        for place, (row, frame) in enumerate(zip(asked.rows, asked.frames, strict=True)):
            mask = _plane(masks[row], frame.size, where)
            if mask.shape == frame.size:
                kept.append(nearest(mask, asked.size))
            else:
                failed[place] = Skipped(asked.names[place], other_size(mask.shape, frame.size))
        values = np.stack(kept) if kept else np.zeros((0, *asked.size), np.uint8)
        indices, classes, notes = number_classes(values, names, asked.like, where)
        return Decoded(Masks(torch.from_numpy(indices)), classes, notes, failed=failed)

    return Annotations(task=Masks.task, read=read, holds=lambda rows: [_in(masks[r]) for r in rows])


def _in(mask: np.ndarray) -> np.ndarray:
    return distinct([mask.round() if mask.dtype.kind == "f" else mask])


def distinct(masks: Iterable[np.ndarray]) -> np.ndarray:
    """Masks are mostly runs of one value, so only the starts of runs are sorted."""
    starts = [np.zeros(0, np.int64)]
    for flat in map(np.ravel, masks):
        starts.append(np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1])))
    return np.unique(np.concatenate(starts))


def _plane(mask: np.ndarray, size: Size, where: str) -> np.ndarray:
    if mask.ndim == 3 and mask.shape[1:] == size:
        mask = np.moveaxis(mask, 0, -1)
    if mask.ndim == 3 and (mask == mask[..., :1]).all():
        mask = mask[..., 0]
    if mask.ndim == 3 and (mask.astype(bool).sum(-1) == 1).all():
        return np.asarray(mask.argmax(-1))
    if mask.ndim != 2 or mask.dtype.kind not in "biuf":
        raise Error(
            f"{where}: a mask is {mask.dtype} of shape {mask.shape}. Give one class number for "
            "each pixel, as N×H×W."
        )
    return mask


def number_classes(
    values: np.ndarray, names: Sequence[str] | None, like: Sequence[str] | None, where: str
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """Class numbers for stored values, with the classes' names and a note on what was decided."""
    notes: tuple[str, ...] = ()
    if values.dtype.kind == "f" and (values != values.round()).any():
        if not 0 <= values.min() <= values.max() <= 1:
            raise Error(f"{where}: the masks hold fractions or NaN. Give whole class numbers.")
        values, notes = values >= 0.5, ("masks from 0 to 1, cut at a half",)
    found = distinct(values)
    present = found[found >= 0].astype(np.int64).tolist()
    plain = [value for value in present if value != IGNORE]
    known = len(names or like or ())
    classes: Sequence[str]
    if IGNORE in present and plain in ([], [0]) and known <= len(BINARY):
        index, notes = {0: 0, IGNORE: 1}, ("masks of 0 and 255, read as background and foreground",)
        classes = names if names and len(names) == 2 else (BINARY[0], *(names or BINARY[1:]))
    elif _are_levels(present) and max(plain, default=0) >= known:
        index = {value: i for i, value in enumerate(present)}
        classes = names if names and len(names) == len(present) else list(map(str, present))
        notes = (f"each of {len(present)} values in the masks taken as a class",)
    else:
        index, count = {value: value for value in plain}, max(plain, default=0) + 1
        if names and count == len(names) + 1:  # the names leave out what is no object
            names = (BINARY[0], *names)
        if names and count > len(names):
            raise Error(
                f"{where}: the masks run to {count - 1}, but there are {len(names)} class names. "
                "Name every class, and mark pixels to ignore with 255."
            )
        classes = names or (
            BINARY if count <= 2 and like == BINARY else list(map(str, range(count)))
        )
    if len(classes) > IGNORE:
        raise Error(f"{where}: the masks have {len(classes):,} classes. Give at most {IGNORE}.")
    table = np.array([index.get(int(value), IGNORE) for value in found], np.uint8)
    indices = np.empty(values.shape, np.uint8)
    for mask, stored in zip(indices, values, strict=True):
        mask[:] = table[np.searchsorted(found, stored)]
    return indices, tuple(classes), notes


def _are_levels(values: Sequence[int]) -> bool:
    """Whether they are spread as 0, 128 and 255 are, and not counted up from 0."""
    return len(values) > 1 and (max(values) > IGNORE or np.diff(values).min() >= _LEAST_GAP)
