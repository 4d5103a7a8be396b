"""Reading kubeconfigs, the Pod's credentials and proxy settings. Nothing here connects."""

import json
import os
from base64 import b64encode

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from yarl import URL

from ebbtide.kube import Credentials, ExecPlugin, Impersonation, kubeconfig, load_credentials
from ebbtide.kube.route import proxy_for
from ebbtide.model.errors import ClusterError

SECRET = "hunter2"
CONFIG = f"""\
current-context: dev
contexts:
- name: dev
  context: {{cluster: dev, user: dev, namespace: shop}}
clusters:
- name: dev
  cluster:
    server: https://127.0.0.1:6443
users:
- name: dev
  user:
    token: {SECRET}
"""
EXEC = "exec: {apiVersion: client.authentication.k8s.io/v1, "


def cluster_with(*lines):
    return CONFIG.replace("users:", "".join(f"    {line}\n" for line in lines) + "users:")


def user_with(*lines):
    return CONFIG.replace(f"    token: {SECRET}\n", "".join(f"    {line}\n" for line in lines))


@pytest.fixture
def write(tmp_path):
    def write(content, name="config"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        CONFIG,
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n"),
        f"---\n---\n{CONFIG}---\n",
        json.dumps(yaml.safe_load(CONFIG), indent="\t"),
        CONFIG.replace("https://127.0.0.1:6443", "' 127.0.0.1:6443/ '"),
        user_with("token: |", f"  {SECRET}"),
        user_with(f"<<: {{token: {SECRET}}}", "exec: null"),
        CONFIG.replace("dev", "123"),
        CONFIG + "- name: unused\n  user: {auth-provider: {name: gcp}, client-key: missing}\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(write, content):
    found = load_credentials(write(content))
    assert (found.server, found.token, found.namespace) == ("https://127.0.0.1:6443", SECRET, "shop")
    assert not found.notes
    assert SECRET not in repr(found)


def test_the_first_file_to_give_a_name_gives_the_whole_entry(write, tmp_path, monkeypatch):
    first = write("users:\n- name: dev\n  user: {username: ann}\n", "first")
    last = write(CONFIG.replace("dev", "prod").replace("6443", "7443"), "last")
    paths = [tmp_path / "missing", write("", "empty"), "", first, write(CONFIG), last, first]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    found = load_credentials()
    assert (found.server, found.username, found.token) == ("https://127.0.0.1:6443", "ann", "")
    assert load_credentials(context="prod").server == "https://127.0.0.1:7443"
    assert load_credentials(last).server == "https://127.0.0.1:7443"


def test_the_home_folder_is_read_only_without_the_variable(write, tmp_path, monkeypatch):
    write(CONFIG, ".kube/config")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(ClusterError, match=r"no Kubernetes context was found in .*no-kubeconfig"):
        load_credentials()
    monkeypatch.setenv("KUBECONFIG", "")
    assert load_credentials().token == SECRET


def test_paths_start_at_the_file_that_gives_them(write, tmp_path, monkeypatch):
    write("authority", "a/ca.pem")
    write("key", "b/key.pem")
    write(cluster_with("certificate-authority: ca.pem").partition("users:")[0], "a/config")
    user = user_with("client-key: key.pem", "tokenFile: token", EXEC + "command: bin/login}")
    write("users:" + user.partition("users:")[2], "b/config")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", f"a/config{os.pathsep}b/config")
    found = load_credentials()
    assert (found.ca, found.key) == (b"authority", b"key")
    assert (found.token_file, found.plugin.command) == (f"{tmp_path}/b/token", f"{tmp_path}/b/bin/login")


def test_every_field_is_carried_over(write):
    content = cluster_with(
        f"certificate-authority-data: {b64encode(b'authority').decode()}",
        "tls-server-name: api.example",
        "proxy-url: http://127.0.0.1:3128",
        "disable-compression: yes",
        "extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: [a, 1]}}]",
    )
    content += f"""\
    as: ann
    as-uid: 7
    as-groups: [ops, dev]
    as-user-extra: {{scopes: [read]}}
    {EXEC}command: login, args: [-p, 0644], env: [{{name: A, value: " b"}}],
      interactiveMode: Never, installHint: brew it, provideClusterInfo: true}}
"""
    found = load_credentials(write(content))
    assert (found.ca, found.tls_server_name) == (b"authority", "api.example")
    assert (found.proxy_url, found.compression) == ("http://127.0.0.1:3128", False)
    assert found.impersonate == Impersonation("ann", "7", ("ops", "dev"), {"scopes": ("read",)})
    assert found.plugin == ExecPlugin(
        "login",
        ("-p", "0644"),
        {"A": " b"},
        interactive_mode="Never",
        install_hint="brew it",
        provide_cluster_info=True,
        cluster_config={"audience": ["a", 1]},
    )


def test_credentials_are_kept_from_a_plain_http_server(write):
    found = load_credentials(write(CONFIG.replace("https", "http") + "    as: ann\n"))
    assert (found.token, found.impersonate.user) == ("", "ann")
    assert "plain http" in found.notes[0]


def test_an_unknown_field_is_reported_by_its_line(write):
    path = write(CONFIG + "    colour: blue\n")
    assert load_credentials(path).notes == (f"{path}:13: this is not a kubeconfig field, and has no effect",)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (user_with(f"token: {SECRET}: ["), ":12: not valid YAML"),
        (user_with(f"token: *{SECRET}"), ":12: not valid YAML"),
        (user_with(f"token: [{SECRET}]"), ":12: expected text in `token`"),
        (user_with(f"token:{SECRET}"), ":11: `user` must be a mapping"),
        (user_with(f"client-key-data: {SECRET}!"), ":12: `client-key-data` is not valid base64"),
        (user_with(f"client-key: {SECRET}"), ":12: cannot read the file that `client-key` names"),
        (user_with("client-key: a", "client-key-data: YQ=="), ":12: both `client-key` and"),
        (user_with("client-certificate-data: YQ=="), ":12: the client certificate needs `client-key`"),
        (user_with("auth-provider: {name: oidc}"), ":12: `auth-provider` is not supported"),
        (user_with("As: viewer"), ":12: `As` must be spelled `as`"),
        (user_with("token-file: a"), ":12: `token-file` must be spelled `tokenFile`"),
        (user_with("as-groups: [ops]"), "need a user name in `as`"),
        (user_with("token: a", "username: b"), ":13: the user has both a token and a username"),
        (user_with(EXEC + "args: []}"), ":12: `exec` needs a `command`"),
        (user_with(EXEC.replace("v1", "v1alpha1") + "command: a}"), ":12: the `apiVersion` of `exec`"),
        (user_with(EXEC + "command: a, interactiveMode: b}"), ":12: `interactiveMode` must be"),
        (cluster_with(f"proxy-url: socks5://a:{SECRET}@127.0.0.1"), ":9: `proxy-url` uses socks5"),
        (cluster_with("insecure-skip-tls-verify: maybe"), ":9: `insecure-skip-tls-verify` must be true"),
        (cluster_with("insecure-skip-tls-verify: true", "certificate-authority-data: YQ=="), "contradicts"),
        (CONFIG.replace("6443", "port"), ":8: `server` is not a URL"),
        (CONFIG.replace("//", f"//a:{SECRET}@"), ":8: `server` must not hold a user name or password"),
        (CONFIG.replace("user: dev", "user: ann"), ':4: there is no user "ann"; the users are: dev'),
        (CONFIG.replace("current-context: dev", "current-context: x"), ':1: there is no context "x"'),
        (CONFIG.replace("current-context: dev", ""), "no current-context is set; choose one with --context"),
        (CONFIG + "- name: dev\n", ':13: there are two users named "dev"'),
        (f"{CONFIG}---\n{CONFIG}", ":14: a kubeconfig holds one YAML document"),
        (SECRET, "not a kubeconfig"),
        ("users:\n\t- name: a", ":2: not valid YAML: a tab cannot indent"),
        ("```yaml\nusers: []\n```", ":1: not valid YAML: remove the Markdown fence"),
        ("kind: Config\nusers:\xa0[]\nclusters: []", ":2: not valid YAML: a no-break space"),
        ("<<<<<<< ours\nusers: []\n=======", ":1: not valid YAML: the file has a merge conflict"),
        (CONFIG.encode() + b"# \xff", "not UTF-8"),
        ("", "no Kubernetes context was found"),
        pytest.param(BOMB, "at most", id="alias bomb"),
        pytest.param("a: &a {<<: *a}", "at most", id="alias loop"),
        pytest.param("[" * 150 + "]" * 150, "at most", id="deep"),
    ],
)
def test_a_bad_file_is_named_with_the_cause_and_no_secret(write, content, message):
    path = write(content)
    with pytest.raises(ClusterError) as raised:
        load_credentials(path)
    assert message in str(raised.value)
    assert str(path) in str(raised.value)
    assert SECRET not in str(raised.value)


def test_a_file_asked_for_by_name_must_exist(tmp_path):
    with pytest.raises(ClusterError, match=r"cannot read the kubeconfig .*nowhere: No such file"):
        load_credentials(tmp_path / "nowhere")


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(CONFIG)), st.integers(0, 12), st.text("[]{}:-&*!<?|'\"\n\t\0 aé%", max_size=5))
def test_damage_never_ends_in_a_traceback_or_shows_the_token(write, start, length, junk):
    try:
        shown = repr(load_credentials(write(CONFIG[:start] + junk + CONFIG[start + length :])))
    except ClusterError as error:
        shown = str(error)
    assert SECRET not in shown


def test_a_pod_uses_its_service_account_unless_a_context_is_chosen(write, tmp_path, monkeypatch):
    for name, content in {"token": "t", "ca.crt": "authority", "namespace": "ops\n"}.items():
        write(content, f"account/{name}")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "account")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    found = load_credentials()
    assert (found.server, found.ca, found.namespace) == ("https://[::1]:443", b"authority", "ops")
    assert found.token_file == str(tmp_path / "account/token")
    with pytest.raises(ClusterError):
        load_credentials(context="dev")
    with pytest.raises(ClusterError):
        load_credentials(write("", "empty"))
    monkeypatch.setenv("KUBECONFIG", str(write(CONFIG)))
    assert load_credentials().namespace == "shop"


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("https://api.corp.example", "", True),
        ("https://api.corp.example", "other, CORP.example", False),
        ("https://api.corp.example", "*.corp.example", False),
        ("https://corp.example", ".corp.example", True),
        ("https://notcorp.example", "corp.example", True),
        ("https://corp.example:6443", "corp.example:6443", False),
        ("https://corp.example:6443", "corp.example:443", True),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://192.0.2.7", "192.0.2.8", True),
        ("https://[2001:db8::1]", "2001:db8::/32", False),
        ("https://corp.example", "*", False),
        ("https://localhost", "", False),
        ("https://127.0.0.1", "", False),
        ("http://corp.example", "", False),
    ],
)
def test_the_environment_chooses_a_proxy(monkeypatch, server, exempt, proxied):
    monkeypatch.setattr(os, "environ", {"https_proxy": "127.0.0.1:3128", "NO_PROXY": exempt})
    expected = URL("http://127.0.0.1:3128") if proxied else None
    assert proxy_for(Credentials(server), URL(server)) == expected
    assert proxy_for(Credentials(server, proxy_url="http://127.0.0.1:1"), URL(server)).port == 1
