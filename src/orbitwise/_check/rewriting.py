"""A step or a container as code that builds it again."""

import enum
import inspect
from typing import Any

import torch

from orbitwise._check.nodes import Node, plain
from orbitwise.transforms._code import Call, Name

IMPORTS = {
    "transforms.": "from torchvision import transforms",
    "timm.": "import timm.data",
    "torch.": "import torch",
}
_PREFIXES = {
    "torchvision.transforms.v2": "v2",
    "torchvision": "transforms",
    "albumentations": "A",
    "kornia": "K",
    "torch": "torch.nn",
}
_PROCESSORS = {"bbox": ("bboxes", "A.BboxParams"), "keypoint": ("keypoints", "A.KeypointParams")}
_LEFT_OUT = ("transforms", "random_apply_weights")  # they are about the steps that it had
_OPAQUE = Name("...")


def own_name(node: Node) -> str | None:
    """What the code calls a step that only the user can supply."""
    if node.library is not None and node.name != "Lambda":
        return None
    return node.name if node.name.isidentifier() and node.name != "Lambda" else "your_function"


def step_code(node: Node) -> Call | Name:
    if node.library == "timm" and node.name == "RandAugment":
        return _timm_recipe(node)
    if (name := own_name(node)) is None:
        return Call(_qualified(node), **_keywords(node))
    is_instance = node.library is None and not inspect.isroutine(node.source)
    return Call(name, **_keywords(node)) if is_instance else Name(name)


def container_code(node: Node, calls: list[Any]) -> Call:
    steps = calls if isinstance(node.source, torch.nn.Sequential) else [calls]
    return Call(_qualified(node), *steps, **_keywords(node))


def _timm_recipe(node: Node) -> Call:
    operations = node.get("ops")
    first, is_rising = operations[0], any("Increasing" in each.name for each in operations)
    recipe = f"rand-m{first.magnitude}-mstd{first.magnitude_std}-p{first.prob}"
    recipe += f"-n{node.get('num_layers')}" + "-inc1" * is_rising
    options = {k: v for k, v in first.hparams.items() if k in ("img_mean", "translate_const")}
    return Call("timm.data.rand_augment_transform", recipe, _literal(options))


def _class_of(node: Node) -> type:
    """For a subclass of a container, the library's own."""
    kinds = [kind for kind in type(node.source).__mro__ if kind.__name__ == node.name]
    return kinds[-1] if node.children is not None else type(node.source)


def _qualified(node: Node) -> str:
    module = "albumentations" if node.source is None else _class_of(node).__module__
    prefix = next((short for name, short in _PREFIXES.items() if module.startswith(name)), module)
    return f"{prefix}.{node.name}"


def _keywords(node: Node) -> dict[str, Any]:
    """Those that can be written, and are not at their defaults."""
    given = {key: _literal(value, node.library) for key, value in node.arguments.items()}
    given |= _processors(node) if node.library == "albumentations" else {}
    usual: dict[str, Any] = {key: {} for key in given}
    if node.source is not None:
        parameters = inspect.signature(_class_of(node)).parameters
        usual = {name: _literal(plain(p.default), node.library) for name, p in parameters.items()}
    wanted = (key for key in usual if key not in _LEFT_OUT)
    return {key: given[key] for key in wanted if given.get(key) not in (_OPAQUE, None, usual[key])}


def _processors(node: Node) -> dict[str, Call]:
    """What a Compose of albumentations does with boxes and keypoints."""
    held, found = getattr(node.source, "processors", {}), {}
    for kind, (target, name) in _PROCESSORS.items():
        key = f"{kind}_params"
        options = held[target].params.to_dict_private() if target in held else node.get(key)
        if isinstance(options, dict):
            named = {k: v for k, v in options.items() if str(k).isidentifier() and v is not None}
            found[key] = Call(name, **_literal(plain(named)))
    return found


def _literal(value: Any, library: str | None = None) -> Any:
    """As it can be written in code, or else ``_OPAQUE``."""
    if isinstance(value, enum.Enum):
        is_mode = type(value).__name__ == "InterpolationMode" and library != "timm"
        return Name(f"transforms.InterpolationMode.{value.name}") if is_mode else value.name.lower()
    if isinstance(value, torch.dtype):
        return Name(str(value))
    if isinstance(value, type) and value.__module__.startswith("torchvision.tv_tensors"):
        return Name(f"tv_tensors.{value.__name__}")
    if isinstance(value, dict):
        pairs = _literal(tuple(value.items()), library)
        return pairs if pairs is _OPAQUE else dict(pairs)
    if isinstance(value, tuple):
        entries = tuple(_literal(entry, library) for entry in value)
        is_choice = library == "timm" and entries == ("bilinear", "bicubic")
        return "random" if is_choice else _OPAQUE if _OPAQUE in entries else entries
    return value if isinstance(value, int | float | str | None) else _OPAQUE
