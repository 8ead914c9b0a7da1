"""Random awkward programs, and a challenger that tries to beat their bounds.

The challenger shares nothing with the package. It has its own formula for each term, and solves a
linear program over sampled posteriors, any solution of which is a real channel.
"""

from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from scipy.special import xlogy

import privfair_cvx as pf

F = {
    "kl": lambda t: xlogy(t, t),
    "js": lambda t: (xlogy(t, 2 * t / (1 + t)) + np.log(2 / (1 + t))) / 2,
    "hellinger": lambda t: (np.sqrt(t) - 1) ** 2,
    "chi2": lambda t: (t - 1) ** 2,
    "le_cam": lambda t: (t - 1) ** 2 / (2 * t + 2),
    "reverse_kl": lambda t: -np.log(t),
    "tv": lambda t: abs(t - 1) / 2,
    "hockey_stick:1.5": lambda t: np.maximum(t - 1.5, 0),
    "(t - 1) * log(t)": lambda t: (t - 1) * np.log(t),
}
UNBOUNDED = ("reverse_kl", "(t - 1) * log(t)")  # As rewards, these have no optimum.
LOGARITHMS = ("maximal_leakage", "sibson")  # Each is a multiple of the logarithm of a sum.
LINEAR = ("distortion", "convex")  # Each is a matrix here, and names the codes.


def draw_source(rng):
    """p(s, z, y), with zeros, functions of Y, masses of 1e-12 or repeated symbols."""
    shape = rng.choice([2, 2, 2, 3, 3, 4]), rng.choice([2, 2, 3]), rng.integers(2, 9)
    table, n = rng.exponential(size=shape) ** rng.choice([1, 2]), shape[2]
    if rng.random() < 0.3:
        table *= rng.random(shape) > 0.3
    for axis in (0, 1):
        if rng.random() < 0.1:
            image = rng.permutation(n) % shape[axis]
            table = (table + 0.01) * np.expand_dims(
                np.arange(shape[axis])[:, None] == image, 1 - axis
            )
    if rng.random() < 0.15:
        table[:, :, -1] = table[:, :, 0] * rng.choice([1, 0.3])
    if rng.random() < 0.15:
        table[:, :, rng.integers(n)] *= 1e-12
    if rng.random() < 0.1:
        table[tuple(rng.integers(shape))] = 1e-12
    if np.count_nonzero(table.sum(axis=(1, 2))) < 2:
        return draw_source(rng)
    table = table[:, :, table.any(axis=(0, 1))]
    return table / table.sum()


def draw_term(rng, joint, *, reward):
    """A term as a dict of its kind and arguments."""
    names = [name for name in F if not (reward and name in UNBOUNDED)]
    divergence = "kl" if rng.random() < 0.6 else str(rng.choice(names))
    if reward:
        options = [
            *[{"term": "information", "of": "S", "divergence": divergence}] * 7,
            {"term": "accuracy", "of": "S"},
            {"term": "accuracy", "of": "S", "gain": rng.normal(size=(3, len(joint))).round(2)},
        ]
        if len(joint) == 2:
            options += [{"term": "information", "of": "S", "given": "Z", "divergence": divergence}]
        if joint.shape[2] <= 5:
            options += [{"term": "information", "of": "Y", "divergence": divergence}]
    else:
        options = [
            *[{"term": "information", "of": "Y", "divergence": divergence}] * 3,
            *[{"term": "information", "of": "Z", "divergence": divergence}] * 2,
            {"term": "information", "of": "Z", "given": "S", "divergence": divergence},
            *[{"term": "total_variation", "of": "Z"}] * 2,
            {"term": "total_variation", "of": "Z", "given": "S"},
            *[{"term": "ldp", "of": str(rng.choice(["Y", "Y", "Z"]))}] * 2,
            {"term": "maximal_leakage", "of": str(rng.choice(["Y", "Z"]))},
            {"term": "sibson", "of": str(rng.choice(["Y", "Z"])), "order": rng.choice([1.5, 2, 8])},
            {"term": "accuracy", "of": str(rng.choice(["Y", "Z"]))},
        ]
    return options[rng.integers(len(options))]


def draw(seed):
    """A source, weighted terms to maximise, and constraints, as in a file of cases."""
    rng = np.random.default_rng(seed)
    joint = draw_source(rng)
    n = joint.shape[2]
    reward, gains, limits = draw_term(rng, joint, reward=True), [], []

    def between(term, share):
        """A limit this far from a constant channel's value to a nearly revealing one's."""
        ends = np.ones((n, 1)), 0.9 * np.eye(n) + 0.1 / n
        least, most = (value(joint, term, channel) for channel in ends)
        return round(float(least + share * (most - least)) + 5e-7 * (least > 1e-9), 6)

    floor = rng.random() < 0.12
    if floor:
        limits.append((reward, ">=", between(reward, rng.uniform(0.05, 0.9))))
        gains.append((-1.0, {"term": "information", "of": "Y"}))
    else:
        gains.append((1.0, reward))
        if len(joint) == 2 and "given" not in reward and rng.random() < 0.08:
            gains.append((0.5, {"term": "accuracy", "of": "Z"}))
    for _ in range(rng.integers(1, 4)):
        cost = draw_term(rng, joint, reward=False)
        if cost["term"] in ("ldp", *LOGARITHMS) or rng.random() < 0.5:
            share = 0.0 if rng.random() < 0.08 else 10 ** rng.uniform(-1.7, 0)
            limits.append((cost, "<=", abs(between(cost, share))))
        else:
            scale = (-2.5, -0.3) if cost["of"] == "Y" else (-1.5, 1.3)
            gains.append((-round(10 ** rng.uniform(*scale), 4), cost))
    if rng.random() < 0.04:  # Repair under a distortion budget, which is convex.
        distortion = {"term": "distortion", "matrix": rng.integers(0, 5, (n, 3)).astype(float)}
        gains = [(-1.0, distortion), *(gain for gain in gains if gain[0] < 0)]
        limits = [limit for limit in limits if limit[1] == "<="]
        if rng.random() < 0.5:  # A constraint of one's own, which a uniform channel meets.
            own = {"term": "convex", "matrix": rng.random((n, 3)).round(2)}
            limits.append((own, "<=", round(value(joint, own, np.full((n, 3), 1 / 3)) + 1e-3, 3)))
    return joint, gains, limits


def program_of(source, gains, limits):
    def term(described):
        if described["term"] == "convex":
            weighted = source.p_y[:, None] * described["matrix"]
            return pf.terms.convex(lambda W: cp.sum(cp.multiply(weighted, W)))
        arguments = {key: item for key, item in described.items() if key != "term"}
        return getattr(pf.terms, described["term"])(**arguments)

    return pf.Program(
        source,
        maximize=sum(weight * term(described) for weight, described in gains),
        subject_to=[term(t) <= x if sense == "<=" else term(t) >= x for t, sense, x in limits],
    )


def _tables(joint, term):
    """p(c, k, y), as a list over c of the possible rows k."""
    p_y = joint.sum(axis=(0, 1))
    if "given" in term:
        tables = joint if term["given"] == "S" else joint.swapaxes(0, 1)
    else:
        tables = [{"S": joint.sum(1), "Z": joint.sum(0), "Y": np.diag(p_y)}[term["of"]]]
    if term["term"] == "accuracy":
        return tables
    return [table[table.any(axis=1)] for table in tables if table.any()]


def by_code(joint, term, columns):
    """Each column's share of each part of the term, as [part, column]."""
    kind, tables = term["term"], _tables(joint, term)
    if kind == "accuracy":
        gain = term.get("gain", np.eye(len(tables[0])))
        return (gain @ tables[0] @ columns).max(axis=0)[None]
    priors = [table.sum(axis=1) for table in tables]
    rates = [table @ columns / prior[:, None] for table, prior in zip(tables, priors, strict=True)]
    if kind == "total_variation":
        pairs = [abs(a - b) / 2 for r in rates for a, b in combinations(r, 2)]
        return np.array([0 * columns[0], *pairs])
    if kind == "maximal_leakage":
        return rates[0].max(axis=0)[None]
    if kind == "sibson":
        return (priors[0] @ rates[0] ** term["order"])[None] ** (1 / term["order"])
    total = 0
    for prior, r in zip(priors, rates, strict=True):
        m = prior @ r / prior.sum()
        with np.errstate(divide="ignore"):
            total += m * (
                prior @ F[term.get("divergence", "kl")](np.where(m > 0, r, 1) / (m + (m == 0)))
            )
    return total[None]


def _log_ratios(joint, term, columns):
    table = _tables(joint, term)[0]
    rates = table @ columns / table.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(rates.any(axis=0), np.log(rates.max(axis=0) / rates.min(axis=0)), 0.0)


def _multiple(term):
    return term["order"] / (term["order"] - 1) if "order" in term else 1


def value(joint, term, channel):
    if term["term"] in LINEAR:
        return joint.sum(axis=(0, 1)) @ (term["matrix"] * channel).sum(axis=1)
    if term["term"] == "ldp":
        return _log_ratios(joint, term, channel).max()
    level = by_code(joint, term, channel).sum(axis=1).max()
    return _multiple(term) * np.log(level) if term["term"] in LOGARITHMS else level


def excess(joint, limits, channel):
    """The most by which a channel breaks a constraint."""
    signed = [
        (value(joint, t, channel) - x) * (1 if sense == "<=" else -1) for t, sense, x in limits
    ]
    return max(signed, default=0.0)


def _sample(joint, limits, near, rng, count):
    """Posteriors over their prior: anywhere, and near an answer's. Each meets every LDP limit."""
    p = joint.sum(axis=(0, 1))
    columns = [
        np.eye(len(p)),
        rng.random((len(p), count)) < 0.5,
        rng.gamma(0.5, size=(len(p), count)),
    ]
    if near is not None:
        chosen = near[:, rng.integers(near.shape[1], size=count)]
        columns += [
            near,
            chosen * np.exp(rng.normal(size=chosen.shape) * np.geomspace(1e-4, 1, count)),
        ]
    t = np.hstack(columns)
    t = t[:, p @ t > 1e-6 * t.max(axis=0)]
    t = np.hstack([t / (p @ t), np.ones((len(p), 1))])
    for term, _, limit in limits:
        if term["term"] == "ldp":
            low, high = np.zeros(t.shape[1]), np.ones(t.shape[1])
            for _ in range(45):
                share = (low + high) / 2
                fits = _log_ratios(joint, term, 1 + share * (t - 1)) <= limit
                low, high = np.where(fits, share, low), np.where(fits, high, share)
            t = 1 + low * (t - 1)
    return t


def challenge(joint, gains, limits, near, seed, count=400):
    """The objective of the best feasible channel that the linear program finds, or None."""
    t = _sample(joint, limits, near, np.random.default_rng(seed), count)
    used = [term for _, term in gains] + [term for term, _, _ in limits]
    plain = [term for term in used if term["term"] not in ("ldp", *LINEAR)]
    t = t[
        :, np.all([(by_code(joint, term, t) < 1e6).all(axis=0) for term in plain] + [t[0] >= 0], 0)
    ]
    matrix = next((term["matrix"] for term in used if term["term"] == "distortion"), None)
    names = np.repeat(np.arange(1 if matrix is None else matrix.shape[1]), t.shape[1])
    t = np.tile(t, names.max() + 1)

    def parts(term):
        if term["term"] in LINEAR:
            return (joint.sum(axis=(0, 1)) @ (term["matrix"][:, names] * t))[None]
        return by_code(joint, term, t)

    # The variables are each column's mass, and then the largest part of each weighted cost.
    extra, rows, bounds = np.eye(len(gains)), [np.zeros(t.shape[1] + len(gains))], [0.0]
    for k, (weight, term) in enumerate(gains):
        for part in parts(term):
            rows.append(-np.sign(weight) * np.append(part, -extra[k]))
            bounds.append(0.0)
    for term, sense, limit in limits:
        sign = 1 if sense == "<=" else -1
        level = np.exp(limit / _multiple(term)) if term["term"] in LOGARITHMS else limit
        for part in [] if term["term"] == "ldp" else parts(term):
            rows.append(sign * np.append(part, 0 * extra[0]))
            bounds.append(sign * level)
    found = linprog(
        np.append(np.zeros(t.shape[1]), [-weight for weight, _ in gains]),
        A_ub=rows,
        b_ub=bounds,
        A_eq=np.hstack([t, np.zeros((len(t), len(gains)))]),
        b_eq=np.ones(len(t)),
        bounds=[(0, None)] * t.shape[1] + [(None, None)] * len(gains),
    )
    if found.x is None:
        return None
    channel = t * np.maximum(found.x[: t.shape[1]], 0)
    channel = (
        channel[:, channel.any(axis=0)]
        if matrix is None
        else channel @ np.eye(matrix.shape[1])[names]
    )
    channel /= channel.sum(axis=1, keepdims=True)
    # A limit of zero on an information would let a rounding error through as its square root.
    if excess(joint, limits, channel) > (1e-15 if any(x == 0 for *_, x in limits) else 1e-11):
        return None
    return sum(weight * value(joint, term, channel) for weight, term in gains)


def run_trial(seed, path=None):
    """Solve one trial. Return its result and its faults. With `path`, also verify its proof."""
    joint, gains, limits = draw(seed)
    result, faults = program_of(pf.Source(joint, axes=["S", "Z", "Y"]), gains, limits).solve(), []
    rival = challenge(joint, gains, limits, result.channel, seed)
    if rival is not None and rival > result.certificate.upper_bound + 1e-8:
        faults.append("false bound")
    if result.channel is not None and excess(joint, limits, result.channel) > 1e-9:
        faults.append("broken constraint")
    if path is not None:
        pf.save(path, result)
        found = pf.verify(path)
        if not found.ok or found.optimal != (result.status == "optimal"):
            faults.append("honest proof rejected")
    return result, rival, faults
