"""The plain words that the reports share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.rounding import outwards
from privfair_cvx._encoder.release.draws import drawn_epsilon
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.sources.chances import IN_USE, best_guess, pair_distances
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.catalog.information import LOGARITHMIC
from privfair_cvx._present.reports.page import Page

SETTINGS = {
    "alpha": "The weight against revealing the group. Higher is fairer.",
    "beta": "The weight against revealing the record. Higher is more private.",
    "max_leakage": "The most leakage allowed.",
    "max_unfairness": "The most unfairness allowed.",
    "max_total_variation": "The largest gap between groups allowed, as a fraction.",
    "ldp_epsilon": "The limit on what any one record can reveal (local differential privacy).",
    "n_codes": "The most codes allowed.",
    "privacy": "How leakage is measured.",
    "fairness": "Which notion of fairness is sought.",
}
ENCODER_SETTINGS = {
    "utility": "What the codes are meant to be good at.",
    **SETTINGS,
    "subject_to": "Further limits. S is the label, Z the group, and Y the kind of record.",
    "confidence": "How sure the promise about new people is.",
    "min_group_size": "Smaller groups are pooled.",
}
GAP = (
    "The gap between groups is the largest difference, between any two groups, in how often a "
    "rule that sees only the code could give some decision."
)
ON_AVERAGE_ONLY = (
    "Privacy for any one person.",
    "Leakage is an average. A code may still give away a rare kind of record. "
    "The setting --ldp-epsilon limits that.",
)
# Past this ε the factor e^ε protects no one, and only the floor keeps it finite.
_USEFUL_EPSILON = 10.0
_NOISE = 1e-8  # A solver may pass its limit on ε by this much, which must not turn 1 into 1.01.


@dataclass(frozen=True)
class Odds:
    """A channel's figures as chances, on the distribution that it was solved for."""

    accuracy: float
    accuracy_before: float
    accuracy_in_full: float
    group: float
    group_before: float
    group_in_full: float
    symbol: float
    symbol_before: float
    gap: float
    gap_in_full: float

    @classmethod
    def of(cls, result: Result) -> Odds:
        return cls.of_channel(result.problem.source, result.channel)

    @classmethod
    def of_channel(cls, source: Source, channel: Array, decoder: Array | None = None) -> Odds:
        """`decoder` gives each code's class. Without it, each code is taken for its likeliest."""
        p_sy, p_zy = source.joint.sum(axis=1), source.joint.sum(axis=0)[source.p_z > 0]
        p_y_given_z = p_zy / p_zy.sum(axis=1, keepdims=True)
        p_su = p_sy @ channel
        guesses = p_su.argmax(axis=0) if decoder is None else decoder
        return cls(
            accuracy=float(p_su[guesses, np.arange(len(guesses))].sum()),
            accuracy_before=float(source.p_s.max()),
            accuracy_in_full=best_guess(p_sy),
            group=best_guess(p_zy @ channel),
            group_before=float(source.p_z.max()),
            group_in_full=best_guess(p_zy),
            symbol=best_guess(source.p_y[:, None] * channel),
            symbol_before=float(source.p_y.max()),
            gap=float(pair_distances(p_y_given_z @ channel).max()),
            gap_in_full=float(pair_distances(p_y_given_z).max()),
        )


def percent(share: float) -> str:
    return "under 0.1%" if IN_USE < share < 0.0005 else f"{share:.1%}"


def points(gap: float, unit: str = " points") -> str:
    """A gap in percentage points, rounded up past a solver's noise so that a bound stays true."""
    return f"{max(math.ceil(1000 * gap - 1e-3), 0) / 10:.1f}{unit}"


def is_void(gap: float) -> bool:
    """Whether a limit on a gap rounds to 100 points, and so limits nothing."""
    return points(gap) == points(1.0)


def at_most(gap: float) -> str:
    return points(gap, " percentage points")


def listed(names: Iterable[object], most: int = 12) -> str:
    quoted = [f"“{name}”" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]])) or "none"


def terms_table(page: Page, terms: Any, privacy: str, fairness: str) -> None:
    """The utility, leakage and unfairness of a result or an audit."""
    unit = " nats" if privacy in LOGARITHMIC else ""
    leakage = f"{terms.leakage:.5f}{unit}" if np.isfinite(terms.leakage) else "infinite"
    beyond = ", beyond what the true label says" if fairness == "equalized_odds" else ""
    page.paragraph(
        "Each figure is zero when the code says nothing. A nat is a unit of information: "
        "learning how a fair coin fell is 0.69 nats."
    )
    nats = [None if x is None else f"{x:z.5f} nats" for x in (terms.utility, terms.unfairness)]
    rows: list[list[str | None]] = [
        ["Utility", nats[0], "What the code says about the label."],
        [f"Leakage ({privacy})", leakage, "What it says about the whole record."],
        ["Unfairness", nats[1], f"What it says of the group{beyond}."],
    ]
    page.table(["Figure", "Value", "What it measures"], [row for row in rows if row[1]])


def settings_table(page: Page, values: Mapping[str, Any]) -> None:
    rows = [
        [name, f"{value:g}" if isinstance(value, float) else value, ENCODER_SETTINGS[name]]
        for name, value in values.items()
        if value is not None
    ]
    page.table(["Setting", "Value", "Meaning"], rows)


def privacy_of_one(channel: Array) -> tuple[bool, tuple[str, str]]:
    """Whether each single record is protected, and the claim or the caveat."""
    epsilon = drawn_epsilon(channel)
    if epsilon <= _USEFUL_EPSILON:
        factor = math.ceil(100 * math.exp(epsilon) - 1e-6) / 100
        shown = outwards(max(epsilon - _NOISE, 0), "upper", ".3g")
        return True, (
            "A limit for every single record.",
            f"No code is more than {factor:,.2f} times as likely for one record as for any other "
            f"(local differential privacy, with ε = {shown}). The nearer that factor is to "
            "1, the less a code can reveal. It holds for records never seen too, and for one "
            "release: each further code of a person adds another ε.",
        )
    return False, ON_AVERAGE_ONLY


def caveats(fairness: str) -> list[tuple[str, str]]:
    """What no figure of any report shows."""
    notion = (
        "The aim is equalized odds: alike codes for people with the same true label. Groups "
        "whose labels differ may still get different codes."
        if fairness == "equalized_odds"
        else "The aim is demographic parity: alike codes in every group. Error rates may still "
        "differ between groups."
    )
    return [
        (
            "That decisions are just.",
            f"{notion} The labels may themselves be biased, and groups that were not named are "
            "not covered.",
        ),
        (
            "Anything beyond one code a person.",
            "Fresh codes for the same person add up, and a code joined with other data can "
            "reveal more and be used less fairly.",
        ),
        ("Privacy of the training table.", "The model is learned from it, and reflects it."),
    ]
