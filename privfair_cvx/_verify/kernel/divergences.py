"""Each built-in f, with its conjugate and the ratios at which it counts nothing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import Array, require
from privfair_cvx._verify.kernel.intervals import (
    INFINITE,
    Interval,
    exact,
    expm1,
    log,
    log1p,
    maximum,
    where,
)
from privfair_cvx._verify.kernel.source import Outcomes

Formula = Callable[[Interval], Interval]


class Hints(NamedTuple):
    """Untrusted advice on how to bound a term. Whatever is used of it is checked.

    Attributes:
        band: For an information of zero, the ratios around 1 at which f is affine.
        tangent_points, domain: For a user's own f, where to draw lines under it, and where it ends.
        pairs: For `ldp` with a metric, which of its pairs to use.
    """

    band: tuple[float, float] | None = None
    tangent_points: Array | None = None
    domain: tuple[float, float] | None = None
    pairs: Array | None = None


class Divergence(ABC):
    """An f with f(1) = 0 that is convex, or nearly.

    Attributes:
        allowance: The most by which its information differs from that of a convex f.
        tilt: `conjugate` is that of f(t) − tilt·(t − 1), which has the same information.
        steps: What one value costs.
    """

    allowance, tilt, steps = 0.0, 0.0, 10

    def __init__(self, record: saved.Divergence) -> None:
        self.record = record

    @abstractmethod
    def value(self, t: Interval) -> Interval: ...

    @abstractmethod
    def is_infinite(self, t: Interval) -> Array:
        """Where f is surely infinite, which an interval cannot tell from an overflow."""

    @abstractmethod
    def above_chords(self, values: Array, t: Array) -> Array:
        """Upper bounds on f(t), raised by as much as f can be above its own chords."""

    def ceiling(self, t: Array) -> Array:
        """Numbers such that, between any two of these t, f is surely under their chord."""
        return self.value(exact(t)).high

    @abstractmethod
    def conjugate(self, hints: Hints) -> Callable[[Array], Array]:
        """From x, to a number that f*(x) = max_t (x·t − f(t)) does not exceed."""

    @abstractmethod
    def blur(self) -> float | None:
        """If an information of zero means independence, how far a ratio may still be from 1."""

    @abstractmethod
    def cone(self, outcomes: Outcomes, hints: Hints) -> Callable[[Array], Interval]:
        """From any σ, to coefficients of p(k, u) whose sum is at most 0 at an information of 0."""


def within_band(outcomes: Outcomes, low: float, high: float, sigma: Array) -> Interval:
    """Coefficients whose sum is at most 0 for a code whose ratios all lie from `low` to `high`."""
    return sigma - outcomes.mean(maximum(low * exact(sigma), high * exact(sigma)))


def _up_to(limit: float, formula: Formula) -> Formula:
    return lambda x: where(x.high <= limit, formula(x), INFINITE)


def _power(a: float) -> tuple[Formula, Formula, float]:
    require(min(abs(a), abs(a - 1)) >= 1e-3 and abs(a) <= 10, f"the order {a} is out of range")
    less = exact(a) - 1
    sign = 1 if a > 1 else -1

    def conjugate(x: Interval) -> Interval:
        value = expm1(log1p(less * x) * (sign * a / abs(less))) * (np.sign(a) / exact(abs(a)))
        return where((a > 1) | ((less * x).low >= -1), value, INFINITE)

    scale = sign * np.sign(a) / abs(a * less)
    return lambda t: (t**a - 1 - a * (t - 1)) * scale, conjugate, 0.0


def _hockey_stick(gamma: float) -> tuple[Formula, Formula, float]:
    require(1 <= gamma < np.inf, "the hockey stick's γ is below 1")
    return lambda t: (t - gamma).clip(0), _up_to(1, lambda x: gamma * x.clip(0)), 0.0


def _chi2_conjugate(x: Interval) -> Interval:
    return x.clip(-2) * (1 + x.clip(-2) / 4)


def _le_cam_conjugate(x: Interval) -> Interval:
    return x.clip(-1.5) * (4 / (1 + (1 - 2 * x.clip(-1.5)) ** 0.5) - 1)


# f, the conjugate, and the tilt.
_FIXED: dict[str, tuple[Formula, Formula, float]] = {
    "kl": (lambda t: t * log(t), expm1, 1.0),
    "reverse_kl": (lambda t: -log(t), lambda x: -log1p(-x), -1.0),
    "js": (
        lambda t: (t * log(2 * t / (1 + t)) - log((1 + t) / 2)) / 2,
        lambda x: -log1p(-expm1(2 * x)) / 2,
        0.0,
    ),
    "hellinger": (lambda t: (t**0.5 - 1) ** 2, _up_to(1, lambda x: x / (1 - x)), 0.0),
    "chi2": (lambda t: (t - 1) ** 2, _chi2_conjugate, 0.0),
    "neyman": (lambda t: (t - 1) ** 2 / t, _up_to(1, lambda x: 2 * x / (1 + (1 - x) ** 0.5)), 0.0),
    "le_cam": (lambda t: (t - 1) ** 2 / (2 + 2 * t), _up_to(0.5, _le_cam_conjugate), 0.0),
    "tv": (lambda t: abs(t - 1) / 2, _up_to(0.5, lambda x: x.clip(-0.5)), 0.0),
}
_FAMILIES = {"hockey_stick": _hockey_stick, "power": _power}


class BuiltIn(Divergence):
    def __init__(self, record: saved.Divergence) -> None:
        super().__init__(record)
        family, _, number = record.name.partition(":")
        known = record.name in _FIXED or (family in _FAMILIES and number != "")
        require(known, f"the divergence {record.name!r:.40} is unknown")
        forms = _FAMILIES[family](float(number)) if number else _FIXED[family]
        self._f, self._conjugate, self.tilt = forms
        self._flat_to = float(number) if family == "hockey_stick" else 1.0

    def value(self, t: Interval) -> Interval:
        return self._f(t)

    def is_infinite(self, t: Interval) -> Array:
        """These f are finite above 0, and no finite limit at 0 is near overflowing."""
        return (t.high == 0) & (self._f(exact(0.0)).high == np.inf)

    def above_chords(self, values: Array, t: Array) -> Array:
        return values

    def conjugate(self, hints: Hints) -> Callable[[Array], Array]:
        return lambda x: self._conjugate(exact(x)).high

    def blur(self) -> float | None:
        return 0.0 if self._flat_to == 1 else None

    def cone(self, outcomes: Outcomes, hints: Hints) -> Callable[[Array], Interval]:
        """By Jensen's inequality, f is affine between the least ratio and the greatest."""
        if self._flat_to == 1:
            return lambda sigma: sigma - outcomes.mean(sigma)
        most = min(self._flat_to, float((1 / outcomes.share).high.max()))
        return lambda sigma: within_band(outcomes, 0.0, most, sigma)
