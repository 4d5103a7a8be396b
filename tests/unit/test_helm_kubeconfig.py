"""The kubeconfig that Helm is given says what the user's own did."""

import subprocess
from dataclasses import replace

import pytest

from ebbtide.api.kubeconfig import kubeconfig_of
from ebbtide.kube import Credentials, ExecPlugin, Impersonation, load_credentials

PLUGIN = ExecPlugin("login", ("-v",), {"A": "b"}, interactive_mode="Never", cluster_config={"audience": "a"})


@pytest.mark.parametrize(
    "fields",
    [
        {"ca": b"authority", "certificate": b"certificate", "key": b"key", "tls_server_name": "api"},
        {"insecure": True, "token": "token", "proxy_url": "http://127.0.0.1:1"},
        {"username": "ann", "password": "secret"},
        {"plugin": PLUGIN, "impersonate": Impersonation("bob", "1", ("staff",), {"scope": ("all",)})},
    ],
)
def test_credentials_come_back_as_they_were(fields, tmp_path, tools):
    credentials = Credentials("https://127.0.0.1:1", **fields)
    (path := tmp_path / "config").write_bytes(kubeconfig_of(credentials))
    assert replace(load_credentials(path), source=credentials.source) == credentials
    subprocess.run(["kubectl", "config", "view", "--minify", f"--kubeconfig={path}"], check=True)
