"""Warnings that name a value which few people have. A report repeats them without the name."""

from __future__ import annotations

from privfair_cvx._base.errors import PrivFairWarning

# A name or a figure of a smaller group could tell a reader about someone in it.
FEWEST_SHOWN = 20


class NamesFewPeople(PrivFairWarning):
    """A warning for whoever holds the table. `anonymous` is its text for anyone else."""

    def __init__(self, message: str, anonymous: str = "") -> None:
        super().__init__(message)
        self.anonymous = anonymous


def naming(fewest: float, message: str, anonymous: str) -> PrivFairWarning:
    """The warning for a message whose rarest named value has `fewest` rows."""
    is_rare = 0 < fewest < FEWEST_SHOWN
    return NamesFewPeople(message, anonymous) if is_rare else PrivFairWarning(message)
