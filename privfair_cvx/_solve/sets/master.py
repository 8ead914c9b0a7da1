"""The restricted master problem: the convex subproblem, with a weight x[u] for each code.

It adds W[y, u] ≤ x[u] and Σ x ≤ L. A code of probability m then has the entropy m log(x/m), which
is concave. It is replaced by its tangent at the pool's own column, whose probability is m₀:

    m log(x/m) ≤ m₀ x − m (1 + log m₀).

With every x held at 1 that lies above H(U) itself, which makes a step of a local method.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.sets.facilities import locate

_LEAST_MASS = 1e-100  # An empty code's tangent is taken here.
_MOST_ENTRIES = {"linear": 250_000, "conic": 6_000}  # Symbols × codes that take about a second.
_WORK_PER_ENTRY, _WORK = 500, 50_000  # What a conic solve costs, in the units of `Effort`.


class Solution(NamedTuple):
    """W, the multipliers, the price μ of each unit of Σ x, and the prices to report."""

    channel: Array
    duals: Duals
    code_price: float
    prices: Array


def is_linear(instance: Instance) -> bool:
    """Whether the master is a problem of facility location."""
    return not (instance.costs or instance.budgets or instance.cases or instance.n_named_codes)


def most_columns(instance: Instance) -> int:
    return _MOST_ENTRIES["linear" if is_linear(instance) else "conic"] // len(instance.p)


def solve_master(
    instance: Instance, pool: Array, names: Array, limit: int, gap: float, effort: Effort
) -> Solution:
    """Solve on the pool's decoders. A rough `gap` leaves the multipliers better centred."""
    if not is_linear(instance):
        return solve_conic(instance, pool, names, limit, effort)
    p, masses = instance.p, np.maximum(instance.p @ pool, _LEAST_MASS)
    charge = 0.0 if instance.entropy is None else -instance.weights[instance.entropy]
    scores = instance.reward_scores(instance.decoders(pool), instance.weights)
    earnings = p[:, None] * (scores + charge * (1 + np.log(masses)))
    channel, multipliers, price = locate(earnings, charge * masses, limit, p, gap, effort)
    return Solution(channel, Duals(multipliers / p, np.empty(0)), price, np.empty(0))


def solve_conic(
    instance: Instance, pool: Array, names: Array, limit: int | None, effort: Effort
) -> Solution:
    """With no `limit`, every x is held at 1."""
    import cvxpy as cp  # Late, so that a linear master need not wait for it.

    from privfair_cvx._blocks.joint import JointBlock
    from privfair_cvx._blocks.solvers import CLARABEL_TRIES, call

    p, masses = instance.p, np.maximum(instance.p @ pool, _LEAST_MASS)
    x: Any = np.ones(len(masses)) if limit is None else cp.Variable(len(masses), name="peaks")
    block = JointBlock(
        replace(instance, names=names) if instance.n_named_codes else instance,
        len(masses),
        instance.decoders(pool),
        whole=True,
        entropy=lambda channel: masses @ x - p @ channel @ (1 + np.log(masses)),
    )
    counted = [] if limit is None else [cp.sum(x) <= limit, block.channel <= x[None]]
    problem = cp.Problem(block.problem.objective, block.problem.constraints + counted)
    effort.spend(_WORK_PER_ENTRY * pool.size + _WORK, 1)
    if all(call(problem, "CLARABEL", options, effort.deadline) for options in CLARABEL_TRIES):
        raise SolverError("No conic solver could solve the master problem.")
    duals, price = block.duals(), float(counted[0].dual_value) if counted else 0.0
    return Solution(np.maximum(block.channel.value, 0.0), duals, price, block.prices(duals))
