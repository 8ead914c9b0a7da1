"""The best feasible channel so far. Any stage of a solve may offer one, and Ctrl-C returns it."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import lift, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.codes import merge_codes, pad_codes
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Joint, Newton, Settings

TIE = 1e-9  # Of two channels whose objectives are this close, the one with fewer codes is kept.
_JOINT_STEPS = 60  # A start that another stage has found is near an optimum, and needs few steps.
_MOST_COPIED = 2_000  # Symbols, past which the channel U = Y is too large to hold.


class Incumbent:
    """A run whose channel only improves.

    Attributes:
        objective: That of the run's channel, or −∞ while no channel is feasible.
    """

    def __init__(self, instance: Instance, run: Run | None = None) -> None:
        self.instance = instance
        self.run = run or Run(np.ones((len(instance.p), 1)), status="converged")
        self.objective = -math.inf if run is None else self.score(run.channel)

    def score(self, channel: Array) -> float:
        """The objective, or −∞ if a constraint is broken. Phase I may miss an elastic one."""
        instance, reading = self.instance, self.instance.read(channel)
        counted = [b for b in instance.budgets if not (instance.phase_one and b.elastic)]
        is_feasible = all(b.excess(reading.values) <= b.tolerance for b in counted)
        return reading.objective if is_feasible else -math.inf

    def offer(self, channel: Array, origin: Run | None = None) -> None:
        """Keep a channel that is within the limits on codes and entries, if it is the best so far.

        The status and the prices then become those of its `origin`, the run that found it.
        """
        run, objective = self.run, self.score(channel)
        is_narrower = channel.shape[1] < run.channel.shape[1]
        has_settled = origin is not None and origin.status == "converged" != run.status
        wins_ties = is_narrower or (has_settled and channel.shape == run.channel.shape)
        if not objective > self.objective + (-2 * TIE if wins_ties else 2 * TIE):
            return
        self.objective, run.channel = objective, channel
        if origin is not None:
            run.status, run.blocks, run.duals = origin.status, origin.blocks, origin.duals
            run.prices = run.prices if origin.prices is None else origin.prices

    def offer_with_merges(self, origin: Run) -> None:
        """Offer a run's channel, and the same without the codes that are only a solver's noise."""
        for channel in (origin.channel, merge_codes(self.instance, origin.channel, max_loss=TIE)):
            self.offer(restore_feasibility(self.instance, channel), origin)

    def offer_plain_channels(self) -> None:
        """Offer the channel that tells nothing, and U = Y."""
        instance, n_symbols = self.instance, len(self.instance.p)
        n_codes = instance.n_named_codes or 1
        self.offer(np.full((n_symbols, n_codes), 1 / n_codes))
        is_allowed = instance.n_named_codes in (0, n_symbols) and not instance.floor
        if is_allowed and n_symbols <= min(instance.codes_allowed, _MOST_COPIED):
            self.offer(np.eye(n_symbols))

    def solve_from(self, start: Array, deadline: float) -> int:
        """Offer the start, and the end of a local solve from it. Return the steps that it took."""
        instance, settings = self.instance, local_settings(self.instance)
        start = lift(start, instance.floor)
        local = Run(start, deadline=deadline)
        with suppress(SolverError):  # The start may still be an improvement.
            methods.method_named(settings.name).solve(instance, settings, local)
        self.offer_with_merges(local)
        self.offer(restore_feasibility(instance, start), local)
        return len(local.history)


def local_settings(instance: Instance) -> Settings:
    """The local method that improves a channel from another stage."""
    return Newton() if methods.fastest(instance) == "newton" else Joint(max_iterations=_JOINT_STEPS)


def within_limits(instance: Instance, channel: Array) -> Array:
    """The channel, merged down to the codes that are allowed and lifted to the floor."""
    if channel.shape[1] > instance.codes_allowed:
        channel = merge_codes(instance, channel, n_codes=instance.codes_allowed)
    return restore_feasibility(instance, pad_codes(instance, channel, channel.shape[1]))
