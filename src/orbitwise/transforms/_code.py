"""Exported code as expressions, and what a family may know of the module that it is written to."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from orbitwise._core.targets import KINDS, Targets
from orbitwise.transforms._scale import TrainingScale

_WIDTH, _INDENT = 100, "    "
_BARE_CLASS = r"class \w+\((torch.nn.Module|A.ImageOnlyTransform)\)"


@dataclass(frozen=True)
class Name:
    """Code that is written as it stands. Never made from the user's text."""

    text: str


@dataclass(frozen=True)
class ForEach:
    """A list with one ``element`` for each ``k``."""

    element: Call
    ks: range

    @property
    def loop(self) -> str:
        return f"for k in {self.ks if self.ks.start else f'range({self.ks.stop})'}"


class Call:
    def __init__(self, function: str, *positional: object, **keywords: object) -> None:
        self.function, self.positional, self.keywords = function, positional, keywords

    @property
    def arguments(self) -> list[tuple[str, object]]:
        """Each value, after the text that leads it."""
        named = [(f"{key}=", value) for key, value in self.keywords.items()]
        return [*(("", value) for value in self.positional), *named]

    def but(self, **changes: object) -> Call:
        return Call(self.function, *self.positional, **(self.keywords | changes))


TORCHVISION_TO_FLOAT = (Call("v2.ToImage"), Call("v2.ToDtype", Name("torch.float32"), scale=True))


@dataclass(frozen=True)
class ModelInput:
    """What the model takes. The default statistics are ImageNet's."""

    size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    scale: TrainingScale | None = None
    """How training gets from a photo to that size, if that is known."""

    @property
    def windows(self) -> TrainingScale | None:
        """The scale, if it cuts windows."""
        return self.scale if self.scale and self.scale.crop else None


class Destination:
    """The library, and the images and targets that its code will get."""

    target: str
    is_complete: bool
    """Whether the code resizes too, and prefers the library's own classes to an exact match."""
    is_square: bool
    """Whether the images are known to be ``size`` by ``size``. If not, a crop must measure them."""

    def __init__(self, model: ModelInput, task: str | None = None, complete: bool = True) -> None:
        self.model, self.size, self.targets = model, model.size, KINDS.get(task or "", Targets)
        self.is_complete = self.is_square = complete
        self.helpers, self.differences = dict[str, None](), dict[str, None]()

    def helper(self, source: str, *positional: object, **keywords: object) -> Call:
        """A call of the class in ``source``, which the module then defines, once.

        A bare module or image transform without an ``__init__`` gets one that stores the keywords.
        """
        source = source.strip()
        if "__init__" not in source and re.match(_BARE_CLASS, source):
            source = source.replace("    def ", _initialiser(list(keywords)) + "    def ", 1)
        self.helpers[source] = None
        return Call(source.removeprefix("class ").partition("(")[0], *positional, **keywords)

    def differs(self, how: str) -> None:
        """Note where the code departs from the spec, in words that follow "Unlike the spec,"."""
        self.differences[how] = None


def _initialiser(names: list[str]) -> str:
    own = [name for name in names if name != "p"]
    return (
        f"    def __init__(self, {', '.join(names)}):\n"
        f"        super().__init__({'p=p' * (own != names)})\n"
        f"        self.{', self.'.join(own)} = {', '.join(own)}\n\n"
    )


def for_kornia(name: str, p: float = 1.0, **arguments: object) -> Call:
    """One of kornia's augmentations, with a draw for each image."""
    return Call(f"K.{name}", **arguments, same_on_batch=False, p=p)


def lay_out(value: object, lead: str = "", depth: int = 0, room: int = _WIDTH) -> str:
    """``lead`` and the value: on one line if they fit, or else with an entry on each line."""
    margin = _INDENT * depth
    line = margin + lead + flat(value)
    if len(line) < room:
        return line
    match value:
        case ForEach():
            element = lay_out(value.element, "", depth + 1)
            return f"{margin}{lead}[\n{element}\n{margin}{_INDENT}{value.loop}\n{margin}]"
        case Call(positional=[list() | ForEach() as steps]):
            keywords = "".join(f", {key}={flat(entry)}" for key, entry in value.keywords.items())
            return f"{lay_out(steps, f'{lead}{value.function}(', depth, room=0)}{keywords})"
        case Call():
            opening, entries, closing = f"{value.function}(", value.arguments, ")"
        case list():
            opening, entries, closing = "[", [("", entry) for entry in value], "]"
        case _:
            return line
    inside = "".join(f"{lay_out(entry, key, depth + 1)},\n" for key, entry in entries)
    return f"{margin}{lead}{opening}\n{inside}{margin}{closing}"


def flat(value: object) -> str:
    if isinstance(value, Name):
        return value.text
    if isinstance(value, Call):
        return f"{value.function}({', '.join(key + flat(v) for key, v in value.arguments)})"
    if isinstance(value, ForEach):
        return f"[{flat(value.element)} {value.loop}]"
    if isinstance(value, list):
        return f"[{', '.join(map(flat, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(flat, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flat(key)}: {flat(v)}" for key, v in value.items()) + "}"
    if isinstance(value, float):
        return repr(float(f"{value:.12g}"))  # 0.3, not 0.30000000000000004
    return json.dumps(value) if isinstance(value, str) else repr(value)
