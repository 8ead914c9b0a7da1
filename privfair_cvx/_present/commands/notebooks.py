"""`privfair notebooks`: copy the course to a folder of the user's, and open it in JupyterLab."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from privfair_cvx._base.errors import InputError, PrivFairError
from privfair_cvx._base.storage import atomic_path

HELP = "copy the course's notebooks to a folder of your own, and open them if you wish"

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries the notebooks inside the package. An editable install reads them from the clone.
_HOMES = (_PACKAGE / "_course", _PACKAGE.parent / "examples")
# The modules that the extra `notebooks` brings, which have the same names as their packages.
_NEEDED = ("jupyterlab", "ipywidgets", "matplotlib", "fairlearn")
_ANSWERS = b"<summary>Answer"  # Every worked answer is folded under this.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument(
        "folder",
        nargs="?",
        default="privfair-course",
        metavar="FOLDER",
        help="where to put them (default: %(default)s); a file that is already there is kept",
    )
    parser.add_argument("--open", action="store_true", help="start JupyterLab in that folder")
    parser.add_argument(
        "--without-answers",
        action="store_true",
        help="leave out the worked answers, for a copy to hand out",
    )


def run(arguments: argparse.Namespace) -> int:
    """Copy the notebooks that the folder lacks, and start JupyterLab if asked."""
    folder, notebooks = Path(arguments.folder).expanduser(), _notebooks()
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"Cannot copy the notebooks to {folder}: it is not a folder.")
    folder.mkdir(parents=True, exist_ok=True)

    kept = [notebook.name for notebook in notebooks if os.path.lexists(folder / notebook.name)]
    if arguments.without_answers and any(_ANSWERS in (folder / n).read_bytes() for n in kept):
        raise InputError(f"The notebooks in {folder} have their answers. Name another folder.")
    for notebook in notebooks:
        if notebook.name not in kept:
            content = notebook.read_bytes()
            with atomic_path(folder / notebook.name) as scratch:
                scratch.write_bytes(_handout(content) if arguments.without_answers else content)
    print(f"Copied {len(notebooks) - len(kept)} of the {len(notebooks)} notebooks to {folder}.")
    if kept:
        print(f"Kept the {len(kept)} already there. To get a fresh copy of one, rename yours.")

    if not arguments.open:
        print(f"Begin with {notebooks[0].name}. Add --open to start JupyterLab there.")
        return 0
    return _open(folder, notebooks[0].name)


def _handout(content: bytes) -> bytes:
    notebook = json.loads(content)
    cells = notebook["cells"]
    notebook["cells"] = [cell for cell in cells if "answer" not in cell["metadata"].get("tags", [])]
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def _notebooks() -> list[Path]:
    for home in _HOMES:
        if found := sorted(home.glob("[0-9][0-9]_*.ipynb")):
            return found
    raise PrivFairError("This copy of privfair_cvx has no notebooks. Install it again.")


def _open(folder: Path, first: str) -> int:
    """Run JupyterLab in this interpreter's environment, so that its kernel finds the package."""
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise PrivFairError(
            f"Opening the course needs {', '.join(missing)}. Run `pip install "
            f"{' '.join(missing)}`, or install privfair_cvx with its [notebooks] extra."
        )
    print("Starting JupyterLab. To stop it, press Ctrl-C twice.", flush=True)
    # Without -P, a student's own file such as random.py would be imported in place of Python's.
    lab = subprocess.Popen([sys.executable, "-P", "-m", "jupyterlab", first], cwd=folder)
    while True:
        # Ctrl-C reaches JupyterLab too, which asks before it stops the student's kernels.
        with contextlib.suppress(KeyboardInterrupt):
            status = lab.wait()
            break
    if status != 0:
        raise PrivFairError(f"JupyterLab stopped with the status {status}. See its messages above.")
    return 0
