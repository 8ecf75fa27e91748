"""Reading data as users keep it. Each source is listed first, and only a sample is decoded."""

from orbitwise._io.loading import DataLike, load, read, survey
from orbitwise._io.options import Reading

__all__ = ["DataLike", "Reading", "load", "read", "survey"]
