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
    words = b" ".join(
        dict.fromkeys(w for w in re.findall(rb"[A-\xff]+", content) if not w.isascii())
    )
    accents, letters = (len(re.findall(kind, words)) for kind in (rb"[\x80-\xff]", rb"[A-Za-z]"))
    has_kana = re.search(rb"[\x82\x83]", words)  # bytes that the other code pages hardly use
    if has_kana and "\ufffd" not in content.decode("cp932", "replace"):
        return "cp932"
    if letters >= 0.75 * accents:
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(words, cp_isolation=_OTHER_SCRIPTS).best()
    return best.encoding if best else "cp1252"
