"""Keypoints: checked against their images, and brought to the size of those."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.targets import Keypoints, Relabelling
from orbitwise._core.targets.mirror_pairs import mirror_pairs
from orbitwise._io.faults import and_more
from orbitwise._io.images.planes import Frame
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._samples.summary import Doubt


def are_keypoints(array: np.ndarray, *, of_objects: bool) -> bool:
    """K×2 or K×3 for an image. Several objects' points have the shape of a mask in channels or
    colours, so they must have many values, and end in COCO's visibilities if they have three."""
    if array.dtype.kind not in "iuf" or array.shape[-1] not in (2, 3):
        return False
    if not of_objects:
        return True
    marks, some = array[..., 2:], array[..., :2].flat[:10_000]
    has_marks = not marks.size or (np.isin(marks, (0, 1, 2)).all() and marks.any())
    return bool(has_marks and len(np.unique(some[some > 2])) > 2)


def list_keypoints(
    entries: Sequence[np.ndarray], names: Sequence[str] | None, where: str
) -> Annotations:
    """Each item's K×2, K×3 or M×K×3 points in memory. NaN is a point that is not known."""
    first = next((entry for entry in entries if entry.size), np.zeros((1, 3)))
    count, rows = first.shape[-2:][0] if first.ndim else 0, []
    for row, given in enumerate(entries):
        is_fit = given.ndim in (2, 3) and given.shape[-2:] in ((count, 2), (count, 3))
        if given.size and not (is_fit and given.dtype.kind in "iuf"):
            raise Error(
                f"{where}: the keypoints of item {row} have shape {given.shape}. Give the same K "
                "points for every object, as K×2 or K×3: x and y in pixels, and a visibility."
            )
        points = given.reshape(-1, count, given.shape[-1] if given.size else 3).astype(float)
        points = np.dstack((points, np.full(points.shape[:2], 2)))[..., :3]
        is_known = np.isfinite(points).all(2) & (points[..., 2] > 0)
        rows.append(np.where(is_known[..., None], points, 0)[is_known.any(1)])
    places = np.concatenate(rows)[..., :2]
    if places.size and np.abs(places).max() <= 1:
        raise Error(f"{where}: every keypoint lies within one pixel. Give pixels, not shares.")
    if names and len(names) != count:
        names = None  # they are the names of the objects' classes
    points_named = tuple(names or map(str, range(count)))

    def read(asked: TargetRequest) -> Decoded:
        return placed_keypoints(asked, lambda row, _: (rows[row], ()), points_named)

    return Annotations(Keypoints.task, read)


def placed_keypoints(
    asked: TargetRequest,
    place: Callable[[int, Frame], tuple[np.ndarray, Sequence[str]]],
    names: tuple[str, ...],
) -> Decoded:
    """``place`` gives a row's M×K×3 points in the pixels of its upright image, and the classes of
    those objects if they have any. It raises if they cannot be placed."""
    (placed, failed), found, labels, outside = asked.each(place), [], [], 0
    for at, (given, classes) in placed.items():
        points = np.array(given, float).reshape(-1, len(names), 3)
        sides = np.array(asked.frames[at].size[::-1])
        is_out = ((points[..., :2] < 0) | (points[..., :2] > sides)).any(2)
        outside += int((points[is_out, 2] > 0).sum())
        points[is_out] = 0
        points[..., :2] *= np.array(asked.size[::-1]) / sides
        found.append(torch.from_numpy(points).float())
        labels.append(tuple(classes))
    notes = (f"{outside:,} keypoints left out, which lie outside their images",) if outside else ()
    targets = Keypoints(tuple(found), tuple(labels) if any(labels) else ())
    return Decoded(targets, names, notes, failed=failed)


def with_flip_idx_checked(found: Decoded, stated: Sequence[int] | None, where: str) -> Decoded:
    """With a warning if the file's own list is missing, or is not what the points' places show."""
    points = np.concatenate(found.targets.values) if found.targets.values else np.zeros((0, 1, 3))
    if not (pairs := mirror_pairs(points, left_right=True)):
        return found
    order = Relabelling(pairs).order(len(found.classes))
    if stated is None:
        fault = "has no flip_idx, which a flip needs"
    elif len(stated) != len(order):
        fault = f"has a flip_idx of {len(stated)} points, and the objects have {len(order)}"
    elif wrong := [found.classes[at] for at in np.flatnonzero(np.array(stated) != order)]:
        fault = f"has a flip_idx that looks wrong at the point {wrong[0]}{and_more(len(wrong) - 1)}"
    else:
        return found
    doubt = Doubt(f"{where} {fault}. The points' places give flip_idx: {order}")
    return replace(found, notes=(*found.notes, doubt))
