"""Transformations as stand-alone code for other libraries."""

from orbitwise._export.api import FIXED, WRITERS, Export, export
from orbitwise._export.fixed_pipelines import ULTRALYTICS_DEFAULTS, as_yaml
from orbitwise._export.planning import plan
from orbitwise.transforms._code import ModelInput

__all__ = [
    "FIXED",
    "ULTRALYTICS_DEFAULTS",
    "WRITERS",
    "Export",
    "ModelInput",
    "as_yaml",
    "export",
    "plan",
]
