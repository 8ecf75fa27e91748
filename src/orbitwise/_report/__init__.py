"""Results as people read them. Charts and pages load their libraries only when asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orbitwise._core.result import Result
from orbitwise._report.display import as_html, as_text, in_one_line, renderable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["as_html", "as_text", "figure", "in_one_line", "page", "renderable"]


def figure(result: Result) -> Figure:
    from orbitwise._report.charts import main_chart

    return main_chart(result)


def page(result: Result) -> str:
    from orbitwise._report.pages import render

    return render(result)
