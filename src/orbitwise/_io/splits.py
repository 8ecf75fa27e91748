"""The names that training and test sets go by."""

import re
from collections.abc import Iterable

TRAIN, TEST, VALIDATION = "train", "test", "validation"

_ROLES = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), TRAIN),
    **dict.fromkeys(("test", "testing", "testset", "t10k"), TEST),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), VALIDATION),
}
_UNLABELLED = "unlabell?ed|unsup(ervised)?"
_APART = re.compile(f"(?<![a-z])({_UNLABELLED}|extra|pred(ict(ions?)?)?|inference)(?![a-z])")


def role_of(name: str) -> str | None:
    """The split that the whole name stands for."""
    return _ROLES.get(name.lower())


def role_in(name: str) -> str | None:
    """The split that a word of the name stands for, as in ``seg_train`` or ``val2017``."""
    roles = map(role_of, reversed(re.findall("[tT]10[kK]|[A-Za-z]+", name)))
    return next(filter(None, roles), None)


def is_set_apart(name: str) -> bool:
    """Whether a split of this name is neither trained nor tested on, as ``train_extra`` is."""
    return _APART.search(name.lower()) is not None


def means_unlabelled(name: str) -> bool:
    return re.fullmatch(_UNLABELLED, name.lower()) is not None


def held_out_file(file: str, *, bare: bool = False) -> str:
    """``Name_TEST.tsv`` for ``Name_TRAIN.tsv``; empty for other names. ``bare`` lets ``train.csv``
    count."""
    start = r".*_|.*/|" if bare else ".*_"
    if not (found := re.fullmatch(rf"({start})(TRAIN|train)(\.(?i:tsv|txt|csv|xlsx|ts))?", file)):
        return ""
    return found[1] + ("TEST" if found[2].isupper() else "test") + (found[3] or "")


def in_order_of_use(roles: Iterable[str | None]) -> list[str]:
    """The data first, then its test set, then what is left over."""
    present = set(roles)
    order = (TRAIN, TEST, VALIDATION) if TRAIN in present else (VALIDATION, TEST)
    return [role for role in order if role in present]
