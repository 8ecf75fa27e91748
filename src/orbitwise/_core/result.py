"""What every result can do: print, turn into JSON or a data frame, save and load."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

from orbitwise._core import views
from orbitwise._core.errors import Error, suggest
from orbitwise._core.storage import PathLike, read_document, write_atomically, write_document

if typing.TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

R = TypeVar("R", bound="Result")

NOT_IN_JSON = {"json": False}
"""Field metadata for pictures, which are saved but would swamp printed output."""

_MOST_SHOWN = 6


class Record:
    """Base of the frozen dataclasses that results are made of. Their arrays are read-only.

    A field added after a release needs a default, so that older files still open.
    """

    def __init_subclass__(cls) -> None:
        # Unless a class has its own, @dataclass writes a repr that prints every pixel.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __repr__(self) -> str:
        return self._in_one_line()

    def _in_one_line(self) -> str:
        fields = (f"{name}={briefly(value)}" for name, value in _printed(self))
        return f"{type(self).__name__}({', '.join(fields)})"


class Result(Record):
    """The immutable answer to one question."""

    _format: ClassVar[int] = 1
    _rows: ClassVar[str | None] = None  # of to_frame(), if not the first field of records

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. A number that is not finite becomes ``None``."""
        plain: dict[str, Any] = _encode(self, None)
        return plain

    def to_frame(self, rows: str | None = None) -> DataFrame:
        """The result's table as a pandas frame, or one row of its figures if it has no table.

        An interval becomes two columns, such as ``interval_low`` and ``interval_high``.

        Args:
            rows: Another table, by the name of its field, such as ``"decisions"``. A table
                within a table takes a dot: ``"sweeps.rungs"``.
        """
        import pandas as pd

        path = rows or self._rows or next(iter(_tables(type(self))), None)
        return pd.DataFrame(_flat_rows(type(self), [self], path.split(".") if path else []))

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

    def __str__(self) -> str:
        return views.load().as_text(self)

    def _in_one_line(self) -> str:
        return views.load().in_one_line(self)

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


def briefly(value: Any) -> str:
    """A field's value for a repr: arrays and long lists give their size."""
    if isinstance(value, np.ndarray):
        return f"<array {'×'.join(map(str, value.shape))}>"
    if isinstance(value, tuple) and value:
        if len(value) > _MOST_SHOWN or dataclasses.is_dataclass(value[0]):
            return f"<{len(value)} of {type(value[0]).__name__}>"
        return f"({', '.join(map(briefly, value))}{',' * (len(value) == 1)})"
    return repr(float(f"{value:.4g}") if isinstance(value, float) else value)


def _printed(record: Any) -> Iterator[tuple[str, Any]]:
    shown = (f.name for f in dataclasses.fields(record) if f.metadata.get("json", True))
    return ((name, getattr(record, name)) for name in shown)


def _hints(kind: Any) -> dict[str, Any]:
    """The type of each printed field, without its ``| None``."""
    hints = typing.get_type_hints(kind)
    shown = {
        f.name: hints[f.name] for f in dataclasses.fields(kind) if f.metadata.get("json", True)
    }
    return {name: typing.get_args(h)[0] if _is_union(h) else h for name, h in shown.items()}


def _is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (types.UnionType, typing.Union)


def _tables(kind: Any) -> dict[str, Any]:
    """The fields that hold many records, with those records' type."""
    held = {name: typing.get_args(hint) for name, hint in _hints(kind).items()}
    return {name: of[0] for name, of in held.items() if of and dataclasses.is_dataclass(of[0])}


def _columns(kind: Any, records: list[Any]) -> dict[str, list[Any]]:
    """Every field but arrays and other records."""
    columns, tables = {}, _tables(kind)
    for name, hint in _hints(kind).items():
        values = [getattr(record, name) for record in records]
        if hint == tuple[float, float]:
            for side, end in enumerate(("low", "high")):
                columns[f"{name}_{end}"] = [pair[side] if pair else math.nan for pair in values]
        elif not (name in tables or hint is np.ndarray or dataclasses.is_dataclass(hint)):
            columns[name] = values
    return columns


def _flat_rows(kind: Any, records: list[Any], path: list[str]) -> dict[str, list[Any]]:
    """The columns of the table at ``path``. An inner table repeats those of its outer rows."""
    if not path:
        return _columns(kind, records)
    name, tables = path[0], _tables(kind)
    if name not in tables:
        way_out = suggest(name, tables) if tables else "Leave out rows=."
        raise Error(f"{kind.__name__} has no table {name!r}. {way_out}")
    inner = [row for record in records for row in getattr(record, name) or ()]
    found = _flat_rows(tables[name], inner, path[1:])
    if issubclass(kind, Result):
        return found
    outer = _columns(kind, [record for record in records for _ in _descend(record, path)])
    return {**outer, **found}


def _descend(record: Any, path: list[str]) -> list[Any]:
    if not path:
        return [record]
    return [row for inner in getattr(record, path[0]) or () for row in _descend(inner, path[1:])]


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
    if _is_union(hint):  # "something | None", and perhaps "| str"
        if str in arguments and isinstance(value, str):
            return value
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
