"""The default solve() on the reference problems, beside an earlier release if one is given."""

import json

import numpy as np
from common import beside_baseline, cpu_timed, print_table, problem_of, reference_cases


def measure():
    """For each case: the shortfall, the global gap, the bound's margin, and the seconds."""
    cases = reference_cases()
    problem_of(cases[0]).solve()  # Loads the modules.
    runs = [(case["lower"], *cpu_timed(problem_of(case).solve)) for case in cases]
    return [
        [best - r.objective, r.certificate.global_gap, r.certificate.upper_bound - best, seconds]
        for best, r, seconds in runs
    ]


def main():
    reference_cases()
    rows = []
    for name, figures in beside_baseline(__file__, turns=12).items():
        shortfall, gap, margin, seconds = np.min(figures, axis=0).T
        worst = [f"{shortfall.max():.0e}", f"{gap.max():.1e}", bool(margin.min() >= 0)]
        rows.append([name, *worst, f"{np.median(seconds):.3f}", f"{seconds.sum():.2f}"])
    header = [
        "Code",
        "Worst shortfall",
        "Worst global gap",
        "Bound ≥ optimum",
        "Median s",
        "Total s",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    print(json.dumps(measure()))
