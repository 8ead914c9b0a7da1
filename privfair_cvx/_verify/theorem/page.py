"""Paragraphs and displays that are written once, in a small part of LaTeX, and shown either way.

A user's words never enter that markup. Each is held apart behind a numbered mark, and is put in
last, as text.
"""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

_WIDTH = 96
_MARK = re.compile(r"@(\d+)@")
_IN_PLAIN_TEXT = [
    (r"\\(?:mathrm|mbox|textbf)\{([^{}]*)\}", r"\1"),
    (r"\\times 10\^\{(-?\d+)\}", r"e\1"),
    (r"([_^])\{([^{}]*)\}", r"\1(\2)"),
    (r"\\le\b", "<="),
    (r"\\ge\b", ">="),
    (r"\\cdot\b", "*"),
    (r"\\infty\b", "inf"),
    (r"\\[ ,]", " "),
    (r"[\\$]", ""),
]
# The accents that every TeX has in its typewriter font, by their combining characters.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030c\u0327", "`'^~=\"vc", strict=True))


class Display(NamedTuple):
    """Rows of mathematics. `columns` has an "l" or an "r" for each cell of a row."""

    columns: str
    rows: list[list[str]]


class Page:
    def __init__(self) -> None:
        self.blocks: list[str | Display] = []
        self._words: list[str] = []

    def words(self, text: str) -> str:
        """The mark that stands for a user's text, within mathematics."""
        self._words.append(text)
        return f"@{len(self._words) - 1}@"

    def name(self, name: object) -> str:
        """Likewise. A name that could pass for more than a name is put in quotes."""
        is_bare = isinstance(name, str) and name.isidentifier()
        return self.words(str(name) if is_bare else repr(name))

    def _filled(self, markup: str, show: Callable[[str], str]) -> str:
        return _MARK.sub(lambda mark: show(self._words[int(mark[1])]), markup)

    def text(self, markup: str) -> str:
        for pattern, replacement in _IN_PLAIN_TEXT:
            markup = re.sub(pattern, replacement, markup)
        return self._filled(markup, str)

    def _wrapped(self, paragraph: str) -> str:
        """No line ends within a formula. The spaces there are hidden as nulls meanwhile."""
        pieces = list(map(self.text, paragraph.split("$")))
        pieces[1::2] = [formula.replace(" ", "\0") for formula in pieces[1::2]]
        lines = textwrap.fill(
            "".join(pieces), _WIDTH, break_long_words=False, break_on_hyphens=False
        )
        return lines.replace("\0", " ")

    def plain(self) -> str:
        shown: list[str] = []
        for block in self.blocks:
            if isinstance(block, str):
                shown.append(self._wrapped(block))
                continue
            rows = [list(map(self.text, row)) for row in block.rows]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            specs = [
                f"{'<>'[side == 'r']}{n}" for side, n in zip(block.columns, widths, strict=True)
            ]
            shown += [("    " + "  ".join(map(format, row, specs))).rstrip() for row in rows]
        return "\n".join(shown)

    def latex(self) -> str:
        shown: list[str] = []
        for block in self.blocks:
            if isinstance(block, str):
                is_new_paragraph = shown and not shown[-1].endswith(r"\]")
                shown.append(f"\n{block}" if is_new_paragraph else block)
            elif block.columns == "l" and len(block.rows) == 1:
                shown.append(rf"\[ {block.rows[0][0]} \]")
            else:
                # An empty group keeps a row that begins with a bracket from being an argument.
                rows = " \\\\{}\n".join(" & ".join(row) for row in block.rows)
                shown.append(f"\\[\\begin{{array}}{{{block.columns}}}\n{rows}\n\\end{{array}}\\]")
        return self._filled("\n".join(shown), _as_latex_text)


def _as_latex_text(text: str) -> str:
    if re.fullmatch(r"[A-Za-z]|\d+", text, re.ASCII):
        return text
    return rf"\texttt{{{''.join(map(_as_latex_character, text))}}}"


def _as_latex_character(character: str) -> str:
    """A character that TeX may lack a font for is given by its code point."""
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if character.isascii() and character.isprintable():
        is_safe = character.isalnum() or character in "().,"
        return (
            character if is_safe else r"\ " if character == " " else rf"{{\char{ord(character)}}}"
        )
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"[U+{ord(character):04X}]"


def number(value: float | str) -> str:
    """A number, or its text, as mathematics. A double is given by its shortest decimal."""
    text = value if isinstance(value, str) else repr(float(value) + 0.0).removesuffix(".0")
    digits, _, exponent = text.partition("e")
    return digits.replace("inf", r"\infty") + (
        rf"\times 10^{{{int(exponent)}}}" if exponent else ""
    )
