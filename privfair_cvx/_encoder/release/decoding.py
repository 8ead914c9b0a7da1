"""What a server makes of a code: a class, an action or an amount."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._encoder.release.model import Model

UTILITIES = ("information", "accuracy", "balanced_accuracy")
# A decision that is made less often than this is a solver's noise, or a rounding error.
_NEVER = 1e-4


def check_utility(utility: Any) -> str | np.ndarray:
    """The name of a utility, or its matrix of gains [action, class]."""
    if isinstance(utility, str):
        if utility not in UTILITIES:
            raise unknown("utility", utility, UTILITIES)
        return utility
    try:
        gains = np.array(utility, dtype=float)
    except (TypeError, ValueError):
        gains = np.empty(0)
    if gains.ndim != 2 or min(gains.shape) < 2 or not np.isfinite(gains).all():
        raise InputError(
            f"utility must be one of {', '.join(UTILITIES)}, or a matrix of finite gains with a "
            f"row for each of at least two actions and a column for each class: got {utility!r}."
        )
    return gains


def gains_of(utility: Any, p_s: np.ndarray, classes: list[Any]) -> np.ndarray | None:
    """The gain [action, class] that a utility stands for. None for information."""
    utility = check_utility(utility)
    if isinstance(utility, str):
        weights = {"accuracy": np.ones(len(p_s)), "balanced_accuracy": 1 / (len(p_s) * p_s)}
        return np.diag(weights[utility]) if utility in weights else None
    if utility.shape[1] != len(classes):
        raise InputError(
            f"utility has {utility.shape[1]} columns, and needs one for each of the "
            f"{len(classes)} classes, in this order: {', '.join(map(repr, classes[:20]))}."
        )
    return utility


def best_actions(gains: np.ndarray, p_s_given_u: np.ndarray) -> np.ndarray:
    """The action that gains most under each code."""
    return (p_s_given_u @ gains.T).argmax(axis=1)


def warn_if_one_decision(model: Model) -> None:
    """Warn of a model that is perfectly fair only because it always decides the same."""
    gains = model.gains
    decisions = model.decoder if gains is None else best_actions(gains, model.class_given_code)
    shares = np.bincount(decisions, model.code_shares)
    if shares.max() < 1 - _NEVER or model.amounts is not None:
        return
    is_class = gains is None or len(gains) == len(model.classes)
    decision = repr(model.classes[shares.argmax()]) if is_class else f"action {shares.argmax()}"
    way_out = (
        "The promise was weakened for want of people. Add some, or allow a larger budget."
        if model.is_weakened
        else "With a rare class, set utility to 'balanced_accuracy' or a matrix of gains, or use "
        "decode_proba."
    )
    warnings.warn(
        f"Every code decodes to {decision}, so a parity difference of 0 is no achievement. "
        + way_out,
        PrivFairWarning,
        stacklevel=4,
    )


def code_numbers(codes: Any, n_codes: int) -> np.ndarray:
    """Codes as integers, from integers or from one-hot rows."""
    try:
        given = np.asarray(codes, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Codes must be numbers: {error}.") from error
    if given.ndim == 2 and given.shape[1] == n_codes and (given.sum(axis=1) == 1).all():
        if np.isin(given, (0, 1)).all():
            given = given.argmax(axis=1)
    elif given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.ndim > 1 or not np.isin(given, np.arange(n_codes)).all():
        raise InputError(
            f"Codes must be integers from 0 to {n_codes - 1}, or one-hot rows of "
            f"width {n_codes}. These, of shape {np.shape(codes)}, are neither."
        )
    return given.astype(int)


def code_table(model: Model, decoded: np.ndarray) -> pd.DataFrame:
    """One row a code: its share, what it decodes to, and the probability of each class."""
    columns = {"share": model.code_shares, "decodes to": decoded}
    if (gains := model.gains) is not None:
        columns["action"] = best_actions(gains, model.class_given_code)
    chances = pd.DataFrame(model.class_given_code, columns=[f"p({own})" for own in model.classes])
    return pd.concat([pd.DataFrame(columns), chances], axis=1).rename_axis("code")
