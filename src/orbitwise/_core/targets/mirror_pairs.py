"""The keypoints that a mirroring swaps, such as the left and the right eye, from their places.

Points are complex numbers here, so that a turn is a product and a mirroring a conjugate.
"""

import numpy as np

_FEWEST_OBJECTS, _MOST_OBJECTS = 5, 2000
_ALIGNMENTS, _AXES = 10, 180
_MOST_ASYMMETRY = 0.2**2  # mean squared distance to the mirror image, where the shape's is 1
_NOISE = 0.05**2


def mirror_pairs(objects: np.ndarray, *, left_right: bool) -> tuple[tuple[int, int], ...]:
    """Of M×K×3 objects; none if their mean shape has no axis of symmetry, or lies along it.

    The objects are turned onto their mean shape (Gower, 1975), which is mirrored about each axis
    in turn and matched with itself. Where several axes fit, as a rectangle's do, the one wins that
    suits the flip and the way in which the objects stand in their images.
    """
    from scipy.optimize import linear_sum_assignment

    shapes, seen = _normalised(objects)
    if len(shapes) < _FEWEST_OBJECTS:
        return ()
    known = np.flatnonzero(seen.any(0))
    shapes, seen = shapes[:, known], seen[:, known]
    mean, standing = _mean_shape(shapes, seen), shapes.sum(0) / seen.sum(0)
    flipped, points = standing.conj() * (-1 if left_right else 1), np.arange(len(known))
    asymmetry: dict[tuple[int, ...], float] = {}
    for turn in np.exp(2j * np.pi * np.arange(_AXES) / _AXES):
        costs = np.abs(mean[:, None] - turn * mean.conj()) ** 2
        order = linear_sum_assignment(costs)[1]
        order = np.where(order[order] == points, order, points)  # only pairs undo themselves
        found = costs[points, order].mean()
        asymmetry[tuple(order)] = min(found, asymmetry.get(tuple(order), np.inf))
    least = min(asymmetry.values())
    if least > _MOST_ASYMMETRY:
        return ()

    def misfit(order: tuple[int, ...]) -> float:
        # Objects that point every way have a small mean by chance, which must not decide.
        upright = np.mean(np.abs(standing - flipped[list(order)]) ** 2)
        return float(asymmetry[order] + (upright if upright > 20 / len(shapes) else 0))

    best = min(
        (order for order, found in asymmetry.items() if found <= 2 * least + _NOISE), key=misfit
    )
    return tuple((int(known[a]), int(known[b])) for a, b in enumerate(best) if a < b)


def _normalised(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The objects that show most of their points, centred and of size 1; and which points show."""
    seen = objects[..., 2] > 0
    most = np.flatnonzero(seen.sum(1) >= max(2, 0.75 * seen.sum(1).max(initial=0)))[:_MOST_OBJECTS]
    shapes, seen = (objects[most, :, 0] + 1j * objects[most, :, 1]).astype(complex), seen[most]
    shapes = seen * (shapes - shapes.mean(1, where=seen, keepdims=True))
    sizes = np.sqrt((np.abs(shapes) ** 2).mean(1, where=seen))
    return shapes[sizes > 0] / sizes[sizes > 0, None], seen[sizes > 0]


def _mean_shape(shapes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    mean = shapes[seen.sum(1).argmax()]
    for _ in range(_ALIGNMENTS):
        turns = np.exp(1j * np.angle(shapes.conj() @ mean))
        mean = (shapes * turns[:, None]).sum(0) / seen.sum(0)
        mean = (mean - mean.mean()) / max(mean.std(), 1e-12)
    return mean
