"""From labelled rows to a solved model: the steps that the encoder and the commands share."""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from privfair_cvx._applications.model import Model, Names
from privfair_cvx._core.errors import PrivFairWarning, unknown
from privfair_cvx._core.source import Source
from privfair_cvx._tables.batches import Batches
from privfair_cvx._tables.limits import MAX_CODES
from privfair_cvx._tables.quantising import Quantised, Quantising, check_count, quantise

if TYPE_CHECKING:
    from privfair_cvx._core.results import Result

DEFAULT_ALPHA = 20.0
DEFAULT_BETA = 0.005

_PROBLEM = (
    *("n_codes", "alpha", "beta", "privacy", "fairness"),
    *("max_leakage", "max_unfairness", "max_total_variation", "ldp_epsilon"),
)


def problem_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Problem`, with the default weight on each term that nothing else limits."""
    given = {name: parameters[name] for name in _PROBLEM}
    on_fairness = ["alpha", "max_unfairness"]
    if given["fairness"] == "demographic_parity":
        on_fairness.append("max_total_variation")
    if all(given[name] is None for name in on_fairness):
        given["alpha"] = DEFAULT_ALPHA
    if all(given[name] is None for name in ("beta", "max_leakage", "ldp_epsilon")):
        given["beta"] = DEFAULT_BETA
    return given


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return secrets.randbits(32) if random_state is None else random_state


def quantising_settings(parameters: Mapping[str, Any]) -> Quantising:
    """The settings of the quantiser among the encoder's parameters."""
    return Quantising(
        quantiser=parameters["quantiser"],
        n_bins=parameters["n_bins"],
        n_symbols=parameters["n_symbols"],
        min_count=parameters["min_count"],
        jointly=parameters["fairness"] == "equalized_odds",
        seed=_seed(parameters["random_state"]),
    )


def train(
    batches: Batches, names: Names, parameters: Mapping[str, Any]
) -> tuple[Model, Result, Quantised]:
    """Quantise the rows and solve for the channel, under the encoder's parameters."""
    from privfair_cvx._methods.settings import METHODS
    from privfair_cvx._problem import Problem

    check_count("n_codes", parameters["n_codes"], 1, MAX_CODES)
    check_count("release_seed", parameters["release_seed"], 0)
    settings, arguments = quantising_settings(parameters), problem_arguments(parameters)
    # Bad settings are refused before any row is read.
    Problem(Source(np.ones((2, 2, 2))), **arguments)
    method, known = parameters["method"], ["auto", *METHODS]
    if isinstance(method, str) and method not in known:
        raise unknown("method", method, known)

    table = quantise(batches, settings)
    if len(table.groups) < 2 and arguments["alpha"] != 0:
        cause = "holds one group only" if names.sensitive else "was not passed"
        warnings.warn(
            f"sensitive_features {cause}, so the codes are private and not fair. "
            "If that is intended, set alpha to 0.",
            PrivFairWarning,
            stacklevel=3,
        )
    problem = Problem(Source(table.joint), **arguments)
    result = problem.solve(method, seed=int(settings.seed))
    if table.quantiser.n_symbols == 1:
        warnings.warn(
            "The codes say nothing: no pattern in the features told the rows apart. "
            "Add features or rows, or lower min_count.",
            PrivFairWarning,
            stacklevel=3,
        )
    elif result.collapsed or result.status not in ("optimal", "converged"):
        warnings.warn(result.message, PrivFairWarning, stacklevel=3)
    return Model.of(names, table, np.array(result.channel), parameters["n_codes"]), result, table
