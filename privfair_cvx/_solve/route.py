"""The one place that decides how a program is solved."""

from __future__ import annotations

import math
from enum import Enum, auto

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.convex import HIGH_FLOOR, convex_codes, is_convex
from privfair_cvx._solve.column_generation.master import most_codes, takes_steps
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.settings import METHODS, Global, Settings
from privfair_cvx._solve.sets.master import is_linear
from privfair_cvx._solve.sets.rounding import takes_partitions

_FEW_ASSIGNMENTS = 256  # So many convex programs take less time than column generation does.
_FEWEST_CODES = 8  # The master problem needs room for this many.


class Route(Enum):
    """How the `global` method takes a program."""

    BISECTION = auto()  # A cap is minimised, by a search on its limit.
    ASSIGNMENTS = auto()  # It is convex once each named code has one of a few actions.
    CONVEX = auto()  # It is one conic problem.
    SETS = auto()  # It has H(U), or it asks for a quantiser: only the limit on codes binds.
    COLUMNS = auto()  # Column generation.

    @classmethod
    def of(cls, instance: Instance) -> Route:
        if instance.minimised_cap is not None:
            return cls.BISECTION
        if instance.entropy is not None:
            return cls.SETS
        actions = math.prod(instance.measures[j].n_actions for j in instance.rewards)
        if instance.n_named_codes and 1 < actions <= _FEW_ASSIGNMENTS ** (
            1 / instance.n_named_codes
        ):
            return cls.ASSIGNMENTS
        if is_convex(instance):
            return cls.CONVEX
        is_plain = (
            is_linear(instance) and takes_partitions(instance) and instance.floor <= HIGH_FLOOR
        )
        return (
            cls.SETS if is_plain and 1 < instance.codes_allowed < len(instance.p) else cls.COLUMNS
        )


def choose_method(method: object, instance: Instance, *, certify: bool = True) -> Settings:
    """The settings that a `method=` argument stands for.

    "auto" is `global` wherever its master problem fits in memory. Without `certify`, a local method
    takes the place of column generation, unless the codes are many and its steps are cheap.
    """
    if isinstance(method, Settings):
        return method
    if isinstance(method, type) and issubclass(method, Settings):
        raise InputError(f"method needs an instance: write {method.__name__}(), with brackets.")
    if method == "auto":
        route = Route.of(instance)
        is_cheap = instance.statement.n_codes is None and takes_steps(instance)
        is_local = route is Route.COLUMNS and not ((certify or is_cheap) and has_master(instance))
        is_local |= route is Route.SETS and not certify and instance.entropy is None
        method = methods.fastest(instance) if is_local else "global"
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, ["auto", *METHODS])
    return METHODS[method]()


def has_master(instance: Instance) -> bool:
    """Whether column generation has room for enough codes."""
    return most_codes(instance) >= _FEWEST_CODES


def require(settings: Settings, instance: Instance, n_codes: int) -> None:
    """Refuse a method that cannot take the program, before any work. A local one has `n_codes`."""
    route = Route.of(instance)
    if not isinstance(settings, Global):
        methods.require(settings.name, instance, n_codes)
    elif route is Route.BISECTION:
        require(settings, instance.in_phase_one(), n_codes)
    elif route in (Route.ASSIGNMENTS, Route.CONVEX) and not takes_steps(instance):
        methods.require("joint", instance, convex_codes(instance))
    elif route is Route.COLUMNS and not has_master(instance):
        raise InputError(
            f"{len(instance.p):,} symbols are too many for method='global' with these terms. Merge "
            f"symbols, or use method={methods.fastest(instance)!r} and then certify."
        )
