"""Masks, in memory or in files: from what is stored to class numbers at the size of the images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Masks
from orbitwise._io.images.planes import Frame, Size, upright
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.label_maps import LabelMap
from orbitwise._io.targets.mask_coding import MaskCoding, StoredMask
from orbitwise._io.targets.mask_values import distinct
from orbitwise._samples.summary import Doubt

_PROBED, _PROBED_SIDE = 48, 384


Load = Callable[[Rows], Iterable[tuple[int, str | None, StoredMask | Error]]]
"""For each row, in any order: its place among those, its file if it has one, and its mask."""


def nearest(mask: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The value under the centre of each new pixel, along the last two axes."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape[-2:], size, strict=True)
    )
    return np.asarray(mask[..., rows[:, None], columns])


def doubts_about(masks: np.ndarray, classes: Sequence[str]) -> tuple[str, ...]:
    held = [set(distinct([mask]).tolist()) - {IGNORE} for mask in masks]
    if not held or max(map(len, held)) > 1:
        return ()
    every = set().union(*held)
    which = f"The class {classes[min(every)]!r}" if len(every) == 1 else "One class or none"
    return (
        Doubt(
            f"{which} fills every mask, so the masks show nothing. They may be misread; "
            "inspect --report draws them."
        ),
    )


def list_masks(masks: Sequence[np.ndarray], names: Sequence[str] | None, where: str) -> Annotations:
    def load(rows: Rows) -> Iterator[tuple[int, None, StoredMask]]:
        return ((place, None, StoredMask(masks[row])) for place, row in enumerate(rows))

    label_map = LabelMap("the list of classes", tuple(names or ()))
    return MaskSet(len(masks), load, label_map, where).annotations(np.arange(len(masks)))


class MaskSet:
    """All masks of a dataset. A fixed few decide how every sample and split of them is read."""

    def __init__(self, count: int, load: Load, label_map: LabelMap, where: str) -> None:
        self._load, self._label_map, self._where = load, label_map, where
        self._probed = np.unique(np.linspace(0, count - 1, _PROBED).round().astype(np.int64))
        self._coding: MaskCoding | None = None

    def annotations(self, rows: Rows) -> Annotations:
        return Annotations(
            Masks.task,
            lambda asked: self._read(replace(asked, rows=rows[asked.rows])),
            lambda asked: self._holds(rows[asked]),
        )

    def _holds(self, rows: Rows) -> list[Iterable[int]]:
        held: list[Iterable[int]] = [()] * len(rows)
        for place, _, mask in self._load(rows):
            if isinstance(mask, StoredMask) and _is_sound(values := mask.values):
                if values.ndim == 3:  # any one number for each colour or set of channels will do
                    planes = nearest(_planes(values, (0, 0)), (_PROBED_SIDE // 4,) * 2)
                    values = np.tensordot(np.arange(1, len(planes) + 1) ** 3, planes, 1)
                held[place] = distinct([values.round() if values.dtype.kind == "f" else values])
        return held

    def _read(self, asked: TargetRequest) -> Decoded:
        coding = self._coding = self._coding or self._decide(asked)
        kept, failed = {}, {}
        for place, file, mask in self._load(asked.rows):
            try:
                if isinstance(mask, Error):
                    raise mask
                planes = _fitted(
                    _planes(mask.values, asked.frames[place].size), asked.frames[place]
                )
                values = coding.values(replace(mask, values=nearest(planes, asked.size)))
                kept[place] = values.astype(np.min_scalar_type(-values.max() - 1))
            except Error as fault:
                failed[place] = Skipped(file or asked.names[place], str(fault))
        masks, naming = coding.classes([kept[place] for place in sorted(kept)], asked.size)
        notes = (*coding.notes, *naming.notes, *doubts_about(masks, naming.classes))
        failed = dict(sorted(failed.items()))
        return Decoded(Masks(torch.from_numpy(masks)), naming.classes, notes, failed=failed)

    def _decide(self, asked: TargetRequest) -> MaskCoding:
        probe = []
        for _, _, mask in self._load(self._probed):
            if isinstance(mask, StoredMask) and _is_sound(mask.values):
                planes = _planes(mask.values, asked.frames[0].size)
                small = nearest(planes, np.minimum(planes.shape[1:], _PROBED_SIDE).tolist())
                probe.append(replace(mask, values=small))
        mode, like = asked.settings.mask_values, asked.like or ()
        return MaskCoding(probe, self._label_map, mode, like, self._where)


def _is_sound(mask: np.ndarray) -> bool:
    if mask.ndim not in (2, 3) or mask.dtype.kind not in "biuf" or not mask.size:
        return False
    is_whole = mask.dtype.kind != "f" or (np.isfinite(mask) & (mask == mask.round())).all()
    return bool(is_whole or 0 <= mask.min() <= mask.max() <= 1)


def _planes(mask: np.ndarray, size: Size) -> np.ndarray:
    """With its channels first. Where the image's size does not tell, they are the shorter axis."""
    if not _is_sound(mask):
        raise Error(
            f"the mask is {mask.dtype} of shape {mask.shape}, and not H×W whole class numbers or "
            "a channel from 0 to 1 for each class"
        )
    if mask.ndim == 2 or mask.shape[1:] == size:
        return mask.reshape(-1, *mask.shape[-2:])
    is_last = mask.shape[:2] == size or mask.shape[2] <= mask.shape[0]
    return np.moveaxis(mask, -1, 0) if is_last else mask


def _fitted(planes: np.ndarray, frame: Frame) -> np.ndarray:
    if planes.shape[1:] != frame.size and frame.orientation > 4:
        planes = upright(planes, frame.orientation)  # it was drawn on the image as stored
    if (size := planes.shape[1:]) != frame.size:
        raise Error(
            f"the mask is {size[0]}×{size[1]}, and its image {frame.size[0]}×{frame.size[1]}"
        )
    return planes
