"""The flags that name Argo CD's Redis. They are spelt as its application controller's are."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from ebbtide.cli.flags import Word, combined

if TYPE_CHECKING:
    from ebbtide.controller.argocd_cache.address import Endpoint, RedisAddress

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS: dict[str, dict[str, Any]] = {
    "--redis": {"metavar": "HOST:PORT", "help": "Argo CD's Redis, from which its UI and CLI read."},
    "--sentinel": {"metavar": "HOST:PORT", "multiple": True, "help": "A Sentinel, in place of --redis."},
    "--sentinelmaster": {"metavar": "NAME", "help": "The Sentinels' master group. [default: master]"},
    "--redisdb": {
        "type": click.IntRange(0),
        "metavar": "NUMBER",
        "envvar": "REDISDB",
        "help": "The database.",
    },
    "--redis-compress": {
        "type": Word(["gzip", "none"]),
        "envvar": "REDIS_COMPRESSION",
        "help": "As argocd-server expects.",
    },
    "--app-state-cache-expiration": {
        "metavar": "DURATION",
        "envvar": "ARGOCD_APP_STATE_CACHE_EXPIRATION",
        "help": "How long Redis keeps an app's keys.",
    },
    "--redis-use-tls": {"is_flag": True, "help": "Talk to Redis with TLS."},
    "--redis-ca-certificate": {"type": _FILE, "help": "A further authority to trust."},
    "--redis-client-certificate": {"type": _FILE, "help": "A certificate to show to Redis."},
    "--redis-client-key": {"type": _FILE, "help": "That certificate's key."},
    "--redis-insecure-skip-tls-verify": {"is_flag": True, "help": "Accept any certificate from Redis."},
}


def redis_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command one argument, `redis`: a RedisAddress, or None."""

    @functools.wraps(command)
    def wrapped(**others: Any) -> Any:
        given = {name: others.pop(name) for name in map(_argument, _OPTIONS)}
        return command(redis=_address(given), **others)

    return combined(*(click.option(flag, **how) for flag, how in _OPTIONS.items()))(wrapped)


def _argument(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def _address(given: dict[str, Any]) -> "RedisAddress | None":
    if given["redis"] is None and not given["sentinel"]:
        source = click.get_current_context().get_parameter_source
        for flag in _OPTIONS:
            if source(_argument(flag)) is click.core.ParameterSource.COMMANDLINE:
                raise click.UsageError(f"{flag} needs --redis or --sentinel")
        return None
    from ebbtide.argo.values import duration
    from ebbtide.controller.argocd_cache.address import RedisAddress, Tls

    files = (given[f"redis_{name}"] for name in ("ca_certificate", "client_certificate", "client_key"))
    tls = Tls(not given["redis_insecure_skip_tls_verify"], *files)
    if tls != Tls() and not given["redis_use_tls"]:
        raise click.UsageError("the flags for Redis's certificates need --redis-use-tls")
    if tls.client_key and not tls.client_certificate:
        raise click.UsageError("--redis-client-key needs --redis-client-certificate")
    if (expiration := duration(given["app_state_cache_expiration"] or "0")) is None:
        raise click.UsageError("--app-state-cache-expiration must be a duration such as 1h")
    return RedisAddress(
        None if given["redis"] is None else _endpoint("--redis", given["redis"], 6379),
        tuple(_endpoint("--sentinel", each, 26379) for each in given["sentinel"]),
        (given["sentinelmaster"] or "master").strip(),
        tls if given["redis_use_tls"] else None,
        given["redisdb"],
        given["redis_compress"],
        expiration or None,
    )


def _endpoint(flag: str, written: str, usual_port: int) -> "Endpoint":
    from ebbtide.controller.argocd_cache.address import Endpoint

    try:
        parts = urlsplit(f"//{(written := written.strip())}")
        if parts.hostname and parts.netloc == written and "@" not in written and parts.port != 0:
            return Endpoint(parts.hostname.encode("idna").decode(), parts.port or usual_port)
    except ValueError:
        pass
    # What was written is not repeated, since a URL may hold a password.
    raise click.UsageError(f"{flag} takes HOST:PORT, such as argocd-redis:{usual_port}, and not a URL")
