"""The `config` of a cluster Secret, as credentials. No message quotes it."""

import base64
import shutil
from dataclasses import replace
from typing import Any

import msgspec

from ebbtide.argo.shapes import misfits
from ebbtide.kube import Credentials, ExecPlugin
from ebbtide.kube.entries import EXEC_VERSIONS
from ebbtide.kube.route import proxy_address, server_address
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, dig, table, text, texts

_SHAPE = {
    **dict.fromkeys(("bearerToken", "username", "password", "proxyUrl"), str),
    "disableCompression": bool,
    "tlsClientConfig": {
        "insecure": bool,
        **dict.fromkeys(("serverName", "caData", "certData", "keyData"), str),
    },
    "awsAuthConfig": dict.fromkeys(("clusterName", "roleARN", "profile"), str),
    "execProviderConfig": {
        **dict.fromkeys(("command", "apiVersion", "installHint"), str),
        "args": [str],
        "env": dict,
        "provideClusterInfo": bool,
        "config": object,
    },
}


def gives_identity(config: str) -> bool:
    fields = _decoded(config, _SHAPE)
    keys = ("bearerToken", "username", "tlsClientConfig.certData", "awsAuthConfig", "execProviderConfig")
    return any(dig(fields, key) for key in keys)


def credentials_from(server: str, config: str, source: str) -> Credentials:
    try:
        return _credentials(server, _decoded(config, _SHAPE), source)
    except ValueError as error:
        raise ClusterError(f"{source}: {error}") from None


def _decoded(config: str, shape: Obj) -> Any:
    """None if the config is not JSON."""
    try:
        return _respelt(msgspec.json.decode(config.strip() or "{}"), shape)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def _respelt(value: Any, shape: Any) -> Any:
    """Go reads field names in any letter case, so `roleArn` is common."""
    if not (isinstance(value, dict) and isinstance(shape, dict)):
        return value
    names = {name.lower(): name for name in shape}
    renamed = {names.get(key.lower(), key): item for key, item in value.items()}
    return {key: _respelt(item, shape.get(key)) for key, item in renamed.items()}


def _credentials(server: str, config: Any, source: str) -> Credentials:
    if config is None:
        raise ValueError("config is not JSON")
    faults = misfits(config, _SHAPE, "config")
    if faults.wrong:
        raise ValueError("; ".join(faults.wrong))
    proxy = text(config, "proxyUrl").strip()
    for name, address, parse in (
        ("server", server, server_address),
        ("config.proxyUrl", proxy, proxy_address),
    ):
        try:
            if address:
                parse(address)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    ca, certificate, key = (_pem(config, name) for name in ("caData", "certData", "keyData"))
    insecure = dig(config, "tlsClientConfig.insecure") is True
    if ca and insecure:
        raise ValueError("config.tlsClientConfig has both insecure and caData; remove one")
    if bool(certificate) != bool(key):
        raise ValueError("config.tlsClientConfig needs both certData and keyData, or neither")
    server, plugin = server_address(server), _plugin(config)
    route = Credentials(
        server,
        ca=ca,
        insecure=insecure,
        tls_server_name=text(config, "tlsClientConfig.serverName").strip(),
        proxy_url=proxy,
        compression=not config.get("disableCompression"),
        source=source,
        notes=tuple(f"{source}: {each}" for each in faults.unknown),
    )
    if server.startswith("http://"):
        return replace(route, notes=(*route.notes, f"{source}: credentials are not sent over plain http"))
    if plugin:  # As in Argo CD, it beats a token and a password.
        return replace(route, plugin=plugin, certificate=certificate, key=key)
    token, username = text(config, "bearerToken").strip(), text(config, "username")
    if token and username:
        raise ValueError("config has both a bearerToken and a username; remove one")
    password = text(config, "password")
    return replace(route, certificate=certificate, key=key, token=token, username=username, password=password)


def _pem(config: Obj, name: str) -> bytes:
    try:
        return base64.b64decode("".join(text(config, f"tlsClientConfig.{name}").split()), validate=True)
    except ValueError:
        raise ValueError(f"config.tlsClientConfig.{name} must be PEM in base64") from None


def _plugin(config: Obj) -> ExecPlugin | None:
    if aws := table(config, "awsAuthConfig"):
        return _aws(aws)
    if not (provider := table(config, "execProviderConfig")):
        return None
    if not text(provider, "command").strip():
        raise ValueError("config.execProviderConfig needs a command")
    if text(provider, "apiVersion") not in EXEC_VERSIONS:
        raise ValueError(f"config.execProviderConfig.apiVersion must be {' or '.join(EXEC_VERSIONS)}")
    if not all(isinstance(value, str) for value in table(provider, "env").values()):
        raise ValueError("the values of config.execProviderConfig.env must be text")
    return ExecPlugin(
        text(provider, "command").strip(),
        tuple(texts(provider, "args")),
        table(provider, "env"),
        api_version=text(provider, "apiVersion"),
        interactive_mode="Never",
        install_hint=text(provider, "installHint"),
        provide_cluster_info=provider.get("provideClusterInfo") is True,
        cluster_config=provider.get("config"),
    )


def _aws(aws: Obj) -> ExecPlugin:
    if not text(aws, "clusterName").strip():
        raise ValueError("config.awsAuthConfig needs a clusterName")
    flags = {"clusterName": "--cluster-name", "roleARN": "--role-arn", "profile": "--profile"}
    # Joined by "=", a value cannot be read as another option.
    given = [f"{flag}={value}" for name, flag in flags.items() if (value := text(aws, name).strip())]
    # The image has Argo CD's program. Whoever has added the AWS CLI has set it up, so that comes first.
    command, *words = (
        ("aws", "eks", "get-token", "--output=json") if shutil.which("aws") else ("argocd-k8s-auth", "aws")
    )
    return ExecPlugin(
        command,
        (*words, *given),
        api_version="client.authentication.k8s.io/v1beta1",
        interactive_mode="Never",
        install_hint="awsAuthConfig needs the AWS CLI on PATH, or `ebbtide fetch argocd-k8s-auth`",
    )
