"""A tree as code that builds it again. A step is written only if that code gives the same step."""

import enum
import inspect
import keyword
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from orbitwise._check.objects.calling import StepFailed, failing_in_one_line, restoring_generators
from orbitwise._check.objects.editing import MODULES
from orbitwise._check.objects.nodes import (
    Node,
    arguments_of,
    container_class,
    from_object,
    library_of,
    parameters_of,
    plain,
)
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._code import Call, Name, flat
from orbitwise.transforms._grammar import spec_of

IMPORTS = {
    "torch.": "import torch",
    "timm.": "import timm.data",
    "A.": "import albumentations as A",
    "K.": "import kornia.augmentation as K",
    "transforms.": "from torchvision import transforms",
    "tv_tensors.": "from torchvision import tv_tensors",
    "v2.": "from torchvision.transforms import v2",
    "orbitwise.": "import orbitwise",
}
_OPAQUE = Name("...")
_LONGEST_SHOWN = 300


class PipelineCode:
    """``is_same`` says whether a step that was built again behaves as the node's own does.
    ``ready`` has the code of the steps that we made."""

    def __init__(self, is_same: Callable[[Node, Node], bool], ready: Mapping[Node, str]) -> None:
        self.is_same, self.ready = is_same, ready
        self.notes = dict[str, None]()
        """What the reader of the code must know, or supply."""

    def of(self, node: Node) -> Any:
        if node in self.ready:
            return Name(self.ready[node])
        if node.children is not None:
            return self._container(node)
        if isinstance(node.source, Transformation) and (spec := spec_of(node.source)):
            return Call("orbitwise.transforms.parse", spec)
        if inspect.isroutine(node.source) and _is_name(node.name):
            return Name(self._own(node.name))
        if node.name == "RandAugment" and node.library == "timm":
            build, call = _timm_recipe(node)
        else:
            build, call = _constructor(node)
        if _is_name(node.name) and not node.problem and self._is_right(node, build, call):
            for name in _functions(node) + [node.name] * (node.library is None):
                self._own(name)
            return call
        name = f"your_step_{sum('cannot be written' in note for note in self.notes) + 1}"
        self.notes[f"{node.name!a} cannot be written from its attributes. Set {name} to it."] = None
        return Name(name)

    def _container(self, node: Node) -> object:
        steps = [self.of(child) for child in node.children or ()]
        if isinstance(node.source, list | tuple):
            return steps
        keywords = _keywords(node)
        for name in [name for name, value in keywords.items() if value is _OPAQUE]:
            del keywords[name]
            self.notes[f"{name} of {node.name!a} cannot be written. Pass it as you did."] = None
        is_own = node.source is not None and not library_of(type(node.source))
        name = self._own(type(node.source).__name__) if is_own else _qualified(node)
        if node.name == "OneOrOther":
            return Call(name, transforms=steps, **keywords)
        return Call(
            name, *(steps if isinstance(node.source, nn.Sequential) else [steps]), **keywords
        )

    def _own(self, name: str) -> str:
        self.notes[f"{name!a} stands for your own."] = None
        return name

    def _is_right(self, node: Node, build: Callable[[], Any], call: Call) -> bool:
        if _OPAQUE in (*call.positional, *call.keywords.values()) or node.source is None:
            return node.source is None
        try:
            with restoring_generators(), failing_in_one_line():
                twin = from_object(build())
            return _keywords(twin).keys() == _keywords(node).keys() and self.is_same(node, twin)
        except StepFailed:
            return False


def shown(node: Node) -> str:
    """In one line, for a person who looks for it in their own code."""
    if inspect.isroutine(node.source) or isinstance(node.source, Transformation):
        return node.name
    call = Call(node.name, **_keywords(node))
    if node.children is not None:
        call.positional = ([Name(shown(child)) for child in node.children],)
    return text if len(text := flat(call)) <= _LONGEST_SHOWN else f"{node.name}(...)"


def _constructor(node: Node) -> tuple[Callable[[], Any], Call]:
    keywords, values = _keywords(node), _values(node)
    positional = getattr(node.source, "types", ()) if node.name == "Lambda" else ()
    if positional and positional != (object,):  # torchvision's takes the types that it acts on
        keywords["types"] = _OPAQUE
    name = _qualified(node) if node.library else node.name
    return lambda: type(node.source)(**{k: values[k] for k in keywords}), Call(name, **keywords)


def _timm_recipe(node: Node) -> tuple[Callable[[], Any], Call]:
    import timm.data

    operations = node.get("ops")
    first, is_rising = operations[0], any("Increasing" in each.name for each in operations)
    recipe = (
        f"rand-m{first.magnitude}-p{first.prob}-n{node.get('num_layers')}" + "-inc1" * is_rising
    )
    options = {k: int(v) if isinstance(v, enum.IntEnum) else v for k, v in first.hparams.items()}
    call = Call("timm.data.rand_augment_transform", recipe, _literal(plain(options)))
    return lambda: timm.data.rand_augment_transform(recipe, options), call


def _qualified(node: Node) -> str:
    if node.source is None or node.library == "albumentations":
        return f"A.{node.name}"
    module = (container_class(node.source) or type(node.source)).__module__
    prefixes = {**MODULES, "torch.nn": "torch.nn"}
    is_policy = module.startswith("kornia.augmentation.auto")
    prefix = next((short for short, name in prefixes.items() if module.startswith(name)), module)
    return f"{prefix}{'.auto' * is_policy}.{node.name}"


def _values(node: Node) -> dict[str, Any]:
    """The arguments as a constructor takes them, where a library stores them otherwise."""
    values = dict(node.arguments)
    if node.name == "RandomErasing" and values.get("value", 0) is None:
        values["value"] = "random"
    if node.name == "ColorJitter":
        values = {name: value for name, value in values.items() if value is not None}
    if node.library == "timm" and "interpolation" in values:
        values["interpolation"] = getattr(values["interpolation"], "value", "random")
    if node.name == "RandomChoice" and len(set(node.get("p", default=()))) == 1:
        values["p"] = None
    if node.library == "kornia" and _is_usual(values.get("extra_args")):
        values.pop("extra_args", None)
    return values


def _is_usual(extra_args: Any) -> bool:
    return extra_args in (None, {"mask": {"resample": "nearest", "align_corners": None}})


def _keywords(node: Node) -> dict[str, Any]:
    """Those that are not at their defaults."""
    values = {name: _literal(value) for name, value in _values(node).items()}
    if node.source is None:
        return {name: value for name, value in values.items() if value is not None}
    kind = type(node.source) if node.children is None else container_class(node.source)
    defaults = {name: plain(value) for name, value in parameters_of(kind or object).items()}
    if node.library == "kornia":  # which takes the names of its options in either case
        defaults = {k: v.lower() if isinstance(v, str) else v for k, v in defaults.items()}
    given = _values(node)
    return {
        name: value
        for name, value in values.items()
        if name in defaults
        and given[name] is not defaults[name]
        and (value is _OPAQUE or value != _literal(defaults[name]))
        and not (value in ({}, ()) and defaults[name] is None)
    }


def _functions(node: Node) -> list[str]:
    """The user's own, among its arguments."""
    given = [node.get(name) for name in _keywords(node)]
    return [value.__name__ for value in given if inspect.isfunction(value)]


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _literal(value: Any) -> Any:
    """As it can be written in code, or else ``_OPAQUE``."""
    if isinstance(value, enum.Enum):
        is_torchvision = library_of(type(value)) == "torchvision"
        member = Name(f"transforms.{type(value).__name__}.{value.name}")
        return (
            member if is_torchvision else value.value if isinstance(value, int | str) else _OPAQUE
        )
    if isinstance(value, torch.dtype):
        return Name(str(value))
    if isinstance(value, type) and value.__module__.startswith("torchvision.tv_tensors"):
        return Name(f"tv_tensors.{value.__name__}")
    if value is torch.Tensor:
        return Name("torch.Tensor")
    if inspect.isfunction(value) and _is_name(value.__name__):
        return (
            _OPAQUE
            if value.__module__.partition(".")[0] in MODULES.values()
            else Name(value.__name__)
        )
    if type(value).__name__ in ("BboxParams", "KeypointParams"):
        options = Node(type(value).__name__, arguments_of(value), source=value)
        return Call(f"A.{options.name}", **_keywords(options))
    if isinstance(value, dict):
        pairs = _literal(tuple(value.items()))
        return pairs if pairs is _OPAQUE else dict(pairs)
    if isinstance(value, tuple):
        entries = tuple(map(_literal, value))
        return _OPAQUE if _OPAQUE in entries else entries
    is_plain = isinstance(value, int | str | None) or (
        isinstance(value, float) and abs(value) < 1e308
    )
    return value if is_plain else _OPAQUE
