"""Joining what is computed batch by batch."""

from collections.abc import Iterable

from torch import Tensor


def joined(batches: Iterable[Tensor], rows: int) -> Tensor:
    """``torch.cat`` of batches with so many rows in all, which holds only one of them at a time.

    Small results that are kept between large temporaries split the heap, so that it keeps growing.
    """
    whole, done = None, 0
    for batch in batches:
        whole = batch.new_empty(rows, *batch.shape[1:]) if whole is None else whole
        whole[done : done + len(batch)] = batch
        done += len(batch)
    assert whole is not None
    assert done == rows
    return whole
