"""A benchmark with several parts: each module that has ``main(arguments)`` is one."""

from __future__ import annotations

import importlib
import pkgutil
import sys

from benchmarks.common import hardware


def run_parts(package: str) -> None:
    """Run the part named on the command line with its flags, or else every part."""
    names = [m.name for m in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    modules = {n: importlib.import_module(f"{package}.{n}") for n in names if n != "__main__"}
    parts = {name: module for name, module in modules.items() if hasattr(module, "main")}
    chosen = sys.argv[1:2]
    if chosen and chosen[0] not in parts:
        listed = (f"  {n:14}{(m.__doc__ or '').splitlines()[0]}" for n, m in parts.items())
        sys.exit("Name one part, or none to run them all:\n" + "\n".join(listed))
    print(hardware())
    for name in chosen or parts:
        print(f"\n## {name}", flush=True)
        try:
            parts[name].main(sys.argv[2:])
        except SystemExit as stop:  # a part that lacks its data does not stop the others
            if stop.code:
                raise
