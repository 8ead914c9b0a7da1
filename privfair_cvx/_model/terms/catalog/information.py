"""The f-information between a variable and the code."""

from __future__ import annotations

from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.divergences.built_in import as_divergence
from privfair_cvx._model.divergences.fdivergence import FDivergence
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, REWARD, Term, as_axes, as_given
from privfair_cvx._model.terms.f_information import Information

# The other divergences hold no logarithm, so they have no unit.
LOGARITHMIC = ("kl", "reverse_kl", "js")


class information(Term):
    """I(K;U|C), or its like under another divergence. It can be a reward or a cost.

    The value is Σ p(c) p(k|c) p(u|c) f(p(u|k,c) / p(u|c)), summed over c, k and u.

    Args:
        of: The variable K: an axis name or a list of them.
        given: The variable C, likewise. `{"S": 1}` keeps one value only, and gives I(K;U|S=1).
        divergence: A name such as `"js"`, or any convex f: a formula in `t`, a NumPy function, a
            CVXPY function or an `FDivergence`.

    Examples:
        A code that copies a fair bit carries log 2 nats of it, and a χ² information of 1.

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import information
        >>> bit = pf.Source([[1, 0], [0, 1]], axes=["S", "Y"])
        >>> result = pf.Program(bit, maximize=information("S")).solve()
        >>> round(result.objective, 4), round(result.value(information("Y", divergence="chi2")), 4)
        (0.6931, 1.0)

    References:
        Csiszár, "A class of measures of informativity of observation channels", Periodica
        Mathematica Hungarica 2 (1972), 191–213.
    """

    _roles = (REWARD, COST)

    def __init__(self, of: Any, given: Any = None, divergence: str | FDivergence = "kl") -> None:
        self.of = None if of is None else as_axes("information", "of", of)
        self.given = as_given("information", given)
        try:
            self.divergence = as_divergence(divergence)
        except InputError as error:
            raise InputError(f"information: {error}") from error
        self._in_nats = self.divergence.name in LOGARITHMIC

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if self.divergence.name == "kl":
            del arguments["divergence"]
        return arguments

    def _on(self, source: Source, n_codes: int | None) -> Information:
        return Information(Outcomes.of(source, self.of, self.given), self.divergence._forms)
