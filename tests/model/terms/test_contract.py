"""What holds of every term, in every role that it declares, against its definition in `known`."""

import functools

import cvxpy as cp
import numpy as np
import pytest
from known import TERMS, TERMS_SOURCE, random_channel
from scipy.linalg import null_space
from scipy.special import entr

import privfair_cvx as pf
from privfair_cvx._model.language.text import read_objective
from privfair_cvx._model.terms import roles
from privfair_cvx._model.terms.algebra import CAP, COST, REWARD
from privfair_cvx._model.terms.forms import Price

JOINT, P_Y = TERMS_SOURCE.joint, TERMS_SOURCE.p_y
CHANNEL = random_channel(5, 3, concentration=2)
GUESS = "accuracy(S, gain=[[1, -1.2], [-1, 1.2], [0, 0]])"  # Any knowledge of S earns something.
LEAST = f"min(information(S), 0.3 * {GUESS})"
GREATEST = "max(information(S), total_variation(Z))"
DEFINITIONS = TERMS | {
    GUESS: lambda p: abs(np.array([1, -1.2]) @ p.sum(axis=(1, 2))).sum(),
    "H(U)": lambda p: entr(p.sum(axis=(0, 1, 2))).sum(),
    LEAST: lambda p: min(DEFINITIONS["information(S)"](p), 0.3 * DEFINITIONS[GUESS](p)),
    GREATEST: lambda p: max(DEFINITIONS["information(S)"](p), TERMS["total_variation(Z)"](p)),
    "information(S)": lambda p: TERMS["information([S, Z])"](
        np.repeat(p.sum(axis=1)[:, None], 3, 1) / 3
    ),
}


def measure_of(text):
    return read_objective(text)._measure(TERMS_SOURCE, 3)


def having(*wanted):
    texts = [text for text in TERMS if {*wanted} & {*read_objective(text)._roles}]
    return pytest.mark.parametrize("text", texts)


def being(role):
    return pytest.mark.parametrize("text", [t for t in TERMS if isinstance(measure_of(t), role)])


def defined(text, channel):
    used = channel if text.startswith("distortion") else channel[:, channel.any(axis=0)]
    return float(DEFINITIONS[text](JOINT[..., None] * used))


def charged(text):
    """The term as a cost, or the cone or cost of the limit that `CHANNEL` just meets."""
    measure = measure_of(text)
    return measure.under(measure.value(CHANNEL)) if isinstance(measure, roles.Cap) else measure


def test_every_kind_is_listed():
    listed = {text.partition("(")[0] for text in TERMS}
    assert set(pf.terms.__all__) - listed == {
        *("convex", "entropy", "mutual_information", "minimum", "maximum")
    }


@having(REWARD, COST, CAP)
def test_the_value_and_the_extremes_are_the_definitions(text):
    measure = measure_of(text)
    assert str(read_objective(text)) == text
    assert measure.value(CHANNEL) == pytest.approx(defined(text, CHANNEL), rel=1e-10)
    least, most = measure.extremes()
    values = rival_values(text)
    assert least - 1e-12 <= values.min() < values.max() <= most + 1e-12
    if not measure.names_codes:
        assert least == pytest.approx(defined(text, np.ones((5, 1))), abs=1e-12)


@being(roles.Cost | roles.Cap | roles.Linear)
def test_the_conic_form_has_the_same_value(text):
    measure, channel = charged(text), cp.Variable(CHANNEL.shape)
    conic = measure.conic(cp, channel)
    level = 0 if conic.level is None else cp.max(conic.level)
    problem = cp.Problem(cp.Minimize(level), [channel == CHANNEL, *conic.constraints])
    expected = 0 if conic.level is None else measure.value(CHANNEL)
    if isinstance(measure, roles.Cost):
        expected = measure.level(expected)[0]
    assert problem.solve("CLARABEL") == pytest.approx(expected, abs=1e-7)


@being(roles.Cost | roles.Cap)
def test_any_multipliers_give_a_minorant(text):
    measure, rng = charged(text), np.random.default_rng(0)
    is_cone = isinstance(measure, roles.Cone)
    columns = CHANNEL if is_cone else np.hstack([CHANNEL, rng.gamma(0.3, size=(5, 200)) + 1e-9])
    parts = np.zeros((1, 3)) if is_cone else measure.by_code(columns)
    price = Price(np.inf if is_cone else 0.7, rng.dirichlet(np.ones(len(parts))))
    with np.errstate(all="ignore"):
        multipliers = measure.tighten(rng.normal(size=(measure.width, 100)), price, search=True)
        linear = (measure.minorant(multipliers, price).T * P_Y) @ columns
    assert (linear <= 0.7 * price.shares @ parts + 1e-12).all()
    assert np.abs(linear).max() > 0.01


@being(roles.Reward)
def test_a_tangent_touches_the_reward_from_below(text):
    measure, others = measure_of(text), random_channel(5, 50, seed=3, concentration=0.5)
    lines = measure.decoder_scores(measure.tangent(CHANNEL)).T * P_Y
    assert np.diag(lines @ CHANNEL).sum() == pytest.approx(defined(text, CHANNEL), abs=1e-9)
    gaps = measure.by_code(others) - lines @ others
    assert gaps.min() >= -1e-12


@being(roles.BoxedReward)
def test_the_secants_lie_above_the_reward_on_their_box(text):
    measure, rng = measure_of(text), np.random.default_rng(0)
    columns, outcomes = rng.gamma(0.7, size=(5, 300)), measure.coordinates
    x, m = outcomes.ratios(outcomes.rates(columns))
    mass, psi = outcomes.prior[:, None] * m, measure.by_code(columns)[0]
    np.testing.assert_allclose((mass * measure.heights(x)).sum(axis=0), psi, atol=1e-12)
    for width, closeness in ((0.9, np.inf), (1e-4, 1e-3)):
        low, high = x * (1 - width * rng.random(x.shape)), x * (1 + width * rng.random(x.shape))
        at_low, at_high = measure.secants(low, high)
        line = (mass * (at_low + (at_high - at_low) * (x - low) / (high - low))).sum(axis=0)
        assert (psi - 1e-12 <= line).all()
        assert (line <= psi + closeness).all()


@functools.cache
def rivals():
    """Channels from nearly constant to revealing, and some that are independent of Z, or of Z
    within each value of S, or within S = 1."""
    rng, found = np.random.default_rng(0), [np.eye(3)[[0, 1, 2, 0, 1]]]
    for share in np.geomspace(0.01, 1, 12):
        for _ in range(12):
            sharp = np.eye(3)[rng.integers(3, size=5)]
            found.append(share * sharp + (1 - share) * rng.dirichlet(np.full(3, 20)))
    for table in (JOINT.sum(axis=0), JOINT[1]):
        free = null_space(np.diff(table / table.sum(axis=1, keepdims=True), axis=0))
        for _ in range(12):
            w = free @ rng.normal(size=free.shape[1])
            w = 0.98 * (w - w.min()) / np.ptp(w) + 0.005
            found.append(np.column_stack([w, 0.995 - w, np.full(5, 0.005)]))
    return found


@functools.cache
def rival_values(text):
    return np.array([defined(text, channel) for channel in rivals()])


def require_the_optimum(path, weights, constraint=None, *, proved=True):
    """Solve, and hold the answer against the definitions: the channel is feasible and scores what
    is claimed, and no feasible rival is above the bound that the verifier confirms."""
    text, sense, limit = constraint or (None, None, None)
    aim = sum(weight * read_objective(term) for term, weight in weights.items())
    subject_to = [f"{text} {sense} {limit!r}"] if constraint else []
    result = pf.Program(TERMS_SOURCE, maximize=aim, subject_to=subject_to).solve()
    scored = sum(weight * defined(term, result.channel) for term, weight in weights.items())
    assert result.objective == pytest.approx(scored, abs=1e-9)
    scores = sum(weight * rival_values(term) for term, weight in weights.items())
    if constraint:
        sign = 1 if sense == "<=" else -1
        assert sign * (defined(text, result.channel) - limit) <= 2e-9
        scores = scores[sign * (rival_values(text) - limit) <= 1e-14]
    assert scores.max(initial=-np.inf) <= result.certificate.upper_bound + 1e-12
    pf.save(path / "proof.json", result)
    found = pf.verify(path / "proof.json")
    assert found.ok, found.message
    assert found.optimal == (result.status == "optimal")
    assert found.optimal or not proved, result.message
    return result


def between(text, share):
    least, most = measure_of(text).extremes()[0], defined(text, 0.8 * rivals()[0] + 0.2 / 3)
    return float(least + share * (most - least))


@having(COST, CAP)
def test_a_limit_binds_and_its_price_is_the_slope_of_the_optimum(text, tmp_path):
    limit, step = between(text, 0.3), 1e-4 * (between(text, 1) - between(text, 0))
    result = require_the_optimum(tmp_path, {GUESS: 1}, (text, "<=", limit))
    tighter, looser = (
        pf.Program(TERMS_SOURCE, maximize=GUESS, subject_to=f"{text} <= {limit + change}").solve()
        for change in (-step, step)
    )
    slope = (looser.objective - tighter.objective) / (2 * step)
    assert result.price(result.problem.subject_to[0]) == pytest.approx(slope, rel=0.02, abs=1e-3)


@pytest.mark.slow
@having(COST, CAP)
def test_a_limit_holds_beside_a_reward_on_boxes(text, tmp_path):
    limit = (text, "<=", between(text, 0.1))
    result = require_the_optimum(
        tmp_path, {"information(S)": 1}, limit, proved="distortion" not in text
    )
    for max_cells in (1, 12):
        poor = result.problem.certify(0.02 * CHANNEL + 0.98 / 3, max_cells=max_cells)
        assert poor.upper_bound >= result.objective
        assert not poor.optimal


@having(COST, CAP)
def test_a_limit_of_zero_means_what_the_definition_says(text, tmp_path):
    least = measure_of(text).extremes()[0]
    if least <= 1e-12:
        require_the_optimum(tmp_path, {GUESS: 1}, (text, "<=", 0.0))
    else:
        result = pf.Program(TERMS_SOURCE, maximize=GUESS, subject_to=f"{text} <= 0").solve()
        assert result.status == "infeasible"


@having(COST, CAP)
def test_a_limit_at_either_extreme(text, tmp_path):
    least, most = measure_of(text).extremes()
    if abs(least) > 1e-12:  # Such a limit may leave no interior, and so no finite price.
        require_the_optimum(tmp_path, {GUESS: 1}, (text, "<=", float(least)), proved=False)
    result = require_the_optimum(tmp_path, {GUESS: 1}, (text, "<=", float(min(most, 20))))
    if not text.startswith("distortion"):
        assert result.objective == pytest.approx(defined(GUESS, np.eye(5)), abs=1e-6)


@having(COST)
def test_as_a_cost_in_the_objective(text, tmp_path):
    require_the_optimum(tmp_path, {GUESS: 1, text: -0.1 / (between(text, 1) - between(text, 0))})


@having(REWARD)
def test_as_a_reward_in_the_objective(text, tmp_path):
    require_the_optimum(tmp_path, {text: 1}, ("ldp()", "<=", 1.0))


@having(REWARD)
@pytest.mark.parametrize("share", [0.3, 1])
def test_as_a_reward_under_a_floor(text, share, tmp_path):
    least, most = measure_of(text).extremes()
    floor = (text, ">=", float(least + share * (most - least)))
    require_the_optimum(tmp_path, {"accuracy(Y)": -1}, floor, proved=False)


@pytest.mark.parametrize(
    ("weights", "constraint", "proved"),
    [
        ({GUESS: 1, "H(U)": -0.05}, None, True),
        ({GUESS: 1}, ("H(U)", "<=", 0.3), False),
        ({LEAST: 1}, ("ldp()", "<=", 1.0), True),
        ({"accuracy(Y)": -1}, (LEAST, ">=", 0.002), True),
        ({GUESS: 1, GREATEST: -0.5}, None, True),
        ({GUESS: 1}, (GREATEST, "<=", 0.01), True),
    ],
)
def test_the_codes_entropy_and_worst_cases_in_each_role(weights, constraint, proved, tmp_path):
    require_the_optimum(tmp_path, weights, constraint, proved=proved)
