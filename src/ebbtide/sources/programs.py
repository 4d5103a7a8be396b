"""Running helm and kustomize."""

import os
import re
import selectors
import subprocess
import time
from pathlib import Path

from ebbtide import cache
from ebbtide.model.censor import Censor
from ebbtide.model.censor.quotations import without_quotations
from ebbtide.model.refs import printable
from ebbtide.sources import limits
from ebbtide.sources.files import refusal
from ebbtide.sources.secret_inputs import censor_for

_KEPT_STDERR = limits.MIB
_MAX_COMPLAINT = 2000


def run(program: str, arguments: list[str], folder: Path) -> bytes:
    """What the program prints. Raises InputError, against the folder, unless it succeeds."""
    command = f"{program} {arguments[0]}"
    try:
        result = captured([program, *arguments])
    except FileNotFoundError:
        raise refusal(f"rendering this folder needs {cache.absent(program)}", folder) from None
    except subprocess.TimeoutExpired:
        raise refusal(f"{command} did not finish in {limits.MAX_SECONDS} seconds", folder) from None
    except (OSError, ValueError) as error:
        raise refusal(f"cannot run {program}: {error}", folder) from None
    if result.returncode:
        said = complaint(result.stderr, censor_for(arguments)) or f"exit status {result.returncode}"
        raise refusal(f"{command} failed: {said}", folder)
    return result.stdout


def complaint(stderr: bytes, censor: Censor | None = None) -> str:
    """The program's last word, on one line, without the warnings before it or the input that it quotes."""
    text = stderr.decode(errors="replace")
    if error := re.search(r"^Error: ", text, re.MULTILINE):
        text = text[error.end() :]
    text = text.replace("Use --debug flag to render out invalid YAML", "")
    text = (censor or Censor()).hide(without_quotations(text))
    return printable(text[:_MAX_COMPLAINT])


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
