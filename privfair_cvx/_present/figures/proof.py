"""Draw a certificate: a curve, a map or slices over beliefs, or else the best of each action."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.language.results import Certificate, objective_in_nats
from privfair_cvx._present.figures.canvas import BLUE, GREY, LITERAL, ORANGE, RED, amount, bound
from privfair_cvx._present.figures.landscape import Landscape
from privfair_cvx._present.figures.subjects import Subject, outcome_names
from privfair_cvx._solve.frontier.columns import titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])
_EDGE = 1e-4  # A belief of exactly zero has no logarithm.
_MAX_SLICES = 8
_MAX_ROOTS = 64  # Beside a rewarded information, each root needs a whole curve of its own.
_MAX_SHOWN_ROOTS = 400


def draw_certificate(ax: Axes, certificate: Certificate, subject: Subject) -> None:
    proof = certificate._proof
    drawable = proof.argument in ("boxes", "simplices") and proof.duals is not None
    drawable = drawable and np.isfinite(proof.bound)
    land = Landscape(certificate) if drawable else None
    too_many = land is not None and land.rewarded and land.lagrangian.n_roots > _MAX_ROOTS
    if land is None or too_many or not land.has_heights:
        _bars(ax, certificate)
    else:
        picture, boxed = _Picture(ax, certificate, land), land.lagrangian.boxed
        if not land.rewarded:
            picture.by_root()
        elif len(land.rewarded) > 1 or boxed.conditioned or len(boxed) not in (2, 3):
            picture.slices(21 if land.slow else 61)
        else:
            possible = land.lagrangian.rewards[0][0].outcomes.possible
            names = np.array(outcome_names(subject, vars(land.rewarded[0])["of"]), dtype=object)
            if len(boxed) == 2:
                picture.curve(names[possible][1], 61 if land.slow else 241)
            else:
                picture.map(list(names[possible]), 16 if land.slow else 48)
    ax.set_title(_verdict(certificate))


def _verdict(certificate: Certificate) -> str:
    if certificate._proof.in_phase_one:
        return "Infeasible: every code falls short of the limits"
    if not certificate.feasible:
        return "Not certified: the channel breaks a budget"
    verdict = "Globally optimal" if certificate.optimal else "Not proved optimal"
    return f"{verdict}: gap {outwards(certificate.global_gap, 'upper', '.2g')}"


@dataclass(frozen=True)
class _Picture:
    ax: Axes
    certificate: Certificate
    land: Landscape

    @property
    def sign(self) -> float:
        """What turns a score into the user's own objective. A minimum's picture is upside down."""
        in_phase_one = self.certificate._proof.in_phase_one
        return 1.0 if in_phase_one else self.certificate.problem.program._sign

    @property
    def shown_bound(self) -> str:
        return bound(self.sign * self.land.bound, upper=self.sign > 0)

    def curve(self, name: str, n: int) -> None:
        own = self.land.beliefs[:, 1]
        # No code is surer of a class than the surest symbol, so the grid spends its points there.
        reach = self.land.lagrangian.boxed.given_y[1]
        margin = 0.08 * np.ptp(reach) + 0.01
        grid = np.linspace(max(reach.min() - margin, 0), min(reach.max() + margin, 1), n)
        x = np.clip(np.union1d(grid, own), _EDGE, 1 - _EDGE)
        heights = self.land.best(np.column_stack([1 - x, x]))
        self.ax.plot(x, self.sign * heights, color=BLUE, label="best code for each belief")
        summits = x[1:-1][np.diff(np.sign(np.diff(heights))) < 0]
        peaks = np.concatenate([own, summits, [x[heights.argmax()]]])
        between = heights[(x >= peaks.min()) & (x <= peaks.max())]
        if len(between) < 3:  # One peak has no valley to set the scale.
            between = np.quantile(heights, [0.5, 1])
        self._against_the_bound(own, between)
        self.ax.set_xlabel(f"the server's belief that {name}", **LITERAL)

    def map(self, names: list[str], n: int) -> None:
        from matplotlib.colors import BoundaryNorm

        ax, land = self.ax, self.land
        grid = np.array([(i, j, n - i - j) for i in range(n + 1) for j in range(n + 1 - i)]) / n
        beliefs = np.unique(_inside(np.vstack([grid, land.beliefs])).round(6), axis=0)
        shortfall = land.bound - land.best(beliefs)
        steps = np.outer(10.0 ** np.arange(-7, 10), [1, 2, 5]).ravel()
        last = max(int(np.searchsorted(steps, np.quantile(shortfall, 0.8))), 7)
        levels = np.append(0, steps[: last + 1][-7:])
        across, up = (beliefs @ _CORNERS).T
        filled = ax.tricontourf(
            across,
            up,
            np.clip(shortfall, levels[1] / 100, 2 * levels[-1]),
            levels=levels,
            norm=BoundaryNorm(levels, 256, extend="max"),
            cmap="Blues_r",
            extend="max",
        )
        side = "below" if self.sign > 0 else "above"
        label = f"distance {side} the bound of {self.shown_bound}"
        ax.figure.colorbar(filled, ax=ax, label=label, format="%g", shrink=0.85)
        ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color=GREY, linewidth=0.8)
        places = [(0, -0.06, "left"), (1, -0.06, "right"), (0.5, 0.89, "center")]
        for name, (x, y, anchor) in zip(names, places, strict=True):
            ax.text(x, y, name, ha=anchor, **LITERAL)
        ax.set(xlim=(-0.04, 1.04), ylim=(-0.09, 0.96), aspect="equal")
        ax.set_axis_off()
        if len(land.shares):
            self._dots(*(land.beliefs @ _CORNERS).T)
            ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False)

    def slices(self, n: int) -> None:
        """Cut along the rays from the prior through the commonest codes, or else to the corners."""
        land, boxed = self.land, self.land.lagrangian.boxed
        prior, whole = boxed.prior, 2 * len(land.rewarded)
        distance = np.abs(land.beliefs - prior).sum(axis=1) / whole
        chosen = [u for u in np.argsort(-land.shares) if distance[u] > 1e-3]
        corners = np.eye(len(prior)) if len(land.rewarded) == 1 else boxed.given_y.T
        steps = (land.beliefs[chosen] if chosen else corners) - prior
        inner = []
        for k, step in enumerate(steps[steps.min(axis=1) < 0][:_MAX_SLICES]):
            end = (prior[step < 0] / -step[step < 0]).min()
            t = np.union1d(np.linspace(0, end, n), [1.0])
            heights = land.best(_inside(np.maximum(prior + t[:, None] * step, 0), prior))
            label = "" if k else "best code for each belief, along a few rays"
            x = t * np.abs(step).sum() / whole
            self.ax.plot(x, self.sign * heights, color=BLUE, linewidth=1, label=label)
            inner.append(heights[t <= (1 if chosen else 0.3)])
        self._against_the_bound(distance, np.concatenate([[land.bound], *inner]))
        self.ax.set_xlabel("distance of the server's belief from the prior (total variation)")

    def by_root(self) -> None:
        """With no information to reward, each action or named code has one best score."""
        land, lagrangian = self.land, self.land.lagrangian
        roots = np.union1d(np.arange(min(lagrangian.n_roots, _MAX_SHOWN_ROOTS)), land.roots)
        heights, n_named = land.best_by_root(roots), lagrangian.instance.n_named_codes
        kind = "code" if n_named == lagrangian.n_roots or lagrangian.n_roots == 1 else "action"
        style: dict[str, Any] = {"marker": "_", "markersize": 26, "mew": 3, "linestyle": ""}
        label = f"best score for each {kind}"
        self.ax.plot(roots, self.sign * heights, color=BLUE, label=label, **style)
        self._against_the_bound(land.roots, heights[np.isfinite(heights)])
        self.ax.set(xlabel=kind, xlim=(-0.5, roots.max() + 0.5))
        self.ax.locator_params(axis="x", integer=True, min_n_ticks=1)

    def _dots(self, x: Array, y: Array) -> None:
        sizes = 20 + 120 * self.land.shares / self.land.shares.max()
        style: dict[str, Any] = {"color": ORANGE, "edgecolor": "black", "linewidth": 0.7}
        self.ax.scatter(x, y, s=sizes, label="this channel's codes", zorder=3, **style)

    def _against_the_bound(self, x: Array, heights: Array) -> None:
        """Add the bound and the codes. Frame the heights that matter: a curve ends in cliffs."""
        ax, land, certificate, sign = self.ax, self.land, self.certificate, self.sign
        top, shown = land.bound, np.concatenate([heights, land.scores[np.isfinite(land.scores)]])
        ax.axhline(sign * top, color=RED, label=f"proved bound, {self.shown_bound}")
        quantity = titled("score of one code", in_nats=objective_in_nats(certificate.problem))
        if certificate._proof.in_phase_one:
            ax.axhline(0, color=GREY, linestyle="--", label="the least mean of a feasible channel")
            shown, quantity = np.append(shown, 0.0), "slack of one code in the priced limits"
        elif (
            certificate.feasible and not certificate.optimal and np.isfinite(certificate.objective)
        ):
            label = f"this channel's objective, {amount(certificate.objective)}"
            ax.axhline(certificate.objective, color=GREY, linestyle="--", label=label)
            shown = np.append(shown, sign * certificate.objective)
        if len(land.shares):
            self._dots(x, sign * land.scores)
        depth = max(np.ptp(np.append(shown, top)), 0.02 * abs(top), 1e-4)
        ends = top - 2.2 * depth, shown.max(initial=top) + 0.25 * depth
        ax.set(ylim=sorted(sign * end for end in ends), ylabel=quantity)
        ax.legend(fontsize="small", loc="lower center" if sign > 0 else "upper center")


def _inside(beliefs: Array, centre: Array | float = 1 / 3) -> Array:
    return (1 - _EDGE) * beliefs + _EDGE * centre


def _bars(ax: Axes, certificate: Certificate) -> None:
    """The picture of any certificate, such as a bound by data processing, that has no curve."""
    values = [certificate.objective, proved_bound(certificate)]
    lengths = np.nan_to_num(values, neginf=0.0, posinf=0.0).round(7)
    bars = ax.barh(["this channel", "proved bound"], lengths, 0.5, color=[ORANGE, RED])
    ax.bar_label(bars, [amount(certificate.objective), shown_bound(certificate)], padding=3)
    reach = max(np.abs(lengths).max(), 1e-3)  # A solver's noise around zero gets no length.
    ax.set_xlim(-1.25 * reach * (lengths.min() < 0), 1.25 * reach)
    ax.set_xlabel(titled("objective", in_nats=objective_in_nats(certificate.problem)))


def shown_bound(certificate: Certificate) -> str:
    return bound(proved_bound(certificate), upper=certificate.problem.program._sign > 0)


def proved_bound(certificate: Certificate) -> float:
    """The end of the certificate's interval that the proof gives."""
    maximises = certificate.problem.program._sign > 0
    return certificate.upper_bound if maximises else certificate.lower_bound
