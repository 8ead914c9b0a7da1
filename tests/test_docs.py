"""The code in the README and the manual runs, page by page, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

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


@pytest.mark.slow
def test_the_command_line_page_runs(tmp_path, real_data):
    page = ROOT / "docs" / "commands.md"
    (tmp_path / "problem.toml").write_text(blocks(page, "toml")[0])
    (tmp_path / "compas.csv").write_bytes((real_data / "compas.csv").read_bytes())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", "\n".join(blocks(page, "sh"))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Verified" in done.stdout
