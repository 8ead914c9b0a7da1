"""`privfair fit`: learn a model from a table."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.interrupts import heeding_interrupts
from privfair_cvx._present.commands.problem_options import (
    add_problem_arguments,
    check_paths,
    problem_settings,
    with_solver,
)
from privfair_cvx._present.commands.report_option import add_report_argument, check_report, noting
from privfair_cvx._present.commands.table_options import (
    add_table_arguments,
    quantising_flags,
    split,
    training_table,
)

if TYPE_CHECKING:
    from privfair_cvx._encoder.estimator import PrivFairEncoder
    from privfair_cvx._encoder.train.training import Fit

HELP = "learn private and fair codes from a CSV, Excel or Parquet table"

_MOST_NAMED = 100  # Of the features. --json names them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("data", help="the training table")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the model file")
    parser.add_argument(
        "--certificate", metavar="FILE", help="also write the proof, which holds training counts"
    )
    add_report_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_table_arguments(parser)
    add_problem_arguments(parser)
    group = parser.add_argument_group("decisions and promises")
    group.add_argument(
        "--utility",
        metavar="NAME",
        help="information (default), accuracy, balanced_accuracy, or gains by action and class, "
        "such as '[[0, 0], [-5, 1]]'",
    )
    group.add_argument(
        "--subject-to",
        action="append",
        metavar="TEXT",
        help="a further constraint on S, Z and Y, such as 'total_variation(Z, given=S) <= 0.05'",
    )
    group.add_argument(
        "--confidence",
        type=float,
        metavar="P",
        help="make each budget on total variation hold in the population, with this probability",
    )
    group.add_argument(
        "--min-group-size", type=int, metavar="N", help="pool the groups of under N people as one"
    )
    parser.epilog = (
        "A term with no weight and no budget gets --alpha 20 or, if the utility is information, "
        "--beta 0.005."
    )


def run(arguments: argparse.Namespace) -> int:
    """Fit, save, and print what was found."""
    outputs = [arguments.output, arguments.certificate, arguments.report]
    check_paths(inputs=[arguments.data], outputs=outputs)
    check_report(arguments)
    with heeding_interrupts(), noting() as notes:
        from privfair_cvx._base.records.values import strict_json
        from privfair_cvx._encoder.estimator import PrivFairEncoder, fit_batches
        from privfair_cvx._encoder.train.goals import wants_groups
        from privfair_cvx._files.saving import save

        encoder = PrivFairEncoder(**encoder_settings(arguments))
        needs_groups = wants_groups(encoder.get_params())
        batches, names = training_table(arguments.data, arguments, needs_groups=needs_groups)
        fit = fit_batches(encoder, batches, names)
        wants_proof = arguments.certificate or arguments.report or fit.model.is_weakened
        certificate = encoder.certificate_ if wants_proof else fit.result.certificate
        figures = _figures(encoder, fit, None if certificate is None else certificate.global_gap)
        if arguments.report is not None:
            from privfair_cvx._present.reports.fit import fit_page

            page = fit_page(encoder, fit, batches, table=arguments.data, notes=notes)

    # Nothing is written until all is computed, so that an interrupt leaves the old files.
    if arguments.report is not None:
        page.write(arguments.report)
    if arguments.certificate and fit.model.is_weakened:
        save(arguments.certificate, certificate)
    elif arguments.certificate:
        save(arguments.certificate, fit.result, certificate=certificate)
    save(arguments.output, encoder)
    print(json.dumps(strict_json(figures)) if arguments.json else _summary(fit, figures))
    return 0


def encoder_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, as the encoder's parameters."""
    settings = with_solver(problem_settings(arguments), arguments.solver) | quantising_flags(
        arguments
    )
    if "seed" in settings:
        settings["random_state"] = settings.pop("seed")
    if arguments.categorical:
        settings["categorical"] = split(arguments.categorical)
    for name in ("utility", "subject_to", "confidence", "min_group_size", "independent_rows"):
        if getattr(arguments, name) is not None:
            settings[name] = getattr(arguments, name)
    if settings.get("utility", "").lstrip().startswith("["):
        try:
            settings["utility"] = json.loads(settings["utility"])
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"--utility is not a matrix such as '[[0, 0], [-5, 1]]': {error}."
            ) from error
    return settings


def _figures(encoder: PrivFairEncoder, fit: Fit, gap: float | None) -> dict[str, Any]:
    from privfair_cvx._encoder.promise.budgets import budgets_of
    from privfair_cvx._solve.problem import Problem

    model, result, weakened = fit.model, fit.result, fit.model.is_weakened
    channel = model.channel if weakened else result.channel
    problem = Problem(fit.table.source, privacy=encoder.privacy, fairness=encoder.fairness)
    terms = problem.evaluate(channel)
    # A promise solves a program of its own, with tighter limits and at times one more.
    budgets = budgets_of(model.parameters, model.sensitive)
    written = (
        {budget._name or str(budget) for budget in budgets} if model.promise else result.prices
    )
    return {
        "objective": result.problem.evaluate(channel).objective if weakened else result.objective,
        "utility": terms.utility,
        "leakage": terms.leakage,
        "unfairness": terms.unfairness,
        "status": "weakened" if weakened else result.status,
        "collapsed": bool(result.collapsed),
        "global_gap": gap,
        "prices": {name: price for name, price in result.prices.items() if name in written},
        "promise": model.promise and dataclasses.asdict(model.promise),
        "fingerprint": model.fingerprint,
        "disclosure": fit.disclosure and dataclasses.asdict(fit.disclosure),
        "n_rows": fit.n_rows,
        "n_symbols": len(model.channel),
        "n_codes": len(model.code_shares),
        "quantiser": model.quantiser.kind,
        "features": [column.name for column in model.quantiser.columns],
        "classes": list(model.classes),
        "groups": list(model.groups),
    }


def _summary(fit: Fit, figures: dict[str, Any]) -> str:
    from privfair_cvx._base.rounding import outwards
    from privfair_cvx._model.sources.chances import codes_in_use

    model, promise, gap = fit.model, fit.model.promise, figures["global_gap"]
    has_gap = gap is not None and math.isfinite(gap)
    gap = f", global gap {outwards(gap, 'upper', '.1e')}" if has_gap else ""
    features, groups = (
        figures["features"],
        f", {len(model.groups)} groups" if model.sensitive else "",
    )
    more = f", and {len(features) - _MOST_NAMED:,} more" if len(features) > _MOST_NAMED else ""
    terms = ["objective", "utility", "leakage", *(["unfairness"] if model.sensitive else [])]
    lines = [
        f"Fitted {figures['n_rows']:,} rows: {len(features)} features, {figures['n_symbols']:,} "
        f"symbols ({figures['quantiser']}), {len(model.classes)} classes{groups}.",
        f"Features: {', '.join(features[:_MOST_NAMED]) or 'none'}{more}.",
        f"Status: {figures['status']}{gap}.",
        *(f"  {name:<11}{figures[name]:.6f}" for name in terms),
        *(f"  price of {name}: {price:.4g}" for name, price in figures["prices"].items()),
    ]
    if promise is not None:
        lines.append(f"Promise: {promise}")
    meaning = "mean" if model.amounts else "decision on" if model.decisions else "most likely"
    lines += [
        f"Fingerprint: {model.fingerprint}",
        "",
        f"code   share  {meaning} {model.label}",
    ]
    for code in codes_in_use(model.code_shares):
        best = model.decoder[code]
        decoded = f"{model.classes[best]} ({model.class_given_code[code, best]:.1%})"
        if model.amounts is not None:
            decoded = f"{model.amounts.means[code]:.6g}"
        lines.append(f"{code:>4}  {model.code_shares[code]:>6.1%}  {decoded}")
    if model.amounts is None:
        p_us = model.code_shares[:, None] * model.class_given_code
        right = sum(p_us[code, best] for code, best in enumerate(model.decoder))
        lines.append(f"Accuracy: {right:.1%}, against {p_us.sum(axis=0).max():.1%} with no code.")
    if fit.disclosure is not None:
        lines.append(str(fit.disclosure))
    basis = "of the training rows" + ("" if promise is None else " that were not set aside")
    if model.quantiser.kind == "scores":
        basis = "cross-fitted estimates"
    lines += ["", f"These figures are {basis}, for one code of each person."]
    lines.append("Check other people with `privfair audit`.")
    return "\n".join(lines)
