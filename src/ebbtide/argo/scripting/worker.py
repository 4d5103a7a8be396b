"""A worker: for each job on standard input, a line of JSON on standard output.

Neither jq, Lua's pattern matching nor a template's functions can be interrupted, so the kernel ends the
process instead.
"""

import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from ebbtide.argo.scripting import jq_paths
from ebbtide.lua import interpreter

_LANGUAGES: dict[str, Callable[[str, Any], dict[str, Any]]] = {"lua": interpreter.run, "jq": jq_paths.run}


def main(seconds: float) -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    # The timer counts CPU time, so a busy machine costs nothing.
    start_clock = partial(signal.setitimer, signal.ITIMER_PROF, seconds)
    _say({})
    for line in sys.stdin.buffer:
        language, source, obj = msgspec.json.decode(line)
        if language == "template":
            from ebbtide.argo.sets.templates import jobs  # Only a worker that renders pays for this.

            jobs.prepare(source)
            start_clock()
            reply = jobs.run(source, obj, start_clock)
        else:
            start_clock()
            reply = _LANGUAGES[language](source, obj)
        signal.setitimer(signal.ITIMER_PROF, 0)
        _say(reply)


def _say(reply: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(float(sys.argv[1]))
