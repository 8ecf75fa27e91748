"""Measurements behind the figures in the docs. Run one as ``scripts/benchmark NAME``."""
