"""The scikit-learn face of the method: rows in, private and fair codes out."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED

from privfair_cvx._base.errors import InputError, PrivFairError, unknown
from privfair_cvx._base.interrupts import heeding_interrupts
from privfair_cvx._encoder.audit.mixin import AuditMixin
from privfair_cvx._encoder.quantise.columns import QuickFrame
from privfair_cvx._encoder.quantise.quantising import WIDE, Unseen, learner_of
from privfair_cvx._encoder.release.decoding import code_numbers, code_table
from privfair_cvx._encoder.release.draws import Randomness
from privfair_cvx._encoder.release.model import Model, Names, Promise
from privfair_cvx._encoder.tables.batches import Batches, label_array
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import Frame, as_frame, batch_of, beside, check_aligned
from privfair_cvx._encoder.tables.limits import check_features
from privfair_cvx._encoder.train.training import Fit, plain_setting, train

if TYPE_CHECKING:
    from privfair_cvx._model.language.results import Certificate, Result

_OUTPUTS = ("one_hot", "integer")
_RELEASING = ("output", "release_seed")
_CERTIFY_SECONDS = 30.0


class NotFitted(PrivFairError, NotFittedError):
    """The encoder was used before `fit`."""


class PrivFairEncoder(AuditMixin, TransformerMixin, BaseEstimator):
    """Turn each row into one random code that tells the label and hides the rest.

    `fit` quantises the rows into symbols Y, then finds the channel p(u|y) that maximizes

        utility − beta · leakage − alpha · unfairness

    within the budgets. S is the label, and Z the group. `transform` draws a code U for each row,
    and needs neither. Columns may hold text, numbers and missing values.

    Args:
        utility: "information" for I(S;U). "accuracy", "balanced_accuracy" or a matrix of gains
            [action, class] give one code an action, proved the best for any number of classes.
        n_codes: The most codes, and the width of the one-hot output. None: as many as needed.
        alpha: The weight on unfairness. 20 if no budget limits unfairness.
        beta: The weight on leakage. 0.005 under "information" if no budget limits leakage.
        privacy: The name of the leakage's divergence, or an `FDivergence`.
        fairness: "demographic_parity" or "equalized_odds".
        max_leakage: A budget in place of `beta`. Like the next two, it holds on the quantised
            training rows; `audit` measures other rows.
        max_unfairness: A budget in place of `alpha`.
        max_total_variation: A cap on the distance between any two groups' codes.
        ldp_epsilon: Local differential privacy of one release. It holds for any two rows.
        subject_to: Further constraints on S, Z and Y, from `pf.terms` or as their text, such as
            `"total_variation(Z, given=S) <= 0.05"`. A sensitive column goes by its name, as in
            `"total_variation(race) <= 0.02"`.
        confidence: Makes every budget on total variation hold in the population with this
            probability. Half the rows are set aside to test a choice of two actions between two
            groups, and otherwise three in ten.
        min_group_size: Smaller groups are pooled into one.
        method: The name of a method of `Problem.solve`, or its settings.
        quantiser: "cells" for exact combinations, "scores" for clusters of cross-fitted
            estimates, or "auto" to choose by the number of combinations.
        estimator: A scikit-learn classifier to give the scores, in place of the built-in ones.
            Clones of it learn the label and the group from X as you pass it, and are
            cross-fitted. Such an encoder can be pickled, and no model file or device holds it.
        categorical: Columns of X, y or sensitive_features, by name, or of X by position, whose
            values are categories exactly as written. A categorical dtype says so by itself.
        n_bins: The most bins of a numeric column.
        n_symbols: The most clusters of "scores".
        min_count: The fewest training rows a symbol may rest on; rarer ones are pooled. 1 pools
            nothing. None: chosen from the number of rows, and at most 20.
        output: "one_hot", of shape (rows, codes), or "integer", of shape (rows, 1).
        random_state: Governs fitting, and never the release.
        release_seed: Makes the draws repeatable, and so predictable: for experiments only.
        progress: Whether `fit` shows its steps. None: on a terminal, after a second.

    Attributes:
        channel_: p(u|y), as [symbol, code].
        classes_: The labels, sorted; for a continuous label, the names of its bands.
        groups_: The names of the groups; with several sensitive columns, of their intersections.
        n_codes_: The number of columns of `channel_`.
        quantiser_: "cells" or "scores".
        promise_: What `confidence` promises, and on how many rows. Otherwise None.
        result_: The solver's `Result`. It holds the training counts, so it is None after `load`.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [["cook"], ["pilot"]] * 100, ["no", "yes"] * 100
        >>> sex = ["f"] * 100 + ["m"] * 100
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.05)
        >>> codes = encoder.fit(X, y, sensitive_features=sex).transform([["pilot"], ["cook"]])
        >>> encoder.decode(codes).tolist()
        ['yes', 'no']
    """

    promise_: Promise | None
    result_: Result | None
    _certificate: Certificate | None

    # A router that dropped the groups would give unfair codes, so they are requested by default.
    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    # A key is passed to `transform` directly, so that no pipeline keeps or shows it.
    __metadata_request__transform: ClassVar = {"ids": UNUSED, "key": UNUSED}

    def __init__(
        self,
        *,
        utility: Any = "information",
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
        n_bins: int | None = None,
        n_symbols: int | None = None,
        min_count: int | None = None,
        output: str = "one_hot",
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
        self.n_bins = n_bins
        self.n_symbols = n_symbols
        self.min_count = min_count
        self.output = output
        self.random_state = random_state
        self.release_seed = release_seed
        self.progress = progress

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> PrivFairEncoder:
        """Learn the quantiser and the channel.

        Args:
            X: The features. A sensitive column is one of them only if you put it here.
            y: The labels. Rows without one are left out.
            sensitive_features: One column, or several whose intersections are the groups.
            sample_weight: Whole numbers count as repeated rows; other weights are relative.
        """
        fit_frame(self, X, y, sensitive_features, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Fit, and encode the training rows by their cross-fitted symbols.

        A model trained on these codes then sees them as they will be for new rows, which
        `fit(X, y).transform(X)` would not give under the quantiser "scores".
        """
        usable, cross_fitted = fit_frame(self, X, y, sensitive_features, sample_weight)
        symbols, _ = self._symbols(X)
        if cross_fitted is not None:
            symbols[usable] = cross_fitted
        return self._release(symbols, self._randomness.uniforms(len(symbols), self.release_seed))

    def transform(self, X: Any, *, ids: Any = None, key: str | bytes | None = None) -> np.ndarray:
        """Draw one code a row, from the operating system's randomness.

        Fresh draws for one person add up to more than one reveals. With a record id for each row
        and a secret `key`, the same row of the same person always gets the same code. The key is
        never stored.
        """
        if (ids is None) != (key is None):
            raise InputError("A repeatable release needs both ids and key.")
        check_aligned(X=X, ids=ids)
        symbols, unseen = self._symbols(X)
        if key is None:
            uniforms = self._randomness.uniforms(len(symbols), self.release_seed)
        else:
            given = beside(ids, "ids", len(symbols)).cells(0)
            uniforms = self._model.keyed_uniforms(key, given, symbols)
        unseen.report(self._model.quantiser)
        return self._release(symbols, uniforms)

    def decode(self, codes: Any) -> np.ndarray:
        """The label that each code stands for, given as one-hot rows or as integers.

        That is its most likely class, or the one that gains most under the fitted `utility`. For
        a continuous label it is the code's mean.
        """
        model = fitted_model(self)
        numbers = code_numbers(codes, self.n_codes_)
        if model.amounts is not None:
            return np.array(model.amounts.means)[numbers]
        return self.classes_[model.decoder[numbers]]

    def decode_proba(self, codes: Any) -> np.ndarray:
        """The probability of each of `classes_`, as [row, class]."""
        return fitted_model(self).p_s_given_u[code_numbers(codes, self.n_codes_)]

    def code_table(self) -> pd.DataFrame:
        """One row a code: its share, what it decodes to, and the probability of each class."""
        return code_table(fitted_model(self), self.decode(np.arange(self.n_codes_)))

    def quantise(self, X: Any) -> np.ndarray:
        """Each row's symbol, which indexes `channel_`, or −1 if it has none. Never release it."""
        return self._symbols(X)[0]

    def count_unseen(self, X: Any) -> int:
        """How many rows hold a value or combination that was unseen or too rare in training."""
        return self._symbols(X)[1].n_rows

    def channel_table(self) -> pd.DataFrame:
        """The learned map: one row a symbol, with what it stands for and each code's chance."""
        model = fitted_model(self)
        symbols = model.quantiser.describe([str(label) for label in model.classes], model.groups)
        codes = pd.DataFrame(model.channel, columns=_code_names(self.n_codes_))
        return pd.concat([symbols, codes], axis=1).rename_axis("symbol")

    @property
    def certificate_(self) -> Certificate | None:
        """How far the channel can be from the best one for these symbols. None after `load`.

        If the method made no certificate, the first use computes one, for at most 30 seconds.
        """
        model = fitted_model(self)
        if self._certificate is None and self.result_ is not None:
            channel = model.channel if is_weakened(model) else self.result_.channel
            self._certificate = self.result_.problem.certify(channel, time_limit=_CERTIFY_SECONDS)
        return self._certificate

    @property
    def fingerprint_(self) -> str:
        """Names what the codes mean. A saved model, its exports and its reports carry it too."""
        return fitted_model(self).fingerprint

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`code_0`, `code_1`, ... for one-hot output, and `code` for integers."""
        names = fitted_model(self).names
        if input_features is not None and len(input_features) != len(names.features):
            raise InputError(f"input_features should have length equal to {len(names.features)}.")
        if input_features is not None and names.are_given and (*input_features,) != names.features:
            raise InputError("input_features is not equal to feature_names_in_.")
        return np.array(_code_names(self.n_codes_) if self._one_hot() else ["code"], dtype=object)

    def __dir__(self) -> list[str]:
        # A notebook's display reads every listed attribute, and this one may start the certifier.
        return [name for name in super().__dir__() if name != "certificate_"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.input_tags.categorical = tags.non_deterministic = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _install(self, model: Model, result: Result | None) -> None:
        self._model, self._randomness = model, Randomness()
        self._certificate = None if result is None or is_weakened(model) else result.certificate
        self.promise_ = model.promise
        self.result_ = result
        self.channel_ = model.channel
        self.n_codes_ = model.channel.shape[1]
        self.quantiser_ = model.quantiser.kind
        self.classes_ = label_array(model.labels or model.classes)
        self.groups_ = np.array(model.groups, dtype=object)
        self.n_features_in_ = len(model.names.features)
        if model.names.are_given:
            self.feature_names_in_ = np.array(model.names.features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _columns(self, frame: Frame) -> list[Column]:
        """The columns that the quantiser reads: by name if both sides have names."""
        model = fitted_model(self)
        wanted = [column.position for column in model.quantiser.columns]
        keeps_cells = learner_of(model.quantiser) is not None
        if keeps_cells or any(column.scale for column in model.quantiser.columns):
            frame = QuickFrame.of(frame, keeps_cells=keeps_cells)
        return frame.select(model.names.features, model.names.are_given, wanted)

    def _symbols(self, X: Any) -> tuple[np.ndarray, Unseen]:
        model, frame, unseen = fitted_model(self), as_frame(X, "X"), Unseen()
        return unseen.symbols(model.quantiser, self._columns(frame), frame.n_rows), unseen

    def _one_hot(self) -> bool:
        if self.output not in _OUTPUTS:
            raise unknown("output", self.output, _OUTPUTS)
        return self.output == "one_hot"

    def _release(self, symbols: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        codes = self._model.release(symbols, uniforms)[:, None]
        return (codes == np.arange(self.n_codes_)).astype(float) if self._one_hot() else codes


def _code_names(n_codes: int) -> list[str]:
    return [f"code_{code}" for code in range(n_codes)]


def fitted_model(encoder: PrivFairEncoder) -> Model:
    """The model inside a fitted encoder."""
    if not hasattr(encoder, "_model"):
        raise NotFitted("This PrivFairEncoder is not fitted yet. Call fit first.")
    return encoder._model


def model_to_save(encoder: PrivFairEncoder) -> Model:
    """The model with its fitted settings, and the two that only say how it releases codes."""
    model, now = fitted_model(encoder), {n: plain_setting(getattr(encoder, n)) for n in _RELEASING}
    return replace(model, settings={**model.settings, **now})


def encoder_of(model: Model) -> PrivFairEncoder:
    """A fitted encoder around a model that was loaded."""
    encoder = PrivFairEncoder(**model.settings)
    encoder._install(model, None)
    return encoder


def fit_frame(
    encoder: PrivFairEncoder,
    X: Any,
    y: Any,
    sensitive_features: Any,
    sample_weight: Any,
    *,
    label_is_class: bool = False,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fit on a table in memory, and return which rows were used and their cross-fitted symbols."""
    encoder._one_hot()
    check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
    frame = as_frame(X, "X")
    if not frame.names:
        raise InputError(
            f"X has 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required."
        )
    check_features(len(frame.names))
    if encoder.estimator is not None or len(frame.names) >= WIDE:
        frame = QuickFrame.of(frame, keeps_cells=encoder.estimator is not None)
    batch = batch_of(frame.columns(), frame.n_rows, y, sensitive_features, sample_weight)
    batch = batch.declared(encoder.categorical)
    if label_is_class:
        batch = replace(batch, label=batch.label.declared())
    names = Names(
        tuple(frame.names),
        frame.is_named,
        batch.label.name,
        tuple(column.name for column in batch.sensitive),
        categorical=batch.categorical_roles(),
    )
    fit = fit_batches(encoder, lambda: [batch], names, weighted=sample_weight is not None)
    (fitted,) = fit.fitted()
    return fitted.usable(), fit.table.cross_fitted


def fit_batches(
    encoder: PrivFairEncoder, batches: Batches, names: Names, *, weighted: bool = False
) -> Fit:
    """Fit an encoder on a table that is read in batches. `weighted`: the user gave weights."""
    with heeding_interrupts():
        fit = train(batches, names, encoder.get_params(deep=False), weighted)
    encoder._install(fit.model, fit.result)
    return fit


def is_weakened(model: Model) -> bool:
    """Whether a promise mixed a constant code into the channel that the solver found."""
    return model.promise is not None and model.promise.is_weakened
