"""`privfair notebooks`, with a stand-in for JupyterLab."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from privfair_cvx._present.commands import notebooks
from privfair_cvx._present.commands.main import main

ROOT = Path(__file__).parents[3]
COURSE = {path.name: path.read_bytes() for path in ROOT.glob("examples/*.ipynb")}
FIRST = "01_the_trade_off.ipynb"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Install a JupyterLab that records how it was started, and exits with the status in LAB."""
    site = tmp_path / "site"
    site.mkdir()
    for name in ("ipywidgets", "matplotlib", "fairlearn"):
        (site / f"{name}.py").touch()
    (site / "jupyterlab.py").write_text(
        "import json, os, pathlib, sys\n"
        "pathlib.Path('started.json').write_text(json.dumps(sys.argv[1:]))\n"
        "sys.exit(int(os.environ.get('LAB', 0)))\n"
    )
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))


def test_the_course_is_copied_to_a_default_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["notebooks"]) == 0
    assert contents(tmp_path / "privfair-course") == COURSE
    assert f"Begin with {FIRST}" in capsys.readouterr().out


def test_a_students_edits_are_kept_and_a_missing_notebook_comes_back(tmp_path, capsys):
    folder = tmp_path / "autumn term" / "week 1"
    main(["notebooks", str(folder)])
    (folder / FIRST).write_bytes(b"my answers")
    (folder / max(COURSE)).unlink()
    assert main(["notebooks", str(folder)]) == 0
    assert contents(folder) == COURSE | {FIRST: b"my answers"}
    assert f"Copied 1 of the {len(COURSE)}" in capsys.readouterr().out


def test_a_copy_to_hand_out_has_the_exercises_and_no_answers(tmp_path):
    for _ in range(2):
        assert main(["notebooks", str(tmp_path), "--without-answers"]) == 0
    for name, content in contents(tmp_path).items():
        cells, whole = json.loads(content)["cells"], json.loads(COURSE[name])["cells"]
        assert cells == whole[: len(cells)]
        assert whole[len(cells)]["source"][0].startswith("## Worked answers")
        assert b"check_answer(1" in content
    assert contents(tmp_path).keys() == COURSE.keys()


def test_a_folder_that_holds_the_answers_is_refused_for_a_handout(tmp_path, capsys):
    main(["notebooks", str(tmp_path)])
    assert main(["notebooks", str(tmp_path), "--without-answers"]) == 2
    assert "have their answers" in capsys.readouterr().err
    assert contents(tmp_path) == COURSE


def test_a_file_is_refused_as_the_folder(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["notebooks", str(tmp_path / "notes")]) == 2
    assert "it is not a folder" in capsys.readouterr().err
    assert contents(tmp_path) == {"notes": b"mine"}


@pytest.mark.usefixtures("lab")
def test_open_starts_jupyterlab_in_the_folder_on_the_first_lesson(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('A file of the student was imported.')")
    assert main(["notebooks", str(tmp_path), "--open"]) == 0
    assert json.loads((tmp_path / "started.json").read_text()) == [FIRST]


@pytest.mark.usefixtures("lab")
def test_a_failure_of_jupyterlab_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LAB", "5")
    assert main(["notebooks", str(tmp_path), "--open"]) == 2
    assert "JupyterLab stopped with the status 5" in capsys.readouterr().err


@pytest.mark.usefixtures("lab")
def test_ctrl_c_is_left_to_jupyterlab(tmp_path, monkeypatch):
    wait, presses = subprocess.Popen.wait, [KeyboardInterrupt, KeyboardInterrupt]

    def interrupted(process):
        if presses:
            raise presses.pop()
        return wait(process)

    monkeypatch.setattr(subprocess.Popen, "wait", interrupted)
    assert main(["notebooks", str(tmp_path), "--open"]) == 0
    assert (tmp_path / "started.json").exists()


@pytest.mark.usefixtures("lab")
def test_without_jupyterlab_the_course_is_copied_and_the_error_says_what_to_install(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    assert main(["notebooks", str(tmp_path / "course"), "--open"]) == 2
    assert "`pip install jupyterlab`" in capsys.readouterr().err
    assert contents(tmp_path / "course") == COURSE


def test_the_wheel_carries_every_notebook_to_where_the_command_looks():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    wheel = settings["tool"]["hatch"]["build"]["targets"]["wheel"]
    home = notebooks._HOMES[0].relative_to(notebooks._PACKAGE.parent).as_posix()
    assert "/examples/*.ipynb" in wheel["include"]
    assert wheel["sources"] == {"examples": home}
