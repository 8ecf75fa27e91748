"""Running the JSON graph of a ``torch.export`` file, node by node.

torch's own loader turns that JSON into Python source, and evaluates strings from it. This calls
tensor operators by name instead, so nothing in the file is ever run as code.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

Json = dict[str, Any]

# The numbers of torch's export schema.
DTYPES = {
    1: torch.uint8,
    2: torch.int8,
    3: torch.int16,
    4: torch.int32,
    5: torch.int64,
    6: torch.float16,
    7: torch.float32,
    8: torch.float64,
    13: torch.bfloat16,
    10: torch.complex64,
    11: torch.complex128,
    12: torch.bool,
}
_MEMORY_FORMATS = {
    1: torch.contiguous_format,
    2: torch.channels_last,
    3: torch.channels_last_3d,
    4: torch.preserve_format,
}

_ARITHMETIC = "add sub mul truediv floordiv mod neg pos eq ne lt le gt ge and_ or_ getitem"
_PLAIN: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"math.{name}": getattr(math, name) for name in ("floor", "ceil", "trunc")},
    **{f"torch.sym_{name}": getattr(torch, f"sym_{name}") for name in ("int", "float", "not")},
    "_operator.pow": lambda base, exponent: type(base)(math.pow(base, exponent)),
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch._sym_sqrt": math.sqrt,
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, graph, *inputs: graph(*inputs),
    "torch.ops.higher_order.cond": lambda test, yes, no, inputs: (yes if test else no)(*inputs),
}
_ATEN = re.compile(r"torch\.ops\.aten\.(\w+)\.(\w+)")
_BEYOND_TENSORS = re.compile("from_file|save|print|warn")


class UnsupportedError(Exception):
    """Names the part of a graph that is not plain tensor arithmetic."""


class Graph:
    def __init__(self, graph: Json, device: torch.device) -> None:
        self.device = device
        self.inputs = [_name(*_only(argument)) for argument in graph["inputs"]]
        self.outputs = [self._reader(argument) for argument in graph["outputs"]]
        self.steps = [self._step(node) for node in graph["nodes"]]
        last_use = {name: i for i, node in enumerate(graph["nodes"]) for name in _names(node)}
        kept = set(_names(graph["outputs"]))
        self.expired: list[list[str]] = [[] for _ in self.steps]
        for name in last_use.keys() - kept:
            self.expired[last_use[name]].append(name)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        values = dict(zip(self.inputs, inputs, strict=True))
        for step, expired in zip(self.steps, self.expired, strict=True):
            step(values)
            for name in expired:
                values.pop(name, None)
        return tuple(read(values) for read in self.outputs)

    def _step(self, node: Json) -> Callable[[Json], None]:
        function = self._function(node["target"])
        by_name = _ATEN.fullmatch(node["target"]) is not None
        readers = [(entry["name"], self._reader(entry["arg"])) for entry in node["inputs"]]
        # Operators called from Python know their first argument by position only.
        positional = [read for name, read in readers if not by_name or name == "self"]
        named = {name: read for name, read in readers if by_name and name != "self"}
        if by_name and readers and readers[0][0] != "self" and positional:
            split = 1 + [name for name, _ in readers].index("self")
            positional, named = [read for _, read in readers[:split]], dict(readers[split:])
        targets = [_only(output) for output in node["outputs"]]

        def step(values: Json) -> None:
            keywords = {name: read(values) for name, read in named.items()}
            result = function(*(read(values) for read in positional), **keywords)
            is_lone = len(targets) == 1 and not isinstance(result, tuple)
            for target, value in zip(targets, [result] if is_lone else result or (), strict=False):
                _store(values, *target, value)

        return step

    def _function(self, target: str) -> Callable[..., Any]:
        if target in _PLAIN:
            return _PLAIN[target]
        if target == "torch.ops.higher_order.wrap_with_autocast":
            return self._autocast
        found = _ATEN.fullmatch(target)
        if found and not _BEYOND_TENSORS.search(target):
            function = getattr(getattr(torch.ops.aten, found[1], None), found[2], None)
            if isinstance(function, torch._ops.OpOverload):
                return function
        raise UnsupportedError(target)

    def _autocast(
        self, _: str, dtype: Any, enabled: bool, __: Any, graph: Graph, *inputs: Any
    ) -> Any:
        with torch.autocast(self.device.type, dtype, enabled):
            return graph(*inputs)

    def _reader(self, argument: Json) -> Callable[[Json], Any]:
        kind, content = _only(argument)
        if kind == "as_name":
            return operator.itemgetter(content)
        if kind in ("as_tensor", "name"):
            return operator.itemgetter(content["name"] if kind == "as_tensor" else content)
        if kind in ("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor"):
            return self._reader(content)
        if kind == "as_tensors" or re.fullmatch("as_(sym_.*|optional_tensor)s", kind):
            return functools.partial(_read_all, [self._reader(entry) for entry in content])
        constant = self._constant(kind, content)
        return lambda values: constant

    def _constant(self, kind: str, content: Any) -> Any:
        if re.fullmatch("as_(int|bool|string)s?|as_int_lists", kind):
            return content
        makers: dict[str, Callable[[], Any]] = {
            "as_none": lambda: None,
            "as_float": lambda: float(content),
            "as_floats": lambda: [float(number) for number in content],
            "as_scalar_type": lambda: DTYPES[content],
            "as_memory_format": lambda: _MEMORY_FORMATS[content],
            "as_layout": lambda: torch.strided,
            "as_device": lambda: self.device,
            "as_graph": lambda: Graph(content["graph"], self.device),
        }
        if kind not in makers:
            raise UnsupportedError(f"an argument of kind {kind}")
        return makers[kind]()


def _only(union: Json) -> tuple[str, Any]:
    ((kind, content),) = union.items()
    return kind, content


def _name(kind: str, content: Any) -> str:
    return str(content.get("name") or content.get("as_name")) if isinstance(content, dict) else ""


def _names(tree: Any) -> list[str]:
    """Every value that a piece of JSON mentions, and perhaps some other names."""
    if isinstance(tree, list):
        return [name for branch in tree for name in _names(branch)]
    if not isinstance(tree, dict):
        return []
    if len(tree) == 1 and (name := tree.get("name") or tree.get("as_name")):
        return [name]
    return _names([branch for key, branch in tree.items() if key != "as_graph"])


def _read_all(readers: Sequence[Callable[[Json], Any]], values: Json) -> list[Any]:
    return [read(values) for read in readers]


def _store(values: Json, kind: str, content: Any, value: Any) -> None:
    if kind == "as_tensors":
        values.update((entry["name"], part) for entry, part in zip(content, value, strict=True))
    else:
        values[_name(kind, content)] = value
