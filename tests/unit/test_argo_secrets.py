"""Cluster and repository Secrets."""

import base64
import json

import pytest

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import LOCAL_SERVER, find_cluster
from ebbtide.argo.repositories import credentials_for, lenders_for
from ebbtide.argo.settings import Settings
from ebbtide.model.errors import EbbtideError

PROD = "https://prod.example.com"
REPO = "https://git.example.com/team/web.git"


def encoded(value):
    return base64.b64encode(value.encode()).decode()


def secret(secret_type, **fields):
    metadata = {
        "name": fields.get("name", "unnamed"),
        "labels": {"argocd.argoproj.io/secret-type": secret_type},
    }
    return {"metadata": metadata, "data": {key: encoded(value) for key, value in fields.items()}}


def find(secrets=(), settings=None, **destination):
    application = Application({"spec": {"destination": destination}}, "argocd")
    return find_cluster(application, secrets, Settings.parse(settings or {}))


def cluster(config, server=PROD):
    written = config if isinstance(config, str) else json.dumps(config)
    return find([secret("cluster", name="prod", server=server, config=written)], name="prod")


def test_the_local_cluster_needs_no_secret_but_obeys_one():
    assert find(name="in-cluster") == find(server=LOCAL_SERVER + "/")
    assert find(name="in-cluster").local
    own = secret(
        "cluster", name="hub", server=LOCAL_SERVER, namespaces="a, b\n", config='{"bearerToken": "x"}'
    )
    found = find([own], name="in-cluster")
    assert (found.local, found.name, found.namespaces) == (True, "hub", ("a", "b"))
    assert "are unused" in found.warnings[0]
    with pytest.raises(EbbtideError, match="turned off"):
        find([own], {"cluster.inClusterEnabled": "false"}, name="hub")


def test_an_unknown_or_ambiguous_destination_is_refused():
    twins = [secret("cluster", name="prod", server=server) for server in (PROD, PROD + ":6443")]
    assert find(twins, server=PROD).server == PROD
    for secrets, destination, said in (
        (twins, {"name": "prod"}, "more than one cluster has the name prod"),
        (twins, {"name": "test"}, "no cluster has the name test"),
        (twins, {"name": "prod", "server": PROD}, "not both"),
        ([secret("repository", name="prod", server=PROD)], {"name": "prod"}, "no cluster"),
        ([secret("cluster", name="in-cluster", server=PROD)], {"name": "in-cluster"}, "more than one"),
    ):
        with pytest.raises(EbbtideError, match=said):
            find(secrets, **destination)


def test_a_new_token_makes_a_new_cluster_and_is_never_shown():
    first, again, second = (cluster({"bearerToken": token}) for token in ("hunter2", "hunter2", "other"))
    assert len({first, again, second}) == 2
    assert first.credentials().token == "hunter2"
    assert "hunter2" not in repr(first) + repr(first.credentials())
    assert cluster({"bearerToken": "hunter2"}, "http://prod.example.com").credentials().token == ""


def test_certificates_passwords_and_proxies():
    tls = {
        "caData": encoded("ca"),
        "certData": encoded("cert"),
        "keyData": encoded("key"),
        "serverName": "api",
    }
    config = {
        "tlsClientConfig": tls,
        "username": "me",
        "password": "p",
        "proxyUrl": "http://proxy:3128",
        "new": 1,
    }
    got = cluster(config).credentials()
    assert (got.ca, got.certificate, got.key, got.tls_server_name) == (b"ca", b"cert", b"key", "api")
    assert (got.username, got.password, got.proxy_url) == ("me", "p", "http://proxy:3128")
    assert got.notes == ("the cluster Secret prod: config.new is not known",)


def test_plugins():
    provider = {
        "command": "login",
        "args": ["a"],
        "env": {"B": "c"},
        "apiVersion": "client.authentication.k8s.io/v1",
    }
    got = cluster({"execProviderConfig": provider, "bearerToken": "stale"}).credentials()
    assert (got.plugin.command, got.plugin.args, got.plugin.env, got.token) == (
        "login",
        ("a",),
        {"B": "c"},
        "",
    )


def test_aws_is_asked_by_its_own_program_or_else_by_argo_cds(monkeypatch, tmp_path):
    def command():
        aws = cluster({"awsAuthConfig": {"clusterName": "--debug", "roleArn": "arn:x"}}).credentials().plugin
        return " ".join([aws.command, *aws.args])

    monkeypatch.setenv("PATH", str(tmp_path))
    assert command() == "argocd-k8s-auth aws --cluster-name=--debug --role-arn=arn:x"
    (tmp_path / "aws").touch(0o700)
    assert command() == "aws eks get-token --output=json --cluster-name=--debug --role-arn=arn:x"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('{"bearerToken": "hunter2"', "not JSON"),
        ({"bearerToken": ["hunter2"]}, "bearerToken must be text"),
        ({"tlsClientConfig": {"caData": "-----BEGIN hunter2"}}, "caData must be PEM in base64"),
        ({"tlsClientConfig": {"caData": encoded("ca"), "insecure": True}}, "both insecure and caData"),
        ({"tlsClientConfig": {"keyData": encoded("hunter2")}}, "both certData and keyData"),
        ({"proxyUrl": "socks5://me:hunter2@proxy"}, "only http and https proxies"),
        ({"execProviderConfig": {"command": "login"}}, "apiVersion must be"),
        ({"awsAuthConfig": {"profile": "prod"}}, "needs a clusterName"),
    ],
)
def test_unusable_credentials_are_named_and_not_quoted(config, said):
    with pytest.raises(EbbtideError, match=f"the cluster Secret prod: .*{said}") as caught:
        cluster(config).credentials()
    assert "hunter2" not in str(caught.value)


def test_a_projects_repository_is_its_own():
    scoped = secret("repository", url=REPO, project="team", password="team")
    shared = secret("repository", url="https://GIT.example.com/team/web/\n", password="shared")
    assert credentials_for(REPO, "team", [shared, scoped])["password"] == "team"
    assert credentials_for(REPO, "other", [scoped, shared])["password"] == "shared"
    assert credentials_for(REPO, "other", [scoped]) == {}


def test_the_longest_template_fills_in_for_a_repository_without_credentials():
    templates = [
        secret("repo-creds", url="https://git.example.com", password="host"),
        secret("repo-creds", url="https://git.example.com/team", password="team", type="git"),
    ]
    bare = secret("repository", url=REPO, type="helm", password="")
    assert credentials_for(REPO, "p", iter([*templates, bare])) == {
        "url": REPO,
        "type": "helm",
        "password": "team",
    }
    keyed = secret("repository", url=REPO, bearerToken="own")
    assert credentials_for(REPO, "p", [*templates, keyed]) == {"url": REPO, "bearerToken": "own"}


@pytest.mark.parametrize(
    ("prefix", "url", "serves"),
    [
        ("git@git.example.com:team", "ssh://git@git.example.com/team/web.git", True),
        ("git@git.example.com", "git@git.example.com:team/web.git", True),
        ("https://git.example.com", "https://git.example.com:8443/web", True),
        ("registry.example.com", "oci://registry.example.com/charts", True),
        (REPO, REPO, True),
        ("https://git.example.com", "https://git.example.com.example.org/web", False),
        ("https://git.example.com", "https://git.example.com:1@example.org/web", False),
        ("https://git.example.com/team/", "https://git.example.com/team-b/web", False),
        ("https://git.example.com/team/", "https://git.example.com/team/%2e%2e/other", False),
        ("https://git.example.com", "http://git.example.com/web", False),
    ],
)
def test_a_template_serves_only_what_lies_under_it(prefix, url, serves):
    assert bool(credentials_for(url, "p", [secret("repo-creds", url=prefix, password="x")])) == serves


def test_a_dependency_borrows_only_from_secrets_on_its_own_path():
    registries = ("r.test/team", "r.test/team/charts/web", "r.test/other", "r.test.example.org", "r.tes")
    secrets = [secret("repository", url=url, enableOCI="true", password="p") for url in registries]
    secrets += [secret("repository", url="r.test", password="p"), secret("repo-creds", url="oci://r.test/")]
    assert lenders_for("oci://r.test/team/charts", "p", secrets) == [
        "oci://r.test/team/charts/web",
        "oci://r.test/team",
        "oci://r.test/",
    ]
    assert lenders_for("https://r.test/team/charts", "p", secrets) == []


def test_a_repository_can_be_found_by_its_name():
    secrets = [secret("repository", name="charts", url=REPO, password="p")]
    assert credentials_for("@charts", "default", secrets)["url"] == REPO
    assert credentials_for("@other", "default", secrets) == {}
