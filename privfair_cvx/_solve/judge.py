"""Put a channel and a proof together as a certificate, and say what it shows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array, read_only
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.language.results import Certificate
from privfair_cvx._solve.column_generation.dual_bound import TOO_LARGE, DualBound

# A channel that scores less than this above a bound ties with it, where the weights sum to 1.
_TIE = 1e-9
_TINY_BUDGET = 1e-9  # As a share of its scale. Its price is then past a solver's accuracy.
_SAFETY = 10  # A price is only the first-order worth of an excess.


def judge(
    instance: Instance, channel: Array | None, stationarity_gap: float, state: DualBound
) -> Certificate:
    """`channel` has a row for every symbol of the source. It is None if none is feasible."""
    proof, sign = state.proof, instance.statement._sign
    proof = _in_own_units(instance, proof) if proof.in_phase_one else proof
    bound, objective, misses = -math.inf if proof.in_phase_one else proof.bound, -math.inf, ""
    if channel is not None:
        objective, values = instance.read(channel[instance.support])
        misses = _misses(instance, proof, objective - bound, values)
    feasible = channel is not None and not misses
    certificate = Certificate(
        problem=instance.statement,
        channel=None if channel is None else read_only(channel),
        objective=sign * objective,
        stationarity_gap=stationarity_gap,
        upper_bound=bound if sign > 0 else -objective if feasible else math.inf,
        tolerance=state.effort.tolerance,
        feasible=feasible,
        limited=False,
        message="",
        _proof=proof,
    )
    if proof.in_phase_one:
        return replace(certificate, message=_why_infeasible(instance, proof))
    if certificate.optimal or (feasible and objective == math.inf):
        return replace(certificate, message=certificate._verdict("nats"))
    advice = " ".join(_why_open(instance, state, certificate))
    certificate = replace(certificate, limited=state.limited and state.stalled, _advice=advice)
    if not misses:
        return replace(certificate, message=certificate._verdict("nats"))
    words = f"Not certified: the channel breaks {misses}."
    if bound < math.inf:
        limit = outwards(sign * bound, "upper" if sign > 0 else "lower", ".7g")
        side = "above" if sign > 0 else "below"
        words += f" Only the bound is proved: no feasible channel scores {side} {limit}."
    return replace(certificate, message=f"{words} {advice}".strip())


def _misses(instance: Instance, proof: Proof, lead: float, values: Array) -> str:
    """The constraints that a channel breaks, in words. `lead` is its objective less the bound.

    A channel that beats a bound is infeasible, even if it misses by less than any tolerance.
    """
    budgets = instance.budgets
    missed = [budget for budget in budgets if not budget.excess(values) <= budget.tolerance]
    if not missed and lead > _TIE * min(np.abs(instance.mean_weights).sum(), 1.0):
        missed = [budget for budget in budgets if budget.excess(values) > -budget.rounding]
        if lead > _TIE + _overdraft(instance, proof, values):
            raise SolverError(
                f"The channel scores {lead:.2g} more than the bound allows, so the proof is "
                "wrong. If f is your own, check that it is convex. Otherwise please report this."
            )
    amounts = [outwards(max(b.excess(values), b.rounding), "upper", ".2g") for b in missed]
    return " and ".join(f"{b.name} by {x}" for b, x in zip(missed, amounts, strict=True))


def _overdraft(instance: Instance, proof: Proof, values: Array) -> float:
    """What a channel may gain by exceeding budgets within their tolerance."""
    budgets = instance.budgets
    excess = np.maximum([budget.excess(values) + budget.rounding for budget in budgets], 0.0)
    # An information of ε allows a dependence of about √ε, which can earn that much.
    roots = np.sqrt(excess / [budget.scale for budget in budgets]) * sum(instance.objective_sizes)
    if proof.duals is None:
        return float(_SAFETY * roots.sum())
    is_cone = [budget.cone is not None for budget in budgets]
    return float(_SAFETY * np.where(is_cone, roots, proof.duals.prices * excess).sum())


def _in_own_units(instance: Instance, proof: Proof) -> Proof:
    """A proof of infeasibility bounds Σ price × slack. Dividing by the prices bounds one slack."""
    if proof.duals is None:
        return proof
    total = proof.duals.prices @ [budget.elastic for budget in instance.budgets]
    return replace(proof, bound=proof.bound / total)


def _why_infeasible(instance: Instance, proof: Proof) -> str:
    if proof.duals is None:
        names = " and ".join(budget.name for budget in instance.budgets)
        missed = " or ".join(budget.name for budget in instance.budgets if budget.elastic)
        return (
            f"Infeasible: a bound proves that no channel with at most {instance.codes_allowed} "
            f"codes meets {names}. Any within the other constraints misses {missed} by at least "
            f"{outwards(-proof.bound, 'lower', '.2g')}."
        )
    shortfall = outwards(-proof.bound, "lower", ".2g")
    priced = zip(instance.budgets, proof.duals.prices, strict=True)
    involved = [budget.name for budget, price in priced if price > 0 or budget.cone]
    missed = " or ".join(budget.name for budget in instance.budgets if budget.elastic)
    return (
        f"Infeasible: a bound proves that no channel meets {' and '.join(involved)}. Any channel "
        f"within the other constraints misses {missed} by at least {shortfall}."
    )


def _why_open(instance: Instance, state: DualBound, certificate: Certificate) -> list[str]:
    statement, reasons = instance.statement, []
    if state.proof.bound == math.inf and np.isinf(instance.extremes[1, instance.rewards]).any():
        return ["A reward is infinite where a code rules a value out, so there is no finite bound."]
    argument, is_too_large = state.proof.argument, state.advice == TOO_LARGE
    if state.limited and state.stalled and not is_too_large:
        reasons.append(
            "The bound is valid but loose: the search met a limit or stalled. More work may "
            "tighten it: raise your own limit, or else solve with method=Global(time_limit=600)."
        )
    if any(0 < budget.limit < _TINY_BUDGET * budget.scale for budget in instance.budgets):
        reasons.append("So small a budget is hard to price: a limit of 0 is exact.")
    is_for_any_codes = argument not in ("fixed_codes", "sets")
    if instance.entropy is not None and not state.limited:
        reasons.append(
            "Under H(U) the bound allows a mixture of channels, so it can close only where the "
            "best channel is deterministic. More work would not narrow this gap."
        )
    elif instance.n_named_codes and instance.rewards and argument != "fixed_codes":
        reasons.append("The bound lets each named code split into several, so it may be loose.")
    elif statement.n_codes is not None and argument == "sets" and not state.limited:
        reasons.append(f"The bound allows a mixture of channels with {statement.n_codes} codes.")
    elif statement.n_codes is not None and not instance.n_named_codes and is_for_any_codes:
        reasons.append(f"The bound allows any number of codes, not only {statement.n_codes}.")
    is_floor_ignored = argument != "fixed_codes" and not instance.n_named_codes
    if instance.floor > max(certificate.tolerance / 10, 1e-9) and is_floor_ignored:
        reasons.append("The bound ignores the floor.")
    reasons += filter(None, [state.advice])
    if not reasons and certificate.feasible and state.stalled:
        reasons.append(
            "The search stalled short of the bound. The solvers lose accuracy under a very high "
            "price, and on a value of very low probability."
        )
    return reasons
