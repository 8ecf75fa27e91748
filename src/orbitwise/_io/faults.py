"""Turning what other libraries raise into one error that names the file."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orbitwise._core.errors import Error

_PACKAGES = {
    "heic": "pi-heif",
    "parquet": "pyarrow",
    "tiff": "tifffile",
    "xlsx": "openpyxl",
}


@contextmanager
def parsing(where: object, way_out: str = "Check that it is whole.") -> Iterator[None]:
    """Around a parser that is not ours. On damaged bytes, these raise nearly every exception."""
    try:
        yield
    except Error:
        raise
    except Exception as fault:
        raise Error(f"{where} cannot be read: {reason(fault)}. {way_out}") from None


def reason(fault: BaseException) -> str:
    text = fault.strerror if isinstance(fault, OSError) and fault.strerror else str(fault)
    if isinstance(fault, MemoryError):
        text = "it does not fit in memory"
    return " ".join(text.split()).rstrip(".")[:240] or type(fault).__name__


def install_hint(extra: str) -> str:
    return f"pip install {_PACKAGES[extra]} (the extra orbitwise[{extra}])"


def require(module: str, extra: str, where: object) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Error(f"{where} needs the {extra} extra. Run: {install_hint(extra)}") from None


class Unsupported(Error):
    """Boxes or masks in a form that has no reader."""

    @classmethod
    def of(cls, finding: str, way_out: str = "") -> Error:
        known = (
            "Boxes and masks are read from the files of YOLO, COCO, VOC, LabelMe, CVAT and Label "
            "Studio, and from images of masks."
        )
        return cls(f"{finding}, in a form that orbitwise does not read. {known} {way_out}".strip())


def and_more(count: int) -> str:
    return f" and {count:,} more" if count else ""
