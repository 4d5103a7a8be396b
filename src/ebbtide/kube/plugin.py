"""Running an exec credential plugin. What it prints on standard output is never shown."""

import asyncio
import base64
import math
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

import msgspec

from ebbtide.kube.credentials import Credentials, ExecPlugin
from ebbtide.kube.failures import Unreachable
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, text
from ebbtide.model.refs import printable

_LONGEST_MESSAGE = 500  # Characters, from the end of what it said.
_KEPT_BYTES = 2**16
_LAST_WORDS = 0.2  # Seconds to wait for standard error to end, which a browser that it started may hold open.
_CONFIDENTIAL = re.compile(r"secret|token|passw|key|credential", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Grant:
    """Proof of identity, good until `expires` on the wall clock."""

    token: str = field(default="", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    expires: float = math.inf


class _Run(asyncio.SubprocessProtocol):
    """Unlike `asyncio.subprocess.Process`, a transport can be closed while a grandchild holds its pipe."""

    def __init__(self) -> None:
        self.output = bytearray()
        self.said = b""
        self.exited, self.printed, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.output += data
            return
        self.said = (self.said + data)[-_KEPT_BYTES:]
        with suppress(OSError):  # The plugin's stderr carries prompts and login links, so it is passed on.
            print(data.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.printed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


async def run_plugin(plugin: ExecPlugin, credentials: Credentials, timeout: float) -> Grant:
    """A plugin that ran and failed gives `Unreachable`, since its identity provider may be back later."""
    who = f"the credential plugin `{plugin.command}` of {credentials.source}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ClusterError(f"{who} needs a terminal on standard input, as its interactiveMode is Always")
    spec: Obj = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(plugin, credentials)
    info = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    try:
        process, run = await asyncio.get_running_loop().subprocess_exec(
            _Run,
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": info.decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if interactive and os.isatty(2) else asyncio.subprocess.PIPE,
        )
    except FileNotFoundError:
        raise ClusterError(f"{who} was not found; {plugin.install_hint or 'install it on PATH'}") from None
    except (OSError, ValueError) as error:
        raise ClusterError(f"{who} cannot be started: {getattr(error, 'strerror', error)}") from None
    try:
        async with asyncio.timeout(timeout):
            await run.exited.wait()
            await run.printed.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(run.ended.wait(), _LAST_WORDS)
    except TimeoutError:
        why = _message(run.said, plugin) or "run it by hand to see why"
        raise Unreachable(f"{who} did not finish in {timeout:g} s: {why}", sent=False) from None
    finally:
        process.close()
        await run.ended.wait()
    said = _message(run.said, plugin)
    if code := process.get_returncode():
        why = said or "you may need to log in again"
        raise Unreachable(f"{who} failed with exit code {code}: {why}", sent=False)
    try:
        return _read_grant(bytes(run.output), plugin, who)
    except ClusterError as error:
        raise Unreachable(f"{error}; it said: {said}" if said else str(error), sent=False) from None


def _message(said: bytes, plugin: ExecPlugin) -> str:
    """On one line, and without the secrets that it was given, as this goes into conditions and events."""
    message = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", said.decode(errors="replace"))
    given = [
        *os.environ.items(),
        *plugin.env.items(),
        *(argument.partition("=")[::2] for argument in plugin.args),
        *(
            (flag, value)
            for flag, value in pairwise(plugin.args)
            if flag[:1] == "-" != value[:1] and "=" not in flag
        ),
    ]
    hidden = {value for name, value in given if len(value) > 3 and _CONFIDENTIAL.search(name)}
    for value in sorted(hidden, key=len, reverse=True):
        message = message.replace(value, "***")
    message = printable(message)
    return message if len(message) <= _LONGEST_MESSAGE else f"...{message[-_LONGEST_MESSAGE:]}"


def _cluster_info(plugin: ExecPlugin, credentials: Credentials) -> Obj:
    info = {
        "server": credentials.server,
        "tls-server-name": credentials.tls_server_name,
        "insecure-skip-tls-verify": credentials.insecure,
        "certificate-authority-data": base64.b64encode(credentials.ca).decode(),
        "proxy-url": credentials.proxy_url,
        "disable-compression": not credentials.compression,
    }
    return {key: value for key, value in info.items() if value} | {"config": plugin.cluster_config}


def _read_grant(output: bytes, plugin: ExecPlugin, who: str) -> Grant:
    try:
        reply = msgspec.json.decode(output)
    except (ValueError, RecursionError):
        reply = None
    if text(reply, "kind") != "ExecCredential":
        raise ClusterError(f"{who} did not print an ExecCredential in JSON; run it by hand to see why")
    if text(reply, "apiVersion") != plugin.api_version:
        raise ClusterError(
            f"{who} answered in {text(reply, 'apiVersion') or 'no version'}, not {plugin.api_version}; "
            "update the plugin or the `apiVersion` of `exec`"
        )
    token, expiry = text(reply, "status.token"), text(reply, "status.expirationTimestamp")
    certificate, key = text(reply, "status.clientCertificateData"), text(reply, "status.clientKeyData")
    if bool(certificate) != bool(key) or not (token or certificate):
        raise ClusterError(f"{who} must give a token, or a client certificate with its key")
    try:
        expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    except ValueError:
        raise ClusterError(f"{who} gave an expirationTimestamp that is not an RFC 3339 time") from None
    return Grant(token, certificate.encode(), key.encode(), expires)
