"""The blocks of Algorithm 1: equation (6) for each row P_{U|y}, and equation (7) for P_U.

Both maximise the augmented Lagrangian F + Λ·δ − (ρ/2)‖δ‖², with δ = P_U − Σ_y p(y) P_{U|y},
less the terms that the block cannot change. Each compiles once; later solves only set Parameters.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records import proofs
from privfair_cvx._blocks.kinks import Kinks, Rounded
from privfair_cvx._blocks.separable import certify_separable
from privfair_cvx._blocks.solvers import solve_certified
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import BLOCK_TOLERANCE, BlockCertificate
from privfair_cvx._model.terms.f_information import Information

LEAST_ENTRY = 1e-12  # The slides ask for p(u) > 0, and a logarithm needs it.
# Once every solver has failed to certify a block, they are all tried again only for a gap that is
# this many times as large. They would mostly fail again, and they are slow.
_WORSE = 10


def _informations(instance: Instance) -> dict[int, Information]:
    pairs = enumerate(zip(instance.weights, instance.measures, strict=True))
    return {j: m.f_information for j, (weight, m) in pairs if weight and m.f_information}


@dataclass
class State:
    """The iterates of Algorithm 1."""

    channel: Array  # P_{U|Y}
    p_u: Array  # P_U, the split copy
    multiplier: Array  # Λ
    rho: float
    decoders: dict[int, Array]  # For each term. Under KL, log(p(k|u) / p(k)): P_{S|U} and P_{Z|U}.
    kinks: dict[int, Kinks] = field(default_factory=dict)  # For the costs that have multipliers.

    @classmethod
    def at(cls, instance: Instance, channel: Array, rho: float) -> State:
        """The initialisation, by equations (3), (4) and (5)."""
        channel = np.maximum(channel, LEAST_ENTRY)
        state = cls(channel, instance.p @ channel, np.zeros(channel.shape[1]), rho, {})
        state.decode(instance)
        return state

    def decode(self, instance: Instance) -> None:
        """Equations (4) and (5), for every term."""
        self.decoders = {j: m.tangent(self.channel) for j, m in _informations(instance).items()}


class _Block:
    """maximise linear·x − (curvature/2)‖x‖² − penalties, over a distribution x ≥ floor."""

    name: str
    problem: Any

    def __init__(
        self, instance: Instance, n_codes: int, variable: str, kinks: dict[int, Kinks]
    ) -> None:
        self.instance, self.floor = instance, max(instance.floor, LEAST_ENTRY)
        self.terms = _informations(instance)
        # The costs on the data itself are those that see the split copy of P_U.
        self.leakages = [j for j in self.terms if j in instance.costs and instance.is_leakage(j)]
        # What is left of each term once its kinks are taken out, for `rounded` to hold.
        smooth = self.terms | {j: kinked.smooth_part for j, kinked in kinks.items()}
        self.whole = {j: term for j, term in smooth.items() if term is not None}
        self.rounded: dict[int, Rounded] = {}
        self._enough = BLOCK_TOLERANCE  # A larger gap sends the block to the other solvers.
        self.x = cp.Variable(n_codes, name=variable)
        self.linear = cp.Parameter(n_codes, name="linear")
        self.curvature = cp.Parameter(nonneg=True, name="curvature")
        self.total, self.above = cp.sum(self.x) == 1, self.x >= self.floor

    def _pose(self, penalties: dict[int, tuple[Any, list[Any]]]) -> None:
        objective = self.linear @ self.x - self.curvature / 2 * cp.sum_squares(self.x)
        constraints = [self.total, self.above]
        for j, (penalty, cones) in penalties.items():
            objective = objective + self.instance.weights[j] * penalty
            constraints += cones
        for j, rounded in self.rounded.items():
            objective = objective + self.instance.weights[j] * rounded.expression(self.x)
        self.problem = cp.Problem(cp.Maximize(objective), constraints)

    def load(self, state: State) -> None:
        """Set the Parameters from the other blocks' values."""
        raise NotImplementedError

    def _penalties(self, x: Array) -> Array:
        raise NotImplementedError

    def _evidence(self, **shared: Any) -> proofs.Row | proofs.Marginal:
        raise NotImplementedError

    def read(self, solver: str) -> tuple[Array, BlockCertificate]:
        """The solver's answer made feasible, and its certificate."""
        linear, curvature = self.linear.value, float(self.curvature.value)

        def gain(x: Array) -> Array:
            kinks = sum(self.instance.weights[j] * r.values(x) for j, r in self.rounded.items())
            return linear * x - curvature / 2 * x**2 - self._penalties(x) + kinks

        return certify_separable(
            gain,
            self.x.value,
            float(self.total.dual_value),
            self.above.dual_value,
            self.floor,
            name=self.name,
            solver=solver,
            evidence=partial(self._evidence, linear=linear, curvature=curvature),
        )

    def solve(
        self, state: State, solver: str, fallbacks: dict[str, int]
    ) -> tuple[Array, BlockCertificate]:
        self.load(state)
        x, certificate = solve_certified(
            self.problem, self.read, solver, fallbacks, enough=self._enough
        )
        if certificate.ok:
            self._enough = BLOCK_TOLERANCE
        elif certificate.gap >= self._enough:
            self._enough = _WORSE * certificate.gap
        return x, certificate


class RowBlock(_Block):
    """Equation (6): the best P_{U|y} with everything else held.

    Rewards are held at their decoders, by Lemma 1. The slides hold the other costs there too,
    which is `hold_costs`.
    """

    def __init__(
        self,
        instance: Instance,
        n_codes: int,
        y: int,
        *,
        hold_costs: bool,
        kinks: dict[int, Kinks] | None = None,
    ) -> None:
        symbol = int(np.flatnonzero(instance.support)[y])
        super().__init__(instance, n_codes, f"p_u_given_y{symbol}", kinks or {})
        self.y, self.name = y, f"row {symbol}"
        self.p_u = cp.Parameter(n_codes, nonneg=True, name="p_u")
        self.rests = {
            j: cp.Parameter((self.terms[j].width, n_codes), name="p_ku_of_other_rows")
            for j in instance.costs
            if j not in self.leakages and not hold_costs
        }
        penalties = {
            j: self.whole[j].of_rows(cp, instance.p[[y]], self.x, self.p_u)
            for j in self.leakages
            if j in self.whole
        }
        for j in self.rests.keys() & self.whole:
            own = self.terms[j].outcomes.joint[:, [y]] @ cp.reshape(self.x, (1, n_codes), order="C")
            penalties[j] = self.whole[j].of_joint(cp, self.rests[j] + own)
        alone = np.eye(len(instance.p))[:, [y]]
        for j, kinked in (kinks or {}).items():
            slopes = kinked.distances(alone, np.zeros(1) if j in self.leakages else None)[:, :, 0]
            seen = self._seen(j)
            self.rounded[j] = Rounded.of(kinked.weights[:, seen], slopes[:, seen], n_codes)
        self._pose(penalties)

    def _seen(self, j: int) -> slice:
        """The outcomes of a cost that this row can change."""
        return slice(self.y, self.y + 1) if j in self.leakages else slice(None)

    def load(self, state: State) -> None:
        p, y = self.instance.p, self.y
        others = np.arange(len(p)) != y
        target = state.p_u - p[others] @ state.channel[others]  # δ = target − p(y)·x
        linear = p[y] * (state.rho * target - state.multiplier)
        for j, term in self.terms.items():
            if j in self.rests:
                self.rests[j].value = term.outcomes.joint[:, others] @ state.channel[others]
            elif j not in self.leakages:
                linear += self.instance.weights[j] * term.outcomes.joint[:, y] @ state.decoders[j]
        self.linear.value = linear
        self.curvature.value = state.rho * p[y] ** 2
        self.p_u.value = state.p_u
        for j, rounded in self.rounded.items():
            kinked, seen = state.kinks[j], self._seen(j)
            copy = state.p_u if j in self.leakages else None
            distances = kinked.distances(state.channel * others[:, None], copy)
            rounded.load(distances[:, seen], kinked.multipliers[:, seen])

    def _penalties(self, x: Array) -> Array:
        weights, p_u, total = self.instance.weights, self.p_u.value, np.zeros_like(x)
        for j in self.whole.keys() & self.leakages:
            total -= weights[j] * self.instance.p[self.y] * p_u * self.whole[j].f.value(x / p_u)
        for j in self.whole.keys() & self.rests:
            outcomes, rest = self.terms[j].outcomes, self.rests[j]
            p_ku = rest.value[:, None] + outcomes.joint[:, self.y, None, None] * x
            rates = p_ku.reshape(len(outcomes), -1) / outcomes.prior[:, None]
            total -= weights[j] * self.whole[j].worth(rates).reshape(x.shape)
        return total

    def _evidence(self, **shared: Any) -> proofs.Row:
        rests = [(j, rest.value) for j, rest in self.rests.items()]
        return proofs.Row(**shared, y=self.y, p_u=self.p_u.value, rests=rests)


class MarginalBlock(_Block):
    """Equation (7): the best P_U with the channel held."""

    name = "marginal"

    def __init__(
        self, instance: Instance, n_codes: int, kinks: dict[int, Kinks] | None = None
    ) -> None:
        super().__init__(instance, n_codes, "p_u", kinks or {})
        self.channel = cp.Parameter((len(instance.p), n_codes), nonneg=True, name="p_u_given_y")
        for j, kinked in (kinks or {}).items():
            if j in self.leakages:
                slopes = kinked.distances(np.zeros((len(instance.p), 1)), np.ones(1))
                self.rounded[j] = Rounded.of(kinked.weights, slopes, n_codes)
        posed = self.whole.keys() & self.leakages
        self._pose({j: self.whole[j].of_rows(cp, instance.p, self.channel, self.x) for j in posed})

    def load(self, state: State) -> None:
        self.channel.value = state.channel.copy()
        self.linear.value = state.multiplier + state.rho * (self.instance.p @ state.channel)
        self.curvature.value = state.rho
        for j, rounded in self.rounded.items():
            kinked = state.kinks[j]
            rounded.load(kinked.distances(state.channel, np.zeros(1)), kinked.multipliers)

    def _penalties(self, x: Array) -> Array:
        instance, total = self.instance, np.zeros_like(x)
        for j in self.whole.keys() & self.leakages:
            values = self.whole[j].f.value(self.channel.value / x[:, None, :])
            total -= instance.weights[j] * x * (instance.p @ values)
        return total

    def _evidence(self, **shared: Any) -> proofs.Marginal:
        return proofs.Marginal(**shared, channel=self.channel.value)
