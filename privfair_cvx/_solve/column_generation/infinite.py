"""Rewards that can be infinite.

Where f(0) is infinite, a code that rules a value out earns an infinite amount, however rare that
code is. In the objective, such a reward makes the program unbounded. A lower limit on it costs
nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records.statements import Axis, Kept
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._verify.kernel.checks import Work
from privfair_cvx._verify.kernel.independence import independent_nearby
from privfair_cvx._verify.kernel.source import Source as ExactSource

_SHARES = 0.1 ** np.arange(17)  # The weights tried for the new code, down to a double's last digit.
_NEGLIGIBLE = 1e-9  # The new code may be as rare as we like, so it need never cost more than this.
_MOST_TRIED = 32  # Values of one variable.


def require_representable(instance: Instance) -> None:
    """Refuse a reward whose greatest value is finite, but overflows a float."""
    n_symbols = len(instance.p)
    for j in instance.rewards:
        if instance.extremes[1, j] < np.inf:
            continue
        copies = (np.eye(n_symbols, 1, -y) for y in range(n_symbols))  # The columns of U = Y.
        if not any(instance.measures[j].is_infinite(column) for column in copies):
            raise InputError(
                f"{instance.describe(j)} is a reward whose greatest value is finite, but too large "
                "for a floating-point number. Choose an f that grows more slowly, or merge the "
                "rarest values."
            )


def infinite_rewards(instance: Instance, weights: Array) -> list[int]:
    """The terms with a positive weight that one more code could make infinite."""
    if instance.floor or instance.n_named_codes or instance.codes_allowed < 2:
        return []
    return [j for j in instance.rewards if weights[j] > 0 and instance.extremes[1, j] == np.inf]


def make_infinite(
    instance: Instance, channel: Array, terms: list[int], max_loss: float
) -> Array | None:
    """The channel with one more code, at which one of the terms is infinite, or None.

    For a column w that rules a value out, the new channel is (1 − δ)·W, with δ·(1 − w) added to
    its likeliest code, beside δ·w. No budget that W meets is broken, and at most `max_loss` of the
    objective is lost.
    """
    channel = merge_codes(instance, channel, n_codes=instance.codes_allowed - 1)
    objective, values = instance.read(channel)
    rounding = np.array([budget.rounding for budget in instance.budgets])

    def excess(values: Array) -> Array:
        return np.array([budget.excess(values) for budget in instance.budgets])

    allowed = np.maximum(excess(values), 0.0) + rounding
    worst = objective - min(max_loss, _NEGLIGIBLE)
    likeliest = np.argmax(instance.p @ channel)
    for j in terms:
        for column in _columns(instance, j):
            # A rare code breaks a budget by less than rounding shows. So a budget with no room to
            # spare must be met by the column at its full height.
            is_safe = excess(instance.read(np.column_stack([column, 1 - column])).values) <= allowed
            limits = np.where(is_safe, allowed, -rounding)
            for share in _SHARES:
                wider = np.column_stack([(1 - share) * channel, share * column])
                wider[:, likeliest] += share * (1 - column)
                found = instance.read(wider)
                if not instance.measures[j].is_infinite(wider):
                    break
                is_kept = found.objective >= worst and found.objective > -np.inf
                if is_kept and (excess(found.values) <= limits).all():
                    return wider[:, wider.any(axis=0)]
    return None


def require_exactly_unbounded(instance: Instance, channel: Array) -> None:
    """Refuse a channel whose objective is infinite only because rounding hides what it leaks."""
    source, terms = instance.statement.source, instance.statement._terms
    limited: list[Any] = [terms[k] for k in instance.independent if hasattr(terms[k], "of")]
    if not limited or instance.read(channel).objective < np.inf:
        return
    axes = [Axis(axis, list(range(len(source.values(axis))))) for axis in source.axes]
    table = source.joint if source._counts is None else source._counts
    exact, variables = ExactSource(table, axes, Work(), list(source.sees)), []
    for term in limited:
        given = getattr(term, "given", {})
        kept = Kept({a: None if v is None else source.values(a).index(v) for a, v in given.items()})
        variables.append(exact.outcomes(term.of and list(term.of), kept))
    near = independent_nearby(exact, variables, instance.expand(channel))
    if near is None or instance.read(near.high[instance.support]).objective < np.inf:
        raise InputError(
            f"Rounding decides whether the objective can be infinite under {limited[0]} <= 0. "
            "Give the source as whole counts, or choose an f that is finite at 0."
        )


def _columns(instance: Instance, j: int) -> Iterator[Array]:
    """Columns within the cones that are zero wherever one value of term j's variable occurs."""
    outcomes, n_symbols = instance.measures[j].outcomes, len(instance.p)
    occurs = (
        np.eye(min(n_symbols, _MOST_TRIED), n_symbols) if outcomes.is_data else outcomes.given_k
    )
    for allowed in (occurs == 0)[(occurs == 0).any(axis=1)][:_MOST_TRIED]:
        has_cones = len(instance.equations) or any(budget.cone for budget in instance.budgets)
        column = _within_cones(instance, allowed) if has_cones else allowed.astype(float)
        if column is not None:
            # At half its height, what the column leaves over lies within a limit on ratios too.
            yield column / column.max() / 2


def _within_cones(instance: Instance, allowed: Array) -> Array | None:
    """With no objective, an interior-point solver finds a column well inside the cones."""
    import cvxpy as cp

    from privfair_cvx._blocks.solvers import call

    entries = cp.Variable((int(allowed.sum()), 1), nonneg=True)
    column = np.eye(len(allowed))[:, allowed] @ entries
    cones = [budget.cone.conic(cp, column) for budget in instance.budgets if budget.cone]
    constraints = [cp.sum(entries) == 1, *(c for cone in cones for c in cone.constraints)]
    if len(instance.equations):
        constraints.append(instance.equations * instance.p @ column == 0)
    if call(cp.Problem(cp.Minimize(0), constraints), "CLARABEL", {}):
        return None
    found, equations = np.maximum(column.value[:, 0], 0.0), instance.equations * instance.p
    # A relative step meets the equations of the limits of zero exactly, and keeps the zeros.
    return found * (1 - np.linalg.lstsq(equations * found, equations @ found)[0]).clip(0)
