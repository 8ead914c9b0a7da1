"""Block certificates: the primal value and the dual bound of each concave block as recorded."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._verifier.formulas import ALLOWANCE, Array, Function, Statement, array, require


def check_block(problem: Statement, block: dict[str, Any]) -> None:
    evidence = block["evidence"]
    primal, dual = (_joint if evidence["kind"] == "joint" else _separable)(problem, evidence)
    slack = 2e-9 * (1 + abs(primal))
    name = block["name"]
    require(abs(primal - float(block["primal_value"])) <= slack, f"{name} has the value {primal}")
    require(dual <= float(block["dual_bound"]) + slack, f"{name} is bounded only by {dual}")


def _separable(problem: Statement, saved: dict[str, Any]) -> tuple[float, float]:
    """A row or P_U: one concave function for each code, tied together by Σ x = 1 alone."""
    n_codes = len(saved["point"])
    point, linear = array(saved["point"], n_codes), array(saved["linear"], n_codes)
    floor, nu, curvature = (float(saved[name]) for name in ("floor", "nu", "curvature"))
    require(curvature >= 0 and floor > 0, "a block is not concave")
    require(abs(point.sum() - 1) <= 1e-9 and point.min() >= floor, "a block's point is infeasible")

    def gain(x: Array) -> Array:
        value = linear * x - curvature * x * x / 2
        if saved["kind"] == "marginal":
            channel = array(saved["channel"], len(problem.p), n_codes)
            leakage = x * (problem.p @ problem.f(channel / x))
        else:
            y, p_u = saved["y"], array(saved["p_u"], n_codes)
            leakage = problem.p[y] * p_u * problem.f(x / p_u)
            if "rest" in saved:
                p_ku = array(saved["rest"], len(problem.p_ky), n_codes)
                p_ku += np.outer(problem.p_ky[:, y], x)
                value -= problem.alpha * problem.unfairness_by_code(p_ku)
        return value - problem.beta * leakage if problem.beta else value

    maxima = _maxima(lambda x: gain(x) - nu * x, floor, n_codes)
    return gain(point).sum(), nu + maxima.sum() + ALLOWANCE * (abs(nu) + abs(linear).sum())


def _maxima(h: Function, floor: float, size: int) -> Array:
    """Ternary search on [floor, 1], then the bound that concavity gives on what is left."""
    low, high = np.full(size, floor), np.ones(size)
    for _ in range(100):
        a, b = (2 * low + high) / 3, (low + 2 * high) / 3
        rising = h(a) < h(b)
        low, high = np.where(rising, a, low), np.where(rising, high, b)
    middle = h((low + high) / 2)
    return np.maximum(middle, 2 * middle - np.minimum(h(low), h(high)))


def _joint(problem: Statement, saved: dict[str, Any]) -> tuple[float, float]:
    """The whole subproblem: each constraint adds a term that no feasible channel makes negative."""
    shape = len(problem.p), len(saved["point"][0])
    point = array(saved["point"], *shape)
    scores = array(saved["scores"], len(problem.p_sy), shape[1])
    problem.require_feasible(point)
    terms = problem.terms(point)
    primal = terms["objective"] - terms["utility"] + (scores * (problem.p_sy @ point)).sum()

    floor, ldp = array(saved["floor_duals"], *shape), array(saved["ldp_duals"], *shape)
    gaps = array(saved["gap_duals"], len(problem.contrasts), shape[1])
    multipliers = array(saved["multipliers"], shape[0])
    require(floor >= 0, "a multiplier of the floor is negative")
    shrink = np.exp(-problem.caps.get("ldp_epsilon", np.inf))
    constant = (
        multipliers @ problem.p
        + problem.budget_value(saved)
        - problem.floor * floor.sum()
        + problem.caps.get("max_total_variation", 1.0) * np.ptp(gaps, axis=1).sum()
        - np.minimum(ldp, shrink * ldp).sum(axis=0).clip(max=0).sum()
    )
    linear = problem.p_sy.T @ scores + floor + ldp + problem.contrasts.T @ gaps
    earned = problem.earnings(linear.T / problem.p - multipliers, saved, slice(None))
    given = sum(abs(part).sum() for part in (scores, floor, ldp, gaps, multipliers * problem.p))
    return primal, constant + earned.max() + ALLOWANCE * given
