"""Read a channel, and the names around it, out of whatever a plot was given."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Certificate, Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import DEFAULT_AXES
from privfair_cvx._model.terms.algebra import as_axes
from privfair_cvx._present.figures.canvas import brief

_LABEL, _GROUP, _DATA = DEFAULT_AXES


@dataclass(frozen=True)
class Subject:
    """A channel with its names.

    Attributes:
        channel: It is None if the program is infeasible.
        program: A loaded encoder has none, as its file holds no counts.
        axes: For each axis of the source, what to call it, and its values.
        data: The same, for what the device sees.
    """

    channel: Any
    p_u: Any
    program: Statement | None
    axes: dict[str, tuple[str, Sequence[Any]]]
    data: tuple[str, Sequence[Any]]


def is_encoder(item: Any) -> bool:
    if isinstance(item, Result | Certificate):
        return False  # Without waiting for scikit-learn to load.
    from privfair_cvx._encoder.estimator import PrivFairEncoder

    return isinstance(item, PrivFairEncoder)


def subject_of(item: Any, plot: str, also: str = "", *, needs_channel: bool = True) -> Subject:
    if isinstance(item, Result | Certificate):
        if needs_channel and item.channel is None:
            raise InputError("There is no channel to draw: the program is infeasible.")
        source = item.problem.source
        titles = {_GROUP: "group", _DATA: "symbol y"} if source.axes == DEFAULT_AXES else {}
        axes = {axis: (titles.get(axis, axis), source.values(axis)) for axis in source.axes}
        p_u = None if item.channel is None else source.p_y @ item.channel
        seen = ", ".join(axes[axis][0] for axis in source.sees), source.symbols
        return Subject(item.channel, p_u, item.problem.program, dict(axes), seen)
    if not is_encoder(item):
        raise InputError(
            f"plots.{plot} takes {also}a Result, a Certificate or a fitted PrivFairEncoder, not "
            f"{type(item).__name__}. For a bare channel, pass problem.certify(channel)."
        )
    from privfair_cvx._encoder.estimator import fitted_model

    model = fitted_model(item)
    data: tuple[str, Sequence[Any]] = "symbol y", range(len(model.channel))
    if model.quantiser.kind == "cells" and model.quantiser.columns:
        levels = model.quantiser.describe([], [])
        data = " | ".join(map(str, levels.columns)), [" | ".join(row) for row in levels.to_numpy()]
    return Subject(
        model.channel,
        model.code_shares,
        None if item.result_ is None else item.result_.problem.program,
        {
            _LABEL: (model.label, model.classes),
            _GROUP: (", ".join(model.sensitive) or "group", model.groups),
            _DATA: data,
        },
        data,
    )


def outcome_names(subject: Subject, of: Sequence[str] | None) -> list[str]:
    """Each combination of values of these axes, or else each symbol, as `name = value`."""
    axes = [subject.axes[axis] for axis in of] if of else [subject.data]
    parts = [[f"{brief(title, 24)} = {brief(v, 24)}" for v in values] for title, values in axes]
    return [", ".join(combination) for combination in itertools.product(*parts)]


def certificate_of(item: Any) -> Certificate:
    """The certificate of anything that `subject_of` accepts."""
    if isinstance(item, Certificate):
        return item
    if isinstance(item, Result):
        if item.certificate is None:
            raise InputError(
                f"The method {item.method!r} made no certificate. "
                "Pass problem.certify(result.channel)."
            )
        return item.certificate
    if item.certificate_ is None:
        raise InputError("A loaded encoder has no certificate. Load the certificate's own file.")
    return item.certificate_


def codes_in_groups(item: Any, of: Any) -> tuple[Array, list[Any], str]:
    """p(u|z) as [z, u] for the groups that occur, their names, and the attribute's name."""
    if not isinstance(item, Result | Certificate):
        from privfair_cvx._encoder.audit.results import Audit

        if isinstance(item, Audit):
            if of is not None:
                raise InputError("An audit holds its own groups only. Leave out of=.")
            shares = np.array([group.code_shares for group in item.groups])
            return shares, [group.name for group in item.groups], ", ".join(item.sensitive)
    subject = subject_of(item, "codes_by_group", also="an audit, ")
    if subject.program is None:
        raise InputError("A loaded encoder holds no counts by group. Pass its audit of some rows.")
    source = subject.program.source
    axes = _protected(subject.program) if of is None else as_axes("codes_by_group", "of", of)
    for axis in set(axes) - set(subject.axes):
        raise unknown("axis", axis, subject.axes)
    titles, values = zip(*(subject.axes[axis] for axis in axes), strict=True)
    groups = Outcomes.of(source, axes)
    names = [", ".join(map(str, combination)) for combination in itertools.product(*values)]
    shares = groups.rates(subject.channel[source.p_y > 0])
    return shares, list(itertools.compress(names, groups.possible)), ", ".join(titles)


def _protected(program: Statement) -> Sequence[str]:
    """Z, or else the first variable that a cost looks at, other than the data."""
    axes, sees = program.source.axes, program.source.sees
    if _GROUP in axes and sees != (_GROUP,):
        return [_GROUP]
    for j in Instance.of(program).costs:
        of = vars(program._terms[j]).get("of")
        if of and not set(sees) <= set(of):
            return of
    raise InputError(f"Say which axis holds the groups, as in of={axes[0]!r}.")
