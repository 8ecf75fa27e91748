"""The reading options that every function accepts."""

from __future__ import annotations

from typing import TypedDict


class Reading(TypedDict, total=False):
    """See :func:`orbitwise.load`."""

    layout: str | None
