"""The least or the greatest of several weighted sums of terms.

No solver sees one. A sum that holds some is multiplied out into its *cases*: plain sums, of which
the worst is its value. For example, 2·minimum(a, b) − c has the cases 2a − c and 2b − c.
"""

from __future__ import annotations

from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import Combines, Sum, Term, as_sum, label
from privfair_cvx._model.terms.roles import Measure
from privfair_cvx._model.terms.shannon import value_of

MAX_CASES = 1_000  # Each case has a price in a proof.


class WorstCase(Term):
    """`_better` is 1 if the term may only count as better when it is higher, and else −1."""

    _roles = ()
    _better: int

    def __init__(self, *terms: Combines | float) -> None:
        if len(terms) == 1 and not isinstance(terms[0], str) and hasattr(terms[0], "__iter__"):
            terms = tuple(terms[0])
        self.terms = tuple(as_sum(term, f"An argument of {self._kind}") for term in terms)
        first = next((term for total in self.terms for term, _ in total.parts), None)
        if first is None:
            raise InputError(f"{self._kind} needs a term, such as information('S').")
        self._in_nats = first._in_nats

    def _arguments(self) -> dict[str, Any]:
        return {"terms": self.terms}

    def _text(self, *, brief: bool) -> str:
        return f"{self._kind}({', '.join(total._text(brief=brief) for total in self.terms)})"

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        return _Figure(self, source)


class minimum(WorstCase):
    """The least of several terms. Maximise it, or give it a floor with `>=`.

    As text it is `min(...)`.

    Args:
        *terms: Each is a term, a weighted sum of terms, or a number. One list of them works too.

    Examples:
        What the code tells of the label, within the group that is served worst:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import information, minimum
        >>> source = pf.Source([[[9, 1], [5, 2]], [[1, 9], [2, 5]]], axes=["S", "Z", "Y"])
        >>> worst = minimum(information("S", given={"Z": z}) for z in (0, 1))
        >>> round(pf.Program(source, maximize="accuracy(Y)").solve().value(worst), 4)
        0.0949

    References:
        S. Boyd and L. Vandenberghe, Convex Optimization (2004), section 4.3.1.
    """

    _better = 1


class maximum(WorstCase):
    """The greatest of several terms. Minimise it, subtract it, or limit it with `<=`.

    As text it is `max(...)`.

    Args:
        *terms: Each is a term, a weighted sum of terms, or a number. One list of them works too.

    Examples:
        Under a limit, it is one constraint for each of its arguments:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, information, maximum
        >>> source = pf.Source([[[9, 1], [5, 2]], [[1, 9], [2, 5]]], axes=["S", "Z", "Y"])
        >>> secret = maximum(accuracy("S"), accuracy("Z")) <= 0.7
        >>> pf.Program(source, maximize=information("Y"), subject_to=secret).subject_to
        (accuracy(S) <= 0.7, accuracy(Z) <= 0.7)

    References:
        S. Boyd and L. Vandenberghe, Convex Optimization (2004), section 4.3.1.
    """

    _better = -1


class _Figure(Measure):
    """The value at a given channel, which is all that a result asks for."""

    def __init__(self, term: WorstCase, source: Source) -> None:
        self.outcomes, self._term, self._source = Outcomes.of(source, None), term, source

    def value(self, channel: Array) -> float:
        values = [value_of(total, self._source, channel) for total in self._term.terms]
        return min(values) if self._term._better > 0 else max(values)

    def extremes(self) -> tuple[float, float]:
        return -float("inf"), float("inf")


def split(total: Sum) -> tuple[Sum, Sum]:
    """The plain part of a sum, and its minima and maxima."""
    parts = (total.written or total).parts
    worst = tuple(part for part in parts if isinstance(part[0], WorstCase))
    if not worst:
        return total, Sum(())
    plain = tuple(part for part in parts if not isinstance(part[0], WorstCase))
    return Sum(plain, (total.written or total).constant), Sum(worst)


def cases(total: Sum, better: int) -> list[Sum]:
    """Plain sums, of which the worst equals this one.

    The worst is the least if `better` is 1, since more is then better, and the greatest if it is
    −1. A minimum or a maximum that points the other way is refused.
    """
    plain, worst = split(total)
    found = [plain]
    for term, weight in worst.parts:
        assert isinstance(term, WorstCase)
        if weight * term._better * better < 0:
            raise _wrong_direction(term)
        if weight:
            own = [case for each in term.terms for case in cases(weight * each, better)]
            if len(found) * len(own) > MAX_CASES:
                raise InputError(
                    f"{label(total)[:80]} has over {MAX_CASES:,} cases, which is past the limit."
                )
            found = [earlier + case for earlier in found for case in own]
    return list(dict.fromkeys(found))


def _wrong_direction(term: WorstCase) -> InputError:
    allowed = "maximised or stand under >=" if term._better > 0 else "minimised or stand under <="
    return InputError(
        f"{label(term)} may only be {allowed}, where it is the worst case. As it is used here it "
        "is the best case, so solve one program for each of its arguments and keep the best."
    )
