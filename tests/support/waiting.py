"""Waiting for the cluster, and naming things in a cluster that tests share."""

import secrets
import time

# For a command that must time out, but only once it has got somewhere: try each until it has.
TIME_OUTS = (1, 4, 16, 48)


def wait_until(predicate, what="", timeout=60):
    """Poll until the predicate gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what or predicate}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return result


def unique(prefix="test"):
    return f"{prefix}-{secrets.token_hex(3)}"
