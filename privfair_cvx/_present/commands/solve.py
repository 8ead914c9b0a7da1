"""privfair solve: solve a problem declared in a file."""

from __future__ import annotations

import argparse
import json
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import PrivFairWarning
from privfair_cvx._present.commands.problem_options import (
    add_problem_arguments,
    add_program_arguments,
    check_paths,
    problem_settings,
    program_settings,
    with_solver,
)

if TYPE_CHECKING:
    from privfair_cvx._model.language.results import Result

HELP = "find the best channel for a problem that is declared in a TOML or JSON file"
INFEASIBLE = 1

_EXAMPLE = """\
A problem file gives a table of counts, and what to make of it. Here the device sees Y, and U is
the code that it sends:

  maximize = "I(S;U)"
  subject_to = ["I(Y;U) <= 0.5 * BIT"]

  [source]
  axes = ["S", "Y"]
  joint = [[9, 1], [1, 9]]

The exit code is 1 if no channel meets the constraints, and 2 if the input cannot be used."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EXAMPLE, argparse.RawDescriptionHelpFormatter
    parser.add_argument("problem", help="the problem file; a flag overrides what the file says")
    parser.add_argument("-o", "--output", metavar="FILE", help="save the result as JSON")
    parser.add_argument(
        "--certificate",
        metavar="FILE",
        help="save the result with a proof of its bound, which `privfair verify` rechecks",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON, in nats")
    parser.add_argument(
        "--unit",
        choices=["nats", "bits"],
        default="nats",
        help="the unit of information in the printed table (default nats)",
    )
    add_problem_arguments(parser)
    add_program_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_paths(inputs=[arguments.problem], outputs=[arguments.output, arguments.certificate])

    from privfair_cvx._base.records.values import strict_json
    from privfair_cvx._files.declared import ProgramText, read_problem
    from privfair_cvx._files.saving import save
    from privfair_cvx._present.commands.main import INTERRUPTED
    from privfair_cvx._solve.certifying import with_certificate

    flags = problem_settings(arguments) | program_settings(arguments)
    declared, options = read_problem(arguments.problem, flags)
    options = with_solver(options, arguments.solver)
    if isinstance(declared, ProgramText):
        declared.check_names()
    result = (declared() if isinstance(declared, ProgramText) else declared).solve(**options)
    try:
        if arguments.output:
            save(arguments.output, result)
        if arguments.certificate:
            result = with_certificate(result, options.get("method", "auto"))
            save(arguments.certificate, result)
    except KeyboardInterrupt:  # The channel is found, and is worth keeping without its proof.
        words = "Interrupted after the search. This is its channel: pass it as start to go on."
        if result.channel is not None:
            result = replace(result, status="interrupted", message=words)
        for path in filter(None, (arguments.output, arguments.certificate)):
            save(path, result)
    if arguments.certificate and result.certificate is None:
        note = f"{arguments.certificate} holds the channel, but no proof of a bound."
        warnings.warn(note, PrivFairWarning, stacklevel=1)

    if arguments.json:
        print(json.dumps(strict_json(_figures(result))))
    else:
        print(result.summary(unit=arguments.unit))
    return {"interrupted": INTERRUPTED, "infeasible": INFEASIBLE}.get(result.status, 0)


def _figures(result: Result) -> dict[str, Any]:
    """An infeasible program has no objective and no bounds."""
    feasible = result.channel is not None
    own = vars(result.problem.evaluate(result.channel)) if feasible else {"objective": None}
    names = ["values", "method", "status", "collapsed", "message", "prices", "fallbacks"]
    bounds = ["lower_bound", "upper_bound", "global_gap"]
    return (
        own
        | {name: getattr(result, name) for name in names}
        | {name: getattr(result.certificate, name, None) if feasible else None for name in bounds}
    )
