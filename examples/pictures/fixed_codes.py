"""Draw why a limit on codes leaves a gap, and the leaves of a tree that closes it.

python examples/pictures/fixed_codes.py docs/images
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.special import rel_entr

import privfair_cvx as pf

BLUE, ORANGE = "#0072b2", "#d55e00"
source = pf.Source([[17, 4, 5, 1, 9], [1, 9, 8, 14, 4]], axes=["S", "Y"])
prior = source.joint[0].sum()


def beliefs(result):
    """Each code's belief that S is 0, in order."""
    joint = source.joint @ result.channel
    return np.sort(joint[0] / joint.sum(axis=0))


def told(q):
    return rel_entr(q, prior) + rel_entr(1 - q, 1 - prior)


def leaves(tree, first, last):
    """Replay the splits of a tree on two codes, as [lowest or highest belief, code]."""
    boxes = [np.array([[first, prior], [prior, last]])]
    for node, code, outcome, ratio in zip(
        tree.node, tree.code, tree.outcome, tree.ratio, strict=True
    ):
        cut = prior * ratio if outcome == 0 else 1 - (1 - prior) * ratio
        halves = [boxes[node].copy(), boxes[node].copy()]
        halves[0][1, code] = halves[1][0, code] = cut
        boxes[node], upper = halves if outcome == 0 else halves[::-1]
        boxes.append(upper)
    return boxes


free, two = (pf.Program(source, maximize="I(S;U)", n_codes=n).solve() for n in (None, 2))
first, *_, last = beliefs(free)
figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2)

q = np.linspace(0, 1, 401)
left.plot(q, told(q), color="black", linewidth=1, label="what one code tells")
for result, colour, name in ((free, BLUE, "five codes"), (two, ORANGE, "two codes")):
    left.plot(beliefs(result), told(beliefs(result)), "o", color=colour, label=name)
    left.plot(
        prior, result.objective, "D", color=colour, label=f"their mean, {result.objective:.3f}"
    )
left.plot(beliefs(two), told(beliefs(two)), color=ORANGE, linewidth=1)
left.set(
    title="Two codes tell less than five", xlabel="the code's belief p(S = 0 | u)", ylabel="nats"
)
left.legend(loc="upper center", fontsize=9)

(tree,) = two.certificate._proof.evidence.trees
for low, high in leaves(tree, first, last):
    right.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor=BLUE, linewidth=0.8))
right.plot(
    *beliefs(two), "o", color=ORANGE, fillstyle="none", markersize=9, label="the best channel"
)
right.set(xlabel="the first code's belief", ylabel="the second code's belief")
right.set_title("The leaves cover every pair of beliefs")
right.legend(loc="lower left", fontsize=9)
figure.savefig(Path(sys.argv[1]) / "fixed_codes.png", dpi=100)
