"""privfair verify: recheck a saved proof."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys

HELP = "recheck a saved proof with no solver, and state the theorem that it proves"
REJECTED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The exit code is 0 if every claim in the file holds, even where it claims little, and 1 "
        "if a claim is rejected or cannot be checked."
    )
    parser.add_argument("proof", help="a file from --certificate, or a saved result or frontier")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-6,
        metavar="X",
        help="the widest gap between the bounds that counts as optimal (default 1e-6)",
    )
    parser.add_argument(
        "--rigorous",
        action="store_true",
        help="check in ball arithmetic, which trusts less and takes longer (needs python-flint)",
    )
    parser.add_argument(
        "--unit",
        choices=["nats", "bits"],
        default="nats",
        help="the unit of information in the theorem (default nats)",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print only the theorem, as LaTeX")
    form.add_argument(
        "--json", action="store_true", help="print the findings as JSON, with figures in nats"
    )


def run(arguments: argparse.Namespace) -> int:
    from privfair_cvx._base.records.values import strict_json
    from privfair_cvx._verify.verify import verify

    found = verify(arguments.proof, tolerance=arguments.tolerance, rigorous=arguments.rigorous)
    if found.ok:
        found.statement = found.summary(unit=arguments.unit)
    if arguments.json:
        print(json.dumps(strict_json(dataclasses.asdict(found))))
    elif not found.ok:
        print(found.message, file=sys.stderr if arguments.latex else sys.stdout)
    elif arguments.latex:
        print(found.to_latex(unit=arguments.unit))
    else:
        print(found.statement, end="\n\n")
        print("Checked:", ", ".join(found.passed))
        print(found._verdict(arguments.unit))
    return 0 if found.ok else REJECTED
