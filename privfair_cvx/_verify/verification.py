"""What `verify` returns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.rounding import outwards
from privfair_cvx._verify.kernel.conclusion import Conclusion
from privfair_cvx._verify.kernel.curve import Band
from privfair_cvx._verify.theorem.notation import aims_at_information, fingerprint
from privfair_cvx._verify.theorem.page import Page
from privfair_cvx._verify.theorem.statement import theorem


class Checked(NamedTuple):
    """The kernel's conclusion, with how the file's own channel compares.

    Attributes:
        gap: How far any feasible channel may score above the file's, or None without a proof.
        is_sound: Whether the file's channel is feasible within tolerance, and is under the bound.
    """

    conclusion: Conclusion
    gap: float | None = None
    is_sound: bool = False


@dataclass
class Verification:
    """What `verify` found. It is true when every check passed.

    The bounds are the verifier's own, rounded outwards, and an information is in nats. One of them
    is a channel's score: the lower if the program maximises, and the upper if it minimises. That
    one bounds the optimum only if `slack` is 0.

    Attributes:
        ok: Whether every check passed. A file may honestly claim little: see `optimal`.
        optimal: Whether it proves its channel, or all of a frontier's, optimal within the
            caller's tolerance.
        global_gap: The largest proved gap, or `None` without a global bound.
        passed: The names of the checks that passed.
        failed: The name of the check that failed, if one did.
        message: The verdict in words.
        infeasible: Whether it proves that no channel meets the constraints, at every point of a
            frontier.
        rigorous: Whether the checks ran in ball arithmetic.
        unbounded: Whether it proves that a feasible channel scores an infinite amount, at every
            point of a frontier.
        lower_bound: The lower bound on the optimum. It is `None` for a frontier, or unless `ok`.
        upper_bound: The upper bound, likewise. A side with no evidence is infinite.
        slack: The most by which a channel may miss a constraint, in that constraint's units. It is
            0 where feasibility is proved, and `None` unless `ok`.
        fingerprint: The SHA-256 of the source's table as JSON with no spaces. It is `None` unless
            `ok`, or if a frontier has several sources.
        curve_gap: For a whole curve, the farthest apart that its two bounds are at any limit.
        statement: The theorem as plain text, in nats. It is empty unless `ok`.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> pf.save("proof.json", pf.Program(source, maximize="accuracy(S)").solve())
        >>> check = pf.verify("proof.json")
        >>> check.lower_bound < 0.9 < check.upper_bound, check.slack
        (True, 0.0)
    """

    ok: bool = False
    optimal: bool = False
    global_gap: float | None = None
    passed: list[str] = field(default_factory=list)
    failed: str | None = None
    message: str = ""
    infeasible: bool = False
    rigorous: bool = False
    unbounded: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    slack: float | None = None
    fingerprint: str | None = None
    curve_gap: float | None = None
    statement: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self._checked: list[Checked] = []
        self._n_points: int | None = None
        self._band: Band | None = None
        self._tolerance = 0.0

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message

    def summary(self, *, unit: str = "nats") -> str:
        """The theorem as plain text.

        Args:
            unit: `"nats"` or `"bits"`, for every information and every limit on one.

        Returns:
            The source, the program, the codes allowed, the bounds, and what the check trusts.

        Raises:
            InputError: If a check failed, so that there is no theorem.

        Examples:
            >>> import privfair_cvx as pf
            >>> bit = pf.Source([1, 1], axes=["Y"])
            >>> pf.save("proof.json", pf.Program(bit, maximize="I(Y;U)").certify([[1, 0], [0, 1]]))
            >>> lines = pf.verify("proof.json").summary(unit="bits").splitlines()
            >>> print(*(line.strip() for line in lines if "<= optimum" in line))
            0.9999999999 bits <= optimum <= 1.000000001 bits
        """
        return self._theorem(unit).plain()

    def to_latex(self, *, unit: str = "nats") -> str:
        r"""The theorem as LaTeX, to paste into a document. It needs no package.

        Args:
            unit: `"nats"` or `"bits"`, for every information and every limit on one.

        Returns:
            Some paragraphs and displays, in which every name of yours is text.

        Raises:
            InputError: If a check failed, so that there is no theorem.

        Examples:
            >>> import privfair_cvx as pf
            >>> bit = pf.Source([1, 1], axes=["Y"])
            >>> pf.save("proof.json", pf.Program(bit, maximize="I(Y;U)").solve())
            >>> print(pf.verify("proof.json").to_latex()[:21])
            \textbf{Theorem.} Let
        """
        return self._theorem(unit).latex()

    @property
    def _findings(self) -> list[Conclusion]:
        return [one.conclusion for one in self._checked]

    def _theorem(self, unit: str) -> Page:
        if not self._findings:
            raise InputError(f"There is no theorem to state. {self.message}")
        return theorem(self._findings, self._band, unit, rigorous=self.rigorous)

    @contextmanager
    def _check(self, name: str, *, has_cover: bool = False) -> Iterator[None]:
        self.failed = name
        yield
        self.failed = None
        self.passed += [
            n for n in (["cover", name] if has_cover else [name]) if n not in self.passed
        ]

    def _conclude(
        self, checked: list[Checked], n_points: int | None, band: Band | None, tolerance: float
    ) -> None:
        """Fill in what the checks come to. Only a frontier has a number of points."""
        self.ok, self._checked, self._n_points = True, checked, n_points
        self._band, self._tolerance, findings = band, tolerance, self._findings
        n_infeasible, n_unbounded, n_unsolved = self._counts().values()
        self.infeasible = n_infeasible == len(findings) and not n_unsolved
        self.unbounded = n_unbounded == len(findings) and not n_unsolved
        gaps = [one.gap for one in self._solved() if one.gap is not None]
        self.global_gap = max(gaps) if gaps and len(gaps) == len(self._solved()) else None
        self.optimal = self._is_closed() and not n_unsolved and not n_unbounded
        if n_points is None:
            self.lower_bound, self.upper_bound = findings[0].bounds
        self.slack = max(finding.slack for finding in findings)
        if band is not None:
            self.curve_gap, self.slack = band.gap, band.slack
        fingerprints = {fingerprint(finding.record.joint) for finding in findings}
        self.fingerprint = fingerprints.pop() if len(fingerprints) == 1 else None
        self.statement, self.message = self.summary(), self._verdict("nats")

    def _solved(self) -> list[Checked]:
        findings = zip(self._checked, self._findings, strict=True)
        return [one for one, it in findings if not (it.is_infeasible or it.is_unbounded)]

    def _counts(self) -> dict[str, int]:
        return {
            "proved infeasible": sum(finding.is_infeasible for finding in self._findings),
            "proved unbounded": sum(finding.is_unbounded for finding in self._findings),
            "with no result": (self._n_points or 1) - len(self._findings),
        }

    def _is_closed(self) -> bool:
        is_narrow = self.global_gap is not None and self.global_gap <= self._tolerance
        return is_narrow and all(one.is_sound for one in self._solved())

    def _verdict(self, unit: str) -> str:
        if self.global_gap is not None:
            channel = "any solved point's" if self._n_points else "this one"
            words = _gap_in_words(self._solved(), self.global_gap, channel, unit)
            words += "" if self._is_closed() else " That does not prove it optimal."
        elif self._solved():
            words = ", but a channel has no global bound, so optimality is not proved."
        elif any(finding.is_unbounded for finding in self._findings):
            words = ": a feasible channel scores an infinite amount, so the program is unbounded."
        else:
            words = ": no channel meets the constraints."
        if self._n_points:
            words += "".join(f" Points {name}: {n}." for name, n in self._counts().items() if n)
        if self._band is not None:
            gap = _gap_text(self._findings, self._band.gap, unit)
            words += f" At every limit between them, the optimum is bounded to within {gap}."
        return ("Verified in ball arithmetic" if self.rigorous else "Verified") + words


def _gap_in_words(checked: list[Checked], gap: float, channel: str, unit: str) -> str:
    solved = [one.conclusion for one in checked]
    if unsound := [one.conclusion for one in checked if not one.is_sound]:
        slack = max(one.slack for one in unsound)
        by = f" by {outwards(slack, 'upper', '.2g')}" if slack and unit == "nats" else ""
        return f": the bound holds, but the channel may miss a constraint{by}."
    aims = {one.record.aim for one in solved}
    side = "better than" if len(aims) > 1 else "above" if aims == {"maximize"} else "below"
    return f": no channel scores more than {_gap_text(solved, gap, unit)} {side} {channel}."


def _gap_text(solved: list[Conclusion], gap: float, unit: str) -> str:
    in_bits = unit == "bits" and all(aims_at_information(one.record) for one in solved)
    shown = outwards(max(gap, 0.0), "upper", ".3g", in_bits=in_bits)
    return f"{shown} bits" if in_bits else shown
