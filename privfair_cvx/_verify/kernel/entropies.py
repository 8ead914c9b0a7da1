"""Check a sum that was written with entropies against the informations that stand for it.

Every entropy, mutual information and KL information is a signed sum of joint entropies. So the
written sum less its expansion is one too, with exact weights. Joint entropies of the source alone
make its constant. Those that include the code should cancel, and whatever rounding has left of them
is bounded by H(U) ≤ H(K,U) ≤ H(U) + H(K).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import Rejected, require
from privfair_cvx._verify.kernel.intervals import Interval, exact
from privfair_cvx._verify.kernel.source import Source, names_in

# The weight of each joint entropy by its variables, and of each other term by its position.
Vector = dict[frozenset[str] | int, Fraction]

_MOST_LEFT_OVER = 1e-12  # Of the largest weight. More than this is not rounding.


def as_written(
    total: saved.Sum, terms: list[saved.Term], source: Source
) -> tuple[dict[int, Fraction], list[Fraction]]:
    """Weights on the terms, and the two ends of a constant, that come to the sum as written."""
    weights = {j: Fraction(weight) for j, weight in total.parts}
    if total.written is None:
        return weights, [Fraction(total.constant)] * 2
    require(saved.CODE not in source.axes, "an axis has the name of the code")
    left: Vector = defaultdict(Fraction)
    for parts, side in ((total.written.parts, 1), (total.parts, -1)):
        for part, stated in parts:
            for key, sign in _as_entropies(part, terms, source):
                left[key] += side * sign * Fraction(stated)
    largest = max((abs(weight) for _, weight in total.written.parts), default=0.0)
    offset, code_weight = exact(0.0), Fraction(0)
    for key, weight in left.items():
        if not weight:
            continue
        if not isinstance(key, frozenset):
            raise Rejected(f"term {key} has another weight than was written")
        entropy = source.entropy(key - {saved.CODE})
        if saved.CODE in key:
            require(abs(weight) <= _MOST_LEFT_OVER * largest, "a sum is not the one written")
            entropy, code_weight = Interval(0.0, entropy.high), code_weight + weight
        offset += exact(weight) * entropy
    if code_weight:  # This is what rounding took from the weight of the term H(U).
        own = [j for j in weights if terms[j].kind == "entropy"]
        require(len(own), "H(U) does not cancel in a sum")
        weights[own[0]] += code_weight
    ends = float(offset.low), float(offset.high)
    return weights, [Fraction(total.written.constant) + Fraction(end) for end in ends]


def _as_entropies(
    part: int | saved.Shannon, terms: list[saved.Term], source: Source
) -> Iterable[tuple[frozenset[str] | int, int]]:
    if isinstance(part, int):
        shannon = as_shannon(terms[part], source.sees)
        if shannon is None:
            return [(part, 1)]
        part = shannon
    a, b, c = map(frozenset, (part.sides[0], part.sides[-1], part.given))  # H(A|C) is I(A;A|C).
    require(a | b | c <= {*source.axes, saved.CODE}, "an entropy is of an unknown variable")
    return [(a | c, 1), (b | c, 1), (a | b | c, -1), (c, -1)]


def as_shannon(term: saved.Term | saved.Inner, data: list[str]) -> saved.Shannon | None:
    """The term as a mutual information with the code, or as its entropy, if it is one."""
    if term.kind == "entropy":
        return saved.Shannon([[saved.CODE]], [])
    given, f = term.arguments.get("given"), term.arguments.get("divergence", "kl")
    is_kl = f in ("kl", saved.Divergence("kl"))
    if term.kind != "information" or not is_kl or isinstance(given, saved.Kept):
        return None
    return saved.Shannon([names_in(term.arguments["of"]) or data, [saved.CODE]], names_in(given))
