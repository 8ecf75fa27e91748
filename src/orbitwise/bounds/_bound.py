"""A number, with what it bounds and what it takes for granted."""

from dataclasses import dataclass

from orbitwise._core.result import Record

INDEPENDENT = "the examples are independent draws from one distribution"


@dataclass(frozen=True, kw_only=True, repr=False)
class Bound(Record):
    """An upper bound, proven if its assumptions hold. ``float(bound)`` is its value."""

    name: str
    quantity: str
    """What is bounded."""
    value: float
    trivial: float
    """What holds without any theorem; infinite if nothing does."""
    vacuous: bool
    """Whether the value is no better than ``trivial``."""
    assumptions: tuple[str, ...]
    delta: float | None = None
    """The chance, over the sample, that it fails; None if it always holds."""
    epsilon: float | None = None
    """The radius of the cover that it rests on."""

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        chance = "" if self.delta is None else f" with probability {1 - self.delta:g}"
        verdict = "vacuous" if self.vacuous else "not vacuous"
        return (
            f"{self.name}: {self.quantity} ≤ {self.value:.6g}{chance} ({verdict}), "
            f"if {'; '.join(self.assumptions)}"
        )


def stated(
    name: str,
    quantity: str,
    value: float,
    trivial: float,
    *assumptions: str,
    delta: float | None = None,
    epsilon: float | None = None,
) -> Bound:
    return Bound(
        name=name,
        quantity=quantity,
        value=float(value),
        trivial=float(trivial),
        vacuous=bool(value >= trivial),
        assumptions=assumptions,
        delta=delta,
        epsilon=epsilon,
    )
