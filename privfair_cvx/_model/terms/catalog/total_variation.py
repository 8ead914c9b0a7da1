"""The largest distance between two groups' distributions of codes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import Norm
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, Term, as_axes, as_given
from privfair_cvx._model.terms.normal_form import NormalForm
from privfair_cvx._model.terms.roles import Measure, ZeroLimit

MAX_PAIRS = 20_000


class total_variation(Term):
    """The largest ½‖p(u|k,c) − p(u|k′,c)‖₁. It is a cost.

    It bounds the parity difference of every classifier built on the codes. Given the label, it
    bounds the difference in their error rates, which is equalized odds.

    Args:
        of: The variable K: an axis name or a list of them.
        given: The variable C, likewise. `{"S": 1}` keeps one value only: equal opportunity.

    Examples:
        Here the label is the group, so a parity budget of 0.2 allows an accuracy of 0.6:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, total_variation
        >>> source = pf.Source([[1, 0], [0, 1]], axes=["Z", "Y"])
        >>> fair = total_variation("Z") <= 0.2
        >>> round(pf.Program(source, maximize=accuracy("Y"), subject_to=fair).solve().objective, 4)
        0.6

    References:
        M. Hardt, E. Price and N. Srebro, "Equality of opportunity in supervised learning", NeurIPS,
        2016.
    """

    _roles = (COST,)

    def __init__(self, of: Any, given: Any = None) -> None:
        self.of = None if of is None else as_axes("total_variation", "of", of)
        self.given = as_given("total_variation", given)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        """There is one part for each pair k < k′ within a context, in row-major order."""
        outcomes = Outcomes.of(source, self.of, self.given)
        sizes = np.bincount(outcomes.context)
        if (n_pairs := int((sizes * (sizes - 1) // 2).sum())) > MAX_PAIRS:
            raise InputError(
                f"It compares {n_pairs:,} pairs of groups, past the limit of {MAX_PAIRS:,}. Pool "
                "the small groups."
            )
        first, second = np.nonzero(np.triu(outcomes.context[:, None] == outcomes.context, 1))
        rates = sparse.eye_array(len(outcomes), format="csr")
        return NormalForm(
            outcomes,
            Norm(2.0),
            rates[first] - rates[second],
            n_uses=n_pairs,
            weights=0.5,
            in_parts=True,
            at_zero=ZeroLimit(independence=True),
        )
