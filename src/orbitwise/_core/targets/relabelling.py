"""Labels that change with the item: a flip turns "left" into "right", or negates an angle."""

from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.errors import Error


@dataclass(frozen=True)
class Relabelling:
    """What a mirroring does to the labels. Doing it twice undoes it."""

    swaps: tuple[tuple[int, int], ...] = ()
    """Pairs of classes, tags or columns, by index."""
    negates: tuple[int, ...] | None = ()
    """The columns of numbers that change sign; None for all."""

    def __str__(self) -> str:
        """As a spec writes it."""
        signs = ["/".join(["negate", *map(str, self.negates or ())])] * (self.negates != ())
        return ",".join([*signs, *(f"{a}/{b}" for a, b in self.swaps)])

    @property
    def partners(self) -> dict[int, int]:
        """The swaps, both ways round."""
        return dict([*self.swaps, *((b, a) for a, b in self.swaps)])

    def exchange(self, classes: Tensor) -> Tensor:
        """Each class index replaced by its partner's."""
        self.require_no_signs()
        result = classes.clone()
        for a, b in self.swaps:
            if classes.is_floating_point() or max(a, b) <= torch.iinfo(classes.dtype).max:
                result.masked_fill_(classes == a, b).masked_fill_(classes == b, a)
            else:
                raise Error(f"relabel={self} names a class that {classes.dtype} cannot hold.")
        return result

    def order(self, columns: int) -> list[int]:
        """For each column, the one that it comes from."""
        named = [*(column for pair in self.swaps for column in pair), *(self.negates or ())]
        if max(named, default=-1) >= columns:
            raise Error(
                f"relabel={self} names column {max(named)}, and the labels have {columns}. "
                "Count them from 0."
            )
        partners = self.partners
        return [partners.get(column, column) for column in range(columns)]

    def require_no_signs(self) -> None:
        if self.negates != ():
            raise Error(
                f"relabel={self} changes the sign of a number, and these labels are classes or "
                "tags. Name pairs to swap, as in relabel=0/1, or use --task regression."
            )
