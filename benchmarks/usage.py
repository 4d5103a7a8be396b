"""What a running process has used, with its descendants, by Linux's /proc."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path


def processor_seconds(*pids):
    """Children that have ended count too."""
    ticks = (int(field) for stat in _read("stat", pids) for field in stat.rpartition(")")[2].split()[11:15])
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def mebibytes(pid, field="VmRSS"):
    """With `VmHWM`, the sum of each process's peak."""
    found = (re.search(rf"{field}:\s*(\d+)", status) for status in _read("status", [pid]))
    return sum(int(each[1]) for each in found if each) / 1024


def wait_quiet(*pids, limit=30):
    """Until together they use under a quarter of a core, so that no measurement pays for the one before."""
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        before = processor_seconds(*pids)
        time.sleep(0.5)
        if processor_seconds(*pids) - before < 0.125:
            return


def _read(file, pids):
    pids = list(pids)
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            yield Path(f"/proc/{pid}/{file}").read_text()
            for task in Path(f"/proc/{pid}/task").iterdir():
                pids += (task / "children").read_text().split()
