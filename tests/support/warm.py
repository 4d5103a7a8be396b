"""The command in a new process forked from one with its imports done, which saves most of a second."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

_FORKING = multiprocessing.get_context("forkserver")


@cache
def _start_server():
    _FORKING.set_forkserver_preload([__name__, "support.preloaded"])
    # The server is not told this process's path, and passes over a module that it cannot find.
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()


class Process:
    """As much of `subprocess.Popen` as tests use. Streams are files by path; without, one pipe for both."""

    def __init__(self, arguments, streams=None):
        _start_server()
        reading, writing = _FORKING.Pipe(duplex=False)
        self.args = list(map(str, arguments))
        inherited = (dict(os.environ), Path.cwd())
        self._process = _FORKING.Process(target=_command, args=(self.args, streams, writing, *inherited))
        # Given the real main module, each child would import pytest.
        with patch.multiple(sys.modules["__main__"], create=True, __spec__=None, __file__=None):
            self._process.start()
        self.pid = self._process.pid
        self.stdout = None if streams else os.fdopen(os.dup(reading.fileno()))
        reading.close()
        writing.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        output = self.stdout.read()
        self.wait(timeout)
        return output, None

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()


def run(arguments, stdin):
    """The exit code, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = Process(arguments, streams)
        try:
            return process.wait(), streams[1].read_text(), streams[2].read_text()
        finally:
            process.kill()


def _command(arguments, streams, pipe, environment, folder):
    from ebbtide.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(os.open(streams[0] if streams else os.devnull, os.O_RDONLY), 0)
    for number in (1, 2):
        appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        os.dup2(os.open(streams[number], appending) if streams else pipe.fileno(), number)
    pipe.close()
    sys.stdin = os.fdopen(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main(arguments, prog_name="ebbtide")


def stop(process, how):
    """The exit code of a `Process` or a `Popen`. It is killed if that signal does not end it."""
    process.send_signal(how)
    try:
        return process.wait(60)
    finally:
        process.kill()
