"""Reaching the real repo server, and the logins that it is given for repositories."""

import hashlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from base64 import b64encode, urlsafe_b64decode
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ebbtide.sandbox.credentials import write_certificate
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.repo_server import calls
from ebbtide.sources.remote.repo_server.settings import ServerSettings
from support.repo_server import RepoServer
from support.repositories import LOGIN, PASSWORD, config_map, names, refusal, render
from support.servers import _serving, write_leaf_certificate


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return write_leaf_certificate(tmp_path_factory.mktemp("tls") / "server", "127.0.0.1")


@pytest.fixture(scope="module")
def server(certificate, git_server):
    with RepoServer(tls=certificate) as running:
        running.trust(git_server.tls_certificates)
        yield running


@pytest.fixture
def through(server, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_PAUSE", 0)
    return lambda **changes: Repositories(tmp_path, repo_server=replace(server.address, **changes))


@pytest.fixture
def source(repo):
    repo.commit({"a.yaml": [config_map(repo.path.stem)]})
    return {"repoURL": repo.url, "path": ".", "targetRevision": "main"}


def pem(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


async def test_a_certificate_is_verified_only_when_that_is_asked_for(through, source, certificate, tmp_path):
    assert names(await render(through(), source))
    assert "is not trusted" in await refusal(through(strict=True), source)
    (saved := tmp_path / "ca.crt").write_bytes(
        b"\xef\xbb\xbf" + certificate[0].read_bytes().replace(b"\n", b"\r\n")
    )
    assert names(await render(through(strict=True, authorities=saved), source))
    other, _ = write_certificate(tmp_path / "other", "127.0.0.1")
    assert "is not trusted" in await refusal(through(strict=True, authorities=other), source)

    demanding = {"server": ServerSettings(strict_tls_setting="a setting")}
    assert "pass --repo-server-ca" in await refusal(through(), source, **demanding)
    assert names(await render(through(strict=True, authorities=saved), source, **demanding))
    assert "leave out --repo-server-plaintext" in await refusal(through(plaintext=True), source)


@pytest.mark.thorough
async def test_tls_to_a_repo_server_that_has_none(through, source):
    with RepoServer() as plain:
        assert "pass --repo-server-plaintext" in await refusal(through(address=plain.address.address), source)


@pytest.mark.parametrize("plaintext", [False, pytest.param(True, marks=pytest.mark.thorough)])
async def test_a_repo_server_that_is_down_or_hangs(through, source, plaintext):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        repositories = through(address=address, plaintext=plaintext)
        said = await refusal(repositories, source, server=ServerSettings(seconds=1))
    assert said == f"the repo server at {address} did not answer within 1 seconds"
    assert (
        await refusal(repositories, source)
        == f"cannot reach the repo server at {address}: Connection refused"
    )


@pytest.mark.thorough
async def test_manifests_larger_than_grpcs_usual_limit(through, repo):
    repo.commit({f"{n}.yaml": [config_map(f"big-{n}", key="x" * 1_000_000)] for n in range(6)})
    assert len(names(await render(through(), {"repoURL": repo.url, "path": "."}))) == 6


@pytest.mark.thorough
def test_proxy_variables_and_child_processes_leave_the_calls_alone(source, tmp_path):
    """In a process of its own, since grpcio reads its variables once, and logs to the real stderr."""
    script = """if True:
        import asyncio, json, os, pathlib, subprocess, sys
        from ebbtide.sources.remote import Repositories
        from ebbtide.sources.remote.repo_server.address import RepoServerAddress
        from support.repositories import render
        assert "grpc" not in sys.modules and "google.protobuf" not in sys.modules
        async def main():
            served = Repositories(pathlib.Path(), repo_server=RepoServerAddress(sys.argv[1], plaintext=True))
            rendering = asyncio.create_task(render(served, json.loads(sys.argv[2])))
            while not rendering.done():
                child = await asyncio.create_subprocess_exec("true", preexec_fn=os.getpid)
                assert await child.wait() == 0
            print(len(rendering.result().manifests))
        asyncio.run(main())
    """
    with RepoServer() as plain, socket.create_server(("127.0.0.1", 0)) as probe:
        proxy = f"http://127.0.0.1:{probe.getsockname()[1]}"
        probe.close()
        variables = {key: value for key, value in os.environ.items() if not key.startswith("GRPC_")}
        variables |= dict.fromkeys(("grpc_proxy", "https_proxy", "http_proxy"), proxy)
        variables |= {"no_proxy": "", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", script, plain.address.address, json.dumps(source)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("1\n", "")


async def test_a_github_app_trades_its_key_for_a_token(through, git_server, repo, source, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    as_app = "Basic " + b64encode(b"x-access-token:issued-token").decode()

    def github(handler, body):
        if handler.path == "/api/v3/app/installations/34/access_tokens":
            signed, _, signature = handler.headers["Authorization"].removeprefix("Bearer ").rpartition(".")
            key.public_key().verify(
                urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
            assert str(json.loads(urlsafe_b64decode(signed.partition(".")[2] + "=="))["iss"]) == "12"
            return handler.reply(201, b'{"token": "issued-token", "expires_at": "2100-01-01T00:00:00Z"}')
        if handler.headers.get("Authorization") == as_app:
            handler.headers.replace_header("Authorization", f"Bearer {PASSWORD}")
        return git_server._backend(handler, body)

    with _serving(tmp_path, github) as (url, _):
        secret = {
            "githubAppID": "12",
            "githubAppInstallationID": " 34\n",
            "githubAppPrivateKey": pem(key),
            "githubAppEnterpriseBaseUrl": f"{url}/api/v3",
            "insecure": "true",
        }
        source["repoURL"] = f"{url}/{repo.path.name}"
        assert names(await render(through(), source, secret=secret)) == [repo.path.stem]
        assert "without --repo-server" in await refusal(Repositories(tmp_path), source, secret=secret)
        said = await refusal(through(), source, secret=secret | {"githubAppID": "twelve"})
    assert "githubAppID in the repository's Secret must be a whole number" in said


@pytest.mark.thorough
async def test_a_google_service_account_trades_its_key_for_a_token(
    through, git_server, repo, source, tmp_path
):
    key = rsa.generate_private_key(65537, 2048)
    as_account = "Basic " + b64encode(b"deployer@example.com:issued-token").decode()

    def google(handler, body):
        if handler.path == "/token":
            return handler.reply(200, b'{"access_token": "issued-token", "expires_in": 3600}')
        if handler.headers.get("Authorization") == as_account:
            handler.headers.replace_header("Authorization", f"Bearer {PASSWORD}")
        return git_server._backend(handler, body)

    with (
        _serving(tmp_path, google) as (url, trusted),
        RepoServer(environment={"SSL_CERT_FILE": str(trusted)}) as own,
    ):
        own.trust({"127.0.0.1": trusted.read_text()})
        account = {
            "type": "service_account",
            "client_email": "deployer@example.com",
            "token_uri": f"{url}/token",
        }
        secret = {"gcpServiceAccountKey": json.dumps(account | {"private_key": pem(key)})}
        source["repoURL"] = f"{url}/{repo.path.name}"
        repositories = through(address=own.address.address, plaintext=True)
        assert names(await render(repositories, source, secret=secret)) == [repo.path.stem]


async def test_a_repositorys_proxy_is_used_and_its_login_is_not_shown(through, repo, source):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    secret = LOGIN | {"proxy": f"http://user:{PASSWORD}@127.0.0.1:{port}"}
    assert str(port) in await refusal(through(), source | {"repoURL": repo.https_url}, secret=secret)


async def test_a_bearer_token(through, repo, source):
    source["repoURL"] = repo.https_url
    assert names(await render(through(), source, secret={"bearerToken": PASSWORD})) == [repo.path.stem]


@pytest.mark.thorough
async def test_an_ssh_key_however_it_was_saved(through, server, git_server, repo, source):
    source["repoURL"] = repo.ssh_url
    (server.folder / "ssh_data_path/ssh_known_hosts").write_text(git_server.known_hosts)
    secret = {"sshPrivateKey": git_server.ssh_key.strip().replace("\n", "\r\n")}
    assert names(await render(through(), source, secret=secret)) == [repo.path.stem]


@pytest.mark.thorough
async def test_a_client_certificate(through, git_server, repo, source, tmp_path, monkeypatch):
    ours, key = write_certificate(tmp_path / "client", "127.0.0.1")
    demanding = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours)
    demanding.verify_mode, demanding.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_X509_PARTIAL_CHAIN
    monkeypatch.setattr(ssl, "create_default_context", lambda *_: demanding)
    secret = LOGIN | {"insecure": "true"}
    with _serving(tmp_path, git_server._backend) as (url, _):
        source["repoURL"] = f"{url}/{repo.path.name}"
        assert "failed to list refs" in await refusal(through(), source, secret=secret)
        secret |= {"tlsClientCertData": ours.read_text(), "tlsClientCertKey": key.read_text()}
        assert names(await render(through(), source, secret=secret)) == [repo.path.stem]


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_files_in_lfs(through, git_server, repo, tmp_path):
    content = json.dumps(config_map("large")).encode()
    digest = hashlib.sha256(content).hexdigest()

    def host(handler, body):
        if handler.path.endswith("/info/lfs/objects/batch"):
            found = {"oid": digest, "size": len(content), "actions": {"download": {"href": f"{url}/object"}}}
            return handler.reply(
                200, json.dumps({"objects": [found]}).encode(), "application/vnd.git-lfs+json"
            )
        if handler.path == "/object":
            return handler.reply(200, content, "application/octet-stream")
        return git_server._backend(handler, body)

    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
    repo.commit({"a.json": pointer, ".gitattributes": "*.json filter=lfs diff=lfs merge=lfs -text\n"})
    # As `git lfs install --system` does in Argo CD's image.
    config = {"GIT_CONFIG_SYSTEM": str(tmp_path / "gitconfig")}
    subprocess.run(["git", "lfs", "install", "--system", "--skip-repo"], env=os.environ | config, check=True)
    with _serving(tmp_path, host) as (url, _), RepoServer(environment=config) as with_lfs:
        source = {"repoURL": f"{url}/{repo.path.name}", "path": "."}
        repositories = through(address=with_lfs.address.address, plaintext=True)
        secret = LOGIN | {"insecure": "true", "enableLfs": "true"}
        assert names(await render(repositories, source, secret=secret)) == ["large"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--repo-server", "https://127.0.0.1:1"], "takes HOST:PORT"),
        (["--repo-server", "127.0.0.1"], "takes HOST:PORT"),
        (["--repo-server", "127.0.0.1:70000"], "takes HOST:PORT"),
        (["--repo-server", ""], "takes HOST:PORT"),
        (["--repo-server-plaintext"], "need --repo-server"),
        (
            ["--repo-server", "127.0.0.1:1", "--repo-server-plaintext", "--repo-server-strict-tls"],
            "no certificate",
        ),
        (["--repo-server", " 127.0.0.1:1 ", "--repo-server-ca", __file__], "holds no PEM certificate"),
    ],
)
def test_flags_that_make_no_sense(ebbtide, flags, words):
    assert words in ebbtide("controller", *flags, code=2).err
