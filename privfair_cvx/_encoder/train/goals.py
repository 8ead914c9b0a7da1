"""What the encoder's parameters ask of the channel, as a program to solve."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._encoder.promise.budgets import (
    axes_of,
    budgets_of,
    inner,
    is_gap,
    read_constraints,
    terms_in,
)
from privfair_cvx._encoder.quantise.attributes import Attributes, with_attributes
from privfair_cvx._encoder.release.decoding import check_utility, gains_of
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import as_constraints
from privfair_cvx._model.sources.source import DEFAULT_AXES, Source
from privfair_cvx._model.terms.algebra import Constraint, Sum
from privfair_cvx._model.terms.catalog.accuracy import accuracy
from privfair_cvx._model.terms.catalog.ldp import ldp
from privfair_cvx._model.terms.catalog.total_variation import total_variation
from privfair_cvx._model.terms.shannon import Shannon
from privfair_cvx._solve.column_generation.method import Starts
from privfair_cvx._solve.local.settings import METHODS
from privfair_cvx._solve.problem import BUDGETS, WEIGHTS, Problem
from privfair_cvx._solve.program import Program

DEFAULT_ALPHA = 20.0
DEFAULT_BETA = 0.005

# With more classes a proof takes many times as long as the rest of a fit, and may not close. A fit
# is often one of many, so it leaves those proofs to method="global".
_PROVED_CLASSES = 5
_FEW_CLASSES, _USUAL_CODES = 12, 16  # Random starts on so many codes keep so many classes apart.
_MOST_PAIRED_CODES = 32  # Past this, a second code for each class would slow the fit.
# Codes × (classes + groups) is the size of the dense system in each Newton step.
_LARGEST_SYSTEM = 3_000


def problem_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Problem`, with the default weight on each term that nothing else limits."""
    given = {
        name: parameters[name] for name in ("n_codes", "privacy", "fairness", *WEIGHTS, *BUDGETS)
    }
    if not _settles_fairness(parameters):
        given["alpha"] = DEFAULT_ALPHA
    # One code an action already limits the leakage, to the logarithm of their number.
    if not _settles_privacy(parameters) and not _decides(parameters["utility"]):
        given["beta"] = DEFAULT_BETA
    return given


def wants_groups(parameters: Mapping[str, Any]) -> bool:
    """Whether the parameters ask for fairness. By default they do, unless they ask for privacy."""
    if parameters["alpha"] or "Z" in _limited(parameters):
        return True
    if any(parameters[name] is not None for name in ("max_unfairness", "max_total_variation")):
        return True
    return parameters["alpha"] is None and not _settles_privacy(parameters)


def _settles_fairness(parameters: Mapping[str, Any]) -> bool:
    names = ["alpha", "max_unfairness"]
    if parameters["fairness"] == "demographic_parity":
        names.append("max_total_variation")
    return "Z" in _limited(parameters) or any(parameters[name] is not None for name in names)


def _settles_privacy(parameters: Mapping[str, Any]) -> bool:
    names = "beta", "max_leakage", "ldp_epsilon"
    return "Y" in _limited(parameters) or any(parameters[name] is not None for name in names)


def _limited(parameters: Mapping[str, Any]) -> set[str]:
    """Which of S, Z and Y the terms of `subject_to` measure."""
    terms = [term for own in as_constraints(parameters["subject_to"]) for term in terms_in(own)]
    return {_role(axis) for term in terms for axis in getattr(inner(term), "of", None) or ["Y"]}


def _role(axis: str) -> str:
    """S, Z or Y. A single sensitive column is a part of Z."""
    return axis if axis in DEFAULT_AXES else "Z"


def _decides(utility: Any) -> bool:
    return not (isinstance(utility, str) and utility == "information")


class Goal:
    """The encoder's parameters that concern the channel, checked before any row is read."""

    def __init__(
        self,
        parameters: Mapping[str, Any],
        sensitive: Sequence[str] = (),
        step: Callable[[], object] = lambda: None,
    ) -> None:
        self._step = step  # Called before each solve.
        self.utility, self.method = check_utility(parameters["utility"]), parameters["method"]
        self.decides, self.arguments = _decides(self.utility), problem_arguments(parameters)
        Problem(Source(np.ones((2, 2, 2))), **self.arguments)
        if isinstance(self.method, str) and self.method not in ["auto", *METHODS]:
            raise unknown("method", self.method, ["auto", *METHODS])
        self.further, self.budgets = (
            read_constraints(parameters["subject_to"], sensitive),
            budgets_of(parameters, sensitive),
        )
        self._axes = [axis for own in self.further for t in terms_in(own) for axis in axes_of(t)]
        for own in self.further:
            if isinstance(own.term, ldp) and axes_of(own.term) == ("Y",):
                raise InputError(
                    f"Give {own} as ldp_epsilon, which a saved model is checked against."
                )
        self.wants_groups = wants_groups(parameters)
        self.gaps = [budget for budget in self.budgets if is_gap(budget)]
        self.is_fair = bool(self.arguments["alpha"]) or any(
            _role(axis) == "Z" for own in self.budgets for t in terms_in(own) for axis in axes_of(t)
        )
        # Whether decisions are limited by one gap, and by no other budget or weight.
        self.has_one_gap = (
            self.decides
            and len(self.budgets) == len(self.gaps) == 1
            and not any(self.arguments[name] for name in WEIGHTS)
            and self.arguments["n_codes"] != 1
        )
        # Whether the symbols must tell how the label and the group go together.
        self.is_joint = parameters["fairness"] == "equalized_odds" or any(
            {"S", "Z"} <= set(map(_role, axes_of(term)))
            for own in self.further
            for term in terms_in(own)
        )
        self.confidence = parameters["confidence"]
        if self.confidence is not None:
            self._check_promise()
            self.confidence = float(self.confidence)
        for gap in self.gaps:
            if gap.limit > 1:
                message = f"{gap} limits nothing. Give a share, such as 0.05 for 5%."
                warnings.warn(message, PrivFairWarning, stacklevel=2)

    def _check_promise(self) -> None:
        if not isinstance(self.confidence, numbers.Real) or not 0.5 <= float(self.confidence) < 1:
            raise InputError(
                "confidence must be a probability of at least 0.5 and under 1, such as 0.95: "
                f"got {self.confidence!r}."
            )
        for budget in self.budgets:
            if is_gap(budget) and budget.limit <= 0:
                raise InputError(f"No number of people can promise {budget}. Allow a gap above 0.")
            if is_gap(budget) and budget.limit >= 1:
                raise InputError(f"{budget} promises nothing. Give a share, such as 0.05 for 5%.")
            if not is_gap(budget) and any(isinstance(t, total_variation) for t in terms_in(budget)):
                raise InputError(
                    f"confidence cannot promise {budget}. Each total variation must stand alone "
                    "under <=, and be of S, Z or a sensitive column."
                )
            terms = terms_in(budget)
            if budget.sense != "<=" or len(terms) > 1 or isinstance(terms[0], Shannon):
                raise InputError(
                    f"confidence may have to blur the codes, which could break {budget}. With it, "
                    "each constraint must be one term under <=, and no entropy."
                )
        if not self.gaps:
            raise InputError(
                "confidence makes a budget on total variation hold in the population, and there is "
                "none. Give max_total_variation, or such a constraint in subject_to."
            )

    def program(
        self, source: Source, attributes: Attributes, share: float = 1.0
    ) -> Problem | Program:
        """What to solve, with each budget on a gap cut to a share of its limit."""

        def cut(budget: Constraint) -> Constraint:
            return replace(budget, limit=share * budget.limit) if is_gap(budget) else budget

        problem = Problem(source, **self.arguments)
        if problem.max_total_variation is not None:
            problem = replace(problem, max_total_variation=share * problem.max_total_variation)
        if not self.decides and not self.further:
            return problem
        (reward, _), *costs = problem.program.maximize.parts
        if (gains := gains_of(self.utility, source.p_s, list(source.classes))) is not None:
            reward = accuracy("S", None if np.array_equal(gains, np.eye(len(gains))) else gains)
        return Program(
            with_attributes(source, attributes, self._axes),
            maximize=Sum(((reward, 1.0), *((term, weight) for term, weight in costs if weight))),
            subject_to=[*problem.program.subject_to, *map(cut, self.further)],
            n_codes=problem.n_codes,
        )

    def solve(
        self, source: Source, attributes: Attributes, seed: int, share: float = 1.0
    ) -> Result:
        """The best channel. Ctrl-C and contradictory budgets leave none, and are raised."""
        result = self._attempt(source, attributes, seed, share)
        if result.channel is None:
            budgets = ", ".join(map(str, self.budgets))
            raise InputError(f"No codes meet all of {budgets}. {result.message}")
        return result

    def rule(self, source: Source, attributes: Attributes) -> np.ndarray | None:
        """Each symbol's chance of the second action, if the best channel is a choice of two."""
        gains = gains_of(self.utility, source.p_s, list(source.classes))
        if gains is None or len(gains) != 2:
            return None
        # A promise usually settles about halfway along its path.
        channel = self._attempt(
            source, attributes, 0, 1.0 if self.confidence is None else 0.5
        ).channel
        return channel[:, 1] if channel is not None and channel.shape[1] == 2 else None

    def _attempt(self, source: Source, attributes: Attributes, seed: int, share: float) -> Result:
        self._step()
        is_free = self.method == "auto" and not self.decides
        start = _class_start(source.joint, self.arguments) if is_free else None
        rng = np.random.default_rng(int(seed))
        starts = Starts(rng, restarts=None if start is None else 1, branch=False)
        certify = len(source.classes) <= _PROVED_CLASSES
        program = self.program(source, attributes, share)
        result = program._solve(self.method, start, starts, certify=certify)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        return result


def _class_start(joint: np.ndarray, arguments: Mapping[str, Any]) -> np.ndarray | None:
    """With many classes, a start that gives each its own codes; otherwise None.

    Left to itself a local method would use 16 codes, and from a random start it merges classes.
    Where there is room, a class gets one code for its surer symbols and one for the others.
    """
    n_classes, n_groups, _ = joint.shape
    p_sy = joint.sum(axis=1)
    winners = np.unique(p_sy.argmax(axis=0))
    pairs = n_classes * n_groups if arguments["fairness"] == "equalized_odds" else n_groups
    width = arguments["n_codes"] or max(_LARGEST_SYSTEM // (n_classes + pairs), 2)
    largest = winners[np.argsort(-p_sy[winners].sum(axis=1), kind="stable")[:width]]
    codes = p_sy[largest].argmax(axis=0)
    if 2 * len(winners) <= min(width, _MOST_PAIRED_CODES):
        sureness = p_sy.max(axis=0) / np.maximum(p_sy.sum(axis=0), np.finfo(float).tiny)
        medians = pd.Series(sureness).groupby(codes).transform("median").to_numpy()
        codes = np.unique(2 * codes + (sureness > medians), return_inverse=True)[1]
    n_codes = max(int(codes.max()) + 1, len(largest))
    if len(winners) <= _FEW_CLASSES and n_codes <= _USUAL_CODES:
        return None
    if arguments["n_codes"] is None and width < len(winners):
        warnings.warn(
            f"With {n_classes} classes, only {width} codes were used, so the smaller classes are "
            "never predicted. Merge classes, or raise n_codes.",
            PrivFairWarning,
            stacklevel=4,
        )
    return 0.9 * np.eye(n_codes)[codes] + 0.1 / n_codes
