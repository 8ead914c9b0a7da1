"""Two made-up examples, and three public tables that fairness research uses.

A loader reads the folder given as `data_home` or by the variable PRIVFAIR_DATA, and then never
uses the network. With neither, it downloads from the publisher once, checks the SHA-256, and
keeps the file in `privfair_cvx` under XDG_CACHE_HOME or ~/.cache.

Each loader returns a scikit-learn `Bunch` of `data`, `target`, `sensitive_features`, `frame` (every
column), `feature_names` and `DESCR`; or, with `return_X_y`, the pair `(data, target)`.
"""

from __future__ import annotations

import os
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from privfair_cvx._base.checks import check_count
from privfair_cvx._base.errors import InputError, PrivFairError
from privfair_cvx._base.storage import PathLike
from privfair_cvx._model.sources.examples import slides_source
from privfair_cvx._model.sources.source import Source

__all__ = ["fetch_adult", "fetch_compas", "fetch_german", "make_applicants", "make_slides_source"]


class _Published(NamedTuple):
    url: str
    sha256: str


_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_FILES = {
    "adult.data": _Published(
        f"{_UCI}/adult/adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    ),
    "adult.test": _Published(
        f"{_UCI}/adult/adult.test",
        "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    ),
    "german.data": _Published(
        f"{_UCI}/statlog/german/german.data",
        "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
    ),
    "compas.csv": _Published(
        "https://raw.githubusercontent.com/propublica/compas-analysis/master/"
        "compas-scores-two-years.csv",
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    ),
}
_ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
_GERMAN = (
    "checking_account duration credit_history purpose amount savings employed_since "
    "installment_rate personal_status other_debtors residence_since property age "
    "other_installments housing existing_credits job dependents telephone foreign_worker risk"
)
# The published file also has names and dates of birth, which are never loaded.
_COMPAS = (
    "sex age age_cat race juv_fel_count juv_misd_count juv_other_count priors_count "
    "days_b_screening_arrest c_charge_degree c_charge_desc decile_score score_text is_recid "
    "two_year_recid"
)


def make_slides_source() -> Source:
    """A stand-in for the example in Jin and Lai's slides: 3 classes, 2 groups and 9 symbols.

    The slides' own distribution is not published. Here S is uniform, Z is independent of it with
    the shares 1/4 and 3/4, and Y is a bell curve on 0 to 8 whose centre moves with both.

    Returns:
        A source with the axes S, Z and Y.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.datasets.make_slides_source()
        >>> source, source.p_z.round(2).tolist()
        (Source(3 classes, 2 groups, 9 symbols), [0.25, 0.75])

    References:
        Jin and Lai, "Privacy Protection in Learning Fair Representations" (2022).
    """
    return slides_source()


def make_applicants(n_rows: int = 20_000, *, seed: int = 0) -> pd.DataFrame:
    """A made-up table of loan applicants, for trying the encoder with no download.

    Whether a loan is repaid depends on the features alone. But job and hours stand in for sex,
    district stands in for race, and income follows all three. So a model that never sees sex or
    race still favours some groups. The table describes no real population.

    Args:
        n_rows: The number of applicants.
        seed: The same seed gives the same table.

    Returns:
        The numeric features `income`, `debt_ratio`, `years_employed` and `hours`; the text
        features `job` and `district`; the groups `sex` (f, m) and `race` (A, B, C); and the label
        `repaid` (no, yes).

    Examples:
        >>> import privfair_cvx as pf
        >>> table = pf.datasets.make_applicants()
        >>> table.shape
        (20000, 9)
        >>> X = table.drop(columns=["sex", "race", "repaid"])
        >>> list(X)
        ['income', 'debt_ratio', 'years_employed', 'hours', 'job', 'district']
    """
    check_count("n_rows", n_rows, 1)
    check_count("seed", seed, 0)
    rng = np.random.default_rng(seed)

    def draw(chances: list[list[float]], given: Any = 0) -> np.ndarray:
        """For each applicant, a value from the row of chances that `given` selects."""
        return (rng.random((n_rows, 1)) > np.cumsum(chances, axis=1)[given, :-1]).sum(axis=1)

    sex, race = draw([[0.5, 0.5]]), draw([[0.55, 0.3, 0.15]])
    job = draw([[0.4, 0.35, 0.1, 0.15], [0.1, 0.2, 0.4, 0.3]], sex)
    district = draw([[0.6, 0.3, 0.1], [0.2, 0.55, 0.25], [0.1, 0.25, 0.65]], race)
    hours = np.clip(rng.normal(33 + 7 * sex, 6), 10, 60).round()
    hourly = np.array([17, 20, 24, 30])[job] * np.array([1.15, 1.0, 0.85])[district]
    income = (48 * hours * hourly * rng.lognormal(0, 0.3, n_rows)).round(-2)
    debt_ratio, years = rng.beta(2, 4, n_rows).round(2), np.floor(rng.gamma(2, 4, n_rows))
    odds = 0.5 + 2.2 * np.log(income / 38_000) - 8 * (debt_ratio - 1 / 3) + 0.15 * (years - 7.5)
    repaid = odds + rng.logistic(size=n_rows) > 0
    return pd.DataFrame(
        {
            "income": income.astype(int),
            "debt_ratio": debt_ratio,
            "years_employed": years.astype(int),
            "hours": hours.astype(int),
            "job": np.array(["carer", "clerk", "driver", "engineer"])[job],
            "district": np.array(["north", "centre", "south"])[district],
            "sex": np.array(["f", "m"])[sex],
            "race": np.array(["A", "B", "C"])[race],
            "repaid": np.where(repaid, "yes", "no"),
        }
    )


def fetch_compas(*, data_home: PathLike | None = None, return_X_y: bool = False) -> Any:
    """COMPAS: was a defendant in Broward County, Florida, arrested again within two years?

    Published by ProPublica in 2016, as compas-scores-two-years.csv; a folder may also call it
    compas.csv. These are the 5,278 African-American and Caucasian defendants who were screened
    within 30 days of arrest. The features are age_cat, priors_count, c_charge_degree and sex, the
    target is two_year_recid, and the sensitive feature is race.

    Args:
        data_home: A folder that holds the published file. The default is the folder in
            PRIVFAIR_DATA, or else a cache that is filled by one download.
        return_X_y: Whether to return only the pair `(data, target)`.

    Returns:
        A scikit-learn `Bunch` of `data`, `target`, `sensitive_features`, `frame` (every column),
        `feature_names` and `DESCR`.

    Examples:
        >>> import privfair_cvx as pf
        >>> table = pf.datasets.fetch_compas()  # doctest: +SKIP
        >>> table.data.shape, table.sensitive_features.name  # doctest: +SKIP
        ((5278, 4), 'race')

    References:
        Angwin, Larson, Mattu and Kirchner, "Machine Bias", ProPublica (2016).
    """
    frame = _read("compas.csv", data_home, _COMPAS, header=True)
    screened = frame["days_b_screening_arrest"].abs() <= 30
    frame = frame[screened & frame["race"].isin(["African-American", "Caucasian"])]
    features = ["age_cat", "priors_count", "c_charge_degree", "sex"]
    return _bunch(fetch_compas, frame, features, "two_year_recid", "race", return_X_y)


def fetch_adult(*, data_home: PathLike | None = None, return_X_y: bool = False) -> Any:
    """Adult: did a person in the 1994 US census survey earn more than $50,000?

    By Barry Becker and Ronny Kohavi, UCI Machine Learning Repository. These are the 48,842 rows
    of adult.data followed by adult.test. The target is income and the sensitive feature is sex.
    The features are all the other columns but the survey weight fnlwgt.

    Args:
        data_home: A folder that holds the published files. The default is the folder in
            PRIVFAIR_DATA, or else a cache that is filled by one download.
        return_X_y: Whether to return only the pair `(data, target)`.

    Returns:
        A scikit-learn `Bunch` of `data`, `target`, `sensitive_features`, `frame` (every column),
        `feature_names` and `DESCR`.

    Examples:
        >>> import privfair_cvx as pf
        >>> table = pf.datasets.fetch_adult()  # doctest: +SKIP
        >>> table.data.shape, table.sensitive_features.name  # doctest: +SKIP
        ((48842, 12), 'sex')

    References:
        Becker and Kohavi, "Adult", UCI Machine Learning Repository (1996).
    """
    options: dict[str, Any] = {"skipinitialspace": True, "na_values": "?", "comment": "|"}
    parts = [_read(name, data_home, _ADULT, **options) for name in ("adult.data", "adult.test")]
    frame = pd.concat(parts)
    frame["income"] = frame["income"].str.removesuffix(".")
    features = [name for name in frame if name not in ("fnlwgt", "sex", "income")]
    return _bunch(fetch_adult, frame, features, "income", "sex", return_X_y)


def fetch_german(*, data_home: PathLike | None = None, return_X_y: bool = False) -> Any:
    """German credit: was a loan a good or a bad risk?

    By Hans Hofmann, UCI Machine Learning Repository: the 1,000 rows of german.data, with its own
    category codes. The target is risk. The sensitive feature, sex, is taken from the column
    personal_status as the publisher's code table gives it. The features are the other 19 columns.

    Args:
        data_home: A folder that holds the published file. The default is the folder in
            PRIVFAIR_DATA, or else a cache that is filled by one download.
        return_X_y: Whether to return only the pair `(data, target)`.

    Returns:
        A scikit-learn `Bunch` of `data`, `target`, `sensitive_features`, `frame` (every column),
        `feature_names` and `DESCR`.

    Examples:
        >>> import privfair_cvx as pf
        >>> table = pf.datasets.fetch_german()  # doctest: +SKIP
        >>> table.data.shape, table.sensitive_features.name  # doctest: +SKIP
        ((1000, 19), 'sex')

    References:
        Hofmann, "Statlog (German Credit Data)", UCI Machine Learning Repository (1994).
    """
    frame = _read("german.data", data_home, _GERMAN, sep=r"\s+")
    frame["risk"] = frame["risk"].map({1: "good", 2: "bad"})
    frame["sex"] = (
        frame["personal_status"].isin(["A92", "A95"]).map({True: "female", False: "male"})
    )
    features = [name for name in frame if name not in ("personal_status", "sex", "risk")]
    return _bunch(fetch_german, frame, features, "risk", "sex", return_X_y)


def _locate(name: str, data_home: PathLike | None) -> Path:
    folder = data_home or os.environ.get("PRIVFAIR_DATA")
    url, sha256 = _FILES[name]
    published = url.rpartition("/")[2]
    if not folder:
        from sklearn.datasets import fetch_file

        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "privfair_cvx"
        try:
            cache.mkdir(parents=True, exist_ok=True)
            return Path(fetch_file(url, cache, published, sha256, n_retries=0))
        except (OSError, HTTPException) as error:
            raise PrivFairError(
                f"Cannot download {url}: {str(error).rstrip('.')}. Put the file in a folder, and "
                "name that with data_home or PRIVFAIR_DATA."
            ) from error
    for own in (name, published):
        if (path := Path(folder).expanduser() / own).is_file():
            return path
    raise InputError(
        f"{folder} has no {name}. Save {url} there, or leave data_home and "
        "PRIVFAIR_DATA unset to have it downloaded."
    )


def _read(
    name: str, data_home: PathLike | None, columns: str, header: bool = False, **options: Any
) -> pd.DataFrame:
    path, names = _locate(name, data_home), columns.split()
    try:
        if header:
            return pd.read_csv(path, usecols=names, **options)[names]
        frame = pd.read_csv(path, header=None, **options).set_axis(names, axis=1)
    except ValueError as error:
        raise InputError(f"{path} is not the published {name}: {error}") from error
    if frame[names[-1]].isna().any():
        raise InputError(f"{path} is not the published {name}: a row is cut short.")
    return frame


def _bunch(
    loader: Any, frame: pd.DataFrame, features: list[str], target: str, sensitive: str, pair: bool
) -> Any:
    from inspect import getdoc

    from sklearn.utils import Bunch

    frame = frame.reset_index(drop=True)
    if pair:
        return frame[features], frame[target]
    return Bunch(
        data=frame[features],
        target=frame[target],
        sensitive_features=frame[sensitive],
        frame=frame,
        feature_names=features,
        DESCR=str(getdoc(loader)).partition("\n\nArgs:")[0],
    )
