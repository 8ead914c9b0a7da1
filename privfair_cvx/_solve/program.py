"""The front door: state a program, then solve it, or judge any channel on it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from privfair_cvx._base.checks import Array, as_channel, as_count, check_n_jobs
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.language.feasible import random_channel
from privfair_cvx._model.language.instance import Instance, Reading
from privfair_cvx._model.language.results import Certificate, Evaluation, Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._solve import certifying, solving
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.points import Sweepable
from privfair_cvx._solve.frontier.tracing import trace
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.settings import ADMM, Global, Settings
from privfair_cvx._solve.local_starts import local_width

if TYPE_CHECKING:
    from privfair_cvx._blocks.blocks import Blocks


class Solvable(Sweepable):
    """What a `Program` and a `Problem` can both do.

    Only `self.program` goes in to the methods. What they return comes out through `_present`,
    where a preset puts its own names on it.
    """

    def solve(
        self,
        method: str | Settings = "auto",
        *,
        seed: int | None = 0,
        start: ArrayLike | None = None,
        restarts: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Find a channel. Ctrl-C returns the best one so far, with the status `"interrupted"`.

        Args:
            method: `"auto"`, `"global"`, `"newton"`, `"joint"`, `"admm"` or `"gradient"`, or the
                settings of one, such as `ADMM(solver="ECOS")`.
            seed: Seeds the random starts. `None` draws fresh ones.
            start: A channel `[y, u]` to use as the first start.
            restarts: How many starts to try in all. The default is one for a local method that
                is asked for by name. `global` needs them only where a limit binds.
            n_jobs: How many joblib workers share the starts. The result does not depend on it.
            progress: Whether to show a bar. By default a long run on a terminal does.

        Returns:
            The channel, its figures, and its status. That is `"optimal"` only with a proof.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> program = pf.Program(source, maximize="information(S) - 0.5 * information(Y)")
            >>> result = program.solve()
            >>> result.status, round(result.objective, 4)
            ('optimal', 0.0409)
        """
        check_n_jobs(n_jobs)
        rng = np.random.default_rng(None if seed is None else as_count("seed", seed, least=0))
        restarts = None if restarts is None else as_count("restarts", restarts)
        first = None if start is None else self._channel(start, "start")
        return self._as_now()._solve(method, first, Starts(rng, restarts, n_jobs, progress))

    def _as_now(self) -> Any:
        """With each CVXPY Parameter read afresh. A result keeps the values that it had."""
        stale = any(measure.has_parameters for measure in self.program._measures)
        return replace(self) if stale else self  # type: ignore[type-var]

    def _solve(
        self, method: object, start: Array | None, starts: Starts, *, certify: bool = True
    ) -> Result:
        return self._present(solving.solve(self.program, method, start, starts, certify=certify))

    def evaluate(self, channel: ArrayLike) -> Any:
        """The objective and the terms of any channel, whether or not it meets the constraints.

        Args:
            channel: p(u|y) as `[y, u]`.

        Returns:
            An `Evaluation` for a `Program`, and `Terms` for a `Problem`.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> program = pf.Program(source, maximize="information(S) - 0.5 * information(Y)")
            >>> round(program.evaluate([[1, 0], [0, 1]]).values["information(Y)"], 4)
            0.6931
        """
        instance = Instance.of(self._as_now().program)
        return self._figures(instance.read(self._channel(channel)[instance.support]))

    def certify(
        self,
        channel: ArrayLike,
        *,
        tolerance: float = 1e-6,
        max_cells: int | None = None,
        time_limit: float | None = None,
    ) -> Certificate:
        """Bound how far any channel `[y, u]` is from the global optimum.

        A channel with entries below the floor, or with more than `n_codes` codes, is judged as
        it is, and the certificate's problem then lacks that limit.

        Args:
            channel: From any method, or from outside.
            tolerance: The global gap that counts as closed.
            max_cells: The most cells in the proof. The default is as in `Global`.
            time_limit: Seconds after which no new stage of the proof begins.

        Returns:
            The channel's objective, and a bound on that of every feasible channel.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> program = pf.Program(source, maximize="information(S) - 0.5 * information(Y)")
            >>> certificate = program.certify([[1, 0], [0, 1]])
            >>> certificate.optimal, round(certificate.global_gap, 3)
            (False, 0.019)
        """
        settings = Global(tolerance=tolerance, max_cells=max_cells, time_limit=time_limit)
        full = self._channel(channel)
        problem = self._as_now()
        if full.min() < self.floor - 1e-15:
            problem = replace(problem, floor=0.0)
        if full.shape[1] > (self.n_codes or np.inf):
            problem = replace(problem, n_codes=None)
        return problem._present(certifying.certify(problem.program, full, settings))

    def blocks(
        self, channel: ArrayLike | None = None, *, rho: float = 1.0, fairness_step: str = "exact"
    ) -> Blocks:
        """The concave blocks of Lemma 2 as CVXPY problems, to print, solve and certify.

        Args:
            channel: Where the other blocks are held. The default is the start of `seed=0`.
            rho: The weight on ‖δ‖² in the augmented Lagrangian.
            fairness_step: `"exact"` or `"frozen"`, as in `ADMM`.

        Returns:
            The blocks, each of which is built when it is asked for.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> program = pf.Program(source, maximize="information(S) - 0.5 * information(Y)")
            >>> program.blocks().row(0).is_dcp()
            True

        References:
            Jin and Lai, "Privacy Protection in Learning Fair Representations" (2022), Lemma 2.
        """
        from privfair_cvx._blocks.blocks import Blocks

        settings = ADMM(rho=rho, fairness_step=fairness_step)
        instance = Instance.of(self._as_now().program)
        held = None if channel is None else self._channel(channel)[instance.support]
        width = local_width(instance, None) if held is None else held.shape[1]
        methods.require("joint", instance, width)
        if held is None:
            held = random_channel(instance, width, np.random.default_rng(0))
        return Blocks(instance, held, settings.rho, hold_costs=settings.fairness_step == "frozen")

    def _channel(self, value: ArrayLike, name: str = "channel") -> Array:
        channel = as_channel(value, len(self.source.symbols), name)
        named = any(measure.names_codes for measure in self.program._measures)
        if named and channel.shape[1] != self.n_codes:
            raise InputError(
                f"{name} has {channel.shape[1]} codes, but the program's terms name {self.n_codes}."
            )
        return channel

    def _figures(self, reading: Reading) -> Any:
        values = zip(self.program._term_names, reading.values.tolist(), strict=True)
        objective = self.program._sign * reading.objective + 0.0
        return self._present(Evaluation(objective, dict(values)))

    def _present(self, found: Any) -> Any:
        """The program's `Result`, `Certificate` or `Evaluation`, as the caller gets it."""
        return found


class Program(Statement, Solvable):
    """Maximise or minimise a weighted sum of `terms` over channels p(u|y), under constraints.

    Args:
        source: The distribution. The device sees its last axis, unless its `sees` differs.
        maximize: A term or a weighted sum of terms, or the text of one.
        minimize: The same, in place of `maximize`.
        subject_to: Constraints made with `<=` or `>=`, or their texts.
        n_codes: The most codes allowed. With `None`, `global` uses what the optimum needs, and
            the local methods use min(|Y| + 2, 16).
        floor: The least entry of the channel.

    Raises:
        InputError: If a term does not fit the source, or is in a role that it cannot take.

    Examples:
        The information bottleneck of a fair bit that is seen through a flip of 0.1:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import information
        >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
        >>> rate = information("Y") <= 0.3
        >>> result = pf.Program(source, maximize=information("S"), subject_to=[rate]).solve()
        >>> result.status, round(result.objective, 3), round(result.price(rate), 2)
        ('optimal', 0.183, 0.58)

    References:
        Tishby, Pereira and Bialek, "The information bottleneck method" (1999).
    """

    def frontier(
        self,
        constraint: Any,
        *,
        between: tuple[float, float],
        tolerance: float = 1e-4,
        max_points: int = 500,
        progress: bool | None = None,
    ) -> Curve:
        """Bound the optimum at every limit on one constraint, and give a channel for each.

        Each proof gives a line on one side of the curve, and each two channels a chord on the
        other. The next limit to be solved is where those are farthest apart. Under a limit such as
        `ldp`, or where a floor or `n_codes` keeps channels from being mixed, the bounds are steps,
        and need far more points. Ctrl-C returns the curve so far, once both ends are solved.

        Args:
            constraint: One of the program's constraints, its text or its name. The limit that it
                has in the program plays no part.
            between: The least and the greatest limit. The program must be feasible at both.
            tolerance: How far apart the bounds may be. If they stay wider, a warning says why.
            max_points: The most limits to solve at.
            progress: Whether to show a bar. By default a long run on a terminal does.

        Returns:
            A `Frontier` that also has `bounds(limit)`, `channel(limit)` and `gap`.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> rate = pf.terms.information("Y") <= 0.3
            >>> program = pf.Program(source, maximize="information(S)", subject_to=[rate])
            >>> curve = program.frontier(rate, between=(0, 0.4))
            >>> [round(bound, 3) for bound in curve.bounds(0.123)]
            [0.077, 0.077]

        References:
            Rote, "The convergence rate of the sandwich algorithm for approximating convex
            functions", Computing 48 (1992).
        """
        return trace(self._as_now(), constraint, between, tolerance, max_points, progress)
