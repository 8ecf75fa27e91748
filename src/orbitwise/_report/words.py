"""Steps in plain words, such as "turns of up to 15°, on half the images"."""

from collections.abc import Callable, Sequence
from typing import Any

from orbitwise._core.errors import Error
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation
from orbitwise._report.parts import counted, listed
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._policy_file import names_a_policy
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of


def in_words(spec: str | Transformation, classes: Sequence[str] = (), kind: str = "image") -> str:
    """A step or a whole policy, as one phrase. ``classes`` names what a relabelling changes.

    >>> in_words("hflip+rotate:15:p=0.5")
    'left-right flips + turns of up to 15°, on half the images'
    """
    return " + ".join(each_in_words(spec, classes, kind))


def each_in_words(
    spec: str | Transformation, classes: Sequence[str] = (), kind: str = "image"
) -> list[str]:
    """A phrase for each step. The user's own code, and a policy file, keep their names."""
    steps = steps_in(spec)
    return [_phrase(step, classes, kind) for step in steps] if steps else [str(spec)]


def steps_in(spec: str | Transformation) -> list[Transformation]:
    """Empty for a name that is not a spec. Showing a result never opens a file that it names."""
    if names_a_policy(spec):
        return []
    try:
        return leaves(parse(spec))
    except Error:
        return []


def relabelling_in_words(relabelling: Relabelling, classes: Sequence[str] = ()) -> str:
    """Such as "with left and right swapped"."""

    def name(index: int, noun: str) -> str:
        return classes[index] if index < len(classes) else f"{noun} {index}"

    changes = []
    if relabelling.swaps:
        pairs = [f"{name(a, 'label')} ↔ {name(b, 'label')}" for a, b in relabelling.swaps]
        changes.append(f"{listed(pairs, most=3)} swapped")
    if relabelling.negates is None:
        changes.append("the target's sign changed")
    elif relabelling.negates:
        columns = [name(column, "column") for column in relabelling.negates]
        changes.append(f"the sign of {listed(columns, most=3)} changed")
    return f"with {listed(changes)}"


def _phrase(transformation: Transformation, classes: Sequence[str], kind: str) -> str:
    step = step_of(transformation)
    if step is None or step.name not in PHRASES:
        return transformation.spec
    phrase = PHRASES[step.name]
    parts = [phrase if isinstance(phrase, str) else phrase(step.actual_strength, step.options)]
    if relabelling := getattr(transformation, "_relabelling", None):
        parts.append(relabelling_in_words(relabelling, classes))
    if (chance := float(step.options.get("p", 1))) < 1:
        parts.append(f"on {'half' if chance == 0.5 else _share(chance) + ' of'} the {kind}s")
    return ", ".join(parts)


def _share(share: float) -> str:
    return f"{100 * share:.3g}%"


def _length(strength: float, unit: str, whole: str) -> str:
    return counted(int(strength), unit) if strength >= 1 else f"{_share(strength)} of the {whole}"


def _turns(degrees: float, options: Any) -> str:
    reach = "by any angle" if degrees >= 180 else f"of up to {degrees:.3g}°"
    return f"turns {reach}" + (f" in steps of {options['step']:g}°" if "step" in options else "")


def _shifts(reach: float | None, options: Any) -> str:
    return "cyclic shifts of " + (
        "any length" if reach is None else f"up to {_length(reach, 'step', 'length')}"
    )


def _blur(deviation: float, options: Any) -> str:
    if options.get("unit") == "side":
        return f"blur of up to {_share(deviation)} of the side"
    return f"blur of up to {deviation:.3g} {'pixel' if deviation == 1 else 'pixels'}"


PHRASES: dict[str, str | Callable[[Any, Any], str]] = {
    "none": "no augmentation",
    "views": "other views of the same item",
    "shift": _shifts,
    "reverse": "reversals in time",
    "negate": "changes of sign",
    "hflip": "left-right flips",
    "vflip": "up-down flips",
    "rot180": "half turns",
    "rot90": "quarter turns",
    "d4": "flips and quarter turns",
    "rotate": _turns,
    "crop": lambda reach, _: f"shifts of up to {_length(reach, 'pixel', 'side')}",
    "resized-crop": lambda least, _: f"crops that keep at least {_share(least)} of the area",
    "scale": lambda zoom, _: f"zooms in or out by up to {_share(zoom)}",
    "shear": lambda degrees, _: f"slants of up to {degrees:.3g}°",
    "cutout": lambda area, _: f"grey patches over {_share(area)} of the area",
    "jitter": lambda change, options: (
        f"{options.get('only', 'brightness, contrast and saturation')} ±{_share(change)}"
    ),
    "gamma": lambda change, _: f"lighter or darker midtones (gamma ±{_share(change)})",
    "blur": _blur,
    "noise": lambda deviation, _: f"random noise (σ = {deviation:.3g})",
    "invert": "light and dark swapped",
    "hue": lambda turn, _: f"hue shifts of up to {360 * turn:.3g}°",
    "channels": "shuffled colour channels",
    "grey": "greyscale",
    "trivialaugment": "TrivialAugment",
    "randaugment": lambda magnitude, _: f"RandAugment at magnitude {magnitude:g}",
}
"""For each family: a phrase, or a function of the step's strength and options."""
