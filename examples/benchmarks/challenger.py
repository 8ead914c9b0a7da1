"""A challenger that tries to beat a bound. It shares nothing with the package.

A term is a dict of its kind and arguments, and its formula here is the definition in the manual's
table of measures. The challenger always tries U = Y and other deterministic channels. It also
solves a linear program over sampled posteriors, any solution of which is a real channel. Where that
cannot pose the program, it climbs at random instead.
"""

from itertools import combinations, permutations, product

import numpy as np
from scipy.optimize import brentq, linprog
from scipy.special import xlogy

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
FORMULAS = {
    "t*log(t) - (t+1)*log((t+1)/2)": lambda t: xlogy(t, t) - (t + 1) * np.log((t + 1) / 2),
    "(sqrt(t)-1)**2": F["hellinger"],
    "t*log(2*t/(1+t))": lambda t: xlogy(t, 2 * t / (1 + t)),
    "sqrt(1+t**2)-(1+t)/sqrt(2)": lambda t: np.hypot(1, t) - (1 + t) / np.sqrt(2),
    "abs(1-t**(1/3))**3": lambda t: abs(1 - np.cbrt(t)) ** 3,
    "(t-1)**2/(t+1)": lambda t: (t - 1) ** 2 / (t + 1),
}
# As rewards, these can be infinite.
INFINITE = {
    "reverse_kl": F["reverse_kl"],
    "(t - 1) * log(t)": F["(t - 1) * log(t)"],
    "inverse_ratio(t*log(t))": F["reverse_kl"],
    "(t-1)**2*(t+1)/t": lambda t: (t - 1) ** 2 * (t + 1) / t,
}
# These are finite at every ratio, though on a skewed source they are too large for a float.
STEEP = {"exp(t-1)-t": lambda t: np.exp(t - 1) - t}
# Functions of posteriors [k, code], for `expected`.
OF_POSTERIOR = {
    "sum_squares(q)": lambda q: (q**2).sum(axis=0),
    "norm(q, 2)": lambda q: np.sqrt((q**2).sum(axis=0)),
    "max(q)": lambda q: q.max(axis=0),
    "abs(q[0] - 0.4)": lambda q: abs(q[0] - 0.4),
    "log_sum_exp(3 * q)": lambda q: np.log(np.exp(3 * q).sum(axis=0)),
}
# Functions of the whole channel, for `convex`.
OF_CHANNEL = {
    "sum_squares(W)": lambda W: (W**2).sum(),
    "max(W)": lambda W: W.max(),
    "-sum(entr(W))": lambda W: xlogy(W, W).sum(),
    "norm(W[0] - W[1], 2)": lambda W: np.linalg.norm(W[0] - W[1]),
}
LOGARITHMS = ("maximal_leakage", "sibson")  # Each is a multiple of the logarithm of a sum.
LINEAR = ("distortion", "convex")  # With a matrix, each is linear, and names the codes.
CAPS = ("ldp", "lift", "per_code", *LOGARITHMS)
WORST_CASES = ("minimum", "maximum")


def _tables(joint, term):
    """p(c, k, y), as a list over c, with a row for every value k."""
    if isinstance(term.get("given"), dict):  # One group, with its own distribution.
        group = joint[:, term["given"]["Z"]]
        return [group / group.sum()]
    if "given" in term:
        return joint if term["given"] == "S" else joint.swapaxes(0, 1)
    return [{"S": joint.sum(1), "Z": joint.sum(0), "Y": np.diag(joint.sum((0, 1)))}[term["of"]]]


def _rates(table, columns):
    """p(k) and p(u|k), for the possible k."""
    table = table[table.any(axis=1)]
    return table.sum(axis=1), table @ columns / table.sum(axis=1, keepdims=True)


def by_code(joint, term, columns):
    """Each column's share of each part of the term, as [part, column]."""
    if term["term"] in WORST_CASES:
        return np.vstack([by_code(joint, case, columns) for case in term["cases"]])
    kind, tables = term["term"], _tables(joint, term)
    if kind == "accuracy":
        gain = term.get("gain", np.eye(len(tables[0])))
        return sum((gain @ table @ columns).max(axis=0) for table in tables)[None]
    if kind == "expected":
        p_ku = tables[0] @ columns
        m = p_ku.sum(axis=0)
        return (m * OF_POSTERIOR[term["function"]](p_ku / (m + (m == 0))))[None]
    priors, rates = zip(*(_rates(table, columns) for table in tables if table.any()), strict=True)
    if kind == "total_variation":
        pairs = [abs(a - b) / 2 for r in rates for a, b in combinations(r, 2)]
        return np.array([0 * columns[0], *pairs])
    if kind == "maximal_leakage":
        return rates[0].max(axis=0)[None]
    if kind == "sibson":
        return (priors[0] @ rates[0] ** term["order"])[None] ** (1 / term["order"])
    total, f = 0, (F | FORMULAS | INFINITE | STEEP)[term.get("divergence", "kl")]
    for prior, r in zip(priors, rates, strict=True):
        m = prior @ r / prior.sum()
        with np.errstate(divide="ignore", over="ignore"):
            total += m * (prior @ f(np.where(m > 0, r, 1) / (m + (m == 0))))
    return total[None]


def _is_cone(term):
    return term["term"] in ("ldp", "lift", "per_code") and "delta" not in term


def _pairs(joint, term):
    """The ordered pairs of possible values, each with its distance."""
    possible = np.flatnonzero(_tables(joint, term)[0].any(axis=1))
    metric = term.get("metric", np.ones((possible.max() + 1,) * 2))[np.ix_(possible, possible)]
    return [(a, b, metric[a, b]) for a, b in permutations(range(len(possible)), 2)]


def _of_each_code(joint, term, columns):
    """The figure that a limit on each code holds down. It is −∞ for an empty code."""
    m = joint.sum(axis=(0, 1)) @ columns
    t = np.where(m > 0, columns, 1) / (m + (m == 0))
    if term["term"] == "per_code":
        figures = _in_own_units(term["inner"], by_code(joint, term["inner"], t).max(axis=0))
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(_rates(_tables(joint, term)[0], t)[1])
            gaps = [(logs[a] - logs[b]) / distance for a, b, distance in _pairs(joint, term)]
        gaps = abs(logs) if term["term"] == "lift" else [0 * m, *gaps]
        figures = np.nanmax(gaps, axis=0)
    return np.where(m > 0, figures, -np.inf)


def _deltas(joint, term, columns, epsilon):
    """Each column's share of the δ that each pair needs at this ε."""
    r = _rates(_tables(joint, term)[0], columns)[1]
    spent = [r[a] - np.exp(epsilon * distance) * r[b] for a, b, distance in _pairs(joint, term)]
    return np.maximum([0 * r[0], *spent], 0)


def _multiple(term):
    return term["order"] / (term["order"] - 1) if "order" in term else 1


def _in_own_units(term, level):
    return _multiple(term) * np.log(level) if term["term"] in LOGARITHMS else level


def _linear(joint, matrix, columns):
    """Each column's share. A pair that is never used costs nothing, even if it is forbidden."""
    return joint.sum(axis=(0, 1)) @ (np.where(columns > 0, matrix, 0) * columns)


def value(joint, term, channel):
    if term["term"] in LINEAR and "matrix" in term:
        return _linear(joint, term["matrix"], channel).sum()
    if term["term"] == "entropy":
        p_u = joint.sum(axis=(0, 1)) @ channel
        return -xlogy(p_u, p_u).sum()
    if term["term"] == "minimum":
        return by_code(joint, term, channel).sum(axis=1).min()
    if term["term"] == "convex":
        return OF_CHANNEL[term["function"]](channel)
    if _is_cone(term):
        return _of_each_code(joint, term, channel).max()
    if "delta" in term:

        def miss(epsilon):
            return _deltas(joint, term, channel, epsilon).sum(axis=1).max() - term["delta"] - 1e-14

        return 0.0 if miss(0) <= 0 else np.inf if miss(60) > 0 else brentq(miss, 0, 60, xtol=1e-14)
    return _in_own_units(term, by_code(joint, term, channel).sum(axis=1).max())


def objective(joint, gains, channel):
    return sum(weight * value(joint, term, channel) for weight, term in gains)


def unit_of(term, limit):
    """What a miss is measured in, for a term whose numbers have the user's own scale."""
    if "matrix" in term:
        return abs(limit) or 1.0
    return np.abs(term["gain"]).max() if "gain" in term else 1.0


def excess(joint, limits, channel):
    """The most by which a channel breaks a constraint."""
    signed = [
        (value(joint, t, channel) - x) / unit_of(t, x) * (1 if sense == "<=" else -1)
        for t, sense, x in limits
    ]
    return max(signed, default=0.0)


def is_unbounded_by(joint, gains, limits, channel):
    """Whether the channel is feasible, and earns a reward that is infinite and not only huge.

    A rare code can earn that while it breaks a limit of zero by less than rounding. So such a limit
    is held against each code.
    """
    exact = [(weight, term) for weight, term in gains if term.get("divergence") not in STEEP]
    zeros = [term for term, sense, x in limits if x == 0 and term["term"] not in (*CAPS, *LINEAR)]
    each_code = [({"term": "per_code", "inner": term}, "<=", 1e-9) for term in zeros]
    is_feasible = excess(joint, limits + each_code, channel) <= 1e-14
    return is_feasible and objective(joint, exact, channel) == np.inf


def best_deterministic(joint, gains, limits, n_codes, seed, count=150):
    """The objective of the best feasible channel that sends each symbol to one code, or None.

    It tries them all if they are few. Otherwise it tries U = Y, a constant, and random ones.
    """
    n, rng = joint.shape[2], np.random.default_rng(seed)
    used = [term for _, term in gains] + [term for term, _, _ in limits]
    matrices = [term["matrix"] for term in used if "matrix" in term]
    size = n_codes or (matrices[0].shape[1] if matrices else n)
    maps = [np.minimum(np.arange(n), size - 1), *(matrix.argmin(axis=1) for matrix in matrices)]
    if size**n <= count:
        maps += map(np.array, product(range(size), repeat=n))
    else:
        maps += [rng.integers(1 + k % size, size=n) for k in range(count)]
    channels = [np.eye(size)[list(codes)] for codes in dict.fromkeys(map(tuple, maps))]
    with np.errstate(invalid="ignore"):
        scores = [objective(joint, gains, W) for W in channels if excess(joint, limits, W) <= 0]
    return max((score for score in scores if not np.isnan(score)), default=None)


def _sample(joint, limits, near, rng, count):
    """Posteriors over their prior: anywhere, and near an answer's. Each lies in every cone."""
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
        if _is_cone(term):
            low, high = np.zeros(t.shape[1]), np.ones(t.shape[1])
            for _ in range(45):
                share = (low + high) / 2
                fits = _of_each_code(joint, term, 1 + share * (t - 1)) <= limit
                low, high = np.where(fits, share, low), np.where(fits, high, share)
            t = 1 + low * (t - 1)
    return t


def challenge(joint, gains, limits, near, seed, count=400, tolerance=1e-11):
    """The objective of the best feasible channel that the linear program finds, or None."""
    t = _sample(joint, limits, near, np.random.default_rng(seed), count)
    used = [term for _, term in gains] + [term for term, _, _ in limits]
    plain = [term for term in used if term["term"] not in ("ldp", "lift", "per_code", *LINEAR)]
    for term in plain:  # Columns that are nearly infinite would spoil the solver's scaling.
        sizes = abs(by_code(joint, term, t)).max(axis=0, initial=0.0)
        t = t[:, sizes <= 1e6 * max(np.median(sizes[np.isfinite(sizes)]), 1.0)]
    t = t[:, t[0] >= 0]
    matrix = next((term["matrix"] for term in used if term["term"] == "distortion"), None)
    names = np.repeat(np.arange(1 if matrix is None else matrix.shape[1]), t.shape[1])
    t = np.tile(t, names.max() + 1)
    if matrix is not None:  # Columns that cost a great deal would spoil the solver's scaling.
        costs = _linear(joint, matrix[:, names], t)
        kept = costs <= 1e4 * max(matrix.min(axis=1).max(), matrix[matrix > 0].min(initial=1e99))
        t, names = t[:, kept], names[kept]

    def parts(term):
        if term["term"] in LINEAR:
            return _linear(joint, term["matrix"][:, names], t)[None]
        return by_code(joint, term, t)

    # The variables are each column's mass, and then the largest part of each weighted cost.
    extra, rows, bounds = (
        np.eye(len(gains) or 1)[:, : len(gains)],
        [np.zeros(t.shape[1] + len(gains))],
        [0.0],
    )
    for k, (weight, term) in enumerate(gains):
        for part in parts(term):
            rows.append(-np.sign(weight) * np.append(part, -extra[k]))
            bounds.append(0.0)
    for term, sense, limit in limits:
        sign = 1 if sense == "<=" else -1
        level = np.exp(limit / _multiple(term)) if term["term"] in LOGARITHMS else limit
        if "delta" in term:
            level, sums = term["delta"], _deltas(joint, term, t, limit)
        else:
            sums = [] if _is_cone(term) else parts(term)
        for part in sums:
            # The columns average to the prior, so a level can be spread over them. Scaled so, the
            # row keeps its accuracy on a nearly independent source.
            row = sign * (part - level)
            rows.append(np.append(row / (abs(row).max() or 1), 0 * extra[0]))
            bounds.append(0.0)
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
    if excess(joint, limits, channel) > (1e-15 if any(x == 0 for *_, x in limits) else tolerance):
        return None
    return objective(joint, gains, channel)


def climb(joint, gains, limits, near, n_codes, seed, steps=150):
    """The objective of the best feasible channel with `n_codes` that random steps reach, or None.

    They start from the answer, and from the best of some channels that are nearly deterministic.
    """
    rng, shape = np.random.default_rng(seed), (joint.shape[2], n_codes)

    def score(channel):
        is_feasible = excess(joint, limits, channel) <= 0
        return objective(joint, gains, channel) if is_feasible else -np.inf

    def drawn(share):
        return share * np.eye(n_codes)[rng.integers(n_codes, size=shape[0])] + (1 - share) / n_codes

    starts = [max(map(drawn, rng.random(steps) ** 0.5), key=score)]
    starts += [] if near is None else [np.pad(near, ((0, 0), (0, n_codes - near.shape[1])))]
    found = -np.inf
    for channel in starts:
        best = score(channel)
        for size in np.geomspace(0.5, 1e-3, steps):
            trial = np.maximum(channel + size * rng.normal(size=shape), 1e-12)
            trial /= trial.sum(axis=1, keepdims=True)
            best, channel = max((best, channel), (score(trial), trial), key=lambda pair: pair[0])
        found = max(found, best)
    return None if found == -np.inf else found
