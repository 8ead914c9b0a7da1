"""The flags that state a problem and a method, shared by the commands that solve one."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.storage import PathLike, check_writable

# The weights and budgets. `frontier` takes a list for each.
LEVERS = {
    "alpha": "the weight on the unfairness: what the code says about the group",
    "beta": "the weight on the leakage: what the code says about the data itself",
    "max_leakage": "a limit on the leakage, in place of --beta",
    "max_unfairness": "a limit on the unfairness in nats, in place of --alpha",
    "max_total_variation": "a limit, from 0 to 1, on how far any decision made from the code can "
    "differ in its rate between two groups",
    "ldp_epsilon": "the epsilon of local differential privacy that each released code must meet",
}


def add_problem_arguments(parser: argparse.ArgumentParser, *, lever: Any = float) -> None:
    group = parser.add_argument_group("the problem, by weights and limits")
    for name, meaning in LEVERS.items():
        group.add_argument("--" + name.replace("_", "-"), type=lever, metavar="X", help=meaning)
    group.add_argument(
        "--privacy",
        metavar="NAME",
        help="the divergence that measures the leakage: kl (default), reverse_kl, js, hellinger, "
        "chi2, neyman, le_cam, tv, hockey_stick:GAMMA, power:ORDER, or a formula in t "
        "such as '(t - 1) * log(t)'",
    )
    group.add_argument(
        "--fairness",
        metavar="NAME",
        help="demographic_parity (default), or equalized_odds, which compares the groups only "
        "among those who share a label",
    )
    group.add_argument(
        "--codes", dest="n_codes", type=int, metavar="N", help="allow at most N different codes"
    )
    group.add_argument(
        "--method",
        metavar="NAME",
        help="auto (default), which proves its answer where that is quick; global, which always "
        "tries to; or a local method: newton, joint, admm (Algorithm 1) or gradient",
    )
    group.add_argument(
        "--solver",
        metavar="NAME",
        help="the conic solver for the blocks of the method admm or joint: CLARABEL (default), "
        "ECOS or SCS",
    )
    group.add_argument(
        "--seed", type=int, metavar="N", help="the seed of the random starts (default 0)"
    )


def problem_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, by the library's names."""
    names = [*LEVERS, "privacy", "fairness", "n_codes", "method", "seed"]
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def with_solver(options: dict[str, Any], solver: str | None) -> dict[str, Any]:
    """The same options, with the solver set in their method, which may have come from a file."""
    from privfair_cvx._solve.local.settings import METHODS

    if solver is None:
        return options
    method = options.get("method")
    if isinstance(method, str) and method in METHODS:
        method = METHODS[method]()
    if not hasattr(method, "solver"):
        raise InputError("--solver needs a method that takes one. Add --method admm or joint.")
    return options | {"method": replace(method, solver=solver)}  # type: ignore[type-var]


def add_program_arguments(parser: argparse.ArgumentParser) -> Any:
    """The flags that state a program in terms. Return their group."""
    group = parser.add_argument_group(
        "the problem as a formula, in place of the weights and limits"
    )
    group.add_argument(
        "--maximize",
        metavar="TEXT",
        help="a weighted sum of terms in which U is the code, such as 'I(S;U) - 0.1 * I(Y;U)'",
    )
    group.add_argument(
        "--minimize", metavar="TEXT", help="the same, to be made small, such as 'H(S|U)'"
    )
    group.add_argument(
        "--subject-to",
        action="append",
        metavar="TEXT",
        help="add a constraint, such as 'total_variation(Z) <= 0.03', or with a name, as in "
        "'rate: I(Y;U) <= 0.5 * BIT'; may be repeated",
    )
    return group


def program_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of `add_program_arguments` that were given."""
    names = ["maximize", "minimize", "subject_to"]
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def check_paths(*, inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = {Path(path).resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is not None:
            check_writable(path)
            if Path(path).resolve() in taken:
                raise InputError(
                    f"{path} is also an input or another output, and would be overwritten. "
                    "Choose another name."
                )
            taken.add(Path(path).resolve())
