"""The settings of each method. Pass one as `method=`, or its name for the defaults."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import ClassVar

from privfair_cvx._base.checks import as_count, as_number
from privfair_cvx._base.errors import InputError, unknown

SOLVERS = ("CLARABEL", "ECOS", "SCS")
CHOICES = {"fairness_step": ("exact", "frozen"), "stopping": ("residuals", "slides")}
_FINEST_TOLERANCE = 1e-9  # A proof's allowance for rounding is not far below this.


class Settings:
    """Validates each field by its name, so that one name means one thing in every method."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if name == "solver":
                if str(value).upper() not in SOLVERS:
                    raise unknown("solver", value, SOLVERS)
                value = value.upper()
            elif name in CHOICES:
                if value not in CHOICES[name]:
                    raise unknown(name, value, CHOICES[name])
            elif name.startswith("max_"):
                value = as_count(name, value)
            elif isinstance(field.default, bool):
                if not isinstance(value, bool):
                    raise InputError(f"{name} must be True or False, not {value!r}.")
            else:
                value = as_number(name, value, positive=True)
            object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class ADMM(Settings):
    """Algorithm 1 of Jin and Lai: one CVXPY problem for each P_{U|y} and one for P_U.

    Args:
        solver: `"CLARABEL"`, `"ECOS"` or `"SCS"`. The others stand in when it fails.
        rho: ρ, the weight on ‖δ‖² at the start.
        balance_rho: Whether to adapt ρ so that neither residual dwarfs the other.
        eta: η. The outer loop ends when P_{S|U} moves by less, each code weighted by p(u).
        eta_p: η_p. The inner loop ends when both of its residuals are below it.
        inexact: Whether the inner loop may also end once its residuals are of the order of the
            last move of P_{S|U}. That saves most of the sweeps, in more outer steps.
        fairness_step: `"exact"` keeps I(Z;U), and any other cost that is not on the data, whole.
            `"frozen"` holds p(z|u) fixed as the slides do, which can break the ascent.
        stopping: `"residuals"` for the tests above. `"slides"` for those of lines 2 and 6 of
            Algorithm 1: the plain norm of the change in P_{S|U}, and the change in P_U alone.
            To follow the slides to the letter, also pass `fairness_step="frozen"`,
            `balance_rho=False` and a large `max_inner_iterations`.
        max_iterations: The most outer steps.
        max_inner_iterations: The most sweeps over the blocks in one outer step.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U) - 0.3 * I(Y;U)", n_codes=2)
        >>> result = program.solve(pf.ADMM(rho=2.0))
        >>> result.status, round(result.objective, 2)
        ('converged', 0.16)
    """

    name: ClassVar[str] = "admm"
    solver: str = "CLARABEL"
    rho: float = 1.0
    balance_rho: bool = True
    eta: float = 2e-4
    eta_p: float = 2e-4
    inexact: bool = True
    fairness_step: str = "exact"
    stopping: str = "residuals"
    max_iterations: int = 160
    max_inner_iterations: int = 20


@dataclass(frozen=True, kw_only=True)
class Joint(Settings):
    """The same outer loop with the whole channel in one CVXPY problem. It takes every term.

    Args:
        solver: `"CLARABEL"`, `"ECOS"` or `"SCS"`. The others stand in when it fails.
        tolerance: It ends when a step gains less than this.
        max_iterations: The most outer steps.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U) - 0.3 * I(Y;U)", n_codes=2)
        >>> result = program.solve(pf.Joint(tolerance=1e-7))
        >>> result.status, round(result.objective, 3)
        ('converged', 0.161)

    References:
        T. Lipp and S. Boyd, "Variations and extension of the convex-concave procedure",
        Optimization and Engineering, 2016.
    """

    name: ClassVar[str] = "joint"
    solver: str = "CLARABEL"
    tolerance: float = 1e-8
    max_iterations: int = 300


@dataclass(frozen=True, kw_only=True)
class Gradient(Settings):
    """Projected gradient ascent, the slides' baseline.

    Args:
        step: A fixed step size, or `None` for a backtracking line search.
        tolerance: It ends when the stationarity gap, among the codes in use, is below this.
        max_iterations: The most steps.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U) - 0.3 * I(Y;U)", n_codes=2)
        >>> result = program.solve(pf.Gradient(tolerance=1e-4))
        >>> result.status, round(result.objective, 3)
        ('converged', 0.161)
    """

    name: ClassVar[str] = "gradient"
    step: float | None = None
    tolerance: float = 1e-6
    max_iterations: int = 2000


@dataclass(frozen=True, kw_only=True)
class Newton(Settings):
    """A structured interior-point method, for informations whose f has two derivatives.

    Args:
        tolerance: It ends when the stationarity gap, among the codes in use, is below this.
        max_iterations: The most steps.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U) - 0.3 * I(Y;U)", n_codes=2)
        >>> result = program.solve(pf.Newton(max_iterations=100))
        >>> result.status, round(result.objective, 3)
        ('converged', 0.161)

    References:
        J. Nocedal and S. Wright, Numerical Optimization, second edition, 2006, chapter 19.
    """

    name: ClassVar[str] = "newton"
    tolerance: float = 1e-9
    max_iterations: int = 500


@dataclass(frozen=True, kw_only=True)
class Global(Settings):
    """Column generation: add the codes that are missing, until a bound meets the channel.

    The proof gets about 15 seconds of work. Where `n_codes` or the floor binds, it then branches
    over the codes for up to about 15 minutes. `max_cells` or `time_limit` replaces the first limit,
    and `max_cells` the second.

    Args:
        tolerance: The global gap that counts as closed, from 1e-9 up.
        max_cells: The most cells in a proof.
        time_limit: Seconds after which it stops, with the best channel so far and a valid bound.
            A step that has begun may run on a little.
        max_iterations: The most rounds of adding codes.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U) - 0.3 * I(Y;U)", n_codes=2)
        >>> result = program.solve(pf.Global(tolerance=1e-5, time_limit=60))
        >>> result.status, round(result.objective, 3)
        ('optimal', 0.161)
    """

    name: ClassVar[str] = "global"
    tolerance: float = 1e-6
    max_cells: int | None = None
    time_limit: float | None = None
    max_iterations: int = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tolerance < _FINEST_TOLERANCE:
            raise InputError(
                f"tolerance = {self.tolerance:g} is lost in the proof's allowance for rounding. "
                "Use 1e-9 or more."
            )


METHODS = {settings.name: settings for settings in (ADMM, Joint, Gradient, Newton, Global)}
