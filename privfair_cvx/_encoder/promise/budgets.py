"""The encoder's budgets, as constraints on the label S, the group Z and the symbol Y."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.language.statement import as_constraints
from privfair_cvx._model.sources.source import DEFAULT_AXES, Source
from privfair_cvx._model.terms.algebra import Constraint, as_sum
from privfair_cvx._model.terms.catalog.total_variation import total_variation
from privfair_cvx._solve.problem import BUDGETS, Problem


def read_constraints(subject_to: Any, attributes: Sequence[str] = ()) -> list[Constraint]:
    """Constraints from one or several, each of which may be its text.

    `attributes` are the names of the sensitive columns, which may stand beside S, Z and Y.
    """
    constraints, axes = list(as_constraints(subject_to)), [*DEFAULT_AXES, *attributes]
    for constraint in constraints:
        for term in terms_in(constraint):
            if not hasattr(inner(term), "of"):
                raise InputError(
                    f"{type(term).__name__} names symbols and codes, which the encoder has yet to "
                    "choose. Solve a Program on the source in encoder.result_.problem instead."
                )
            if strangers := [axis for axis in axes_of(term) if axis not in axes]:
                raise InputError(
                    f"{constraint}: {unknown('axis', strangers[0], axes)} "
                    "S is the label, Z the group, and Y the symbol. A sensitive column goes by "
                    "its name, once it is given as one (on the command line, in --sensitive)."
                )
    return constraints


def budgets_of(settings: Mapping[str, Any], attributes: Sequence[str] = ()) -> list[Constraint]:
    """Every constraint in the encoder's settings: its four keywords, then `subject_to`."""
    named = {name: settings[name] for name in ("privacy", "fairness", *BUDGETS)}
    problem = Problem(Source(np.ones((2, 2, 2))), **named)
    return [*problem.program.subject_to, *read_constraints(settings.get("subject_to"), attributes)]


def terms_in(constraint: Constraint) -> list[Any]:
    """The terms on a constraint's left side."""
    return [term for term, _ in as_sum(constraint.term, "A constraint").parts]


def inner(term: Any) -> Any:
    """The term itself, or the one that `per_code` wraps."""
    return getattr(term, "term", term)


def axes_of(term: Any) -> tuple[str, ...]:
    """The axes that a term measures, then those that it conditions on."""
    term = inner(term)
    return (*(term.of or ["Y"]), *getattr(term, "given", ()))


def is_gap(constraint: Constraint) -> bool:
    """Whether it limits a total variation between classes or groups, which a sample can bound."""
    term = constraint.term
    return isinstance(term, total_variation) and "Y" not in axes_of(term)
