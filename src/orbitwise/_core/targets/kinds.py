"""The five kinds of target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.targets.motion import Motion

IGNORE = 255
"""In a mask: no class is known here."""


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
        self._require_no_signs()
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

    def _require_no_signs(self) -> None:
        if self.negates != ():
            raise Error(
                f"relabel={self} changes the sign of a number, and these labels are classes or "
                "tags. Name pairs to swap, as in relabel=0/1, or use --task regression."
            )


class Targets(ABC):
    """One entry for each item. ``Dataset.classes`` names its classes, tags or columns."""

    task: ClassVar[str]
    nouns: ClassVar[tuple[str, str]]
    """What ``Dataset.classes`` counts, in the singular and the plural."""
    label: ClassVar[str] = "class"
    """The same in one word, as in "the effect on each class"."""
    metric: ClassVar[str]
    """What a trained network is judged by."""
    skill: ClassVar[str] = (
        "names the class at {score:.0%} of the points tried (chance: {chance:.0%})"
    )
    """Follows "a small proxy model, which"."""
    how_to_verify: ClassVar[str] = "check it by training (orbitwise compare)"
    """What a user can do about a step that the proxy model cannot judge."""
    is_default: ClassVar[bool] = False
    """Whether every library, flag and file assumes this task where none is named."""
    has_places: ClassVar[bool] = False
    """Whether they lie in the image, and so move with its pixels."""
    is_map: ClassVar[bool] = False
    """Whether each pixel has one, so that a step must fill in what it brings into the frame."""
    has_objects: ClassVar[bool] = False
    """Whether an item has a list of them, from which a step drops those that leave the frame."""

    @abstractmethod
    def take(self, index: Tensor) -> Self:
        """Those of the items at ``index``."""

    @abstractmethod
    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        """With the relabelling applied to the items where ``mirrored`` is true."""

    @abstractmethod
    def presence(self, classes: int) -> Tensor:
        """N×classes: whether each item holds each class. It holds every column of numbers."""

    def moved(self, motion: Motion) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class _Table(Targets):
    values: Tensor

    def take(self, index: Tensor) -> Self:
        return type(self)(self.values[index])

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        rows = mirrored.to(self.values.device)
        return type(self)(self.values.index_put((rows,), self._mirror(relabelling, rows)))

    def presence(self, classes: int) -> Tensor:
        return _presence(self.values.unbind(), classes)

    def _mirror(self, relabelling: Relabelling, rows: Tensor) -> Tensor:
        return relabelling.exchange(self.values[rows])


class Classes(_Table):
    """N indices."""

    task, nouns, metric = "classification", ("class", "classes"), "accuracy"
    skill = "gets {score:.0%} right (chance: {chance:.0%})"
    is_default = True


class Tags(_Table):
    """N×K zeros and ones, as ``uint8``."""

    task, nouns, label, metric = "multilabel", ("tag", "tags"), "tag", "mean AP"
    skill = "has a mean AP of {score:.0%} (chance: {chance:.0%})"

    def presence(self, classes: int) -> Tensor:
        return self.values.bool()

    def _mirror(self, relabelling: Relabelling, rows: Tensor) -> Tensor:
        relabelling._require_no_signs()
        return self.values[rows][:, relabelling.order(self.values.shape[1])]


class Numbers(_Table):
    """N×K, as ``float32``."""

    task, nouns, metric = "regression", ("number to predict", "numbers to predict"), "R²"
    label, skill = "column", "has an R² of {score:.2f}"

    def presence(self, classes: int) -> Tensor:
        return torch.ones_like(self.values, dtype=torch.bool)

    def _mirror(self, relabelling: Relabelling, rows: Tensor) -> Tensor:
        swapped = self.values[rows][:, relabelling.order(self.values.shape[1])]
        negated = slice(None) if relabelling.negates is None else list(relabelling.negates)
        swapped[:, negated] = 0 - swapped[:, negated]  # which leaves no −0
        return swapped


class Masks(_Table):
    """N×H×W class indices or ``IGNORE``, as ``uint8``, at the images' size."""

    task, nouns, metric = "segmentation", ("class in masks", "classes in masks"), "mean IoU"
    has_places = is_map = True

    def moved(self, motion: Motion) -> Self:
        return type(self)(motion.maps(self.values, IGNORE))


@dataclass(frozen=True, eq=False)
class Boxes(Targets):
    """For each item a K×5 ``float32`` tensor: x1, y1, x2, y2 and the class.

    Coordinates are in the images' pixels, where pixel i spans i to i + 1.
    """

    values: tuple[Tensor, ...]
    task, nouns, metric = "detection", ("class of boxes", "classes of boxes"), "AP"
    how_to_verify = "train your detector with and without it"
    has_places = has_objects = True

    def take(self, index: Tensor) -> Self:
        return type(self)(tuple(self.values[i] for i in torch.as_tensor(index).tolist()))

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        if not self.values:
            return self
        counts, rows = [len(boxes) for boxes in self.values], torch.cat(self.values)
        chosen = mirrored.repeat_interleave(torch.tensor(counts)).to(rows.device)
        rows[chosen, 4] = relabelling.exchange(rows[chosen, 4])
        return type(self)(tuple(rows.split(counts)))

    def moved(self, motion: Motion) -> Self:
        return type(self)(motion.boxes(self.values))

    def presence(self, classes: int) -> Tensor:
        return _presence([boxes[:, 4].long() for boxes in self.values], classes)


def _presence(items: Sequence[Tensor], classes: int) -> Tensor:
    return torch.stack([item.flatten().bincount(minlength=classes)[:classes] > 0 for item in items])


KINDS: dict[str, type[Targets]] = {k.task: k for k in (Classes, Tags, Numbers, Masks, Boxes)}
