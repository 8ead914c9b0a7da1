"""Turn the end of a run into a status, and into words that say what to try next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance, Reading
from privfair_cvx._model.language.results import Certificate
from privfair_cvx._model.terms.algebra import label
from privfair_cvx._solve.local.settings import ADMM, Gradient, Settings

_NOISE = 1e-6  # Objectives this near each other tie.
_ROUNDING = 1e-12  # A reward that varies by less is constant.
_SLIVER = 1e-3  # A channel that keeps a smaller share of a reward's range has collapsed.
_WATCHED_STEPS = 20  # Enough to hold a few swings, and to forget the first ascent.


def is_collapsed(instance: Instance, channel: Array, reading: Reading) -> bool:
    """Whether each reward is within 1e-6 of a constant channel's, and within a thousandth of what
    the data has to give. With no reward, whether the channel is constant."""
    if not instance.rewards:
        return bool(np.ptp(channel, axis=0).max() <= _NOISE)
    least, most = instance.extremes[:, instance.rewards]
    gained = reading.values[instance.rewards] - least
    return bool((gained <= np.clip(_SLIVER * (most - least), _ROUNDING, _NOISE)).all())


def is_oscillating(history: Sequence[Reading]) -> bool:
    """Whether the last steps fell again and again, and undid much of what the others gained."""
    changes = np.diff([step.objective for step in history[-_WATCHED_STEPS - 1 :]])
    lost, gained = -changes[changes < 0].sum(), changes[changes > 0].sum()
    return bool((changes < -_NOISE).sum() >= 2 and min(lost, gained) > max(lost, gained) / 4)


def status_of(
    instance: Instance,
    ended: str,
    history: Sequence[Reading],
    reading: Reading,
    certificate: Certificate | None,
) -> str:
    """The status that the certificate, if any, and the history support."""
    if ended in ("interrupted", "unbounded"):
        return ended
    if certificate is not None and not certificate.feasible:
        return "nearly_feasible"
    if certificate is not None and certificate.optimal:
        return "optimal"
    if ended == "iteration_limit" and is_oscillating(history):
        return "oscillating"
    constant = instance.at_constant
    beaten = constant is not None and reading.objective < constant.objective - _NOISE
    return "worse_than_constant" if beaten else ended


def in_words(
    instance: Instance,
    status: str,
    collapsed: bool,
    settings: Settings,
    certificate: Certificate | None,
) -> dict[str, Any]:
    """A result's `message`, and its `_advice`."""
    remedy = _remedy(status, settings)
    is_timed = getattr(settings, "time_limit", None) is not None
    limits = "time_limit or max_iterations" if is_timed else "max_iterations"
    words = {
        "optimal": "",
        "infeasible": "",
        "unbounded": "",
        "nearly_feasible": "",
        "converged": "Converged, which alone does not make it the best channel.",
        "iteration_limit": f"Stopped before converging. Raise {limits}, pass this channel "
        "as start, or use another method.",
        "oscillating": f"The objective rises and falls without settling. {remedy}",
        "worse_than_constant": f"Ended worse than a constant channel scores. {remedy}",
        "interrupted": "Interrupted. This is the best channel so far: pass it as start to go on.",
    }[status]
    proved, collapse = "" if certificate is None else certificate.message, ""
    if certificate is None and status == "converged":
        words += " A certificate would bound how far it is from the best."
    if collapsed and instance.rewards:
        collapse = "The channel has collapsed: its codes say nothing that is rewarded. "
        collapse += _collapse_advice(instance, status)
    return {
        "message": " ".join(filter(None, [words, proved, collapse])),
        "_advice": f"{words} {collapse}".strip(),
    }


def _remedy(status: str, settings: Settings) -> str:
    if isinstance(settings, Gradient) and settings.step:
        return "Use a smaller step, or step=None for a line search."
    if isinstance(settings, ADMM) and settings.fairness_step == "frozen":
        return "Freezing p(z|u) breaks the ascent: use fairness_step='exact'."
    if isinstance(settings, ADMM) and status == "oscillating":
        return "Raise rho or max_inner_iterations, or use method='joint'."
    return "Try more restarts, or method='auto'."


def _collapse_advice(instance: Instance, status: str) -> str:
    if np.ptp(instance.extremes[:, instance.rewards], axis=0).max() <= _ROUNDING:
        return "The data itself says nothing about it, so no setting can help."
    statement, weights = instance.statement, instance.weights
    levers = {
        j: dict(statement._names).get(term, ("", f"the weight of {instance.describe(j)}"))[1]
        for j, term in enumerate(statement._terms)
        if weights[j] < 0
    }
    for j, lever in levers.items():
        if instance.is_leakage(j) and _outweighs_the_rewards(instance, j):
            return (
                "No variable's information is above the data's own, so every weight as large as "
                f"the reward's does this. Lower {lever}."
            )
    moves = [f"lower {lever}" for lever in levers.values()]
    moves += [
        f"loosen {constraint._name or f'the limit on {label(constraint.term)}'}"
        for constraint, budget in zip(statement.subject_to, instance.budgets, strict=False)
        if not budget.elastic
    ]
    advice = f"To release something, {' or '.join(moves) or 'allow more codes'}."
    if status != "optimal":
        advice += (
            " A local method may be unable to leave a constant channel, so a better one may exist."
        )
    return advice


def _outweighs_the_rewards(instance: Instance, j: int) -> bool:
    measures = [instance.measures[k] for k in (j, *instance.rewards)]
    informations = [
        m.f_information for m in measures if m.f_information and not m.outcomes.conditioned
    ]
    alike = len(informations) == len(measures) and len({m.f.formula for m in informations}) == 1
    return alike and -instance.weights[j] >= instance.weights[instance.rewards].sum() > 0
