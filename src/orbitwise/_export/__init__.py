"""Transformations as stand-alone code for other libraries."""

from orbitwise._export.api import WRITERS, Export, export

__all__ = ["WRITERS", "Export", "export"]
