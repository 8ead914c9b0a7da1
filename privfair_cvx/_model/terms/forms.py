"""The forms in which a cost or a cone is handed to a solver, and helpers that build them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array


@dataclass(frozen=True, eq=False)
class Price:
    """What a cost is charged in a bound.

    Attributes:
        amount: The charge for each unit of the term. It is infinite for a cone.
        shares: How it is divided among the term's parts. They sum to 1.
        accuracy: How much a minorant may lose where it has no exact formula.
    """

    amount: float
    shares: Array = field(default_factory=lambda: np.ones(1))
    accuracy: float = 2.5e-8


@dataclass(frozen=True, eq=False)
class Conic:
    """A term in CVXPY.

    Attributes:
        level: The value of each part, or None for a cone, which is only constraints.
        constraints: What the expression needs, `link` included.
        link: An equality `variable == linear function of W`, of shape [width, u]. Its negated
            dual is the term's multipliers.
        sensitivity: Once the problem is solved, how much its optimum gains for each unit by which
            the term's limit is raised. It is given where a limit shapes the constraints.
        by_code: For a cost, the terms of `level`'s sum over the codes.
    """

    level: Any
    constraints: list[Any]
    link: Any = None
    sensitivity: Callable[[], float] | None = None
    by_code: Any = None

    @classmethod
    def of_cost(cls, cp: Any, by_code: Any, constraints: list[Any], link: Any = None) -> Conic:
        """A sum over the codes, from ψ of each column as [u] or [part, u]."""
        if by_code.ndim == 1:
            return cls(cp.sum(by_code), constraints, link, by_code=by_code)
        return cls(cp.sum(by_code, axis=1), constraints, link, by_code=by_code)


@dataclass(frozen=True, eq=False)
class Pieces:
    """A priced polyhedral term: the least `costs·z` over z with `rows·w + helpers·z ≤ 0`.

    `multipliers` maps the duals of those inequalities to the term's own multipliers.
    """

    rows: Array
    helpers: Array
    costs: Array
    multipliers: Any


def linked(cp: Any, image: Any, name: str) -> tuple[Any, Any]:
    """A variable that equals a linear function of the channel, and that equality.

    Substituting the function itself would put every row of the channel into every cone.
    """
    variable = cp.Variable(image.shape, name=name)
    return variable, variable == image
