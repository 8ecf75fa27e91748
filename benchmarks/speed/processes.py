"""Running a command afresh, for its whole time and its peak memory."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

from benchmarks.common import timed

# Linux's own high-water mark: getrusage would count the memory of the parent that forked.
_MEASURED = """
import re, sys
from orbitwise._cli import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def run_command(*arguments: object) -> tuple[dict[str, Any], float, float]:
    """Its JSON, its seconds from start to exit, and its peak GiB."""
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments), "--json"]
    run, seconds = timed(
        lambda: subprocess.run(command, capture_output=True, text=True, check=True)
    )
    *said, peak = run.stderr.splitlines()
    print(*said, sep="\n", end="\n" * bool(said))
    return json.loads(run.stdout), seconds, int(peak) / 2**20
