"""What solving and certifying return."""

from __future__ import annotations

import html
import math
from dataclasses import dataclass, field
from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.records.proofs import BlockEvidence
from privfair_cvx._base.rounding import Side, outwards
from privfair_cvx._base.units import unit_scale
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.language.statement import Stated, Statement, measure_of
from privfair_cvx._model.language.text import read_constraint, read_objective
from privfair_cvx._model.sources.chances import beliefs, codes_in_use
from privfair_cvx._model.sources.source import with_symbols
from privfair_cvx._model.terms.algebra import CAP, Constraint, Sum, Term, as_sum, label
from privfair_cvx._model.terms.shannon import Shannon, entropy_of, expansion, value_of_fixed

BLOCK_TOLERANCE = 1e-6  # A block with a larger gap counts as unsolved.
# A channel that scores no further than this past a bound ties with it. The margin shrinks with an
# objective whose weights are all small.
_TIE = 1e-9


def _amount(value: float, in_nats: bool, unit: str) -> str:
    scale = unit_scale(unit)
    return f"{value * scale:z.7f} {unit}" if in_nats else f"{value:z.7f}"


def objective_in_nats(problem: Stated) -> bool:
    return _in_nats(_aim(problem.program))


def _aim(program: Statement) -> Sum:
    """The objective as it was stated, with any minimum or maximum in it."""
    return (program.maximize if program.minimize is None else program.minimize)._sum()


def _in_nats(total: Sum) -> bool:
    """Whether a sum's first term is an information in nats, which gives the sum its unit."""
    return any(term._in_nats for term, _ in (total.written or total).parts[:1])


def _scale_of(total: Sum, unit: str) -> float:
    return unit_scale(unit) if _in_nats(total) else 1.0


def _label_in(constraint: Constraint, unit: str) -> str:
    """A constraint's name, or else its text with each information and its limit in this unit."""
    total = constraint.term._sum().written or constraint.term._sum()
    if unit == "nats" or constraint._name or not any(term._in_nats for term, _ in total.parts):
        return label(constraint)
    scale = _scale_of(total, unit)
    parts = [(t, float(f"{w * scale / _scale_of(t._sum(), unit):.6g}")) for t, w in total.parts]
    left = label(Sum(tuple(parts), float(f"{total.constant * scale:.6g}")))
    text = f"{left} {constraint.sense} {constraint.limit * scale:.6g}"
    return text if scale == 1 else f"{text} {unit}"


class Displayed:
    """Prints, and shows in a notebook, the table that `_rows` gives."""

    def _rows(self, unit: str) -> list[tuple[str, str]]:
        raise NotImplementedError

    def summary(self, *, unit: str = "nats") -> str:
        """The figures as a table of text.

        Args:
            unit: `"nats"` or `"bits"`, for every information and every limit on one. A price is in
                the objective's unit for each unit of its constraint.

        Returns:
            One line for each figure.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([1, 1], axes=["Y"])
            >>> certificate = pf.Program(source, maximize="I(Y;U)").certify([[1, 0], [0, 1]])
            >>> print(certificate.summary(unit="bits").splitlines()[0])
            objective         1.0000000 bits
        """
        rows = self._rows(unit)
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:<{width}}  {value}" for name, value in rows)

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', html.escape(name))}{cell('td', html.escape(value))}</tr>"
            for name, value in self._rows("nats")
        )
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'


@dataclass(frozen=True)
class Evaluation:
    """The objective of one channel under a `Program`.

    Attributes:
        objective: The value of what is maximised or minimised.
        values: The value of each of the program's terms, by its text.

    Examples:
        >>> import privfair_cvx as pf
        >>> program = pf.Program(pf.Source([1, 1], axes=["Y"]), maximize="2 * accuracy(Y)")
        >>> program.evaluate([[0.75, 0.25], [0.25, 0.75]])
        Evaluation(objective=1.5, values={'accuracy(Y)': 0.75})
    """

    objective: float
    values: dict[str, float]


@dataclass(frozen=True)
class Terms:
    """The objective of one channel under a `Problem`, and its three terms, in nats.

    Attributes:
        objective: The utility minus the weighted terms. A term under a budget is not subtracted.
        utility: I(S;U).
        leakage: The f-information between Y and U.
        unfairness: I(Z;U), or I(Z;U|S) under equalized odds.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[9, 1]], [[1, 9]]]), beta=0.5)
        >>> terms = problem.evaluate([[1, 0], [0, 1]])
        >>> round(terms.utility, 4), round(terms.leakage, 4), round(terms.objective, 4)
        (0.3681, 0.6931, 0.0215)
    """

    objective: float
    utility: float
    leakage: float
    unfairness: float


@dataclass(frozen=True, eq=False)
class BlockCertificate:
    """How well a conic solver solved one concave block, recomputed from its values.

    Attributes:
        name: `"row 3"`, `"marginal"` or `"joint"`.
        solver: The solver whose answer was kept.
        primal_value: The block's objective at the answer, once that is made feasible.
        dual_bound: The Lagrangian dual function at the solver's multipliers. No feasible point
            of the block scores more.
        primal_residual: How far the solver's answer was from feasible.
        dual_residual: The largest violation of the block's first-order condition. It is
            information only: near the floor it can be large while the gap is tiny.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[9, 1]], [[1, 9]]]), beta=0.3, n_codes=2)
        >>> block = problem.solve(pf.Joint(max_iterations=1)).blocks[0]
        >>> block.name, block.ok
        ('joint', True)
    """

    name: str
    solver: str
    primal_value: float
    dual_bound: float
    primal_residual: float
    dual_residual: float
    _evidence: BlockEvidence = field(repr=False)

    @property
    def gap(self) -> float:
        """The most by which the answer falls short of the block's optimum."""
        return self.dual_bound - self.primal_value

    @property
    def ok(self) -> bool:
        """Whether the gap is under 1e-6."""
        return self.gap < BLOCK_TOLERANCE


@dataclass(frozen=True, eq=False)
class Certificate(Displayed):
    """What is proved about one channel. The optimum lies between `lower_bound` and `upper_bound`.

    Attributes:
        problem: The `Program` or `Problem` that the bound is for.
        channel: The channel `[y, u]` that was judged, or None in a proof that none is feasible.
        objective: Its objective.
        stationarity_gap: A bound on the gain left among the codes in use, with their decoders
            held. It says nothing of new codes, so it is zero at a useless constant channel too.
        upper_bound: When maximising, no channel within the constraints scores more, with any
            number of codes. When minimising, it is this channel's objective, if it is feasible.
        tolerance: The global gap that counts as closed.
        feasible: Whether the channel meets the constraints.
        limited: Whether a limit, or a stalled search, left the bound looser than it could be.
        message: What that comes to, in words.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> certificate = pf.Program(source, maximize="accuracy(S)").certify([[1], [1]])
        >>> round(certificate.lower_bound, 4), round(certificate.upper_bound, 4)
        (0.5, 0.9)
        >>> certificate.optimal
        False
    """

    problem: Any = field(repr=False)
    channel: Any = field(repr=False)
    objective: float
    stationarity_gap: float
    upper_bound: float
    tolerance: float
    feasible: bool
    limited: bool
    message: str
    _proof: Proof = field(repr=False)
    _advice: str = field(default="", repr=False)  # The sentences of `message` that hold no figure.

    @property
    def lower_bound(self) -> float:
        """When minimising, no channel scores less. When maximising, this channel's objective."""
        if self.problem.program._sign < 0:
            return math.inf if self._proof.in_phase_one else -self._proof.bound
        return self.objective if self.feasible else -math.inf

    @property
    def global_gap(self) -> float:
        """The most by which any channel beats this one. Infinite if it breaks a constraint."""
        gap = self.upper_bound - self.lower_bound
        return gap if self.feasible and not math.isnan(gap) else math.inf

    @property
    def optimal(self) -> bool:
        """Whether the global gap is closed. It is not if the channel beats its own bound, which
        it can only do by missing a constraint."""
        weights = sum(abs(weight) for _, weight in _aim(self.problem.program).parts)
        return -_TIE * min(weights, 1.0) <= self.global_gap <= self.tolerance

    @property
    def n_cells(self) -> int:
        """How many cells the proof has."""
        return self._proof.n_cells

    def _verdict(self, unit: str) -> str:
        """What is proved, with its figures in this unit, and then the advice."""
        program, in_bits = self.problem.program, _scale_of(_aim(self.problem.program), unit) != 1
        if self._proof.in_phase_one:
            limits = " and ".join(_label_in(constraint, unit) for constraint in program.subject_to)
            return f"Infeasible: a bound proves that no channel meets {limits}."
        suffix = f" {unit}" if objective_in_nats(self.problem) else ""
        gap = outwards(max(self.global_gap, 0.0), "upper", ".2g", in_bits=in_bits)
        lead = f"{gap}{suffix if in_bits else ''} {'above' if program._sign > 0 else 'below'}"
        lower = outwards(self.lower_bound, "lower", ".7f", in_bits=in_bits)
        upper = outwards(self.upper_bound, "upper", ".7f", in_bits=in_bits)
        if self.optimal:
            words = f"Globally optimal: no channel scores more than {lead} this one."
        elif not self.feasible:
            words = "Not certified: the channel breaks a constraint."
        elif program._sign * self.objective == math.inf:
            words = (
                "Unbounded: one of this channel's codes rules a value out, which earns an infinite "
                "reward. Choose an f that is finite at 0."
            )
        else:
            words = (
                f"Not proved optimal: another channel may score up to {lead} this one. The optimum "
                f"lies between {lower} and {upper}{suffix}."
            )
        return f"{words} {self._advice}".strip()

    def _rows(self, unit: str) -> list[tuple[str, str]]:
        in_nats = objective_in_nats(self.problem)
        in_bits, suffix = unit_scale(unit) != 1 and in_nats, f" {unit}" if in_nats else ""
        side: Side = "upper" if self.problem.program._sign > 0 else "lower"
        bound = outwards(getattr(self, f"{side}_bound"), side, ".7f", in_bits=in_bits)
        gap, local_gap = (
            outwards(gap, "upper", ".1e", in_bits=in_bits)
            for gap in (self.global_gap, self.stationarity_gap)
        )
        return [
            ("objective", _amount(self.objective, in_nats, unit)),
            (f"{side} bound", bound + suffix),
            ("global gap", gap + suffix),
            ("stationarity gap", f"{local_gap}{suffix}, among the codes in use"),
            ("verdict", self.message if unit == "nats" else self._verdict(unit)),
        ]


@dataclass(frozen=True, eq=False)
class Result(Displayed):
    """A channel, the values of its terms, and how the search for it ended.

    Attributes:
        problem: The `Program` or `Problem` that was solved.
        channel: p(u|y) as `[y, u]`, or None if the status is `"infeasible"`.
        objective: The value of what is maximised or minimised.
        values: The value of each of the program's terms, by name.
        method: The method that ran, which `"auto"` chose if it was asked to.
        status: `"optimal"` (only with a closed global gap), `"converged"`, `"iteration_limit"`,
            `"oscillating"`, `"worse_than_constant"`, `"interrupted"`, `"infeasible"` (only with
            a proof), `"unbounded"` (a feasible channel scores an infinite amount) or
            `"nearly_feasible"` (the channel narrowly misses a constraint that leaves no room, so
            only the bound is proved).
        collapsed: Whether the codes earn no more of the rewards than a constant channel.
        message: The status in words, and what to try next.
        prices: For each constraint, by how much the objective improves for each unit by which the
            constraint is relaxed.
        history: The figures at the start and after each outer step, each with `.objective`.
            `global` records the rounds that improved its answer.
        blocks: The certificates of the last block solves, each with `.gap`.
        fallbacks: Each way in which a conic solver failed and was replaced, with a count.
        certificate: The global certificate, if the method made one.
        residuals: For `admm`, the primal and the dual residual after each sweep.
        utility: Of a `Problem`, I(S;U). Like the next two, it is None for a `Program`: use `value`.
        leakage: Of a `Problem`, the f-information between Y and U.
        unfairness: Of a `Problem`, I(Z;U), or I(Z;U|S) under equalized odds.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> result = pf.Program(source, maximize="I(S;U)", subject_to="I(Y;U) <= 0.2").solve()
        >>> result.status, round(result.objective, 4), result.channel.shape[0]
        ('optimal', 0.1245, 2)
    """

    problem: Any = field(repr=False)
    channel: Any = field(repr=False)
    objective: float
    values: dict[str, float]
    method: str
    status: str
    collapsed: bool
    message: str = field(repr=False)
    prices: dict[str, float] = field(repr=False)
    history: tuple[Any, ...] = field(repr=False)
    blocks: tuple[BlockCertificate, ...] = field(repr=False)
    fallbacks: dict[str, int] = field(repr=False)
    certificate: Certificate | None = field(repr=False)
    residuals: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    utility: Any = field(default=None, repr=False)
    leakage: Any = field(default=None, repr=False)
    unfairness: Any = field(default=None, repr=False)
    _advice: str = field(default="", repr=False)  # What `message` adds to the certificate's.

    def value(self, term: Any) -> float:
        """The value of any term at this channel, whether or not the program holds it.

        Args:
            term: A term, a weighted sum of terms, or the text of one.

        Returns:
            Its value. An information is in nats.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
            >>> result = pf.Program(source, maximize="accuracy(S)").solve()
            >>> round(result.value("H(S|U)"), 4), round(result.value("H(U) / BIT"), 4)
            (0.3251, 1.0)
        """
        total = as_sum(read_objective(term) if isinstance(term, str) else term, "value's argument")
        source, channel = self.problem.source, self._channel()
        rows, n_codes = channel[source.p_y > 0], channel.shape[1]
        varying, fixed, code_weight = expansion(total.written or total, source)
        parts = [w * measure_of(t, source, n_codes).value(rows) for t, w in varying.parts if w]
        parts += [value_of_fixed(fixed, source), float(code_weight) * entropy_of(self.p_u)]
        return float(varying.constant + sum(parts))

    def price(self, constraint: Constraint | str) -> float:
        """By how much the objective improves for each unit by which a constraint is relaxed.

        Args:
            constraint: One of the program's constraints, its name, or its text.

        Returns:
            The slope of the optimum in that constraint's limit. It is zero if there is room left.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
            >>> limits = {"rate": "I(Y;U) <= 0.2"}
            >>> program = pf.Program(source, maximize="I(S;U)", subject_to=limits)
            >>> round(program.solve().price("rate"), 1)
            0.6
        """
        self._channel()
        program = self.problem.program
        if isinstance(constraint, str) and constraint in self.prices:
            return self.prices[constraint]
        is_text = isinstance(constraint, str) and not set(constraint).isdisjoint("<>=≤≥")
        wanted = read_constraint(str(constraint)) if is_text else constraint
        if isinstance(wanted, Constraint):
            sought = _meaning(program._settled(wanted))
            for stated, price in zip(program.subject_to, self.prices.values(), strict=False):
                if _meaning(stated) == sought:  # The program holds a cap without its weight.
                    is_cap = isinstance(stated.term, Term) and CAP in stated.term._roles
                    return price / abs(wanted.term._sum().parts[0][1]) if is_cap else price
        raise unknown("constraint", str(wanted), self.prices)

    @property
    def p_u(self) -> Array:
        """The distribution of the code."""
        return self.problem.source.p_y @ self._channel()

    @property
    def p_s_given_u(self) -> Array:
        """The server's belief about the label S, as `[u, s]`. An unused code gets the prior."""
        return beliefs(with_symbols(self.problem.source, ["S"]), self._channel())

    def _channel(self) -> Array:
        if self.channel is None:
            raise InputError("There is no channel: the program is infeasible.")
        return self.channel

    def _rows(self, unit: str) -> list[tuple[str, str]]:
        program = self.problem.program
        verdict = "verdict", self.message
        if unit != "nats" and self.certificate is not None:
            verdict = "verdict", f"{self.certificate._verdict(unit)} {self._advice}".strip()
        rows = [
            ("method", self.method),
            ("status", self.status + (" (collapsed)" if self.collapsed else "")),
        ]
        if self.channel is None:
            return [*rows, verdict]
        rows += [
            ("codes", f"{len(codes_in_use(self.p_u))} in use"),
            ("objective", _amount(self.objective, objective_in_nats(self.problem), unit)),
        ]
        sums = [program.maximize or program.minimize, *(c.term for c in program.subject_to)]
        written = [term for total in sums for term, _ in (total._sum().written or Sum(())).parts]
        for term in dict.fromkeys(term for term in written if isinstance(term, Shannon)):
            if label(term) not in program._term_names:
                rows.append((label(term), _amount(self.value(term), True, unit)))
        for term, name in zip(program._terms, program._term_names, strict=True):
            if name in self.values:
                shown = name if name.startswith(label(term)) else f"{name}, {label(term)}"
                rows.append((shown, _amount(self.values[name], term._in_nats, unit)))
        for constraint, price in zip(program.subject_to, self.prices.values(), strict=False):
            price *= _scale_of(_aim(program), unit) / _scale_of(constraint.term._sum(), unit)
            rows.append((f"price of {_label_in(constraint, unit)}", f"{price:.5g}"))
        if self.certificate is not None:
            rows += self.certificate._rows(unit)[1:3]
        if self.blocks:
            worst = max(block.gap for block in self.blocks)
            rows.append(("worst block gap", outwards(worst, "upper", ".1e")))
        rows += [("fallback", f"{event} ({n}×)") for event, n in self.fallbacks.items()]
        return [*rows, verdict]


def _meaning(constraint: Constraint) -> tuple[Any, ...]:
    total = constraint.term._sum()
    return dict(total.parts), total.constant, constraint.sense, constraint.limit
