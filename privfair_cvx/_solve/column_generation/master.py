"""The restricted master problem: the best channel on the present codes, with its multipliers.

A textbook master would only reweigh fixed columns. Ours holds each column's *decoder* fixed, which
is the rewards' tangent there, and lets the columns themselves move:

    maximise Σ_u decoder[u]·W[:, u] − costs(W)  subject to  Σ_u W[:, u] = 1, W ≥ 0 and the budgets.

This *convex subproblem* contains the textbook's, since a tangent is exact at its own column. It
needs far fewer rounds, because one decoder stands for every column near its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.feasible import lift
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.pricing import NewColumns
from privfair_cvx._solve.local import methods, surrogate
from privfair_cvx._solve.local.blahut_arimoto import BlahutArimoto
from privfair_cvx._solve.local.codes import merge_codes, spread_out
from privfair_cvx._solve.local.interior_point import InteriorPoint
from privfair_cvx._solve.local.newton import warm_up
from privfair_cvx._solve.local.run import Run

MAX_CODES = 2_000  # Merging is quadratic in the codes, and a Newton step for their shares is cubic.
_MOST_MOVED = 256  # The same where the decoders are unknowns of that step too, or a conic solver's.
# Symbols × codes that take some seconds.
_MAX_ENTRIES = {"blahut_arimoto": 5_000_000, "newton": 1_000_000, "joint": 30_000}
# With named codes, a conic solver is as quick on few entries. The most fit in 2 GB.
_FEW_NAMED, _MOST_NAMED = 1_000, 10_000_000
_LOW_FLOOR = 1e-12  # Steps ignore the floor, which must not matter.
# Newton's method is the faster for rewards with few dimensions. Without a price on I(Y;U) it is so
# for more, since Blahut-Arimoto's steps then converge slowly.
_FEW_DIMENSIONS, _FEW_WITHOUT_RATE = 4, 24
_FEWEST_NEW = 8  # A round adds this many columns, or as many as are in use if that is more.
_ACCURACY = 0.01  # While columns are missing, the share of their reduced cost that a solve reaches.


def takes_steps(instance: Instance) -> bool:
    """Whether the master is `SteppingMaster`."""
    if not surrogate.applies(instance):
        return False
    if not instance.rewards:
        entries = len(instance.p) * instance.n_named_codes
        is_free = instance.floor <= _LOW_FLOOR
        return is_free and surrogate.has_rate(instance) and _FEW_NAMED < entries <= _MOST_NAMED
    if methods.fastest(instance) != "newton":
        return True
    few = _FEW_DIMENSIONS if surrogate.has_rate(instance) else _FEW_WITHOUT_RATE
    return instance.reward_dimension > few


def most_codes(instance: Instance) -> int:
    """The most codes that a master holds at once."""
    if takes_steps(instance):
        fitting = min(MAX_CODES, _MAX_ENTRIES["blahut_arimoto"] // len(instance.p))
        return max(fitting, instance.n_named_codes)
    return _most_moved(instance)


def _most_moved(instance: Instance) -> int:
    name = methods.fastest(instance)
    fitting = methods.method_named(name).most_codes(instance)
    return min(_MOST_MOVED, _MAX_ENTRIES[name] // len(instance.p), fitting)


def master_for(instance: Instance, effort: Effort) -> Master:
    return SteppingMaster(instance, effort) if takes_steps(instance) else _exact(instance, effort)


def _exact(instance: Instance, effort: Effort) -> Master:
    kind = NewtonMaster if methods.fastest(instance) == "newton" else ConicMaster
    return kind(instance, effort)


class Master(ABC):
    """A restricted master problem, and its latest solution.

    Attributes:
        patience: After this many idle rounds, more would not help it.
        solution: The channel, its prices and whether the solver converged.
        objective: The master's value there.
        is_rough: Whether solving again would give better multipliers, even with no new column.
    """

    patience: int
    solution: Run
    objective: float
    is_rough = False

    def __init__(self, instance: Instance, effort: Effort) -> None:
        self.instance, self.effort = instance, effort

    @property
    def duals(self) -> Duals:
        assert self.solution.duals is not None
        return self.solution.duals

    @abstractmethod
    def start(self, run: Run) -> None:
        """Solve on the codes of `run.channel`."""

    @abstractmethod
    def add(self, columns: NewColumns, names: Array, *, stuck: bool) -> None:
        """Add some of the columns, whose named codes are `names`, and solve again.

        `stuck` says that the last rounds gained nothing, so that more columns should be kept.
        """

    def successor(self) -> Master | None:
        """A slower master that may get further from this one's solution."""
        return None


class SteppingMaster(Master):
    """For KL costs, at any size: find the codes' best shares, and move them by Blahut-Arimoto."""

    patience = 3
    _FINEST, _ROUGHEST = 1e-3, 1e-4  # A solve's tolerance: from this share of the gap's, up.
    _CONVERGED = 0.05  # The share of the gap's tolerance that the master may leave open.
    _FIRST_GAP = 0.1  # The largest gap at which the shares enter the central path.
    _STEPS = (60, 2_000)  # The steps of a round, at first and at the most.
    _SLOW = 0.3  # They double if a round leaves more than this share of the reduced cost.
    _SETTLING_STEPS = 10  # After a merge.
    _NEW_SHARE = 1e-9  # That of a new code, before the barrier lifts it.
    _RARE = 1e-4  # A code is dropped if it is losing, and has this share of the average code's.
    _MERGING_LOSS = 0.1  # As a share of a solve's tolerance.
    _FREE_PRICE = 1e-9  # A smaller price, times its budget's scale, is the barrier's doing.
    _MOST_UNKNOWNS = 1_500  # The largest Newton system to which it hands over.

    def start(self, run: Run) -> None:
        self._steps, self._reduced_cost = self._STEPS[0], np.inf
        self._run = Run(run.channel, deadline=self.effort.deadline)
        if self.instance.rewards:
            self._solver = BlahutArimoto(self.instance, run.channel, run.prices)
            self._solver.iterate(self._run, self._ROUGHEST, self._steps)
        else:  # The codes are named, and each may be wanted by any symbol.
            uniform = np.full(run.channel.shape, 1 / run.channel.shape[1])
            self._solver = BlahutArimoto(self.instance, uniform, run.prices)
            finest = self._FINEST * self.effort.tolerance
            self._solver.reweigh(self._run, uniform, self._FIRST_GAP, finest)
        self._accept()

    def refine(self) -> None:
        """Solve again, with no new column."""
        nothing = NewColumns(np.empty((len(self.instance.p), 0)), np.empty(0, int), np.empty(0))
        self.add(nothing, nothing.roots, stuck=False)

    def add(self, columns: NewColumns, names: Array, *, stuck: bool) -> None:
        instance, solver, run = self.instance, self._solver, self._run
        largest = columns.largest_reduced_cost
        finest = self._FINEST * self.effort.tolerance
        tolerance = max(min(_ACCURACY * largest, self._ROUGHEST), finest)
        if largest > self._SLOW * self._reduced_cost or not len(columns):
            self._steps = min(2 * self._steps, self._STEPS[1])
        self._reduced_cost = largest
        if instance.rewards and len(columns):
            self._take_in(columns, tolerance)
        solver.iterate(run, tolerance, self._steps)
        if instance.rewards and not run.expired:
            loss = self._MERGING_LOSS * tolerance
            solver.move_to(merge_codes(instance, solver.latest.channel, max_loss=loss))
            solver.iterate(run, tolerance, self._SETTLING_STEPS)
        solver.reweigh(run, solver.latest.channel, tolerance / _ACCURACY, tolerance)
        self._accept()

    def _take_in(self, columns: NewColumns, tolerance: float) -> None:
        """Share out the mass among the old and the new codes, and drop those that get none."""
        instance, solver, most = self.instance, self._solver, most_codes(self.instance)
        present = solver.latest.channel
        if present.shape[1] > most - _FEWEST_NEW:
            present = merge_codes(instance, present, n_codes=max(most - _FEWEST_NEW, 1))
        count = min(max(2 * _FEWEST_NEW, present.shape[1]), most - present.shape[1])
        new = columns.t[:, spread_out(instance, columns.t, present, count)]
        gap = min(columns.largest_reduced_cost, self._FIRST_GAP)
        solver.reweigh(self._run, np.hstack([present, self._NEW_SHARE * new]), gap, tolerance)
        found = solver.latest
        is_rare = found.new_shares < self._RARE / len(found.shares)
        solver.move_to(found.channel[:, ~(is_rare & (found.reduced_costs < -10 * tolerance))])

    def _accept(self) -> None:
        instance, found = self.instance, self._solver.latest
        reading, scales = instance.read(found.channel), [b.scale for b in instance.budgets]
        prices = np.where(found.prices * scales > self._FREE_PRICE, found.prices, 0.0)
        self.objective = -np.inf if instance.broken(reading.values) else reading.objective
        gap = found.value + found.reduced_costs.max() - self.objective
        self.is_rough = not gap <= self._CONVERGED * self.effort.tolerance
        self.solution = Run(
            found.channel,
            status="iteration_limit" if self.is_rough else "converged",
            prices=prices,
            duals=Duals(found.multipliers, prices),
            deadline=self.effort.deadline,
        )

    def successor(self) -> Master | None:
        instance, n_codes = self.instance, self.solution.channel.shape[1]
        n_unknowns = instance.reward_dimension * n_codes
        fits = n_codes < _most_moved(instance) and n_unknowns <= self._MOST_UNKNOWNS
        return _exact(instance, self.effort) if fits else None


class NewtonMaster(Master):
    """For smooth terms: solve the convex subproblem, and then let the decoders move as well.

    The second stage is a local solve of the program itself. Without the first, it would drop a new
    code again before that had any mass.
    """

    patience = 8
    _OF_TOLERANCE, _TOLERANCES = 1e-3, (1e-12, 1e-9)  # λ must be far more exact than the gap.
    _MOST_STEPS = 200  # A solve that converges takes a few dozen.
    _RESCUE_GAP = 1e-7  # Where on the central path a failed local solve starts again.
    _ENTRY_GAPS = (1e-6, 1e-3)  # New columns enter at a gap of their reduced cost, within these.
    _DUPLICATE = 10  # Codes count as one if merging them loses less than this many tolerances.
    _MERGING_LOSS = 3  # Merging the empty codes loses about this many times the barrier's gap.
    _FINISHING_STEPS = 20  # On distinct codes, about five steps are enough.
    _LOST = 0.1  # The share of the tolerance that pricing may be asked to prove, at the least.
    _WORK = 1 / 2_000  # A step costs this times the cube of its system's size, in units of effort.

    def __init__(self, instance: Instance, effort: Effort) -> None:
        super().__init__(instance, effort)
        self.tolerance = float(np.clip(self._OF_TOLERANCE * effort.tolerance, *self._TOLERANCES))
        self._added = np.empty((len(instance.p), 0))  # The columns that the last round brought.
        self._converges = True  # Whether every local solve has converged so far.

    def start(self, run: Run) -> None:
        first = Run(run.channel, prices=run.prices, deadline=self.effort.deadline)
        try:
            self._solve_locally(warm_up(self.instance, first, eager=True), first)
        finally:  # Should Ctrl-C come during this first solve, its progress is all there is.
            run.channel = run.channel if first.best is None else first.best

    def add(self, columns: NewColumns, names: Array, *, stuck: bool) -> None:
        instance, most = self.instance, _most_moved(self.instance)
        loss = self._DUPLICATE * self.tolerance
        present = old = merge_codes(
            instance, self.solution.channel, max_loss=loss, n_codes=most - 1
        )
        stuck = stuck or (not self._converges and bool(instance.budgets))
        if stuck:  # The local solve undoes the additions, so skip it and let the decoders pile up.
            present = np.hstack([present, self._added])[:, : most - 1]
        count = min(most - present.shape[1], max(_FEWEST_NEW, old.shape[1]))
        pool = np.hstack([present, columns.t[:, spread_out(instance, columns.t, present, count)]])
        self._added = pool[:, old.shape[1] :][:, ::-1]

        # The objective is about quadratic in the new codes' mass, so they start with √gap of it.
        gap, n_new = np.clip(columns.largest_reduced_cost, *self._ENTRY_GAPS), self._added.shape[1]
        seeds = np.full((len(old), n_new), np.sqrt(gap) / max(n_new, 1))
        run = Run(lift(np.hstack([old, seeds]), 0.0), deadline=self.effort.deadline)
        solver = InteriorPoint(instance, run.channel, gap=gap, prices=self.solution.prices)
        solver.eager = not stuck
        rough = _ACCURACY * min(columns.largest_reduced_cost, self._ENTRY_GAPS[1])
        solver.run(
            run,
            tolerance=self.tolerance if stuck else max(rough, self.tolerance),
            max_iterations=self._MOST_STEPS,
            decoders=instance.decoders(pool),
            roughly=not stuck,
        )
        if stuck:
            self._accept(run)
        else:
            self._solve_locally(solver, run)

    def _solve_locally(self, solver: InteriorPoint, run: Run) -> None:
        instance, steps = self.instance, self._MOST_STEPS
        if not self._finish_on_fewer_codes(solver, run):
            solver.eager = False
            solver.run(run, tolerance=self.tolerance, max_iterations=steps)
        if run.status != "converged" and not run.expired:
            # The convex subproblem at this channel still gives multipliers that hold together.
            solver = InteriorPoint(instance, run.channel, gap=self._RESCUE_GAP, prices=run.prices)
            decoders = instance.decoders(run.channel)
            solver.run(run, tolerance=self.tolerance, max_iterations=steps // 2, decoders=decoders)
            self._converges = False
        rank = sum(len(instance.measures[j].outcomes) for j in instance.rewards)
        self.effort.spend(self._WORK * len(run.history) * (rank * run.channel.shape[1]) ** 3, 1)
        self._accept(run)

    def _finish_on_fewer_codes(self, solver: InteriorPoint, run: Run) -> bool:
        """Solve roughly, merge the empty and duplicate codes, and solve fully. Say if that worked.

        Such codes make the Hessian singular, and Newton's method then converges only linearly.
        """
        rough = self.effort.tolerance
        solver.run(run, tolerance=rough, max_iterations=self._MOST_STEPS, roughly=True)
        merged = merge_codes(self.instance, run.channel, max_loss=self._MERGING_LOSS * rough)
        if run.status != "converged" or merged.shape[1] == run.channel.shape[1]:
            return False
        fewer = solver.moved_to(merged)
        fewer.run(run, tolerance=self.tolerance, max_iterations=self._FINISHING_STEPS)
        # A merged code that would improve the master was no duplicate after all.
        lost = fewer.reduced_costs(solver.channel).max() > self._LOST * rough
        return run.status == "converged" and not lost

    def _accept(self, run: Run) -> None:
        self.solution, self.objective = run, self.instance.read(run.channel).objective


class ConicMaster(Master):
    """For any terms: keep a pool of decoders, and let a conic solver choose among them.

    Each decoder is kept as the column that it touches. Where a term names the codes, each column
    has a name. The solution adds up the columns of each name, but the objective keeps them apart.
    """

    patience = 5
    _IN_USE = 1e-7  # A rarer code is solver noise.
    _DUPLICATE = 1e-9  # Codes count as one if merging them loses less than the solver's error.
    _SAME_DIGITS = 6  # Decoders that agree this far would only make the problem degenerate.
    # Unused columns of nearly zero reduced cost are what pins λ down. Beside twice the number in
    # use, the pool keeps this many of them.
    _SPARE, _SPARE_IF_STUCK = 12, 40
    _FINEST_SHARE, _ROUGHEST = 0.25, 1e-4  # A solve's gap: from this share of the tolerance, up.
    _REFINED = 1 / 3  # The share of the pool that a second, finer solve keeps.
    _WORK_PER_ENTRY, _WORK = 1_000, 50_000  # What a solve costs, in units of effort.

    def start(self, run: Run) -> None:
        self._fallbacks, n_names = run.fallbacks, max(self.instance.n_named_codes, 1)
        pool = np.hstack([run.channel, np.ones((len(run.channel), n_names))])
        self._solve(pool, np.arange(pool.shape[1]) % n_names, self._ROUGHEST)

    def add(self, columns: NewColumns, names: Array, *, stuck: bool) -> None:
        instance, is_used = self.instance, self.instance.p @ self._channel > self._IN_USE
        used, used_names = self._channel[:, is_used], self._names[is_used]
        if not instance.n_named_codes:
            used = merge_codes(instance, used, max_loss=self._DUPLICATE)
            used_names = used_names[: used.shape[1]]
        spare = self._SPARE_IF_STUCK if stuck else self._SPARE
        kept = np.argsort(-self._reduced_costs - is_used)[: 2 * used.shape[1] + spare]
        count = max(_FEWEST_NEW, used.shape[1]) // max(instance.n_named_codes, 1) + 1
        new: list[int] = []
        for name in np.unique(names):
            alike = np.flatnonzero(names == name)
            new += alike[spread_out(instance, columns.t[:, alike], self._pool, count)].tolist()
        most = max(_most_moved(instance), 2 * instance.n_named_codes)
        pool = np.hstack([used, columns.t[:, new], self._pool[:, kept]])[:, :most]
        names = np.concatenate([used_names, names[new], self._names[kept]])[:most]
        finest = self._FINEST_SHARE * self.effort.tolerance
        enough = min(max(_ACCURACY * columns.largest_reduced_cost, finest), self._ROUGHEST)
        if self._solve(pool, names, self._ROUGHEST) > enough and not self.effort.expired:
            # A large pool is slow to solve exactly. The rough answer shows which columns matter.
            by_mass = np.argsort(-instance.p @ self._channel)
            fewer = by_mass[: max(int(self._REFINED * len(by_mass)), self._SPARE, used.shape[1])]
            self._solve(self._pool[:, fewer], self._names[fewer], enough)

    def _solve(self, pool: Array, names: Array, enough: float) -> float:
        """Solve the convex subproblem on the pool's decoders, and return its duality gap.

        Each conic solver is tried in turn, until that gap is under `enough`.
        """
        from privfair_cvx._blocks.joint import JointBlock  # Late, since it imports CVXPY.

        instance, effort = self.instance, self.effort
        if instance.n_named_codes:  # Every named code needs a column, if only an empty one.
            lacking = np.setdiff1d(np.arange(instance.n_named_codes), names)
            pool = np.hstack([pool, np.ones((len(pool), len(lacking)))])
            names = np.append(names, lacking)
        keys = np.vstack([names, *instance.decoders(pool)]).round(self._SAME_DIGITS)
        distinct = np.sort(np.unique(keys, axis=1, return_index=True)[1])
        pool, names = pool[:, distinct], names[distinct]
        if instance.n_named_codes:
            instance = replace(instance, names=names)
        effort.spend(self._WORK_PER_ENTRY * pool.size + self._WORK, 1)
        answer, certificate = JointBlock(instance, len(names), instance.decoders(pool)).solve(
            "CLARABEL",
            self._fallbacks,
            patient=False,
            enough=enough,
            deadline=effort.deadline,
        )
        self._pool, self._names = pool, names
        self._channel, self._reduced_costs = answer.channel, answer.reduced_costs
        self.objective = instance.read(answer.channel).objective
        channel = instance.gathered(answer.channel)
        self.solution = Run(channel, status="converged", prices=answer.prices, duals=answer.duals)
        return certificate.gap
