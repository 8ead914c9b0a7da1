"""Lay a tree out as a proof."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Charge, CodeTree, FixedCodes, Leaves
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.terms.roles import Coupled
from privfair_cvx._solve.fixed_codes.node_program import Answer
from privfair_cvx._solve.fixed_codes.tree import Node, Tree


def proof_of(tree: Tree) -> Proof | None:
    """The proof that the leaves give, unless a root has no bound."""
    instance, laid_out = tree.instance, {n: _by_rounds(roots) for n, roots in tree.roots.items()}
    leaves = [leaf for found, _ in laid_out.values() for leaf in found]
    bound = max(leaf.bound for leaf in leaves)
    if not np.isfinite(bound):
        return None
    # In phase I the bound is on Σ price × slack. Dividing by the prices bounds one slack.
    if instance.phase_one:
        prices = np.max([leaf.answer.duals.prices for leaf in leaves if leaf.answer], axis=0)
        bound /= prices @ [budget.elastic for budget in instance.budgets]
    is_coupled = bool(instance.cases) or any(isinstance(m, Coupled) for m in instance.measures)
    layouts = _Layouts()
    trees = [
        CodeTree(n, rounds, node, code, outcome, ratio, _grouped(found, layouts, is_coupled))
        for n, (found, (rounds, node, code, outcome, ratio)) in laid_out.items()
    ]
    return Proof(bound, FixedCodes(instance.rewards, layouts.charges, trees), instance.phase_one)


def _by_rounds(roots: list[Node]) -> tuple[list[Node], tuple[Array, ...]]:
    """The leaves in their order, and the splits level by level, as `CodeTree` has them."""
    nodes, level = list(roots), list(range(len(roots)))
    rounds, splits = [], []
    while parents := [(at, branch) for at in level if (branch := nodes[at].branch)]:
        rounds.append(len(parents))
        level = []
        for at, (split, lower, upper) in parents:
            splits.append((at, split.code, split.coordinate, split.ratio))
            level += [at, len(nodes)]
            nodes[at] = lower
            nodes.append(upper)
    table = np.reshape(splits, (-1, 4)).T
    return nodes, (np.array(rounds, int), *table[:3].astype(int), table[3])


class _Layouts:
    """The distinct lists of charges. One may hold thousands of tangents, so it is saved once."""

    def __init__(self) -> None:
        self.charges: list[list[Charge]] = []
        self._positions: dict[Any, int] = {}

    def position(self, answer: Answer) -> int:
        charges = [cost.charge for cost in answer.costs.all]
        key = tuple(
            value.tobytes() if isinstance(value, np.ndarray) else value
            for charge in charges
            for value in astuple(charge)
        )
        if key not in self._positions:
            self._positions[key] = len(self.charges)
            self.charges.append(charges)
        return self._positions[key]


def _grouped(leaves: list[Node], layouts: _Layouts, is_coupled: bool) -> list[Leaves]:
    """The leaves that put no price on anything go together, and the verifier takes them at once."""
    groups: dict[int | None, dict[int, Answer]] = {}
    for at, leaf in enumerate(leaves):
        answer = leaf.answer
        assert answer is not None
        is_plain = not (is_coupled or answer.duals.prices.any() or answer.duals.shares)
        groups.setdefault(None if is_plain and not answer.in_phase_one else at, {})[at] = answer
    return [_leaves(group, layouts) for group in groups.values()]


def _leaves(group: dict[int, Answer], layouts: _Layouts) -> Leaves:
    answers = list(group.values())
    floors = [answer.duals.floor for answer in answers if answer.duals.floor is not None]
    duals = replace(
        answers[0].duals,
        multipliers=np.column_stack([answer.duals.multipliers for answer in answers]),
        floor=np.hstack(floors) if floors else None,
    )
    table = np.hstack([answer.table for answer in answers])
    return Leaves(
        np.array(list(group)), answers[0].in_phase_one, duals, layouts.position(answers[0]), table
    )
