"""Policy files: a spec, with the size that it was chosen at and the reasons for it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike, write_atomically
from orbitwise._core.targets import KINDS
from orbitwise._samples.summary import DataSummary

_KIND, _FORMAT = "orbitwise-policy", 1
_MOST_BYTES = 2**20


def names_a_policy(spec: object) -> bool:
    return isinstance(spec, Path) or (isinstance(spec, str) and spec.lower().endswith(".json"))


def write_policy(
    path: PathLike, spec: str, data: DataSummary, steps: Sequence[Mapping[str, Any]]
) -> None:
    size = min(data.shape[1:]) if data.kind == "image" else None
    content = {"kind": _KIND, "version": _FORMAT, "policy": spec, "size": size, "steps": steps}
    content |= {} if data.task == "classification" else {"task": data.task}
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


def read_policy(path: PathLike) -> tuple[str, int | None, str | None]:
    """The spec, the side that it was chosen at (None for signals), and the task if not classes."""
    try:
        with Path(path).open("rb") as file:
            content = json.loads(file.read(_MOST_BYTES))
        is_newer = content["kind"] == _KIND and content["version"] > _FORMAT
        spec, size = content.get("policy"), content.get("size")
        is_sound = isinstance(spec, str) and (size is None or (isinstance(size, int) and size > 0))
    except OSError as error:
        raise Error(f"Cannot read the policy {path}: {error.strerror}. Check the path.") from None
    except (KeyError, TypeError, ValueError, RecursionError):
        is_newer = is_sound = False
    if is_newer:
        raise Error(f"The policy {path} has a newer format than {_FORMAT}. Upgrade orbitwise.")
    if not is_sound or content["kind"] != _KIND:
        raise Error(f"{path} is not a policy. Write one with: orbitwise rank DATA --policy FILE")
    task = content.get("task")
    return spec, size, task if isinstance(task, str) and task in KINDS else None
