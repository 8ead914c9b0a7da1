"""privfair frontier: sweep some settings, or trace a whole curve, on a file or a table."""

from __future__ import annotations

import argparse
import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._present.commands.curve_options import (
    add_curve_arguments,
    curve_settings,
    trace_curve,
)
from privfair_cvx._present.commands.held_out import (
    add_held_out_arguments,
    is_held_out,
    run_held_out,
)
from privfair_cvx._present.commands.problem_options import (
    LEVERS,
    add_problem_arguments,
    add_program_arguments,
    check_paths,
    problem_settings,
    program_settings,
    with_solver,
)
from privfair_cvx._present.commands.report_option import add_report_argument, check_report
from privfair_cvx._present.commands.table_options import (
    add_table_arguments,
    source_from_table,
    split,
)

if TYPE_CHECKING:
    from privfair_cvx._solve.frontier.points import Frontier

HELP = "see the trade-off: solve for lists of weights or budgets, such as --beta 0.01,0.1"
SOME_FAILED = 1
# The flags that only a sweep has, by the names of their arguments.
_OF_A_SWEEP = {
    "sweep": "--sweep",
    "n_jobs": "--jobs",
    "checkpoint": "--checkpoint",
    "critical_beta": "--critical-beta",
    "method": "--method",
    "solver": "--solver",
    "seed": "--seed",
}


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list like 0.01,0.1") from None


def _texts(text: str) -> list[str]:
    """A list whose items may hold commas within brackets, as max(t - 1, 0) does."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items]


def _named_list(text: str) -> tuple[str, list[Any]]:
    """Numbers if every item is one, and otherwise texts."""
    name, equals, values = text.partition("=")
    if not equals or not name.strip().isidentifier() or not all(_texts(values)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a list, like limit=0.5,1,2")
    try:
        return name.strip(), _numbers(values)
    except argparse.ArgumentTypeError:
        return name.strip(), _texts(values)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a problem in TOML or JSON, or a table with --label")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="save the figures (.csv) or everything (.json)"
    )
    add_report_argument(parser)
    parser.add_argument(
        "--measure",
        metavar="TEXT",
        help="measure every channel by this term too, such as 'I(Y;U)', and plot along it: one "
        "scale for a sweep of divergences, such as --privacy kl,js,tv",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--critical-beta", action="store_true", help="find the beta past which nothing is released"
    )
    parser.add_argument(
        "--no-certify", dest="certify", action="store_false", help="skip the global bounds"
    )
    parser.add_argument("--jobs", dest="n_jobs", type=int, metavar="N", help="parallel workers")
    parser.add_argument("--checkpoint", metavar="FILE", help="keep progress here, and resume")
    add_problem_arguments(parser, lever=_numbers)
    add_program_arguments(parser).add_argument(
        "--sweep",
        action="append",
        type=_named_list,
        metavar="NAME=LIST",
        help="values of a name in the text, such as limit=0.5,1,2 or f=kl,tv; may be repeated",
    )
    add_curve_arguments(parser, _named_list)
    add_table_arguments(parser, required=False)
    add_held_out_arguments(parser)


def _swept(arguments: argparse.Namespace, levers: dict[str, Any], declared: Any) -> dict[str, Any]:
    """The table `sweep` of a problem file, under the flags."""
    if not isinstance(declared, dict):
        raise InputError("sweep must be a table, such as sweep = {beta = [0.01, 0.1]}.")
    swept = dict(levers)
    for name, values in arguments.sweep or ():
        if name in swept:
            raise InputError(f"{name} is swept twice. List all its values at once.")
        swept[name] = values
    if not (swept or declared):
        raise InputError(
            "There is nothing to sweep. Give a list, such as --beta 0.01,0.03,0.1, or for a "
            "program --sweep limit=0.5,1,2. For a whole curve, give --curve limit=0,2."
        )
    return declared | swept


def _solve(arguments: argparse.Namespace) -> Frontier:
    from privfair_cvx._files.declared import ProgramText, declare, read_problem, refuse_preset_keys

    given = problem_settings(arguments) | program_settings(arguments)
    levers = {name: given.pop(name) for name in LEVERS if name in given}
    if len(divergences := _texts(given.get("privacy", ""))) > 1:
        del given["privacy"]
        levers["privacy"] = divergences
    if Path(arguments.input).suffix.lower() in (".toml", ".json"):
        declared, options = read_problem(arguments.input, given, also=("sweep", "curve"))
        options.pop("start", None)  # Each point starts from its neighbour.
    else:
        if arguments.curve is None:
            _swept(arguments, levers, {})  # A large table is not read in vain.
        source = source_from_table(arguments.input, arguments)
        declared, options = declare({"source": source}, given)
    if isinstance(declared, ProgramText):
        refuse_preset_keys(levers)
        source = declared.shared["source"]
    else:
        source = declared.source
    if arguments.measure is not None:
        _check_measure(arguments.measure, source)

    sweep, curve = options.pop("sweep", {}), options.pop("curve", {})
    lists = [f"a list of {name}" for name, values in levers.items() if len(values) > 1]
    if arguments.curve is None and (arguments.sweep or lists):
        curve = {}
    elif arguments.curve is None and sweep and curve:
        raise InputError(f"{arguments.input} has both a sweep and a curve. Keep one of them.")
    if not (settings := curve_settings(arguments, curve)):
        return _sweep(arguments, declared, options, _swept(arguments, levers, sweep))
    flags = [f for name, f in _OF_A_SWEEP.items() if getattr(arguments, name) not in (None, False)]
    if unwanted := lists + flags + ([] if arguments.certify else ["--no-certify"]):
        raise InputError(f"A whole curve chooses its own points: leave out {unwanted[0]}.")
    if levers and not isinstance(declared, ProgramText):
        declared = declared._at({name: values[0] for name, values in levers.items()})
    return trace_curve(declared, settings)


def _check_measure(text: str, source: Any) -> None:
    """Refuse a term that does not fit the source before the sweep, and not after it."""
    from privfair_cvx._model.language.statement import measure_of, on_source
    from privfair_cvx._model.language.text import read_objective

    for term, _ in on_source(read_objective(text), source)._sum().parts:
        measure_of(term, source, term._fixed_codes())


def _sweep(
    arguments: argparse.Namespace, declared: Any, options: dict[str, Any], swept: dict[str, Any]
) -> Frontier:
    from privfair_cvx._files.declared import ProgramText
    from privfair_cvx._files.sweeps import frontier
    from privfair_cvx._solve.frontier.grid import values_of

    for name in swept.keys() & {*inspect.signature(frontier).parameters} - {*LEVERS, "values"}:
        raise InputError(f"{name} is an option of the sweep itself. Give the number another name.")
    if isinstance(declared, ProgramText):
        declared.check_names(swept)
        if arguments.critical_beta:
            raise InputError("--critical-beta needs the weight beta, which a program lacks.")
    elif arguments.critical_beta and len(values_of(swept.get("privacy", ()))) > 1:
        raise InputError("--critical-beta depends on the divergence. Give --privacy only one.")
    options = with_solver(options, arguments.solver)
    options |= {name: getattr(arguments, name) for name in ("certify", "n_jobs", "checkpoint")}
    return frontier(declared, **options, **swept)


def _table(front: Frontier, measure: str | None) -> Any:
    frame = front.to_frame()
    if measure is not None:
        values = [
            p.result.value(measure) if p.result and p.channel is not None else None for p in front
        ]
        frame = frame.drop(columns=measure, errors="ignore")
        frame.insert(frame.columns.get_loc("global_gap"), measure, values)
        frame = frame.astype({measure: float})
    return frame


def run(arguments: argparse.Namespace) -> int:
    if is_held_out(arguments):
        return run_held_out(arguments)
    outputs = [arguments.output, arguments.checkpoint, arguments.report]
    check_paths(inputs=[arguments.input], outputs=outputs)
    check_report(arguments)
    suffix = Path(arguments.output).suffix.lower() if arguments.output else None
    if suffix not in (None, ".csv", ".json"):
        raise InputError(f"Cannot tell the format of {arguments.output}: end it in .csv or .json.")
    front = _solve(arguments)

    from privfair_cvx._base.records.values import strict_json
    from privfair_cvx._base.rounding import outwards
    from privfair_cvx._encoder.tables.writing import write_table
    from privfair_cvx._files.saving import save
    from privfair_cvx._present.commands.main import INTERRUPTED
    from privfair_cvx._solve.frontier.curve import Curve
    from privfair_cvx._solve.frontier.points import for_display

    frame = _table(front, arguments.measure)
    if suffix == ".json":
        save(arguments.output, front)
    elif suffix == ".csv":
        write_table(arguments.output, list(frame), [[frame[name] for name in frame]])

    critical = front.critical_beta() if arguments.critical_beta and not front.interrupted else None
    if arguments.report is not None:
        from privfair_cvx._present.reports.frontier import write_report

        names = {"label": arguments.label, "sensitive": split(arguments.sensitive)}
        names["measure"] = arguments.measure
        write_report(
            arguments.report, front, origin=arguments.input, critical_beta=critical, **names
        )
    if arguments.json:
        points = frame.astype(object).where(frame.notna(), None).to_dict("records")
        whole = {"curve_gap": front.gap} if isinstance(front, Curve) else {}
        print(json.dumps(strict_json({"points": points, "critical_beta": critical} | whole)))
    else:
        table = for_display(frame).drop(columns="error")
        print(table.to_string(index=False, float_format="{:.6g}".format))
        if isinstance(front, Curve):
            print(f"\n{front._verdict}")
        if critical is not None:
            print(f"\nNothing is released past beta = {outwards(critical, 'upper', '.4g')}.")
    if front.interrupted:
        return INTERRUPTED
    return SOME_FAILED if any(point.error for point in front) else 0
