"""Problems as papers state them: each is solved as written, saved, and verified both ways."""

import json
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
from common import cases_folder, cpu_timed, term_names

import privfair_cvx as pf


def cases():
    return json.loads((cases_folder() / "literature.json").read_text())


def program_of(case):
    """A case's program is Python source, so this runs code from the file of cases."""
    given = dict(case["source"])
    source = pf.Source(given.pop("table"), **given)
    names = term_names() | {"np": np, "cp": cp, "source": source}
    return pf.Program(source, **eval(f"dict({case['program']})", names))


def measure(case):
    """The result, its seconds, and what the plain and the rigorous check find."""
    result, seconds = cpu_timed(lambda: program_of(case).solve())
    with tempfile.TemporaryDirectory() as folder:
        pf.save(path := Path(folder) / "proof.json", result)
        return result, seconds, [pf.verify(path, rigorous=rigorous) for rigorous in (False, True)]


def main():
    groups = {}
    for case in cases():
        result, seconds, checks = measure(case)
        proved = result.status == "optimal" and all(check.optimal for check in checks)
        bound = checks[1].lower_bound if "minimize" in case["program"] else checks[1].upper_bound
        error = abs((result.objective if proved else bound) - case["optimum"])
        groups.setdefault(case["group"], []).append((proved, error, seconds))
        if not proved:
            print(f"{case['name']}: {result.status}, with a slack of {checks[1].slack:.2g}")
    print("\n| Group | Optimal, and verified both ways | Worst error | Median | Longest |")
    print("|---|---|---|---|---|")
    for name, rows in groups.items():
        proved, errors, seconds = np.array(rows).T
        print(
            f"| {name} | {int(proved.sum())} of {len(rows)} | {errors.max():.0e} "
            f"| {np.median(seconds):.2f} s | {seconds.max():.1f} s |"
        )
