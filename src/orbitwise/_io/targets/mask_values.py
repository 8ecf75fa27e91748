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
_MOST_NESTED = 5


def distinct(masks: Iterable[np.ndarray]) -> np.ndarray:
    """Masks are mostly runs of one value, so only the starts of runs are sorted."""
    starts = [np.zeros(0, np.int64)]
    for flat in map(np.ravel, masks):
        starts.append(np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1])))
    return np.unique(np.concatenate(starts))


def as_colours(values: np.ndarray) -> np.ndarray:
    return np.where((values >= 0) & (values < 256), values * 0x010101 | COLOUR, values)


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


def object_counts(masks: Sequence[np.ndarray]) -> list[int]:
    """How many objects each mask has, if they are numbered from 1 and each is in one piece.

    A few regions that lie within each other, as an organ and its tumour do, are no objects.
    """
    from scipy import ndimage

    numbers = [distinct([mask]) for mask in masks]
    # 255 far above the rest marks pixels to ignore.
    numbers = [n[(n > 0) & ((n != 255) | (len(n) > 200))] for n in numbers]
    drawn = [(mask, own) for mask, own in zip(masks, numbers, strict=True) if len(own)]
    is_counted = [len(own) >= _NEARLY_ALL * own[-1] for _, own in drawn]
    if not drawn or np.mean(is_counted) < _NEARLY_ALL:
        return []
    if max(own[-1] for _, own in drawn) <= _MOST_NESTED:
        last = [(mask, mask == own[-1]) for mask, own in drawn if len(own) > 1]
        is_within = [mask[ndimage.binary_dilation(region)].all() for mask, region in last]
        if 2 * sum(is_within) > len(is_within):
            return []
    pieces: list[int] = []
    for mask, own in (each for each, counted in zip(drawn, is_counted, strict=True) if counted):
        places = ndimage.find_objects(mask.clip(0), int(own[-1]))
        pieces += [ndimage.label(mask[places[n - 1]] == n, np.ones((3, 3)))[1] for n in own[:20]]
    return [len(own) for _, own in drawn] if np.mean(np.equal(pieces, 1)) >= _NEARLY_ALL else []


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
        gaps = (np.abs(own - centre[:, None]).max(0) for centre in centres)
        is_ripple = np.any([gap < ripples for gap in gaps], 0)
        explained.append(((low < own) & (own < high)).any(0) | is_ripple)
    return bool(np.concatenate(explained).mean() >= _NEARLY_ALL)
