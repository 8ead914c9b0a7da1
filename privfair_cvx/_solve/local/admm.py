"""Algorithm 1 of Jin and Lai."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._blocks.kinks import Kinks
from privfair_cvx._blocks.split import MarginalBlock, RowBlock, State
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import ADMM
from privfair_cvx._solve.local.status import is_oscillating

# The inner loop's residuals may be this many times the last move of P_{S|U}.
_INEXACTNESS = 20.0
_IMBALANCE = 10  # ρ is doubled or halved when one residual is this many times the other.
_RHO_RANGE = (1e-3, 1e4)  # Past these, the blocks are too badly scaled for a conic solver.
# Where the kinks have multipliers, a run is stuck once so many sweeps gain no more than this.
_IDLE_SWEEPS, _LEAST_GAIN = 200, 1e-6
_PATIENCE = 16  # Outer steps over which a run at a kink must gain more than it swings.


def solve(instance: Instance, settings: ADMM, run: Run) -> None:
    """Lines 1 to 14 of Algorithm 1. Numbers in brackets are those of the slides' equations."""
    state = State.at(instance, restore_feasibility(instance, run.channel), settings.rho)
    n_codes = state.channel.shape[1]
    state.kinks = _kinks(instance, settings, n_codes)
    run.step(state.channel.copy(), instance.read(state.channel))
    rows, marginal = _blocks(instance, settings, state.kinks, n_codes)

    moved, inexactness = np.inf, _INEXACTNESS
    record, swept = -np.inf, 0  # The last objective that gained, and the sweeps until then.
    for _ in range(settings.max_iterations):
        # A subproblem need not be solved more finely than it is about to change.
        inexact = settings.inexact and settings.stopping == "residuals"
        enough = max(settings.eta_p, inexactness * moved) if inexact else settings.eta_p
        before = _posteriors(instance, state.channel)
        for _ in range(settings.max_inner_iterations):
            residual = _sweep(instance, settings, state, rows, marginal, run)
            if residual <= enough:
                break
        state.decode(instance)  # (4) and (5)
        channel = restore_feasibility(instance, state.channel)
        run.step(channel, instance.read(channel))
        # An exact step never loses. One that does shows that the kinks' multipliers are lagging.
        if state.kinks and run.history[-1].objective < run.history[-2].objective:
            inexactness /= 2

        # Line 2 counts all codes alike. But the posterior of an empty code is solver noise, so
        # by default each code counts by its p(u).
        weights = state.p_u if settings.stopping == "residuals" else np.ones(n_codes)
        moved = float(
            np.sqrt(((_posteriors(instance, state.channel) - before) ** 2).sum(0) @ weights)
        )
        if moved <= settings.eta and residual <= settings.eta_p:
            run.status = "converged"
            break
        if run.history[-1].objective > record + _LEAST_GAIN:
            record, swept = run.history[-1].objective, len(run.residuals)
        is_stuck = len(run.residuals) > swept + _IDLE_SWEEPS
        if is_stuck if state.kinks else _cycles_at_a_kink(instance, run):
            assert run.best is not None
            run.channel, run.status = run.best, "oscillating"
            break
    if state.kinks:  # The blocks on record are those of (6) and (7), with f itself, at the answer.
        rows, marginal = _blocks(instance, settings, {}, n_codes)
        solved = (block.solve(state, settings.solver, run.fallbacks) for block in (*rows, marginal))
        run.blocks = tuple(certificate for _, certificate in solved)


def _kinks(instance: Instance, settings: ADMM, n_codes: int) -> dict[int, Kinks]:
    """Multipliers for each cost that has a kink. The slides' own rules have none."""
    if settings.stopping == "slides":
        return {}
    found = {
        j: Kinks(term, n_codes)
        for j in instance.costs
        if (term := instance.measures[j].f_information) and not term.smooth
        if instance.is_leakage(j) or settings.fairness_step == "exact"
    }
    return {j: kinks for j, kinks in found.items() if kinks.corners.size}


def _blocks(
    instance: Instance, settings: ADMM, kinks: dict[int, Kinks], n_codes: int
) -> tuple[list[RowBlock], MarginalBlock]:
    hold_costs = settings.fairness_step == "frozen"
    rows = [
        RowBlock(instance, n_codes, y, hold_costs=hold_costs, kinks=kinks)
        for y in range(len(instance.p))
    ]
    return rows, MarginalBlock(instance, n_codes, kinks)


def _sweep(
    instance: Instance,
    settings: ADMM,
    state: State,
    rows: list[RowBlock],
    marginal: MarginalBlock,
    run: Run,
) -> float:
    """Lines 7 to 9 of Algorithm 1. Return the residual that ends the inner loop."""
    channel, p_u, certificates = state.channel.copy(), state.p_u, []
    for y, row in enumerate(rows):
        state.channel[y], certificate = row.solve(state, settings.solver, run.fallbacks)  # (6)
        certificates.append(certificate)
    state.p_u, certificate = marginal.solve(state, settings.solver, run.fallbacks)  # (7)
    delta = state.p_u - instance.p @ state.channel  # the error in (3)
    state.multiplier = state.multiplier - state.rho * delta  # (8)
    off_kinks = sum(
        kinks.update(state.channel, state.p_u if instance.is_leakage(j) else None)
        for j, kinks in state.kinks.items()
    )
    run.blocks = () if state.kinks else (*certificates, certificate)

    # Line 6 watches P_U alone. It can stand still while δ is large, or while a large ρ holds the
    # rows back, so by default we watch δ and ρ times the movement.
    primal, shift = float(np.abs(delta).sum()), float(np.abs(state.p_u - p_u).sum())
    dual = state.rho * float(shift + instance.p @ np.abs(state.channel - channel).sum(axis=1))
    run.residuals.append((primal + off_kinks, dual))
    lopsided = max(primal, dual) > max(_IMBALANCE * min(primal, dual), settings.eta_p)
    if settings.balance_rho and lopsided:
        state.rho = float(np.clip(state.rho * (2.0 if primal > dual else 0.5), *_RHO_RANGE))
    return max(primal + off_kinks, dual) if settings.stopping == "residuals" else shift


def _posteriors(instance: Instance, channel: Array) -> Array:
    """P_{S|U}, or its like for every rewarded variable, stacked."""
    tables = [instance.measures[j].outcomes.joint for j in instance.rewards]
    return np.vstack([instance.p, *tables]) @ channel / (instance.p @ channel)


def _cycles_at_a_kink(instance: Instance, run: Run) -> bool:
    """Blocks that meet at a kink of f can undo each other for good, so waiting would not help."""
    smooth = all(instance.measures[j].smooth for j in instance.costs)
    if smooth or len(run.history) <= _PATIENCE + 1:
        return False
    objectives = np.array([reading.objective for reading in run.history])
    gain = objectives[-_PATIENCE:].max() - objectives[:-_PATIENCE].max()
    swing = -np.diff(objectives[-_PATIENCE - 1 :]).min()
    return bool(gain < swing) and is_oscillating(run.history[-_PATIENCE - 1 :])
