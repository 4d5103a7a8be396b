"""Running an exec credential plugin. What it prints on standard output is never shown."""

import asyncio
import base64
import math
import os
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from ebbtide.kube.credentials import Credentials, ExecPlugin
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, text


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
        self.ended = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output += data

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


async def run_plugin(plugin: ExecPlugin, credentials: Credentials, timeout: float) -> Grant:
    who = f"the credential plugin `{plugin.command}` of {credentials.source}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ClusterError(f"{who} needs a terminal on standard input, as its interactiveMode is Always")
    spec: Obj = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(plugin, credentials)
    info = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    try:
        # Standard error stays the user's: it carries prompts, login links and the reason for a failure.
        process, run = await asyncio.get_running_loop().subprocess_exec(
            _Run,
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": info.decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None,
        )
    except FileNotFoundError:
        raise ClusterError(f"{who} was not found; {plugin.install_hint or 'install it on PATH'}") from None
    except (OSError, ValueError) as error:
        raise ClusterError(f"{who} cannot be started: {getattr(error, 'strerror', error)}") from None
    try:
        async with asyncio.timeout(timeout):
            await run.ended.wait()
    except TimeoutError:
        raise ClusterError(f"{who} did not finish in {timeout:g} s; run it by hand to see why") from None
    finally:
        process.close()
        await run.ended.wait()
    if code := process.get_returncode():
        raise ClusterError(f"{who} failed with exit code {code}; you may need to log in again")
    return _read_grant(bytes(run.output), plugin, who)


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
