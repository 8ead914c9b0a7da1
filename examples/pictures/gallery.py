"""Draw the gallery: each known answer as a line, and verified optima as dots.

python examples/pictures/gallery.py docs [PAGE...]

The programs are those of the pages in docs/gallery, whose samples are run first. The script stops
if a known answer lies outside the verified bounds.
"""

import contextlib
import io
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gallery_answers as known
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import brentq
from scipy.special import rel_entr

import privfair_cvx as pf

BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
# A grid of posteriors, or a solver's tolerance, may leave a known answer off by this much.
KNOWN_ERROR = 2e-7
figures = {}


def axes(name, rows=1, columns=1, size=(5.4, 3.1)):
    figures[name] = Figure(figsize=size, dpi=100, layout="constrained")
    return figures[name].subplots(rows, columns)


def verified(program):
    pf.save("proof.json", program.solve())
    proof = pf.verify("proof.json")
    assert proof.ok, proof.message
    if proof.slack and not proof.optimal:  # Only Wyner's minimum, whose upper end is not proved.
        return proof.lower_bound, np.inf
    return proof.lower_bound, proof.upper_bound


def dots(ax, pose, places, answer=None, label="verified"):
    """Draw the verified lower bound at each place, and check it against the known answer."""
    bounds = np.array([verified(pose(x)) for x in places])
    for x, (low, high) in zip(places, bounds, strict=True):
        if answer is not None:
            assert low - KNOWN_ERROR <= answer(x) <= high + KNOWN_ERROR, (x, low, answer(x), high)
    ax.plot(places, bounds[:, 0], "ko", ms=4, zorder=3, label=label)


def curve(pose, answer, span, places, xlabel, ylabel, others=None):
    """Draw one entry. `others` maps a label to another function of the same setting."""
    ax, xs = axes(pose.__name__), np.linspace(*span, 60)
    ax.plot(xs, [answer(x) for x in xs], color=BLUE, label="known")
    for (label, other), color in zip((others or {}).items(), [ORANGE, GREEN], strict=False):
        ax.plot(xs, [other(x) for x in xs], "--", color=color, label=label)
    dots(ax, pose, places, answer)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def over_vertices(prior, rows, reward):
    """The optimum as a function of a limit, where `rows(limit)` confines every posterior."""

    def answer(limit):
        posteriors = known.vertices(rows(limit))
        return known.best_mixture(prior, posteriors, reward(posteriors))

    return answer


def disclosed(prior):
    return partial(known.told, np.diag(prior))


def lifted(joint):
    prior = joint.sum(axis=1)
    return lambda epsilon: known.between(joint, prior * np.exp(-epsilon), prior * np.exp(epsilon))


def pointwise(prior):
    return lambda epsilon: np.eye(len(prior)) - np.exp(epsilon) * prior[:, None]


def flipping(h, rate):
    """What a fair bit, flipped to carry this rate, tells about a copy with 10% of errors."""
    q = brentq(lambda q: np.log(2) - h(q) - rate, 0, 0.5)
    return np.log(2) - h(0.1 + 0.8 * q)


def compression(page):
    h, errors = page.h, "share of errors, D"
    places = [0.02, 0.1, 0.18, 0.25]
    curve(page.rate_distortion, lambda d: h(0.3) - h(d), (0, 0.3), places, errors, "I(Y;U)")

    others = {"flipping alone": lambda d: h(1 / 4 + d / 2) - h(d)}
    places = [0.03, 0.1, 0.16, 0.22]
    curve(page.wyner_ziv, page.time_sharing, (0, 0.249), places, errors, "I(Y;U | Z)", others)

    places = [0.05, 0.2, 0.4, 0.6]
    curve(page.bottleneck, partial(flipping, h), (0, 0.693), places, "rate, R", "I(S;U)")

    prior, grid = page.lossy.p_y, np.vstack([known.grid(), np.eye(2), [[0.5, 0.5]]])
    reward, cost = known.told(page.lossy.joint, grid), disclosed(prior)(grid)
    constant = np.log(4 / 3) / np.log(2)
    ax = curve(
        page.excess,
        lambda beta: known.best_mixture(prior, grid, reward - beta * cost),
        (0.28, 0.45),
        [0.3, 1 / 3, 0.37, constant],
        "β",
        "max of I(S;U) − β I(Y;U)",
    )
    ax.axvline(1 / 3, color=ORANGE, ls="--", label="ρ²")
    ax.axvline(constant, color=GREEN, ls=":", label="s*")

    ax, sizes = axes("quantiser"), range(1, 9)
    ax.plot(sizes, [page.best_cuts(n) for n in sizes], color=BLUE, label="known")
    dots(ax, page.quantiser, [2, 3, 4, 5], page.best_cuts)
    ax.set(xlabel="number of codes", ylabel="I(S;U)")

    ax, readings = axes("levels"), np.linspace(-3, 3, 126)
    for sign, row, color in zip("−+", page.received.joint, (BLUE, ORANGE), strict=True):
        ax.plot(readings, row[1:-1], color=color, label=f"sign {sign}")
    for cut in np.flatnonzero(np.diff(page.levels.solve().channel.argmax(axis=1))):
        ax.axvline(page.edges[cut + 1], color="k", lw=0.8)
    ax.set(xlabel="reading Y, with the cuts between levels", ylabel="p(s, y)")

    panels = axes("deterministic", 1, 3, size=(8.4, 2.8))
    for ax, beta in zip(panels, (0.1, 0.2, 0.34), strict=True):
        pf.plots.channel(page.deterministic(beta).solve(), ax=ax).set_title(f"β = {beta}")

    def rate_at(gap):
        """The errors go each way so that p(U = 1) falls short by the gap, or by enough."""
        up = (0.2 - min(gap, 0.4 / 3)) / 2
        joint = np.array([[0.7 - up, up], [0.2 - up, 0.1 + up]])
        return rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()

    gap = "allowed gap between p(U = 1) and p(Y = 1)"
    curve(page.perception, rate_at, (0, 0.2), [0.02, 0.06, 0.1, 0.17], gap, "I(Y;U)")
    places = [0.1, 0.3, 0.5, 0.8]
    curve(page.capacity, page.z_channel, (0.001, 0.99), places, "noise, p", "capacity")


def secrets(page):
    share, others = 1 - page.h(0.1) / np.log(2), {"flipping": partial(flipping, page.h)}
    places = [0.1, 0.3, 0.45, 0.6]
    curve(page.funnel, lambda r: share * r, (0, 0.693), places, "rate, R", "I(Z;U)", others)

    joint, prior = page.five.joint, page.five.p_y
    free = over_vertices(prior, lifted(joint), disclosed(prior))(0)
    ax = axes("private")
    ax.plot([0], [free], "o", color=BLUE, ms=10, mfc="none", label="known")
    ax.axhline(-prior @ np.log(prior), color=ORANGE, ls="--", label="all of Y")
    dots(ax, page.private, [0], lambda _: free)
    dots(ax, page.private, [0.005, 0.02, 0.04, 0.07, 0.1], label=None)
    ax.set(xlabel="limit on I(Z;U)", ylabel="I(Y;U)", ylim=(0, 1.7))

    def synergy(p):
        prior = np.outer([1 - p, p], [1 - p, p]).ravel()
        ones = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) - p
        posteriors = known.vertices(np.vstack([ones, -ones]))
        both = prior * np.array([[1, 1, 1, 0], [0, 0, 0, 1]])
        return known.best_mixture(prior, posteriors, known.told(both, posteriors))

    places = [0.2, 0.35, 0.5, 0.8]
    curve(page.synergy, synergy, (0.01, 0.99), places, "chance that a record is 1", "I(S;U)")

    prior, secret = page.source.p_y, page.source.marginal("Z", "Y")
    label = partial(known.told, page.source.marginal("S", "Y"))
    answer = over_vertices(prior, partial(known.near, secret), disclosed(prior))
    curve(page.per_letter_tv, answer, (0, 0.2), [0.01, 0.04, 0.1, 0.16], "ε", "I(Y;U)")

    def interval(epsilon):
        p = page.three.joint[1].sum()
        low, high = (
            brentq(lambda q: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - epsilon, p, end)
            for end in (0, 1)
        )
        return known.between(page.three.joint, [1 - high, low], [1 - low, high])

    answer = over_vertices(page.three.p_y, interval, disclosed(page.three.p_y))
    curve(page.per_letter_kl, answer, (1e-6, 0.14), [0.0015, 0.03, 0.06, 0.1], "ε", "I(Y;U)")

    answer = over_vertices(prior, lambda c: secret / prior - c, label)
    curve(page.capped_guess, answer, (0.434, 0.68), [0.464, 0.52, 0.58, 0.65], "c", "I(S;U)")

    answer = over_vertices(prior, lifted(secret), label)
    curve(page.information_privacy, answer, (0, 1.5), [0.15, 0.5, 0.9, 1.3], "ε", "I(S;U)")

    answer = over_vertices(prior, pointwise(prior), disclosed(prior))
    curve(page.pointwise_leakage, answer, (0, 2.2), [0.4, 0.9, 1.4, 1.9], "ε", "I(Y;U)")


def local_privacy(page):
    ax, channel = axes("staircase"), page.large.solve().channel
    image = ax.imshow(channel / channel.min(axis=0), cmap="Blues", aspect="auto")
    ax.figure.colorbar(image, label="p(u|y), over its least value")
    ax.set(xlabel="code u", ylabel="symbol y", xticks=range(0, 16, 3), yticks=range(0, 16, 3))
    others = {
        "binary mechanism": partial(page.staircase, favoured=np.eye(2)[[0, 1, 0, 1, 1]]),
        "randomised response": partial(page.staircase, favoured=np.eye(5)),
    }
    curve(page.mechanism, page.staircase, (0.05, 3), [0.5, 1, 1.5, 2.5], "ε", "I(Y;U)", others)

    prior = page.source.p_y
    private = partial(known.ratios, prior)

    def apart(posteriors):
        return rel_entr(*(known.beliefs(page.source.joint, posteriors) / page.prior).T)

    answer = over_vertices(prior, private, apart)
    curve(page.testing, answer, (0.05, 4), [0.5, 1, 2, 3.5], "ε", "divergence of the codes")

    places = [0.02, 0.1, 0.25, 0.4]
    curve(page.approximate, page.four_codes, (0, 0.5), places, "δ, with ε = 1", "I(Y;U)")

    answer = over_vertices(prior, lambda e: private(e * page.distance), disclosed(prior))
    others = {"plain ε-LDP": over_vertices(prior, private, disclosed(prior))}
    curve(page.metric_privacy, answer, (0.05, 2), [0.25, 0.5, 1, 1.75], "ε", "I(Y;U)", others)

    shared = [0.1, 0.3, 0.5, 0.7], "share of errors, D"
    curve(page.least_epsilon, lambda d: np.log(3 * (1 - d) / d), (0.02, 0.75), *shared, "ε")
    curve(page.least_leakage, lambda d: np.log(4 * (1 - d)), (0, 0.75), *shared, "maximal leakage")


def dependence(page):
    def unique(rate):
        return max(0.6 - rate, 0) * np.log(2)

    labels = "share of X that is erased", "unique information of X"
    curve(page.unique_information, unique, (0, 1), [0.05, 0.2, 0.45, 0.8], *labels)
    ax, flips = axes("intrinsic"), np.linspace(0, 0.5, 100)
    left = [page.intrinsic.evaluate([[1 - t, t], [t, 1 - t]]).objective / pf.BIT for t in flips]
    ax.plot(flips, left, color=BLUE, label="a channel that flips Z")
    ax.axhline(verified(page.intrinsic)[0] / pf.BIT, color="k", lw=1, label="verified lower bound")
    ax.set(xlabel="chance of a flip", ylabel="I(X;Y | U), in bits")

    def noisy(p):
        return page.common_information([[1 - p, p], [p, 1 - p]])

    ax, ps = axes("common_information"), np.linspace(0, 0.5, 100)
    ax.plot(ps, page.wyner(ps), color=BLUE, label="known")
    ax.plot(ps, np.log(2) - page.h(ps), "--", color=ORANGE, label="I(X;Y)")
    dots(ax, noisy, [0.1, 0.2, 0.3, 0.4], page.wyner, label="verified lower bound")
    ax.set(xlabel="chance that the bits differ, p", ylabel="I(X,Y;U)")


def scores(page):
    labels, honest = ("share who are guilty", "share convicted"), {"the whole truth": float}
    curve(page.persuasion, lambda p: min(2 * p, 1), (0, 1), [0.1, 0.3, 0.45, 0.7], *labels, honest)
    joint, prior = page.source.joint, page.source.p_y

    def norm(posteriors):
        return np.linalg.norm(known.beliefs(joint, posteriors), axis=1)

    answer = over_vertices(prior, partial(known.ratios, prior), lambda q: norm(q) ** 2)
    curve(page.brier, answer, (0.05, 4), [0.5, 1, 2, 3.5], "ε", "1 − Brier score")

    answer = over_vertices(prior, lifted(joint), lambda q: (q @ page.amounts) ** 2)
    curve(page.estimation, answer, (0, 0.8), [0.05, 0.15, 0.4, 0.7], "ε", "mean square")

    answer = over_vertices(prior, pointwise(prior), norm)
    curve(page.arimoto_reward, answer, (0, 2.2), [0.4, 0.9, 1.4, 1.9], "ε", "mean norm")

    grid = known.grid()

    def bottleneck(source, cost):
        return partial(known.best_mixture, source.p_y, grid, known.told(source.joint, grid), cost)

    answer = bottleneck(page.bit, np.linalg.norm(grid, axis=1))
    places = [0.73, 0.768, 0.85, 0.95]
    curve(page.arimoto_cost, answer, (0.708, 0.999), places, "limit on the mean norm", "I(S;U)")

    panels, prior = axes("f_bottleneck", 2, 4, size=(8.4, 4)), page.noisy_bit.p_y
    for ax, (name, f), limit in zip(panels.flat, page.formulas.items(), page.limits, strict=True):
        cost = eval(f, {"t": grid / prior, "log": np.log, "sqrt": np.sqrt}) @ prior
        answer, limits = bottleneck(page.noisy_bit, cost), limit * np.linspace(0.1, 2, 20) ** 2
        ax.plot(limits, [answer(x) for x in limits], color=BLUE)
        dots(ax, partial(page.f_bottleneck, f), [limit / 4, limit, 3 * limit], answer, label=None)
        ax.set_title(name, fontsize=10)
        ax.set(ylim=(0, 0.5), xlabel="limit", ylabel="I(S;U)")
        if not ax.get_subplotspec().is_first_col():
            ax.set(ylabel="", yticklabels=[])


def fairness(page):
    def by_group(table):
        """From [..., z, score] to [..., z, y], where a symbol is a group and a score."""
        table = np.array(table) / np.sum(table)
        return np.einsum("...zx,zg->...zgx", table, np.eye(2)).reshape(*table.shape[:-1], -1)

    joint, ax, gaps = by_group(page.counts), axes("classifier"), np.linspace(0, 0.4, 81)
    compared = [joint.sum(axis=0, keepdims=True), joint[1:], joint]
    for notion, tables, color in zip(page.notions, compared, [BLUE, ORANGE, GREEN], strict=True):
        answer = partial(known.best_classifier, joint.sum(axis=1), tables)
        ax.plot(gaps, [answer(gap) for gap in gaps], color=color, label=notion)
        label = "verified" if tables is joint else None
        dots(ax, partial(page.classifier, notion), [0, 0.05, 0.15, 0.3], answer, label)
    ax.set(xlabel="gap allowed", ylabel="accuracy")

    answer = partial(known.best_repair, by_group(page.scores), page.moved)
    places = [0.05, 0.2, 0.4, 0.6]
    curve(page.repair, answer, (0, 0.8), places, "mean squared change, D", "total variation")

    left, right = axes("worst_group", 1, 2, size=(7.6, 3.1))
    fair = page.worst_group.solve()
    usual = pf.Program(page.uneven, maximize="I(S;U|Z)", subject_to="I(Y;U) <= 0.2").solve()
    pf.plots.channel(fair, ax=left)
    for shift, result, label, color in [(-0.2, usual, "mean", ORANGE), (0.2, fair, "worst", BLUE)]:
        told = [result.value(term) for term in page.served]
        right.bar(np.arange(2) + shift, told, 0.4, color=color, label=f"best for the {label}")
    right.set(xticks=[0, 1], xlabel="group z", ylabel="I(S;U | Z = z)", ylim=(0, 0.16))

    pf.plots.channel(page.transport.solve(), ax=axes("transport", size=(4.4, 3.1)))
    panels = axes("constrained", 2, 2, size=(7.6, 5.2))
    for ax, (name, wish) in zip(panels.flat, page.wishes.items(), strict=True):
        pf.plots.channel(page.constrained(*wish).solve(), ax=ax).set_title(name)


PAGES = {
    "compression": compression,
    "secrets": secrets,
    "local-privacy": local_privacy,
    "dependence": dependence,
    "scores": scores,
    "fairness": fairness,
}


def run_samples(path):
    """The names that a page's Python blocks define."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL):
        with contextlib.redirect_stdout(io.StringIO()):
            exec(code, names)
    return SimpleNamespace(**names)


def save(figure, path):
    """Write a figure with few colours, which makes the file a third of the size."""
    for ax in figure.axes:
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize=9)
    figure.savefig(buffer := io.BytesIO(), format="png")
    Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path)


def main():
    docs = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[2:] or PAGES:
            PAGES[name](run_samples(docs / "gallery" / f"{name}.md"))
            while figures:
                title, figure = figures.popitem()
                save(figure, docs / "images" / "gallery" / f"{title}.png")


if __name__ == "__main__":
    main()
