"""Transformations as stand-alone code for other libraries."""

from orbitwise._export.exporting import Export, export

__all__ = ["Export", "export"]
