"""Which transformations should my model ignore?

>>> import orbitwise as ow
>>> ow.rank("demo")  # doctest: +SKIP
"""

import functools as _functools
import importlib as _importlib

import lazy_loader as _lazy_loader

from orbitwise._core import views as _views

__version__ = "0.1.0"

# The names in the stub load on first use, so that `orbitwise --help` does not wait for torch.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)

_views.load = _functools.partial(_importlib.import_module, "orbitwise._report")
