"""Seeded random programs on awkward sources: each is solved, challenged, saved and verified."""

import tempfile
from pathlib import Path

import numpy as np
from common import cpu_timed, print_table
from joblib import Parallel, delayed
from trials import draw, run_trial

# The search was developed on lower seeds, so it is judged on these.
SEEDS = range(30_000, 33_000)


def trial(seed):
    _, gains, limits = draw(seed)
    kinds = {term["term"] for _, term in gains} | {term["term"] for term, _, _ in limits}
    run = {"seed": seed, "hard": bool(kinds & {"ldp", "total_variation"}), "closed": False}
    try:
        with tempfile.TemporaryDirectory() as folder:
            (result, rival, faults), seconds = cpu_timed(run_trial, seed, Path(folder) / "p.json")
    except Exception as error:
        return run | {"faults": ["crash"], "seconds": 0.0, "near": False, "why": repr(error)}
    near = rival is not None and rival > result.certificate.upper_bound - 1e-5
    run |= {"faults": faults, "seconds": seconds, "near": near, "why": result.certificate.message}
    return run | {"closed": result.status in ("optimal", "infeasible")}


def main():
    runs, rows = Parallel(n_jobs=2)(map(delayed(trial), SEEDS)), []
    faults = ["false bound", "broken constraint", "honest proof rejected", "crash"]
    for name, hard in (
        ("With LDP or total variation", [True]),
        ("Others", [False]),
        ("All", [0, 1]),
    ):
        own = [run for run in runs if run["hard"] in hard]
        seconds = [run["seconds"] for run in own]
        rows.append(
            [
                name,
                f"{len(own):,}",
                f"{np.mean([run['closed'] for run in own]):.2%}",
                *(sum(fault in run["faults"] for run in own) for fault in faults),
                f"{np.median(seconds):.2f}",
                f"{max(seconds):.1f}",
            ]
        )
    print_table(
        ["Programs", "Trials", "Closed", *map(str.capitalize, faults), "Median s", "Longest s"],
        rows,
    )
    near = np.mean([run["near"] for run in runs])
    print(f"The challenger came within 1e-5 of the bound in {near:.0%}.\n")
    for run in runs:
        if run["faults"] or not run["closed"] or run["seconds"] > 15:
            print(
                f"- Seed {run['seed']}, {run['seconds']:.0f} s: {run['faults'] or ''} {run['why']}"
            )
