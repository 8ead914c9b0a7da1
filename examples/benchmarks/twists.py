"""Small random programs, each with one twist that has misled a solver, or with a newer term."""

from dataclasses import dataclass, field

import numpy as np
from challenger import CAPS, FORMULAS, INFINITE, OF_CHANNEL, OF_POSTERIOR, STEEP, value
from draws import draw, draw_source, draw_term

LEAKAGE = {"term": "information", "of": "Y"}


@dataclass
class Trial:
    """`scales` multiply the constraints and `unit` the objective, which should change nothing."""

    joint: np.ndarray
    gains: list
    limits: list
    n_codes: int | None = None
    scales: list = field(default_factory=list)
    unit: float = 1.0


def small_source(rng):
    while (joint := draw_source(rng)).shape[0] > 3 or joint.shape[2] > 5:
        pass
    return joint


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def limit_on(rng, joint, term, sense):
    """A limit between a constant channel's value and a nearly revealing one's."""
    n = joint.shape[2]
    least, most = (value(joint, term, W) for W in (np.ones((n, 1)), 0.9 * np.eye(n) + 0.1 / n))
    if most - least < 1e-12:  # The term sees nothing of this source.
        return term, sense, float(least + (0.01 if sense == "<=" else -0.01))
    return term, sense, float(least + rng.uniform(0.05, 0.9) * (most - least))


def relevance(rng):
    return {"term": pick(rng, ["information", "information", "accuracy"]), "of": "S"}


def with_cost(rng, joint, cost):
    """A program in which this term is limited, or else charged."""
    if cost["term"] in CAPS or rng.random() < 0.6:
        return Trial(joint, [(1.0, relevance(rng))], [limit_on(rng, joint, cost, "<=")])
    return Trial(joint, [(1.0, relevance(rng)), (-(10 ** rng.uniform(-1.5, 0)), cost)], [])


def with_reward(rng, joint, reward):
    """A program in which this term is maximised, or else has a floor."""
    if rng.random() < 0.3:
        return Trial(joint, [(-1.0, LEAKAGE)], [limit_on(rng, joint, reward, ">=")])
    cost = draw_term(rng, joint, reward=False)
    return Trial(joint, [(1.0, reward)], [limit_on(rng, joint, cost, "<=")])


def in_either_role(rng, joint, term):
    """The term on the label as a reward, or on the data or the groups as a cost."""
    if rng.random() < 0.5:
        return with_reward(rng, joint, term | {"of": "S"})
    return with_cost(rng, joint, term | {"of": "Y" if "given" in term else pick(rng, "YZ")})


def scaled(rng):
    while True:
        joint, gains, limits = draw(rng.integers(2**32))
        is_small = len(joint) <= 3 and joint.shape[2] <= 5
        if is_small and any(term["term"] not in CAPS for term, _, _ in limits):
            scales = [1 if t["term"] in CAPS else 10 ** rng.uniform(-12, 12) for t, _, _ in limits]
            unit = 10 ** rng.uniform(-9, 0) if rng.random() < 0.25 else 1.0
            return Trial(joint, gains, limits, scales=scales, unit=unit)


def faint_source(rng):
    """The label and the groups depend on the data a tenth to a thousandth as much as usual."""
    joint, share = small_source(rng), 10 ** rng.uniform(-3, -1)
    return share * joint + (1 - share) * joint.sum(axis=2, keepdims=True) * joint.sum(axis=(0, 1))


def nearly_independent(rng):
    joint = faint_source(rng)
    if rng.random() < 0.6:
        return Trial(joint, [(-1.0, LEAKAGE)], [limit_on(rng, joint, relevance(rng), ">=")])
    cost = {"term": pick(rng, ["information", "total_variation"]), "of": "Z"}
    return Trial(
        joint, [(1.0, {"term": "accuracy", "of": "Y"})], [limit_on(rng, joint, cost, "<=")]
    )


def greatest_floor(rng):
    joint = faint_source(rng) if rng.random() < 0.2 else small_source(rng)
    reward, cost = draw_term(rng, joint, reward=True), LEAKAGE | {"of": pick(rng, "YYZ")}
    return Trial(
        joint, [(-1.0, cost)], [(reward, ">=", value(joint, reward, np.eye(joint.shape[2])))]
    )


def infinite_reward(rng):
    joint = small_source(rng)
    reward = {"term": "information", "of": pick(rng, "SY"), "divergence": pick(rng, INFINITE)}
    is_finite = value(joint, reward, np.eye(joint.shape[2])) < np.inf
    if is_finite or rng.random() < 0.6:
        return with_reward(rng, joint, reward)
    floors = [(reward, ">=", 10 ** rng.uniform(0, 4)), limit_on(rng, joint, relevance(rng), ">=")]
    return Trial(joint, [(-1.0, LEAKAGE)], floors[: rng.integers(1, 3)])


def draw_cap(rng, joint, kind):
    of = pick(rng, "YZ")
    if kind == "per_code":
        while (inner := draw_term(rng, joint, reward=False))["term"] == "ldp":
            pass
        return {"term": kind, "inner": inner}
    if kind in ("metric", "delta"):
        places = rng.permutation(joint.shape["SZY".index(of)]) * rng.uniform(0.5, 1.5)
        extra = abs(places - places[:, None]) if kind == "metric" else 10 ** rng.uniform(-3, -0.7)
        return {"term": "ldp", "of": of, kind: extra}
    return {"term": kind, "of": of} | ({"order": pick(rng, [1.5, 4])} if kind == "sibson" else {})


def limit_on_each_code(rng):
    joint = small_source(rng)
    cap = draw_cap(rng, joint, pick(rng, ["per_code", "per_code", "lift", "metric", "delta"]))
    return with_cost(rng, joint, cap)


def least_cap(rng):
    joint = small_source(rng)
    cap = draw_cap(rng, joint, pick(rng, [*CAPS, "metric", "delta"]))
    floor = {"term": "accuracy" if rng.random() < 0.8 else "information", "of": pick(rng, "SSY")}
    floor["of"] = "S" if floor["term"] == "information" else floor["of"]
    return Trial(joint, [(-1.0, cap)], [limit_on(rng, joint, floor, ">=")])


def own_function(rng):
    term = {"term": "expected", "function": pick(rng, OF_POSTERIOR)}
    return in_either_role(rng, small_source(rng), term)


def formula(rng):
    term = {"term": "information", "divergence": pick(rng, FORMULAS)}
    return in_either_role(rng, small_source(rng), term)


def side_information(rng):
    joint, term = small_source(rng), {"term": "accuracy", "of": "S", "given": "Z"}
    if rng.random() < 0.5:
        return with_reward(rng, joint, term)
    return with_cost(rng, joint, {"term": "accuracy", "of": "Z", "given": "S"})


def own_constraint(rng):
    joint = small_source(rng)
    n, own = joint.shape[2], {"term": "convex", "function": pick(rng, OF_CHANNEL)}
    if n < 2:
        return own_constraint(rng)
    limit = value(joint, own, rng.dirichlet([2, 2, 2], n))
    distortion = {"term": "distortion", "matrix": rng.integers(0, 5, (n, 3)).astype(float)}
    gains = [(-1.0, distortion), (-rng.uniform(0.1, 1), LEAKAGE)][: rng.integers(1, 3)]
    return Trial(joint, gains, [(own, "<=", limit)], n_codes=3)


def few_codes(rng):
    while len(joint := small_source(rng)) > 2:
        pass
    trial = with_cost(rng, joint, draw_term(rng, joint, reward=False))
    trial.n_codes = 2
    return trial


def skewed_source(rng):
    """Some symbols are ten to ten thousand times as rare as others."""
    joint = small_source(rng)
    joint = joint / joint.sum(axis=(0, 1)) * 10 ** rng.uniform(-4, 0, joint.shape[2])
    return joint / joint.sum()


def any_limited_term(rng, joint):
    if rng.random() < 0.4:
        inner = draw_cap(rng, joint, pick(rng, ["maximal_leakage", "sibson"]))
        return {"term": "per_code", "inner": inner}
    if rng.random() < 0.5:
        return draw_cap(rng, joint, pick(rng, [*CAPS, "metric", "delta"]))
    return draw_term(rng, joint, reward=False)


def skewed(rng):
    joint = skewed_source(rng)
    return with_cost(rng, joint, any_limited_term(rng, joint))


def loose_limit(rng):
    """A limit near the value of U = Y or far above it, perhaps beside a floor that U = Y meets."""
    joint = skewed_source(rng) if rng.random() < 0.7 else small_source(rng)
    cost, reward = any_limited_term(rng, joint), pick(rng, [LEAKAGE, relevance(rng)])
    copy = np.eye(joint.shape[2])
    most = value(joint, cost, copy)
    most = most if most < np.inf else rng.uniform(3, 12)
    limits = [(cost, "<=", float(most * pick(rng, [0.8, 0.99, 1.01, 1.2, 3]) + 1e-6))]
    if rng.random() < 0.3:
        limits.append(limit_on(rng, joint, reward, ">="))
    return Trial(joint, [(1.0, reward)], limits)


def extreme_entries(rng):
    """A limit on a distortion or a gain whose entries run from 1e-9 to 1e12, or are infinite."""
    joint, scale = small_source(rng), 10 ** rng.uniform(-9, 12)
    n = joint.shape[2]
    if rng.random() < 0.2:
        gain = {"term": "accuracy", "of": "S", "gain": scale * rng.random((3, len(joint)))}
        return Trial(joint, [(-1.0, LEAKAGE)], [limit_on(rng, joint, gain, ">=")])
    matrix = rng.integers(0, 5, (n, 3)).astype(float)
    matrix[:, 2] = 5  # The last code is an erasure, which is always allowed.
    limit = joint.sum(axis=(0, 1)) @ matrix.min(axis=1)
    limit += rng.uniform(0.05, 0.9) * (5 - limit)
    if rng.random() < 0.3:
        matrix, limit = scale * matrix, scale * limit
    else:  # Each symbol's worse code is all but forbidden.
        worse = (matrix[:, 1] > matrix[:, 0]).astype(int)
        matrix[np.arange(n), worse] = pick(rng, [*10 ** rng.uniform(3, 12, 4), np.inf])
    distortion = {"term": "distortion", "matrix": matrix}
    return Trial(joint, [(-1.0, LEAKAGE)], [(distortion, "<=", float(limit))])


def floor_with_few_codes(rng):
    while len(joint := small_source(rng)) > 2:
        pass
    n_codes, reward = pick(rng, [2, 2, 3]), relevance(rng) | {"of": pick(rng, "SZ")}
    reached = value(joint, reward, np.eye(n_codes)[rng.integers(n_codes, size=joint.shape[2])])
    least = value(joint, reward, np.ones((joint.shape[2], 1)))
    floor = least + rng.uniform(0.3, 1.1) * (reached - least) - 1e-9
    gain = (1.0, relevance(rng)) if reward["of"] == "Z" else (-1.0, LEAKAGE)
    return Trial(joint, [gain], [(reward, ">=", float(floor))], n_codes=n_codes)


def seemingly_unbounded(rng):
    """A reward that can be infinite, under a limit of zero, or one that is finite but huge."""
    if rng.random() < 0.25:
        return Trial(skewed_source(rng), [(1.0, LEAKAGE | {"divergence": pick(rng, STEEP)})], [])
    while (joint := small_source(rng)).shape[2] > 3:
        pass
    reward = {"term": "information", "of": pick(rng, "SY"), "divergence": pick(rng, INFINITE)}
    cost = {"term": pick(rng, ["total_variation", "information", "maximal_leakage"]), "of": "Z"}
    return Trial(joint, [(1.0, reward)], [(cost, "<=", 0.0)])


def many_classes(rng):
    """A bottleneck on 6 to 12 ordered classes, which the data shows through noise."""
    n_classes, n = rng.integers(6, 13), rng.integers(6, 15)
    distances = np.linspace(0, 1, n_classes)[:, None] - np.linspace(0, 1, n)
    joint = np.exp(-((distances / rng.uniform(0.1, 0.4)) ** 2))[:, None] * rng.uniform(1, 3, (2, n))
    joint, reward = joint / joint.sum(), LEAKAGE | {"of": "S"}
    fairness = [(-rng.uniform(0.2, 2), LEAKAGE | {"of": "Z"})] if rng.random() < 0.3 else []
    if rng.random() < 0.3:
        return Trial(joint, [(1.0, reward), *fairness], [limit_on(rng, joint, LEAKAGE, "<=")])
    return Trial(joint, [(1.0, reward), (-rng.uniform(0.05, 0.9), LEAKAGE), *fairness], [])


def code_entropy(rng):
    joint, cost = small_source(rng), {"term": "entropy", "of": "U"}
    if rng.random() < 0.25:
        return Trial(joint, [(1.0, relevance(rng))], [(cost, "<=", rng.uniform(0.1, 1))])
    gains = [(1.0, relevance(rng)), (-(10 ** rng.uniform(-2.5, -0.5)), cost)]
    other = draw_term(rng, joint, reward=False)
    return Trial(joint, gains, [limit_on(rng, joint, other, "<=")] if rng.random() < 0.25 else [])


def worst_case(rng):
    while len(joint := small_source(rng)) > 2 or not joint.any(axis=(0, 2)).all():
        pass
    kind = relevance(rng)
    if rng.random() < 0.6:
        cases = [kind | {"given": {"Z": z}} for z in (0, 1)]
        return with_reward(rng, joint, {"term": "minimum", "cases": cases})
    cases = [{"term": pick(rng, ["information", "total_variation"]), "of": of} for of in "YZ"]
    return with_cost(rng, joint, {"term": "maximum", "cases": cases})


def wide_ldp(rng):
    """Local privacy on 8 to 13 symbols, of the data or of the groups."""
    joint = rng.exponential(size=(rng.integers(2, 4), 2, rng.integers(8, 14))) ** 2
    reward = pick(rng, [LEAKAGE, relevance(rng), LEAKAGE | {"of": "S", "divergence": "chi2"}])
    limit = {"term": "ldp", "of": "Y" if reward is LEAKAGE else pick(rng, "YYZ")}
    return Trial(joint / joint.sum(), [(1.0, reward)], [(limit, "<=", 10 ** rng.uniform(-1, 0.7))])


TWISTS = {
    "Scaled by 1e-12 to 1e12": scaled,
    "A floor at its greatest value": greatest_floor,
    "Nearly independent": nearly_independent,
    "A reward that can be infinite": infinite_reward,
    "per_code, lift, metric or delta": limit_on_each_code,
    "A minimised cap": least_cap,
    "expected": own_function,
    "A formula for f": formula,
    "accuracy with given": side_information,
    "A convex constraint": own_constraint,
    "Two codes": few_codes,
    "A skewed source": skewed,
    "A loose or slack limit": loose_limit,
    "Entries from 1e-9 to 1e12": extreme_entries,
    "A floor with few codes": floor_with_few_codes,
    "Seemingly unbounded": seemingly_unbounded,
    "Many classes": many_classes,
    "H(U)": code_entropy,
    "A minimum or a maximum": worst_case,
    "ldp on many symbols": wide_ldp,
}
FIRST_TWISTED = 100_000  # Lower seeds draw the plain programs.


def draw_trial(seed, kind=None):
    """The name of a seed's twist, and its trial. With `kind`, the twist is that one."""
    names = ["Plain", *TWISTS]
    name = kind or names[seed % len(names) if seed >= FIRST_TWISTED else 0]
    if name == "Plain":
        return name, Trial(*draw(seed))
    return name, TWISTS[name](np.random.default_rng(seed))
