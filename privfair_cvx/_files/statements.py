"""A `Problem` or a `Program` as its saved record, and back. No particular term is named here."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.records import statements as saved
from privfair_cvx._base.records.values import strict_json
from privfair_cvx._files.expressions import expression_from, expression_record
from privfair_cvx._model.divergences.built_in import as_divergence
from privfair_cvx._model.divergences.fdivergence import CUSTOM, FDivergence, absent, from_tree
from privfair_cvx._model.expressions.own_functions import Function
from privfair_cvx._model.expressions.trees import as_tree
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source, name_axes
from privfair_cvx._model.terms.algebra import COST, Constraint, Sum, Term, label
from privfair_cvx._model.terms.catalog import KINDS
from privfair_cvx._model.terms.roles import Coupled, Linear, Measure
from privfair_cvx._model.terms.shannon import CodeEntropy, Shannon, WithCode
from privfair_cvx._model.terms.worst_case import maximum, minimum
from privfair_cvx._solve.problem import BUDGETS, WEIGHTS, Problem
from privfair_cvx._solve.program import Program

_AXES = ("classes", "groups", "symbols")
_SETTINGS = ("n_codes", "fairness", "floor", *WEIGHTS, *BUDGETS)


def statement_record(problem: Any, *, exact: bool = False) -> saved.Problem | saved.Program:
    """With `exact`, a source of whole counts is held as those counts, as a file should hold it.
    Without, it is held as probabilities, and so compares equal to one from an older file."""
    source = problem.source
    joint = (
        source._counts.astype(np.int64) if exact and source._counts is not None else source.joint
    )
    if isinstance(problem, Problem):
        f = _divergence_record(as_divergence(problem.privacy))
        return saved.Problem(
            joint=joint.tolist(),
            **{axis: strict_json(getattr(source, axis)) for axis in _AXES},
            privacy=f.name,
            formula=f.formula,
            **{name: getattr(problem, name) for name in _SETTINGS},
        )

    def sum_record(item: Any) -> saved.Sum:
        total = item._sum()
        written = None
        if total.written is not None:
            written = saved.Written(parts_of(total.written), total.written.constant + 0.0)
        return saved.Sum(parts_of(total), total.constant + 0.0, written)

    def parts_of(total: Sum) -> list[Any]:
        return [
            (saved.Shannon(list(map(list, t.sides)), list(t.condition)), weight)
            if isinstance(t, Shannon)
            else (problem._terms.index(t), weight)
            for t, weight in total.parts
        ]

    aim: Any = "maximize" if problem.minimize is None else "minimize"
    plain, worst = problem._objective
    return saved.Program(
        joint=joint,
        axes=[saved.Axis(axis, strict_json(source.values(axis))) for axis in source.axes],
        terms=[
            _term_record(term, measure, dict(problem._names).get(term))
            for term, measure in zip(problem._terms, problem._measures, strict=True)
        ],
        aim=aim,
        objective=sum_record(plain),
        worst=[sum_record(case) for case in worst],
        subject_to=[
            saved.Constraint(sum_record(c.term), c.sense, c.limit, c._name or c._written)
            for c in problem.subject_to
        ],
        n_codes=problem.n_codes,
        floor=problem.floor,
        sees=None if source.sees == source.axes[-1:] else list(source.sees),
    )


def _term_record(term: Term, measure: Measure, names: tuple[str, str] | None) -> saved.Term:
    if isinstance(term, _AbsentTerm):
        return term.record
    arguments: dict[str, Any] = {}
    for name, value in term._arguments().items():
        if isinstance(value, np.ndarray):
            value = saved.Matrix(value)
        elif isinstance(value, FDivergence):
            value = _divergence_record(value)
        elif isinstance(value, Term):
            inner = _term_record(value, measure, None)
            value = saved.Inner(inner.kind, inner.arguments, inner.symbolic)
        elif isinstance(value, dict):
            value = saved.Kept(strict_json(value))
        elif name == "function":
            value = _function_record(value, measure)
        arguments[name] = value
    return saved.Term(term._kind, arguments, names, isinstance(term, WithCode))


def _divergence_record(f: FDivergence) -> saved.Divergence:
    has_tree = f.name == CUSTOM and f._forms.is_data
    return saved.Divergence(f.name, strict_json(f._forms.tree) if has_tree else None)


def _function_record(function: Any, measure: Measure) -> saved.Function:
    name = str(function)
    if isinstance(function, _Affine):
        return function.record
    if measure.expression is not None:
        return saved.Function(name, expression=expression_record(measure.expression))
    if not isinstance(measure, Linear):
        return saved.Function(name)
    data = measure.outcomes
    coefficients = np.zeros((len(data.possible), measure.scores.shape[1]))
    coefficients[data.possible] = data.p[:, None] * measure.scores
    return saved.Function(name, coefficients, measure.constant)


def statement_from(
    record: saved.Problem | saved.Program, own_f: FDivergence | None
) -> tuple[Problem | Program, list[Term]]:
    """The statement, and the term at each position that the file may name."""
    if isinstance(record, saved.Problem):
        values = [saved.axis_values(getattr(record, axis)) for axis in _AXES]
        f = saved.Divergence(record.privacy, record.formula)
        problem = Problem(
            name_axes(Source(record.joint), *values),
            privacy=_divergence_from(f, own_f),
            **{name: getattr(record, name) for name in _SETTINGS},
        )
        return problem, list(problem.program._terms)

    terms = [_term_from(term, own_f) for term in record.terms]

    def written_term(part: int | saved.Shannon) -> Term:
        if isinstance(part, int):
            return terms[part]
        return Shannon(map(tuple, part.sides), tuple(part.given))

    def sum_from(total: saved.Sum) -> Term | Sum:
        if total.written is not None:  # The program expands it afresh.
            parts = [(written_term(part), weight) for part, weight in total.written.parts]
            return Sum(tuple(parts), total.written.constant)
        weights: dict[Term, float] = {}
        for j, weight in total.parts:  # Two terms may be one, once their own f's are absent.
            weights[terms[j]] = weights[terms[j]] + weight if terms[j] in weights else weight
        alone = list(weights.values()) == [1] and not total.constant
        return next(iter(weights)) if alone else Sum(tuple(weights.items()), total.constant)

    objective = sum_from(record.objective)
    if record.worst:
        objective += (minimum if record.aim == "maximize" else maximum)(
            *map(sum_from, record.worst)
        )
    aim: dict[str, Any] = {record.aim: objective}
    axes = {axis.name: saved.axis_values(axis.values) for axis in record.axes}
    program = Program(
        Source(record.joint, axes=axes, sees=record.sees),
        **aim,
        subject_to=[
            Constraint(sum_from(c.sum), c.sense, c.limit, c.name) for c in record.subject_to
        ],
        n_codes=record.n_codes,
        floor=record.floor,
    )
    named = zip(terms, record.terms, strict=True)
    object.__setattr__(program, "_names", tuple((t, own.names) for t, own in named if own.names))
    return program, terms


def _term_from(record: saved.Term, own_f: FDivergence | None) -> Term:
    if record.kind == CodeEntropy._kind:
        return CodeEntropy(**record.arguments)
    if record.kind not in KINDS:
        raise unknown("term", record.kind, KINDS)
    arguments: dict[str, Any] = {}
    for name, value in record.arguments.items():
        if isinstance(value, saved.Function) and value.coefficients is value.expression is None:
            return _AbsentTerm(record, value.name)
        arguments[name] = _argument_from(value, own_f)
    if record.symbolic and record.kind == "information":
        return WithCode(**arguments)
    return KINDS[record.kind](**arguments)


def _argument_from(value: saved.Argument, own_f: FDivergence | None) -> Any:
    match value:
        case saved.Inner():
            return _term_from(saved.Term(value.kind, value.arguments, None, value.symbolic), own_f)
        case saved.Matrix():
            return value.entries
        case saved.Divergence():
            return _divergence_from(value, own_f)
        case saved.Kept():
            return value.values
        case saved.Function(name=name, expression=expression) if expression is not None:
            return expression_from(name, expression)
        case saved.Function():
            return _Affine(value)
    return value


def _divergence_from(record: saved.Divergence, own_f: FDivergence | None) -> str | FDivergence:
    if record.name != CUSTOM:
        return record.name
    if record.formula is None:
        return own_f or absent()
    return from_tree(as_tree(record.formula))


class _Affine(Function):
    """A user's affine function of the channel, from its saved coefficients."""

    def __init__(self, record: saved.Function) -> None:
        self.record = record

    def __str__(self) -> str:
        return self.record.name

    def __call__(self, channel: Any) -> Any:
        import cvxpy as cp

        return self.record.constant + cp.sum(cp.multiply(self.record.coefficients, channel))


class _AbsentTerm(Term):
    """Stands in for a term whose function the file does not hold."""

    _roles = (COST,)

    def __init__(self, record: saved.Term, function: str) -> None:
        self.record, self.function = record, function

    def _arguments(self) -> dict[str, Any]:
        return {"function": self.function}

    def _text(self, *, brief: bool) -> str:
        return f"{self.record.kind}({self.function})"

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        return _AbsentMeasure(Outcomes.of(source, None), label(self))

    __eq__, __hash__ = object.__eq__, object.__hash__


class _AbsentMeasure(Coupled):
    def __init__(self, outcomes: Outcomes, name: str) -> None:
        self.outcomes, self.name = outcomes, name

    def value(self, channel: Array) -> NoReturn:
        raise InputError(
            f"This program was loaded from a file, which holds only the name of {self.name}, as "
            "it uses an atom that files cannot hold. State it again with its function."
        )

    def conic(self, cp: Any, channel: Any) -> NoReturn:
        self.value(channel)

    def plane(self, solved: Any, price: float) -> NoReturn:
        self.value(solved)
