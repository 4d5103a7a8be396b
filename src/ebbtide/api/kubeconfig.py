"""A kubeconfig with which Helm reaches the very cluster that Ebbtide does, as the same user."""

import base64
import json

from ebbtide.kube import Credentials, ExecPlugin
from ebbtide.model.objects import Obj

_NAME = "ebbtide"


def kubeconfig_of(credentials: Credentials) -> bytes:
    """The user's own file would not do: its current context may have moved to another cluster by now."""
    plugin, other = credentials.plugin, credentials.impersonate
    cluster: Obj = {
        "server": credentials.server,
        "certificate-authority-data": base64.b64encode(credentials.ca).decode(),
        "insecure-skip-tls-verify": credentials.insecure,
        "tls-server-name": credentials.tls_server_name,
        "proxy-url": credentials.proxy_url,
    }
    if plugin and plugin.cluster_config is not None:
        extension = {"name": "client.authentication.k8s.io/exec", "extension": plugin.cluster_config}
        cluster["extensions"] = [extension]
    user: Obj = {
        "client-certificate-data": base64.b64encode(credentials.certificate).decode(),
        "client-key-data": base64.b64encode(credentials.key if credentials.certificate else b"").decode(),
        "token": credentials.token,
        "tokenFile": credentials.token_file,
        "username": credentials.username,
        "password": credentials.password,
        "exec": plugin and _exec(plugin),
    }
    if other:
        user |= {"as": other.user, "as-uid": other.uid, "as-groups": other.groups}
        user["as-user-extra"] = dict(other.extra)
    entries = {"cluster": cluster, "user": user, "context": {"cluster": _NAME, "user": _NAME}}
    config: Obj = {"apiVersion": "v1", "kind": "Config", "current-context": _NAME}
    for noun, entry in entries.items():
        config[f"{noun}s"] = [{"name": _NAME, noun: {key: value for key, value in entry.items() if value}}]
    return json.dumps(config).encode()


def _exec(plugin: ExecPlugin) -> Obj:
    return {
        "apiVersion": plugin.api_version,
        "command": plugin.command,
        "args": plugin.args,
        "env": [{"name": name, "value": value} for name, value in plugin.env.items()],
        "interactiveMode": "Never",  # Helm is given no standard input.
        "provideClusterInfo": plugin.provide_cluster_info,
    }
