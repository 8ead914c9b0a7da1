"""The bound that needs no search: each term at its best extreme, by data processing.

The constraints first join the objective at some prices. No variable's information is above the
data's own, so a reward then cancels against the price of an information on the data. For
I(S;U) − β I(Y;U) that leaves max(1 − β, 0) I(S;Y). Under I(Y;U) ≤ R, the prices 0 and 1 give the
lesser of I(S;Y) and R.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Constant, DataProcessing, Duals
from privfair_cvx._model.language.costs import ROUNDING, signed_weights
from privfair_cvx._model.language.instance import Instance, weigh
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.terms.roles import Cap, LevelledCost

_ROUNDING = 100 * ROUNDING  # A term's extreme is a long sum, unlike a cell's bound.


def _leakage(instance: Instance, k: int) -> Any:
    """The information on the data that term k is at least, if any. The worst code's is, too."""
    measure = instance.measures[k]
    information = getattr(measure, "inner", measure).f_information
    return information if information is not None and information.outcomes.is_data else None


def is_under(instance: Instance, j: int, k: int) -> bool:
    """Whether data processing keeps term j under term k."""
    own, leakage = instance.measures[j].f_information, _leakage(instance, k)
    if own is None or leakage is None or own.outcomes.conditioned:
        return False
    return bool(own.f.formula == leakage.f.formula)


def proof_by_extremes(instance: Instance, guide: Duals | None = None) -> Proof:
    """The best such bound at a few prices, among them the guide's."""
    if instance.phase_one:
        return Proof(np.inf, DataProcessing(), in_phase_one=True)
    if instance.forces_constant and not instance.n_named_codes:
        least = instance.extremes[0]
        size = 1 + abs(instance.constant) + weigh(np.abs(instance.mean_weights), np.abs(least))
        return Proof(instance.objective(least) + _ROUNDING * size, Constant())
    budgets, rewarded = instance.budgets, instance.mean_weights.clip(0).sum()
    tried = [np.zeros(len(budgets))]
    for k, budget in enumerate(budgets):
        if budget.alone is not None and _leakage(instance, budget.alone):
            cancelling = max(rewarded + instance.mean_weights[budget.alone], 0.0)
            tried.append(np.eye(len(budgets))[k] * cancelling / budget.coefficients[budget.alone])
    shares: list[Array | None] = [*np.eye(len(instance.cases))] or [None]
    pairs = [(prices, cases) for prices in tried for cases in shares]
    if guide is not None:
        pairs.append((guide.prices, guide.cases))
    return min((_at_prices(instance, *pair) for pair in pairs), key=lambda proof: proof.bound)


def _at_prices(instance: Instance, prices: Array, cases: Array | None) -> Proof:
    caps = {j for j, m in enumerate(instance.measures) if isinstance(m, Cap | LevelledCost)}
    unpriced = {j for j in caps if not _leakage(instance, j)}
    prices = np.where([budget.alone in unpriced for budget in instance.budgets], 0.0, prices)
    weights, moved = np.subtract(*signed_weights(instance, prices, cases)), []
    constants = [instance.constant, *(prices * [budget.limit for budget in instance.budgets])]
    if cases is not None and instance.cases:
        constants += [*(cases * [case.constant for case in instance.cases])]
    least, most = instance.extremes
    size = 1 + np.abs(constants).sum() + weigh(np.abs(weights), np.abs(least))
    for j in sorted(instance.rewards, key=lambda j: -most[j]):
        for k in range(len(weights)):
            if (amount := min(weights[j], -weights[k])) > 0 and is_under(instance, j, k):
                weights[j], weights[k] = weights[j] - amount, weights[k] + amount
                moved.append((j, k))
                # What rounding leaves of these weights counts at an extreme.
                size += amount * np.nan_to_num(most[j], posinf=0.0)
    values = np.where(weights > 0, most, least)
    bound = sum(constants) + weigh(weights, values)
    bound += _ROUNDING * (size + weigh(np.abs(weights), np.abs(values)))
    evidence = DataProcessing(prices if prices.any() else None, moved, cases)
    return Proof(np.inf if np.isnan(bound) else float(bound), evidence)
