"""What a reader should know before trusting a ranking."""

import numpy as np

from orbitwise._core.dataset import Dataset
from orbitwise._rank.scorer import Scorer
from orbitwise._samples.near_copies import count_near_copies

_PHOTO_SIDE = 64
_UNEVEN = 2


def remarks(scorer: Scorer, *, informed: bool, balance: bool) -> list[str]:
    notes, sizes = [], np.unique(scorer.labels, return_counts=True)[1]
    if not informed:
        notes.append(
            f"Cannot tell: the proxy model gets {scorer.accuracy:.0%} right, which is not clearly "
            f"above chance ({scorer.chance:.0%}). Check the labels, or raise --samples or --size."
        )
    if balance and sizes.max() >= _UNEVEN * sizes.min():
        notes.append(
            f"The classes have from {sizes.min():,} to {sizes.max():,} items, and each class "
            "counts the same. --no-balance counts each item instead."
        )
    if copies := count_near_copies(scorer.data):
        notes.append(
            f"{copies:,} items are near copies of others, such as frames of one video. Each set "
            "of them is left out together."
        )
    return notes


def fine_tuning_hint(data: Dataset, native_side: int) -> list[str]:
    is_photo = data.form.kind == "image" and data.form.shape[0] in (1, 3)
    hint = (
        "This advice is for training from scratch. If you fine-tune, name your backbone: "
        "--features timm/resnet18.a1_in1k."
    )
    return [hint] if is_photo and native_side >= _PHOTO_SIDE else []
