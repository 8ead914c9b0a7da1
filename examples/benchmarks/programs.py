"""The default solve() on the reference programs, beside an earlier release if one is given."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from common import beside_baseline, cases_folder, cpu_timed, peak_megabytes, print_table, serve

import privfair_cvx as pf

QUICK = 1.5  # A solve of fewer seconds is timed twice, since one such time varies by half.
RIGOROUS = "ten classes"  # The program whose proof is also verified rigorously.


@cache
def reference():
    return json.loads((cases_folder() / "programs.json").read_text())


def program_of(case, seed=None):
    """With a seed, each count of the source is multiplied by a random factor."""

    def term(described):
        arguments = {key: value for key, value in described.items() if key != "term"}
        return getattr(pf.terms, described["term"])(**arguments)

    source = reference()["sources"][case["source"]]
    table = np.array(source["table"], float)
    if seed is not None:
        table *= np.random.default_rng(seed).lognormal(sigma=0.3, size=table.shape)
    return pf.Program(
        pf.Source(table, axes=source["axes"]),
        maximize=sum(weight * term(described) for weight, described in case["maximize"]),
        subject_to=[
            term(described) <= limit if sense == "<=" else term(described) >= limit
            for described, sense, limit in case["subject_to"]
        ],
    )


def measure(case, seed=None):
    """Solve, save and verify one program."""
    result, seconds = cpu_timed(program_of(case, seed).solve)
    if seconds < QUICK:
        seconds = min(seconds, cpu_timed(program_of(case, seed).solve)[1])
    run = {"name": case["name"], "group": case["group"], "seconds": seconds}
    run |= {"cells": result.certificate.n_cells, "error": abs(result.objective - case["optimum"])}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "proof.json"
        pf.save(path, result)
        found, run["verifying"] = cpu_timed(pf.verify, path)
        run["proved"] = found.optimal if result.status == "optimal" else found.infeasible
        run["megabytes"] = path.stat().st_size / 1e6
        if case["name"] == RIGOROUS and seed is None:
            found, seconds = cpu_timed(pf.verify, path, rigorous=True)
            run["rigorously"] = f"{seconds:.1f}" if found.optimal else "not proved"
    return run | {"peak": peak_megabytes()}


def by_group(runs):
    groups = [*dict.fromkeys(run["group"] for run in runs), "all"]
    return {group: [run for run in runs if group in ("all", run["group"])] for group in groups}


def count_proved(runs):
    return f"{sum(run['proved'] for run in runs)} of {len(runs)}"


def main():
    answers = beside_baseline(__file__, reference()["cases"])
    releases = {name: by_group(turns[0]) for name, turns in answers.items()}
    own, rows = releases["This release"], []
    for group, runs in own.items():
        totals = [sum(run["seconds"] for run in each[group]) for each in releases.values()]
        rows.append([group, count_proved(runs), f"{max(run['error'] for run in runs):.0e}"])
        rows[-1] += [f"{np.median([run['seconds'] for run in runs]):.2f}"]
        rows[-1] += [f"{total:.1f}" for total in totals]
        rows[-1] += [f"{totals[0] / total:.0%}" for total in totals[1:]]
    compared = ["Baseline's total s", "Share of that"] if len(releases) > 1 else []
    print_table(["Group", "Proved", "Worst error", "Median s", "Total s", *compared], rows)

    rows = []
    for k, run in enumerate(own["classes"]):
        rows.append([run["name"], f"{run['cells']:,}", f"{run['megabytes']:.1f}"])
        rows[-1] += [f"{run['verifying']:.1f}", run.get("rigorously", "")]
        rows[-1] += [f"{each['classes'][k]['seconds']:.1f}" for each in releases.values()]
    header = ["Program", "Cells", "File MB", "Verifying s", "Rigorously s"]
    print_table([*header, *(f"{name} s" for name in releases)], rows)
    for name, groups in releases.items():
        runs = groups["all"]
        print(f"{name}: proved {count_proved(runs)}, and peaked at {runs[-1]['peak']:.0f} MB.")


if __name__ == "__main__":
    import cvxpy  # noqa: F401 (so that its import is not timed)

    serve(measure)
