"""Reading data as users keep it. Each source is listed first, and only a sample is decoded."""

from orbitwise._io.inputs import is_input
from orbitwise._io.inspection import Copies, Inspection, inspect
from orbitwise._io.loading import DataLike, load, read
from orbitwise._io.options import Reading

__all__ = ["Copies", "DataLike", "Inspection", "Reading", "inspect", "is_input", "load", "read"]
