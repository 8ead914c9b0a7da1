"""The expected gain of the best decision from the code."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import Max
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import (
    COST,
    REWARD,
    Term,
    as_axes,
    as_given,
    as_matrix,
)
from privfair_cvx._model.terms.normal_form import NormalForm
from privfair_cvx._model.terms.roles import Measure, PiecewiseLinear, ZeroLimit

_MAX_ENTRIES = 50_000_000  # In the table of every action's gain on every symbol.


class accuracy(Term):
    """How well a variable K can be guessed from the code. It can be a reward or a cost.

    The value is Σ_u max_a Σ_k gain[a, k] p(k, u). As the only reward it makes a convex program,
    whose code u stands for action u, unless another term names the codes.

    Args:
        of: The variable K: an axis name or a list of them.
        gain: What action a earns when K is k, as `[a, k]`. The default is the identity, which
            gives the chance of a right guess.
        given: Side information C that the decoder also sees. It then chooses an action for each
            code and each value of C. `{"S": 1}` keeps one value only.

    Examples:
        A code that tells nothing leaves only the side information to guess by:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy
        >>> source = pf.Source([[4, 1], [1, 4]], axes=["Z", "Y"])
        >>> program = pf.Program(source, maximize=accuracy("Y", given="Z"))
        >>> round(program.evaluate([[1], [1]]).objective, 4)
        0.8

    References:
        M. S. Alvim, K. Chatzikokolakis, C. Palamidessi and G. Smith, "Measuring information leakage
        using generalized gain functions", Computer Security Foundations Symposium, 2012.
    """

    _roles = (REWARD, COST)

    def __init__(self, of: Any, gain: ArrayLike | None = None, given: Any = None) -> None:
        self.of = None if of is None else as_axes("accuracy", "of", of)
        self.gain = None if gain is None else as_matrix("accuracy", "gain", gain)
        self.given = as_given("accuracy", given)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes = Outcomes.of(source, self.of, self.given)
        sides = [len(source.values(axis)) for axis, kept in self.given.items() if kept is None]
        n_values = len(outcomes.possible) // math.prod(sides)
        if self.gain is not None and self.gain.shape[1] != n_values:
            raise InputError(
                f"gain has shape {self.gain.shape}, but it needs a row for each action and a "
                f"column for each of the {n_values} values."
            )
        gain = sparse.eye_array(n_values, format="csc") if self.gain is None else self.gain
        values = np.split(np.flatnonzero(outcomes.possible) % n_values, outcomes.first[1:])
        return _Accuracy(outcomes, sparse.block_diag([gain[:, own] for own in values]), len(values))


class _Accuracy(NormalForm, PiecewiseLinear):
    """A maximum over the actions for each context. The decoders are [context × action, u]."""

    def __init__(self, outcomes: Outcomes, gain: Any, n_contexts: int) -> None:
        matrix, at_zero = gain @ sparse.diags_array(outcomes.prior), ZeroLimit(independence=False)
        super().__init__(outcomes, Max(), matrix, n_uses=n_contexts, at_zero=at_zero)
        self._shape = n_contexts, self.width // n_contexts
        self._decoder_rows = self.matrix if outcomes.is_data else self.matrix @ outcomes.given_k

    def worth(self, rates: Array) -> Array:
        return self.of_rates(rates)[0]

    @property
    def n_actions(self) -> int:  # type: ignore[override]
        return self._shape[1] ** self._shape[0]

    @property
    def actions(self) -> list[Array]:
        if (size := self.width * max(self.width, len(self.outcomes.p))) > _MAX_ENTRIES:
            raise InputError(
                f"Rewarding this accuracy needs a table of {size:,} gains, past the limit of "
                f"{_MAX_ENTRIES:,}. Merge values, or give a gain with fewer actions."
            )
        return np.split(np.eye(self.width), self._shape[0], axis=1)

    def tangent(self, channel: Array) -> Array:
        best = self.by_argument(self._decoder_rows @ channel).argmax(axis=0)[:, None]
        return 1.0 * (np.arange(self._shape[1])[:, None] == best).reshape(self.width, -1)

    def decoder_rows(self) -> Array:
        return self._decoder_rows
