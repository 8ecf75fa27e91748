"""A benchmark with several parts: each module that has ``main(arguments)`` is one."""

from __future__ import annotations

import importlib
import pkgutil
import sys

from benchmarks.common import hardware


def run_parts(package: str, default: str | None = None) -> None:
    """Run the part named on the command line with its flags, or else the default or all."""
    names = [m.name for m in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    modules = {n: importlib.import_module(f"{package}.{n}") for n in names if n != "__main__"}
    parts = {name: module for name, module in modules.items() if hasattr(module, "main")}
    words = sys.argv[1:]
    if default and (not words or words[0].startswith("--")) and "--help" not in words:
        words = [default, *words]
    chosen = words[:1]
    if chosen and chosen[0] not in parts:
        listed = (f"  {n:14}{(m.__doc__ or '').splitlines()[0]}" for n, m in parts.items())
        sys.exit("Name one of these parts:\n" + "\n".join(listed))
    print(hardware())
    for name in chosen or parts:
        print(f"\n## {name}", flush=True)
        try:
            parts[name].main(words[1:])
        except SystemExit as stop:  # a part that lacks its data does not stop the others
            if stop.code:
                raise
