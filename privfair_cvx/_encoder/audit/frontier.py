"""What an encoder really offers: each setting is fitted, and then audited on other rows."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.checks import check_count
from privfair_cvx._base.errors import InputError, PrivFairError, PrivFairWarning, unknown
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._base.threads import ignoring
from privfair_cvx._encoder.audit.auditing import audit_training_rows
from privfair_cvx._encoder.audit.results import HEADLINES, Audit
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batches
from privfair_cvx._encoder.tables.people import dealt
from privfair_cvx._model.language.text import read_constraint
from privfair_cvx._solve.frontier.grid import Setting, lay_out, shown

N_FOLDS = 3  # Each fit then has two thirds of the rows, and a point costs about two full fits.
_MOST_FOLDS = 100
FIGURES = (
    *("accuracy", "balanced_accuracy", "gain", "utility", "r2", "auc"),
    *("total_variation", "parity_difference", "equalized_odds_difference", "four_fifths_ratio"),
    *("second_draw_disagreement", "leakage", "unfairness"),
)

# Fits a model with some parameters changed on the first batches. It returns the model, and the
# second batches with the features that it was given.
Trial = Callable[[dict[str, Any], Batches, Batches], tuple[Model, Batches]]


@dataclass(frozen=True)
class HeldOutPoint:
    """One setting, with an audit of each fold or else the error that stopped it."""

    settings: Setting
    audits: tuple[Audit, ...]
    n_weakened: int
    error: str | None

    def values(self, figure: str) -> list[float]:
        """A figure in each fold that has it."""
        return [own for audit in self.audits if (own := getattr(audit, figure)) is not None]

    def mean(self, figure: str) -> float:
        """A figure's mean over the folds, or NaN if none has it."""
        return float(np.mean(own)) if (own := self.values(figure)) else np.nan


class HeldOutFrontier:
    """An encoder's figures on held-out rows, for each of several settings.

    `PrivFairEncoder.frontier` makes one. Printing it shows the main figures, and
    `plots.frontier` draws it. The figures are estimates, and none is proved.

    Attributes:
        headline: The figure that the encoder was fitted to raise, as in `Audit`.
        baseline: That figure without the codes.
        n_folds: How many fits and audits each row of the table is the mean of.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [[0], [1]] * 1200, ["no", "yes"] * 1200
        >>> z = ["f", "m", "f", "f", "f", "m", "m", "m"] * 300
        >>> encoder = pf.PrivFairEncoder(utility="accuracy")
        >>> front = encoder.frontier(X, y, sensitive_features=z, max_total_variation=[0.1, 1])
        >>> front.headline, round(front.baseline, 1), front.n_folds
        ('accuracy', 0.5, 3)
    """

    def __init__(self, points: list[HeldOutPoint], n_folds: int) -> None:
        self._points, self.n_folds = points, n_folds
        audits = [audit for point in points for audit in point.audits]
        self._first = audits[0]
        is_shared = all(audit.headline == self._first.headline for audit in audits)
        self.headline = self._first.headline if is_shared else "accuracy"
        baseline = HEADLINES[self.headline][1]
        self.baseline = float(np.mean([getattr(a, baseline) for a in audits])) if baseline else 0.0

    def to_frame(self) -> pd.DataFrame:
        """The figures as a table.

        Returns:
            One row a setting. After the settings come the headline, its standard deviation over
            the folds as `<headline>_std`, and other figures of `Audit`, each the mean of the
            folds. `weakened` counts the folds whose promise was weakened, and `error` says why a
            setting has no figures.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y = [[0], [1]] * 1200, ["no", "yes"] * 1200
            >>> z = ["f", "m", "f", "f", "f", "m", "m", "m"] * 300
            >>> encoder = pf.PrivFairEncoder(utility="accuracy")
            >>> front = encoder.frontier(X, y, sensitive_features=z, max_total_variation=[0.1, 1])
            >>> front.to_frame()[["max_total_variation", "accuracy", "total_variation"]].round(1)
               max_total_variation  accuracy  total_variation
            0                  0.1       0.6              0.1
            1                  1.0       1.0              0.5
        """
        present = [name for name in FIGURES if any(p.values(name) for p in self._points)]
        rows = []
        for point in self._points:
            spread = np.std(point.values(self.headline), ddof=1) if point.audits else np.nan
            figures = {self.headline: point.mean(self.headline), f"{self.headline}_std": spread}
            figures |= {name: point.mean(name) for name in present}
            rows.append(
                {setting_column(name): value for name, value in point.settings.items()}
                | figures
                | {"weakened": point.n_weakened, "error": point.error}
            )
        return pd.DataFrame(rows)

    def _main_figures(self) -> pd.DataFrame:
        """The columns that are printed."""
        frame, names = self.to_frame(), list(map(setting_column, self._points[0].settings))
        names += [self.headline, f"{self.headline}_std", "accuracy", "total_variation"]
        is_conditional = self._first.fairness == "equalized_odds" or any(
            "given" in check.budget for check in self._first.budgets
        )
        names.append("equalized_odds_difference" if is_conditional else "parity_difference")
        if frame["weakened"].any():
            names.append("weakened")
        return frame[[name for name in dict.fromkeys(names) if name in frame]]

    def _printed(self) -> pd.DataFrame:
        """The main figures as text."""
        frame = self._main_figures()
        settings = frame.iloc[:, : len(self._points[0].settings)].map(shown)
        figures = frame.drop(columns=settings.columns).map(_four_places)
        return pd.concat([settings, figures], axis=1)

    def __str__(self) -> str:
        name = HEADLINES[self.headline][0]
        errors = dict.fromkeys(point.error for point in self._points if point.error)
        return "\n".join(
            [
                self._printed().to_string(index=False),
                "",
                f"Means over {self.n_folds} folds of held-out rows. Without the codes, the {name} "
                f"is {self.baseline:z.4f}.",
                *(f"A setting has no figures: {error}" for error in errors),
            ]
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</pre>'


def _four_places(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:z.4f}" if isinstance(value, float) else str(value)


def setting_column(name: str) -> str:
    """A setting's column in the table. The encoder's `utility` is also the name of a figure."""
    return f"{name}_setting" if name in (*FIGURES, "weakened", "error") else name


def held_out_frontier(
    trial: Trial,
    batches: Batches,
    parameters: Mapping[str, Any],
    swept: dict[str, Any],
    n_folds: int,
) -> HeldOutFrontier:
    """Cross-validate each combination of the swept values, all on the same folds.

    `parameters` are the encoder's own. A swept name is one of them, or a number that the text of
    its `subject_to` names.
    """
    check_count("n_folds", n_folds, 2, _MOST_FOLDS)
    grid, changes = lay_out(
        lambda **values: _changes(values, parameters), swept, "max_total_variation=[0.02, 0.1]"
    )
    seed = parameters["random_state"]
    stream = [seed if isinstance(seed, int) and seed >= 0 else 0, 2]  # Apart from those of a fit.
    folds = [dealt(batches, [1 / n_folds] * n_folds, fold, stream) for fold in range(n_folds)]
    points: list[HeldOutPoint] = []
    errors: list[PrivFairError] = []
    with progress_bar(None, "fits", len(grid) * n_folds) as bar:
        for settings, changed in zip(grid, changes, strict=True):
            audits, n_weakened = [], 0
            try:
                for fold, parts in enumerate(folds):
                    # The first fit says what is odd about the table. The others would repeat it.
                    is_first = not fold and len(points) == len(errors)
                    with nullcontext() if is_first else ignoring(PrivFairWarning):
                        model, held_out = trial(changed, *parts)
                        audits.append(audit_training_rows(model, held_out, with_proxies=False))
                    n_weakened += model.is_weakened
                    bar.update()
                points.append(HeldOutPoint(settings, tuple(audits), n_weakened, None))
            except PrivFairError as error:
                errors.append(error)
                points.append(HeldOutPoint(settings, (), 0, str(error)))
    if len(errors) == len(points):
        raise errors[0]
    return HeldOutFrontier(points, n_folds)


def _changes(values: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The encoder's parameters that one point of the grid changes."""
    changes = {name: value for name, value in values.items() if _is_parameter(name, parameters)}
    numbers = {name: value for name, value in values.items() if name not in changes}
    if not numbers:
        return changes
    given = changes.get("subject_to", parameters["subject_to"])
    items = list(given) if isinstance(given, list | tuple) else [given]
    texts = " ".join(item for item in items if isinstance(item, str))
    if strangers := [name for name in numbers if name not in re.findall(r"\w+", texts)]:
        raise InputError(
            f"{unknown('setting', strangers[0], parameters)} A number that the text of subject_to "
            "names can be swept too."
        )
    read = [read_constraint(item, numbers) if isinstance(item, str) else item for item in items]
    return changes | {"subject_to": read}


def _is_parameter(name: str, parameters: Collection[str]) -> bool:
    return name.partition("__")[0] in parameters  # As in estimator__C.
