"""The names that training and test sets go by."""

import re
from collections.abc import Iterable

TRAIN, TEST, VALIDATION = "train", "test", "validation"

_ROLES = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), TRAIN),
    **dict.fromkeys(("test", "testing", "testset", "t10k"), TEST),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), VALIDATION),
}


def role_of(name: str) -> str | None:
    """The split that the whole name stands for."""
    return _ROLES.get(name.lower())


def role_in(name: str) -> str | None:
    """The split that a word of the name stands for, as in ``seg_train`` or ``val2017``."""
    roles = map(role_of, reversed(re.findall("[tT]10[kK]|[A-Za-z]+", name)))
    return next(filter(None, roles), None)


def in_order_of_use(roles: Iterable[str | None]) -> list[str]:
    """The data first, then its test set, then what is left over."""
    present = set(roles)
    order = (TRAIN, TEST, VALIDATION) if TRAIN in present else (VALIDATION, TEST)
    return [role for role in order if role in present]
