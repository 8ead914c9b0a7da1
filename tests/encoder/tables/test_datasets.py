import doctest
import hashlib
import http.server
import threading

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import privfair_cvx as pf
from privfair_cvx import datasets

# Two made-up loans in the layout of german.data.
LOANS = (
    b"A11 9 A30 A40 500 A61 A71 1 A92 A101 1 A121 30 A141 A151 1 A171 1 A191 A201 1\n"
    b"A12 18 A31 A41 700 A62 A72 2 A93 A102 2 A122 40 A142 A152 2 A172 2 A192 A202 2\n"
)


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    """A loopback server that stands in for every publisher."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.n_requests += 1
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.content)

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.n_requests, server.status, server.content = 0, 200, LOANS
    server.copy = tmp_path / "privfair_cvx" / "german.data"
    url = f"http://127.0.0.1:{server.server_port}/german.data"
    files = {"german.data": datasets._Published(url, hashlib.sha256(LOANS).hexdigest())}
    monkeypatch.setattr(datasets, "_FILES", files)
    monkeypatch.delenv("PRIVFAIR_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_table_is_downloaded_once_and_again_only_if_its_copy_is_damaged(publisher):
    table = datasets.fetch_german()
    assert table.target.tolist() == ["good", "bad"]
    assert table.sensitive_features.tolist() == ["female", "male"]
    X, y = datasets.fetch_german(return_X_y=True)
    assert (X.shape, y.name, publisher.n_requests) == ((2, 19), "risk", 1)
    publisher.copy.write_bytes(LOANS[:50])
    with pytest.warns(UserWarning, match="checksum"):
        assert datasets.fetch_german().frame.equals(table.frame)
    assert publisher.n_requests == 2


@pytest.mark.parametrize(
    ("status", "content", "cause"), [(200, LOANS[:-9], "checksum"), (404, b"", "404")]
)
def test_a_bad_download_is_refused_and_not_kept(publisher, status, content, cause):
    publisher.status, publisher.content = status, content
    with pytest.raises(pf.PrivFairError, match=f"{cause}.*PRIVFAIR_DATA"):
        datasets.fetch_german()
    assert not publisher.copy.exists()


def test_a_named_folder_is_only_read(publisher, tmp_path, monkeypatch):
    with pytest.raises(pf.InputError, match=r"has no german\.data"):
        datasets.fetch_german(data_home=tmp_path)
    monkeypatch.setenv("PRIVFAIR_DATA", str(tmp_path))
    for damaged in (LOANS[:-9], b"<html>moved</html>"):
        (tmp_path / "german.data").write_bytes(damaged)
        with pytest.raises(pf.InputError, match="not the published"):
            datasets.fetch_german()
    (tmp_path / "german.data").write_bytes(LOANS)
    assert len(datasets.fetch_german().data) == 2
    assert publisher.n_requests == 0


@pytest.mark.parametrize(
    ("name", "shape", "classes", "groups"),
    [
        ("compas", (5278, 4), {0: 2795, 1: 2483}, {"African-American": 3175, "Caucasian": 2103}),
        ("adult", (48842, 12), {"<=50K": 37155, ">50K": 11687}, {"Male": 32650, "Female": 16192}),
        ("german", (1000, 19), {"good": 700, "bad": 300}, {"male": 690, "female": 310}),
    ],
)
def test_the_real_tables_have_their_published_counts(real_data, name, shape, classes, groups):
    table = getattr(datasets, f"fetch_{name}")(data_home=real_data)
    assert table.data.shape == shape
    assert table.target.value_counts().to_dict() == classes
    assert table.sensitive_features.value_counts().to_dict() == groups


@pytest.mark.parametrize("name", ["adult.data", "adult.test", "german.data"])
def test_the_checksums_are_those_of_the_real_files(real_data, name):
    digest = hashlib.sha256((real_data / name).read_bytes()).hexdigest()
    assert digest == datasets._FILES[name].sha256


def test_the_stand_in_example_has_its_stated_groups():
    source = datasets.make_slides_source()
    assert source.joint.shape == (3, 2, 9)
    assert source.p_z == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("name", ["adult", "compas", "german"])
def test_the_example_of_each_loader_runs_where_its_file_is_at_hand(name, real_data, monkeypatch):
    monkeypatch.setenv("PRIVFAIR_DATA", str(real_data))
    text = getattr(datasets, f"fetch_{name}").__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 3)


def test_a_plain_model_of_the_applicants_is_unfair_without_seeing_the_groups():
    table = datasets.make_applicants(5000)
    pd.testing.assert_frame_equal(table, datasets.make_applicants(5000))
    assert not table.equals(datasets.make_applicants(5000, seed=1))
    X = pd.get_dummies(table.drop(columns=["sex", "race", "repaid"]), dtype=float)
    X = (X - X.mean()) / X.std()
    guesses = pd.Series(LogisticRegression().fit(X, table["repaid"]).predict(X))
    assert (guesses == table["repaid"]).mean() > 0.75
    for name, least in (("sex", 0.15), ("race", 0.05)):
        rates = (guesses == "yes").groupby(table[name]).mean()
        assert rates.max() - rates.min() > least
