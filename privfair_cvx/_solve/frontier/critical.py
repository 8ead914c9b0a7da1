"""The β past which nothing is released."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import PrivFairWarning
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import MAX_WEIGHT
from privfair_cvx._model.terms.algebra import Sum, Term
from privfair_cvx._solve.local.settings import Global

# Each solve is this share past the best ratio so far, and never further than the second number.
_RELATIVE_STEP, _LONGEST_STEP = 1e-3, 5e-4
# These three are in units of the ratio, where that is under 1.
_GAIN = 1e-9  # A smaller objective is a solver's noise.
_TOLERANCES = (1e-4, 2e-8)  # The first finds a good ratio, and the second rules out a better one.
_CLOSED = 1e-6
_NO_LEAKAGE = 1e-8
_NO_INFORMATION = 1e-12  # Less than this is the rounding in a source's table.
_MAX_STEPS = 60  # The iteration converges faster than bisection, unless the ratio has no end.


def critical_beta(program: Any, leakage: Term) -> float:
    """The largest ratio of net gain to leakage that any channel has, by Dinkelbach's iteration.

    Each channel's ratio is a β up to which it beats the constant channel, and solving just past
    that ratio either finds a better one or proves that there is none. A local test at the
    constant channel would miss a best channel that lies far from it. The net gain is what
    the program maximises, and its first term is the reward.

    References:
        Dinkelbach, "On nonlinear fractional programming", Management Science 13 (1967).
    """
    on_offer = float(Instance.of(program).extremes[1, 0])  # I(S;Y)
    heaviest = max(abs(weight) for _, weight in program.maximize.parts)
    if on_offer < _NO_INFORMATION:
        return 0.0
    ratio, start = 0.0, None
    for _ in range(_MAX_STEPS):
        size = ratio or on_offer
        beta = ratio + min(_RELATIVE_STEP * size, _LONGEST_STEP)
        unit = max(min(size, 1.0), 2 * heaviest / MAX_WEIGHT)
        result = _solve_for(program, (program.maximize - beta * leakage) / unit, start)
        if result.objective <= _GAIN:
            assert result.certificate is not None
            if result.certificate.global_gap > _CLOSED:
                warnings.warn(
                    f"No channel was found to release anything past beta = "
                    f"{outwards(beta, 'upper', '.4g')}, but the global bound did not close there, "
                    "so that is only a lower estimate.",
                    PrivFairWarning,
                    stacklevel=4,
                )
            return ratio
        leaked = result.value(leakage)
        if leaked < _NO_LEAKAGE:  # A hockey stick lets some channels through for free.
            break
        ratio, start = beta + unit * result.objective / leaked, result.channel
    return float("inf")


def _solve_for(program: Any, gain: Sum, start: Array | None) -> Result:
    """The gain comes scaled up, or the solvers' tolerances would swallow that of a weak source."""
    program = replace(program, maximize=gain)
    for tolerance in _TOLERANCES:
        result = program.solve(Global(tolerance=tolerance), start=start, progress=False)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        if result.objective > _GAIN:
            break
    return result
