"""The report of `privfair frontier`."""

from __future__ import annotations

import math
from pathlib import Path

from privfair_cvx import plots
from privfair_cvx._base.rounding import outwards
from privfair_cvx._base.storage import PathLike
from privfair_cvx._model.divergences.built_in import as_divergence
from privfair_cvx._model.sources.chances import codes_in_use
from privfair_cvx._model.terms.algebra import label as short_name
from privfair_cvx._present.reports import wording
from privfair_cvx._present.reports.page import Page
from privfair_cvx._present.reports.wording import Odds, at_most, listed, percent, points
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.grid import describe, shown, varying
from privfair_cvx._solve.frontier.points import Frontier, Point, is_proved, with_channels
from privfair_cvx._solve.problem import Problem

_NEW_RECORDS = (
    "Anything about new records.",
    "The figures are of the data that the codes were designed for. Fit the setting that you "
    "choose, and audit it on other records.",
)


def write_report(
    path: PathLike,
    front: Frontier,
    *,
    origin: str,
    label: str | None,
    sensitive: list[str],
    critical_beta: float | None,
    measure: str | None = None,
) -> None:
    """Describe a sweep over the file `origin`. A declared problem has no names for its columns.

    `measure` is the term that the first picture runs along, if the user chose one.
    """
    if not isinstance(front.problem, Problem):
        return _write_for_programs(path, front, origin, measure)
    target = listed([label]) if label else "the label"
    groups = f"the groups of {listed(sensitive)}" if sensitive else "the groups"
    odds = {point: Odds.of(point.result) for point in front if point.result}
    page = Page(f"What privacy and fairness cost in predicting {target}")
    summary = f"Of {len(front):,} settings for {Path(origin).name}, {len(odds):,} were solved."
    if odds:
        accuracy, gap = [o.accuracy for o in odds.values()], [o.gap for o in odds.values()]
        first = next(iter(odds.values()))
        summary += (
            f" Their codes predict {target} correctly from {percent(min(accuracy))} to "
            f"{percent(max(accuracy))} of the time, against {percent(first.accuracy_before)} with "
            f"no code and {percent(first.accuracy_in_full)} with no protection. The gap between "
            f"{groups} runs from {points(min(gap), '')} to {at_most(max(gap))}, "
            f"against {points(first.gap_in_full, '')} with no protection."
        )
    page.paragraph(summary, "lead")
    _warn_of_missing(page, front)

    page.heading("What is released")
    page.paragraph(
        f"Each record is one of {len(front.problem.source.symbols):,} kinds. Under each setting, "
        "one code is drawn at random, with chances that depend on the kind, and is released in "
        f"place of the record. The code should tell {target}, and little about {groups} or the "
        "rest of the record."
    )
    if critical_beta is not None:
        past = outwards(critical_beta, "upper", ".4g")
        page.paragraph(f"Past beta = {past}, the best codes say nothing at all.")

    page.heading("What it costs")
    if odds:
        _figures(page, front, measure)
    page.paragraph(f"Each chance is that of the best guess from the code. {wording.GAP}")
    swept = varying([point.settings for point in front])
    guesses = [f"Guessing {what}" for what in ("the label", "the group", "the kind")]
    page.table(
        [*swept, "Codes", *guesses, "Gap between groups", "Verdict"],
        [
            [*(shown(point.settings[name]) for name in swept), *_row(point, odds.get(point))]
            for point in front
        ],
    )
    _proofs(page, front)

    page.heading("Technical details")
    start = dict(front[0].settings)
    privacy = start.pop("privacy", None) or as_divergence(front.problem.privacy).name
    problem = front.problem._at(start)
    settings = {name: getattr(problem, name) for name in wording.SETTINGS}
    settings["privacy"] = privacy
    wording.settings_table(page, settings | dict.fromkeys(swept, "swept"))
    page.write(path)


def _figures(page: Page, front: Frontier, measure: str | None) -> None:
    page.figure(
        plots.frontier,
        front,
        "Higher is more useful, and further left is more private. Utility is what the code says "
        "about the label, and leakage is what it says about the whole record. Learning how a fair "
        "coin fell is 0.69 nats. The lines between points only guide the eye.",
        x=measure or next(c.name for c in front._columns if "beta" in c.governed_by),
    )
    odds = front.problem.fairness == "equalized_odds"
    page.figure(
        plots.frontier,
        front,
        "The same settings, where further left is fairer. "
        + (
            "Unfairness is what the code says about the group, beyond what the true label says."
            if odds
            else "A total variation of 0.1 is a gap between groups of 10 percentage points."
        ),
        x="unfairness" if odds else "total_variation",
    )


def _row(point: Point, odds: Odds | None) -> list[object]:
    if point.result is None or odds is None:
        return [*[""] * 5, _verdict(point)]
    chances = map(percent, (odds.accuracy, odds.group, odds.symbol))
    return [len(codes_in_use(point.result.p_u)), *chances, points(odds.gap), _verdict(point)]


def _verdict(point: Point) -> str:
    if point.result is None:
        return f"no result: {point.error}"
    if point.channel is None:
        return "infeasible: no codes can meet the limits"
    verdict = "proved best" if is_proved(point) else "not proved best"
    if not is_proved(point) and point.global_gap is not None:
        better = "more" if point.result.problem.program._sign > 0 else "less"
        verdict += f": others may score {outwards(point.global_gap, 'upper', '.2g')} {better}"
    return f"says nothing; {verdict}" if point.result.collapsed else verdict


def _warn_of_missing(page: Page, front: Frontier) -> None:
    if isinstance(front, Curve) and front.interrupted:
        page.paragraph("The run was interrupted, so the band is wider than was asked.", "warning")
    if missing := sum(point.result is None for point in front):
        cause = "The sweep was interrupted" if front.interrupted else "Some settings failed"
        page.paragraph(f"{cause}, so {missing:,} have no result.", "warning")


def _proofs(page: Page, front: Frontier) -> None:
    proved = sum(map(is_proved, front))
    page.heading("What is proved")
    claims = [
        (
            "A limit on unequal treatment.",
            "On this data, no rule that sees only the code exceeds that setting's gap between "
            "groups.",
        )
    ]
    if proved:
        claims.append(
            (
                f"The best codes, for {proved:,} of {len(front):,} settings.",
                "No way to draw codes from the same kinds has a noticeably higher score: the "
                "utility, less the weighted penalties. To recheck it, save the sweep with "
                "-o frontier.json and run privfair verify on that file.",
            )
        )
    page.points(claims)

    page.heading("What is not proved")
    unproved = [_NEW_RECORDS]
    if proved < len(front):
        unproved.append(
            (f"The best codes, for {len(front) - proved:,} settings.", "Better ones may exist.")
        )
    if front.problem.ldp_epsilon is None and "ldp_epsilon" not in front._swept:
        unproved.append(wording.ON_AVERAGE_ONLY)
    page.points(unproved + wording.caveats(front.problem.fairness))


def _figure(value: float) -> str:
    """A term that this point's program lacks is left blank."""
    return "" if math.isnan(value) else f"{value:.5f}"


def _write_for_programs(path: PathLike, front: Frontier, origin: str, measure: str | None) -> None:
    """A program's terms are its author's own, so the page lists them and does not retell them."""
    solved = dict(with_channels(front))
    program = front[0].result.problem if front[0].result else front.problem
    page = Page(f"The trade-off in {Path(origin).name}")
    page.paragraph(
        f"Of {len(front):,} settings, {len(solved):,} have codes that meet every limit, and "
        f"{sum(map(is_proved, front)):,} of those are proved best.",
        "lead",
    )
    _warn_of_missing(page, front)

    page.heading("What is released")
    first = describe(front[0].settings, equals=" = ")
    page.paragraph(
        f"Each record is one of {len(program.source.symbols):,} kinds. One code is drawn at "
        "random, with chances that depend on the kind, and is released in place of the record. "
        f"At the first setting, {first}, the chances are chosen to:"
    )
    aim = ("Maximise", program.maximize) if program._sign > 0 else ("Minimise", program.minimize)
    limits = [("Keep", constraint) for constraint in program.subject_to]
    page.points((verb, short_name(item)) for verb, item in (aim, *limits))

    page.heading("What it costs")
    if isinstance(front, Curve):
        page.figure(plots.frontier, front, "The best possible score lies within the band.")
    if solved and (measure or not isinstance(front, Curve)):
        caption = "The lines between points only guide the eye."
        page.figure(plots.frontier, front, caption, x=measure)
    swept, columns = varying([point.settings for point in front]), front._columns
    rows = [
        [shown(point.settings[name]) for name in swept]
        + [_figure(c.read(solved[point])) if point in solved else "" for c in columns]
        + [_verdict(point)]
        for point in front
    ]
    page.table([*swept, *(column.title for column in columns), "Verdict"], rows)

    page.heading("What is proved")
    if isinstance(front, Curve):
        page.paragraph(f"{front._verdict} That holds between the settings in the table too.")
    page.paragraph(
        "Where a setting is proved best, no way to draw codes from the same kinds, within the "
        "limits, has a noticeably better score. Where it is infeasible, no way meets the limits. "
        "To recheck either, save the sweep with -o frontier.json and run privfair verify on it."
    )
    page.heading("What is not proved")
    unnamed = ("Anything that no term measures.", "Only the terms above are weighed or limited.")
    page.points([_NEW_RECORDS, unnamed])
    page.write(path)
