"""The command under a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
from contextlib import suppress

from support.command import COMMAND

# A terminal turns Ctrl-C into a signal only for a process that it controls.
# A suite that a shell runs in the background ignores Ctrl-C, and its children would too.
TAKE_TERMINAL = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.login_tty(0)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    def __init__(self, arguments):
        self.keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 200))
        command = [COMMAND[0], "-c", TAKE_TERMINAL, *COMMAND, *arguments]
        self.process = subprocess.Popen(command, stdin=device, env=os.environ | {"TERM": "xterm"})
        os.close(device)
        self._shown = b""

    @property
    def screen(self):
        return self._shown.decode(errors="replace")

    def expect(self, words):
        while words not in self.screen:
            assert self._read(), f"it never showed {words!r}:\n{self.screen}"

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def finish(self, code=0):
        while self._read():
            pass
        assert self.process.wait(60) == code and "Traceback" not in self.screen, self.screen

    def _read(self):
        chunk = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            if select.select([self.keyboard], [], [], 60)[0]:
                chunk = os.read(self.keyboard, 65536)
        self._shown += chunk
        return chunk

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
