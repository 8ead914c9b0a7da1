"""Each term of the manual's table of measures, in its normal form.

A kind's function takes the `Setting`, and then the saved arguments by name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.atoms import MAXIMUM, diagonal, differences, hinge, norm, raised
from privfair_cvx._verify.kernel.caps import (
    LDP,
    ApproximateLDP,
    Leakage,
    Lift,
    MetricLDP,
    PerCode,
)
from privfair_cvx._verify.kernel.checks import Array, TooLarge, Unverifiable, require, shaped
from privfair_cvx._verify.kernel.divergences import BuiltIn, Divergence
from privfair_cvx._verify.kernel.intervals import INFINITE, exact, where
from privfair_cvx._verify.kernel.own_f.divergences import Function, own_divergence
from privfair_cvx._verify.kernel.own_functions.terms import Convex, Expected
from privfair_cvx._verify.kernel.source import Source
from privfair_cvx._verify.kernel.terms import (
    CodeEntropy,
    Decisions,
    Information,
    Linear,
    NormalForm,
    Term,
)

MAX_PAIRS = 20_000  # Unordered.


class Setting(NamedTuple):
    """What a term is set on. `own_f` is the caller's function, for a file that lacks its f."""

    source: Source
    n_codes: int | None = None
    own_f: Function | None = None


def information(on: Setting, of: Any, given: Any = None, divergence: Any = "kl") -> Term:
    outcomes = on.source.outcomes(of, given)
    record = saved.Divergence("kl") if divergence == "kl" else divergence
    largest = float((1 / outcomes.share).high.max())
    return Information(outcomes, divergence_of(record, on.own_f, largest))


def accuracy(on: Setting, of: Any, gain: Any = None, given: Any = None) -> Term:
    """Σ_u Σ_c max_a Σ_k gain[a, k] p(c, k, u)."""
    outcomes, n_values = on.source.outcomes(of, given), len(on.source.outcomes(of).possible)
    n_contexts, n_actions = len(outcomes.sizes), n_values if gain is None else len(_entries(gain))
    size = n_contexts * n_actions * max(n_values, len(outcomes), len(outcomes.p))
    on.source.work.plan("accuracy", steps=size * (10 + len(outcomes.p) / 10), entries=size)
    gains = np.eye(n_values) if gain is None else shaped(gain.entries, n_actions, n_values)
    by_outcome = gains[:, None, np.flatnonzero(outcomes.possible) % n_values]
    return Decisions(outcomes, by_outcome * (np.arange(n_contexts)[:, None] == outcomes.context))


def total_variation(on: Setting, of: Any, given: Any = None) -> NormalForm:
    """The largest, over the pairs k < k′ of a context, of Σ_u |r[k] − r[k′]| / 2."""
    outcomes = on.source.outcomes(of, given)
    _plan_pairs(on, outcomes.sizes)
    pairs = np.nonzero(np.triu(outcomes.context[:, None] == outcomes.context, 1))
    matrix = differences(len(outcomes), *pairs)
    return NormalForm(outcomes, hinge(-0.5, 0.5), matrix, in_parts=True, blur=0.0)


def maximal_leakage(on: Setting, of: Any = None) -> Leakage:
    """log Σ_u max_k r[k]."""
    outcomes = on.source.outcomes(of)
    return Leakage(NormalForm(outcomes, MAXIMUM, diagonal(outcomes, exact([[1.0]]))), exact(1.0))


def sibson(on: Setting, order: Any, of: Any = None) -> Term:
    """α/(α − 1) · log Σ_u (Σ_k p(k) r[k]^α)^(1/α)."""
    require(isinstance(order, float) and order > 1, "Sibson's order is not above 1")
    outcomes = on.source.outcomes(of)
    matrix = diagonal(outcomes, raised(outcomes.prior, 1 / exact(order)))
    return Leakage(NormalForm(outcomes, norm(order), matrix), order / (exact(order) - 1))


def ldp(on: Setting, of: Any = None, metric: Any = None, delta: Any = 0.0) -> Term:
    require(isinstance(delta, float) and 0 <= delta < 1, "δ is not from 0 to 1")
    outcomes = on.source.outcomes(of)
    if metric is None and not delta:
        return LDP(outcomes)
    _plan_pairs(on, outcomes.sizes)
    possible, distances = outcomes.possible, np.ones((len(outcomes),) * 2)
    if metric is not None:
        distances = shaped(_entries(metric), len(possible), len(possible))[possible][:, possible]
    first, second = np.nonzero(~np.eye(len(outcomes), dtype=bool))
    pairs = first, second, distances[first, second, None]
    require(pairs[2] > 0, "two values are not a positive distance apart")
    if delta:
        return ApproximateLDP(outcomes, *pairs, delta)
    return MetricLDP(outcomes, *pairs) if len(first) else LDP(outcomes)


def distortion(on: Setting, matrix: Any) -> Term:
    """Σ p(y) W[y, u] matrix[y, u]."""
    forbidden = _entries(matrix) == np.inf
    finite = _possible_rows(on, np.where(forbidden, 0.0, matrix.entries))
    forbidden = forbidden[on.source.possible]
    return Linear(on.source.outcomes(None), where(forbidden, INFINITE, finite), 0.0, forbidden)


def convex(on: Setting, function: Any) -> Term:
    """A user's own function: its coefficients if it is affine, or else its atoms."""
    data = on.source.outcomes(None)
    if function.expression is not None:
        return Convex(function.expression, data, _n_named(on), on.source.work)
    if function.coefficients is None:
        raise Unverifiable(
            f"the file holds only the name of convex({function.name:.40}), whose atoms are not "
            "all among those that a file can hold"
        )
    rows = _possible_rows(on, function.coefficients)
    require(function.coefficients[~on.source.possible] == 0, "an impossible symbol counts")
    return Linear(data, rows / data.prior, function.constant)


def expected(on: Setting, function: Any, of: Any) -> Term:
    require(function.expression is not None, "expected holds no function")
    return Expected(function.expression, on.source, of)


KINDS: dict[str, Callable[..., Term]] = {
    "accuracy": accuracy,
    "convex": convex,
    "distortion": distortion,
    "entropy": lambda on: CodeEntropy(on.source.outcomes(None)),
    "expected": expected,
    "information": information,
    "ldp": ldp,
    "lift": lambda on, of=None: Lift(on.source.outcomes(of)),
    "maximal_leakage": maximal_leakage,
    "per_code": lambda on, term: PerCode(term_of(term, on)),
    "sibson": sibson,
    "total_variation": total_variation,
}


def term_of(record: saved.Term | saved.Inner, on: Setting) -> Term:
    if record.kind not in KINDS:
        raise Unverifiable(f"the verifier has no formulas for the term {record.kind!r:.40}")
    return KINDS[record.kind](on, **record.arguments)


def divergence_of(record: Any, own_f: Function | None, largest: float = 1.0) -> Divergence:
    """`largest` is the largest ratio at which f must be convex."""
    require(isinstance(record, saved.Divergence), "a divergence is not in its saved form")
    if record.name == saved.CUSTOM:
        return own_divergence(record, own_f, largest)
    return BuiltIn(record)


def _entries(argument: Any) -> Array:
    require(isinstance(argument, saved.Matrix), "a matrix is missing")
    require(argument.entries.ndim == 2 and argument.entries.size > 0, "a matrix is not a table")
    return argument.entries


def _n_named(on: Setting) -> int:
    require(on.n_codes is not None, "a term names the codes, but n_codes is not given")
    return on.n_codes or 0


def _possible_rows(on: Setting, matrix: Array) -> Array:
    return shaped(matrix, len(on.source.possible), _n_named(on))[on.source.possible]


def _plan_pairs(on: Setting, sizes: Array) -> None:
    """`sizes` are those of the contexts."""
    count, size = int((sizes * (sizes - 1) // 2).sum()), int(sizes.sum())
    if count > MAX_PAIRS:
        raise TooLarge(f"{count:,} pairs of values are past the limit of {MAX_PAIRS:,}")
    on.source.work.plan("the pairs", steps=size * (count + size), entries=size * max(count, size))
