"""What the formats have in common: for each image, the shapes that were drawn on it."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._io.faults import reason
from orbitwise._io.images.planes import Size

SHARES = (1.0, 1.0)
"""The size of an image whose coordinates run from 0 to 1."""
_SIDES_OF_AN_ELLIPSE = 120
_FARTHEST = 1e9
_ROUNDING = 0.01  # of a shape's extent


class Shape(NamedTuple):
    """In coordinates in which pixel i spans i to i + 1."""

    label: str
    box: Sequence[float] | None
    """x1, y1, x2, y2. Without one, it is the box round ``pixels``."""
    outlines: Sequence[np.ndarray] = ()
    """Polygons, each K×2."""
    pixels: Callable[[Size], np.ndarray] | None = None
    """Its mask on an image of that size. It raises if it was drawn for another."""
    is_region: bool = False
    """Whether it says more than a box does, upright or turned."""
    is_ignored: bool = False
    """A crowd, or a part that was marked as not to be learned from."""
    layer: float = 0
    """Higher layers lie on top."""
    group: int | None = None
    """Shapes of one class and group are the parts of one object."""
    points: np.ndarray | None = None
    """K×3 keypoints: x, y and a visibility, which is 0 for a point that is not labelled."""


class Skeleton(NamedTuple):
    """The keypoints that a dataset's objects have."""

    names: tuple[str, ...]
    flips_in: str | None = None
    """The file that should say which points a flip swaps, if the format has such a list."""
    flip_idx: Sequence[int] | None = None


@dataclass(slots=True)
class Drawing:
    """One image's shapes. They are parsed once, and only if the image is in the sample."""

    file: str
    """What a message calls it."""
    image: str | None
    """None if the image is missing."""
    labels: Collection[str] = ()
    parse: Callable[[], Iterable[Shape]] = tuple
    size: tuple[float, float] = (0, 0)
    """The height and width that the coordinates refer to; zeros if the file does not say."""
    role: str | None = None
    is_upright: bool = False
    """Whether it is known to be drawn on the image as a viewer shows it, whatever ``size`` says."""
    _shapes: list[Shape] | None = None

    @property
    def shapes(self) -> list[Shape]:
        if self._shapes is None:
            try:
                with np.errstate(all="ignore"):  # what is no number is refused further on
                    self._shapes = list(self.parse())
            except KeyError as fault:
                raise Error(f"a shape lacks its {reason(fault)}") from None
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as fault:
                raise Error(reason(fault)) from None
        return self._shapes


def polygons(label: str, outlines: Iterable[Any], **fields: Any) -> Shape:
    """Each outline is a list of points, or of x and y in turn."""
    arrays = [np.array(outline, float).reshape(-1, 2) for outline in outlines]
    if not (np.abs(points := np.concatenate(arrays)) < _FARTHEST).all():
        raise ValueError("a point of an outline is no number, or far too large")
    return Shape(label, [*points.min(0).tolist(), *points.max(0).tolist()], arrays, **fields)


def rectangle(
    box: Sequence[float], degrees: float = 0, about: Sequence[float] | None = None
) -> np.ndarray:
    """The corners, turned clockwise about a point or else about the centre."""
    x1, y1, x2, y2 = box
    corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)
    return _turned(corners, degrees, corners.mean(0) if about is None else np.array(about))


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, _SIDES_OF_AN_ELLIPSE, endpoint=False)
    points = np.c_[np.cos(angles), np.sin(angles)] * radii + centre
    return _turned(points, degrees, np.array(centre))


def _turned(points: np.ndarray, degrees: float, about: np.ndarray) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.asarray((points - about) @ [[cos, sin], [-sin, cos]] + about)


def is_box(outlines: Sequence[np.ndarray]) -> bool:
    """Whether it is one rectangle. In shares of the sides, a turned one is a parallelogram."""
    if len(outlines) != 1 or len(corners := outlines[0]) not in (4, 5):
        return False
    gaps = [corners[0] + corners[2] - corners[1] - corners[3], *(corners[4:] - corners[0])]
    return bool(np.abs(gaps).max() <= _ROUNDING * np.ptp(corners, axis=0).max())


def from_runs(lengths: Sequence[int], count: int) -> np.ndarray:
    """``count`` flags, from the lengths of runs that are off and on in turn."""
    if min(lengths, default=0) < 0 or sum(lengths) > count:
        raise Error(f"the run lengths of a mask do not fit its {count:,} pixels")
    is_on = np.r_[np.arange(len(lengths)) % 2 == 1, False]
    return np.repeat(is_on, [*lengths, count - sum(lengths)])


def require_size(mask: Sequence[float], image: Sequence[float]) -> None:
    if tuple(mask) != tuple(image):
        raise Error(
            f"a mask is for {mask[0]:g}×{mask[1]:g} pixels, "
            f"and its image has {image[0]:g}×{image[1]:g}"
        )


def pasted(patch: np.ndarray, left: int, top: int, size: Size) -> np.ndarray:
    """A mask that is stored as the part within its box."""
    mask, patch = np.zeros(size, bool), patch[max(-top, 0) :, max(-left, 0) :]
    part = mask[max(top, 0) :, max(left, 0) :][: len(patch), : patch.shape[1]]
    part[:] = patch[: len(part), : part.shape[1]]
    return mask


def fill(mask: np.ndarray, outline: np.ndarray, value: int) -> None:
    """Set the pixels whose centres lie inside the outline, by the even-odd rule."""
    (left, top), (right, bottom) = np.clip(
        np.ceil([outline.min(0) - 0.5, outline.max(0) - 0.5]), 0, mask.shape[::-1]
    ).astype(int)
    start, end = outline, np.roll(outline, -1, 0)
    centres = np.arange(top, bottom)[:, None] + 0.5
    rows, edges = np.nonzero((start[:, 1] <= centres) != (end[:, 1] <= centres))
    (x, y), (across, down) = start[edges].T, (end - start)[edges].T
    columns = np.ceil(x + (centres[rows, 0] - y) * across / down - 0.5).clip(left, right)
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.add.at(crossings, (rows, columns.astype(int) - left), 1)
    mask[top:bottom, left:right][crossings.cumsum(1, np.uint8)[:, :-1] % 2 == 1] = value
