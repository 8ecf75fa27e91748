"""What every result can do: print, turn into JSON, save and load."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from typing import Any, ClassVar, TypeVar

import numpy as np

from orbitwise._core import views
from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike, read_document, write_atomically, write_document

if typing.TYPE_CHECKING:
    from matplotlib.figure import Figure

R = TypeVar("R", bound="Result")

NOT_IN_JSON = {"json": False}
"""Field metadata for pictures, which are saved but would swamp printed output."""


class Record:
    """Base of the frozen dataclasses that results are made of. Their arrays are read-only.

    A field added after a release needs a default, so that older files still open.
    """

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False


class Result(Record):
    """The immutable answer to one question."""

    _format: ClassVar[int] = 1

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. A number that is not finite becomes ``None``."""
        plain: dict[str, Any] = _encode(self, None)
        return plain

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, atomically."""
        arrays: dict[str, np.ndarray] = {}
        body = _encode(self, arrays)
        write_document(path, type(self).__name__, self._format, body, arrays)

    @classmethod
    def load(cls: type[R], path: PathLike) -> R:
        """Read what :meth:`save` wrote, in this release or an earlier one."""
        body, arrays = read_document(path, cls.__name__, cls._format)
        try:
            result: R = _decode(cls, body, arrays)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Error(f"{path} is damaged: fields are missing. Save it again.") from None
        return result

    def __rich__(self) -> Any:
        return views.load().renderable(self)

    def __repr__(self) -> str:
        return views.load().as_text(self)

    def _repr_html_(self) -> str:
        return views.load().as_html(self)


class Plotted(Result):
    """A result with a chart."""

    def plot(self) -> Figure:
        """The result's main chart, as a matplotlib figure."""
        return views.load().figure(self)


class Reported(Plotted):
    """A result with a whole report."""

    def save_report(self, path: PathLike) -> None:
        """Write one HTML file that needs no network, atomically."""
        write_atomically(path, views.load().page(self).encode(errors="replace"))


def _encode(value: Any, arrays: dict[str, np.ndarray] | None) -> Any:
    """Plain JSON values. With ``arrays``, each array moves there and leaves its name."""
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        shown = [f.name for f in fields if arrays is not None or f.metadata.get("json", True)]
        return {name: _encode(getattr(value, name), arrays) for name in shown}
    if isinstance(value, np.ndarray):
        if arrays is None:
            return value.tolist()
        name = str(len(arrays))
        arrays[name] = value
        return name
    if isinstance(value, tuple):
        return [_encode(entry, arrays) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if arrays is None else str(value)
    return value


def _decode(hint: Any, value: Any, arrays: dict[str, np.ndarray]) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):  # always "something | None"
        return _decode(arguments[0], value, arrays)
    if origin is tuple:
        hints = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        return tuple(_decode(h, entry, arrays) for h, entry in zip(hints, value, strict=True))
    if hint is np.ndarray:
        return arrays[value]
    if hint is float:
        return float(value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        fields = typing.get_type_hints(hint)
        return hint(**{name: _decode(fields[name], v, arrays) for name, v in value.items()})
    return value
