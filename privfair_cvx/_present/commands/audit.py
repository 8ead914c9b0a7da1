"""`privfair audit`: measure a model on held-out rows."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._present.commands.problem_options import check_paths
from privfair_cvx._present.commands.report_option import add_report_argument, check_report, noting
from privfair_cvx._present.commands.table_options import (
    add_reading_arguments,
    add_role_arguments,
    find_columns,
    labelled_batches,
    open_given,
    split,
)

if TYPE_CHECKING:
    from privfair_cvx._encoder.audit.results import Audit
    from privfair_cvx._encoder.release.model import Model
    from privfair_cvx._encoder.tables.reading import Table

REFUTED, UNCONFIRMED = 1, 3  # Exit codes. Bad input is 2.

HELP = "measure a model's accuracy, fairness and drift on rows that it was not fitted on"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("model", help="a model file from `privfair fit`")
    parser.add_argument("data", help="a table of new rows; it need not have labels or groups")
    add_report_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument(
        "--pos-label",
        metavar="VALUE",
        help="the favourable decision (default: rates are of the second of two classes, and the "
        "four-fifths ratio is the worse of the two)",
    )
    group = parser.add_argument_group("guarding a deployment")
    group.add_argument(
        "--check",
        action="store_true",
        help=f"exit with {REFUTED} if the rows refute a budget or pass --max-drift, and with "
        f"{UNCONFIRMED} if they cannot confirm a budget",
    )
    group.add_argument(
        "--max-drift",
        type=float,
        metavar="X",
        help="a limit on how far the codes' shares have moved since training, such as 0.1",
    )
    budgets = group.add_mutually_exclusive_group()
    budgets.add_argument(
        "--subject-to",
        action="append",
        metavar="TEXT",
        help="a budget to check in place of the model's, such as 'total_variation(Z) <= 0.05'; "
        "may be repeated",
    )
    budgets.add_argument(
        "--drift-only", action="store_true", help="check --max-drift, and none of the budgets"
    )
    group = add_role_arguments(parser, required=False)
    group.description = "The label and the sensitive columns default to those of the model."
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Stream the table through the audit, and print it."""
    check_paths(inputs=[arguments.model, arguments.data], outputs=[arguments.report])
    check_report(arguments)
    if arguments.drift_only and arguments.max_drift is None:
        raise InputError("--drift-only needs a limit to check, such as --max-drift 0.1.")

    from privfair_cvx._base.records.values import strict_json
    from privfair_cvx._files.model_file import load_model

    with noting() as notes:
        model = load_model(arguments.model)
        audit = _audit(model, arguments)
    if arguments.check and not audit.budgets:
        raise InputError(
            "This model has no budget for --check to test. Give one with --subject-to, or give "
            "--max-drift."
        )
    if arguments.report is not None:
        from privfair_cvx._present.reports.audit import audit_page

        audit_page(audit, model, table=arguments.data, notes=notes).write(arguments.report)
    print(json.dumps(strict_json(dataclasses.asdict(audit))) if arguments.json else audit)
    return _verdict(audit, arguments) if arguments.check else 0


def _audit(model: Model, arguments: argparse.Namespace) -> Audit:
    from privfair_cvx._encoder.audit.auditing import Request, audit_model

    expected = [*model.features, arguments.label or model.label]
    expected += split(arguments.sensitive) or model.sensitive
    table = open_given(arguments.data, arguments, expected, model.names)
    features = [table.find(column.name) for column in model.quantiser.columns]
    if arguments.label:
        label: str | None = table.find(arguments.label)
    else:
        label = next(iter(_models_columns(table, [model.label], "labels", "--label")), None)
    sensitive = find_columns(table, arguments.sensitive) or _models_columns(
        table, model.sensitive, "groups", "--sensitive"
    )
    if not (features or label or sensitive):
        raise InputError(f"The model reads no column, and {table.path} has no labels or groups.")
    request = Request(
        label=label or model.label,
        sensitive=tuple(sensitive),
        independent_rows=arguments.independent_rows,
        subject_to=[] if arguments.drift_only else arguments.subject_to,
        max_drift=arguments.max_drift,
        pos_label=arguments.pos_label,
    )
    batches = labelled_batches(table, features, label, sensitive, arguments)
    return audit_model(model, batches, request)


def _models_columns(table: Table, names: Sequence[str], role: str, flag: str) -> list[str]:
    """The table's columns that the model had in a role: all of them, or with a note none."""
    from privfair_cvx._encoder.tables.values import find_name

    found = {name: find_name(name, table.columns) for name in names}
    absent = [name for name, own in found.items() if own is None]
    if names and not absent:
        return [str(own) for own in found.values()]
    lacks = (
        f"{table.path.name} has no column {absent[0]!r}"
        if absent
        else "The model has no sensitive column"
    )
    if len(absent) < len(names):
        raise InputError(f"{lacks}. Name the columns to audit with {flag}.")
    message = f"{lacks}, so the figures that need {role} are left out. "
    warnings.warn(f"{message}To use another column, pass {flag}.", PrivFairWarning, stacklevel=2)
    return []


def _verdict(audit: Audit, arguments: argparse.Namespace) -> int:
    """Say which budgets fail the check, and return the exit code."""
    from privfair_cvx._encoder.audit import checks

    failed = [check for check in audit.budgets if check.verdict != checks.CONFIRMED]
    for check in failed:
        print(f"privfair: check failed: {check}", file=sys.stderr)
    verdicts = {check.verdict for check in failed}
    if checks.NOT_CHECKED in verdicts and arguments.max_drift is not None:
        print("privfair: note: To check the drift alone, add --drift-only.", file=sys.stderr)
    if checks.REFUTED in verdicts:
        return REFUTED
    return UNCONFIRMED if failed else 0
