"""Bottleneck curves beside the embo package and plain Blahut-Arimoto, each to the same objective.

A peer is given our objective as its goal, and is timed only on the run that first reaches it. So
it never pays for finding out when to stop. embo is under the GPL and is no dependency of ours:
`pip install embo` to run this.
"""

import time

import numpy as np
from common import Unavailable, cpu_timed, print_table, reach_names
from scipy.special import entr

import privfair_cvx as pf
from privfair_cvx.terms import entropy, information

BIT = np.log(2)
PRICES = np.linspace(0.05, 0.95, 20)  # On I(Y;U), for the colours.
SHORTFALLS = 1e-4, 1e-6  # How far under our objective a peer may stop.
MOST_STEPS, MOST_SECONDS = 3_000, 5  # For a peer at one point, after which it has not reached it.
DETERMINISTIC = [
    ("classifier(3, 40, 0)", 0.1),
    ("random_table((4, 30), 0)", 0.15),
    ("pam(4, 64, 0.2)", 0.2),
    ("classifier(5, 100, 1)", 0.2),
]


def blahut_arimoto(p_sy, beta):
    """Yield the objective after each step, from a code for each symbol."""
    p_y = p_sy.sum(axis=0)
    channel = 0.9 * np.eye(len(p_y)) + 0.1 * p_y
    while True:
        p_u = p_y @ channel
        logits = np.log(p_u) + (p_sy / p_y).T @ np.log(p_sy @ channel / p_u) / beta
        top = logits.max(axis=1, keepdims=True)
        channel = np.exp(np.maximum(logits - top, -200))  # Smaller numbers would slow it down.
        totals = channel.sum(axis=1, keepdims=True)
        channel /= totals
        yield beta * p_y @ (np.log(totals) + top)[:, 0] + entr(p_sy.sum(axis=1)).sum()


def plain_runs(p_sy, beta):
    """Yield each objective with the seconds that it took."""
    began = time.process_time()
    for objective in blahut_arimoto(p_sy, beta):
        yield objective, time.process_time() - began


def embo_point(p_sy, beta, *, deterministic=False, n_codes=None, rtol=1e-3):
    """One start. embo reports bits, and its beta is ln 2 over ours."""
    from embo import InformationBottleneck

    p_y = p_sy.sum(axis=0)
    source = p_y, p_sy.sum(axis=1), p_sy / p_y
    leakage, utility, code_entropy, _ = InformationBottleneck.beta_iter(
        0 if deterministic else 1, BIT / beta, *source, n_codes or len(p_y), 1, MOST_STEPS, rtol
    )
    return BIT * (utility - beta * (code_entropy if deterministic else leakage))


def embo_deterministic(p_sy, beta, widths):
    """The best of one start on each number of codes."""
    return max(embo_point(p_sy, beta, deterministic=True, n_codes=width) for width in widths)


def embo_runs(p_sy, beta):
    """One start, at ever finer tolerances."""
    for digits in range(3, 13):
        yield cpu_timed(embo_point, p_sy, beta, rtol=10.0**-digits)


def race(runs, goal):
    """For each shortfall, the seconds to reach it or to give up, and whether it was reached."""
    ends = {}
    for objective, seconds in runs:
        for shortfall in SHORTFALLS:
            if objective >= goal - shortfall:
                ends.setdefault(shortfall, (seconds, True))
        if len(ends) == len(SHORTFALLS) or seconds > MOST_SECONDS:
            break
    return [ends.get(shortfall, (seconds, False)) for shortfall in SHORTFALLS]


def bottleneck(source, beta, cost):
    return pf.Program(source, maximize=information("S") - beta * cost)


def colours():
    p_sy = reach_names()["colours"](64)
    source = pf.Source(p_sy, axes=["S", "Y"])
    front, ours = cpu_timed(
        pf.frontier,
        lambda beta: bottleneck(source, beta, information("Y")),
        beta=PRICES,
        certify=False,
        progress=False,
    )
    print(f"Our curve of {len(PRICES)} points takes {ours:.1f} s.\n")
    points, rows = list(zip(PRICES, front.to_frame().objective, strict=True)), []
    for name, runs in [("Blahut-Arimoto", plain_runs), ("embo", embo_runs)]:
        totals = np.sum([race(runs(p_sy, beta), goal) for beta, goal in points], axis=0)
        for shortfall, (seconds, reached) in zip(SHORTFALLS, totals, strict=True):
            rows.append(
                [
                    name,
                    f"{shortfall:g}",
                    f"{reached:.0f}",
                    f"{seconds:.1f}",
                    f"{seconds / ours:.1f}",
                ]
            )
    print_table(["Peer", "Within", "Points reached", "Seconds", "Times ours"], rows)


def deterministic():
    rows = []
    for call, beta in DETERMINISTIC:
        p_sy = eval(call, reach_names())
        program = bottleneck(pf.Source(p_sy, axes=["S", "Y"]), beta, entropy("U"))
        result, seconds = cpu_timed(program.solve, progress=False)
        rows.append([call, beta, f"{result.objective:.6f}", result.status, f"{seconds:.2f}"])
        for widths in ([None] * 3, [*range(2, 22)] * 50):  # The first is embo's default.
            objective, seconds = cpu_timed(embo_deterministic, p_sy, beta, widths)
            rows[-1] += [f"{objective:.6f}", f"{seconds:.2f}"]
    print_table(["Source", "β", "Ours", "Status", "s", "embo", "s", "1,000 starts", "s"], rows)


def main():
    try:
        import embo  # noqa: F401
    except ImportError:
        raise Unavailable("pip install embo") from None
    import cvxpy  # noqa: F401 (so that its import is not timed)

    np.random.seed(0)  # noqa: NPY002 (embo draws from NumPy's global state)
    embo_point(np.array([[0.4, 0.1], [0.1, 0.4]]), 0.1)  # This compiles embo's loops.
    deterministic()
    colours()
