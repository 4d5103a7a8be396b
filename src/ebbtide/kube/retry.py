"""How long to wait, and what is worth trying again."""

import random
import time
from dataclasses import dataclass

from ebbtide.model.errors import ApiError

MAX_THROTTLED = 10  # As in client-go.
MAX_RETRY_AFTER = 60

# A 500 is most often a bad manifest or a webhook's failure. These are the ones about the server's storage.
_STORAGE_TROUBLE = (
    "etcdserver: request timed out",
    "etcdserver: leader changed",
    "etcdserver: no leader",
    "etcdserver: too many requests",
    "rpc error: code = Unavailable",
    "resource quota evaluation timed out",
)


@dataclass(frozen=True, slots=True)
class Timing:
    """All in seconds."""

    connect: float = 10
    first_answer: float = 15  # For a read from a cluster that has not answered yet.
    answer: float = 75  # The API server itself gives up at 60.
    outage: float = 30  # How long lost connections are retried: enough for an API server to restart.
    hiccup: float = 5  # How long passing errors from the server are retried.
    first_pause: float = 0.1
    longest_pause: float = 3
    watch: int = 30  # The server is asked to end each watch after this long, or up to half as long again.
    watch_grace: float = 5  # A watch that is silent for this much longer than that is dead.
    token_file: float = 60
    plugin: float = 300  # A plugin may be waiting for someone to log in.


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to pause after that many earlier failures in a row."""
    return float(min(first * 2 ** min(failures, 30), longest))


class Backoff:
    """Growing pauses over one run of failures."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._since: float | None = None

    def lasted(self, seconds: float) -> bool:
        return self._since is not None and time.monotonic() - self._since >= seconds

    def next_pause(self) -> float:
        if self._since is None:
            self._since = time.monotonic()
        pause = backoff(self._failures, self._timing.first_pause, self._timing.longest_pause)
        self._failures += 1
        return pause * random.uniform(0.75, 1.25)


def asked_pause(code: int, retry_after: str) -> int | None:
    """The pause that the server asked for, if this is a reply that client-go would obey."""
    if (code == 429 or code >= 500) and retry_after.isdecimal():
        return min(int(retry_after), MAX_RETRY_AFTER)
    return None


def is_passing(error: ApiError) -> bool:
    if "failed calling webhook" in error.message or "admission webhook" in error.message:
        return False
    if error.code == 500:
        # Only at the start: further on, a message may quote the manifest.
        cause = error.message.removeprefix("Internal error occurred: ")
        return error.reason == "ServerTimeout" or cause.startswith(_STORAGE_TROUBLE)
    return error.code in (502, 503, 504)
