"""The program of Jin and Lai's slides, stated by keywords."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from privfair_cvx._base.checks import as_number
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.divergences.built_in import as_divergence
from privfair_cvx._model.divergences.fdivergence import FDivergence
from privfair_cvx._model.language.results import Certificate, Evaluation, Result, Terms
from privfair_cvx._model.language.statement import MAX_WEIGHT, ROUNDING
from privfair_cvx._model.sources.chances import ldp_epsilon, pair_distances
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import DEFAULT_AXES, Source
from privfair_cvx._model.terms.algebra import Sum, Term
from privfair_cvx._model.terms.catalog.information import information
from privfair_cvx._model.terms.catalog.ldp import ldp
from privfair_cvx._model.terms.catalog.total_variation import total_variation
from privfair_cvx._solve.frontier.columns import ResultColumn, column_of, titled
from privfair_cvx._solve.frontier.critical import critical_beta
from privfair_cvx._solve.frontier.grid import values_of
from privfair_cvx._solve.frontier.points import Frontier
from privfair_cvx._solve.program import Program, Solvable

WEIGHT_OF = {"max_leakage": "beta", "max_unfairness": "alpha"}
WEIGHTS = ("alpha", "beta")
BUDGETS = ("max_leakage", "max_unfairness", "max_total_variation", "ldp_epsilon")
# What each notion of fairness conditions on.
NOTIONS = {"demographic_parity": None, "equalized_odds": "S"}
_RIVAL = WEIGHT_OF | {weight: budget for budget, weight in WEIGHT_OF.items()}
_FIGURES = ("utility", "leakage", "unfairness")


@dataclass(frozen=True, eq=False)
class Problem(Solvable):
    """Maximise I(S;U) − β·leakage − α·unfairness over channels p(u|y), in nats.

    The leakage is Σ p(y) p(u) f(p(u|y) / p(u)). Each of the two penalties has a weight, or a
    budget, or neither, and is then free. This is a preset: `program` is the `Program` that it
    stands for.

    Args:
        source: The distribution of S, Z and Y.
        n_codes: The most codes allowed. With `None`, `global` uses what the optimum needs, and
            the local methods use min(|Y| + 2, 16).
        alpha: The weight on the unfairness.
        beta: The weight on the leakage.
        privacy: The f of the leakage: an `FDivergence`, or a name or formula for one.
        fairness: `"demographic_parity"` for I(Z;U), or `"equalized_odds"` for I(Z;U|S).
        floor: The least entry of the channel.
        max_leakage: A budget in place of `beta`.
        max_unfairness: A budget in place of `alpha`. Zero asks for exact independence.
        max_total_variation: A cap on the distance between any two groups' distributions of
            codes, and so on the parity difference of every classifier.
        ldp_epsilon: Local differential privacy: p(u|y) ≤ exp(ε)·p(u|y′) for all y, y′ and u.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> result = problem.solve()
        >>> result.status, round(result.objective, 4)
        ('optimal', 0.1352)
        >>> print(pf.Problem(problem.source, max_leakage=0.3).program.subject_to)
        (information(Y) <= 0.3,)

    References:
        Jin and Lai, "Privacy Protection in Learning Fair Representations" (2022).
    """

    source: Source
    _: KW_ONLY
    n_codes: int | None = None
    alpha: float | None = None
    beta: float | None = None
    privacy: str | FDivergence = "kl"
    fairness: str = "demographic_parity"
    floor: float = 1e-9
    max_leakage: float | None = None
    max_unfairness: float | None = None
    max_total_variation: float | None = None
    ldp_epsilon: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.source, Source) and self.source.axes != DEFAULT_AXES:
            raise InputError(
                f"A Problem needs the axes S, Z and Y, not {', '.join(self.source.axes)}. "
                "Use a Program for others."
            )
        if isinstance(self.source, Source) and self.source.sees != DEFAULT_AXES[-1:]:
            raise InputError(
                f"A Problem's device sees Y, not {', '.join(self.source.sees)}. Use a Program."
            )
        for name in (*WEIGHTS, *BUDGETS):
            if (value := getattr(self, name)) is not None:
                is_zero = name in BUDGETS and isinstance(value, float) and -ROUNDING < value < 0
                object.__setattr__(self, name, 0.0 if is_zero else as_number(name, value))
        for budget, weight in WEIGHT_OF.items():
            if getattr(self, budget) is not None and getattr(self, weight) is not None:
                raise InputError(f"Give {weight} or {budget}, not both: they govern one term.")
            if (getattr(self, weight) or 0) > MAX_WEIGHT:
                raise InputError(
                    f"{weight} = {getattr(self, weight):g} is past the limit of {MAX_WEIGHT:g}. "
                    f"To forbid the term, set {budget}=0."
                )
        if not isinstance(self.fairness, str) or self.fairness not in NOTIONS:
            raise unknown("fairness notion", self.fairness, NOTIONS)
        for name in ("floor", "n_codes"):
            object.__setattr__(self, name, getattr(self.program, name))
        for constraint in self.program.subject_to:  # A limit within rounding of zero is zero there.
            object.__setattr__(self, constraint._name, constraint.limit)

    @cached_property
    def program(self) -> Program:  # type: ignore[override]
        """The same problem, written in terms."""
        utility, leakage = information("S"), information("Y", divergence=self.privacy)
        unfairness = information("Z", given=NOTIONS[self.fairness])
        limited: list[Term] = [leakage, unfairness, total_variation("Z"), ldp()]
        weights = (utility, 1.0), (leakage, -(self.beta or 0.0)), (unfairness, -(self.alpha or 0.0))
        program = Program(
            self.source,
            maximize=Sum(weights),
            subject_to=[
                replace(term <= getattr(self, name), _name=name)
                for term, name in zip(limited, BUDGETS, strict=True)
                if getattr(self, name) is not None
            ],
            n_codes=self.n_codes,
            floor=self.floor,
        )
        names = ("utility", ""), ("leakage", "beta"), ("unfairness", "alpha")
        object.__setattr__(program, "_names", tuple(zip(program._terms, names, strict=False)))
        return program

    def _present(self, found: Any) -> Any:
        if isinstance(found, Evaluation):
            return Terms(found.objective, *(found.values[name] for name in _FIGURES))
        if isinstance(found, Certificate):
            return replace(found, problem=self)
        return replace(
            found,
            problem=self,
            history=tuple(map(self._present, found.history)),
            certificate=found.certificate and self._present(found.certificate),
            **{name: found.values.get(name) for name in _FIGURES},
        )

    def _at(self, settings: dict[str, Any]) -> Problem:
        """The problem with other settings. A weight displaces its term's budget, and vice versa."""
        displaced: dict[str, Any] = {_RIVAL[name]: None for name in settings if name in _RIVAL}
        return replace(self, **(displaced | settings))

    def _sweepable(self, given: dict[str, Any]) -> dict[str, list[Any]]:
        """The values of a sweep, checked and in the order of the grid."""
        known = ["privacy", *WEIGHTS, *BUDGETS]
        for name in given.keys() - known:
            raise unknown("weight or budget", name, known)
        axes = {name: values_of(given[name]) for name in known if name in given}
        return {
            name: [as_divergence(v) if name == "privacy" else as_number(name, v) for v in values]
            for name, values in axes.items()
        }

    def _columns(self, front: Frontier) -> list[ResultColumn]:
        """The utility comes first. Points are compared by a cap only if it is swept."""
        swept, given = front._swept, "|S" if NOTIONS[self.fairness] else ""
        leakage, *others = dict.fromkeys(program._terms[1] for _, program in front._programs)
        f = vars(leakage)["divergence"].name
        title = titled(f"leakage, {'I(Y;U)' if f == 'kl' else f}", in_nats=leakage._in_nats)
        governors = ("beta", "max_leakage", "ldp_epsilon", "privacy")
        # Where several divergences are swept, a plot measures every channel by the first.
        common = replace(column_of(leakage._sum()), governed_by=governors, listed=False)
        return [
            ResultColumn("utility", "utility, I(S;U) (nats)", attrgetter("utility"), 1),
            *([common] if others else []),
            ResultColumn(
                "leakage",
                "leakage, each on the scale of its own divergence" if others else title,
                attrgetter("leakage"),
                -1,
                governors,
            ),
            ResultColumn(
                "unfairness",
                f"unfairness, I(Z;U{given}) (nats)",
                attrgetter("unfairness"),
                -1,
                ("alpha", "max_unfairness"),
            ),
            ResultColumn(
                "total_variation",
                "total variation between the groups' codes",
                _total_variation,
                -1 if "max_total_variation" in swept else 0,
                ("max_total_variation",),
            ),
            ResultColumn(
                "ldp()", "ldp() (nats)", _ldp, -1 if "ldp_epsilon" in swept else 0, listed=False
            ),
        ]

    def _aim(self, front: Frontier) -> ResultColumn:
        return front._columns[0]

    def _capped(self, front: Frontier, budget: str) -> ResultColumn:
        if budget == "max_leakage":
            _require_one_divergence(front, budget, "Write best('information(Y) <= 0.5').")
        return next(column for column in front._columns if budget in column.governed_by)

    def _critical_beta(self, front: Frontier, alpha: float | None) -> float:
        _require_one_divergence(front, "critical_beta", "Sweep them one at a time.")
        swept = {name: values for name, values in front._swept.items() if name != "privacy"}
        loosest = {name: (min if name in WEIGHTS else max)(swept[name]) for name in swept}
        loosest["privacy"] = vars(front._programs[0][1]._terms[1])["divergence"]
        problem = self._at(loosest)._at({} if alpha is None else {"alpha": alpha})
        # Sending a code only rarely scales these budgets down, so they cannot move the answer.
        scaled = ("max_unfairness", "max_total_variation")
        free: dict[str, Any] = {name: 0 if getattr(problem, name) == 0 else None for name in scaled}
        problem = replace(problem, n_codes=None, floor=0.0, beta=None, max_leakage=None, **free)
        return critical_beta(problem.program, problem.program._terms[1])


def _require_one_divergence(front: Frontier, name: str, instead: str) -> None:
    if len(set(front._swept.get("privacy", ()))) > 1:
        raise InputError(
            f"{name} depends on the scale of the leakage, but several divergences were swept. "
            + instead
        )


def _total_variation(result: Result) -> float:
    """The term refuses to be solved for with very many groups, but a table can still list it."""
    source = result.problem.source
    rates = Outcomes.of(source, ["Z"]).rates(result.channel[source.p_y > 0])
    return float(pair_distances(rates).max())


def _ldp(result: Result) -> float:
    return ldp_epsilon(result.channel[result.problem.source.p_y > 0])
