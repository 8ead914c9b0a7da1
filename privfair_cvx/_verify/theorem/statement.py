"""The theorem: the source, the program, the codes allowed, both bounds, and what is trusted."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from privfair_cvx._base.records import statements as saved
from privfair_cvx._base.rounding import Side, outwards
from privfair_cvx._base.units import unit_scale
from privfair_cvx._verify.kernel.conclusion import Conclusion
from privfair_cvx._verify.kernel.curve import Band
from privfair_cvx._verify.theorem.notation import (
    Notation,
    aims_at_information,
    fingerprint,
    has_unit,
    listed_rows,
    sha_256,
)
from privfair_cvx._verify.theorem.page import Display, Page, number

_DIGITS = ".10g"
_POINTS_SHOWN = 5  # Of a whole curve.
_LONGEST_LIST = 200  # In characters. A longer list of values is given by its SHA-256.
_SIDES: tuple[Side, Side] = ("lower", "upper")


def theorem(
    findings: Sequence[Conclusion], band: Band | None, unit: str, *, rigorous: bool
) -> Page:
    """One theorem for all of a file's findings. A source is stated again only where it changes."""
    page = Page()
    notation, stated = Notation(page, in_bits=unit_scale(unit) != 1), None
    for finding in findings:
        record = finding.record
        if (source := (fingerprint(record.joint), record.axes, record.sees)) != stated:
            _state_source(notation, finding, is_first=stated is None)
            stated = source
        if band is None:
            _state_program(notation, finding)
            _state_bounds(notation, finding)
    if band is not None:
        _state_program(notation, findings[0], swept=band.constraint)
        _state_band(notation, findings, band)
    notation.define()
    arithmetic = (
        "Arb's ball arithmetic"
        if rigorous
        else "NumPy, whose elementary functions may be off by four units in the last place"
    )
    units = f"Informations are in {unit}"
    if others := ", ".join(f"${symbol}$" for symbol in notation.unconverted):
        units += f", except that one under {others} is just the sum above, and is never converted"
    shown = "shortest decimal and then converted" if notation.in_bits else "shortest decimal"
    closing = (
        f"{units}. Each number in a program is a double, shown by its {shown}. The check used "
        f"intervals and no solver. It trusts IEEE 754's rounding, and {arithmetic}."
    )
    if notation.trusts_own_f:
        closing += " It also trusts the $f$ that it was given to be convex and accurate."
    page.blocks.append(closing)
    return page


def _state_source(notation: Notation, finding: Conclusion, *, is_first: bool) -> None:
    page, record = notation.page, finding.record
    names, joint = [axis.name for axis in record.axes], record.joint
    has_counts = bool(joint.sum() > 1.5)  # Probabilities sum to 1, and counts to at least 2.
    opening = r"\textbf{Theorem.} Let" if is_first else "Now let"
    opening += f" $p({notation.variables(names)})$ be proportional to"
    if has_counts and (rows := listed_rows(joint)):
        values = [[f"{page.name(a.name)}={page.name(v)}" for v in a.values] for a in record.axes]
        labels = [", ".join(row) + ":" if row else "" for row in itertools.product(*values[:-1])]
        table = [[label, *row] for label, row in zip(labels, rows, strict=True)]
        page.blocks.append(
            f"{opening} these counts, with a column for each ${page.name(names[-1])}$:"
        )
        page.blocks += [Display("l" + "r" * len(rows[0]), table), "Their SHA-256 is"]
    else:
        shape, entries = " by ".join(map(str, joint.shape)), "counts" if has_counts else "doubles"
        page.blocks.append(f"{opening} the table of {shape} {entries} whose SHA-256 is")
    page.blocks.append(Display("l", [[page.words(fingerprint(record.joint))]]))
    page.blocks.append(" ".join(_values_of(page, axis) for axis in record.axes))


def _values_of(page: Page, axis: saved.Axis) -> str:
    """The order of an axis's values says which entries of the table a term means."""
    opening, size = f"The values of ${page.name(axis.name)}$", len(axis.values)
    if size > 2 and repr(axis.values) == repr(list(range(size))):
        return f"{opening} are $0$ to ${size - 1}$."
    if len(repr(axis.values)) > _LONGEST_LIST:
        return f"{opening}, in order, have the SHA-256 ${page.words(sha_256(axis.values))}$."
    return f"{opening} are {', '.join(f'${page.name(value)}$' for value in axis.values)}."


def _state_program(notation: Notation, finding: Conclusion, swept: int | None = None) -> None:
    page, record = notation.page, finding.record
    seen = notation.variables(record.sees or [record.axes[-1].name])
    codes = {None: "any number of values", 1: "one value"}.get(record.n_codes)
    codes = codes or f"{'exactly' if finding.names_codes else 'at most'} {record.n_codes} values"
    floor = rf", in which every $p(u|y) \ge {number(record.floor)}$" if record.floor else ""
    page.blocks.append(
        f"Over the channels $p(u|y)$ from ${seen}$ to a code $U$ with {codes}{floor}, "
        "consider the program"
    )
    rows = [["", line, ""] for line in _objective(notation, record)]
    rows[0][0] = rf"\mbox{{{record.aim}}}"
    for k, constraint in enumerate(record.subject_to):
        in_nats = has_unit(constraint.sum, record)
        own = [["", line, ""] for line in notation.sum(constraint.sum, record, in_nats=in_nats)]
        limit = notation.amount(constraint.limit, in_nats=in_nats)
        sense = r"\le" if constraint.sense == "<=" else r"\ge"
        own[-1][1] += f" {sense} {'r' if k == swept else limit}"
        own[-1][2] = f"({page.name(constraint.name)})" if constraint.name else ""
        own[0][0] = "" if k else r"\mbox{subject to}"
        rows += own
    page.blocks.append(Display("lll", rows))


def _objective(notation: Notation, record: saved.Program) -> list[str]:
    in_nats = aims_at_information(record)
    lines = notation.sum(record.objective, record, in_nats=in_nats)
    if not record.worst:
        return lines
    worst = r"\min(" if record.aim == "maximize" else r"\max("
    lines = [worst] if lines == ["0"] else [*lines, f"+ {worst}"]
    for k, case in enumerate(record.worst, start=1):
        lines += [rf"\ \ {line}" for line in notation.sum(case, record, in_nats=in_nats)]
        lines[-1] += "," if k < len(record.worst) else ")"
    return lines


def _score(
    notation: Notation, record: saved.Program, value: float, side: Side, digits: str = _DIGITS
) -> str:
    """A bound on the objective, with its unit."""
    in_nats = aims_at_information(record)
    shown = number(outwards(value, side, digits, in_bits=in_nats and notation.in_bits))
    return shown + (rf"\ \mbox{{{'bits' if notation.in_bits else 'nats'}}}" if in_nats else "")


def _own_side(record: saved.Program) -> Side:
    """The side of the optimum that a feasible channel's score lies on."""
    return "lower" if record.aim == "maximize" else "upper"


def _proved_sides(notation: Notation, finding: Conclusion) -> dict[Side, str]:
    return {
        side: _score(notation, finding.record, end, side)
        for side, end in zip(_SIDES, finding.bounds, strict=True)
        if math.isfinite(end) and not (finding.slack and side == _own_side(finding.record))
    }


def _inequality(sides: dict[Side, str]) -> str:
    chain = sides.get("lower"), r"\mbox{optimum}", sides.get("upper")
    return r" \le ".join(filter(None, chain))


def _state_bounds(notation: Notation, finding: Conclusion) -> None:
    blocks, proved = notation.page.blocks, _proved_sides(notation, finding)
    if finding.is_infeasible:
        blocks.append("Then no channel meets the constraints.")
        return
    slack = _slack(notation, finding)
    if finding.is_unbounded:
        blocks.append("Then a channel that meets the constraints scores infinity.")
        return
    if proved:
        blocks += ["Then its optimum satisfies", Display("l", [[_inequality(proved)]])]
    words = {0: "Neither side of its optimum is proved.", 2: "Both sides are proved."}
    sentences = [words.get(len(proved)) or f"Only the {next(iter(proved))} bound is proved."]
    if finding.slack:
        sentences.append(f"The file's channel may miss a constraint by up to ${slack}$.")
    if finding.slack and math.isfinite(finding.reached):
        own = _own_side(finding.record)
        score = _score(notation, finding.record, finding.bounds[_SIDES.index(own)], own)
        sentences.append(f"It scores at {'least' if own == 'lower' else 'most'} ${score}$.")
        if finding.covers_slack and proved:
            sentences.append(
                "With the constraints loosened just enough to admit it, the optimum lies between "
                "that score and the bound."
            )
    blocks.append(" ".join(sentences))


def _state_band(notation: Notation, findings: Sequence[Conclusion], band: Band) -> None:
    record = findings[0].record
    in_nats = has_unit(record.subject_to[band.constraint].sum, record)
    limits = [
        notation.amount(one.record.subject_to[band.constraint].limit, in_nats=in_nats)
        for one in findings
    ]
    # A miss is larger in bits than in nats, so this figure holds for a constraint in either.
    slack = number(outwards(band.slack, "upper", ".2g", in_bits=notation.in_bits))
    meets = f"misses no constraint by more than ${slack}$" if band.slack else "is feasible"
    gap = _score(notation, record, band.gap, "upper", ".3g")
    shown = {k * (len(findings) - 1) // (_POINTS_SHOWN - 1) for k in range(_POINTS_SHOWN)}
    rows = [
        [f"r = {limits[k]}:", _inequality(_proved_sides(notation, findings[k]))]
        for k in sorted(shown)
    ]
    notation.page.blocks += [
        f"Then for every $r$ from ${limits[0]}$ to ${limits[-1]}$, one of the file's channels or a "
        f"mixture of two {meets}, and no feasible channel beats it by more than ${gap}$. "
        "In particular,",
        Display("ll", rows),
    ]


def _slack(notation: Notation, finding: Conclusion) -> str:
    """The largest miss, with each in its own constraint's unit."""
    record = finding.record
    in_bits = [notation.in_bits and has_unit(c.sum, record) for c in record.subject_to]
    misses = zip(finding.misses, [*in_bits, False], strict=True)
    return number(max((outwards(m, "upper", ".2g", in_bits=b) for m, b in misses), key=float))
