"""What the benchmarks share."""

import json
import os
import resource
import subprocess
import sys
import time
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


def beside_baseline(script, turns):
    """What a script prints as JSON, as [run, ...], for this release and for any baseline.

    PRIVFAIR_BASELINE is a checkout of an earlier release. The two take turns.
    """
    homes = {"This release": Path(pf.__file__).parents[1]}
    if os.environ.get("PRIVFAIR_BASELINE"):
        homes["Baseline"] = os.environ["PRIVFAIR_BASELINE"]
    runs = {name: [] for name in homes}
    for _ in range(turns):
        for name, home in homes.items():
            environment = os.environ | {"PYTHONPATH": str(home)}
            printed = subprocess.check_output([sys.executable, script], env=environment)
            runs[name].append(json.loads(printed))
    return runs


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
