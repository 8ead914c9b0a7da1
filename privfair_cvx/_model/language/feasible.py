"""Feasibility restoration: moving a channel into the feasible set."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance

# An interior-point solver leaves traces where the answer has zeros. These are tried as cut-offs.
_TRACES = (1e-9, 1e-6, 1e-3)
# A mixture's share is found by bisection on its logarithm, from a double's last digit up. It ends
# within a thousandth of itself and a millionth of the whole, which costs less than any tolerance.
_LEAST_SHARE, _RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-16, 1e-3, 1e-6
_ABOVE_FLOOR = 1 + 1e-12  # Entries this far above the floor stay above it in exact arithmetic.
# A random code's centre is a symbol's features, shaken by the first of these. Symbols lean to it
# with the second, and each entry is shaken by the third. No entry is below exp(−6) of its row's
# largest, so that the start is well inside the simplex.
_CENTRE_NOISE, _LEANING, _ENTRY_NOISE, _LEAST_LOGIT = 0.3, 3.0, 0.5, -6.0


def project(points: Array, floor: float) -> Array:
    """The nearest distributions, along the last axis, with every entry at least `floor`."""
    size = points.shape[-1]
    shifted = points - points.max(axis=-1, keepdims=True)
    sums = np.cumsum(-np.sort(-shifted, axis=-1), axis=-1) - (1 - size * floor)
    level = (sums / np.arange(1, size + 1)).max(axis=-1, keepdims=True)
    return floor + np.maximum(shifted - level, 0.0)


def lift(points: Array, floor: float) -> Array:
    """Clip at the floor and rescale what is above it. Unlike `project`, it keeps small ratios."""
    above = np.maximum(points - floor, 1e-300)
    return floor + above * ((1 - points.shape[-1] * floor) / above.sum(axis=-1, keepdims=True))


def restore_feasibility(instance: Instance, channel: Array) -> Array:
    """A nearby channel that meets the floor and every budget that is not elastic, exactly.

    A constant channel meets those budgets, and they are convex, so some mixture with it is
    feasible. We take the least. The constant gives every code some mass, since solver noise in an
    empty code could otherwise cost them all.
    """
    floor = min(instance.floor * _ABOVE_FLOOR, 1 / channel.shape[1])
    channel = lift(channel, floor)
    constant = (instance.p @ channel + 1 / channel.shape[1]) / 2
    if (avoided := instance.avoided) is not None:
        channel = np.where(avoided, 0.0, channel)
        channel /= channel.sum(axis=1, keepdims=True)
        constant = np.where(avoided.any(axis=0), 0.0, constant)
        if not constant.any():  # No constant channel is allowed, so there is none to mix in.
            return channel
        constant /= constant.sum()
    if instance.forces_constant:
        return np.tile(lift(instance.p @ channel, floor), (len(channel), 1))
    if len(instance.equations):
        channel = _remove_dependence(instance, channel)
        channel = channel if avoided is None else np.where(avoided, 0.0, channel)
    firm = [budget for budget in instance.budgets if not budget.elastic]
    # An f with a limited domain is a constraint too, even where it only has a weight.
    limited = [j for j in instance.costs if instance.has_limited_domain(j)]
    watched = sorted({int(j) for b in firm for j in np.flatnonzero(b.coefficients)} | {*limited})

    def is_feasible(mixed: Array) -> bool:
        if mixed.min() < instance.floor * (1 - 1e-12):
            return False
        values = np.zeros(len(instance.measures))
        values[watched] = [instance.value(j, mixed) for j in watched]
        finite = bool(np.isfinite(values[limited]).all())
        return finite and all(budget.excess(values) <= -budget.room for budget in firm)

    return np.maximum(least_mixture(channel, constant, is_feasible), instance.floor)


def roundings(instance: Instance, channel: Array) -> Iterator[Array]:
    """The channel with ever larger traces set to zero.

    A constraint with no room, such as a floor at its greatest value, is often met exactly by the
    right pattern of zeros.
    """
    for trace in () if instance.floor else _TRACES:
        kept = np.where(channel > trace * channel.max(axis=1, keepdims=True), channel, 0.0)
        kept = kept if instance.n_named_codes else kept[:, kept.any(axis=0)]
        kept = kept / kept.sum(axis=1, keepdims=True)
        is_broken = instance.broken(instance.read(kept).values)
        yield restore_feasibility(instance, kept) if is_broken else kept


def meets_exactly(instance: Instance, channel: Array) -> bool:
    """Whether the channel meets every budget to within rounding, and not only its tolerance."""
    values = instance.read(channel).values
    return all(budget.excess(values) <= budget.rounding for budget in instance.budgets)


def least_mixture(channel: Array, anchor: Array, is_feasible: Callable[[Array], bool]) -> Array:
    """The channel with nearly the least share of a feasible anchor that makes it feasible."""
    if is_feasible(channel):
        return channel
    low, high = _LEAST_SHARE, 1.0
    while high > low * (1 + _RELATIVE_ERROR) or high - low > _ABSOLUTE_ERROR:
        middle = np.sqrt(low * high)
        mixed = channel + middle * (anchor - channel)
        low, high = (low, middle) if is_feasible(mixed) else (middle, high)
    high = min(high * (1 + 1e-9) + 1e-15, 1.0)  # Off the very edge, where rounding would decide.
    return (1 - high) * channel + high * anchor


def _remove_dependence(instance: Instance, channel: Array) -> Array:
    """Meet the equations of the budgets of zero, by least squares in relative terms.

    Each entry moves in proportion to its height above the floor, and the heaviest code of each
    row takes up the difference, so that a solver's small error is removed at a small cost.

    With E the equations and R the heights, the step D minimises Σ p(y) D[y, u]² / R[y, u] subject
    to E·diag(p)·(W − D) = 0 and to rows of D that sum to zero. We solve its normal equations.
    """
    room = channel - instance.floor + 1e-300
    basis, equations = instance.equations, instance.equations * instance.p
    # The step is P·(basisᵀ x), with P the covariance of each row's room: it keeps the row sums.
    weighted = (room * np.sqrt(instance.p / room.sum(axis=1))[:, None])[:, :, None] * basis.T[
        :, None
    ]
    flat = weighted.reshape(len(room), -1)
    gram = -flat.T @ flat
    for u, size in enumerate([len(basis)] * room.shape[1]):
        block = slice(u * size, (u + 1) * size)
        gram[block, block] += (equations * room[:, u]) @ basis.T
    scale = np.repeat(1 / np.sqrt(instance.p @ room + 1e-15), len(basis))
    x = np.linalg.lstsq(
        gram * scale * scale[:, None], scale * (equations @ channel).T.ravel(), rcond=1e-13
    )[0]
    pull = basis.T @ (scale * x).reshape(-1, len(basis)).T
    # A rare symbol's pull can be huge. Measuring it from the heaviest code's keeps the mean small,
    # so that rounding does not move the row's sum.
    pull -= np.take_along_axis(pull, room.argmax(axis=1, keepdims=True), axis=1)
    pull -= (room * pull).sum(axis=1, keepdims=True) / room.sum(axis=1, keepdims=True)
    return channel - room * pull


def random_channel(instance: Instance, n_codes: int, rng: np.random.Generator) -> Array:
    """A start whose codes differ in what they say of the rewarded variables.

    Independent random rows average out over many symbols, which leaves every code with the prior
    as its posterior, and a local method cannot leave that. So each code leans towards a random
    direction.
    """
    p, rewarded = instance.p, [instance.measures[j].outcomes for j in instance.rewards]
    tables = [outcomes.given_y for outcomes in rewarded if not outcomes.is_data]
    if tables and len(tables) == len(rewarded):
        features = np.vstack(tables)
        features = features - (features @ p)[:, None]
        features = features / np.sqrt((features**2).sum(axis=0) @ p + 1e-30)
        centres = features[:, rng.choice(len(p), n_codes, p=p / p.sum())]
        centres = centres + _CENTRE_NOISE * rng.normal(size=centres.shape) / np.sqrt(len(centres))
        logits = _LEANING * (features.T @ centres - (centres**2).sum(axis=0) / 2)
    else:
        logits = 2 * rng.normal(size=(len(p), n_codes))
    logits = np.maximum(logits - logits.max(axis=1, keepdims=True), _LEAST_LOGIT)
    weights = np.exp(logits + _ENTRY_NOISE * rng.normal(size=logits.shape))
    weights /= weights.sum(axis=1, keepdims=True)
    return instance.floor + (1 - n_codes * instance.floor) * weights
