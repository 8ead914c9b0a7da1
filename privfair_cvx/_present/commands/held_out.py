"""`privfair frontier --utility`: fit the encoder at each setting, and audit it on held-out rows."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._present.commands.fit import encoder_settings
from privfair_cvx._present.commands.problem_options import LEVERS, check_paths
from privfair_cvx._present.commands.report_option import check_report, noting
from privfair_cvx._present.commands.table_options import training_table

if TYPE_CHECKING:
    from privfair_cvx._encoder.audit.frontier import HeldOutFrontier
    from privfair_cvx._encoder.tables.batches import Batches

SOME_FAILED = 1
_OWN_FLAGS = ("utility", "n_folds", "confidence", "min_group_size")
# The flags of the proved frontier that mean nothing here, by their names among the arguments.
_OTHER_FLAGS = {
    "maximize": "--maximize",
    "minimize": "--minimize",
    "critical_beta": "--critical-beta",
    "checkpoint": "--checkpoint",
    "n_jobs": "--jobs",
    "measure": "--measure",
    "curve": "--curve",
    "tolerance": "--tolerance",
    "max_points": "--max-points",
}


def add_held_out_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that turn `frontier` from the training table's optima to held-out figures."""
    group = parser.add_argument_group(
        "the encoder on held-out rows",
        "With any of these flags, each setting is fitted as by `privfair fit` and measured on rows "
        "that were left out. --report draws the result.",
    )
    group.add_argument(
        "--utility",
        metavar="NAME",
        help="information, accuracy, balanced_accuracy, or gains by action and class, such as "
        "'[[0, 0], [-5, 1]]'",
    )
    group.add_argument(
        "--folds", dest="n_folds", type=int, metavar="N", help="fits for each setting (default 3)"
    )
    group.add_argument("--confidence", type=float, metavar="P", help="make each fit a promise")
    group.add_argument(
        "--min-group-size", type=int, metavar="N", help="pool the groups of under N people as one"
    )


def is_held_out(arguments: argparse.Namespace) -> bool:
    """Whether the flags ask for the encoder's own frontier."""
    return any(getattr(arguments, name) is not None for name in _OWN_FLAGS)


def run_held_out(arguments: argparse.Namespace) -> int:
    """Cross-validate each setting, and print the table."""
    check_paths(inputs=[arguments.input], outputs=[arguments.output, arguments.report])
    check_report(arguments)
    for name, flag in _OTHER_FLAGS.items():
        if getattr(arguments, name):
            raise InputError(f"{flag} does not apply to a frontier on held-out rows. Leave it out.")
    if Path(arguments.input).suffix.lower() in (".toml", ".json"):
        raise InputError(f"Held-out rows need a table, and {arguments.input} states a problem.")
    if arguments.output and Path(arguments.output).suffix.lower() != ".csv":
        raise InputError(f"A frontier on held-out rows is saved as .csv, not {arguments.output}.")
    with noting() as notes:
        front = _frontier(arguments)

    from privfair_cvx._base.records.values import strict_json
    from privfair_cvx._base.storage import write_text

    frame = front.to_frame()
    if arguments.report is not None:
        from privfair_cvx._present.reports.held_out import held_out_page

        held_out_page(front, table=arguments.input, notes=notes).write(arguments.report)
    if arguments.output:
        write_text(arguments.output, frame.to_csv(index=False, lineterminator="\n"))
    figures = {name: getattr(front, name) for name in ("headline", "baseline", "n_folds")}
    figures["points"] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    print(json.dumps(strict_json(figures)) if arguments.json else front)
    return SOME_FAILED if frame["error"].notna().any() else 0


def _frontier(arguments: argparse.Namespace) -> HeldOutFrontier:
    settings = encoder_settings(arguments)
    swept = {name: settings.pop(name) for name in LEVERS if name in settings}
    for name, values in arguments.sweep or ():
        if name in swept:
            raise InputError(f"{name} is swept twice. List all its values at once.")
        swept[name] = values
    if not swept:
        raise InputError("There is nothing to sweep. Give a list: --max-total-variation 0.02,0.1.")
    batches, names = training_table(arguments.input, arguments)

    from privfair_cvx._encoder.audit.frontier import N_FOLDS, held_out_frontier
    from privfair_cvx._encoder.estimator import PrivFairEncoder, fit_batches

    def trial(changes: dict[str, Any], training: Batches, held_out: Batches) -> Any:
        model = fit_batches(PrivFairEncoder(**settings | changes), training, names).model
        return model, held_out

    n_folds = N_FOLDS if arguments.n_folds is None else arguments.n_folds
    parameters = PrivFairEncoder(**settings).get_params(deep=False)
    return held_out_frontier(trial, batches, parameters, swept, n_folds)
