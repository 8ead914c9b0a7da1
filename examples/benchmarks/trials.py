"""Solve a random program, and hold each claim of its result against the challenger's figures."""

import cvxpy as cp
import numpy as np
from challenger import (
    CAPS,
    WORST_CASES,
    best_deterministic,
    challenge,
    climb,
    excess,
    is_unbounded_by,
    objective,
    unit_of,
    value,
)
from twists import draw_trial

import privfair_cvx as pf

FALSE_CLAIMS = ("false bound", "broken constraint", "wrong value", "false status")


def program_of(source, gains, limits, scales=(), unit=1.0, n_codes=None):
    def term(described):
        if described["term"] == "convex" and "matrix" in described:
            weighted = source.p_y[:, None] * described["matrix"]
            return pf.terms.convex(lambda W: cp.sum(cp.multiply(weighted, W)))
        if described["term"] == "per_code":
            return pf.terms.per_code(term(described["inner"]))
        if described["term"] in WORST_CASES:
            return getattr(pf.terms, described["term"])(*map(term, described["cases"]))
        arguments = {key: item for key, item in described.items() if key != "term"}
        return getattr(pf.terms, described["term"])(**arguments)

    def constraint(described, sense, limit, scale):
        total = term(described) if scale == 1 else scale * term(described)
        return total <= scale * limit if sense == "<=" else total >= scale * limit

    scales = scales or [1] * len(limits)
    return pf.Program(
        source,
        maximize=sum(unit * weight * term(described) for weight, described in gains),
        subject_to=[constraint(*limit, c) for limit, c in zip(limits, scales, strict=True)],
        n_codes=n_codes,
    )


def best_rival(trial, result, seed):
    """The objective of the challenger's best feasible channel, or None."""
    plain = best_deterministic(trial.joint, trial.gains, trial.limits, trial.n_codes, seed)
    found = [rival for rival in (plain, searched_rival(trial, result, seed)) if rival is not None]
    return max(found, default=None)


def searched_rival(trial, result, seed):
    joint, gains, limits, near = trial.joint, trial.gains, trial.limits, result.channel
    used = [term for _, term in gains] + [term for term, _, _ in limits]
    if trial.n_codes or any(term["term"] == "entropy" for term in used):
        n_codes = trial.n_codes or max(joint.shape[2], 0 if near is None else near.shape[1])
        return climb(joint, gains, limits, near, n_codes, seed)
    if gains[0][1]["term"] in CAPS:  # It need only find a channel with a cap a little above ours.
        for margin in (-1e-7, 1e-5, 1e-2):
            limit = min(-result.certificate.upper_bound, 30) + margin
            capped = [*limits, (gains[0][1], "<=", limit)]
            if challenge(joint, [], capped, near, seed, tolerance=0.0) is not None:
                return -limit
        return None
    # A miss is worth its price, which is high on a floor near its greatest value.
    price = max([*result.prices.values(), 100.0]) * max([*trial.scales, 1.0]) / trial.unit
    return challenge(joint, gains, limits, near, seed, tolerance=1e-9 / price)


def faults_of_channel(trial, result):
    joint, channel, faults = trial.joint, result.channel, []
    for term, sense, limit in trial.limits:
        # A miss is judged against how far the term can move, and never more finely than rounding.
        reach = 1.0
        if "matrix" not in term and term["term"] not in (*CAPS, "convex"):
            ends = [value(joint, term, W) for W in (np.eye(len(channel)), channel[:, :1] * 0 + 1)]
            reach = min(100 * (ends[0] - ends[1]) / unit_of(term, limit), 1.0)
        allowed = (1e-6 if result.status == "nearly_feasible" else 1e-9) * reach + 1e-12
        if not excess(joint, [(term, sense, limit)], channel) <= allowed:
            faults.append("broken constraint")
    own = objective(joint, trial.gains, channel)
    if not np.isclose(own, result.objective / trial.unit, rtol=1e-8, atol=1e-8):
        faults.append("wrong value")
    is_beaten = result.status == "optimal" and result.certificate.global_gap < -1e-9 * trial.unit
    is_unbounded = is_unbounded_by(joint, trial.gains, trial.limits, channel)
    if is_beaten or (result.status == "unbounded") != is_unbounded:
        faults.append("false status")
    return faults


def run_trial(seed, path=None, kind=None):
    """Solve one trial. Return its result, the rival's objective and the faults. With `path`, also
    save the proof there and verify it. With `kind`, draw that kind of program."""
    trial = draw_trial(seed, kind)[1]
    source = pf.Source(trial.joint, axes=["S", "Z", "Y"])
    options = {"scales": trial.scales, "unit": trial.unit, "n_codes": trial.n_codes}
    result = program_of(source, trial.gains, trial.limits, **options).solve()
    faults = [] if result.channel is None else faults_of_channel(trial, result)
    rival, bounds = best_rival(trial, result, seed), [result.certificate.upper_bound]
    if path is not None:
        pf.save(path, result)
        found = pf.verify(path)
        claims = {name: result.status == name for name in ("optimal", "infeasible", "unbounded")}
        if not found.ok or any(getattr(found, name) != claims[name] for name in claims):
            faults.append("honest proof rejected")
        bounds += [found.upper_bound] if found.ok else []
    bound = min(bounds) / trial.unit
    if rival is not None and rival > bound and not np.isclose(rival, bound, rtol=1e-12, atol=1e-8):
        faults.append("false bound")
    return result, rival, faults
