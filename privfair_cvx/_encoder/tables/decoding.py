"""From bytes to text, when nobody recorded the encoding."""

from __future__ import annotations

import chardet

# With the Central European and Turkish code pages among these, most Western text is misread.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def encoding_of(sample: bytes) -> str:
    """The likeliest encoding. The detector names none for text that has control characters."""
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


def decode(content: bytes) -> str:
    """A small file's text, with U+FFFD for any byte that does not fit its encoding."""
    return content.decode(encoding_of(content), "replace")
