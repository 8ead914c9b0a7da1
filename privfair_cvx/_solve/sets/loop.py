"""Column generation over sets: solve the master, round its answer, price, and repeat."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from msgspec import structs

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.costs import signed_weights
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian, padding
from privfair_cvx._solve.column_generation.pricing import NewColumns
from privfair_cvx._solve.incumbent import Incumbent
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.sets.cells import Cells
from privfair_cvx._solve.sets.master import Solution, is_linear, most_columns, solve_master
from privfair_cvx._solve.sets.pricing import Tree, ascend, kind_of
from privfair_cvx._solve.sets.rounding import offer_rounded, takes_partitions

_MOST_ROUNDS = 300
_MOST_BOXED, _MOST_ROOTS = 24, 2_000  # Past these, no tree that fits beats data processing.
_RESTARTS, _FIRST_CODES = 20, 32  # Of the search over partitions that comes first.
# These are shares of the work that is left at the start.
_RESTART_SHARE, _SEARCH_SHARE, _PROOF_SHARE = 0.2, 0.6, 0.9
# These are shares of the tolerance: for the gap, for the margin at the least, and for padding λ.
_GAP_SHARE, _MARGIN_SHARE, _ACCURACY_SHARE = 0.8, 0.2, 1 / 40
_OF_OPEN_GAP = 0.01  # A gap that must stay open is bounded to within this share of itself.
_OF_EXCESS = 0.1  # The master is solved to this share of what its missing columns may gain.
_STARTS = {"linear": 600, "batched": 60, "conic": 12}  # Of heuristic pricing.
_IN_USE = 1e-4  # A column with a lower peak is the solver's noise.
_FEWEST_NEW = 8  # A round adds this many columns, or as many as are in use if that is more.
_TRACE = 1e-9  # It is added to every entry of a column in the pool, to keep its decoder moderate.


def search_sets(best: Incumbent, state: DualBound, rng: np.random.Generator) -> None:
    """Improve the incumbent and the proof, in place. Both are valid after Ctrl-C."""
    search = _Search(best, state, rng)
    try:
        with suppress(SolverError):  # What has been found and proved still stands.
            search.run()
    finally:
        best.run.history.append(best.instance.read(best.run.channel))
        state.compare(best.objective)


class _Search:
    """The pool of columns, with the named code of each."""

    def __init__(self, best: Incumbent, state: DualBound, rng: np.random.Generator) -> None:
        self.best, self.state, self.rng, self.effort = best, state, rng, state.effort
        self.instance = replace(best.instance, floor=0.0, absorbs=False)
        self.limit = min(
            self.instance.statement.n_codes or len(self.instance.p), len(self.instance.p)
        )
        self._began, self._allowed = self.effort.work, self.effort.left
        self.pool, self.names = np.empty((len(self.instance.p), 0)), np.empty(0, int)

    def _mark(self, share: float) -> float:
        """The effort's work once this share of the allowance is spent."""
        return self._began + share * self._allowed

    def run(self) -> None:
        instance, effort, best, state = self.instance, self.effort, self.best, self.state
        if takes_partitions(instance):
            self._restart()
        if self.limit < 2 or best.run.channel.shape[1] + _FEWEST_NEW > most_columns(instance):
            return
        excess = max(instance.objective_sizes, default=1.0) / 100
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            if state.compare(best.objective) or effort.expired:
                return
            self._add(best.run.channel, np.arange(best.run.channel.shape[1]))
            gap = max(_OF_EXCESS * excess, _ACCURACY_SHARE * effort.tolerance)
            solution = solve_master(instance, self.pool, self.names, self.limit, gap, effort)
            is_last = not rounds_left or effort.work > self._mark(_SEARCH_SHARE)
            columns = self._price(solution, gap, is_last=is_last)
            if is_last or columns is None:
                return
            excess = self.limit * max(columns.largest_reduced_cost - solution.code_price, 0.0)

    def _restart(self) -> None:
        """Search the partitions from random symbols as decoders, in ever other numbers."""
        instance, n_symbols = self.instance, len(self.instance.p)
        for _ in range(_RESTARTS):
            count = self.limit
            if instance.entropy is not None:
                most = max(_FIRST_CODES, 2 * self.best.run.channel.shape[1])
                count = int(self.rng.integers(1, min(self.limit, most) + 1))
            chosen = self.rng.choice(
                n_symbols, count, replace=False, p=instance.p / instance.p.sum()
            )
            columns = (np.arange(n_symbols)[:, None] == chosen) + _TRACE * instance.p[chosen]
            offer_rounded(self.best, columns, self.effort, softly=False)
            if self.effort.work > self._mark(_RESTART_SHARE) or self.effort.expired:
                return

    def _add(self, columns: Array, names: Array) -> None:
        """Put columns at the front of the pool, which drops its last ones if it is full."""
        peaks = columns.max(axis=0, initial=0.0)
        pool = np.hstack([columns[:, peaks > 0] / peaks[peaks > 0] + _TRACE, self.pool])
        names = np.append(names[peaks > 0] * bool(self.instance.n_named_codes), self.names)
        distinct = np.sort(
            np.unique(np.vstack([names, pool.round(5)]), axis=1, return_index=True)[1]
        )
        kept = distinct[: most_columns(self.instance)]
        self.pool, self.names = pool[:, kept], names[kept]

    def _price(self, solution: Solution, gap: float, *, is_last: bool) -> NewColumns | None:
        """Renew the pool with the columns that earn most. None says that the search is over."""
        instance, effort, limit, price = self.instance, self.effort, self.limit, solution.code_price
        accuracy, duals = _ACCURACY_SHARE * effort.tolerance, solution.duals
        duals = structs.replace(
            duals, multipliers=duals.multipliers + padding(instance.p, accuracy)
        )
        lagrangian = Lagrangian(instance, duals, accuracy, move=False)
        charged = signed_weights(instance, duals.prices, duals.cases)[1]
        cells = Cells(
            lagrangian, 0.0 if instance.entropy is None else charged[instance.entropy], effort
        )
        if lagrangian.n_roots > _MOST_ROOTS:
            return None
        value = lagrangian.constant + limit * price
        aim = 0.0 if instance.phase_one else self.best.objective
        spare = max(aim + _GAP_SHARE * effort.tolerance - value, _OF_OPEN_GAP * abs(value - aim))
        margin = max(spare, _MARGIN_SHARE * effort.tolerance) / limit

        found = ascend(cells, *self._starts(solution, cells), margin / 10)
        is_settled = found.largest_reduced_cost <= price + margin
        if value - gap > self.best.objective + effort.tolerance / 10:
            self._round(solution, thoroughly=is_settled or is_last)
        is_rough = is_linear(instance) and gap > max(accuracy, limit * margin / 4)
        if is_last or (is_settled and not is_rough):
            if (
                lagrangian.n_boxed > _MOST_BOXED
                or not np.isfinite(cells.ends(cells.first_box())).all()
            ):
                return None
            tree = Tree(cells, price + margin, margin)
            tree.grow(self._mark(_PROOF_SHARE), hurry=not is_last)
            earned, evidence = tree.evidence(duals)
            proof = Proof(lagrangian.constant + limit * earned, evidence, instance.phase_one)
            if proof.bound < self.state.proof.bound:
                self.state.proof, self.state.limited = proof, not tree.is_finished
            if tree.found.largest_reduced_cost <= price + margin:
                return None
            found = NewColumns.join([tree.found, found])
        self._renew(solution, cells, found)
        return found

    def _starts(self, solution: Solution, cells: Cells) -> tuple[Array, Array]:
        """The columns in use, the same shaken, unions of two, and small random sets."""
        rng, lagrangian, each = self.rng, cells.lagrangian, _STARTS[kind_of(cells)] // 3
        peaks = solution.channel.max(axis=0)
        used = solution.channel[:, peaks > _IN_USE] / peaks[peaks > _IN_USE]
        first, second, third = (used[:, rng.integers(used.shape[1], size=each)] for _ in "123")
        is_kept = rng.random(first.shape) < rng.random(each)
        few = rng.random(first.shape) < np.geomspace(1, len(used) / 2, each) / len(used)
        starts = np.hstack([used, first * is_kept, np.maximum(second, third), few])
        starts = starts[:, starts.any(axis=0)] + _TRACE
        linear = (lagrangian.roots.T * cells.p) @ starts
        is_random = np.arange(starts.shape[1]) % 2 * (np.arange(starts.shape[1]) >= used.shape[1])
        roots = np.where(
            is_random, rng.integers(len(linear), size=len(is_random)), linear.argmax(0)
        )
        return starts, roots

    def _renew(self, solution: Solution, cells: Cells, found: NewColumns) -> None:
        """Keep the columns in use and the best of the others, and add the best that were found."""
        peaks, lagrangian = solution.channel.max(axis=0), cells.lagrangian
        n_used = min(int((peaks > _IN_USE).sum()), len(cells.p))
        count, spare = (6, 8) if is_linear(self.instance) else (1, 3)
        order = np.argsort(-peaks, kind="stable")[: spare * max(n_used, _FEWEST_NEW)]
        self.pool, self.names = self.pool[:, order], self.names[order]
        order = np.argsort(-found.reduced_costs, kind="stable")[: count * max(n_used, _FEWEST_NEW)]
        found = found.take(order[: most_columns(self.instance) // 3])
        found = found.take(np.flatnonzero(found.t.max(axis=0) > _IN_USE))
        self._add(found.t, lagrangian.root_codes[found.roots])

    def _round(self, solution: Solution, *, thoroughly: bool) -> None:
        """Offer the master's channel merged down to the limit, and perhaps draws from it too."""
        instance, effort, channel = self.instance, self.effort, solution.channel
        if instance.n_named_codes:
            channel = replace(instance, names=self.names).gathered(channel)
        else:
            channel = channel[
                :, np.argsort(-channel.max(axis=0))[: max(len(channel), 2 * self.limit)]
            ]
            channel = channel[:, channel.max(axis=0) > _IN_USE] + _TRACE
        channel /= channel.sum(axis=1, keepdims=True)
        merged = merge_codes(instance, channel, max_loss=effort.tolerance, n_codes=self.limit)
        if thoroughly or takes_partitions(instance):
            offer_rounded(self.best, merged, effort, softly=thoroughly)
        peaks = channel.max(axis=0)
        for _ in range(_RESTARTS if thoroughly and takes_partitions(instance) else 0):
            drawn = np.argsort(self.rng.random(len(peaks)) / peaks)[
                : min(round(peaks.sum()), self.limit)
            ]
            offer_rounded(self.best, channel[:, drawn], effort, softly=False)
