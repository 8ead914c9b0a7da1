"""The default solve() on the reference cases, and on random sources of other shapes."""

import cvxpy as cp
import numpy as np
from common import print_table, problem_of, random_source, reference_cases, timed

import privfair_cvx as pf


def references():
    cases = reference_cases()
    problem_of(cases[0]).solve()  # Loads the modules.
    runs = [(case, *timed(problem_of(case).solve)) for case in cases]
    rows = []
    for name in [*dict.fromkeys(case["name"] for case in cases), "all"]:
        own = [run for run in runs if name in ("all", run[0]["name"])]
        seconds = [s for _, _, s in own]
        rows.append(
            [
                name,
                len(own),
                f"{max(case['lower'] - r.objective for case, r, _ in own):.0e}",
                f"{max(r.certificate.global_gap for _, r, _ in own):.1e}",
                all(r.certificate.upper_bound >= case["lower"] for case, r, _ in own),
                f"{np.median(seconds):.2f}",
                f"{max(seconds):.2f}",
            ]
        )
    header = ["Source", "Cases", "Worst shortfall", "Worst global gap", "Bound ≥ optimum"]
    print_table([*header, "Median s", "Longest s"], rows)


def others():
    own = pf.FDivergence(lambda t: cp.power(t, 3) - 1)
    rows = []
    for shape, privacy, tolerance in [
        ((2, 3, 100), "kl", 1e-6),
        ((3, 2, 30), "js", 1e-6),
        ((3, 3, 30), "kl", 1e-6),
        ((4, 2, 20), "kl", 1e-4),
        ((4, 2, 20), "kl", 1e-6),
        ((5, 2, 20), "kl", 1e-6),
        ((2, 2, 20), "tv", 1e-6),
        ((2, 2, 20), own, 1e-6),
    ]:
        problems = [
            pf.Problem(random_source(*shape, seed), alpha=1, beta=0.03, privacy=privacy)
            for seed in range(5)
        ]
        runs = [timed(problem.solve, pf.Global(tolerance=tolerance)) for problem in problems]
        rows.append(
            [
                " × ".join(map(str, shape)),
                "own, t³ − 1" if privacy is own else privacy,
                f"{tolerance:.0e}",
                f"{sum(r.status == 'optimal' for r, _ in runs)} of 5",
                f"{max(r.certificate.global_gap for r, _ in runs):.1e}",
                f"{max(r.certificate.n_cells for r, _ in runs):,}",
                f"{np.median([s for _, s in runs]):.2f}",
            ]
        )
    header = ["Classes × groups × symbols", "f", "Tolerance", "Closed", "Worst global gap"]
    print_table([*header, "Most cells", "Median s"], rows)


def main():
    others()
    references()
