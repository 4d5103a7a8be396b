"""Real repositories on loopback: git over three protocols, a chart repository and an OCI registry."""

import ctypes
import getpass
import hashlib
import io
import json
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from base64 import b64encode
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml

from ebbtide.model.errors import EbbtideError
from ebbtide.sources.remote import Context
from support.servers import _serving, write_leaf_certificate

USERNAME, PASSWORD = "deployer", "hunter2-secret"
LOGIN = {"username": USERNAME, "password": PASSWORD}

_AUTHORIZATION = "Basic " + b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
# Git's whole environment. A thread cannot safely copy os.environ, which pytest changes between tests.
_GIT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


class Link(str):
    """As a file's content: a symbolic link to this target."""


def _bytes(content):
    if isinstance(content, list):
        content = yaml.safe_dump_all(content)
    return content if isinstance(content, bytes) else content.encode()


def _program(name, package):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"needs {package}")


class _Served(ExitStack):
    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="repositories-")))
        return self

    def _https(self, respond):
        """Sets `certificate`, and `tls_certificates` as argocd-tls-certs-cm would hold it."""
        url, self.certificate = self.enter_context(
            _serving(self.folder, respond, issue=write_leaf_certificate)
        )
        self.tls_certificates = {"127.0.0.1": self.certificate.read_text()}
        return url

    def _inetd(self, command):
        """Runs the command on each connection. Gives the port, which is thus never raced for."""
        children = []

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                streams = {"stdin": self.request, "stdout": self.request, "stderr": subprocess.DEVNULL}
                children.append(child := subprocess.Popen(command, env=_GIT, **streams))
                child.wait()

        server = self.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(lambda: [child.kill() for child in children])
        self.callback(server.shutdown)
        return server.server_address[1]


def has_landlock():
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) > 0


def _challenge(handler, policy='Basic realm="test"'):
    handler.send_response(401)
    handler.send_header("WWW-Authenticate", policy)
    handler.send_header("Content-Length", "0")
    handler.end_headers()


class GitServer(_Served):
    """`git daemon` with no login; `git http-backend` over HTTPS with `credentials`; and sshd."""

    credentials = LOGIN

    def __enter__(self):
        super().__enter__()
        port = self._inetd(["git", "daemon", "--inetd", "--export-all", f"--base-path={self.folder}"])
        self.url = f"git://127.0.0.1:{port}"
        self.https_url = self._https(self._backend)
        self._repositories = {}
        return self

    def repository(self, name):
        if name not in self._repositories:
            self._repositories[name] = Repository(self, name)
        return self._repositories[name]

    @cached_property
    def ssh_url(self):
        """Starts sshd, and sets `ssh_key` and `known_hosts`. Skips the test where there is none."""
        sshd = _program("sshd", "openssh-server")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # As root, sshd will not start without it.
        for name in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True
            )
        options = [
            f"AuthorizedKeysFile={self.folder}/user.pub",
            "StrictModes=no",
            "PasswordAuthentication=no",
        ]
        options += ["KexAlgorithms=curve25519-sha256"]
        port = self._inetd(
            [sshd, "-i", "-f", os.devnull, "-h", self.folder / "host", *(f"-o{o}" for o in options)]
        )
        self.ssh_key = (self.folder / "user").read_text()
        self.known_hosts = f"[127.0.0.1]:{port} {(self.folder / 'host.pub').read_text()}"
        return f"ssh://{getpass.getuser()}@127.0.0.1:{port}{self.folder}"

    def _backend(self, handler, body):
        if handler.headers.get("Authorization") not in (_AUTHORIZATION, f"Bearer {PASSWORD}"):
            return _challenge(handler)
        target = urlsplit(handler.path)
        variables = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": handler.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": handler.command,
            "PATH_INFO": target.path,
            "QUERY_STRING": target.query,
            "CONTENT_TYPE": handler.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": handler.headers.get("Content-Encoding", ""),
        }
        command = ["git", "http-backend"]
        output = subprocess.run(command, input=body, env=_GIT | variables, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return handler.reply(int(headers.get("Status", "200")[:3]), content, headers.get("Content-Type", ""))


class Repository:
    """`url` is the git protocol's. `path` is the bare repository: rename it to make it unreachable."""

    def __init__(self, server, name):
        self._server, self._name = server, f"{name}.git"
        self.path = server.folder / self._name
        self.url = f"{server.url}/{self._name}"
        self.https_url = f"{server.https_url}/{self._name}"
        self._heads = {}
        self.path.mkdir(parents=True)
        self.git("init", "--bare", "--template=", "--initial-branch=main")

    @property
    def ssh_url(self):
        return f"{self._server.ssh_url}/{self._name}"

    def git(self, *arguments, stdin=b""):
        command = ["git", f"--git-dir={self.path}", *arguments]
        done = subprocess.run(command, input=stdin, env=_GIT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def commit(self, files, branch="main", submodules=(), pinned="1" * 40):
        """Changes only these files: text, bytes, a list of objects, a Link, or None to remove a file or
        a folder. A new branch starts from main. `pinned` is the submodules' commit."""
        script = [
            f"commit refs/heads/{branch}\nmark :1\ncommitter Test <test@example.com> now\ndata 0\n".encode()
        ]
        if parent := self._heads.get(branch) or self._heads.get("main"):
            script.append(f"from {parent}\n".encode())
        for name, content in files.items():
            if content is None:
                script.append(f"D {name}\n".encode())
            else:
                mode, data = 120000 if isinstance(content, Link) else 100644, _bytes(content)
                script.append(f"M {mode} inline {name}\ndata {len(data)}\n".encode() + data + b"\n")
        script += [f"M 160000 {pinned} {name}\n".encode() for name in submodules]
        stream = b"".join([*script, b"\nget-mark :1\n"])
        self._heads[branch] = self.git("fast-import", "--quiet", "--date-format=now", stdin=stream)
        return self._heads[branch]

    def tag(self, name, revision="main"):
        """An annotated tag, moved if it exists."""
        self.git("tag", "--force", "--annotate", "--message", name, name, revision)


def archive(files):
    """A .tgz of files, given as for `Repository.commit`."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), _bytes(content)
            if isinstance(content, Link):
                member.type, member.linkname, data = tarfile.SYMTYPE, str(content), b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def chart_archive(name, version, files):
    files = {"Chart.yaml": [{"apiVersion": "v2", "name": name, "version": version}]} | files
    return archive({f"{name}/{path}": content for path, content in files.items()})


class ChartRepository(_Served):
    """Over HTTPS; it serves `files` too, with any `headers` for their paths.

    With `private`, all outside public/ needs `credentials`.
    """

    credentials = LOGIN

    def __init__(self, private=False):
        super().__init__()
        self._private = private
        self.files, self.headers, self.entries, self.requests = {}, {}, {}, []

    def __enter__(self):
        super().__enter__()
        self.url = self._https(self._respond)
        return self

    def publish(self, name, version, files):
        """`files` needs no Chart.yaml."""
        path = f"packages/{name}-{version}.tgz"
        self.files[path] = chart_archive(name, version, files)
        entry = {"apiVersion": "v2", "name": name, "version": version, "urls": [path]}
        entry["digest"] = hashlib.sha256(self.files[path]).hexdigest()
        self.entries[name] = [entry, *(e for e in self.entries.get(name, []) if e["version"] != version)]

    def _respond(self, handler, _):
        path = urlsplit(handler.path).path.lstrip("/")
        self.requests.append((path, handler.headers.get("Authorization")))
        private = self._private and not path.startswith("public/")
        if private and handler.headers.get("Authorization") != _AUTHORIZATION:
            return _challenge(handler)
        files = {"index.yaml": [{"apiVersion": "v1", "entries": self.entries}]} | self.files
        content = _bytes(files.get(path, ""))
        return handler.reply(200 if path in files else 404, content, "text/plain", self.headers.get(path))


class Registry(_Served):
    """Debian's docker-registry at `host`, over plain HTTP. Skips the test where there is none."""

    credentials = {"insecureOCIForceHttp": "true"}  # noqa: RUF012

    def __enter__(self):
        program = _program("docker-registry", "docker-registry")
        super().__enter__()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        self.host = f"127.0.0.1:{address[1]}"
        config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": self.host}}
        (self.folder / "config.yaml").write_text(json.dumps(config))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = self.enter_context(
            subprocess.Popen([program, "serve", self.folder / "config.yaml"], **quiet)
        )
        self.callback(process.kill)
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    return self
            assert process.poll() is None, "the registry did not start"
            time.sleep(0.02)

    def publish(self, repository, version, files):
        """A chart, as `helm push` stores it. Its name is the last part of `repository`."""
        name = repository.rpartition("/")[2]
        config = ("application/vnd.cncf.helm.config.v1+json", json.dumps({"name": name, "version": version}))
        layer = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart_archive(name, version, files))
        return self._push(repository, version.replace("+", "_"), config, layer)

    def push(self, repository, tag, files):
        """A plain artifact. Gives its digest."""
        layer = ("application/vnd.oci.image.layer.v1.tar+gzip", archive(files))
        return self._push(repository, tag, ("application/vnd.oci.image.config.v1+json", "{}"), layer)

    @contextmanager
    def behind_tokens(self):
        """The registry behind an HTTPS front that trades LOGIN for a token: its host and certificates.

        What is under public/ needs none.
        """

        def respond(handler, _):
            given = handler.headers.get("Authorization")
            if handler.path.startswith("/token?"):
                granted = given == _AUTHORIZATION and "service=front" in handler.path
                return handler.reply(200, b'{"token": "granted"}') if granted else _challenge(handler)
            if given != "Bearer granted" and not handler.path.startswith("/v2/public/"):
                return _challenge(handler, f'Bearer realm="{url}/token",service="front",scope="pull"')
            accept = {"Accept": handler.headers.get("Accept", "*/*")}
            with closing(HTTPConnection(self.host)) as registry:
                registry.request("GET", handler.path, headers=accept)
                answer = registry.getresponse()
                digest = {key: value for key, value in answer.getheaders() if key == "Docker-Content-Digest"}
                return handler.reply(answer.status, answer.read(), answer.getheader("Content-Type"), digest)

        with _serving(self.folder, respond) as (url, certificate):
            yield url.removeprefix("https://"), {"127.0.0.1": certificate.read_text()}

    def _push(self, repository, tag, config, layer):
        def send(method, url, data, content_type="application/octet-stream"):
            request = Request(url, data, {"Content-Type": content_type}, method=method)
            with build_opener(ProxyHandler({})).open(request) as response:
                return response.headers

        def blob(media_type, content):
            data = _bytes(content)
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            send("PUT", f"{send('POST', f'{base}/blobs/uploads/', b'')['Location']}&digest={digest}", data)
            return {"mediaType": media_type, "digest": digest, "size": len(data)}

        base, kind = f"http://{self.host}/v2/{repository}", "application/vnd.oci.image.manifest.v1+json"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": blob(*config), "layers": [blob(*layer)]}
        return send("PUT", f"{base}/manifests/{tag}", json.dumps(manifest).encode(), kind)[
            "Docker-Content-Digest"
        ]


@contextmanager
def hung_repository():
    """The address of a git server that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        yield f"git://127.0.0.1:{listener.getsockname()[1]}/hung.git"


def context(secret=None, **fields):
    """A Context for the app `shop`, in which `secret` serves every repository."""
    app = {"app_name": "shop", "instance": "shop", "namespace": "store", "project": "default"}
    cluster = {"kube_version": "v1.34.1-eks-1", "api_versions": ("v1",)}
    return Context(**(app | cluster | {"credentials": lambda url: secret or {}} | fields))


async def render(repositories, *sources, hard=False, **fields):
    """Resolves and renders, in `context(**fields)`."""
    given = context(**fields)
    return await repositories.render(
        sources, await repositories.resolve(sources, given, max_age=0), given, hard=hard
    )


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def names(rendered):
    return [manifest.body["metadata"]["name"] for manifest in getattr(rendered, "manifests", rendered)]


async def refusal(repositories, *sources, **fields):
    """Why `render` fails. It never shows a password, or where the cache is."""
    with pytest.raises(EbbtideError) as caught:
        await render(repositories, *sources, **fields)
    assert PASSWORD not in str(caught.value)
    assert "/cache/sources-" not in str(caught.value)
    return str(caught.value)
