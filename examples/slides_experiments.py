"""Repeat the experiments of Jin and Lai's slides on a stand-in source, and test each claim.

    python examples/slides_experiments.py [--quick] [--output FOLDER]

It prints Markdown tables and writes two figures. Every verdict is computed from the run.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import rel_entr

import privfair_cvx as pf

SOURCE = pf.datasets.make_slides_source()
N_SYMBOLS, N_CODES, BETA = 9, 11, 1 / 7

NOISE = 1e-6  # A smaller change in the objective is the conic solver's.
LITTLE = 0.10  # "Falls only a little": by at most this share.
NEAR = 0.01  # "Has converged", as a plot would show it: within this share of the optimum.
FAIRNESS_STEPS = {"frozen": "Algorithm 1 as printed", "exact": "Algorithm 1, exact I(Z;U)"}
GRADIENTS = {"tuned": "Gradient, tuned step", "search": "Gradient, line search"}
COLOURS = {"frozen": "#d55e00", "exact": "#0072b2", "tuned": "#009e73", "search": "#999999"}


@dataclass(frozen=True)
class Size:
    chords: int = 2000
    alphas: tuple[float, ...] = (0, 1, 2, 5, 10, 20)
    newton_starts: int = 300
    admm_starts: int = 2
    race_alphas: tuple[float, ...] = (1, 5, 20)
    outer_steps: int = 50
    gradient_steps: int = 5000
    step_sizes: tuple[float, ...] = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


QUICK = Size(200, (0, 5), 10, 1, (1, 5), 30, 500, (0.01, 0.1))


def problem(alpha):
    return pf.Problem(SOURCE, n_codes=N_CODES, alpha=alpha, beta=BETA)


def starts(count):
    """Channels with uniformly random rows. Every method gets the same ones, in the same order."""
    return np.random.default_rng(0).dirichlet(np.ones(N_CODES), (count, N_SYMBOLS))


def objectives(result):
    return np.array([step.objective for step in result.history])


def say(message):
    print(message, file=sys.stderr, flush=True)


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |")


def verdict(holds):
    """Words for a claim that was tried at several α."""
    passed, failed = ([f"{a:g}" for a in holds if bool(holds[a]) is side] for side in (True, False))
    if passed and failed:
        return f"holds at α = {', '.join(passed)}; **fails** at α = {', '.join(failed)}"
    return "holds" if passed else "**fails**"


# Lemma 2


def split_objective(channel, p_u, p_z_given_u, p_s_given_u, *, sign, unfairness):
    """The slides' F of four free blocks, at α = 1 and with d = −log(p(u) / p(u|y)).

    It is written from the slides alone. They leave open how I(Z;U) depends on the blocks.
    """
    p_sy, p_zy, p_yu = SOURCE.joint.sum(1), SOURCE.joint.sum(0), SOURCE.p_y[:, None] * channel
    divergences = rel_entr((p_sy / SOURCE.p_y).T[:, None], p_s_given_u).sum(axis=2)
    utility = rel_entr(p_sy, np.outer(SOURCE.p_s, SOURCE.p_y)).sum() - (p_yu * divergences).sum()
    weights = (p_zy @ channel).T if unfairness == "by rows" else p_u[:, None] * p_z_given_u
    i_zu = (weights * np.log(p_z_given_u / SOURCE.p_z)).sum()
    return utility + sign * BETA * (p_yu * np.log(channel / p_u)).sum() - i_zu


def sagging_chords(block, count, **reading):
    """How many random chords in one block pass above F at their midpoint."""
    rng, sagging = np.random.default_rng(0), 0
    shapes = [(N_SYMBOLS, N_CODES), (N_CODES,), (N_CODES, 2), (N_CODES, 3)]
    for _ in range(count):
        blocks = [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]
        a, b = blocks[block], rng.dirichlet(np.ones(shapes[block][-1]), shapes[block][:-1])
        if block == 0:  # The lemma moves one row at a time.
            b = np.where(np.arange(N_SYMBOLS)[:, None] == rng.integers(N_SYMBOLS), b, a)
        left, right, middle = (
            split_objective(*blocks[:block], x, *blocks[block + 1 :], **reading)
            for x in (a, b, (a + b) / 2)
        )
        sagging += middle < (left + right) / 2 - 1e-12
    return int(sagging)


def lemma_2(size):
    readings = {
        "+β, as printed": {"sign": 1, "unfairness": "by posterior"},
        "−β, I(Z;U) by posterior": {"sign": -1, "unfairness": "by posterior"},
        "−β, I(Z;U) by rows": {"sign": -1, "unfairness": "by rows"},
    }
    rows, claims = [], []
    for block, name in enumerate(["each row of P(U|Y)", "P(U)", "P(Z|U)", "P(S|U)"]):
        counts = [sagging_chords(block, size.chords, **reading) for reading in readings.values()]
        rows.append([name, *counts])
        printed, by_posterior, by_rows = counts
        if by_posterior:
            outcome = "**fails**"
        elif by_rows:
            outcome = "holds by posterior; **fails** by rows"
        else:
            outcome = "**fails** as printed; holds with −β" if printed else "holds"
        measured = f"{printed}, {by_posterior} and {by_rows} of {size.chords} chords break it"
        claims.append([f"Lemma 2: concave in {name}", f"{measured}, by reading", outcome])
    table(f"Chords that break concavity, of {size.chords}", ["Block", *readings], rows)
    return claims


# The trade-off against α


def trade_off(size, folder):
    runs = {}
    for alpha in size.alphas:
        say(f"alpha = {alpha:g}: {size.newton_starts} by newton, {size.admm_starts} by admm")
        runs[alpha] = {
            method: [problem(alpha).solve(method, start=w, progress=False) for w in starts(count)]
            for method, count in (("newton", size.newton_starts), ("admm", size.admm_starts))
        }
    best = {alpha: problem(alpha).solve("global", progress=False) for alpha in size.alphas}
    utility, unfairness = (
        {alpha: np.mean([getattr(r, term) for r in runs[alpha]["newton"]]) for alpha in runs}
        for term in ("utility", "unfairness")
    )
    rows = []
    for alpha, optimum in best.items():
        bound, (newton, admm) = optimum.certificate.upper_bound, runs[alpha].values()
        reached = sum(bound - r.objective <= 1e-5 for r in newton)
        apart = max(abs(a.objective - n.objective) for a, n in zip(admm, newton, strict=False))
        means = f"{utility[alpha]:.4f}", f"{unfairness[alpha]:.5f}"
        rows.append([f"{alpha:g}", *means, f"{bound:.6f}", reached, f"{apart:.0e}"])
    header = ["α", "Mean I(S;U)", "Mean I(Z;U)", "Proved bound", "Starts within 1e-5 of it"]
    title = f"{size.newton_starts} starts by newton, and {size.admm_starts} of them by admm"
    table(title, [*header, "admm differs by at most"], rows)
    draw_trade_off(runs, best).savefig(folder / "slides_trade_off.png", dpi=110)

    last, means = size.alphas[-1], list(unfairness.values())
    lost = {alpha: 1 - utility[alpha] / utility[0] for alpha in size.alphas[1:]}
    return [
        [
            "Unfairness falls as α grows",
            f"Mean I(Z;U) goes from {means[0]:.4f} at α = 0 to {means[-1]:.5f} at α = {last:g}",
            "holds" if (np.diff(means) < 0).all() else "**fails**",
        ],
        [
            f"Utility falls only a little (by at most {LITTLE:.0%})",
            "It falls by " + ", ".join(f"{share:.0%} at α = {a:g}" for a, share in lost.items()),
            verdict({alpha: share <= LITTLE for alpha, share in lost.items()}),
        ],
    ]


def draw_trade_off(runs, best):
    figure, alphas = Figure(figsize=(9.5, 3.7), layout="constrained"), list(runs)
    titles = {"unfairness": "unfairness, I(Z;U) (nats)", "utility": "utility, I(S;U) (nats)"}
    for ax, (term, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        newton, admm = (
            np.array([[getattr(r, term) for r in runs[alpha][method]] for alpha in alphas])
            for method in ("newton", "admm")
        )
        label = f"newton: mean and range of {newton.shape[1]} starts"
        ax.plot(alphas, newton.mean(axis=1), color=COLOURS["exact"], label=label)
        ax.fill_between(alphas, newton.min(1), newton.max(1), color=COLOURS["exact"], alpha=0.2)
        label = f"admm: {admm.shape[1]} of those starts"
        ax.plot(np.repeat(alphas, admm.shape[1]), admm.ravel(), "x", c="#d55e00", label=label)
        optima = [getattr(best[alpha], term) for alpha in alphas]
        proved = all(result.status == "optimal" for result in best.values())
        label = "certified optimum" if proved else "global search, not all certified"
        ax.plot(alphas, optima, "o", ms=10, mfc="none", color="black", label=label)
        ax.set(xlabel="α", ylabel=title)
        ax.set_ylim(bottom=-0.04 * newton.max())
        ax.grid(alpha=0.25)
    ax.legend(fontsize="small")
    return figure


# Convergence


def race(size, alpha, start):
    """Both forms of Algorithm 1 and of gradient ascent, from one start, by name."""

    def solve(method):
        return problem(alpha).solve(method, start=start, progress=False)

    runs = {
        step: solve(pf.ADMM(inexact=False, fairness_step=step, max_iterations=size.outer_steps))
        for step in FAIRNESS_STEPS
    }
    fixed = {
        step: solve(pf.Gradient(step=step, max_iterations=size.gradient_steps))
        for step in size.step_sizes
    }
    # Tuned with hindsight, for this very start, and judged by the best point that it visits.
    step = max(fixed, key=lambda step: objectives(fixed[step]).max())
    search = solve(pf.Gradient(max_iterations=size.gradient_steps))
    return runs | {"tuned": fixed[step], "search": search}, step


def convergence(size, folder):
    races, steps, bounds, rows = {}, {}, {}, []
    for alpha in size.race_alphas:
        say(f"alpha = {alpha:g}: Algorithm 1 against gradient ascent")
        bounds[alpha] = problem(alpha).solve("global", progress=False).certificate.upper_bound
        races[alpha], steps[alpha] = race(size, alpha, starts(1)[0])
        ends = [f"{races[alpha][name].objective:.5f}" for name in FAIRNESS_STEPS]
        tuned, search = (objectives(races[alpha][name]).max() for name in GRADIENTS)
        ends += [f"{tuned:.5f} (step {steps[alpha]:g})", f"{search:.5f}"]
        rows.append([f"{alpha:g}", f"{bounds[alpha]:.5f}", *ends])
    title = (
        f"After {size.outer_steps} outer steps, and the best of {size.gradient_steps} by gradient"
    )
    table(title, ["α", "Proved bound", *FAIRNESS_STEPS.values(), *GRADIENTS.values()], rows)
    draw_races(races, steps, bounds).savefig(folder / "slides_convergence.png", dpi=110)
    return [claim for step in FAIRNESS_STEPS for claim in race_claims(races, bounds, step)]


def race_claims(races, bounds, name):
    """The three claims about convergence, for one form of Algorithm 1."""
    falls, reached, lead, stopped = {}, {}, {}, 0
    for alpha, runs in races.items():
        path = objectives(runs[name])
        falls[alpha] = max(-np.diff(path).min(), 0.0)
        reached[alpha] = path[:31][-1]
        lead[alpha] = path[-1] - max(objectives(runs[rival]).max() for rival in GRADIENTS)
        stopped += runs[name].status == "converged" and len(path) <= 31

    def each(values, form):
        return ", ".join(f"{value:{form}} at α = {alpha:g}" for alpha, value in values.items())

    who = FAIRNESS_STEPS[name]
    return [
        [
            f"The ascent is monotone: {who}",
            f"The largest fall in one step is {each(falls, '.2g')}",
            verdict({alpha: fall <= NOISE for alpha, fall in falls.items()}),
        ],
        [
            f"30 iterations suffice (to {NEAR:.0%}): {who}",
            f"Step 30 has reached {each(reached, '.5f')}. "
            f"{stopped} of {len(races)} runs have met η = {pf.ADMM().eta:g} by then",
            verdict({alpha: reached[alpha] >= (1 - NEAR) * bounds[alpha] for alpha in races}),
        ],
        [
            f"Gradient ascent ends lower: {who}",
            f"Algorithm 1 leads by {each(lead, '+.2g')}",
            verdict({alpha: margin > NOISE for alpha, margin in lead.items()}),
        ],
    ]


def draw_races(races, steps, bounds):
    """The lower row is a close-up, on a logarithmic count of steps."""
    figure = Figure(figsize=(3.6 * len(races), 6.2), layout="constrained")
    for (top, bottom), alpha in zip(figure.subplots(2, len(races)).T, races, strict=True):
        runs, bound = races[alpha], bounds[alpha]
        for name, label in (GRADIENTS | FAIRNESS_STEPS).items():
            path = objectives(runs[name])
            if name in FAIRNESS_STEPS:
                top.plot(path, color=COLOURS[name], lw=2.5 if name == "frozen" else 1.4)
            style = {"color": COLOURS[name], "lw": 1.6 if name in FAIRNESS_STEPS else 0.8}
            bottom.plot(np.arange(1, len(path)), path[1:], label=label, **style)
        for ax in (top, bottom):
            ax.axhline(bound, color="black", ls=":", lw=1, label="Certified optimum")
        top.set(title=f"α = {alpha:g}", xlabel="outer step of Algorithm 1")
        bottom.set(xscale="log", xlabel="step", ylim=(-0.3 * bound, 1.1 * bound))
        bottom.set_title(f"close-up; tuned step {steps[alpha]:g}", fontsize="medium")
    figure.supylabel("objective (nats)", fontsize="medium")
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def beta_of_seven():
    """The slides' own β, under each divergence."""
    rows = []
    for name in ("kl", "js", "hellinger", "chi2", "le_cam"):
        result = pf.Problem(SOURCE, alpha=0, beta=7, privacy=name).solve("global", progress=False)
        rows.append([name, f"{result.certificate.upper_bound:.0e}", result.collapsed])
    table("β = 7 and α = 0", ["privacy", "Proved bound", "Collapsed"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a few starts at two values of alpha")
    parser.add_argument("--output", type=Path, default=Path(), metavar="FOLDER", help="for figures")
    arguments = parser.parse_args()
    if not arguments.output.is_dir():
        parser.error(f"the folder {arguments.output} does not exist")
    sys.stdout.reconfigure(encoding="utf-8")
    size, folder = QUICK if arguments.quick else Size(), arguments.output
    beta_of_seven()
    claims = [*lemma_2(size), *trade_off(size, folder), *convergence(size, folder)]
    table("The claims", ["Claim", "What we measure", "Verdict"], claims)


if __name__ == "__main__":
    main()
