"""From the values or colours that masks hold to classes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE
from orbitwise._io.faults import and_more
from orbitwise._io.targets.label_maps import (
    BACKGROUND,
    COLOUR,
    LabelMap,
    is_background,
    voc_label_map,
)
from orbitwise._io.targets.mask_values import LEAST_GAP
from orbitwise._samples.summary import Doubt, Guess

BINARY = (BACKGROUND, "foreground")
VOC_OUTLINE = COLOUR | 0xE0E0C0
_NUMBERS, _DISTINCT = "--mask-values numbers", "--mask-values distinct"


class Naming(NamedTuple):
    classes: tuple[str, ...]
    numbers: Mapping[int, int]
    """The class number of each value. Other values are ignored."""
    notes: tuple[str, ...] = ()


def name_values(
    found: Sequence[int], label_map: LabelMap, mode: str | None, like: Sequence[str], where: str
) -> Naming:
    """``found`` ascends. ``like`` holds the training set's classes, when this is its test set."""
    if label_map.is_voc and not (label_map.names or mode) and (voc := _as_voc(found)):
        return voc
    if found and found[-1] >= COLOUR:
        naming = _by_colour(found, label_map)
    elif label_map.values:
        naming = _by_map(found, label_map.values, label_map)
    else:
        naming = _by_number(found, label_map.names, mode, like, where)
    if len(naming.classes) > IGNORE:
        raise Error(
            f"{where}: the masks have {len(naming.classes):,} values or colours, and at most "
            f"{IGNORE} can be classes. If they number objects, pass --mask-values instances; if "
            "they were smoothed or compressed, --mask-values blended."
        )
    return naming


def _as_voc(found: Sequence[int]) -> Naming | None:
    """None if the masks hold anything that VOC's would not, or only 0 and 255."""
    voc, drawn = voc_label_map(), set(found) - {0, IGNORE, VOC_OUTLINE}
    for table in (voc.values, voc.colours):
        if drawn and drawn <= table.keys():
            note = Guess("with no label map, the classes taken to be VOC's", _DISTINCT)
            return _by_map(found, table, voc)._replace(notes=(note,))
    return None


def _by_map(found: Sequence[int], table: Mapping[int, str | None], label_map: LabelMap) -> Naming:
    """The map decides, for white and 255 too. Black that it leaves out is background."""
    black, names = max(found, default=0) & COLOUR, label_map.names
    if black in found and black not in table:
        background = next(filter(is_background, names), BACKGROUND)
        table, names = {**table, black: background}, (*[background][background in names :], *names)
    usual = (IGNORE, COLOUR | 0xFFFFFF, VOC_OUTLINE)
    unknown = [_spelled(value) for value in found if value not in table and value not in usual]
    notes = [
        Doubt(
            f"The masks hold {value}{and_more(len(unknown) - 1)}, which {label_map.file} does not "
            "name. Those pixels are ignored; add their classes to it."
        )
        for value in unknown[:1]
    ]
    number = {name: place for place, name in enumerate(names)}
    index = {value: number[name] for value, name in table.items() if name is not None}
    return Naming(names, index, tuple(notes))


def _by_colour(found: Sequence[int], label_map: LabelMap) -> Naming:
    if label_map.colours:
        return _by_map(found, label_map.colours, label_map)
    colours = [colour for colour in found if colour != VOC_OUTLINE]
    classes = tuple(BACKGROUND if colour == COLOUR else _spelled(colour) for colour in colours)
    note = Guess("each colour in the masks taken as a class", "--mask-values channels")
    return Naming(classes, {colour: place for place, colour in enumerate(colours)}, (note,))


def _by_number(
    found: Sequence[int], names: Sequence[str], mode: str | None, like: Sequence[str], where: str
) -> Naming:
    plain, known = [value for value in found if value != IGNORE], len(names or like)
    is_binary = IGNORE in found and plain in ([], [0]) and known <= len(BINARY)
    if is_binary and mode != "numbers":
        classes = names if len(names) == 2 else (BACKGROUND, *(names or BINARY[1:]))
        note = Guess("masks of 0 and 255 read as background and foreground", _NUMBERS)
        return Naming(tuple(classes), {0: 0, IGNORE: 1}, () if mode or names else (note,))
    are_levels = len(found) > 1 and (found[-1] > IGNORE or np.diff(found).min() >= LEAST_GAP)
    if mode == "distinct" or (mode is None and are_levels and max(plain) >= known):
        classes = names if len(names) == len(found) else list(map(str, found))
        note = Guess(f"each of {len(found)} values in the masks taken as a class", _NUMBERS)
        index = {value: place for place, value in enumerate(found)}
        return Naming(tuple(classes), index, () if mode else (note,))
    count, notes = max(plain, default=0) + 1, []
    if names and count == len(names) + 1 and not is_background(names[0]):
        names = (BACKGROUND, *names)
        notes.append("the classes' names are counted from 1, and 0 is background")
    if count > (len(names) or IGNORE):
        raise Error(
            f"{where}: the masks run to {count - 1}, but there are {len(names) or IGNORE} class "
            f"names. Name every class, and mark pixels to ignore with 255; or pass {_DISTINCT}."
        )
    unnamed = BINARY if count <= 2 and tuple(like) == BINARY else map(str, range(count))
    return Naming(tuple(names or unnamed), {value: value for value in plain}, tuple(notes))


def _spelled(value: int) -> str:
    return f"#{value ^ COLOUR:06x}" if value >= COLOUR else str(value)
