"""privfair demo: run Algorithm 1, swap the divergence, and verify a saved proof."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from privfair_cvx._model.language.results import Result
    from privfair_cvx._solve.problem import Problem

HELP = "see a small example: run Algorithm 1, swap KL for Hellinger, and verify a saved proof"

_INTRODUCTION = """\
A device sees data Y and sends a code U. The code should tell a label S, while it says little
about Y itself or about a protected attribute Z. The source here stands in for the example of
Jin and Lai (2022), and has 3 labels, 2 groups and 9 values of Y.

    maximize  utility - leakage / 7 - unfairness

The utility is I(S;U) and the unfairness is I(Z;U). The leakage is the dependence between Y and U,
as measured by an f-divergence of your choice."""
_FIGURES = ("objective", "utility", "leakage", "unfairness")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The demo takes no input."""


def run(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from privfair_cvx._base.rounding import outwards
    from privfair_cvx._files.saving import save
    from privfair_cvx._model.sources.examples import slides_source
    from privfair_cvx._solve.problem import Problem
    from privfair_cvx._verify.verify import verify

    print(_INTRODUCTION)
    _heading("1. Run their Algorithm 1, with the KL divergence. The leakage is then I(Y;U).")
    problem = Problem(slides_source(), n_codes=11, alpha=1, beta=1 / 7)
    local = _solved(problem, "admm")
    worst = outwards(max(block.gap for block in local.blocks), "upper", ".1e")
    print(
        f"It took {len(local.history) - 1} steps, each made of convex problems that CVXPY solves."
    )
    print(f"Those of the last step were solved to within {worst}. That alone does not make its")
    print("answer the best one, so the global method searches all channels and proves a bound.\n")
    _table({"Algorithm 1": local, "Global method": _solved(problem, "global")})

    _heading("2. Swap KL for the Hellinger divergence. One argument changes: privacy='hellinger'.")
    swapped = _solved(replace(problem, privacy="hellinger"), "global")
    _table({"Global method": swapped})

    _heading("3. Save that result's proof, and verify the file. The verifier uses no solver.")
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder) / "proof.json", swapped)
        found = verify(Path(folder) / "proof.json")
    print(found.statement, found.message, sep="\n\n")
    return 0 if found.ok else 1


def _solved(problem: Problem, method: str) -> Result:
    result = problem.solve(method)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


def _heading(text: str) -> None:
    print(f"\n{text}\n", flush=True)


def _table(results: dict[str, Result]) -> None:
    print(f"{'':<15}" + "".join(f"{name:>12}" for name in _FIGURES) + "  status")
    for title, result in results.items():
        figures = "".join(f"{getattr(result, name):>12.7f}" for name in _FIGURES)
        print(f"{title:<15}{figures}  {result.status}", flush=True)
