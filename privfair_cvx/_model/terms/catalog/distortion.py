"""The expected distortion between the data and the code."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, REWARD, Term, as_matrix
from privfair_cvx._model.terms.roles import Linear


class distortion(Term):
    """Σ p(y) p(u|y) matrix[y, u]. It is linear, so it can be a reward or a cost.

    Args:
        matrix: A row for each symbol and a column for each code. It fixes the codes. An entry of
            `inf` forbids that pair, and the term is then only a cost.

    Examples:
        The rate-distortion function of a fair bit, log 2 − h(0.1):

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import distortion, information
        >>> bit, errors = pf.Source([1, 1], axes=["Y"]), distortion([[0, 1], [1, 0]])
        >>> program = pf.Program(bit, minimize=information("Y"), subject_to=errors <= 0.1)
        >>> round(program.solve().objective, 4)
        0.3681

    References:
        C. E. Shannon, "Coding theorems for a discrete source with a fidelity criterion", IRE
        National Convention Record, 1959.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = as_matrix("distortion", "matrix", matrix, allow_inf=True)

    @property
    def _roles(self) -> tuple[str, ...]:
        return (REWARD, COST) if np.isfinite(self.matrix).all() else (COST,)

    def _fixed_codes(self) -> int:
        return self.matrix.shape[1]

    def _on(self, source: Source, n_codes: int | None) -> Linear:
        shape = len(source.symbols), n_codes or self.matrix.shape[1]
        if self.matrix.shape != shape:
            raise InputError(
                f"The matrix has shape {self.matrix.shape}, but {shape[0]} symbols and "
                f"{shape[1]} codes call for {shape}."
            )
        data = Outcomes.of(source, None)
        forbidden = np.isinf(self.matrix)
        if len(stranded := np.flatnonzero(forbidden.all(axis=1) & data.possible)):
            raise InputError(
                f"Row {stranded[0]} is inf throughout, so that symbol has no code to go to."
            )
        matrix, forbidden = self.matrix[data.possible], forbidden[data.possible]
        if not forbidden.any():
            return Linear(data, matrix)
        largest = matrix.max(axis=1, keepdims=True, where=~forbidden, initial=-np.inf)
        return Linear(data, np.minimum(matrix, largest), forbidden=forbidden)
