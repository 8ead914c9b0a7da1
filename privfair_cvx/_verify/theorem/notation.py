"""A saved program's terms and sums as mathematics, with the definitions that they need."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import msgspec
import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._base.units import BIT
from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.entropies import as_shannon
from privfair_cvx._verify.theorem.page import Display, Page, number

AnyTerm = saved.Term | saved.Inner | saved.Shannon

_MOST_ROWS = _MOST_COLUMNS = 12  # A larger table is given only by its fingerprint.
_LONGEST_ROW = 72  # In characters, which is about what a printed line holds.
_LONGEST_SUM = 44  # This leaves room for the words before a sum, and for a limit after it.

# The terms and the divergences that are logarithms, and so have a unit.
_LOGARITHMIC = ("entropy", "ldp", "lift", "maximal_leakage", "sibson", "kl", "reverse_kl", "js")
_OF_NO_VARIABLE = {"convex", "distortion", "per_code"}
_VARIABLES = (
    "Below, $k$ is a value of the variable that a term measures. Values of probability zero are "
    "left out."
)
_CONDITIONS = "Likewise $c$ is a value of the variable that it is given, if it is given any."
_KEPT = (
    "Where a term is given one value of an axis, its $p$ is the source conditioned on that value: "
    "the other values are dropped, and what is left is divided by that value's probability."
)
_OTHER = "as the verifier defines it, and is not converted between units"
_FUNCTIONS = {"log": r"\ln", "exp": r"\exp", "maximum": r"\max", "minimum": r"\min"}
# What a formula's atoms mean, where they have no usual sign.
_ATOMS = {
    "huber": r"Here $\mathrm{huber}(x, M)$ is $x^2$ for $|x| \le M$, and else $2M|x| - M^2$.",
    "inverse_ratio": r"Here $\mathrm{inverse\_ratio}(g(t))$ is $t\,g(1/t)$.",
}
# These replace a definition once any such term is conditioned, or has a metric or a δ.
GENERAL_DEFINITIONS = {
    "accuracy": r"$\sum_{c,u} \max_a \sum_k \mathrm{gain}(a,k)\,p(c,k,u)$. Without a gain, it is "
    "the best chance of guessing $k$ from $u$ and $c$",
    "information": r"$\sum_{c,k,u} p(c,k)\,p(u|c)\,f(p(u|k,c)/p(u|c))$, for the divergence's $f$",
    "ldp": r"the largest $\log(p(u|k)/p(u|k'))$, divided by any metric's distance. With a "
    r"$\delta$, it is the least $\log r$ with $\sum_u \max(p(u|k) - r\,p(u|k'), 0) \le \delta$ "
    r"for each pair, and a miss below $10^{-12}$ is a miss of $\delta$",
    "total_variation": r"the largest $\sum_u |p(u|k,c) - p(u|k',c)|/2$",
}
DEFINITIONS = {
    "accuracy": r"$\sum_u \max_a \sum_k \mathrm{gain}(a,k)\,p(k,u)$. Without a gain, it is the "
    "best chance of guessing $k$ from $u$",
    "convex": "the stated function of the channel",
    "distortion": r"$\sum_{y,u} p(y,u)\,\mathrm{matrix}(y,u)$, in which a pair that is never used "
    "adds nothing",
    "expected": "the mean over $U$ of the stated function of the posterior $p(k|u)$",
    "information": r"$\sum_{k,u} p(k)\,p(u)\,f(p(u|k)/p(u))$, for the divergence's $f$",
    "ldp": r"the largest $\log(p(u|k)/p(u|k'))$",
    "lift": r"the largest $|\log(p(u|k)/p(u))|$",
    "maximal_leakage": r"$\log \sum_u \max_k p(u|k)$",
    "per_code": "the largest value that its term gives one code, for each unit of $p(u)$",
    "sibson": r"$a/(a-1) \cdot \log \sum_u (\sum_k p(k)\,p(u|k)^a)^{1/a}$, for the order $a$",
    "total_variation": r"the largest $\sum_u |p(u|k) - p(u|k')|/2$",
}
DIVERGENCES = {
    "kl": r"t \log t",
    "reverse_kl": r"-\log t",
    "js": r"(t \log(2t/(1+t)) + \log(2/(1+t)))/2",
    "hellinger": "(t^{1/2} - 1)^2",
    "chi2": "(t-1)^2",
    "neyman": "(t-1)^2/t",
    "le_cam": "(t-1)^2/(2(t+1))",
    "tv": "|t-1|/2",
    "hockey_stick": r"\max(t - a, 0)",
    "power": "(t^a - 1 - a(t-1))/(a(a-1))",
}


def fingerprint(table: Array) -> str:
    """The SHA-256 of a table as JSON with no spaces, in which whole tables have no decimals."""
    is_whole = bool((abs(table) < 2**53).all() and (table % 1 == 0).all())
    return sha_256((table.astype(np.int64) if is_whole else table + 0.0).tolist())


def sha_256(listed: Any) -> str:
    return hashlib.sha256(json.dumps(listed, separators=(",", ":")).encode()).hexdigest()


def listed_rows(table: Array) -> list[list[str]] | None:
    """The rows along a table's last axis, if they are few and short."""
    rows = np.atleast_2d(table)
    if not 0 < rows.shape[-1] <= _MOST_COLUMNS or rows.size > _MOST_ROWS * rows.shape[-1]:
        return None
    cells = [list(map(number, row)) for row in rows.reshape(-1, rows.shape[-1])]
    return cells if all(len("  ".join(row)) <= _LONGEST_ROW for row in cells) else None


def is_logarithmic(term: AnyTerm) -> bool:
    if isinstance(term, saved.Shannon):
        return True
    if term.kind == "information":
        return getattr(term.arguments.get("divergence"), "name", "kl") in _LOGARITHMIC
    inner = term.arguments.get("term")
    return is_logarithmic(inner) if isinstance(inner, saved.Inner) else term.kind in _LOGARITHMIC


def parts_of(total: saved.Sum, program: saved.Program) -> list[tuple[AnyTerm, float]]:
    """The terms of a sum as it was written, with their weights."""
    parts = (total.written or total).parts
    return [(program.terms[part] if isinstance(part, int) else part, w) for part, w in parts]


def has_unit(total: saved.Sum, program: saved.Program) -> bool:
    """A sum is in the unit of its first term."""
    return any(is_logarithmic(term) for term, _ in parts_of(total, program)[:1])


def aims_at_information(program: saved.Program) -> bool:
    """Whether the objective has a unit."""
    sums = [total for total in (program.objective, *program.worst) if parts_of(total, program)]
    return any(has_unit(total, program) for total in sums[:1])


def _in_bits(nats: float) -> float:
    """The shortest number that gives this double when it is multiplied by log 2."""
    candidates = (float(f"{nats / BIT:.{digits}g}") for digits in range(1, 17))
    return next((bits for bits in candidates if bits * BIT == nats), nats / BIT)


class Notation:
    """Writes on a page, and gathers what must be defined at the end of it."""

    def __init__(self, page: Page, *, in_bits: bool) -> None:
        self.page, self.in_bits = page, in_bits
        self.trusts_own_f = self._is_conditioned = self._keeps_a_value = False
        self.unconverted: dict[str, None] = {}  # The symbols of the divergences that have no unit.
        self._kinds: dict[str, bool] = {}  # Whether each needs its general definition.
        self._atoms: dict[str, None] = {}
        self._divergences: dict[str, tuple[str, str]] = {}  # Each one's symbol and meaning.
        self._functions: dict[str, tuple[str, str]] = {}
        self._tables: dict[str, tuple[str, Array]] = {}

    def amount(self, value: float, *, in_nats: bool) -> str:
        return number(_in_bits(value) if in_nats and self.in_bits else value)

    def sum(self, total: saved.Sum, program: saved.Program, *, in_nats: bool) -> list[str]:
        """A row for each few terms. In bits, a weight that joins two units changes with them."""
        pieces = []
        for term, weight in parts_of(total, program):
            if self.in_bits and in_nats != is_logarithmic(term):
                weight = _in_bits(weight) if in_nats else weight * BIT
            factor = "" if abs(weight) == 1 else rf"{number(abs(weight))} \cdot "
            pieces += [(weight, factor + self.term(term, program))] if weight else []
        constant = (total.written or total).constant
        if constant or not pieces:
            pieces.append((constant, self.amount(abs(constant), in_nats=in_nats)))
        signed = [f"{'-' if weight < 0 else '+'} {text}" for weight, text in pieces]
        signed[0] = f"-{pieces[0][1]}" if pieces[0][0] < 0 else pieces[0][1]
        rows = signed[:1]
        for piece in signed[1:]:
            fits = len(self.page.text(f"{rows[-1]} {piece}")) <= _LONGEST_SUM
            rows[-1:] = [f"{rows[-1]} {piece}"] if fits else [rows[-1], piece]
        return rows

    def term(self, term: AnyTerm, program: saved.Program) -> str:
        sees = program.sees or [program.axes[-1].name]
        if not isinstance(term, saved.Shannon):
            has_axis_for_code = any(axis.name == saved.CODE for axis in program.axes)
            term = term if has_axis_for_code else as_shannon(term, sees) or term
        if isinstance(term, saved.Shannon):
            sides = ";".join(map(self.variables, term.sides))
            given = f"|{self.variables(term.given)}" if term.given else ""
            return f"{'H' if len(term.sides) == 1 else 'I'}({sides}{given})"
        arguments = {name: value for name, value in term.arguments.items() if value is not None}
        is_general = bool(arguments.keys() & {"given", "metric", "delta"})
        self._kinds[term.kind] = self._kinds.get(term.kind, False) or is_general
        self._is_conditioned |= "given" in arguments
        if term.kind == "information" and not is_logarithmic(term):
            self.unconverted[self._argument(arguments["divergence"], program)] = None
        if "of" not in arguments and term.kind in DEFINITIONS.keys() - _OF_NO_VARIABLE:
            arguments = {"of": sees[0] if len(sees) == 1 else sees} | arguments
        shown = [
            ("" if name in ("of", "term", "function") else f"{_word(name)}=")
            + self._argument(value, program)
            for name, value in arguments.items()
        ]
        return rf"{_word(term.kind)}({', '.join(shown)})"

    def variables(self, names: list[str]) -> str:
        return ",".join(map(self.page.name, names))

    def _argument(self, value: Any, program: saved.Program) -> str:
        match value:
            case saved.Inner():
                return self.term(value, program)
            case saved.Divergence():
                return self._divergence(value)
            case saved.Kept():
                name, self._keeps_a_value = self.page.name, True
                kept = [
                    name(axis) if one is None else f"{name(axis)}={name(one)}"
                    for axis, one in value.values.items()
                ]
                return f"({', '.join(kept)})"
            case saved.Matrix():
                return self._table(value.entries)
            case saved.Function():
                return self._function(value)
            case list():
                return f"({self.variables(value)})"
            case float():
                return number(value)
        return self.page.name(value)

    def _divergence(self, f: saved.Divergence) -> str:
        if f.name == saved.CUSTOM:
            self.trusts_own_f |= f.formula is None
            meaning = f"= {self._tree(f.formula)}$" if f.formula else "$ was given to the verifier"
            symbol = rf"\mathrm{{f{len(self._divergences) + 1}}}"
            return self._divergences.setdefault(repr(f), (symbol, meaning))[0]
        family, _, parameter = f.name.partition(":")
        formula, symbol = DIVERGENCES[family], _word(family)
        if parameter:
            a = number(float(parameter))
            limits = {("power", "1"): r"t \ln t", ("power", "0"): r"-\ln t"}
            formula, symbol = limits.get((family, a), f"{formula}$ with $a = {a}"), f"{symbol}({a})"
        return self._divergences.setdefault(f.name, (symbol, f"= {formula}$"))[0]

    def _function(self, function: saved.Function) -> str:
        """A function's name is only the file's word for it, so it is never stated as a fact."""
        if function.expression is None:
            assert function.coefficients is not None
            constant = f"{number(function.constant)} + " if function.constant else ""
            return rf"{constant}\sum_{{y,u}} {self._table(function.coefficients)}(y,u)\,p(u|y)"
        digest = sha_256(msgspec.to_builtins(function.expression, enc_hook=np.ndarray.tolist))
        symbol = rf"\mathrm{{F{len(self._functions) + 1}}}"
        return self._functions.setdefault(digest, (symbol, function.name))[0]

    def _table(self, table: Array) -> str:
        symbol = rf"\mathrm{{M{len(self._tables) + 1}}}"
        return self._tables.setdefault(fingerprint(table), (symbol, table))[0]

    def _tree(self, tree: Any, *, enclosed: bool = False) -> str:
        """A user's formula. An atom that has no sign of its own is written as a call."""
        if isinstance(tree, int | float):
            text = number(tree)
            return f"({text})" if enclosed and not text.replace(".", "").isdigit() else text
        if not isinstance(tree, list) or not tree or not isinstance(tree[0], str):
            return self.page.name(tree)
        match tree:
            case ["add", *parts]:
                text = " + ".join(map(self._tree, parts)).replace("+ -", "- ")
            case ["scale", -1, ["entr", part]]:
                text = self._product(part, ["log", part])
            case ["scale", -1, part]:
                text = "-" + self._factor(part)
            case ["scale" | "multiply", left, right]:
                text = self._product(left, right)
            case ["power", base, -1]:
                text = f"1/{self._tree(base, enclosed=True)}"
            case ["power", base, int() | float() as exponent]:
                text = f"{self._tree(base, enclosed=True)}^{{{number(exponent)}}}"
            case ["quad_over_lin", top, bottom]:
                text = self._product(["power", top, 2], ["power", bottom, -1])
            case ["rel_entr", top, bottom]:
                text = self._product(top, ["log", ["multiply", top, ["power", bottom, -1]]])
            case ["entr", part]:
                text = "-" + self._product(part, ["log", part])
            case ["abs", part]:
                return f"|{self._tree(part)}|"
            case [atom, *parts]:
                self._atoms[atom] = None
                name = _FUNCTIONS.get(atom) or self.page.name(atom)
                return f"{name}({', '.join(map(self._tree, parts))})"
        return f"({text})" if enclosed else text

    def _product(self, left: Any, right: Any) -> str:
        match left, right:
            case _, ["power", base, -1]:
                return f"{self._factor(left)}/{self._tree(base, enclosed=True)}"
            case int() | float(), ["entr", part]:
                return self._tree(["scale", -left, ["multiply", part, ["log", part]]])
            case int() | float(), _:
                return rf"{number(left)} \cdot {self._factor(right)}"
        return rf"{self._factor(left)} \cdot {self._factor(right)}"

    def _factor(self, tree: Any) -> str:
        """Products and quotients are read from left to right, so they need no brackets."""
        is_tight = isinstance(tree, list) and tree[:1] in (["power"], ["multiply"])
        return self._tree(tree, enclosed=not is_tight)

    def define(self) -> None:
        """Add the definition of each term, divergence and table that has been used."""
        sentences = [_VARIABLES] if self._kinds.keys() - _OF_NO_VARIABLE else []
        if self._is_conditioned:
            sentences.append(_CONDITIONS)
        if self._keeps_a_value:
            sentences.append(_KEPT)
        for kind, is_general in self._kinds.items():
            meaning = (GENERAL_DEFINITIONS if is_general else DEFINITIONS).get(kind, _OTHER)
            sentences.append(f"The term ${_word(kind)}$ is {meaning}.")
        sentences += [f"For ${f}$, $f(t) {meaning}." for f, meaning in self._divergences.values()]
        sentences += [_ATOMS[atom] for atom in self._atoms if atom in _ATOMS]
        self.page.blocks += [" ".join(sentences)] if sentences else []
        for digest, (symbol, name) in self._functions.items():
            self.page.blocks.append(
                f"${symbol}$ is a convex function that the file holds as data. The file calls it "
                f"${self.page.name(name)}$, which is only a label. The SHA-256 of that data is"
            )
            self.page.blocks.append(Display("l", [[self.page.words(digest)]]))
        for digest, (symbol, table) in self._tables.items():
            if table.ndim <= 2 and (rows := listed_rows(table)):
                self.page.blocks += [f"${symbol}$ is", Display("r" * len(rows[0]), rows)]
            else:
                shape = " by ".join(map(str, table.shape))
                self.page.blocks.append(f"${symbol}$ is the {shape} table whose SHA-256 is")
                self.page.blocks.append(Display("l", [[self.page.words(digest)]]))


def _word(word: str) -> str:
    """One of the project's own names, such as a term's."""
    return rf"\mathrm{{{word}}}".replace("_", r"\_")
