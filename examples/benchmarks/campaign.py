"""Seeded random programs on awkward sources: each is solved, challenged, saved and verified.

`python campaign.py FIRST COUNT LOG` runs other seeds, and adds each trial to LOG as a line of JSON
when it ends. Run again, it goes on from there. A fourth argument names the one kind of program to
draw.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import cpu_timed, print_table
from trials import FALSE_CLAIMS, run_trial
from twists import draw_trial

import privfair_cvx as pf

# The search was developed on lower seeds, so it is judged on these.
SEEDS = range(800_000, 802_000)
DECIDED = ("optimal", "infeasible", "unbounded")


def trial(seed, kind=None):
    name, drawn = draw_trial(seed, kind)
    run = {"seed": seed, "kind": name, "status": None, "faults": [], "seconds": 0.0}
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "proof.json"
            (result, rival, faults), seconds = cpu_timed(run_trial, seed, path, kind)
            slack = pf.verify(path).slack
    except Exception as error:
        is_refusal = isinstance(error, pf.SolverError | pf.InputError)
        return run | {"faults": ["refused" if is_refusal else "crash"], "why": repr(error)}
    near = rival is not None and rival > result.certificate.upper_bound / drawn.unit - 2e-5
    run |= {"status": result.status, "faults": faults, "seconds": seconds, "near": bool(near)}
    return run | {"slack": slack, "why": result.certificate.message}


def report(runs):
    rows = []
    for name in [*dict.fromkeys(run["kind"] for run in runs), "All"]:
        own = [run for run in runs if name in (run["kind"], "All")]
        seconds = [run["seconds"] for run in own]
        rows.append(
            [
                name,
                f"{len(own):,}",
                f"{np.mean([run['status'] in DECIDED for run in own]):.1%}",
                sum(any(fault in FALSE_CLAIMS for fault in run["faults"]) for run in own),
                *(
                    sum(fault in run["faults"] for run in own)
                    for fault in ("honest proof rejected", "refused", "crash")
                ),
                f"{np.median(seconds):.2f}",
                f"{max(seconds):.1f}",
            ]
        )
    faults = ["False claim", "Honest proof rejected", "Refused", "Crash"]
    print_table(["Programs", "Trials", "Decided", *faults, "Median s", "Longest s"], rows)
    closed = [run for run in runs if run["status"] == "optimal"]
    near, proved = np.mean([(run["near"], run["slack"] == 0) for run in closed], axis=0)
    print(f"Of the optimal answers, the challenger came within 2e-5 of {near:.0%},")
    print(f"and the verifier proved both bounds of {proved:.1%}.\n")
    for run in runs:
        if run["faults"] or run["status"] not in DECIDED or run["seconds"] > 15:
            print(
                f"- Seed {run['seed']}, {run['seconds']:.0f} s: {run['faults'] or ''} {run['why']}"
            )


def resume(seeds, log, kind=None):
    runs = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    for seed in sorted(set(seeds) - {run["seed"] for run in runs}):
        runs.append(trial(seed, kind))
        with log.open("a") as file:
            print(json.dumps(runs[-1]), file=file)
    return runs


def main():
    from joblib import Parallel, delayed

    report(Parallel(n_jobs=2)(map(delayed(trial), SEEDS)))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    report(resume(range(first, first + count), Path(sys.argv[3]), *sys.argv[4:5]))
