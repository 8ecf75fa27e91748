"""Targets that have a fixed pipeline, of which one only sets the strengths."""
