"""The part of Unicode that a C header needs, to read text as the library does.

The library composes text (NFKC), which joins neighbours: half-width ｶ and ﾞ become ガ. C compares
decomposed text instead, which it can make one character at a time.
"""

from __future__ import annotations

import functools
import string
import unicodedata
from collections.abc import Sequence

from privfair_cvx._encoder.tables.values import MISSING_WORDS, fold

# Python's `float` reads these too, and C's `printf` writes some of them.
MISSING_SPELLINGS = sorted(MISSING_WORDS | {"+nan", "-nan"})
_INFINITIES = {"inf": ["+inf", "infinity", "+infinity"], "-inf": ["-infinity"]}
_ALWAYS_READ = (*MISSING_SPELLINGS, "true", "false")
_IN_NUMBERS = set(string.digits + "+-. ")
_LAST_FOLDED = 0x2FFFF  # No later character has a case or a decomposition.


def decomposed(text: str) -> str:
    """Text with each accent apart from its letter."""
    return unicodedata.normalize("NFD", text)


def spellings(key: str) -> list[str]:
    """The folded, decomposed texts that the library reads as this key."""
    return [decomposed(key), *_INFINITIES.get(key, ())]


def characters_of(texts: Sequence[str]) -> dict[str, str]:
    """The characters that can help to spell these texts or a number, and what each stands for."""
    spelled = " ".join(["", *(f"{text}." for text in (*texts, *_ALWAYS_READ)), ""])
    alphabet, letters = set(spelled), _letters(spelled)
    return {
        character: folded
        for character, folded in _folds().items()
        if _IN_NUMBERS.issuperset(folded)
        or (alphabet.issuperset(folded) and _letters(folded) in letters)
    }


def _letters(text: str) -> str:
    """Text without its accents, which may come in any order."""
    return "".join(character for character in text if not unicodedata.combining(character))


@functools.cache
def _folds() -> dict[str, str]:
    """Every character past ASCII that folding or decomposing changes."""
    characters = map(chr, range(0x80, _LAST_FOLDED + 1))
    assigned = (own for own in characters if unicodedata.category(own) not in ("Cn", "Co", "Cs"))
    # The bars keep a space from being stripped.
    folds = ((own, decomposed(fold(f"|{own}|")[1:-1])) for own in assigned)
    return {own: folded for own, folded in folds if folded != own}
