import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from orbitwise._cli import main

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets."""
    folder = Path(os.environ.get("ORBITWISE_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("ORBITWISE_DATA does not name the folder of real datasets")
    return folder


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def is_one_error(self, *words):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("Error: ")
        assert self.err.count("\n") == 1, self.err
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code, *capsys.readouterr())

    return run
