"""What a command's process can spare itself. A program that imports Ebbtide gets none of this."""

import atexit
import gc
import os
from importlib import import_module

_TRUSTED = "SSL_CERT_FILE"


def collect_rarely() -> None:
    """Manifests and snapshots are many small objects and little garbage, to be searched again and again."""
    gc.set_threshold(100_000)


def collect_less_often() -> None:
    """For a process that lasts. Call it once its imports are done, so that no collection searches them."""
    gc.freeze()
    gc.set_threshold(10_000)


def shrink_tls_buffers() -> None:
    """asyncio fills 256 KiB for each connection, and takes as much again for each read."""
    from asyncio.sslproto import SSLProtocol

    SSLProtocol.max_size = 32 * 1024


def skip_last_collection() -> None:
    atexit.register(gc.freeze)


def import_http_without_authorities() -> None:
    """aiohttp loads the system's authorities twice on import, for default contexts that no cluster uses.

    That takes a fifth of a second. Afterwards those contexts trust less, so it is not for a command that
    may download a source.
    """
    chosen, os.environ[_TRUSTED] = os.environ.get(_TRUSTED), os.devnull
    try:
        import_module("aiohttp")
    finally:
        if chosen is None:
            del os.environ[_TRUSTED]
        else:
            os.environ[_TRUSTED] = chosen
