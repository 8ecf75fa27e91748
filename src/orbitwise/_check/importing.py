"""``train.py:NAME`` and ``package.module:NAME``: the only forms in which ``check`` imports."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from orbitwise._check.objects.nodes import from_object
from orbitwise._core.errors import Error
from orbitwise.transforms._registry import FAMILIES

_NAME = r"[^\W\d]\w*"
_REFERENCE = re.compile(rf"(.+\.py|{_NAME}(?:\.{_NAME})*):({_NAME}(?:\.\w+|\[[^][]+\])*)(?:\(\))?")
_MOST_OFFERED = 8


def module_in(pipeline: object) -> str | None:
    """The file or module, if the pipeline is a reference to an object and not a spec."""
    found = _REFERENCE.fullmatch(pipeline) if isinstance(pipeline, str) else None
    return found[1] if found and found[1].lower() not in FAMILIES else None


def imported(reference: str) -> Any:
    """The object, or what it returns if it is a function or a class that needs no arguments."""
    found = _REFERENCE.fullmatch(reference)
    assert found is not None
    where, path = found.groups()
    with _running(reference, where):
        thing: Any = (
            _from_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
        )
        for name in re.findall(r"[^][.'\"]+", path):
            thing = _member(thing, name, reference)
        if inspect.isroutine(thing) or isinstance(thing, type | functools.partial):
            return _built(thing, reference)
    return thing


@contextlib.contextmanager
def _running(reference: str, where: str) -> Iterator[None]:
    """As if it were started with no arguments. What it prints stays out of our own output."""
    arguments, paths = sys.argv, list(sys.path)
    sys.argv = [where]
    sys.path.insert(0, str(Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except Error:
        raise
    except SystemExit:
        raise Error(
            f"Cannot import {reference}: it exits. Put its training and the parsing of its "
            'arguments under if __name__ == "__main__".'
        ) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"]
        line = f" on line {own[0].lineno}" if own else ""
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise Error(
            f"Cannot import {reference}: {type(error).__name__}{line}: {cause}. Check that Python "
            "can import it from here."
        ) from error
    finally:
        sys.argv, sys.path[:] = arguments, paths


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise Error(f"Cannot import {path}: there is no such file. Check the path.")
    folder, names = path.resolve().parent, [path.stem]
    sys.path.insert(0, str(folder))  # as when it is run, for the files beside it
    while (folder / "__init__.py").is_file():  # and by its full name, for its relative imports
        folder, names = folder.parent, [folder.name, *names]
    sys.path.append(str(folder))
    spec = importlib.util.spec_from_file_location(".".join(names), path.resolve())
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)  # pickle and dataclasses look for it there
    spec.loader.exec_module(module)
    return module


def _member(thing: Any, name: str, reference: str) -> Any:
    if isinstance(thing, Sequence) and name.isdigit() and int(name) < len(thing):
        return thing[int(name)]
    members = thing if isinstance(thing, Mapping) else getattr(thing, "__dict__", {})
    if name in members:
        return members[name]
    if not isinstance(thing, Mapping) and hasattr(thing, name):
        return getattr(thing, name)
    objects = {k: v for k, v in members.items() if callable(v) and not isinstance(v, type)}
    known = [str(key) for key, value in objects.items() if from_object(value).children]
    way_out = "Name a pipeline at the top level of the file, or a function that returns one."
    way_out = f"It has {', '.join(known[:_MOST_OFFERED])}." if known else way_out
    raise Error(f"Cannot import {reference}: there is no {name!r}. {way_out}")


def _built(function: Any, reference: str) -> Any:
    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    if needed := [p.name for p in named if p.default is p.empty]:
        raise Error(
            f"{reference} needs {', '.join(needed)}. Name a pipeline, or a function that returns "
            "one and takes no arguments. A function that is itself a step goes in a list."
        )
    return function()
