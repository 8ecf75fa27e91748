"""Figures in one style."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, BLUE = "#1f2933", "#8a94a0", "#2563a8"
VERDICT_COLOURS = {"helps": "#17784a", "harms": "#b8352c", "unknown": "#9a6b00"}

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a class may be named "$5 or $10"
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "orbitwise",
}


class Chart(Figure):
    """Shows in a notebook without pyplot, whose global state a library should leave alone."""

    def _repr_svg_(self) -> str:
        buffer = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser picks the font, not we
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            self.savefig(buffer, format="svg", metadata=blank, transparent=True)
        return buffer.getvalue()


@contextmanager
def canvas(width: float, height: float) -> Iterator[tuple[Chart, Axes]]:
    with matplotlib.rc_context(_STYLE):
        chart = Chart((width, height), layout="constrained")
        yield chart, chart.add_subplot()
