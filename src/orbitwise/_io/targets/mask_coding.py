"""How a dataset's masks stand for classes: as numbers, colours, channels or numbered objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE
from orbitwise._io.images.planes import Size
from orbitwise._io.targets.label_maps import BACKGROUND, COLOUR, LabelMap, is_background
from orbitwise._io.targets.mask_classes import BINARY, Naming, name_values
from orbitwise._io.targets.mask_values import (
    LEAST_GAP,
    are_counted,
    as_colours,
    distinct,
    gap,
    has_rims,
    instance_base,
    merged,
    object_numbers,
    unblended,
    unblended_values,
    without_rims,
)
from orbitwise._samples.summary import Doubt, Guess


@dataclass(frozen=True)
class StoredMask:
    values: np.ndarray
    """H×W, or with an axis of channels at either end."""
    is_picture: bool = False
    """Whether it comes from an image file, whose three channels are red, green and blue."""
    is_lossy: bool = False
    palette: np.ndarray | None = None
    """The colour of each value."""
    is_exact: bool = False
    """Whether the values are known to be those of the label map."""


class MaskCoding:
    """Decided from a probe of the masks. All masks that it is given are C×H×W."""

    def __init__(
        self,
        probe: Sequence[StoredMask],
        label_map: LabelMap,
        mode: str | None,
        like: Sequence[str],
        where: str,
    ) -> None:
        self.notes: list[str] = []
        self._map, self._mode, self._like, self._where = label_map, mode, like, where
        self._is_stack = mode == "channels" or _are_stacks(probe, label_map)
        if self._is_stack:
            self._map = self._of_channels(probe)
        self._by_palette = _go_by_palette(probe, label_map)
        self._drawn: list[int] = []
        self._as_colours, self._trims_rims, self._base = False, False, 0
        values = [self.values(mask) for mask in probe]
        self._as_colours = _are_colours(values, self._map)
        values = [as_colours(each) for each in values] if self._as_colours else values
        if probe and not (self._is_stack or probe[0].is_exact):
            if self._split_instances(values):
                values = [self.values(mask) for mask in probe]
            else:
                self._unblend(values, any(mask.is_lossy for mask in probe))
                self._count_objects(values)
        self._seen = np.array(self._drawn, np.int64) if self._drawn else distinct(values)

    def values(self, mask: StoredMask) -> np.ndarray:
        """H×W whole numbers, or colours."""
        planes = _whole(mask.values, self.notes)
        if self._is_stack:
            return merged(dict(enumerate(planes > 0, 1)), planes.shape[1:])
        if self._by_palette and mask.palette is not None:
            planes = np.moveaxis(mask.palette[planes[0]], -1, 0).astype(np.int64)
        if _is_grey(planes, mask.is_lossy):
            values = as_colours(planes[0]) if self._as_colours else planes[0]
        elif len(planes) == 3 and 0 <= planes.min() <= planes.max() <= 255:
            values = COLOUR | planes[0] << 16 | planes[1] << 8 | planes[2]
        else:
            raise Error(f"the mask has {len(planes)} channels, which are no colours and no classes")
        if self._base:
            return np.where(values < self._base, values, values // self._base)
        if self._trims_rims:
            return without_rims(values)
        return unblended(values, self._drawn) if self._drawn else values

    def classes(self, stored: Sequence[np.ndarray], size: Size) -> tuple[np.ndarray, Naming]:
        """N×H×W class numbers, with their names."""
        found = distinct([*stored, self._seen])
        named = as_colours(found) if found.max(initial=0) >= COLOUR else found
        values = sorted(set(named[named >= 0].tolist()))
        if self._mode == "instances":
            naming = self._objects(values)
        else:
            mode = "distinct" if self._drawn else self._mode
            naming = name_values(values, self._map, mode, self._like, self._where)
        table = np.array([naming.numbers.get(value, IGNORE) for value in named.tolist()], np.uint8)
        masks = np.empty((len(stored), *size), np.uint8)
        for mask, own in zip(masks, stored, strict=True):
            mask[:] = table[np.searchsorted(found, own)]
        return masks, naming

    def _objects(self, values: Sequence[int]) -> Naming:
        index = {value: int(value & ~COLOUR > 0) for value in values}
        if len(values) > 2 and values[-1] == IGNORE > 2 * values[-2]:  # an outline to ignore
            del index[IGNORE]
        return Naming(BINARY, index)

    def _of_channels(self, probe: Sequence[StoredMask]) -> LabelMap:
        """Where the channels leave pixels uncovered, those are background."""
        counts, names = {len(mask.values) for mask in probe}, list(self._map.names)
        if len(counts) > 1 and self._mode is None:
            self._mode = "instances"
            self.notes.append(Guess("each channel taken as one object", "--mask-values channels"))
        count = max(counts, default=0)
        cover = [(_whole(mask.values, []) > 0).sum(0) for mask in probe]
        if any(each.max() > 1 for each in cover):
            self.notes.append("where classes overlap, the smaller lies on top")
        if len(names) == count + 1 and is_background(names[0]):
            rest: str | None = names.pop(0)
        elif names and len(names) != count:
            raise Error(f"{self._where}: {len(names)} names for {count} channels. Name each one.")
        else:
            is_whole = all(each.all() for each in cover) or any(map(is_background, names))
            rest = None if is_whole else BACKGROUND
        names = names or [str(channel + (rest is not None)) for channel in range(count)]
        values = dict(enumerate([rest, *names]))
        return LabelMap(self._map.file, tuple(filter(None, values.values())), values)

    def _split_instances(self, values: Sequence[np.ndarray]) -> bool:
        is_open = not (self._mode or self._as_colours) and max(self._map.values, default=0) <= 255
        self._base = instance_base(distinct(values)) if is_open else 0
        if self._base:
            text = f"mask values taken as {self._base} times a class, plus an object's number"
            self.notes.append(Guess(text, "--mask-values distinct"))
        return bool(self._base)

    def _unblend(self, values: Sequence[np.ndarray], is_lossy: bool) -> None:
        if self._mode not in (None, "blended"):
            return
        drawn = unblended_values(values, is_lossy=is_lossy, is_known=self._mode == "blended")
        stated = [*(self._map.colours if self._as_colours else self._map.values)]
        if drawn and stated:  # JPEG shifts a colour a little, and a rare class may be unseen
            others = [d for d in drawn if min(gap(d, each) for each in stated) >= LEAST_GAP]
            drawn = sorted({*stated, *others})
        elif drawn and not is_lossy and len(self._map.names) > distinct(values).max():
            return  # every value has a name
        self._drawn = drawn
        if drawn and self._mode is None:
            text = f"blended edges in the masks given to the nearest of {len(drawn)} classes"
            self.notes.append(Guess(text, "--mask-values distinct"))
        elif is_lossy and not drawn and len(distinct(values)) > 1:
            text = "The masks are JPEG files, which cannot keep class numbers. Save them as PNG."
            self.notes.append(Doubt(text))
        elif not (drawn or self._as_colours) and self._mode == "blended":
            self._trims_rims = True
        elif not (drawn or self._as_colours) and has_rims(values):
            text = "thin rims in the masks taken as drawn, and not as left by smooth resizing"
            self.notes.append(Guess(text, "--mask-values blended"))

    def _count_objects(self, values: Sequence[np.ndarray]) -> None:
        """Classes would not be counted from 1 in every mask, up to a number that keeps changing."""
        if self._mode or self._drawn or self._as_colours or self._map.names:
            return
        numbers = object_numbers(values)
        counts, every = [len(own) for own in numbers], distinct(numbers)
        most = max(counts, default=0)
        if self._like:
            is_numbered = tuple(self._like) == BINARY and most > 1
        elif are_counted(numbers):
            is_numbered = len(set(counts)) > 2 or most >= IGNORE
        else:  # or the count goes on through the dataset, and no number comes twice
            is_numbered = len(counts) > 3 and len(every) == sum(counts) > 2 * len(counts)
        if is_numbered:
            self._mode = "instances"
            text = "the masks number their objects, so they are read as objects against background"
            self.notes.append(Guess(text, "--mask-values numbers"))
        elif most > 1 and np.diff(every).min() == 1:
            text = "each number in the masks taken as a class, and not as one object"
            self.notes.append(Guess(text, "--mask-values instances"))


def _whole(planes: np.ndarray, notes: list[str]) -> np.ndarray:
    if planes.dtype.kind == "f" and (planes != planes.round()).any():
        notes += ["masks from 0 to 1, cut at a half"]
        planes = planes >= 0.5
    return planes.astype(np.int64)


def _is_grey(planes: np.ndarray, is_lossy: bool) -> bool:
    return len(planes) == 1 or bool((np.abs(planes - planes[0]) <= LEAST_GAP * is_lossy).all())


def _are_stacks(probe: Sequence[StoredMask], label_map: LabelMap) -> bool:
    """Whether each channel is on or off, and they are not a picture's colours."""
    stacks = [(mask, _whole(mask.values, [])) for mask in probe if len(mask.values) > 1]
    if all(_is_grey(planes, mask.is_lossy) for mask, planes in stacks):
        return False
    is_colour = all(len(p) == 3 and (mask.is_picture or label_map.colours) for mask, p in stacks)
    if is_colour:
        return not label_map.colours and max(planes.max() for _, planes in stacks) == 1
    by_channel = [plane for _, planes in stacks for plane in planes]
    return len(set(distinct(by_channel).tolist()) - {0}) == 1


def _go_by_palette(probe: Sequence[StoredMask], label_map: LabelMap) -> bool:
    """Indices are the classes, unless the label map has the colours or files differ in them."""
    shown: dict[int, set[int]] = {}
    for mask in probe:
        for index in distinct([mask.values]).tolist() if mask.palette is not None else ():
            assert mask.palette is not None
            shown.setdefault(index, set()).add(COLOUR | int.from_bytes(mask.palette[index], "big"))
    colours = set().union(*shown.values())
    if len(colours & label_map.colours.keys()) > max(1, len(colours) // 2):
        return True
    is_mixed = any(mask.palette is None and len(mask.values) == 3 for mask in probe)
    return is_mixed or any(len(own) > 1 for own in shown.values())


def _are_colours(values: Sequence[np.ndarray], label_map: LabelMap) -> bool:
    """Grey masks are too, if the label map's colours fit them no worse than its numbers."""
    if distinct(values).max(initial=0) >= COLOUR:
        return True
    if not (label_map.colours and values):
        return False
    numbers = [*label_map.values] or list(range(len(label_map.names)))
    as_numbers = sum(np.isin(each, numbers).sum() for each in values)
    return (
        sum(np.isin(as_colours(each), [*label_map.colours]).sum() for each in values) >= as_numbers
    )
