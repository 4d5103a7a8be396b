"""What the fields of a kubeconfig's cluster and user entries mean."""

import os
from dataclasses import replace

from ebbtide.kube.credentials import Credentials, ExecPlugin, Impersonation
from ebbtide.kube.route import proxy_address, server_address
from ebbtide.kube.sections import Section

_CLUSTER_FIELDS = {
    *("server", "proxy-url", "disable-compression", "extensions"),
    *("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name"),
}
_USER_FIELDS = {
    *("client-certificate", "client-certificate-data", "client-key", "client-key-data"),
    *("token", "tokenFile", "username", "password", "exec", "auth-provider"),
    *("as", "as-uid", "as-groups", "as-user-extra", "extensions"),
}
_EXEC_FIELDS = {
    "apiVersion",
    "command",
    "args",
    "env",
    "installHint",
    "provideClusterInfo",
    "interactiveMode",
}
EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_EXEC_MODES = {"never": "Never", "ifavailable": "IfAvailable", "always": "Always"}
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


def with_cluster(credentials: Credentials, cluster: Section) -> Credentials:
    notes = cluster.unknown(_CLUSTER_FIELDS)
    if not cluster.text("server"):
        raise cluster.error("server", "the cluster has no `server`")
    try:
        server = server_address(cluster.text("server"))
    except ValueError as error:
        raise cluster.error("server", f"`server` {error}") from None
    if proxy := cluster.text("proxy-url"):
        try:
            proxy_address(proxy)
        except ValueError as error:
            raise cluster.error("proxy-url", f"`proxy-url` {error}") from None
    ca, insecure = cluster.content("certificate-authority"), cluster.flag("insecure-skip-tls-verify")
    if ca and insecure:
        raise cluster.error(
            "insecure-skip-tls-verify",
            "`insecure-skip-tls-verify` contradicts the cluster's certificate authority; remove one",
        )
    return replace(
        credentials,
        server=server,
        ca=ca,
        insecure=insecure,
        tls_server_name=cluster.text("tls-server-name"),
        proxy_url=proxy,
        compression=not cluster.flag("disable-compression"),
        notes=(*credentials.notes, *notes),
    )


def with_user(credentials: Credentials, user: Section, cluster: Section) -> Credentials:
    notes = [*credentials.notes, *user.unknown(_USER_FIELDS), *user.section("exec").unknown(_EXEC_FIELDS)]
    credentials = replace(credentials, impersonate=_impersonation(user), notes=tuple(notes))
    if credentials.server.startswith("http://"):
        # As with kubectl, which is what lets any context be pointed at `kubectl proxy`.
        if any(not key.startswith(("as", "extensions")) for key in user.names()):
            notes.append(f"{user.origin()}: credentials are not sent to a server that uses plain http")
        return replace(credentials, notes=tuple(notes))

    if "auth-provider" in user:
        raise user.error(
            "auth-provider",
            "`auth-provider` is not supported; use an `exec` plugin, such as kubelogin for OIDC",
        )
    certificate, key = user.content("client-certificate"), user.content("client-key")
    if certificate and not key:
        raise user.error(
            "client-certificate", "the client certificate needs `client-key` or `client-key-data`"
        )
    if user.text("username") and (user.text("token") or user.text("tokenFile")):
        raise user.error("username", "the user has both a token and a username; remove one")
    return replace(
        credentials,
        certificate=certificate,
        key=key,
        token=user.text("token"),
        token_file=user.path("tokenFile"),
        username=user.text("username"),
        password=user.verbatim("password"),
        plugin=_plugin(user.section("exec"), cluster) if "exec" in user else None,
    )


def _impersonation(user: Section) -> Impersonation | None:
    extra = user.section("as-user-extra")
    wanted = Impersonation(
        user.text("as"),
        user.text("as-uid"),
        tuple(user.texts("as-groups")),
        {key: tuple(extra.texts(key)) for key in extra.names()},
    )
    if not wanted.user and (wanted.uid or wanted.groups or wanted.extra):
        raise user.error("as", "`as-uid`, `as-groups` and `as-user-extra` need a user name in `as`")
    return wanted if wanted.user else None


def _plugin(plugin: Section, cluster: Section) -> ExecPlugin:
    command = plugin.text("command")
    if not command:
        raise plugin.error("command", "`exec` needs a `command`")
    if plugin.text("apiVersion") not in EXEC_VERSIONS:
        raise plugin.error("apiVersion", f"the `apiVersion` of `exec` must be {' or '.join(EXEC_VERSIONS)}")
    mode = _EXEC_MODES.get(plugin.text("interactiveMode").lower() or "ifavailable")
    if mode is None:
        raise plugin.error("interactiveMode", "`interactiveMode` must be Never, IfAvailable or Always")
    env = {}
    for variable in plugin.sections("env"):
        variable.unknown({"name", "value"})
        if not variable.text("name"):
            raise variable.error("name", "each item of `env` needs a `name`")
        env[variable.text("name")] = variable.verbatim("value")
    configs = [item for item in cluster.sections("extensions") if item.text("name") == _EXEC_EXTENSION]
    return ExecPlugin(
        command=plugin.path("command") if os.sep in command else command,  # A bare name is found on PATH.
        args=tuple(plugin.texts("args")),
        env=env,
        api_version=plugin.text("apiVersion"),
        interactive_mode=mode,
        install_hint=plugin.text("installHint"),
        provide_cluster_info=plugin.flag("provideClusterInfo"),
        cluster_config=configs[0].value("extension") if configs else None,
    )
