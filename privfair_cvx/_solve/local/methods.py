"""The local methods, and what each needs. A program past these is refused before any work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.language.instance import FEW_PARTS, Budget, Instance
from privfair_cvx._model.terms.roles import Linear, Measure, Reward
from privfair_cvx._solve.local import gradient, newton
from privfair_cvx._solve.local.run import Run

MAX_ADMM_SYMBOLS = 500
MAX_NEWTON_NUMBERS = 400_000_000  # 3.2 GB of features and work arrays.
MAX_CONIC_ROWS = 1_000_000  # Each takes about 2 kB while it is compiled and solved.
MAX_NEWTON_SYSTEM = 6_000


@dataclass(frozen=True)
class Method:
    """A local method.

    Attributes:
        solve: Takes an instance, the method's settings and a run, which it updates.
        needs: What it needs of each term, in words, and `takes` is the test of that.
        honours: Whether it can keep to a budget.
        max_entries: The most symbols × codes in a channel.
    """

    solve: Callable[[Instance, Any, Run], None]
    needs: str
    takes: Callable[[Measure], bool]
    honours: Callable[[Instance, Budget], bool]
    max_entries: int
    max_symbols: float = np.inf
    max_codes: Callable[[Instance], float] = lambda instance: np.inf

    def most_codes(self, instance: Instance) -> int:
        return int(min(self.max_entries // len(instance.p), self.max_codes(instance)))


def _admm(instance: Instance, settings: Any, run: Run) -> None:
    from privfair_cvx._solve.local.admm import (
        solve,  # Late, so that `newton` does not wait for CVXPY.
    )

    solve(instance, settings, run)


def _joint(instance: Instance, settings: Any, run: Run) -> None:
    from privfair_cvx._solve.local.joint import solve

    solve(instance, settings, run)


def _newton_honours(instance: Instance, budget: Budget) -> bool:
    used = [instance.measures[j] for j in np.flatnonzero(budget.coefficients)]
    return bool(used) and not budget.elastic and all(m.f_information for m in used)


def _newton_codes(instance: Instance) -> int:
    """The most codes for which a Newton step fits."""
    narrow = [*instance.rewards, *(j for j in instance.costs if not instance.is_leakage(j))]
    rank = sum(instance.measures[j].outcomes.freedom for j in narrow) + len(instance.equations) + 2
    return min(MAX_NEWTON_SYSTEM // rank, MAX_NEWTON_NUMBERS // (len(instance.p) * (2 * rank + 20)))


def _conic_codes(instance: Instance) -> int:
    """The most codes for which the costs and the cones fit in a conic solver."""
    cones = [budget.cone for budget in instance.budgets if budget.cone is not None]
    costs = [instance.measures[j] for j in instance.costs]
    posed = [cost for cost in costs if getattr(cost, "n_parts", 1) <= FEW_PARTS]
    rows = sum(getattr(measure, "width", 0) for measure in [*cones, *posed])
    return MAX_CONIC_ROWS // max(rows, 1)


LOCAL_METHODS = {
    "admm": Method(
        _admm,
        needs="informations",
        takes=lambda measure: measure.f_information is not None,
        honours=lambda instance, budget: False,
        max_entries=20_000,
        max_symbols=MAX_ADMM_SYMBOLS,
    ),
    "joint": Method(
        _joint,
        needs="a conic form",
        takes=lambda measure: True,
        honours=lambda instance, budget: True,
        max_entries=100_000,
        max_codes=_conic_codes,
    ),
    "gradient": Method(
        gradient.solve,
        needs="a gradient",
        takes=lambda measure: isinstance(measure, Reward | Linear),
        honours=lambda instance, budget: False,
        max_entries=20_000_000,
    ),
    "newton": Method(
        newton.solve,
        needs="two derivatives",
        takes=lambda measure: measure.smooth,
        honours=_newton_honours,
        max_entries=20_000_000,
        max_codes=_newton_codes,
    ),
}


def method_named(name: str) -> Method:
    if name not in LOCAL_METHODS:
        raise unknown("local method", name, LOCAL_METHODS)
    return LOCAL_METHODS[name]


def _lack(name: str, instance: Instance) -> str | None:
    """What keeps a method from the program at any size."""
    method = method_named(name)
    if instance.minimised_cap is not None:
        return f"method={name!r} cannot minimise {instance.describe(instance.minimised_cap)}."
    if instance.entropy is not None:
        return f"method={name!r} cannot take H(U)."
    if instance.cases and name != "joint":
        return f"method={name!r} cannot take a worst case as its objective."
    for budget in instance.budgets:
        if not method.honours(instance, budget):
            return f"method={name!r} cannot honour {budget.name}."
    cones = [
        budget.alone for budget in instance.budgets if budget.cone and budget.alone is not None
    ]
    for j in [*instance.rewards, *instance.costs, *cones]:
        if not method.takes(instance.measures[j]):
            return f"method={name!r} needs {method.needs}, and cannot take {instance.describe(j)}."
    return None


def fastest(instance: Instance) -> str:
    """The faster local method that can take the program."""
    return "joint" if instance.phase_one or _lack("newton", instance) else "newton"


def refusal(name: str, instance: Instance, n_codes: int) -> str | None:
    """Why a method cannot take the program, with the way out."""
    if lack := _lack(name, instance):
        other = "joint" if _lack("joint", instance) is None else "global"
        return f"{lack} Use 'auto' or {other!r}."
    method, n_symbols = method_named(name), len(instance.p)
    smaller = "Use fewer codes, merge symbols (PrivFairEncoder quantises a table)"
    if name != "newton" and fastest(instance) == "newton":
        smaller += ", or use method='newton'"
    if n_symbols > method.max_symbols:
        return (
            f"method={name!r} builds a problem for each symbol, and {n_symbols:,} is past its "
            f"limit of {method.max_symbols}. {smaller}."
        )
    if n_codes > (most := method.most_codes(instance)):
        return (
            f"{n_symbols:,} symbols × {n_codes:,} codes is past the limit of method={name!r}, "
            f"which takes {most:,} codes on this source. {smaller}."
        )
    return None


def require(name: str, instance: Instance, n_codes: int) -> None:
    if reason := refusal(name, instance, n_codes):
        raise InputError(reason)
