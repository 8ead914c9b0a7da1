"""The methods that measure an encoder on held-out rows: `audit` and `frontier`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from privfair_cvx._encoder.audit.auditing import Request, audit_model
from privfair_cvx._encoder.audit.frontier import N_FOLDS, HeldOutFrontier, held_out_frontier
from privfair_cvx._encoder.audit.results import Audit
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batches
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import Frame, as_frame, batch_of, check_aligned


class AuditMixin(ABC):
    """Gives `audit` and `frontier` to a scikit-learn estimator that fits a model."""

    _model: Model

    @abstractmethod
    def _columns(self, frame: Frame) -> list[Column]:
        """The columns that the quantiser reads. It raises if the estimator is not fitted."""

    def audit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        subject_to: Any = None,
        max_drift: float | None = None,
        pos_label: Any = None,
    ) -> Audit:
        """Measure accuracy, fairness, leakage and drift on rows that `fit` did not see.

        Args:
            X: The features.
            y: The labels. Without them, or for a row that lacks one, the audit gives every
                figure that needs none, such as parity.
            sensitive_features: One column, or several whose intersections are the groups.
                Without them, the audit gives no figure of fairness.
            sample_weight: Whole numbers count as repeated rows; other weights are relative.
            subject_to: Budgets to check in place of the model's own.
            max_drift: A limit on `drift`, which is then checked beside the budgets.
            pos_label: The decision that counts as being selected, for the selection rates and
                the error rates. The default is the second of two classes, and none of more.

        Returns:
            The figures. Printing them shows the main ones.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y = [[0], [1]] * 400, ["no", "yes"] * 400
            >>> z = ["f", "m", "f", "f", "f", "m", "m", "m"] * 100
            >>> encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.1)
            >>> audit = encoder.fit(X, y, sensitive_features=z).audit(X, y, sensitive_features=z)
            >>> round(audit.accuracy, 2), round(audit.parity_difference, 2)
            (0.6, 0.1)
        """
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        frame = as_frame(X, "X")
        features = self._columns(frame)
        labels = np.full(frame.n_rows, np.nan) if y is None else y
        batch = batch_of(features, frame.n_rows, labels, sensitive_features, sample_weight)
        request = Request(
            label=self._model.names.label if y is None else batch.label.name,
            sensitive=tuple(column.name for column in batch.sensitive),
            is_weighted=sample_weight is not None,
            subject_to=subject_to,
            max_drift=max_drift,
            pos_label=pos_label,
        )
        return audit_model(self._model, [batch], request)

    def frontier(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        n_folds: int = N_FOLDS,
        **values: Any,
    ) -> HeldOutFrontier:
        """Cross-validate the encoder at several budgets, to see what each costs on new rows.

        The rows are dealt at random into folds, by `random_state`. At each setting, a copy of the
        encoder is fitted without each fold in turn and audited on it. The encoder itself need not
        be fitted, and is not changed. Only the first fit gives its warnings.

        Args:
            X: The rows, as in `fit`.
            y: Their labels.
            sensitive_features: Their groups.
            sample_weight: Their weights.
            n_folds: How many fits each setting takes.
            **values: A list of values for any of the encoder's parameters, or for a number that
                the text of `subject_to` names. Every combination is tried.

        Returns:
            The figures, to print, to turn into a table, or to draw with `plots.frontier`. A
            setting that cannot be fitted has an error in place of figures.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y = [[0], [1]] * 1200, ["no", "yes"] * 1200
            >>> z = ["f", "m", "f", "f", "f", "m", "m", "m"] * 300
            >>> encoder = pf.PrivFairEncoder(utility="accuracy")
            >>> front = encoder.frontier(X, y, sensitive_features=z, max_total_variation=[0.1, 1])
            >>> front.to_frame()["accuracy"].round(1).tolist()
            [0.6, 1.0]
        """
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        frame = as_frame(X, "X")
        table = batch_of([], frame.n_rows, y, sensitive_features, sample_weight)

        def trial(changes: dict[str, Any], training: Batches, held_out: Batches) -> Any:
            (fitted,), (held,) = training(), held_out()
            copy = clone(self).set_params(**changes)
            copy.fit(X, y, sensitive_features=sensitive_features, sample_weight=fitted.weights)
            return copy._model, [replace(held, features=copy._columns(frame))]

        parameters = clone(self).get_params(deep=False)
        return held_out_frontier(trial, lambda: [table], parameters, values, n_folds)
