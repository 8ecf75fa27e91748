"""Specs, ``name[:strength][:key=value]...`` joined by ``+``, and the policy files that hold one."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orbitwise._core.errors import Error, suggest
from orbitwise._core.storage import PathLike, write_atomically
from orbitwise._core.targets import KINDS
from orbitwise._core.transformation import Transformation
from orbitwise._samples.summary import DataSummary
from orbitwise.transforms._family import number
from orbitwise.transforms._products import compose, leaves
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._scale import TrainingScale
from orbitwise.transforms._steps import Step
from orbitwise.transforms._wrapping import wrap

Spec = str | Path | Transformation | Callable[..., Any]

_MOST_STEPS, _LONGEST_SPEC = 100, 10_000
_KIND, _FORMAT, _MOST_BYTES = "orbitwise-policy", 2, 2**20


def parse(spec: Spec) -> Transformation:
    """The transformation that a spec or a policy file names. A callable goes to :func:`wrap`.

    >>> parse("hflip+rot90").is_group
    True
    """
    if isinstance(spec, Transformation):
        return spec
    if callable(spec):
        return wrap(spec)
    if names_a_policy(spec):
        return named(_parse_steps(read_policy(spec).spec), str(spec))
    if not isinstance(spec, str):
        raise Error(f"A transformation is a spec such as 'hflip', or a callable; not {spec!r}.")
    return named(_parse_steps(spec), spec)


def product(*factors: Spec) -> Transformation:
    """The factors applied from left to right, as ``+`` does in a spec."""
    parsed = [parse(factor) for factor in factors]
    return named(compose(parsed), "+".join(factor.spec for factor in parsed) or "none")


def spec_of(transformation: Transformation) -> str | None:
    """The spec that rebuilds it; None if any part of it is the user's own."""
    steps = [step._step for step in leaves(transformation)]
    return None if None in steps else "+".join(map(str, steps))


def named(transformation: Transformation, spec: str) -> Transformation:
    twin = copy.copy(transformation)
    twin._spec = spec
    return twin


def _parse_steps(spec: str) -> Transformation:
    if len(spec) > _LONGEST_SPEC or spec.count("+") >= _MOST_STEPS:
        raise Error(
            f"The spec that starts {spec[:40]!r} is too long. The limit is {_MOST_STEPS} steps "
            f"and {_LONGEST_SPEC:,} characters."
        )
    return compose([_parse_step(step, spec).build() for step in spec.split("+")])


def _parse_step(step: str, spec: str) -> Step:
    name, *fields = (field.strip() for field in step.split(":"))
    if not name:
        raise Error(f"The spec {spec!r} has an empty step. Write steps as in 'hflip+crop:4'.")
    family = FAMILIES.get(name.lower())
    if family is None:
        alias = name.lower().removeprefix("random")
        likely = next((f.name for f in FAMILIES.values() if alias in f.aliases), alias)
        raise Error(f"Unknown transformation {name!r}. {suggest(likely, FAMILIES)}")

    typed = fields.pop(0) if fields and "=" not in fields[0] else None
    if typed is not None and not (family.strength and family.strength.admits(number(typed))):
        takes = family.strength or f"none. Write just {name!r}"
        raise Error(f"Bad strength {typed!r} in {spec!r}: {name} takes {takes}.")
    options: dict[str, str | float] = {}
    parsed = Step(family.name, None if typed is None else number(typed), options, step.strip())
    known = family.all_options
    for field in fields:
        key, _, value = (part.strip().lower() for part in field.partition("="))
        if key not in known:
            way_out = suggest(key, known) if known else f"{name} has no options."
            raise Error(f"Unknown option {field!r} in {spec!r}. {way_out}")
        if key in options:
            raise Error(f"The option {key} is set twice in {spec!r}. Keep one.")
        try:
            options[key] = known[key].read(value, parsed.actual_strength or 0)
        except ValueError as advice:
            raise Error(f"Bad {key} {value!r} in {spec!r}. {advice}") from None
    return parsed


def names_a_policy(spec: object) -> bool:
    return isinstance(spec, Path) or (isinstance(spec, str) and spec.lower().endswith(".json"))


class StoredPolicy(NamedTuple):
    spec: str
    size: int | None = None
    """The side that it was chosen at; None for signals."""
    task: str | None = None
    scale: TrainingScale | None = None


def write_policy(
    path: PathLike,
    spec: str,
    data: DataSummary,
    steps: Sequence[Mapping[str, Any]],
    train_size: int | None = None,
    train_crop: int | None = None,
) -> None:
    size = min(data.shape[1:]) if data.kind == "image" else None
    content = {"kind": _KIND, "version": 1, "policy": spec, "size": size, "steps": steps}
    if train_size or train_crop:  # a reader of version 1 would export it for another scale
        content |= {"version": _FORMAT, "train_size": train_size, "train_crop": train_crop}
    write_atomically(path, json.dumps({**content, "task": data.task}, indent=2).encode() + b"\n")


def read_policy(path: PathLike) -> StoredPolicy:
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
    try:
        scale = TrainingScale.given(content.get("train_size"), content.get("train_crop"))
    except Error as error:
        raise Error(f"In the policy {path}, {error}") from None
    task = content.get("task")
    known = task if isinstance(task, str) and task in KINDS else None
    return StoredPolicy(spec, size, known, scale)
