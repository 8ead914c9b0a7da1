import base64
import json
import zlib
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from known import binary_symmetric, slides

import privfair_cvx as pf
from privfair_cvx._base.records.statements import Matrix
from privfair_cvx._base.records.values import from_json, to_json
from privfair_cvx.terms import accuracy, convex, distortion, information, ldp

SAMPLES = Path(__file__).parents[1] / "samples"


def first_code(channel):
    return cp.sum(channel[:, 0]) / 3


def spread(channel):
    return cp.sum_largest(channel[:, 0], 2) / 3  # An atom that files cannot hold.


def named(*constraints):
    """A program whose codes have names, on a source with an impossible symbol."""
    axes = {"S": ["no", "yes"], "age": [(0, 30), (30, 99)], "Y": ["a", "b", "never"]}
    source = pf.Source([[[4, 1, 0], [3, 1, 0]], [[1, 2, 0], [1, 5, 0]]], axes=axes)
    aim = distortion([[0, 1], [1, 0], [1, 1]]) + information("age", {"S": "yes"}, "js") + 1
    return pf.Program(source, minimize=aim, subject_to=constraints)


@pytest.mark.parametrize(
    "make",
    [
        lambda: slides(max_unfairness=0).solve(),
        lambda: slides(n_codes=2).solve(pf.ADMM(max_iterations=1)),
        lambda: slides(n_codes=2, privacy="hockey_stick:2").solve(pf.Joint(max_iterations=1)),
        lambda: slides(privacy="reverse_kl").certify(np.eye(9)),
        lambda: pf.frontier(pf.Problem(binary_symmetric()), beta=[0.1, 0.9]),
        lambda: pf.Problem(
            pf.Source.from_samples(y=["é", "b"], s=[True, False], z=[1.5, 2])
        ).solve(),
        lambda: slides(n_codes=2, privacy="t**3 - 1").solve(pf.Joint(max_iterations=1)),
        lambda: slides(max_leakage=0).program.solve(),
        lambda: named(convex(first_code) <= 0.5).solve(),
        lambda: named(convex(spread) <= 0.5).solve(),
        lambda: named(information("Y") <= 0, accuracy("S") >= 0.9).solve(),
        lambda: pf.frontier(lambda most: named(ldp() <= most), most=[1, 2]),
        lambda: pf.frontier(lambda beta: slides(beta=2 * beta), beta=[0.3, 1]),
    ],
)
def test_loading_loses_nothing(tmp_path, make):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    item = make()
    pf.save(first, item)
    json.loads(first.read_text(), parse_constant=pytest.fail)  # Strict JSON has no Infinity.
    loaded = pf.load(first)
    pf.save(second, loaded)
    assert first.read_text() == second.read_text()
    assert str(loaded) == str(item)
    assert str(loaded.problem.program) == str(item.problem.program)
    assert getattr(loaded, "history", None) == getattr(item, "history", None)


def test_a_program_of_format_version_2_opens_whole():
    path = SAMPLES / "program-v2.json"
    result = pf.load(path)
    assert result.problem.source.values("age") == ((0, 30), (30, 99))
    assert list(map(str, result.problem.subject_to)) == [
        "information(Y, divergence='t ** 2 - 1') <= 0.3",
        "total_variation(age, given={S: 'yes'}) <= 0.05",
        "convex(first_code) <= 0.5",
        "ldp() <= 2",
    ]
    assert result.problem.solve().objective == pytest.approx(result.objective, abs=1e-7)
    assert pf.verify(path).optimal


def test_a_proof_of_format_version_1_keeps_its_prices():
    saved = json.loads((SAMPLES / "budgets-v1.json").read_text())["certificate"]
    duals = pf.load(SAMPLES / "budgets-v1.json").certificate._proof.duals
    assert duals.prices.tolist() == [saved["beta"], saved["alpha"]]


def test_a_loose_tolerance_does_not_load_as_optimal():
    assert json.loads((SAMPLES / "slides-v1.json").read_text())["status"] == "optimal"
    result = pf.load(SAMPLES / "slides-v1.json")
    assert (result.status, result.certificate.optimal) == ("converged", False)
    assert result.message.startswith("Not proved optimal")


def test_a_users_own_f_is_saved_as_data(tmp_path):
    own, path = pf.FDivergence(lambda t: cp.square(t - 1)), tmp_path / "own.json"
    result = slides(n_codes=2, privacy=own).solve(pf.Joint(max_iterations=1))
    pf.save(path, result)
    for loaded in (pf.load(path), pf.load(path, privacy=own)):
        figures = [vars(own.problem.evaluate(result.channel)) for own in (loaded, result)]
        assert figures[0] == pytest.approx(figures[1], rel=1e-12, abs=1e-14)
    with pytest.raises(pf.InputError, match="not the divergence"):
        pf.load(path, privacy=pf.FDivergence(lambda t: cp.abs(t - 1)))


def test_a_function_that_is_not_affine_says_why_it_cannot_be_solved_again(tmp_path):
    result, path = named(convex(spread) <= 0.5).solve(), tmp_path / "result.json"
    pf.save(path, result)
    loaded = pf.load(path)
    assert (loaded.values, loaded.prices) == (result.values, result.prices)
    assert loaded.value("accuracy(S)") == pytest.approx(result.value("accuracy(S)"), rel=1e-12)
    for use in (loaded.problem.solve, lambda: loaded.problem.evaluate(result.channel)):
        with pytest.raises(pf.InputError, match=r"only the name of convex\(spread\)"):
            use()


def test_a_users_own_f_is_asked_for_only_when_it_is_needed(tmp_path):
    own = pf.FDivergence(lambda t: (np.asarray(t, float) - 1) ** 2)  # It cannot be traced.
    path = tmp_path / "own.json"
    result = slides(n_codes=2, privacy=own).solve(pf.Joint(max_iterations=1))
    pf.save(path, result)
    assert pf.load(path).leakage == pytest.approx(result.leakage, rel=1e-12)
    with pytest.raises(pf.InputError, match=r"load\(path, privacy="):
        pf.load(path).problem.evaluate(result.channel)
    with pytest.raises(pf.InputError, match="not the divergence"):
        pf.load(path, privacy=pf.FDivergence(lambda t: cp.abs(t - 1)))
    again = pf.load(path, privacy=own).problem.evaluate(result.channel)
    assert again.leakage == pytest.approx(result.leakage, rel=1e-12)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[1]", "not saved by privfair_cvx"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "newer"),
        (lambda text: text.replace('"channel"', '"chanel"'), "'channel' is missing"),
        (lambda text: text.replace('"channel": [[', '"channel": [[0.5, '), "damaged"),
    ],
)
def test_a_damaged_file_names_its_cause(tmp_path, spoil, cause):
    path = tmp_path / "spoiled.json"
    path.write_text(spoil((SAMPLES / "result-v1.json").read_text()))
    with pytest.raises(pf.InputError, match=cause):
        pf.load(path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("certificate", []),
        ("problem.groups", "x"),
        ("problem.beta", "0.3"),
        ("problem.joint", [[["0.5"]], [["0.5"]]]),
        ("objective", None),
        ("objective", float("nan")),
        ("collapsed", "no"),
        ("certificate.upper_bound", True),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_by_name(tmp_path, version, field, value):
    document, path = json.loads((SAMPLES / f"result-v{version}.json").read_text()), tmp_path / "x"
    *outer, key = field.split(".")
    (document[outer[0]] if outer else document)[key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(pf.InputError, match=rf"damaged.*\$\.{field}"):
        pf.load(path)


@pytest.mark.parametrize("array", [np.zeros((3, 9_000)), np.empty((0, 4)), np.arange(2e3) / 7])
def test_a_packed_array_comes_back_bit_for_bit(array):
    packed = to_json(Matrix(array))
    assert np.array_equal(from_json(json.loads(json.dumps(packed)), Matrix).entries, array)


@pytest.mark.parametrize(
    ("shape", "cause"), [([10**6], "over 64 times"), ([10**30], "over 64 times"), ([9], "shape")]
)
def test_a_packed_array_cannot_fill_the_memory(shape, cause):
    packed = base64.b64encode(zlib.compress(bytes(8 * 10**6))).decode()
    with pytest.raises(ValueError, match=cause):
        from_json({"shape": shape, "packed": packed}, np.ndarray)


def test_a_certificate_of_something_else_is_refused(tmp_path):
    result = slides().solve("newton")
    for certificate in (slides().certify(np.eye(9)), slides(alpha=2).certify(result.channel)):
        with pytest.raises(pf.InputError, match="another channel or problem"):
            pf.save(tmp_path / "proof.json", result, certificate=certificate)
    assert not list(tmp_path.iterdir())
