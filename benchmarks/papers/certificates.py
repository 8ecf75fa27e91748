"""Certificates for a plain, an augmented and an averaged network on Fashion-MNIST."""

from __future__ import annotations

import argparse
import functools
import itertools

import orbitwise as ow
from benchmarks.common import dataset, print_table, save_json, timed

METHODS = ("none", "augment", "average")
PRIORS = ("learned", "data-free")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6000)
    parser.add_argument("--full", action="store_true", help="all 60,000 images")
    parser.add_argument("--transform", default="hflip")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=PRIORS)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)
    data = ow.load(dataset("fashion-mnist"), samples="all" if options.full else options.samples)
    cases = list(itertools.product(options.priors, options.methods))
    # They share δ, so that all the lines hold together.
    certify = functools.partial(
        ow.certify, data, transforms=options.transform, epochs=options.epochs, runs=len(cases)
    )
    rows = []
    for prior, method in cases:
        found, seconds = timed(functools.partial(certify, prior=prior, method=method))
        shares = found.bound, found.empirical_error, found.test_error, found.test_bound
        rows.append(
            (
                *(prior, found.posterior.model, method, found.n),
                *(f"{share:.2%}" for share in shares),
                *(f"{found.kl:.1f}", f"{seconds:.0f}"),
            )
        )
    headings = (
        *("prior", "model", "method", "n", "certificate"),
        *("empirical error", "test error", "held-out bound", "KL", "seconds"),
    )
    print_table(headings, rows)
    save_json("certificates", [dict(zip(headings, row, strict=True)) for row in rows])
