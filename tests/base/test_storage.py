import os
import signal
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from privfair_cvx._base.storage import atomic_path, write_text

MODEL = Path(__file__).parents[1] / "samples" / "model_cells_v1.json"

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "out.json"
    path.write_text("old")

    def write_half():
        with atomic_path(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_a_private_file_keeps_it_private(tmp_path):
    path = tmp_path / "out.json"
    path.touch(mode=0o600)
    before = path.stat().st_mode
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode) == ("new", before)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_temporary_file_is_never_more_readable_than_its_target(tmp_path, mode):
    path = tmp_path / "out.json"
    path.touch()
    path.chmod(mode)
    with atomic_path(path) as scratch:
        scratch.write_text("secret")
        assert stat.S_IMODE(scratch.stat().st_mode) & ~mode == 0
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write_text(tmp_path / "ours", "new")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


def in_a_process(folder, code):
    start = "import signal; from privfair_cvx._base.storage import *\n"
    words = [sys.executable, "-c", start + textwrap.dedent(code), folder / "out.json"]
    return subprocess.run(words, capture_output=True, text=True)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_a_write_ends_the_process_and_leaves_only_the_old_file(tmp_path, name):
    (tmp_path / "out.json").write_text("old")
    code = f"""
        import sys
        signal.signal(signal.{name}, signal.SIG_DFL)
        with atomic_path(sys.argv[1]) as scratch:
            scratch.write_text("half")
            signal.raise_signal(signal.{name})
    """
    assert in_a_process(tmp_path, code).returncode == -getattr(signal, name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_write_leaves_the_programs_own_signal_handler(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        write_text(tmp_path / "out.json", "new")
        assert signal.getsignal(signal.SIGTERM) == handler
    finally:
        signal.signal(signal.SIGTERM, before)


def test_another_thread_can_write(tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.submit(write_text, tmp_path / "out.json", "new").result()
    assert (tmp_path / "out.json").read_text() == "new"


@posix
def test_a_write_that_the_system_refuses_names_its_target(tmp_path):
    (tmp_path / "out.json").write_text("old")
    code = f"""
        import resource, sys
        from privfair_cvx._present.commands.main import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        sys.dont_write_bytecode = True
        sys.exit(main(["export", {str(MODEL)!r}, "--to", "server", "-o", sys.argv[1]]))
    """
    done = in_a_process(tmp_path, code)
    assert done.stderr == f"privfair: error: {tmp_path / 'out.json'}: File too large.\n"
    assert done.returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_another_files_error_during_a_write_keeps_its_own_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), atomic_path(tmp_path / "out.json"):
        (tmp_path / "absent").read_text()
