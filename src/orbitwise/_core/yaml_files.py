"""Loading YAML that a user wrote, with a bound on what its aliases may expand to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from orbitwise._core.errors import Error

_MOST_REPEATED = 100_000  # characters that aliases may add to a file
_DEEPEST = 100
_LONGEST_CAUSE = 160


@dataclass
class _Expansion:
    """What a value would amount to, with each alias in it written out."""

    anchor: str | None
    characters: int
    depth: int = 0


def load_yaml(content: str | bytes, where: object, *, as_text: bool = False) -> Any:
    """Plain lists, mappings and scalars. No tag makes an object or runs code.

    With ``as_text`` every scalar stays a string, so that names such as ``no`` and ``007`` survive.

    >>> load_yaml("a: &pair [1, 2]\\nb: *pair", "pairs.yaml")
    {'a': [1, 2], 'b': [1, 2]}
    """
    import yaml

    check_yaml(content, where)
    loader: Any = type("Loader", (yaml.BaseLoader if as_text else yaml.SafeLoader,), {})
    # yaml.dump marks its tuples, and older albumentations saved pipelines with it.
    loader.add_constructor("tag:yaml.org,2002:python/tuple", loader.construct_sequence)
    with _reading(where):
        return yaml.load(content, loader)


def check_yaml(content: str | bytes, where: object) -> None:
    """Raise unless the text is safe for any YAML library to load. No value is built."""
    import yaml

    anchors: dict[str | None, _Expansion] = {}
    unfinished, repeated = [_Expansion(None, 0)], 0
    with _reading(where):
        for event in yaml.parse(content, yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                unfinished.append(_Expansion(event.anchor, 1))
                if len(unfinished) <= _DEEPEST:
                    continue
                value = unfinished[-1]
            elif isinstance(event, yaml.CollectionEndEvent):
                value = unfinished.pop()
            elif isinstance(event, yaml.ScalarEvent):
                value = _Expansion(event.anchor, 1 + len(event.value))
            elif isinstance(event, yaml.AliasEvent):
                if any(each.anchor == event.anchor for each in unfinished):
                    raise ValueError("an alias stands inside itself")
                value = anchors.get(event.anchor, _Expansion(None, 0))  # loading names a stranger
                if (repeated := repeated + value.characters) > _MOST_REPEATED:
                    raise ValueError(f"its aliases expand to over {_MOST_REPEATED:,} characters")
            else:
                continue
            if len(unfinished) + value.depth > _DEEPEST:
                raise ValueError(f"it is nested over {_DEEPEST} levels deep")
            anchors[value.anchor] = value
            unfinished[-1].characters += value.characters
            unfinished[-1].depth = max(unfinished[-1].depth, value.depth + 1)


@contextmanager
def _reading(where: object) -> Iterator[None]:
    """PyYAML's own messages quote the text, and its constructors raise nearly every exception."""
    try:
        yield
    except Exception as fault:
        mark = getattr(fault, "problem_mark", None)
        cause = " ".join(str(getattr(fault, "problem", None) or fault).split())[:_LONGEST_CAUSE]
        line = f" on line {mark.line + 1}" if mark else ""
        raise Error(f"{where} cannot be read: {cause}{line}. Repair its YAML.") from None
