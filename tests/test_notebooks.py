import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
NOTEBOOKS = sorted(path.name for path in EXAMPLES.glob("*.ipynb"))
COMPAS = "06_compas.ipynb"
MACHINE_PATH = re.compile(r"(?<![\w.:/<])/(home|root|tmp|usr|var|work|opt|Users)\b|\b[A-Z]:\\\w")

# A widget swallows errors, so this stands in for `interact`. It builds each figure, and shows none.
EVERY_POSITION = """
def interact(draw, **sliders):
    import itertools, unittest.mock

    positions = [
        getattr(s, "options", None) or np.arange(s.min, s.max + s.step / 2, s.step).round(9)
        for s in sliders.values()
    ]
    with unittest.mock.patch.object(plt, "show"):
        for values in itertools.product(*positions):
            draw(**dict(zip(sliders, values)))
            assert plt.get_fignums()
            plt.close("all")
    print("Every position was drawn.")
"""


def cells_of(name):
    return json.loads((EXAMPLES / name).read_text("utf-8"))["cells"]


def outputs_of(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def text_of(outputs):
    parts = [output.get("text", "") for output in outputs]
    for output in outputs:
        parts += [value for kind, value in output.get("data", {}).items() if "text" in kind]
    return "\n".join("".join(part) for part in parts)


def count_figures(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


def tagged(name, tag):
    cells = [cell for cell in cells_of(name) if tag in cell["metadata"].get("tags", [])]
    return ["".join(cell["source"]) for cell in cells]


def checked_answers(name):
    """The code of each worked answer, and then the last line of its starter, which checks it."""
    answers = re.findall(r"^```python\n(.*?)^```", "\n".join(tagged(name, "answer")), re.M | re.S)
    pairs = zip(answers, tagged(name, "exercise"), strict=True)
    return [answer + starter.splitlines()[-1] for answer, starter in pairs]


def execute(name, folder, monkeypatch, then=()):
    """Run a notebook and `then` more code in a new kernel of this interpreter, whichever kernels
    the user has. Return the outputs of the notebook's own cells, and those of the others."""
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    kernel = folder / "kernels" / "this"
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": "this", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(folder))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    own = len(notebook.cells)
    notebook.cells += map(nbformat.v4.new_code_cell, then)
    nbclient.execute(notebook, cwd=str(folder), kernel_name="this", timeout=600)
    return outputs_of(notebook.cells[:own]), outputs_of(notebook.cells[own:])


def test_the_notebooks_are_numbered_in_order_and_each_leads_to_the_next():
    assert [name[:2] for name in NOTEBOOKS] == [f"{n:02}" for n in range(1, 9)]
    for name, following in pairwise(NOTEBOOKS):
        assert any(f"]({following})" in "".join(cell["source"]) for cell in cells_of(name)), name


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_each_exercise_has_a_starter_and_a_folded_answer(name):
    text = "\n".join("".join(cell["source"]) for cell in cells_of(name))
    exercises = re.findall(r"^\*\*(\d+)\.\*\*", text.partition("## Exercises")[2], re.M)
    assert exercises
    assert re.findall(r"<summary>\D*(\d+)", "".join(tagged(name, "answer"))) == exercises
    assert re.findall(r"check_answer\((\d+)", "".join(tagged(name, "exercise"))) == exercises
    assert text.count("interact(") == len(tagged(name, "slider"))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_saved_with_the_outputs_of_one_clean_run(name):
    cells = cells_of(name)
    counts = [cell["execution_count"] for cell in cells if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1))
    outputs = outputs_of(cells)
    assert count_figures(outputs) >= 2
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert not MACHINE_PATH.search(text_of(outputs))
    assert (EXAMPLES / name).stat().st_size < 500_000


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_uses_only_public_names_and_links_that_exist(name):
    for cell in cells_of(name):
        source = "".join(cell["source"])
        assert not MACHINE_PATH.search(source)
        assert not re.search(r"\._[a-z]|import _", source)
        if cell["cell_type"] == "markdown":
            prose = re.sub(r"(?s)```.*?```", "", source)
            for link in re.findall(r"\]\((?!http)([^)#]+)", prose):
                assert (EXAMPLES / link).exists(), link


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_with_its_answers_and_at_every_position_of_its_sliders(
    name, tmp_path, monkeypatch, request
):
    if "datasets.fetch_" in json.dumps(cells_of(name)):
        monkeypatch.setenv("PRIVFAIR_DATA", str(request.getfixturevalue("real_data").resolve()))
    if name == COMPAS:
        pytest.importorskip("fairlearn")
    sliders = [EVERY_POSITION + slider for slider in tagged(name, "slider")]
    answers = checked_answers(name)
    outputs, later = execute(name, tmp_path, monkeypatch, then=sliders + answers)
    assert text_of(outputs).count("Not attempted yet.") == len(answers)
    assert text_of(later).count("Correct.") == len(answers), text_of(later)
    assert text_of(later).count("Every position was drawn.") == len(sliders)
    assert not MACHINE_PATH.search(text_of(outputs))
    assert count_figures(outputs) == count_figures(outputs_of(cells_of(name)))


@pytest.mark.slow
def test_the_compas_notebook_says_how_to_get_the_data(tmp_path, monkeypatch):
    pytest.importorskip("fairlearn")
    monkeypatch.setenv("PRIVFAIR_DATA", str(tmp_path))  # A named folder keeps it off the network.
    outputs, _ = execute(COMPAS, tmp_path, monkeypatch)
    assert "To get the data, save compas-scores-two-years.csv" in text_of(outputs)
    assert count_figures(outputs) == 0


def run_script(name, *arguments, folder):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_slides_experiments_find_what_holds_and_what_fails(tmp_path):
    printed = run_script("slides_experiments.py", "--quick", folder=tmp_path)
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if line.startswith("|")]
    found = {row[0].replace("\\", ""): row[1:] for row in rows}
    # These follow from the convexity of x·log x and of −log x.
    passed = {
        block: [cell == "passes" for cell in found[block]]
        for block in ("One row of P(U|Y)", "P(U)", "P(Z|U)", "P(S|U)")
    }
    assert passed == {
        "One row of P(U|Y)": [False, True, True],
        "P(U)": [False, True, True],
        "P(Z|U)": [True, True, False],
        "P(S|U)": [True, True, True],
    }
    assert found["hockey_stick:2"] == ["0.2677", "optimal"]
    assert found["Unfairness falls as α grows"][-1] == "holds"
    assert found["The objective never falls"] == ["holds at α = 1; **fails** at α = 5", "holds"]
    figures = sorted(path.name for path in tmp_path.iterdir())
    assert figures == ["slides_convergence.png", "slides_trade_off.png"]


@pytest.mark.slow
def test_the_readmes_picture_can_be_redrawn(tmp_path):
    run_script("pictures/wristband.py", "wristband.png", folder=tmp_path)
    assert (tmp_path / "wristband.png").read_bytes().startswith(b"\x89PNG")
