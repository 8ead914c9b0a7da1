"""What a channel reveals, by every measure at once."""

from __future__ import annotations

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from privfair_cvx._base.checks import as_channel
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.units import unit_scale
from privfair_cvx._model.divergences.built_in import FIXED
from privfair_cvx._model.language.results import Displayed
from privfair_cvx._model.sources.chances import best_guess, ldp_epsilon
from privfair_cvx._model.sources.source import Source, with_symbols
from privfair_cvx._model.terms.catalog.information import LOGARITHMIC, information
from privfair_cvx._model.terms.catalog.maximal_leakage import maximal_leakage

# The two families have a member for every parameter, so one stands for each.
_MEASURES = (*FIXED, "hockey_stick:2", "power:1.5")


@dataclass(frozen=True, eq=False)
class LeakageProfile(Displayed):
    """What one release reveals. Logarithms are natural, and `summary(unit="bits")` converts them.

    Attributes:
        f_information: The leakage under each built-in divergence, by name.
        maximal_leakage: log Σ_u max_y p(u|y): the log of the largest factor by which the chance
            of guessing any function of Y can grow.
        ldp_epsilon: The least ε for which the channel is locally differentially private.
        guess_y_before: The best chance of guessing Y with no code.
        guess_y_after: The same, given the code.
        guess_z_before: The best chance of guessing Z with no code, or NaN if there is no Z.
        guess_z_after: The same, given the code.

    Examples:
        >>> import privfair_cvx as pf
        >>> profile = pf.leakage_profile(pf.Source([1, 1], axes=["Y"]), [[1, 0], [0, 1]])
        >>> print(*profile.summary(unit="bits").splitlines()[0].split())
        kl 1 bits
    """

    f_information: dict[str, float]
    maximal_leakage: float
    ldp_epsilon: float
    guess_y_before: float
    guess_y_after: float
    guess_z_before: float
    guess_z_after: float

    def _rows(self, unit: str) -> list[tuple[str, str]]:
        def amount(nats: float) -> str:
            return f"{nats * unit_scale(unit):.6g} {unit}"

        return [
            *(
                (name, amount(value) if name in LOGARITHMIC else f"{value:.6g}")
                for name, value in self.f_information.items()
            ),
            ("maximal leakage", amount(self.maximal_leakage)),
            ("LDP epsilon", amount(self.ldp_epsilon)),
            ("guessing Y", f"{self.guess_y_before:.2%} before, {self.guess_y_after:.2%} after"),
            ("guessing Z", f"{self.guess_z_before:.2%} before, {self.guess_z_after:.2%} after"),
        ][: -1 if math.isnan(self.guess_z_before) else None]


def leakage_profile(source: Source, channel: ArrayLike) -> LeakageProfile:
    """Measure what any channel `[y, u]` reveals about Y and Z.

    Args:
        source: The distribution.
        channel: A row for each symbol and a column for each code.

    Returns:
        The figures, which print as a table.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([1, 1], axes=["Y"])
        >>> profile = pf.leakage_profile(source, [[0.75, 0.25], [0.25, 0.75]])
        >>> round(profile.ldp_epsilon, 4), profile.guess_y_after
        (1.0986, 0.75)

    References:
        Issa, Wagner and Kamath, "An Operational Approach to Information Leakage" (2020).
    """
    if not isinstance(source, Source):
        raise InputError(f"source must be a Source, not {type(source).__name__}.")
    full, p_y = as_channel(channel, len(source.symbols)), source.p_y
    rows, has_groups = full[p_y > 0], "Z" in source.axes and source.sees != ("Z",)
    return LeakageProfile(
        f_information={
            name: information(None, divergence=name)._on(source, None).value(rows)
            for name in _MEASURES
        },
        maximal_leakage=maximal_leakage()._on(source, None).value(rows),
        ldp_epsilon=ldp_epsilon(full),
        guess_y_before=float(p_y.max()),
        guess_y_after=best_guess(p_y[:, None] * full),
        guess_z_before=float(source.p_z.max()) if has_groups else math.nan,
        guess_z_after=(best_guess(with_symbols(source, ["Z"]) @ full) if has_groups else math.nan),
    )
