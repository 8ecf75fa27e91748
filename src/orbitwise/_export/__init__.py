"""Transformations as stand-alone code for other libraries."""

from orbitwise._export.api import COMPLETE, FIXED, WRITERS, Export, export, nearest
from orbitwise._export.complete.base import Input
from orbitwise._export.complete.for_torchvision import ON_FLOATS
from orbitwise._export.settings.for_ultralytics import DEFAULTS as ULTRALYTICS_DEFAULTS
from orbitwise._export.settings.for_ultralytics import as_yaml
from orbitwise._export.source import Call, Name
from orbitwise._export.steps import plan

__all__ = [
    "COMPLETE",
    "FIXED",
    "ON_FLOATS",
    "ULTRALYTICS_DEFAULTS",
    "WRITERS",
    "Call",
    "Export",
    "Input",
    "Name",
    "as_yaml",
    "export",
    "nearest",
    "plan",
]
