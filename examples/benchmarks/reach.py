"""Problems of the sizes that papers use: a plain solve(), saved and verified.

`python reach.py PATTERN` runs the cases whose group or name matches. Each runs in a new process,
so that its memory can be measured.
"""

import json
import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

from common import cases_folder, cpu_timed, peak_megabytes, print_table, reach_names

import privfair_cvx as pf


def program_of(case):
    """A case's source and program are Python source, so this runs code from the file of cases."""
    names = reach_names()
    source = pf.Source(eval(case["source"], names), axes=case["axes"])
    return pf.Program(source, **eval(f"dict({case['program']})", names))


def measure(case):
    import cvxpy  # noqa: F401 (so that its import is not timed)

    program = program_of(case)
    result, seconds = cpu_timed(program.solve, progress=False)
    peak, sign = peak_megabytes(), -1 if "minimize" in case["program"] else 1
    with tempfile.TemporaryDirectory() as folder:
        pf.save(path := Path(folder) / "proof.json", result)
        is_rigorous = case["group"] in ("rays", "clusters", "worst case")
        found, verifying = cpu_timed(pf.verify, path, rigorous=is_rigorous)
        size = path.stat().st_size / 1e6
    gap = f"{found.global_gap:.1e}" if found.ok else "rejected"
    lead = sign * (result.objective - case["best"])
    row = [case["name"], " × ".join(map(str, program.source.joint.shape)), result.status]
    row += [f"{lead:+.0e}", gap, f"{case['gap']:g}", f"{seconds:.1f}", f"{peak:.0f}"]
    return [*row, f"{size:.1f}", f"{verifying:.1f}" + " rigorously" * is_rigorous]


def main(pattern=""):
    cases = json.loads((cases_folder() / "reach.json").read_text())
    cases = [case for case in cases if re.search(pattern, f"{case['group']} {case['name']}")]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(measure, cases, chunksize=1)
    header = ["Problem", "Table", "Status", "Lead over the best known", "Verified gap", "Aim"]
    print_table([*header, "Solving s", "Peak MB", "File MB", "Verifying s"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:2])
