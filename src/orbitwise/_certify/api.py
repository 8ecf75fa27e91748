"""What can be proven about the error?"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from typing_extensions import Unpack

from orbitwise._certify.stochastic import (
    AveragingClassifier,
    Gaussians,
    held_out_errors,
    sampled_error,
)
from orbitwise._certify.training import PRIOR_SCALES, BoundTrainer, fingerprint, split_for_bound
from orbitwise._core.dataset import Dataset, require_classes, subset
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import NOT_IN_JSON, Record, Result
from orbitwise._core.transformation import Transformation, refuse_relabelling
from orbitwise._evidence import plan_views
from orbitwise._io import DataLike, Reading, Source, open_source
from orbitwise._models.small import NETWORKS, StandardiseOverall, small_network
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.bounds import binomial_bound, kl_bound, monte_carlo_bound
from orbitwise.bounds._checks import failure_chance
from orbitwise.bounds._pac_bayes import LEAST_EXAMPLES, price_of_a_nat
from orbitwise.transforms._candidates import Specs, parse_product
from orbitwise.transforms._grammar import parse, spec_of

METHODS = ("none", "augment", "average")
PRIORS = ("learned", "data-free")

_MONTE_CARLO_SHARE = 0.2
"""Of δ. The rest goes to the PAC-Bayes bound, in equal parts for each choice."""

_TRAINING, _COUNTING = 1, 2  # independent streams of one seed


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior(Record):
    """All that defines the certified predictor. Vectors follow the network's parameters."""

    model: str
    width: int
    input_offset: float
    input_spread: float
    prior_scale: float
    """The prior's deviation, times the root of a unit's number of inputs."""
    prior_mean: np.ndarray = field(metadata=NOT_IN_JSON)
    shift: np.ndarray = field(metadata=NOT_IN_JSON)
    """From the prior's mean to the posterior's, in prior deviations."""
    log_ratio: np.ndarray = field(metadata=NOT_IN_JSON)
    """The log of the posterior's deviation over the prior's."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Setting(Record):
    """What was trained, on what, and how δ is shared."""

    data: DataSummary
    transform: str
    """A policy file's steps are spelled out, so that checking needs no other file."""
    method: str
    views: int
    """Averaged for each prediction, as test-time augmentation."""
    prior: str
    n: int
    """How many independent items the bound rests on."""
    n_prior: int
    """How many items the prior was learned on."""
    delta: float
    """The chance that the certificate is false."""
    choices: int
    """Preset options that share δ: the prior's scales, times the runs that are compared."""
    posterior: Posterior
    bound_rows: np.ndarray
    fingerprint: str
    """Of the items in ``bound_rows``."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(Setting, Result):
    """What :func:`orbitwise.certify` returns. :meth:`save` keeps the posterior too."""

    bound: float
    """With probability 1 − δ, the predictor's 0-1 error on new items is at most this."""
    vacuous: bool
    """Whether guessing a class at random would do as well."""
    predictor: str
    """What exactly is certified, in words."""
    empirical_error: float
    """On the bound's examples, estimated from ``draws`` networks."""
    empirical_error_bound: float
    """That estimate with the Monte Carlo correction."""
    draws: int
    kl: float
    """From the posterior to the prior, in nats."""
    runs: int
    """How many certificates share δ."""
    test_error: float | None
    test_bound: float | None
    """The binomial bound from the test set. It has a δ of its own."""
    n_test: int
    assumptions: tuple[str, ...]
    """What must be true for ``bound`` to hold."""

    def check(
        self,
        data: DataLike,
        labels: Any = None,
        *,
        transforms: Specs | None = None,
        test: DataLike = None,
        draws: int | None = None,
        seed: int = 0,
        size: int | tuple[int, int] | Literal["native"] | None = None,
        device: str | torch.device = "cpu",
        **reading: Unpack[Reading],
    ) -> Certificate:
        """Work out every figure again from the posterior and the data, without training.

        With the original ``seed`` the draws repeat. ``transforms`` is needed only if no spec names
        them. That a learned prior saw none of the bound's examples is taken on trust.
        """
        place, seed = resolve_device(device), whole_number("--seed", seed, least=0)
        source, own_seed = open_source(data, labels, test=test, **reading), self.data.seed
        sample = _read(source, self.data.items, own_seed, size, test is not None)
        examples = subset(sample, np.flatnonzero(np.isin(sample.rows, self.bound_rows)))
        if fingerprint(examples) != self.fingerprint:
            raise Error(
                f"{sample.source} does not hold the items that were certified. "
                f"Pass the data of {self.data.source}, with the same --size and --layout."
            )
        family = parse_product(transforms or self.transform) if self.views > 1 else parse("none")
        own = replace(self, data=summarise(sample, own_seed), n=len(examples))
        count = self.draws if draws is None else whole_number("--draws", draws, least=1)
        return _prove(own, family, examples, self.runs, count, seed, place)


def certify(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    method: Literal["none", "augment", "average"] | None = None,
    prior: Literal["learned", "data-free"] = "learned",
    prior_share: float = 0.5,
    delta: float = 0.05,
    runs: int = 1,
    model: str | None = None,
    width: int = 16,
    epochs: int = 10,
    draws: int | None = None,
    test: DataLike = None,
    views: int | None = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Certificate:
    """Train a stochastic network by lowering a PAC-Bayes bound, and prove a bound on its error.

    Args:
        transforms: One transformation, or several to be applied in turn.
        method: By default ``average`` if there are transforms, and otherwise ``none``.
        prior: ``learned`` spends ``prior_share`` of the data on the prior's mean.
        runs: How many certificates for these data you will compare. They share δ.
        model: ``cnn``, ``mlp``, ``linear`` or ``edges``. By default ``cnn``; but ``edges`` for
            images under a data-free prior, which charges for every weight that moves.
        epochs: For a learned prior, or else for the posterior.
        draws: Networks drawn to estimate the error. By default 2n, from 2000 to 100,000.

    The other arguments are those of :func:`load`.
    """
    family = parse_product(transforms)
    refuse_relabelling(family, "certify")
    how = one_of("--method", method or ("none" if transforms is None else "average"), METHODS)
    is_learned = one_of("--prior", prior, PRIORS) == "learned"
    share, delta = failure_chance("--prior-share", prior_share), failure_chance("--delta", delta)
    runs, width = whole_number("--runs", runs, least=1), whole_number("--width", width, least=1)
    epochs, place = whole_number("--epochs", epochs, least=1), resolve_device(device)
    draws = None if draws is None else whole_number("--draws", draws, least=1)
    name = None if model is None else one_of("--model", model, NETWORKS)
    source = open_source(data, labels, test=test, **reading)
    sample = _read(source, samples, seed, size, test is not None)
    name = name or ("edges" if not is_learned and sample.form.kind == "image" else "cnn")
    for_prior, examples = split_for_bound(sample, share if is_learned else 0, seed)
    if len(examples) < LEAST_EXAMPLES or (is_learned and not len(for_prior)):
        raise Error(
            f"{sample.source} leaves {len(examples)} independent examples for the bound and "
            f"{len(for_prior)} for the prior; the bound needs {LEAST_EXAMPLES}, and a learned "
            "prior 1. Give more distinct items: copies count once."
        )

    orbit = plan_views(family, sample, views, seed)
    averaged = orbit if how == "average" else plan_views(parse("none"), sample, None, seed)
    scaling = (
        StandardiseOverall.fitted_to(for_prior.x) if is_learned else StandardiseOverall(0.0, 1.0)
    )
    predictor = _predictor(name, width, scaling, len(sample.classes), averaged, place)
    trainer = BoundTrainer(
        predictor, orbit if how == "augment" else None, _generator(seed, _TRAINING)
    )
    choices = len(PRIOR_SCALES) * runs
    price = functools.partial(
        price_of_a_nat, n=len(examples), delta=(1 - _MONTE_CARLO_SHARE) * delta, choices=choices
    )
    weights, scale = trainer.train(for_prior, examples, epochs, price)
    setting = Setting(
        data=summarise(sample, seed),
        transform="none" if how == "none" else spec_of(family) or family.spec,
        method=how,
        views=averaged.size,
        prior=prior,
        n=len(examples),
        n_prior=len(for_prior),
        delta=delta,
        choices=choices,
        posterior=Posterior(
            model=name,
            width=width,
            input_offset=scaling.offset,
            input_spread=scaling.spread,
            prior_scale=scale,
            prior_mean=weights.centre.cpu().numpy(),
            shift=weights.shift.cpu().numpy(),
            log_ratio=weights.log_ratio.cpu().numpy(),
        ),
        bound_rows=np.sort(examples.rows),
        fingerprint=fingerprint(examples),
    )
    draws = draws or min(max(2 * len(examples), 2000), 100_000)
    return _prove(setting, averaged.transformation, examples, runs, draws, seed, place)


def _prove(
    setting: Setting,
    family: Transformation,
    examples: Dataset,
    runs: int,
    draws: int,
    seed: int,
    device: torch.device,
) -> Certificate:
    """The figures, from what is saved and nothing else."""
    orbit = plan_views(family, examples, setting.views, setting.data.seed)
    predictor, weights = _restore(setting, orbit, device)
    generator, delta, test = _generator(seed, _COUNTING), setting.delta, examples.test
    error, kl = sampled_error(predictor, weights, examples, draws, generator), float(weights.kl())
    # Each compared run makes an estimate of its own, so each needs its own part of this δ.
    corrected = monte_carlo_bound(error, draws=draws, delta=_MONTE_CARLO_SHARE * delta / runs).value
    choices, rest = len(PRIOR_SCALES) * runs, (1 - _MONTE_CARLO_SHARE) * delta
    bound = kl_bound(corrected, kl=kl, n=len(examples), delta=rest, choices=choices).value
    test_error = test_bound = None
    if test is not None and test.y is not None:
        wrong = held_out_errors(predictor, weights, test, generator)
        test_error = wrong / len(test)
        test_bound = binomial_bound(wrong, n=len(test), delta=delta / runs).value
    return Certificate(
        **{**{f.name: getattr(setting, f.name) for f in fields(Setting)}, "choices": choices},
        bound=bound,
        vacuous=bound >= 1 - 1 / len(setting.data.classes),
        predictor=_describe(setting),
        empirical_error=error,
        empirical_error_bound=corrected,
        draws=draws,
        kl=kl,
        runs=runs,
        test_error=test_error,
        test_bound=test_bound,
        n_test=0 if test is None or test.y is None else len(test),
        assumptions=_assumptions(setting, runs),
    )


def _restore(
    setting: Setting, orbit: Orbit, device: torch.device
) -> tuple[AveragingClassifier, Gaussians]:
    saved = setting.posterior
    name = one_of("model", saved.model, NETWORKS)
    scaling = StandardiseOverall(saved.input_offset, saved.input_spread)
    predictor = _predictor(name, saved.width, scaling, len(setting.data.classes), orbit, device)
    centre, shift, log_ratio = (
        torch.tensor(vector, dtype=torch.float32, device=device)
        for vector in (saved.prior_mean, saved.shift, saved.log_ratio)
    )
    start = predictor.initial_weights()
    is_sound = saved.prior_scale in PRIOR_SCALES and all(
        vector.shape == start.shape for vector in (centre, shift, log_ratio)
    )
    if is_sound and setting.prior == "data-free":
        is_unscaled = (scaling.offset, scaling.spread) == (0, 1)
        is_sound = is_unscaled and torch.allclose(centre, start, atol=1e-6)
    if not is_sound:
        raise Error("The saved prior is not one of the preset priors. Run certify again.")
    deviation = predictor.natural_scales() * saved.prior_scale
    return predictor, Gaussians(centre, deviation, shift, log_ratio)


def _predictor(
    name: str,
    width: int,
    scaling: StandardiseOverall,
    classes: int,
    orbit: Orbit,
    device: torch.device,
) -> AveragingClassifier:
    network = small_network(name, orbit.form.shape, classes, width=width, seed=orbit.seed)
    return AveragingClassifier(nn.Sequential(scaling, network), orbit, device)


def _read(source: Source, samples: Any, seed: int, size: Any, was_given_test: bool) -> Dataset:
    sample = source.with_test(source.read(samples, seed, size))
    require_classes(sample)
    if was_given_test and sample.test is not None and sample.test.y is None:
        raise Error(f"--test {sample.test.source} has no labels. Give a labelled test set.")
    return sample


def _generator(seed: int, stream: int) -> torch.Generator:
    state = np.random.SeedSequence([seed, stream]).generate_state(1)
    return torch.Generator().manual_seed(int(state[0]))


def _describe(setting: Setting) -> str:
    step = {
        "none": "is applied to the item",
        "augment": f"is applied to the item as it is ({setting.transform} served only in training)",
        "average": f"averages its probabilities over {setting.views} views by {setting.transform}",
    }[setting.method]
    return (
        f"For each item, a fresh {setting.posterior.model} network is drawn from the posterior and "
        f"{step}; the likeliest class wins. The network of mean weights is not covered."
    )


def _assumptions(setting: Setting, runs: int) -> tuple[str, ...]:
    data = setting.data
    compared = "no other run is" if runs == 1 else f"at most {runs} preset runs are"
    facts = {
        "the examples are independent draws from the distribution of new items": True,
        f"the options were chosen without these data, and {compared} compared": True,
        "classes occur in the shares of the balanced sample": data.items < data.total,
        "a new item is one member of a new group of copies or relatives, each of which counted "
        "once": setting.n + setting.n_prior < data.items,
    }
    return tuple(fact for fact, applies in facts.items() if applies)
