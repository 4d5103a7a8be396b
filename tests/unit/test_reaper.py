"""The reaper, in a child subreaper, to which orphans come as they do to a container's first process."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")

# In place of the command line, a program that leaves an orphan, which ends when its input does.
PROGRAM = """
import ctypes, subprocess, sys, time, types
from subprocess import PIPE
from ebbtide.__main__ import run

def main(prog_name):
    left = subprocess.run("exec 3<&0; cat <&3 >/dev/null & echo $!; exit 7", shell=True, stdout=PIPE)
    print(left.returncode, int(left.stdout), flush=True)
    time.sleep(300)

sys.modules["ebbtide.cli"] = types.SimpleNamespace(main=main)
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
run()
"""


@pytest.mark.parametrize(("command", "reaps"), [("controller", True), ("plan", False)])
def test_an_orphan_is_reaped_and_signals_and_statuses_get_through(command, reaps):
    def state():
        try:
            return Path(f"/proc/{orphan}/stat").read_text().split()[2]
        except OSError:
            return "gone"

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, command], **pipes) as process:
        try:
            status, orphan = map(int, process.stdout.readline().split())
            process.stdin.close()
            wait_until(lambda: state() == ("gone" if reaps else "Z"))
        finally:
            process.terminate()
    assert (status, process.returncode) == (7, 128 + signal.SIGTERM if reaps else -signal.SIGTERM)
