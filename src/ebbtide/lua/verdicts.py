"""An object's health by the fetched check of its kind, or else by the built-in one."""

from typing import Any

from ebbtide.health import Health, State, assess
from ebbtide.health.status import one_line
from ebbtide.lua.library import fetched_check, is_fetched
from ebbtide.model.objects import Obj, kind_of, terminating

_MOST_STEPS = 100_000_000  # About a second.


def health_of(obj: Obj) -> Health | None:
    """The script runs in this process, since whoever runs Ebbtide chose it. The controller uses workers."""
    script = "" if terminating(obj) else fetched_check(kind_of(obj))
    if not script:
        return unscripted(obj)
    from ebbtide.lua import interpreter  # Only an app with a custom resource pays for importing Lua.

    try:
        health = verdict(interpreter.run(script, obj, _MOST_STEPS))
    except MemoryError:
        return Health(State.UNKNOWN, "the health check ran out of memory")
    return health and Health(health.state, one_line(health.message))


def unscripted(obj: Obj) -> Health | None:
    """With the fetched checks at hand, a kind that they leave out is not guessed at."""
    health = assess(obj)
    return None if health and health.guess and is_fetched() else health


def verdict(reply: dict[str, Any]) -> Health | None:
    """What a reply of the interpreter means."""
    if "error" in reply:
        return Health(State.UNKNOWN, f"the health check failed: {reply['error']}".removesuffix(": "))
    if not reply:
        return None
    if reply["status"] not in list(State):
        return Health(State.UNKNOWN, f"the health check must give a status among {', '.join(State)}")
    return Health(State(reply["status"]), reply["message"])
