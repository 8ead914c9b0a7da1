"""How far a proof on a fixed number of codes reaches in classes × codes, beside SCIP.

SCIP is a general solver for nonconvex programs, and needs `pip install pyscipopt`. Both solvers get
one core, the same seconds of CPU and the same absolute gap. PRIVFAIR_SECONDS sets the seconds.
"""

import importlib.util
import itertools
import os
import signal
import tempfile
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import Unavailable, cpu_timed, print_table

import privfair_cvx as pf

N_SYMBOLS, GAP = 12, 1e-6
SECONDS = float(os.environ.get("PRIVFAIR_SECONDS", 10))
# The weights on I(Z;U) and I(Y;U), and for each number of classes the numbers of codes.
CASES = {
    "With costs": ((0.5, 0.01), {2: (2, 6), 3: (2, 4), 4: (3, 6), 6: (2, 5), 8: (4,)}),
    "Without costs": ((0.0, 0.0), {2: (2, 4), 3: (3,), 4: (8,), 6: (2, 6), 8: (8,)}),
}
# SCIP's linear programs fail unless an entropy's argument stays above zero. If one of these floors
# is too low for it, it starts again with the next.
FLOORS = 1e-6, 1e-5, 1e-4
SCIP_SETTINGS = {"limits/time": SECONDS, "timing/clocktype": 1, "limits/absgap": GAP}


def source_of(n_classes):
    """A table whose symbols tell much about the class, so that the limit on codes binds."""
    rng = np.random.default_rng(100 + n_classes)
    return pf.Source(rng.exponential(size=(n_classes, 2, N_SYMBOLS)) ** 2)


def ours(problem):
    """The objective, the gap as the verifier finds it, and the seconds.

    `time_limit` counts on the wall clock, so a timer of CPU time presses Ctrl-C instead.
    """
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    result, seconds = cpu_timed(problem.solve, pf.Global(tolerance=GAP), progress=False)
    signal.setitimer(signal.ITIMER_PROF, 0)
    with tempfile.TemporaryDirectory() as folder:
        pf.save(Path(folder) / "proof.json", result)
        return result.objective, pf.verify(Path(folder) / "proof.json").global_gap, seconds


def in_scips_format(problem, start, floor):
    """The program as a CIP file, and each variable's value at the channel `start`.

    Only a file can use SCIP's own expression for the entropy −x log x, which it bounds far better
    than a product with a logarithm. I(K;U) is H(K) + H(U) − H(K,U), and I(Y;U) is H(U) − H(U|Y).
    """
    joint, alpha, beta = problem.source.joint, problem.alpha, problem.beta
    p_y, codes = joint.sum(axis=(0, 1)), range(problem.n_codes)
    tables = {"u": (p_y[None], 1 - alpha - beta), "s": (joint.sum(axis=1), -1.0)}
    tables |= {"z": (joint.sum(axis=0), alpha)} if alpha else {}
    variables, constraints, terms, constant = {}, [], [], 0.0
    for y, p in enumerate(p_y):
        variables |= {f"w{y}_{u}": (floor if beta else 0, 1, start[y, u]) for u in codes}
        constraints.append(("linear", " ".join(f"+1<w{y}_{u}>" for u in codes) + " == 1"))
        terms += [f"{beta * p:+}*entropy(<w{y}_{u}>)" for u in codes if beta]
    for name, (p_ky, weight) in tables.items():
        constant += weight * p_ky.sum(axis=1) @ np.log(p_ky.sum(axis=1))
        for (k, row), u in itertools.product(enumerate(p_ky), codes):
            variables[f"{name}{k}_{u}"] = floor, row.sum(), row @ start[:, u]
            total = " ".join(f"{p:+}<w{y}_{u}>" for y, p in enumerate(row))
            constraints.append(("linear", f"{total} -1<{name}{k}_{u}> == 0"))
            terms.append(f"{weight:+}*entropy(<{name}{k}_{u}>)")
    # Ordering the codes by their probabilities served SCIP better than by their first ratios.
    constraints += [("linear", f"+1<u0_{u}> -1<u0_{u + 1}> <= 0") for u in codes[:-1]]
    constraints.append(("nonlinear", f"{' '.join(terms)} -<score> >= {-constant}"))
    variables["score"] = 0, np.log(problem.n_codes), problem.evaluate(start).objective
    lines = ["STATISTICS", "  Problem name : few_codes", "OBJECTIVE", "  Sense : maximize"]
    lines += ["VARIABLES"] + [
        f"  [continuous] <{name}>: obj={int(name == 'score')}, original bounds=[{least},{most}]"
        for name, (least, most, _) in variables.items()
    ]
    lines.append("CONSTRAINTS")
    lines += [f"  [{kind}] <c{i}>: {text};" for i, (kind, text) in enumerate(constraints)]
    return "\n".join([*lines, "END\n"]), {name: value for name, (*_, value) in variables.items()}


def scip(problem, floor=FLOORS[0]):
    """The same of SCIP, whose gap is its own claim. Our best local solve is its first solution."""
    from pyscipopt import SCIP_PARAMSETTING, Model

    start = problem.solve("newton", restarts=10).channel
    start = floor + (1 - floor * start.shape[1]) * start if problem.beta else start
    start = start[:, np.argsort(problem.source.p_y @ start)]
    text, values = in_scips_format(problem, start, floor)
    model = Model()
    model.hideOutput()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "program.cip").write_text(text)
        model.readProblem(str(Path(folder) / "program.cip"))
    model.setParams(SCIP_SETTINGS)
    model.setHeuristics(SCIP_PARAMSETTING.OFF)  # With that solution in hand, they only take time.
    solution = model.createSol()
    for variable in model.getVars():
        model.setSolVal(solution, variable, values[variable.name])
    model.addSol(solution)
    try:
        _, seconds = cpu_timed(model.optimize)
    except Exception:  # PySCIPOpt raises no narrower class.
        if floor == FLOORS[-1]:
            raise
        return scip(problem, FLOORS[FLOORS.index(floor) + 1])
    return model.getPrimalbound(), model.getDualbound() - model.getPrimalbound(), seconds


def scip_apart(problem):
    """SCIP's objective and its end. It has a process of its own, since it sometimes aborts."""
    with ProcessPoolExecutor(1) as pool:
        try:
            objective, *end = pool.submit(scip, problem).result()
        except BrokenProcessPool:
            return "", "crashed"
    return f"{objective:.6f}", cell(*end)


def cell(gap, seconds):
    return f"{seconds:.1f} s" if gap <= GAP else f"gap {gap:.1e}"


def main():
    if importlib.util.find_spec("pyscipopt") is None:
        raise Unavailable("install pyscipopt")
    pf.Problem(source_of(2), beta=0.01, n_codes=2).solve()  # Imports are not timed.
    for title, ((alpha, beta), shapes) in CASES.items():
        rows = []
        for n_classes, counts in shapes.items():
            for n_codes in counts:
                problem = pf.Problem(source_of(n_classes), alpha=alpha, beta=beta, n_codes=n_codes)
                (objective, *our_end), (theirs, their_end) = ours(problem), scip_apart(problem)
                ends = cell(*our_end), their_end
                rows.append([n_classes, n_codes, f"{objective:.6f}", theirs, *ends])
        print(f"{title}, with {SECONDS:g} s of CPU for each solver:\n")
        print_table(["Classes", "Codes", "Our objective", "SCIP's", "Ours", "SCIP"], rows)


if __name__ == "__main__":
    main()
