"""Reaping orphans, as the first process of a container must.

A git that is killed at its time limit leaves children, which the kernel hands to that process. The manifests
name the command, and take any image that has it, so they cannot count on an init as the entry point.
"""

import ctypes
import os
import signal
import sys
from typing import NoReturn

# From linux/prctl.h and asm-generic/siginfo.h.
_SET_PARENT_DEATH_SIGNAL, _GET_CHILD_SUBREAPER, _SENT_BY_KERNEL = 1, 37, 0x80


def fork_if_init() -> None:
    """Where orphans come to this process, it stays behind to reap them, and only a child returns.

    The program cannot reap them itself, as it would take the exit statuses that asyncio waits for.
    """
    if sys.platform != "linux":
        return
    libc, is_subreaper = ctypes.CDLL(None), ctypes.c_int()
    libc.prctl(_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper), 0, 0, 0)
    if os.getpid() != 1 and not is_subreaper.value:
        return
    handled = {signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    if child := os.fork():
        _reap_until_exit(child, handled)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _reap_until_exit(child: int, handled: set[signal.Signals]) -> NoReturn:
    while True:
        received = signal.sigwaitinfo(handled)
        # A terminal's Ctrl-C goes to the whole process group, so the child has it already.
        if received.si_signo != signal.SIGCHLD and received.si_code != _SENT_BY_KERNEL:
            os.kill(child, received.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                os._exit(code if code >= 0 else 128 - code)
