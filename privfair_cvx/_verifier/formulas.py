"""The verifier's own mathematics, written from the definitions."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[[Array], Array]

# Added to each argument of f*, times the size of the numbers behind it, to cover our own rounding.
ALLOWANCE = 1e-13


class Rejected(Exception):
    """A check failed."""


def require(condition: Any, reason: str) -> None:
    """Conditions state what must hold, so that a NaN fails them."""
    if not np.all(condition):
        raise Rejected(reason)


def array(value: Any, *shape: int) -> Array:
    numbers = np.array(value, dtype=float)
    fits = numbers.shape == shape or numbers.size == np.prod(shape) == 0
    require(fits, f"an array has shape {numbers.shape} where {shape} is needed")
    return numbers.reshape(shape)


def xlog(a: Array, b: Array) -> Array:
    """a·log(a/b), and 0 where a is."""
    return np.where(a > 0, a * np.log(a / b), 0.0)


def built_in(name: str) -> tuple[Function, Function]:
    """f, and f*(x) = sup over t ≥ 0 of x·t − f(t). Past its domain f* is infinite or NaN."""
    family, _, number = name.partition(":")
    a, inf = float(number or "nan"), np.inf
    require(family != "hockey_stick" or a >= 1, "the hockey stick's γ is below 1")
    require(family != "power" or min(abs(a), abs(a - 1)) >= 1e-3, "the order is too near 0 or 1")
    table: dict[str, tuple[Function, Function]] = {
        "kl": (lambda t: xlog(t, t**0), lambda x: np.exp(x) / np.e),
        "reverse_kl": (lambda t: np.log(1 / t), lambda x: np.log(-1 / x) - 1),
        "js": (
            lambda t: (xlog(t, (1 + t) / 2) - np.log((1 + t) / 2)) / 2,
            lambda x: -np.log1p(-np.expm1(2 * x)) / 2,
        ),
        "hellinger": (lambda t: t + 1 - 2 * t**0.5, lambda x: np.where(x < 1, x / (1 - x), inf)),
        "chi2": (lambda t: (1 - t) ** 2, lambda x: np.where(x < -2, -1, x + x * x / 4)),
        "neyman": (lambda t: (1 - t) * (1 / t - 1), lambda x: 2 * (1 - (1 - x) ** 0.5)),
        "le_cam": (
            lambda t: (1 - t) ** 2 / (2 + 2 * t),
            lambda x: np.where(x < -1.5, -0.5, 2 - x - (4 - 8 * x) ** 0.5),
        ),
        "tv": (lambda t: abs(1 - t) / 2, lambda x: np.where(x <= 0.5, x.clip(-0.5), inf)),
        "hockey_stick": (lambda t: (t - a).clip(0), lambda x: np.where(x <= 1, a * x.clip(0), inf)),
        "power": (
            lambda t: (t**a - a * t + a - 1) / (a * a - a),
            lambda x: np.where(
                (a > 1) | (a * x - x + 1 > 0),
                ((a * x - x + 1).clip(0) ** (a / (a - 1)) - 1) / a,
                inf,
            ),
        ),
    }
    require(family in table, f"the divergence {name!r} is unknown")
    return table[family]


def conjugate_from_tangents(f: Function, points: Any) -> Function:
    """A bound on f* from pairs of points on a convex f.

    The chord through a pair lies under f outside it, and inside it is over f by at most twice
    its height at the middle. A line under f bounds f* at its slope, and f* is convex and rising.
    """
    left, right = array(points, len(points), 2).T
    require((left > 1e-30) & (left < right), "the tangent points are out of range or order")
    at_left, at_right = f(left), f(right)
    noise = 5e-16 * (2 + abs(at_left) + abs(at_right))
    sag = (at_left + at_right) / 2 - f((left + right) / 2)
    require(sag > -1e4 * noise, "the f that was given is not convex")
    tilt = noise / (right - left)
    slopes = (at_right - at_left) / (right - left) - tilt
    offsets = slopes * left - at_left + 2 * (sag.clip(0) + noise + tilt * right)
    require(np.isfinite([slopes, offsets]), "f is not finite at a tangent point")
    slopes, first = np.unique(slopes, return_index=True)
    offsets = offsets[first] + ALLOWANCE * abs(offsets[first])

    def conjugate(x: Array) -> Array:
        # Two weights, since the usual "left + slope × distance" can cancel to anything.
        high = np.searchsorted(slopes, x).clip(1, len(slopes) - 1)
        inside, a, b = x.clip(slopes[0]), slopes[high - 1], slopes[high]
        mixed = (b - inside) / (b - a) * offsets[high - 1] + (inside - a) / (b - a) * offsets[high]
        return np.where(x <= slopes[-1], mixed, np.inf)

    return conjugate


class Statement:
    """The problem in a file, on the symbols, classes and groups of positive probability."""

    def __init__(self, saved: dict[str, Any], own_f: Function | None) -> None:
        joint = np.array(saved["joint"], dtype=float)
        require(joint.ndim == 3 and (joint >= 0).all(), "it is not a table of probabilities")
        require(abs(joint.sum() - 1) <= 1e-12, f"it sums to {joint.sum():.15g}")
        self.possible = joint.sum(axis=(0, 1)) > 0
        joint = joint[:, :, self.possible]
        self.p = joint.sum(axis=(0, 1))
        self.p_sy = joint.sum(axis=1)[joint.any(axis=(1, 2))]
        p_zy = joint.sum(axis=0)[joint.any(axis=(0, 2))]
        given_z = p_zy / p_zy.sum(axis=1, keepdims=True)
        self.contrasts = np.reshape([a - b for a, b in combinations(given_z, 2)], (-1, len(self.p)))

        # The unfairness is I(Z;U) within each context: one context, or one for each class.
        by_context = {"demographic_parity": p_zy[None], "equalized_odds": joint}[saved["fairness"]]
        context = np.nonzero(by_context.any(axis=2))[0]
        self.p_ky = by_context[by_context.any(axis=2)]
        self.contexts = [np.flatnonzero(context == c) for c in np.unique(context)]

        self.floor, self.n_codes = float(saved["floor"]), saved["n_codes"]
        self.alpha, self.beta = float(saved["alpha"] or 0), float(saved["beta"] or 0)
        names = ("max_leakage", "max_unfairness", "max_total_variation", "ldp_epsilon")
        self.caps = {name: float(saved[name]) for name in names if saved[name] is not None}
        numbers = [self.floor, self.alpha, self.beta, *self.caps.values()]
        require([0 <= x < np.inf for x in numbers], "a weight, budget or floor is out of range")

        self.conjugate: Function | None = None
        if saved["privacy"] != "custom":
            self.f, self.conjugate = built_in(saved["privacy"])
        else:
            assert own_f is not None
            self.f = lambda t: own_f(np.maximum(t, 1e-30))  # So that t·log t is not NaN at 0.
            require(abs(self.f(np.ones(1))) <= 1e-12, "the f that was given is not 0 at 1")

    def unfairness_by_code(self, p_ku: Array) -> Array:
        total = np.zeros(p_ku.shape[1:])
        for members in self.contexts:
            prior = self.p_ky[members].sum(axis=1)
            expected = np.multiply.outer(prior / prior.sum(), p_ku[members].sum(axis=0))
            total += xlog(p_ku[members], expected).sum(axis=0)
        return total

    def terms(self, w: Array) -> dict[str, float]:
        w = w[:, w.any(axis=0)]
        p_u = self.p @ w
        utility = xlog(self.p_sy @ w, np.outer(self.p_sy.sum(axis=1), p_u)).sum()
        leakage = (np.outer(self.p, p_u) * self.f(w / p_u)).sum()
        unfairness = self.unfairness_by_code(self.p_ky @ w).sum()
        cost = self.alpha * unfairness + (self.beta * leakage if self.beta else 0.0)
        return {
            "objective": utility - cost,
            "utility": utility,
            "leakage": leakage,
            "unfairness": unfairness,
        }

    def require_feasible(self, w: Array) -> None:
        """`w` has a row for every symbol, or for every possible one."""
        require(abs(w.sum(axis=1) - 1) <= 1e-12, "a row of the channel does not sum to 1")
        require(w >= max(self.floor - 1e-15, 0), "an entry of the channel is below the floor")
        require(w.shape[1] <= (self.n_codes or np.inf), "the channel has too many codes")
        used = w[:, w.any(axis=0)]
        w = w[self.possible] if len(w) == len(self.possible) else w
        terms = self.terms(w)
        spent = {
            "max_leakage": terms["leakage"],
            "max_unfairness": terms["unfairness"],
            "max_total_variation": abs(self.contrasts @ w).sum(axis=1).max(initial=0) / 2,
            "ldp_epsilon": np.log(used.max(axis=0) / used.min(axis=0)).max(),
        }
        for name, cap in self.caps.items():
            require(spent[name] <= cap + 1e-12, f"{name} is {cap}, and it spends {spent[name]}")

    def budget_value(self, evidence: dict[str, Any]) -> float:
        """Check a proof's α and β: each is at most the weight, or is the price of a budget."""
        total = 0.0
        for name, budget in (("alpha", "max_unfairness"), ("beta", "max_leakage")):
            price, cap = float(evidence[name]), self.caps.get(budget)
            highest = getattr(self, name) if cap is None else np.inf
            require(0 <= price <= highest, f"the proof's {name} is not the problem's")
            total += price * cap if cap else 0.0
        return total

    def earnings(self, scores: Array, evidence: dict[str, Any], rows: slice) -> Array:
        """For each row c of scores, a bound on c·q − α·unfairness − β·leakage over posteriors q."""
        alpha, beta = float(evidence["alpha"]), float(evidence["beta"])
        nu = array(evidence["nu"][rows], len(scores))
        sigma = array(evidence["sigma"][rows], len(scores), len(self.p_ky))
        size = 1 + beta + abs(scores).max(axis=1) + abs(sigma).max(axis=1)
        # Donsker-Varadhan: α·KL(q‖r) ≥ σ·q − α·log Σ r·exp(σ/α), within each context.
        for members in self.contexts:
            r = self.p_ky[members].sum(axis=1) / self.p_ky[members].sum()
            s = sigma[:, members] - sigma[:, members].max(axis=1, keepdims=True)
            if alpha == np.inf:
                s -= (s @ r)[:, None]
            elif alpha > 0:
                mean = np.exp(s / alpha) @ r
                logs = np.where(mean > 0.5, np.log1p(np.expm1(s / alpha) @ r), np.log(mean))
                s -= alpha * logs[:, None]
            sigma[:, members] = s if alpha else 0.0
        net = scores - sigma @ (self.p_ky / self.p) + ALLOWANCE * size[:, None]
        if beta == 0:
            return net.max(axis=1)
        # Fenchel-Young: x·t − f(t) ≤ f*(x), at t = q(y)/p(y).
        conjugate = self.conjugate or conjugate_from_tangents(self.f, evidence["tangent_points"])
        values = conjugate((net - nu[:, None]) / beta)
        return nu + beta * (values @ self.p) + ALLOWANCE * (abs(nu) + beta * (abs(values) @ self.p))
