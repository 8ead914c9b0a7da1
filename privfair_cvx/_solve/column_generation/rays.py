"""Column generation over extreme rays, for a program with one cone and no cost.

The reduced cost is then convex, so its maximum over the cone is at an extreme ray. The master is a
linear program in how much of each ray is used, and pricing tries them all. Two cones have few
enough:

- Under `ldp()` on the data, they are the *staircase* patterns {1, exp(ε)}^Y.
- Under independence from Z, they are the vertices of a polytope of posteriors. Each of those has
  no more symbols than the polytope has equations.

References:
    Kairouz, Oh and Viswanath, "Extremal mechanisms for local differential privacy", Journal of
    Machine Learning Research 17 (2016).
    Rassouli and Gündüz, "On perfect privacy", IEEE Journal on Selected Areas in Information Theory
    2 (2021).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Duals, Rays
from privfair_cvx._model.language.costs import fixed_part, signed_weights
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.terms.catalog.ldp import ldp
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.local.run import Run

_MOST_ENTRIES = 1e8  # Rays × symbols. Trying so many takes about a second.
_MOST_SUPPORTS = 200_000  # A verifier solves a system for each in exact arithmetic.
_FEW_DIMENSIONS = 2  # Up to here a few boxes do as well, and they can be drawn.
_WORK_PER_ENTRY = 0.06  # In the units of `Effort`.
_CHUNK = 2**12  # Rays that are tried together, so that they stay in the cache.
_NEW_PER_SYMBOL = 20  # A round adds so many rays, spread evenly over the chunks.
_SINGULAR = 1e-14  # The equations are orthonormal, so a smaller determinant is only rounding.
_NEGATIVE = -1e-9  # A vertex's zero may be computed as low as this.
_ROUNDING = 1e-10  # What the bound may be off by, as a share of the rewards' weights.
_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def has_few_rays(instance: Instance) -> bool:
    """Whether `generate_rays` can take the program, and is the faster way."""
    cones = [budget for budget in instance.budgets if budget.cone is not None]
    dimension = instance.reward_dimension
    if len(cones) != 1 or instance.costs or instance.n_named_codes or dimension <= _FEW_DIMENSIONS:
        return False
    j, n_symbols = cones[0].alone, len(instance.p)
    if j is None or not np.isfinite(instance.extremes[1, instance.rewards]).all():
        return False
    term, measure = instance.statement._terms[j], instance.measures[j]
    if measure.forces_independence(cones[0].limit):
        count = math.comb(n_symbols, len(instance.equations) + 1)
        return not instance.forces_constant and count <= min(
            _MOST_SUPPORTS, _MOST_ENTRIES / n_symbols
        )
    is_plain = isinstance(term, ldp) and term.metric is None and not term.delta
    return is_plain and measure.outcomes.is_data and 2**n_symbols <= _MOST_ENTRIES / n_symbols


def generate_rays(state: DualBound, run: Run, max_rounds: int) -> None:
    """Improve `run.channel` and the proof in `state`, as `generate_columns` does."""
    instance, effort, p = state.instance, state.effort, state.instance.p
    k = next(k for k, budget in enumerate(instance.budgets) if budget.cone is not None)
    start = restore_feasibility(instance, run.channel)
    pool = np.column_stack([np.ones(len(p)), start[:, p @ start > 0]])
    pool /= p @ pool
    vertices = None if instance.budgets[k].limit > 0 else list(_vertices(instance))
    for _ in range(max_rounds):
        amounts, duals = _master(instance, pool)
        channel = (pool * amounts)[:, amounts > 0]
        run.prices = duals.prices.copy()
        run.prices[k] = np.inf if vertices else _price_of_epsilon(instance, channel, duals)
        channel = restore_feasibility(instance, channel)
        run.step(channel, instance.read(channel))

        weights = signed_weights(instance, duals.prices, duals.cases)[0][instance.rewards]
        best, reduced_costs = [], []
        chunks = vertices or _staircases(p, instance.budgets[k].limit)
        count = _NEW_PER_SYMBOL * len(p) // (len(vertices or ()) or 2 ** len(p) // _CHUNK or 1) + 1
        for t in chunks:
            reduced = weights @ _rewards(instance, t) - (p * duals.multipliers) @ t
            chosen = np.argsort(-reduced)[:count]
            best.append(t[:, chosen[reduced[chosen] > 0]])
            reduced_costs.append(reduced.max())
            effort.spend(_WORK_PER_ENTRY * t.size, t.shape[1])
        bound = fixed_part(instance, duals)[1] + np.max(reduced_costs) + _ROUNDING * weights.sum()
        if bound < state.proof.bound:
            state.proof = Proof(float(bound), Rays(duals, k), instance.phase_one)
        # The last rounds are cheap, and end at an exact vertex, so they go past the tolerance.
        is_closed = state.compare(run.history[-1].objective)
        is_solved = np.max(reduced_costs) <= 10 * _ROUNDING * weights.sum()
        if is_solved or (is_closed and (instance.phase_one or effort.is_spent)):
            run.status, state.limited = "converged", False
            return
        if effort.expired:
            return
        pool = np.hstack([pool, *best])


def _master(instance: Instance, t: Array) -> tuple[Array, Duals]:
    """The best probabilities x of the codes t, and the multipliers.

    maximise  weights·V x + s  subject to  t x = 1,  x ≥ 0,  the budgets,  s ≤ each case,

    where V holds the codes' rewards. In phase I, s is the least slack instead.
    """
    from scipy.optimize import linprog

    values, rewards, budgets = _rewards(instance, t), instance.rewards, instance.budgets
    rows, limits = [], []
    for budget in budgets:  # The cone's row is empty.
        scale = 0.0 if budget.cone else 1 / budget.scale
        has_slack = instance.phase_one and budget.elastic
        rows.append(np.append(scale * budget.coefficients[rewards] @ values, has_slack))
        limits.append(scale * budget.limit)
    for case in instance.cases:
        rows.append(np.append(-case.weights[rewards] @ values, 1.0))
        limits.append(case.constant)
    gains = np.append(
        instance.weights[rewards] @ values, instance.phase_one or bool(instance.cases)
    )
    sums, ranges = np.column_stack([t, np.zeros(len(t))]), [(0, None)] * t.shape[1] + [(None, None)]
    found = linprog(-gains, rows, limits, sums, np.ones(len(t)), ranges, options=_HIGHS)
    if not found.success:
        raise SolverError(f"The linear program over extreme rays failed: {found.message}")
    prices, cases = np.split(np.maximum(-found.ineqlin.marginals, 0.0), [len(budgets)])
    prices /= [budget.scale for budget in budgets]
    shares = cases / cases.sum() if instance.cases else None
    return found.x[:-1], Duals(-found.eqlin.marginals / instance.p, prices, cases=shares)


def _rewards(instance: Instance, t: Array) -> Array:
    """ψ as [reward, code]."""
    return np.vstack([instance.measures[j].by_code(t) for j in instance.rewards])


def _price_of_epsilon(instance: Instance, channel: Array, duals: Duals) -> float:
    """A larger ε lowers each ray's low entries, in proportion to them."""
    weights = signed_weights(instance, duals.prices, duals.cases)[0]
    slopes = (
        instance.reward_scores(instance.decoders(channel), weights) - duals.multipliers[:, None]
    )
    is_low = ~np.isclose(channel, channel.max(axis=0), atol=0.0)
    return max(-float(instance.p @ (slopes * channel * is_low).sum(axis=1)), 0.0)


def _staircases(p: Array, epsilon: float) -> Iterator[Array]:
    """The patterns as t[y, ray], a chunk at a time. The one that is all low repeats the last."""
    for first in range(0, 2 ** len(p), _CHUNK):
        patterns = np.arange(max(first, 1), min(first + _CHUNK, 2 ** len(p)))
        rays = np.where(patterns >> np.arange(len(p))[:, None] & 1, 1.0, math.exp(-epsilon))
        yield rays / (p @ rays)


def _vertices(instance: Instance) -> Iterator[Array]:
    """The vertices of {q ≥ 0: E q = 0, Σ q = 1} as t[y, ray], a chunk at a time."""
    n_symbols = len(instance.p)
    equations = np.vstack([instance.equations, np.ones(n_symbols)])
    every = np.array(list(itertools.combinations(range(n_symbols), len(equations))))
    for supports in np.split(every, range(_CHUNK, len(every), _CHUNK)):
        systems = equations[:, supports].transpose(1, 0, 2)
        is_regular = np.abs(np.linalg.det(systems)) > _SINGULAR
        entries = np.linalg.inv(systems[is_regular])[:, :, -1]
        is_vertex = (entries >= _NEGATIVE).all(axis=1)
        q = np.zeros((is_vertex.sum(), n_symbols))
        np.put_along_axis(q, supports[is_regular][is_vertex], entries[is_vertex].clip(0), axis=1)
        if len(q):
            yield (q / instance.p).T
