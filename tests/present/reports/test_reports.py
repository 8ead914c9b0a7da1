import html
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from privfair_cvx._present.commands.main import main
from privfair_cvx._solve.frontier import sweep

FEATURE, LABEL, SENSITIVE = "<script>", "$x_{$", "<img src=/pixel>"
GROUPS = ["</svg><script>", "$y^{$ 群"]
ROLES = ["--label", LABEL, "--sensitive", SENSITIVE]
COMMANDS = {
    "fit": ["fit", "people.csv", *ROLES, "--alpha", "0", "--beta", "0.01", "-o", "new.json"],
    "audit": ["audit", "model.json", "people.csv"],
    "frontier": ["frontier", "people.csv", *ROLES, "--beta", "0.01,2"],
}
SECTIONS = ["What is released", "What it costs", "What is proved", "What is not proved"]


def people():
    """The feature gives the label in 80% of rows, and is "a" for 75% of one group and 25% of the
    other. So the best code is the feature itself, with a gap of 50 points between the groups."""
    rows = []
    for feature, usual, rare in (("a", "yes", "no"), ("b", "no", "yes")):
        for group, size in zip(GROUPS, (150, 50) if feature == "a" else (50, 150), strict=True):
            rows += [(feature, usual, group)] * (4 * size // 5) + [(feature, rare, group)] * (
                size // 5
            )
    return pd.DataFrame(rows, columns=[FEATURE, LABEL, SENSITIVE])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds people.csv, model.json, and each command's report."""
    path = tmp_path_factory.mktemp("reports")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        people().to_csv("people.csv", index=False)
        for name, words in COMMANDS.items():
            assert main([*words, "--report", f"{name}.html"]) == 0
            if name == "fit":
                # The audit is to take the table for other people, who happen to be just alike.
                model = json.loads(Path("new.json").read_text("utf-8")) | {"checksums": []}
                Path("model.json").write_text(json.dumps(model))
    return path


@pytest.fixture
def here(folder, tmp_path, monkeypatch):
    for name in ("people.csv", "model.json"):
        shutil.copy(folder / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def words_of(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", Path(path).read_text("utf-8"))).split())


def section(text, title):
    return re.split("What is not proved|Technical details", text.split(title, 1)[1])[0]


def report(command, *flags, status=0):
    assert main([*COMMANDS[command], *flags, "--report", "report.html"]) == status
    return words_of("report.html")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_report_has_its_sections_and_escapes_names(folder, command):
    page = (folder / f"{command}.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page)[:4] == SECTIONS
    assert "<script" not in page
    assert "<img" not in page
    assert str(folder) not in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'href="([^"]*)', page))
    for name in (LABEL, SENSITIVE):
        assert name in words_of(folder / f"{command}.html")


def test_the_figures_are_those_of_the_table(folder):
    fit, audit, frontier = (words_of(folder / f"{name}.html") for name in COMMANDS)
    for text in (fit, audit):
        assert "correctly 80.0% of the time, against 50.0% with no code" in text
        assert "at most 50.0 percentage points" in text
    assert f"Guessing “{SENSITIVE}” 50.0% 75.0% 75.0%" in fit
    assert "These are the best codes" in section(fit, "What is proved")
    assert "Privacy for any one person" in section(fit, "What is not proved")
    # For two groups of 200: 0.5 + 2.414 * sqrt(0.25 / 200 + 0.25 / 200) = 0.6207.
    assert "at most 62.1 percentage points in the population" in audit
    assert "0.01 2 80.0% 75.0% 100.0% 50.0 points proved best" in frontier
    assert "2 1 50.0% 50.0% 50.0% 0.0 points says nothing" in frontier


def test_local_privacy_is_claimed_and_unproved_optimality_is_not(here):
    text = report("fit", "--ldp-epsilon", "1")
    assert "more than 2.72 times as likely" in section(text, "What is proved")
    text = report("fit", "--codes", "1")
    assert "These are the best codes" not in section(text, "What is proved")
    assert "That these are the best codes" in section(text, "What is not proved")


def test_a_collapsed_model_is_flagged(here):
    assert "The codes say nothing." in report("fit", "--beta", "7")


def test_a_sweep_without_certificates_claims_none(here):
    text = report("frontier", "--no-certify")
    assert "The best codes" not in section(text, "What is proved")
    assert "The best codes, for 2 settings" in section(text, "What is not proved")


def test_a_sweep_whose_points_all_fail_still_has_a_report(here, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("<b>no</b>")

    monkeypatch.setattr(sweep, "_solve_point", fail)
    text = report("frontier", status=1)
    assert "2 have no result" in text
    assert "RuntimeError: <b>no</b>" in text


def test_a_report_repeats_whatever_the_users_style_and_leaves_json_alone(here, folder, capsys):
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False}):
        before = dict(matplotlib.rcParams)
        report("fit", "--json")
        assert dict(matplotlib.rcParams) == before
    assert (here / "report.html").read_bytes() == (folder / "fit.html").read_bytes()
    printed = capsys.readouterr()
    assert json.loads(printed.out)["n_rows"] == 400
    assert "Glyph" not in printed.err


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent/report.html", "the folder absent does not exist"),
        ("people.csv", "would be overwritten"),
        ("report.html", "pip install matplotlib"),
    ],
)
def test_an_impossible_report_is_refused_before_any_reading(
    tmp_path, monkeypatch, capsys, command, path, cause
):
    monkeypatch.chdir(tmp_path)  # It is empty, so reading the table would be another error.
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main([*COMMANDS[command], "--report", path]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


# Shows a page in a frame, and writes down what the browser made of it.
OBSERVER = """<!DOCTYPE html><meta charset="utf-8"><link rel="icon" href="data:,">
<pre id="seen"></pre>
<iframe src="page.html" width="1000" height="8000" onload="
  const page = this.contentDocument;
  const drawn = [...page.querySelectorAll('svg text')].filter(t => t.getBBox().width > 0);
  seen.textContent = JSON.stringify({
    prose: [...page.querySelectorAll('h1, p, td, th')].map(e => e.innerText).join(' '),
    drawn: drawn.map(t => t.textContent),
    scripts: page.querySelectorAll('script').length,
    fetched: this.contentWindow.performance.getEntriesByType('resource').map(e => e.name),
  })"></iframe>"""


@pytest.fixture
def browse(tmp_path):
    """Opens a page in Chromium. Returns what it shows, and what its server was asked for."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    def browse(page):
        # Without its security policy, so that the page itself is tested and not that safety net.
        page = re.sub('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page)
        (tmp_path / "page.html").write_text(page, "utf-8")
        (tmp_path / "observer.html").write_text(OBSERVER, "utf-8")
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={tmp_path / 'profile'}",
            *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        ]
        address = f"http://127.0.0.1:{server.server_port}/observer.html"
        dom = subprocess.run(
            [browser, *flags, "--dump-dom", address], capture_output=True, check=True, timeout=120
        ).stdout.decode()
        return json.loads(html.unescape(re.search('<pre id="seen">(.*)</pre>', dom)[1])), asked

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield browse
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "prose", "drawn"),
    [
        ("fit", [FEATURE], [FEATURE, *GROUPS, f"the server's belief that {LABEL} = yes"]),
        ("audit", [FEATURE, *GROUPS], [SENSITIVE, *GROUPS]),
        ("frontier", [], ["proved optimal"]),
    ],
)
def test_a_browser_shows_names_as_text_and_fetches_nothing(folder, browse, command, prose, drawn):
    seen, asked = browse((folder / f"{command}.html").read_text("utf-8"))
    for name in (LABEL, SENSITIVE, *prose):
        assert name in seen["prose"]
    assert set(drawn) <= set(seen["drawn"])
    assert (seen["scripts"], seen["fetched"]) == (0, [])
    assert asked == ["/observer.html", "/page.html"]


@pytest.mark.slow
def test_the_browser_check_notices_a_page_that_does_not_escape(browse):
    seen, asked = browse(f"<p>{SENSITIVE}</p><script></script>")
    assert SENSITIVE not in seen["prose"]
    assert (seen["scripts"], len(seen["fetched"])) == (1, 1)
    assert "/pixel" in asked
