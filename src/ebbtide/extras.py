"""The libraries that a plain install leaves out, and the extra that brings each."""

from collections.abc import Iterator
from contextlib import contextmanager

from ebbtide.model.errors import EbbtideError

# By top-level module: what needs it, and the extra.
_OPTIONAL = {
    "pygraphviz": ("the web page", "ui"),
    "rattler": ("fetching programs", "sandbox"),
    "redis": ("--redis", "controller"),
    "grpc": ("--repo-server", "controller"),
    "google": ("--repo-server", "controller"),
    "_gojsonnet": ("Jsonnet", "controller"),
}


def advice(module: str) -> str:
    purpose, extra = _OPTIONAL[module]
    return (
        f"{purpose} needs the extra {extra}; install Ebbtide again with it, as by: pip install '.[{extra}]'"
    )


@contextmanager
def explained() -> Iterator[None]:
    """Turns the failed import of such a library into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (module := (error.name or "").partition(".")[0]) not in _OPTIONAL:
            raise
        raise EbbtideError(advice(module)) from None
