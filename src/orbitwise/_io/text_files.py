"""Bytes as text, in the encodings that editors and spreadsheets write."""

from __future__ import annotations

import codecs
import re

from orbitwise._core.errors import Error

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_SCRIPTS = ["cp1251", "gb18030", "cp932", "cp949", "cp950", "cp1253", "cp1255", "cp1256"]


def decode_text(content: bytes, where: str, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """The text, and a note if its encoding had to be guessed."""
    certain = encoding or _evident_encoding(content)
    chosen = certain or _guess_code_page(content)
    try:
        text = content.decode(chosen)
    except UnicodeError:
        raise Error(f"{where} is not {chosen} text. Save it as UTF-8, or set --encoding.") from None
    notes = () if certain else (f"text taken to be {chosen} (--encoding changes that)",)
    return text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a"), notes


def _evident_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    start = content[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        content.decode()
    except UnicodeDecodeError:
        return None
    return "utf-8"


def _guess_code_page(content: bytes) -> str:
    """Western text has an accent here and there; other scripts fill whole words."""
    runs = re.findall(rb"[\x80-\xff]+", content)
    if sum(map(len, runs)) < 2 * len(runs):
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(dict.fromkeys(re.findall(rb"[\x40-\xff]*[\x80-\xff][\x40-\xff]*", content)))
    best = from_bytes(words, cp_isolation=_OTHER_SCRIPTS)
    return match.encoding if (match := best.best()) else "cp1252"
