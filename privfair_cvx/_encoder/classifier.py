"""The encoder and its decoder as one scikit-learn classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.multiclass import type_of_target

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.estimator import (
    NotFitted,
    PrivFairEncoder,
    fit_batches,
    fitted_model,
    training_batch,
)
from privfair_cvx._encoder.release.decoding import check_utility
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Numbering
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import as_frame
from privfair_cvx._encoder.train.training import plain_setting

if TYPE_CHECKING:
    from privfair_cvx._encoder.audit.results import Audit


class PrivFairClassifier(ClassifierMixin, BaseEstimator):
    """Encode each row with a `PrivFairEncoder`, and predict its label from the code alone.

    Every prediction rests on one random code, so every budget and promise about the codes holds
    for the predictions too. Two calls may therefore give one row different answers.
    Beside `utility`, it takes every parameter of `PrivFairEncoder` except `output`.

    Args:
        utility: "accuracy", "balanced_accuracy", "information", or a square matrix of gains
            [predicted class, true class] in the order of `classes_`.

    Attributes:
        encoder_: The fitted `PrivFairEncoder`. It holds `promise_` and `disclosure_`.
        classes_: The labels, exactly as they are written, in scikit-learn's order.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [["cook"], ["pilot"]] * 100, ["no", "yes"] * 100
        >>> sex = ["f"] * 100 + ["m"] * 100
        >>> model = pf.PrivFairClassifier(max_total_variation=0.05)
        >>> model.fit(X, y, sensitive_features=sex).score(X, y)
        1.0
    """

    # A router that dropped the groups or the ids would make claims false, so they are requested.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "ids": True}
    # A key is passed directly, so that no pipeline keeps or shows it.
    __metadata_request__predict: ClassVar = {"ids": UNUSED, "key": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"ids": UNUSED, "key": UNUSED}

    def __init__(
        self,
        *,
        utility: Any = "accuracy",
        n_codes: int | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        privacy: Any = "kl",
        fairness: str = "demographic_parity",
        max_leakage: float | None = None,
        max_unfairness: float | None = None,
        max_total_variation: float | None = None,
        ldp_epsilon: float | None = None,
        subject_to: Any = None,
        confidence: float | None = None,
        min_group_size: int | None = None,
        method: Any = "auto",
        quantiser: str = "auto",
        estimator: Any = None,
        categorical: Any = None,
        ordinary_features: Any = None,
        independent_rows: bool = False,
        n_bins: int | None = None,
        n_symbols: int | None = None,
        min_count: int | None = None,
        random_state: Any = 0,
        release_seed: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.utility = utility
        self.n_codes = n_codes
        self.alpha = alpha
        self.beta = beta
        self.privacy = privacy
        self.fairness = fairness
        self.max_leakage = max_leakage
        self.max_unfairness = max_unfairness
        self.max_total_variation = max_total_variation
        self.ldp_epsilon = ldp_epsilon
        self.subject_to = subject_to
        self.confidence = confidence
        self.min_group_size = min_group_size
        self.method = method
        self.quantiser = quantiser
        self.estimator = estimator
        self.categorical = categorical
        self.ordinary_features = ordinary_features
        self.independent_rows = independent_rows
        self.n_bins = n_bins
        self.n_symbols = n_symbols
        self.min_count = min_count
        self.random_state = random_state
        self.release_seed = release_seed
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        ids: Any = None,
    ) -> PrivFairClassifier:
        """Learn the encoder and its decoder.

        Args:
            X: The features. A sensitive column is one of them only if you put it here.
            y: The classes. Rows without one teach nothing about the label.
            sensitive_features: One column, or several whose intersections are the groups.
            sample_weight: Each row's weight. A promise still takes each row for one person.
            counts: How many different people each row stands for.
            ids: The person of each row, if some have several.

        Returns:
            The classifier.

        Examples:
            >>> import privfair_cvx as pf
            >>> model = pf.PrivFairClassifier(alpha=0).fit([[0], [1]] * 50, ["no", "yes"] * 50)
            >>> model.classes_.tolist()
            ['no', 'yes']
        """
        if getattr(y, "ndim", 1) == 2 and not isinstance(y, pd.DataFrame):
            y = column_or_1d(np.asarray(y), warn=True)
        encoder = PrivFairEncoder(**self.get_params(deep=False), output="integer")
        utility = check_utility(self.utility)
        if y is not None:
            order = _check_classes(as_frame(y, "y", allow_vector=True).column(0))
            if not isinstance(utility, str):
                if utility.shape != (len(order), len(order)):
                    raise InputError(
                        f"utility has the shape {utility.shape}. A classifier needs a row and a "
                        f"column for each of the {len(order)} classes. For other actions, use "
                        "PrivFairEncoder."
                    )
                places = np.argsort(order)
                encoder.utility = utility[np.ix_(places, places)]
        batch, names = training_batch(encoder, X, y, sensitive_features, sample_weight, counts, ids)
        batch = replace(batch, label=batch.label.declared())
        fit_batches(encoder, lambda: [batch], replace(names, categorical=batch.categorical_roles()))
        self._install(encoder)
        return self

    def predict(self, X: Any, *, ids: Any = None, key: str | bytes | None = None) -> np.ndarray:
        """Draw one code a row, and give the class that it stands for.

        Args:
            X: The features.
            ids: A record id for each row. With `key`, the same row always gets the same class.
            key: A secret of at least 16 bytes.

        Returns:
            One of `classes_` for each row.

        Examples:
            >>> import privfair_cvx as pf
            >>> model = pf.PrivFairClassifier(alpha=0).fit([[0], [1]] * 50, ["no", "yes"] * 50)
            >>> model.predict([[1], [0]]).tolist()
            ['yes', 'no']
        """
        return self._fitted().decode(self._codes(X, ids, key))

    def predict_proba(
        self, X: Any, *, ids: Any = None, key: str | bytes | None = None
    ) -> np.ndarray:
        """Draw one code a row, and give the chance of each class among the rows with that code.

        The draw is a fresh one. To describe the code that `predict` drew, give both methods the
        same `ids` and `key`.

        Args:
            X: The features.
            ids: A record id for each row.
            key: A secret of at least 16 bytes.

        Returns:
            The probabilities as [row, class], in the order of `classes_`.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y = [[0]] * 100 + [[1]] * 100, [0] * 80 + [1] * 120
            >>> pf.PrivFairClassifier(alpha=0).fit(X, y).predict_proba([[0]]).round(2).tolist()
            [[0.8, 0.2]]
        """
        return self._fitted().decode_proba(self._codes(X, ids, key))[:, self._order]

    def audit(self, X: Any, y: Any = None, **options: Any) -> Audit:
        """Measure accuracy and fairness by exact expectation, on rows that `fit` did not see.

        Args:
            X: The features.
            y: The classes.
            **options: `sensitive_features`, and the other keywords of `PrivFairEncoder.audit`.

        Returns:
            The encoder's `Audit`.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y, z = [[0], [1]] * 100, [0, 1] * 100, ["f"] * 100 + ["m"] * 100
            >>> model = pf.PrivFairClassifier().fit(X, y, sensitive_features=z)
            >>> round(model.audit(X, y, sensitive_features=z).parity_difference, 3)
            0.0
        """
        return self._fitted().audit(X, y, **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.input_tags.categorical = tags.non_deterministic = True
        return tags

    def _install(self, encoder: PrivFairEncoder) -> None:
        self.encoder_, self._order = encoder, _sorting(encoder.classes_)
        self.classes_ = encoder.classes_[self._order]
        self.n_features_in_ = encoder.n_features_in_
        if hasattr(encoder, "feature_names_in_"):
            self.feature_names_in_ = encoder.feature_names_in_
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _fitted(self) -> PrivFairEncoder:
        if not hasattr(self, "encoder_"):
            raise NotFitted("This PrivFairClassifier is not fitted yet. Call fit first.")
        return self.encoder_

    def _codes(self, X: Any, ids: Any, key: str | bytes | None) -> np.ndarray:
        encoder = self._fitted().set_params(release_seed=self.release_seed)
        return encoder.transform(X, ids=ids, key=key)


def model_in(item: Any, refusal: str) -> Model:
    """The model of a fitted encoder or classifier, with its present way of releasing codes."""
    if not isinstance(item, PrivFairEncoder | PrivFairClassifier):
        raise InputError(refusal)
    is_classifier = isinstance(item, PrivFairClassifier)
    encoder = item._fitted() if is_classifier else item
    model = fitted_model(encoder)
    now = {"output": encoder.output, "release_seed": plain_setting(item.release_seed)}
    return replace(model, parameters={**model.parameters, **now}, is_classifier=is_classifier)


def estimator_of(model: Model) -> PrivFairEncoder | PrivFairClassifier:
    """The fitted encoder or classifier around a model that was loaded."""
    encoder = PrivFairEncoder(**model.parameters)
    encoder._install(model, None)
    if not model.is_classifier:
        return encoder
    settings = {name: value for name, value in model.parameters.items() if name != "output"}
    classifier = PrivFairClassifier(**settings)
    classifier._install(encoder)
    if model.gains is not None:
        classifier.utility = model.gains[np.ix_(classifier._order, classifier._order)].tolist()
    return classifier


def _check_classes(label: Column) -> np.ndarray:
    """Refuse a label that is no class. For each class, give its place in the encoder's order."""
    label = label.declared()
    label = label.take(~label.missing())
    values = pd.Series(label.values[np.unique(label.index)]).infer_objects()
    if values.dtype.kind == "f" and type_of_target(values, input_name="y") == "continuous":
        raise InputError(
            "Unknown label type: y is continuous, and a classifier needs classes. "
            "PrivFairEncoder takes a continuous label."
        )
    classes = Numbering.of_classes()
    classes.add([label], len(label))
    return _sorting(np.fromiter(map(classes.label, classes.order()), object))


def _sorting(labels: np.ndarray) -> np.ndarray:
    """The order of `numpy.unique`, which scikit-learn's metrics assume."""
    try:
        return np.argsort(labels, kind="stable")
    except TypeError as error:
        raise InputError(f"The classes in y cannot be sorted: {error}. Use one type.") from error
