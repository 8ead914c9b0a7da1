"""Local information privacy."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes
from privfair_cvx._model.terms.rate_ratios import LeastEpsilon, Pairs
from privfair_cvx._model.terms.roles import Measure


class lift(Term):
    """The largest |log(p(k|u) / p(k))|: the ε of local information privacy.

    No code can raise or lower the belief in any value of K by more than the factor exp(ε). Limit it
    with `<=`, or minimise it.

    Args:
        of: The variable K: an axis name or a list of them. The default is what the device sees.

    Examples:
        A fair bit may be believed with a probability from 1/3 to 2/3, and so guessed that often:

        >>> import math, privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, lift
        >>> bit, limit = pf.Source([1, 1], axes=["Y"]), lift() <= math.log(1.5)
        >>> round(pf.Program(bit, maximize=accuracy("Y"), subject_to=limit).solve().objective, 4)
        0.6667

    References:
        F. du Pin Calmon and N. Fawaz, "Privacy against statistical inference", Allerton, 2012.
    """

    _roles = (CAP,)
    _in_nats = True

    def __init__(self, of: Any = None) -> None:
        self.of = None if of is None else as_axes("lift", "of", of)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes = Outcomes.of(source, self.of)
        each, mean = np.arange(len(outcomes)), np.full(len(outcomes), len(outcomes))
        first, second = np.append(each, mean), np.append(mean, each)
        return LeastEpsilon(Pairs(outcomes, first, second, np.ones(len(first))))
