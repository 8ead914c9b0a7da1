"""Accelerated Blahut-Arimoto steps for the information bottleneck: one label against KL leakage.

To maximise I(S;U) − β I(Y;U) at given p(s|u) and p(u), the best channel is

    p(u|y) ∝ p(u) exp(Σ_s p(s|y) log p(s|u) / β).

So a step is two small matrix products. With many codes that is the cheap way to find which of them
the answer needs.

Reference, for the acceleration: Varadhan and Roland, "Simple and globally convergent methods for
accelerating the convergence of any EM algorithm", Scandinavian Journal of Statistics 35 (2008),
335–353.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.feasible import lift
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._solve.local.codes import merge_codes

_CODES = (16, 1_024)  # With fewer, Newton's steps are cheap. With more, merging is slow.
_LOW_FLOOR = 1e-8  # The steps ignore the floor, which must not matter.
_LEAST_BETA = 1e-3  # Single precision cannot hold the scores divided by less.
_STAGES = ((8, 1e-4), (20, 3e-5))  # Each has so many cycles, and may then lose so much by merging.
_EMPTY, _LOG_EMPTY = 1e-7, -16  # A code is dropped at this probability, or this logarithm of it.
_LEAST_LOG = -200.0  # Keeps every p(u) a positive float after a long jump.
_LEAST_WEIGHT = 1e-18  # Keeps underflow, which is slow, out of a product in single precision.
_TINY = 1e-300  # Keeps a logarithm or a quotient finite at zero.
_JUMPS = (1.5, 50.0)  # A shorter jump gains no more than a step, and a longer one seldom lands.
_BACKTRACK = 3  # What a jump that loses is divided by.
_ROUNDING = 1e-6  # A smaller loss may be the rounding of single precision.


def _pair(instance: Instance) -> tuple[Outcomes, float]:
    """The label, and the weight of the leakage for each unit of the label's."""
    (reward,), (cost,) = instance.rewards, instance.costs
    return instance.measures[reward].outcomes, -instance.weights[cost] / instance.weights[reward]


def applies(instance: Instance, n_codes: int) -> bool:
    if instance.budgets or len(instance.rewards) != 1 or instance.costs != [instance.absorbing]:
        return False
    used = [instance.measures[j] for j in (*instance.rewards, *instance.costs)]
    if not all(m.f_information and m.f_information.f.name == "kl" for m in used):
        return False
    label, beta = _pair(instance)
    sized = _CODES[0] < n_codes <= _CODES[1] and instance.floor < _LOW_FLOOR
    return sized and beta >= _LEAST_BETA and not label.conditioned


def settle(instance: Instance, channel: Array) -> Array:
    """A nearly stationary channel, with its empty and duplicate codes gone."""
    for cycles, loss in _STAGES:
        channel = channel[:, instance.p @ channel > _EMPTY]
        log_p_su = np.log(_pair(instance)[0].joint @ channel + _TINY)
        for _ in range(cycles):
            log_p_su = _extrapolate(instance, log_p_su)
            log_p_su = log_p_su[:, log_p_su.max(axis=0) > _LOG_EMPTY]
        channel = _step(instance, log_p_su)[2].T.astype(float)
        channel = merge_codes(instance, channel, max_loss=loss)
    return lift(channel, instance.floor)


def _step(instance: Instance, log_p_su: Array) -> tuple[Array, float, Array]:
    """The next log p(s,u), a value that every step raises, and the channel as [u, y]."""
    label, beta = _pair(instance)
    log_p_su = np.maximum(log_p_su - log_p_su.max(), _LEAST_LOG)
    p_u = np.exp(log_p_su).sum(axis=0)
    # p(s|y) sums to 1, so log p(u) can ride along. Single precision is faster, and
    # Newton's method supplies the last digits.
    scores = (log_p_su - np.log(p_u)) / beta + np.log(p_u / p_u.sum())
    logits = scores.T.astype(np.float32) @ label.given_y.astype(np.float32)
    top = logits.max(axis=0)
    logits -= top
    weights = np.exp(logits, out=logits)
    weights += _LEAST_WEIGHT
    totals = weights.sum(axis=0)
    weights *= 1 / totals
    value = float(instance.p @ (top + np.log(totals)))
    p_su = label.joint.astype(np.float32) @ weights.T
    return np.log(p_su.astype(float) + _TINY), value, weights


def _extrapolate(instance: Instance, start: Array) -> Array:
    """Two steps, then a jump along the curve through them that is kept if it does not lose."""
    first, _, _ = _step(instance, start)
    second, value, _ = _step(instance, first)
    velocity, bend = first - start, second - 2 * first + start
    mass = np.exp(second)
    length = np.sqrt((mass * velocity**2).sum() / ((mass * bend**2).sum() + _TINY))
    length = min(length, _JUMPS[1])
    while length > _JUMPS[0]:
        landed, reached, _ = _step(instance, start + 2 * length * velocity + length**2 * bend)
        if reached >= value - _ROUNDING:
            return landed
        length /= _BACKTRACK
    return second
