"""Keeping users' text as text."""

import unicodedata

_BIDI_OVERRIDES = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """The text with every character that would steer a terminal written as an escape."""
    return "".join(ascii(c)[1:-1] if _steers(c) else c for c in text)


def _steers(character: str) -> bool:
    return character in _BIDI_OVERRIDES or unicodedata.category(character) in ("Cc", "Cs")
