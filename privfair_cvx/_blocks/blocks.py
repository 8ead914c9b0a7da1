"""The concave blocks as CVXPY problems that a student can print and solve."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array, as_count
from privfair_cvx._base.errors import InputError
from privfair_cvx._blocks import display
from privfair_cvx._blocks.joint import JointBlock
from privfair_cvx._blocks.split import MarginalBlock, RowBlock, State
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import BlockCertificate


class Blocks:
    """The concave blocks of Lemma 2 at one channel, with Λ = 0. A program's `blocks` makes this.

    Each method builds a new DCP and DPP `cvxpy.Problem` with its Parameters set. In a notebook it
    shows as its mathematics. Symbols of zero probability are left out.
    """

    def __init__(self, instance: Instance, channel: Array, rho: float, *, hold_costs: bool) -> None:
        self._instance, self._hold_costs = instance, hold_costs
        self._state = State.at(instance, channel, rho)
        self._n_codes = channel.shape[1]
        self._built: dict[Any, RowBlock | MarginalBlock | JointBlock] = {}

    def row(self, y: int) -> Any:
        """Equation (6): the problem in P_{U|y}, whose variable is named `p_u_given_y` and y."""
        support = self._instance.support
        if as_count("y", y, least=0) >= len(support) or not support[y]:
            raise InputError(f"y = {y} is not a symbol of positive probability.")
        instance, position = self._splittable(), int(support[:y].sum())
        block = RowBlock(instance, self._n_codes, position, hold_costs=self._hold_costs)
        block.load(self._state)
        return self._keep(block, display.row(block, y))

    def marginal(self) -> Any:
        """Equation (7): the problem in P_U, whose variable is named `p_u`."""
        block = MarginalBlock(self._splittable(), self._n_codes)
        block.load(self._state)
        return self._keep(block, display.marginal(block))

    def joint(self) -> Any:
        """The problem in the whole channel, whose variable is named `p_u_given_y`."""
        block = JointBlock(self._instance, self._n_codes, whole=True)
        block.load(self._instance.decoders(self._state.channel))
        return self._keep(block, display.joint(self._instance))

    def certify(self, block: Any) -> BlockCertificate:
        """The certificate of the values that one of these problems now holds."""
        if not isinstance(block, display.Shown) or block not in self._built:
            raise InputError(
                "certify takes a problem from this object's row, marginal or joint. "
                "For an edited block, or any other CVXPY problem, use pf.check_optimality."
            )
        if block.solver_stats is None or any(c.dual_value is None for c in block.constraints[:2]):
            raise InputError("The block has no solution yet. Call its solve() first.")
        with np.errstate(all="ignore"):
            return self._built[block].read(block.solver_stats.solver_name)[1]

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

    def _keep(self, block: RowBlock | MarginalBlock | JointBlock, markdown: str) -> Any:
        problem = display.Shown(block.problem.objective, block.problem.constraints)
        problem.markdown, self._built[problem] = markdown, block
        return problem
