"""Where column generation leaves a gap because the codes are limited, close it.

First comes the bound of `sets`, which counts the codes. Branching takes on what that leaves, and
goes first only where its tree is small.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._model.language.feasible import random_channel, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation import phase_one
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import WORK_PER_SECOND, Effort
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.fixed_codes.limits import GLOBAL_WORK, Size
from privfair_cvx._solve.fixed_codes.regions import Regions
from privfair_cvx._solve.incumbent import Incumbent, within_limits
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global
from privfair_cvx._solve.route import Route
from privfair_cvx._solve.sets.loop import search_sets

_MOST_CODES = 64  # A limit above this is as good as none.
# A floor below this share of the tolerance costs too little to matter, so the bound leaves it out.
_LOW_FLOOR = 1e-3
# A caller's own limit on cells is used up, unless even an easy tree is this many times as large.
_HOPELESS = 100
# Such a tree is tried before the codes are counted. It usually takes a quarter of the guess.
_SMALL_TREE = 10 * WORK_PER_SECOND


@dataclass(frozen=True)
class Branching:
    """Branch and bound over the program's codes, as one solve or certificate may use it.

    Attributes:
        is_quick: Whether to branch only where that takes seconds, and not minutes.
        progress: Whether to show a bar, as in `solve`.
    """

    is_quick: bool
    progress: bool | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def close_gap(self, instance: Instance, run: Run, state: DualBound) -> str:
        """Improve the run's channel and the proof, in place. Both are valid after Ctrl-C.

        Returns:
            A sentence on what it would take to close the gap, or nothing.
        """
        effort, n_codes, route = state.effort, instance.codes_allowed, Route.of(instance)
        incumbent = Incumbent(instance, run)
        if effort.expired or state.is_closed(incumbent.objective, 1.0):
            return ""
        if incumbent.objective == -np.inf:  # With no feasible channel, nothing could be pruned.
            return ""
        regions = Regions(instance)
        can_branch = n_codes <= _MOST_CODES and not methods.refusal("joint", instance, n_codes)
        can_branch = can_branch and regions.are_bounded
        is_small = can_branch and Size.guess(regions, n_codes).work < _SMALL_TREE
        binds = run.channel.shape[1] >= n_codes and n_codes < len(instance.p)
        counts = route is Route.SETS or (binds and route is Route.COLUMNS)
        if counts and (route is Route.SETS or not is_small):
            self._count(incumbent, state)
            counts = False
        advice = self._branch(regions, incumbent, state) if can_branch else ""
        if counts:
            self._count(incumbent, state)
        return "" if state.is_closed(incumbent.objective, 1.0) else advice

    def _count(self, incumbent: Incumbent, state: DualBound) -> None:
        if not (state.effort.expired or state.is_closed(incumbent.objective, 1.0)):
            with progress_bar(self.progress, "counting codes") as state.effort.bar:
                search_sets(incumbent, state, self.rng)

    def _branch(self, regions: Regions, incumbent: Incumbent, state: DualBound) -> str:
        effort, n_codes = state.effort, incumbent.instance.codes_allowed
        if effort.expired or state.is_closed(incumbent.objective, 1.0):
            return ""
        allowance = effort.left if self.is_quick else GLOBAL_WORK
        allowance = np.inf if Route.of(incumbent.instance) is Route.ASSIGNMENTS else allowance
        least = Size.guess(regions, n_codes, least=True)
        if effort.max_cells is None:
            is_hopeless = least.work > allowance
        else:
            is_hopeless = least.n_cells(n_codes) > _HOPELESS * effort.max_cells
            is_hopeless |= regions.n_roots(n_codes) * n_codes > effort.max_cells
        if is_hopeless:
            needed: Size | None = Size.guess(regions, n_codes)
        else:
            needed = self._search(regions, incumbent, state, allowance)
        if needed is None:
            return ""
        return needed.advice(n_codes, was_quick=self.is_quick and effort.max_cells is None)

    def certify(
        self, instance: Instance, channel: Array, state: DualBound, settings: Global
    ) -> tuple[DualBound, str]:
        """`close_gap` for a channel from outside, which stays as it is and may not be feasible."""
        is_free = instance.codes_allowed > max(_MOST_CODES, len(instance.p))
        if state.proof.in_phase_one or (is_free and instance.entropy is None):
            return state, ""
        state.effort = effort = replace(state.effort, max_cells=settings.max_cells)
        if instance.broken(instance.read(channel).values):
            channel = restore_feasibility(instance, channel)
        if instance.broken(instance.read(channel).values):
            starts = Starts(np.random.default_rng(0), progress=self.progress)
            with suppress(SolverError):  # The bound holds whether or not any channel is feasible.
                found, refuted = self.find_feasible(instance, settings, effort, channel, starts)
                if found is None:
                    return refuted, ""
                channel = within_limits(instance, found)
        return state, self.close_gap(instance, Run(channel), state)

    def _search(
        self, regions: Regions, incumbent: Incumbent, state: DualBound, allowance: float
    ) -> Size | None:
        # Late, so that a solve which does not branch need not wait for CVXPY.
        from privfair_cvx._solve.fixed_codes.evidence import proof_of
        from privfair_cvx._solve.fixed_codes.search import Search
        from privfair_cvx._solve.fixed_codes.tree import Tree

        instance, effort = incumbent.instance, state.effort
        n_codes = fewest = instance.codes_allowed
        if not instance.n_named_codes:
            if instance.floor > _LOW_FLOOR * effort.tolerance:
                fewest = 1  # Every code then costs something, so fewer can do better.
            else:
                instance = replace(instance, floor=0.0)
        widths = range(fewest, n_codes + 1)
        tree = Tree(instance, regions, widths, incumbent, state)
        try:
            with progress_bar(self.progress, f"branching on {n_codes} codes") as bar:
                return Search(tree, effort, allowance, bar).run()
        finally:
            effort.spend(tree.work, 0)
            incumbent.run.history.append(incumbent.instance.read(incumbent.run.channel))
            proof = proof_of(tree)
            if proof is not None and proof.bound < state.proof.bound:
                state.proof = proof
                state.limited = tree.highest() is not None
                state.stalled = not state.is_closed(incumbent.objective, 1.0)

    def find_feasible(
        self,
        instance: Instance,
        settings: Global,
        effort: Effort,
        start: Array | None,
        starts: Starts,
    ) -> tuple[Array | None, DualBound]:
        """Phase I with any number of codes, and then with the program's own, if that is needed.

        Returns:
            A feasible channel, or else None with a proof that there is none. Where the tree
            cannot tell, the channel has too many codes, and the local methods must try.
        """
        n_codes, phase, failure = instance.codes_allowed, instance.in_phase_one(), None
        if phase.entropy is not None:
            return self._meet_limit_on_entropy(phase, effort, start)
        try:
            found, state = phase_one.find_feasible(instance, settings, effort, start, starts)
            if found is None or n_codes > _MOST_CODES:
                return found, state
        except SolverError as error:  # Named codes may meet the constraints only if they are split.
            if n_codes > _MOST_CODES:
                raise
            found, failure = random_channel(instance, n_codes, starts.rng), error
        run = Run(within_limits(instance, found))
        few = DualBound.begin(phase, effort)
        if not instance.broken(instance.read(run.channel).values):
            return (found if failure is None else run.channel), few
        if not methods.refusal("joint", instance, n_codes):
            Incumbent(phase, run).solve_from(run.channel, effort.deadline)
        advice = self.close_gap(phase, run, few)
        if not instance.broken(instance.read(run.channel).values):
            return run.channel, few
        if few.proof.bound < 0:
            return None, few
        if failure is not None:
            raise SolverError(f"{failure} {advice}".strip()) from None
        return found, few

    def _meet_limit_on_entropy(
        self, phase: Instance, effort: Effort, start: Array | None
    ) -> tuple[Array | None, DualBound]:
        blank = np.eye(1, phase.n_named_codes or 1).repeat(len(phase.p), axis=0)
        run = Run(within_limits(phase, blank if start is None else start))
        state = DualBound.begin(phase, effort)
        self.close_gap(phase, run, state)
        if not (broken := phase.broken(phase.read(run.channel).values)):
            return run.channel, state
        if state.proof.bound < 0:
            return None, state
        raise SolverError(
            f"No channel was found that meets {' and '.join(broken)}, and no bound rules one out. "
            "Under a limit on H(U) the bound also allows mixtures of channels. Loosen a constraint."
        )
