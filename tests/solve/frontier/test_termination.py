"""A sweep that is told to end takes its workers with it, and keeps its checkpoint."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import privfair_cvx as pf
from privfair_cvx._base.termination import exiting_on_sigterm

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

# Each worker says that it has begun, and then waits far longer than the test does.
SWEEP = """
import time
import privfair_cvx as pf

class Slow(pf.Program):
    def _solve(self, *_, **__):
        print("begun", flush=True)
        time.sleep(3600)

source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
slow = lambda k: Slow(source, maximize="information(S)")
pf.frontier(slow, k=range(10), n_jobs=2, checkpoint="sweep.json")
"""


@pytest.mark.slow
def test_sigterm_stops_the_workers(tmp_path):
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", SWEEP], **options) as sweep:
        try:
            assert sweep.stdout.readline().startswith(b"begun")
            sweep.terminate()
            sweep.communicate(timeout=120)  # The pipe closes only once every worker has ended.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(sweep.pid, signal.SIGKILL)
    assert sweep.returncode == 128 + signal.SIGTERM
    assert pf.load(tmp_path / "sweep.json").interrupted


def test_a_swallowed_sigterm_still_exits_and_the_default_handler_returns():
    with pytest.raises(SystemExit), exiting_on_sigterm(), contextlib.suppress(SystemExit):
        signal.getsignal(signal.SIGTERM)()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_programs_own_handler_stays():
    before = signal.signal(signal.SIGTERM, print)
    try:
        with exiting_on_sigterm():
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, before)
