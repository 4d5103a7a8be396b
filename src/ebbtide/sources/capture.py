"""Collecting what a program prints, within the limits on time and size."""

import os
import selectors
import subprocess
import time

from ebbtide.sources import limits

_KEPT_STDERR = limits.MIB


def captured(argv: list[str]) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`, except that a program that prints too much is stopped.

    It then counts as having succeeded, with output just past the limit, for the parser to refuse.
    """
    deadline, pipe = time.monotonic() + limits.MAX_SECONDS, subprocess.PIPE
    stdout, stderr = bytearray(), bytearray()
    with (
        subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process,
        selectors.DefaultSelector() as pipes,
    ):
        assert process.stdout is not None and process.stderr is not None
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        try:
            while pipes.get_map() and len(stdout) <= limits.MAX_BYTES:
                if (remaining := deadline - time.monotonic()) <= 0:
                    raise subprocess.TimeoutExpired(argv[0], limits.MAX_SECONDS)
                for ready, _ in pipes.select(remaining):
                    if chunk := os.read(ready.fd, 64 * 1024):
                        ready.data.extend(chunk)
                    else:
                        pipes.unregister(ready.fileobj)
                del stderr[:-_KEPT_STDERR]
            status = 0 if pipes.get_map() else process.wait(max(deadline - time.monotonic(), 0))
        finally:
            process.kill()
    return subprocess.CompletedProcess(argv, status, bytes(stdout), bytes(stderr))
