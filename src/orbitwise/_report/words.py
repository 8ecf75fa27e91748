"""Steps in plain words, such as "turns of up to 15°, on half the images"."""

from collections.abc import Sequence

from orbitwise._core.errors import Error
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation
from orbitwise._report.parts import listed
from orbitwise.transforms._family import per_cent
from orbitwise.transforms._grammar import names_a_policy, parse
from orbitwise.transforms._products import always, leaves
from orbitwise.transforms._steps import step_of


def in_words(spec: str | Transformation, classes: Sequence[str] = (), kind: str = "image") -> str:
    """A step or a whole policy, as one phrase. ``classes`` names what a relabelling changes.

    The user's own code, and a policy file, keep their names.

    >>> in_words("hflip+rotate:15:p=0.5")
    'left-right flips + turns of up to 15°, on half the images'
    """
    return " + ".join(_phrase(step, classes, kind) for step in steps_in(spec)) or str(spec)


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
    if (step := step_of(transformation)) is None:
        return transformation.spec
    words = step.family.words
    parts = [words if isinstance(words, str) else words(always(transformation))]
    if relabelling := transformation._relabelling:
        parts.append(relabelling_in_words(relabelling, classes))
    if step.chance < 1:
        share = "half" if step.chance == 0.5 else f"{per_cent(step.chance)} of"
        parts.append(f"on {share} the {kind}s")
    return ", ".join(parts)
