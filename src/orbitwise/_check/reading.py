"""Whatever is given as a pipeline, as a tree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orbitwise._check.files import from_file, from_mapping, names_a_file
from orbitwise._check.nodes import Node, from_object
from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of

_LIBRARIES = ("ultralytics", "timm", "albumentations", "kornia", "torchvision")


def tree_of(pipeline: Any) -> Node:
    if isinstance(pipeline, Mapping):
        return from_mapping(pipeline, "pipeline=")
    if names_a_file(pipeline) and (found := from_file(Path(pipeline))):
        return found
    if isinstance(pipeline, str | Path | Transformation):
        steps = leaves(parse(pipeline))
        return Node(
            "spec",
            {},
            tuple(Node(str(step_of(s) or s.spec), source=s) for s in steps if s.spec != "none"),
        )
    things = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
    if not all(callable(thing) and not isinstance(thing, type) for thing in things):
        raise Error(
            f"pipeline= is {pipeline!r}. Give transforms that can be called, a file or a spec."
        )
    return from_object(pipeline)


def library_of(root: Node) -> str | None:
    """That to write the mended pipeline for. None for a spec."""
    if root.name == "spec":
        return None
    if "telemetry" in root.arguments or hasattr(root.source, "telemetry"):
        return "albumentationsx"
    used = {node.library for node in root.walk()}
    return next((name for name in _LIBRARIES if name in used), "torchvision")
