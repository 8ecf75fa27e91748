"""Results as people read them."""

from orbitwise._report.display import as_html, as_text, renderable

__all__ = ["as_html", "as_text", "renderable"]
