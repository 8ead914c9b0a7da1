"""The scikit-learn face of the method: rows in, private and fair codes out."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED

from privfair_cvx._base.errors import InputError, PrivFairError, unknown
from privfair_cvx._encoder.audit.auditing import Request, audit_model
from privfair_cvx._encoder.audit.frontier import N_FOLDS, HeldOutFrontier, held_out_frontier
from privfair_cvx._encoder.audit.results import Audit
from privfair_cvx._encoder.audit.streams import Disclosure
from privfair_cvx._encoder.quantise.columns import QuickFrame
from privfair_cvx._encoder.quantise.quantising import WIDE, Unseen, learner_of
from privfair_cvx._encoder.release.decoding import code_numbers, code_table
from privfair_cvx._encoder.release.draws import Randomness
from privfair_cvx._encoder.release.model import Model, Names, Promise
from privfair_cvx._encoder.tables.batches import Batch, Batches, label_array
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import Frame, as_frame, batch_of, beside, check_aligned
from privfair_cvx._encoder.tables.limits import check_features
from privfair_cvx._encoder.train.training import Fit, train

if TYPE_CHECKING:
    from privfair_cvx._model.language.results import Certificate, Result

_OUTPUTS = ("one_hot", "integer")
_CERTIFY_SECONDS = 30.0


class NotFitted(PrivFairError, NotFittedError):
    """The encoder was used before `fit`."""


class PrivFairEncoder(TransformerMixin, BaseEstimator):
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
            probability. Half the people are set aside to test a choice of two actions between two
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
        ordinary_features: Columns of X, by name or position, that look like ids and are not.
        independent_rows: Says that each row is another person, although the groups come in runs.
        n_bins: The most bins of a numeric column.
        n_symbols: The most clusters of "scores".
        min_count: The fewest people that a symbol may rest on; rarer ones are pooled. 1 pools
            nothing. None: chosen from the number of people, and at most 20.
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
        promise_: What `confidence` promises, and what that assumes. Otherwise None.
        disclosure_: With ids, how well a person's codes together reveal their group. Otherwise,
            and after `load`, None.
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
    disclosure_: Disclosure | None
    result_: Result | None
    _certificate: Certificate | None

    # A router that dropped the groups or the ids would make claims false, so they are requested.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "ids": True}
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
        ordinary_features: Any = None,
        independent_rows: bool = False,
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
        self.ordinary_features = ordinary_features
        self.independent_rows = independent_rows
        self.n_bins = n_bins
        self.n_symbols = n_symbols
        self.min_count = min_count
        self.output = output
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
    ) -> PrivFairEncoder:
        """Learn the quantiser and the channel.

        Args:
            X: The features. A sensitive column is one of them only if you put it here.
            y: The labels. Rows without one are left out.
            sensitive_features: One column, or several whose intersections are the groups.
            sample_weight: Each row's weight. A promise still takes each row for one person.
            counts: How many different people each row stands for.
            ids: The person of each row, if some have several. Each person then weighs the same.
        """
        batch, names = training_batch(self, X, y, sensitive_features, sample_weight, counts, ids)
        fit_batches(self, lambda: [batch], names)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        ids: Any = None,
    ) -> np.ndarray:
        """Fit, and encode the training rows by their cross-fitted symbols.

        A model trained on these codes then sees them as they will be for new rows, which
        `fit(X, y).transform(X)` would not give under the quantiser "scores".
        """
        batch, names = training_batch(self, X, y, sensitive_features, sample_weight, counts, ids)
        fit = fit_batches(self, lambda: [batch], names)
        symbols, _ = self._symbols(X)
        if self.quantiser_ == "scores":
            (fitted,) = fit.fitted()
            symbols[fitted.usable()] = fit.table.symbols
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

    def audit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        ids: Any = None,
        independent_rows: bool = False,
        subject_to: Any = None,
        max_drift: float | None = None,
        pos_label: Any = None,
    ) -> Audit:
        """Measure accuracy, fairness, leakage and drift on people that `fit` did not see.

        Args:
            X: The features.
            y: The labels. Without them, or for a row that lacks one, the audit gives every
                figure that needs none, such as parity.
            sensitive_features: One column, or several whose intersections are the groups.
                Without them, the audit gives no figure of fairness.
            sample_weight: Each row's weight. A bound still takes each row for one person.
            counts: How many different people each row stands for.
            ids: The person of each row, if some have several.
            independent_rows: Says that each row is another person, although the groups come in
                runs.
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
        frame = as_frame(X, "X")
        features = self._columns(frame)
        labels = np.full(frame.n_rows, np.nan) if y is None else y
        batch = batch_of(
            X, features, frame.n_rows, labels, sensitive_features, sample_weight, counts, ids
        )
        request = Request(
            label=self._model.label if y is None else batch.label.name,
            sensitive=tuple(column.name for column in batch.sensitive),
            independent_rows=independent_rows,
            subject_to=subject_to,
            max_drift=max_drift,
            pos_label=pos_label,
        )
        return audit_model(self._model, lambda: [batch], request)

    def frontier(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        ids: Any = None,
        n_folds: int = N_FOLDS,
        **values: Any,
    ) -> HeldOutFrontier:
        """Cross-validate the encoder at several budgets, to see what each costs on new rows.

        The people are dealt at random into folds, by `random_state`. At each setting, a copy of the
        encoder is fitted without each fold in turn and audited on it. The encoder itself need not
        be fitted, and is not changed. Only the first fit gives its warnings.

        Args:
            X: The rows, as in `fit`.
            y: Their labels.
            sensitive_features: Their groups.
            sample_weight: Their weights.
            counts: How many different people each stands for.
            ids: The person of each.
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
        given = X, y, sensitive_features, sample_weight, counts, ids
        table = batch_of(X, [], as_frame(X, "X").n_rows, *given[1:])

        def trial(changes: dict[str, Any], training: Batches, held_out: Batches) -> Any:
            # A setting may change how X is read, so only the weights are taken from the parts.
            copy, (fitted,), (held,) = clone(self).set_params(**changes), training(), held_out()
            batch, names = training_batch(copy, *given)
            fit = fit_batches(copy, lambda: [replace(batch, weights=fitted.weights)], names)
            return fit.model, lambda: [replace(batch, weights=held.weights)]

        parameters = clone(self).get_params(deep=False)
        return held_out_frontier(trial, lambda: [table], parameters, values, n_folds)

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
        return fitted_model(self).class_given_code[code_numbers(codes, self.n_codes_)]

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
            channel = model.channel if model.is_weakened else self.result_.channel
            self._certificate = self.result_.problem.certify(channel, time_limit=_CERTIFY_SECONDS)
        return self._certificate

    @property
    def fingerprint_(self) -> str:
        """Names what the codes mean. A saved model, its exports and its reports carry it too."""
        return fitted_model(self).fingerprint

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`code_0`, `code_1`, ... for one-hot output, and `code` for integers."""
        names = fitted_model(self)
        if input_features is not None and len(input_features) != len(names.features):
            raise InputError(f"input_features should have length equal to {len(names.features)}.")
        if (
            input_features is not None
            and names.features_are_named
            and (*input_features,) != names.features
        ):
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

    def _install(self, model: Model, fit: Fit | None) -> None:
        self._model, self._randomness = model, Randomness()
        result, self.disclosure_ = (None, None) if fit is None else (fit.result, fit.disclosure)
        self._certificate = None if result is None or model.is_weakened else result.certificate
        self.promise_ = model.promise
        self.result_ = result
        self.channel_ = model.channel
        self.n_codes_ = model.channel.shape[1]
        self.quantiser_ = model.quantiser.kind
        self.classes_ = label_array(model.labels or model.classes)
        self.groups_ = np.array(model.groups, dtype=object)
        self.n_features_in_ = len(model.features)
        if model.features_are_named:
            self.feature_names_in_ = np.array(model.features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _columns(self, frame: Frame) -> list[Column]:
        """The columns that the quantiser reads: by name if both sides have names."""
        model = fitted_model(self)
        wanted = [column.position for column in model.quantiser.columns]
        keeps_cells = learner_of(model.quantiser) is not None
        if keeps_cells or any(column.scale for column in model.quantiser.columns):
            frame = QuickFrame.of(frame, keeps_cells=keeps_cells)
        return frame.select(model.features, model.features_are_named, wanted)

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


def training_batch(encoder: PrivFairEncoder, X: Any, *beside_X: Any) -> tuple[Batch, Names]:
    """The arguments of `fit` as one batch, and the names of its columns."""
    encoder._one_hot()
    frame = as_frame(X, "X")
    if not frame.names:
        raise InputError(
            f"X has 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required."
        )
    check_features(len(frame.names))
    if encoder.estimator is not None or len(frame.names) >= WIDE:
        frame = QuickFrame.of(frame, keeps_cells=encoder.estimator is not None)
    batch = batch_of(X, frame.columns(), frame.n_rows, *beside_X).declared(encoder.categorical)
    sensitive = tuple(column.name for column in batch.sensitive)
    names = Names(tuple(frame.names), frame.is_named, batch.label.name, sensitive)
    return batch, replace(names, categorical=batch.categorical_roles())


def fit_batches(encoder: PrivFairEncoder, batches: Batches, names: Names) -> Fit:
    """Fit an encoder on a table that is read in batches."""
    fit = train(batches, names, encoder.get_params(deep=False))
    encoder._install(fit.model, fit)
    return fit
