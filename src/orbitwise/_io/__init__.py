"""Reading data as users keep it. Each source is listed first, and only a sample is decoded."""

from orbitwise._io.inputs import is_input
from orbitwise._io.inspection import Copies, Inspection, inspect
from orbitwise._io.options import Reading
from orbitwise._io.source import DataLike, Source, load, open_source
from orbitwise._io.targets.attaching import share_classes

__all__ = [
    "Copies",
    "DataLike",
    "Inspection",
    "Reading",
    "Source",
    "inspect",
    "is_input",
    "load",
    "open_source",
    "share_classes",
]
