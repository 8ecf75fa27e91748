"""How results are shown. The package plugs its reports in here, so results need not import them."""

from collections.abc import Callable
from types import ModuleType

load: Callable[[], ModuleType]
"""Gives the module with ``renderable``, ``as_text``, ``as_html``, ``figure`` and ``page``."""
