"""The dual bound on what one code can earn, behind both the joint and the global certificates.

A code with posterior q = p(y|u) and scores c earns c·q less its priced costs, for each unit of its
probability. Replacing each cost by a minorant leaves a linear function of q, whose maximum is its
largest score. One information on the data may absorb those scores instead, which gives

    ν + β Σ_y p(y) f*((net[y] − ν) / β).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Charge, Duals
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.terms.forms import Price
from privfair_cvx._model.terms.roles import Charged, Cost, Linear, Reward

# Every bound is raised by this, times the size of the numbers that went into it.
ROUNDING = 1e-12
_FORBIDDEN = 100  # A forbidden pair scores this many times the other scores' reach below them.


def signed_weights(
    instance: Instance, prices: Array, cases: Array | None = None
) -> tuple[Array, Array]:
    """What each term earns and what it is charged in the Lagrangian, before they are netted.

    `cases` are the shares of a worst-case objective. Without them each case counts in full, which
    serves as a guide but not in a bound.
    """
    shares = np.ones(len(instance.cases)) if cases is None else cases
    shared = [share * case.weights for share, case in zip(shares, instance.cases, strict=True)]
    priced = [-price * b.coefficients for price, b in zip(prices, instance.budgets, strict=True)]
    uses = np.array([instance.weights, *shared, *priced])
    return np.maximum(uses, 0).sum(axis=0), np.maximum(-uses, 0).sum(axis=0)


def budget_level(instance: Instance, k: int) -> tuple[float, float]:
    """Budget k's limit on its sum of ψ, and how fast that grows with the limit as it is stated."""
    budget = instance.budgets[k]
    measure = None if budget.alone is None else instance.measures[budget.alone]
    return measure.level(budget.limit) if isinstance(measure, Cost) else (budget.limit, 1.0)


def fixed_part(instance: Instance, duals: Duals) -> tuple[Array, float]:
    """The Lagrangian's linear scores [y, code], with λ taken off, and its constant.

    There is one column, unless a term or the floor's multipliers tell the codes apart.
    """
    rewarded, charged = signed_weights(instance, duals.prices, duals.cases)
    scores = -duals.multipliers[:, None]
    constants = [instance.constant, float(duals.multipliers @ instance.p)]
    constants += [price * budget_level(instance, k)[0] for k, price in enumerate(duals.prices)]
    if duals.cases is not None and instance.cases:
        constants.append(np.dot(duals.cases, [case.constant for case in instance.cases]))
    for weight, measure in zip(rewarded - charged, instance.measures, strict=True):
        if isinstance(measure, Linear):
            scores = scores + weight * measure.scores
            constants.append(weight * measure.constant)
    if duals.own is not None:
        scores = scores - duals.own[0]
        constants.append(-duals.own[1])
    if duals.floor is not None:
        scores = scores + duals.floor / instance.p[:, None]
        constants.append(-instance.statement.floor * duals.floor.sum())
    for measure in instance.measures:
        if isinstance(measure, Linear) and measure.forbidden is not None:
            # No code may use such a pair, so its score is free, and any choice gives a true bound.
            reach = 1 + np.abs(scores).max() + (rewarded + charged).sum()
            scores = scores - _FORBIDDEN * reach * measure.forbidden
    size = 1 + np.abs(constants).sum() + np.abs(duals.multipliers) @ instance.p
    if instance.n_named_codes:
        scores = np.broadcast_to(scores, (len(scores), instance.n_named_codes))
    return scores, float(sum(constants) + 10 * ROUNDING * size)


@dataclass(frozen=True, eq=False)
class Priced:
    """A priced term or a cone, and its rows in a table of multipliers."""

    measure: Any
    price: Price
    rows: slice
    charge: Charge


class Costs:
    """The costs at fixed prices. Multipliers are [row, code], and the last row is ν if it is used.

    Attributes:
        stored: The costs and cones whose multipliers are in the table.
        absorbed: The information on the data, if there is one and it has a price.
    """

    def __init__(self, instance: Instance, duals: Duals, charged: Array, accuracy: float) -> None:
        self.p, self.width = instance.p, 0
        self.stored: list[Priced] = []
        self.absorbed: Priced | None = None
        for k, budget in enumerate(instance.budgets):
            if budget.cone is not None and budget.alone is not None:
                charge = Charge("cone", budget.alone, k)
                self.stored.append(self._add(budget.cone, Price(np.inf), charge))
        for j in sorted(
            np.flatnonzero(charged > 0).tolist(), key=lambda j: j == instance.absorbing
        ):
            measure = instance.measures[j]
            if measure.names_codes:  # `fixed_part` holds it.
                continue
            if j == instance.entropy:  # It is never negative, and only `sets` can do better.
                continue
            if not isinstance(measure, Cost):
                raise TypeError(f"{instance.describe(j)} is charged, but is not a cost.")
            if not measure.width:
                continue
            price = Price(float(charged[j]), dict(duals.shares).get(j, np.ones(1)), accuracy)
            charge = Charge("absorbed" if j == instance.absorbing else "cost", j)
            if j == instance.absorbing:
                self.absorbed = self._add(measure, price, charge)
            else:
                self.stored.append(self._add(measure, price, charge))

    def _add(self, measure: Charged, price: Price, charge: Charge) -> Priced:
        start = self.width
        charge = replace(charge, **measure.evidence(price))
        self.width += 1 if charge.role == "absorbed" else measure.width
        return Priced(measure, price, slice(start, self.width), charge)

    @property
    def all(self) -> list[Priced]:
        return self.stored + ([self.absorbed] if self.absorbed else [])

    def spent(self, columns: Array) -> Array:
        """What each column is charged, cones aside."""
        total = np.zeros(columns.shape[1])
        for cost in self.all:
            if cost.price.amount < np.inf:
                total += cost.price.amount * (cost.price.shares @ cost.measure.by_code(columns))
        return total

    def at_prior(self) -> Array:
        """Scores [y] that lie under the costs, and touch them at the code that tells nothing.

        A cost that can be lower at another posterior needs a slope. An information is least there.
        """
        blank = np.ones((len(self.p), 1))
        scores = self.spent(blank) * blank
        for cost in self.all:
            if isinstance(measure := cost.measure, Reward) and not measure.f_information:
                touching = measure.decoder_scores(measure.tangent(blank))
                scores += cost.price.amount * (touching - self.p @ touching)
        return scores[:, 0]

    def net(self, scores: Array, multipliers: Array, improve: str | None = None) -> Array:
        """The scores less the minorants of the stored costs, rounded upwards."""
        net, size = scores, 1 + np.abs(scores)
        for cost in self.stored:
            sigma = multipliers[cost.rows]
            if improve:
                sigma[:] = cost.measure.tighten(sigma, cost.price, search=improve == "fully")
            minorant = cost.measure.minorant(sigma, cost.price)
            net = net - minorant
            size += np.abs(minorant) + np.abs(sigma).max(axis=0)
        return net + ROUNDING * size

    def bound(
        self,
        scores: Array,
        multipliers: Array,
        *,
        improve: str | None = None,
        near: tuple[Array, Array] | None = None,
    ) -> Array:
        """The most that a code with each column of scores earns.

        With `improve` as "quickly" or "fully", the multipliers are first tightened in place.
        `near` is a nearly best q/p and the absorbed cost's slopes there, from which ν follows.
        """
        with np.errstate(all="ignore"):
            net = self.net(scores, multipliers, improve)
            if self.absorbed is None:
                bound = net.max(axis=0)
            else:
                nu = multipliers[-1]
                if near is not None:
                    nu[:] = self.p @ (near[0] * (net - near[1]))
                bound = _absorb(self.absorbed, net, nu, improve)
        return np.where(np.isnan(bound), np.inf, bound)


def _absorb(cost: Priced, net: Array, nu: Array, improve: str | None) -> Array:
    """ν + β Σ p(y) f*((net − ν) / β). With `improve`, ν is first moved, in place."""
    leakage = cost.measure.f_information

    def at(nu: Array) -> Array:
        room = ROUNDING * np.abs(nu)
        return nu + leakage.surplus(net - (nu - room), cost.price)[0] + room

    if not improve:
        return at(nu)
    nu += leakage.shift(net - nu, cost.price, search=improve == "fully")[0]
    bound = at(nu)
    if leakage.f.name != "kl":  # Under a tiny β, a ν that is a little too low costs a great deal.
        safe = net.max(axis=0) - leakage.slope_at_one(cost.price)
        if (poor := ~(bound <= net.max(axis=0))).any():
            nu[poor] = (safe + 10 * ROUNDING * (1 + np.abs(safe)))[poor]
            bound = at(nu)
    return bound
