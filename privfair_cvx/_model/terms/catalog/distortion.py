"""The expected distortion between the data and the code."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, REWARD, Term, as_matrix
from privfair_cvx._model.terms.roles import Linear


class distortion(Term):
    """Σ p(y) p(u|y) matrix[y, u]. It is linear, so it can be a reward or a cost.

    Args:
        matrix: A row for each symbol and a column for each code. It fixes the codes.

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

    _roles = (REWARD, COST)

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = as_matrix("distortion", "matrix", matrix)

    def _arguments(self) -> dict[str, Any]:
        return {"matrix": self.matrix}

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
        return Linear(data, self.matrix[data.possible])
