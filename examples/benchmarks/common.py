"""What the benchmarks share."""

import itertools
import json
import os
import resource
import runpy
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import privfair_cvx as pf


class Unavailable(Exception):
    """A benchmark needs something that is not here."""


def timed(call, *arguments, **options):
    """The call's result, and its seconds on the wall clock."""
    began = time.perf_counter()
    result = call(*arguments, **options)
    return result, time.perf_counter() - began


def cpu_timed(call, *arguments, **options):
    """The call's result, and the seconds of CPU that this process spent on it."""
    began = time.process_time()
    result = call(*arguments, **options)
    return result, time.process_time() - began


def beside_baseline(script, jobs, turns=1):
    """For this release and for any baseline, what a script's `serve` answers, as [turn][job].

    PRIVFAIR_BASELINE is a checkout of an earlier release. Each release has a process of its own,
    and the two take turns at every job, so that a machine's changes of speed fall on both.
    """
    homes = {"This release": Path(pf.__file__).parents[1]}
    if os.environ.get("PRIVFAIR_BASELINE"):
        homes["Baseline"] = os.environ["PRIVFAIR_BASELINE"]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, script], env=os.environ | {"PYTHONPATH": str(home)}, **pipes
                )
            )
            for name, home in homes.items()
        }
        answers = {name: [[] for _ in range(turns)] for name in homes}
        for turn, job, name in itertools.product(range(turns), jobs, homes):
            print(json.dumps(job), file=workers[name].stdin, flush=True)
            answers[name][turn].append(json.loads(workers[name].stdout.readline()))
    return answers


def serve(measure):
    """Answer each job that `beside_baseline` sends."""
    for line in sys.stdin:
        print(json.dumps(measure(json.loads(line))), flush=True)


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def random_source(n_classes, n_groups, n_symbols, seed=0):
    """A table drawn uniformly from all tables of its shape."""
    shape = n_classes, n_groups, n_symbols
    return pf.Source(np.random.default_rng(seed).exponential(size=shape))


def cases_folder():
    if not os.environ.get("PRIVFAIR_CASES"):
        raise Unavailable("set PRIVFAIR_CASES to the folder of reference cases")
    return Path(os.environ["PRIVFAIR_CASES"])


def term_names():
    return {name: getattr(pf.terms, name) for name in pf.terms.__all__}


def reach_names():
    """The terms, and the functions that build the sources of reach.json."""
    return runpy.run_path(str(cases_folder() / "sources.py")) | term_names()


def reference_cases():
    """Each case with a known optimum, with its source in place of the source's name."""
    if not os.environ.get("PRIVFAIR_OPTIMA"):
        raise Unavailable("set PRIVFAIR_OPTIMA to the file of known optima")
    known = json.loads(Path(os.environ["PRIVFAIR_OPTIMA"]).read_text())
    return [
        case | {"name": case["source"], "source": pf.Source(known["sources"][case["source"]])}
        for case in known["cases"]
    ]


def problem_of(case, **settings):
    weights = {name: case[name] for name in ("privacy", "alpha", "beta")}
    return pf.Problem(case["source"], **weights, **settings)
