import weakref

import torch

from orbitwise._core.batches import joined


def test_batches_are_joined_in_order_and_not_kept():
    whole, seen = torch.arange(21).view(7, 3), []

    def batches():
        for part in whole.split(2):
            assert not any(earlier() is not None for earlier in seen[:-1])
            batch = part.clone()
            seen.append(weakref.ref(batch))
            yield batch

    assert torch.equal(joined(batches(), 7), whole)
