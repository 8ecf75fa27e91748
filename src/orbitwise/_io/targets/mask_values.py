"""What the values in masks look like: blends at edges, numbered objects, or overlapping layers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from orbitwise._io.targets.label_maps import COLOUR

LEAST_GAP = 24
"""Between grey levels or colours that were chosen to be told apart by eye."""
_JPEG_NOISE = 10  # levels, away from edges
_LEAST_BLENDS = 3  # fewer may be a class that is drawn as an outline
_SOLID = 0.25  # of a value's pixels lie within an area of it
_REACH = 7  # pixels across the widest blended edge
_NEARLY_ALL = 0.85
_MOST_NESTED, _MOST_COLOURS = 5, 255


def distinct(masks: Iterable[np.ndarray]) -> np.ndarray:
    """Masks are mostly runs of one value, so only the starts of runs are sorted."""
    starts = [np.zeros(0, np.int64)]
    for flat in map(np.ravel, masks):
        starts.append(np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1])))
    return np.unique(np.concatenate(starts))


def as_colours(values: np.ndarray) -> np.ndarray:
    return np.where((values >= 0) & (values < 256), values * 0x010101 | COLOUR, values)


def gap(one: int, other: int) -> int:
    """Between two grey levels, or in the channel in which two colours differ most."""
    if one < COLOUR:
        return abs(one - other)
    return max(abs((one >> shift & 255) - (other >> shift & 255)) for shift in (0, 8, 16))


def merged(layers: Mapping[int, np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """One mask of the layers' numbers. The smaller lies on top, so that a part stays in sight."""
    mask = np.zeros(shape, np.int64)
    for number in sorted(layers, key=lambda number: -np.count_nonzero(layers[number])):
        mask[layers[number]] = number
    return mask


def unblended_values(masks: Sequence[np.ndarray], *, is_lossy: bool, is_known: bool) -> list[int]:
    """The values that were drawn, if resizing or JPEG has blended them. Otherwise none.

    A drawn value fills areas. A blend lies along edges, between its neighbours' values.
    """
    found = distinct(masks).tolist()
    if len(found) < 2 + _LEAST_BLENDS and not (is_lossy or is_known):
        return []
    is_colour = max(found) >= COLOUR
    pixels, inner = Counter[int](), Counter[int]()
    for mask in masks:
        spread = _spread(_channels(mask, is_colour), 3 if is_lossy else 2)
        pixels.update(_counts(mask))
        inner.update(_counts(mask[spread <= _JPEG_NOISE * is_lossy]))
    solid = [value for value, count in inner.most_common() if count >= _SOLID * pixels[value]]
    if is_lossy:
        solid = _peaks(solid, inner, is_colour)
    elif len(found) - len(solid) < (1 if is_known else _LEAST_BLENDS):
        return []
    elif is_colour and len(solid) <= _MOST_COLOURS:
        # Along a straight edge, a sharp filter's ripple fills small areas too.
        solid = [
            value
            for value in solid
            if not any(gap(value, o) < LEAST_GAP and inner[o] > 20 * inner[value] for o in solid)
        ]
    if {*solid} <= {0, 255} and 255 - LEAST_GAP < max(found) < 256:
        return [0, 255]  # white lines that are too thin to have an inside
    if len(solid) < 2 or not (is_lossy or is_known or _are_blends(masks, solid, is_colour)):
        return []
    return sorted(solid)


def unblended(mask: np.ndarray, drawn: Sequence[int]) -> np.ndarray:
    """The nearest drawn value. Where two classes meet, a third does not appear between them."""
    from scipy import ndimage

    is_colour = max(drawn) >= COLOUR
    channels, centres = _channels(mask, is_colour), _channels(np.array(drawn), is_colour).T
    gaps = np.stack([np.abs(channels - centre[:, None, None]).sum(0) for centre in centres])
    if len(drawn) > 2:
        areas = ndimage.minimum_filter(gaps < LEAST_GAP * len(channels), (1, 2, 2))
        is_near = ndimage.maximum_filter(areas, (1, _REACH, _REACH))
        gaps[~is_near & (is_near.sum(0) > 1)] = gaps.max() + 1
    return np.asarray(np.array(drawn)[gaps.argmin(0)])


def has_rims(masks: Sequence[np.ndarray]) -> bool:
    """Whether 0 often reaches 2 through one pixel of 1, as after smooth resizing."""
    rims = jumps = 0
    for steps in (np.diff(lines) for mask in masks for lines in (mask, mask.T)):
        rims += int((steps[:, 1:] * steps[:, :-1] == 1).sum())
        jumps += int((np.abs(steps) > 1).sum())
    return rims > max(jumps / 5, 4 * len(masks))


def without_rims(mask: np.ndarray) -> np.ndarray:
    """A pixel between lower and higher values joins the higher, unless it lies in an area."""
    from scipy import ndimage

    (low,), (high,) = _range(mask[None], 3)
    in_area = ndimage.maximum_filter(_spread(mask[None], 2) == 0, 2, origin=-1)
    return np.where((low < mask) & ~in_area, high, mask)


def instance_base(found: np.ndarray) -> int:
    """1000 or 256, if the values are a class times that plus an object's number. Otherwise 0.

    Cityscapes' uncountable classes keep their own numbers; KITTI multiplies them all.
    """
    for base, most_plain in ((1000, 255), (256, 0)):
        classes, numbers = np.divmod(found[found > most_plain], base)
        if numbers.any() and 0 < classes.min() <= classes.max() < 255 and numbers.max() < base / 4:
            return base
    return 0


def object_numbers(masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The numbers in each mask that has any, if each is in one piece as an object would be.

    A few regions that lie within each other, as an organ and its tumour do, are no objects.
    """
    from scipy import ndimage

    numbers = [distinct([mask]) for mask in masks]
    # 255 far above the rest marks pixels to ignore.
    numbers = [n[(n > 0) & ((n != 255) | (len(n) > 200))] for n in numbers]
    drawn = [(mask, own) for mask, own in zip(masks, numbers, strict=True) if len(own)]
    if not drawn:
        return []
    if max(own[-1] for _, own in drawn) <= _MOST_NESTED:
        last = [(mask, mask == own[-1]) for mask, own in drawn if len(own) > 1]
        is_within = [mask[ndimage.binary_dilation(region)].all() for mask, region in last]
        if 2 * sum(is_within) > len(is_within):
            return []
    pieces = [ndimage.label(m == n, np.ones((3, 3)))[1] for m, own in drawn for n in own[:8]]
    return [own for _, own in drawn] if np.mean(np.equal(pieces, 1)) >= _NEARLY_ALL else []


def are_counted(numbers: Sequence[np.ndarray]) -> bool:
    """Whether nearly every mask counts from 1, as classes would not."""
    is_counted = [len(own) >= _NEARLY_ALL * own[-1] for own in numbers]
    return bool(is_counted) and sum(is_counted) >= _NEARLY_ALL * len(numbers)


def _channels(values: np.ndarray, is_colour: bool) -> np.ndarray:
    if not is_colour:
        return values[None]
    return np.stack([as_colours(values) >> shift & 255 for shift in (16, 8, 0)]).astype(np.int16)


def _counts(values: np.ndarray) -> dict[int, int]:
    return dict(
        zip(*(each.tolist() for each in np.unique(values, return_counts=True)), strict=True)
    )


def _range(channels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy import ndimage

    window = (1, side, side)
    return ndimage.minimum_filter(channels, window), ndimage.maximum_filter(channels, window)


def _spread(channels: np.ndarray, side: int) -> np.ndarray:
    low, high = _range(channels, side)
    return np.asarray((high - low).max(0))


def _peaks(values: Sequence[int], counts: Counter[int], is_colour: bool) -> list[int]:
    """Of values in falling order of their counts, those that are not noise round an earlier one."""
    channels, peaks = _channels(np.array(values, np.int64), is_colour).T, []
    left = np.array([counts[value] for value in values])
    least = max(4, left.sum() // 5000)
    while left.any():
        centre = channels[first := int(left.argmax())]
        is_near = np.abs(channels - centre).max(1) < LEAST_GAP * (2 if is_colour else 1)
        if left[is_near].sum() >= least:
            ends = np.select([centre < _JPEG_NOISE, centre > 255 - _JPEG_NOISE], [0, 255], centre)
            peaks.append(int.from_bytes(ends.tolist(), "big") | values[first] & COLOUR)
        left[is_near] = 0
    return peaks


def _are_blends(masks: Sequence[np.ndarray], solid: Sequence[int], is_colour: bool) -> bool:
    """Whether the other values lie between their neighbours, or ripple round a solid one."""
    centres = _channels(np.array(solid), is_colour).T
    apart = np.abs(centres[:, None] - centres).max(2)
    ripples = LEAST_GAP if (apart >= LEAST_GAP).sum() == len(solid) * (len(solid) - 1) else 0
    explained = []
    for mask in masks:
        channels, is_stray = _channels(mask, is_colour), ~np.isin(mask, solid)
        own, low, high = (each[:, is_stray] for each in (channels, *_range(channels, 3)))
        is_ripple = np.any([np.abs(own - c[:, None]).max(0) < ripples for c in centres], 0)
        explained.append(((low < own) & (own < high)).any(0) | is_ripple)
    return bool(np.concatenate(explained).mean() >= _NEARLY_ALL)
