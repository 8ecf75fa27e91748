"""Transformations as stand-alone code for other libraries."""

from orbitwise._export.api import Export, export

__all__ = ["Export", "export"]
