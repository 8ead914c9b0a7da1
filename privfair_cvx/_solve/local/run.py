"""What every method hands back, and the record that it keeps on the way."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import Instance, Reading
from privfair_cvx._model.language.results import BlockCertificate


@dataclass
class Run:
    """One solve. A method updates it in place, so that an interrupt loses nothing.

    Attributes:
        channel: The latest channel.
        best: The channel with the highest objective so far.
        prices: Each budget's price, as it is reported.
        duals: The multipliers of the last convex subproblem, where the method has them.
        residuals: For `admm`, the primal and the dual residual of each sweep.
        deadline: When a method should stop, on the clock of `time.monotonic`.
    """

    channel: Array
    best: Array | None = None
    status: str = "iteration_limit"
    history: list[Reading] = field(default_factory=list)
    blocks: tuple[BlockCertificate, ...] = ()
    fallbacks: dict[str, int] = field(default_factory=dict)
    prices: Array | None = None
    duals: Duals | None = None
    residuals: list[tuple[float, float]] = field(default_factory=list)
    bar: Any = None
    deadline: float = math.inf
    _record: float = float("-inf")

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline

    def step(self, channel: Array, reading: Reading) -> None:
        """Record an outer step."""
        self.channel = channel
        self.history.append(reading)
        if reading.objective >= self._record:
            self.best, self._record = channel, reading.objective
        if self.bar is not None:
            self.bar.set_postfix_str(f"objective {reading.objective:.7f}", refresh=False)
            self.bar.update()

    def interrupt(self, instance: Instance) -> None:
        """Fall back to the best channel so far."""
        self.status = "interrupted"
        self.channel = restore_feasibility(
            instance, self.channel if self.best is None else self.best
        )
