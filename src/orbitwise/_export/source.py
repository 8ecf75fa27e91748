"""Python expressions, laid out for people to read."""

from __future__ import annotations

import json
from dataclasses import dataclass

_WIDTH, _INDENT = 100, "    "


@dataclass(frozen=True)
class Name:
    """Code that is written as it stands. Never made from the user's text."""

    text: str


@dataclass(frozen=True)
class Each:
    """A list with one ``element`` for each ``k``."""

    element: Call
    ks: range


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


def lay_out(value: object, lead: str = "", depth: int = 0, room: int = _WIDTH) -> str:
    """``lead`` and the value: on one line if they fit, or else with an entry on each line."""
    margin = _INDENT * depth
    line = margin + lead + flat(value)
    if len(line) < room:
        return line
    if isinstance(value, Each):
        inside = (
            f"{lay_out(value.element, '', depth + 1)}\n{margin}{_INDENT}for k in {_range(value.ks)}"
        )
        return f"{margin}{lead}[\n{inside}\n{margin}]"
    if isinstance(value, Call) and len(value.positional) == 1 and _is_list(value.positional[0]):
        keywords = "".join(f", {key}={flat(entry)}" for key, entry in value.keywords.items())
        return (
            f"{lay_out(value.positional[0], f'{lead}{value.function}(', depth, room=0)}{keywords})"
        )
    if isinstance(value, Call):
        opening, entries, closing = f"{value.function}(", value.arguments, ")"
    elif isinstance(value, list):
        opening, entries, closing = "[", [("", entry) for entry in value], "]"
    else:
        return line
    inside = "".join(f"{lay_out(entry, key, depth + 1)},\n" for key, entry in entries)
    return f"{margin}{lead}{opening}\n{inside}{margin}{closing}"


def _range(ks: range) -> str:
    return f"range({ks.stop})" if ks.start == 0 else str(ks)


def _is_list(value: object) -> bool:
    return isinstance(value, list | Each)


def flat(value: object) -> str:
    if isinstance(value, Name):
        return value.text
    if isinstance(value, Call):
        return f"{value.function}({', '.join(key + flat(v) for key, v in value.arguments)})"
    if isinstance(value, Each):
        return f"[{flat(value.element)} for k in {_range(value.ks)}]"
    if isinstance(value, list):
        return f"[{', '.join(map(flat, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(flat, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flat(key)}: {flat(v)}" for key, v in value.items()) + "}"
    if isinstance(value, float):
        return repr(float(f"{value:.12g}"))  # 0.3, not 0.30000000000000004
    return json.dumps(value) if isinstance(value, str) else repr(value)
