"""Measurements on disk, under a key made of all that decides them. Any file may be deleted."""

import functools
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from orbitwise._core.dataset import keys_of
from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike, check_folder, read_document, write_document
from orbitwise._models.backbones import Backbone
from orbitwise._rank.effects import Outcome
from orbitwise._rank.meter import Measurement, Meter, Trial
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._family import read_relabelling
from orbitwise.transforms._grammar import spec_of

_KIND, _FORMAT = "Measurement", 1


class Cache:
    """The user's own code is known only by its name, so nothing that involves it is kept."""

    def __init__(self, folder: PathLike, meter: Meter) -> None:
        check_folder(folder, "--cache")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._sample = _digest(meter)

    def load(self, trial: Trial) -> Measurement | None:
        with suppress(Error):  # it is absent, or damaged and will be written again
            return read_measurement(path) if (path := self._path(trial)) else None
        return None

    def save(self, trial: Trial, found: Measurement) -> None:
        if path := self._path(trial):
            fields = {**vars(found), **vars(found.outcome), "outcome": None}
            arrays = {name: v for name, v in fields.items() if isinstance(v, np.ndarray)}
            body = {name: fields[name] for name in ("views", "spread", "looseness")}
            body["relabelling"] = found.relabelling and str(found.relabelling)
            write_document(path, _KIND, _FORMAT, body, arrays)

    def _path(self, trial: Trial) -> Path | None:
        if self._sample is None or (spec := spec_of(trial.step)) is None:
            return None
        key = hashlib.sha256(self._sample + repr((spec, trial.as_whole)).encode())
        return self.folder / f"{key.hexdigest()[:32]}.safetensors"


def read_measurement(path: PathLike) -> Measurement:
    body, arrays = read_document(path, _KIND, _FORMAT)
    outcome = Outcome(*map(arrays.pop, ("gains", "probabilities", "plain_probabilities")))
    body["relabelling"] = body["relabelling"] and read_relabelling(body["relabelling"])
    return Measurement(outcome=outcome, **{**body, **arrays})


@functools.cache
def _code_digest() -> str:
    """Any change to the package may change a measurement, with or without a new version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _digest(meter: Meter) -> bytes | None:
    data, objective, features = meter.data, meter.task.objective, meter.features
    network = features and features.network
    if not isinstance(network, Backbone | None):
        return None
    facts = [_code_digest(), SETTINGS, meter.seed, meter.most, data.task, data.form]
    facts += [meter.trained, meter.zoom]
    facts += [network and network.blueprint, features and features.bfloat16]
    digest = hashlib.sha256(repr(facts).encode())
    # The losses of a model that knows nothing show how the classes are weighted.
    tables: list[Any] = [keys_of(data), meter.groups, objective.losses(0 * objective.values)]
    tables += [meter.patches.model.clean.values.cpu()]  # which windows count, and how much
    tables += [objective.numbers, objective.values]
    tables += vars(data.targets)["values"] if data.targets else ()
    tables += [p.detach().float().cpu() for p in network.parameters()] if network else []
    for table in tables:
        digest.update(np.ascontiguousarray(table).tobytes())
    return digest.digest()
