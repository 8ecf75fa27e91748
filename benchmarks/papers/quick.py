"""The covers and the MLP's gap, very small, on the built-in digits."""

import orbitwise as ow
from benchmarks.papers import covers, mlp
from benchmarks.papers.published import Row, Table


def main(arguments: list[str]) -> None:
    data = ow.load("demo", samples=100)
    unpublished = Table("demo", 24, (), dict.fromkeys(("Base", "Flip"), Row((None, None), 0, 0)))
    covers.report(unpublished, [data], [(2, 4)])
    mlp.report(data, (10,), 1, model="mlp:32", epochs=10)
