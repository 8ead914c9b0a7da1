"""Maximal leakage."""

from __future__ import annotations

from typing import Any

from scipy import sparse

from privfair_cvx._model.expressions.atoms import Max
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes
from privfair_cvx._model.terms.normal_form import Leakage
from privfair_cvx._model.terms.roles import Measure, ZeroLimit


class maximal_leakage(Term):
    """log Σ_u max_k p(u|k). Limit it with `<=`, or minimise it.

    Its exponential is the largest factor by which the code can raise the chance of guessing any
    function of K.

    Args:
        of: The variable K: an axis name or a list of them. The default is what the device sees.

    Examples:
        A fair bit may be guessed 1.5 times as often as without the code:

        >>> import math, privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, maximal_leakage
        >>> bit, limit = pf.Source([1, 1], axes=["Y"]), maximal_leakage() <= math.log(1.5)
        >>> round(pf.Program(bit, maximize=accuracy("Y"), subject_to=limit).solve().objective, 4)
        0.75

    References:
        I. Issa, A. B. Wagner and S. Kamath, "An operational approach to information leakage", IEEE
        Transactions on Information Theory, 2020.
    """

    _roles = (CAP,)
    _in_nats = True

    def __init__(self, of: Any = None) -> None:
        self.of = None if of is None else as_axes("maximal_leakage", "of", of)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes = Outcomes.of(source, self.of)
        rates = sparse.eye_array(len(outcomes))
        return Leakage(outcomes, Max(), rates, 1.0, ZeroLimit(independence=True))
