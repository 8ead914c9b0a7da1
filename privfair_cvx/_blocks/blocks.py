"""The concave blocks as CVXPY problems that a student can print and solve."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array, as_count
from privfair_cvx._base.errors import InputError
from privfair_cvx._blocks.joint import JointBlock
from privfair_cvx._blocks.split import MarginalBlock, RowBlock, State
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import BlockCertificate


class Blocks:
    """The concave blocks of Lemma 2 at one channel, with Λ = 0. A program's `blocks` makes this.

    Each method builds a new DCP and DPP `cvxpy.Problem` with its Parameters set. Symbols of zero
    probability are left out.
    """

    def __init__(self, instance: Instance, channel: Array, rho: float, *, hold_costs: bool) -> None:
        self._instance, self._hold_costs = instance, hold_costs
        self._state = State.at(instance, channel, rho)
        self._n_codes = channel.shape[1]
        self._built: list[RowBlock | MarginalBlock | JointBlock] = []

    def row(self, y: int) -> Any:
        """Equation (6): the problem in P_{U|y}, whose variable is named `p_u_given_y` and y."""
        support = self._instance.support
        if as_count("y", y, least=0) >= len(support) or not support[y]:
            raise InputError(f"y = {y} is not a symbol of positive probability.")
        instance, position = self._splittable(), int(support[:y].sum())
        return self._keep(RowBlock(instance, self._n_codes, position, hold_costs=self._hold_costs))

    def marginal(self) -> Any:
        """Equation (7): the problem in P_U, whose variable is named `p_u`."""
        return self._keep(MarginalBlock(self._splittable(), self._n_codes))

    def joint(self) -> Any:
        """The problem in the whole channel, whose variable is named `p_u_given_y`."""
        block = JointBlock(self._instance, self._n_codes, whole=True)
        block.load(self._instance.decoders(self._state.channel))
        self._built.append(block)
        return block.problem

    def certify(self, block: Any) -> BlockCertificate:
        """The certificate of the values that one of these problems now holds."""
        for built in self._built:
            if built.problem is block:
                duals = [constraint.dual_value for constraint in block.constraints[:2]]
                if block.solver_stats is None or any(dual is None for dual in duals):
                    raise InputError("The block has no solution yet. Call its solve() first.")
                with np.errstate(all="ignore"):
                    return built.read(block.solver_stats.solver_name)[1]
        raise InputError("certify takes a problem from this object's row, marginal or joint.")

    def _splittable(self) -> Instance:
        instance = self._instance
        if instance.budgets:
            raise InputError("Algorithm 1's blocks take weights, not budgets. Use joint().")
        for j in np.flatnonzero(instance.weights).tolist():
            if not instance.measures[j].f_information:
                raise InputError(
                    f"Algorithm 1's blocks take informations, not {instance.describe(j)}. "
                    "Use joint()."
                )
        return instance

    def _keep(self, block: RowBlock | MarginalBlock) -> Any:
        block.load(self._state)
        self._built.append(block)
        return block.problem
