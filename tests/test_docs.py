"""The code in the README and the manual runs, page by page, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(p, "python")]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PRIVFAIR_DATA": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def shell_blocks(*pages):
    return [block for page in pages for block in blocks(ROOT / "docs" / page, "sh")]


def run_shell(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "\n".join(commands)
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


TABLE_PAGES = ["reading.md", "protection.md", "devices.md"]


def test_every_page_with_shell_commands_is_run():
    pages = {page.name for page in ROOT.glob("docs/*.md") if blocks(page, "sh")}
    assert pages == {"commands.md", *TABLE_PAGES}


@pytest.mark.slow
def test_the_command_line_page_runs(tmp_path, real_data):
    (tmp_path / "problem.toml").write_text(blocks(ROOT / "docs" / "commands.md", "toml")[0])
    (tmp_path / "compas.csv").write_bytes((real_data / "compas.csv").read_bytes())
    assert "Verified" in run_shell(shell_blocks("commands.md"), tmp_path)


def made_up_people(n, seed=0):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"job": rng.choice(["clerk", "cook", "pilot"], n)})
    people["sex"], people["race"] = rng.choice(["f", "m"], n), rng.choice(["a", "b"], n)
    return people.assign(paid=(people["job"] == "pilot") ^ (rng.random(n) < 0.2))


@pytest.mark.slow
def test_the_readmes_promise_is_confirmed_and_exported(tmp_path):
    for seed, name in enumerate(["people.csv", "held_out.csv"]):
        made_up_people(40_000, seed).to_csv(tmp_path / name, index=False)
    (commands,) = [own for own in blocks(ROOT / "README.md", "sh") if own.startswith("privfair")]
    assert "confirmed" in run_shell([commands], tmp_path)
    assert "privfair_encode" in (tmp_path / "model.h").read_text()


@pytest.mark.slow
def test_the_commands_on_a_table_of_people_run(tmp_path):
    people = made_up_people(2000).assign(id=range(2000))
    people["person"] = people["name"] = "p" + people["id"].astype(str)
    people.to_csv(tmp_path / "people.csv", index=False)
    people.to_parquet(tmp_path / "new.parquet")
    run_shell(shell_blocks(*TABLE_PAGES), tmp_path)
    assert len(pd.read_csv(tmp_path / "codes.csv")) == 2000
    assert "privfair_encode" in (tmp_path / "model.h").read_text()
