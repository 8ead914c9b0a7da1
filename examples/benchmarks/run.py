"""Print the tables that the manual quotes.

    python examples/benchmarks/run.py [NAME ...]

Each benchmark runs in its own process, with one BLAS thread.
"""

import importlib
import os
import subprocess
import sys

NAMES = ["programs", "shaken", "optima", "literature", "reach", "campaign", "few_codes", "curves"]
NAMES += ["formulas", "algorithm", "speed", "scale", "bottlenecks", "sweeps"]
NAMES += ["classes", "tables", "promise", "people", "local_privacy", "wide", "streaming", "devices"]


def run_one(name):
    from common import Unavailable

    print(f"## {name}\n", flush=True)
    sys.argv = [name]
    try:
        importlib.import_module(name).main()
    except Unavailable as reason:
        print(f"Skipped: {reason}.\n")


def main(names):
    if not set(names) <= set(NAMES):
        sys.exit(f"{__doc__}\nChoose from: {', '.join(NAMES)}.")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if len(names) == 1:
        return run_one(names[0])
    return max(subprocess.call([sys.executable, __file__, name]) for name in names or NAMES)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
