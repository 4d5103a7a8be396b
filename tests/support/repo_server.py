"""A real repo server with no cluster, and real signatures for it to check."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from ebbtide.sandbox import argocd, binaries
from ebbtide.sandbox.processes import Processes
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from support.waiting import wait_until

# The repo server runs these two by name. Argo CD's image has them, and conda-forge's package does not.
_WRAPPERS = {
    "gpg-wrapper.sh": 'gpg "$@" 2>&1 || true',
    "git-verify-wrapper.sh": 'what=commit; git describe --exact-match "$1" >/dev/null 2>&1 && what=tag\n'
    'git "verify-$what" "$1" 2>&1 | grep -v "^error:" || true',
}


class RepoServer(ExitStack):
    """With its Redis. `parts` is for `running_plugin`, and `flags` for a command.

    It trusts the keys of the `signers`. With `tls` it makes its own certificate, unless `tls` is the paths of
    one and its key.
    """

    def __init__(self, *, tls=False, signers=(), environment=None):
        super().__init__()
        self._tls, self._signers, self._environment = tls, signers, environment or {}

    def __enter__(self):
        with ExitStack() as starting:
            self.folder = Path(starting.enter_context(tempfile.TemporaryDirectory(prefix="rs-")))
            self.parts = argocd.Parts(self.folder, binaries.fetch(*argocd.PROGRAMS))
            self.parts.make_folders()
            self._processes = starting.enter_context(closing(Processes(self.folder, self.folder)))
            self.address = RepoServerAddress(self.parts.address(argocd.REPO_SERVER), plaintext=not self._tls)
            self.flags = [
                "--repo-server",
                self.address.address,
                *["--repo-server-plaintext"] * (not self._tls),
            ]
            self._prepare(starting)
            self._start(argocd.REDIS, self.parts.command(argocd.REDIS))
            self.start()
            self.push(starting.pop_all())
        return self

    def start(self):
        command = self.parts.command(argocd.REPO_SERVER)
        self._start(argocd.REPO_SERVER, [*command, f"--disable-tls={not self._tls}"])

    def stop(self):
        self._processes.stop(argocd.REPO_SERVER)
        if self._signers:  # In a Pod, gpg's agent would end too. Left running, it can break the next start.
            _stop_agent(keyring := self.folder / "keyring")
            wait_until(lambda: not list(keyring.glob("S.gpg-agent*")), "gpg's agent to end")

    def trust(self, certificates):
        """As argocd-tls-certs-cm would, by host."""
        for host, certificate in certificates.items():
            (self.folder / "tls_data_path" / host).write_text(certificate)

    def _prepare(self, starting):
        self._environment = {"ARGOCD_APP_CONF_PATH": str(self.folder), **self._environment}
        if isinstance(self._tls, tuple):
            (mount := self.folder / "reposerver/tls").mkdir(parents=True)
            for path, name in zip(self._tls, ("tls.crt", "tls.key"), strict=True):
                shutil.copy(path, mount / name)
        if self._signers:
            (keyring := self.folder / "keyring").mkdir(mode=0o700)
            starting.callback(_stop_agent, keyring)
            self._environment |= {"ARGOCD_GPG_ENABLED": "true", "ARGOCD_GNUPGHOME": str(keyring)}
            for name, script in _WRAPPERS.items():
                (path := self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
                path.chmod(0o755)
        for signer in self._signers:
            (self.folder / "gpg_data_path" / signer.key_id).write_bytes(signer.public_key)

    def _start(self, part, command):
        self._processes.start(part, command, self.parts.environment(part) | self._environment)
        host, _, port = self.parts.address(part).rpartition(":")

        def listens():
            self._processes.check()
            with socket.socket() as probe:
                return probe.connect_ex((host, int(port))) == 0

        wait_until(listens, part)


class Signer(ExitStack):
    """A gpg key in a keyring of its own. Skips the test where there is no gpg."""

    def __enter__(self):
        if not shutil.which("gpg"):
            pytest.skip("needs gnupg")
        self._home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="gpg-")))
        self.callback(_stop_agent, self._home)
        self._gpg(
            "--passphrase=", "--quick-generate-key", "Test <test@example.com>", "ed25519", "sign", "never"
        )
        listing = self._gpg("--with-colons", "--list-keys").decode().splitlines()
        self.fingerprint = next(line for line in listing if line.startswith("fpr:")).split(":")[9]
        self.key_id, self.public_key = self.fingerprint[-16:], self._gpg("--armor", "--export")
        return self

    def commit(self, repository, files, *, forged=False):
        """A signed commit on main. A `forged` one has the signature of some other text."""
        text = repository.git("cat-file", "commit", repository.commit(files)).encode() + b"\n\n"
        signature = self._sign(b"other" if forged else text).strip().replace(b"\n", b"\n ")
        signed = text.removesuffix(b"\n") + b"gpgsig " + signature + b"\n\n"
        commit = repository.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=signed)
        repository.git("update-ref", "refs/heads/main", commit)
        repository._heads["main"] = commit
        return commit

    def tag(self, repository, name):
        """A signed tag of main."""
        repository.tag(name)
        text = repository.git("cat-file", "tag", name).encode() + b"\n"
        tag = repository.git("mktag", stdin=text + self._sign(text))
        repository.git("update-ref", f"refs/tags/{name}", tag)

    def _sign(self, text):
        return self._gpg("--armor", "--detach-sign", stdin=text)

    def _gpg(self, *arguments, stdin=b""):
        command = ["gpg", "--homedir", self._home, "--batch", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


def _stop_agent(home):
    """The one that gpg started for that keyring."""
    subprocess.run(["gpgconf", "--kill", "all"], env=os.environ | {"GNUPGHOME": str(home)}, check=False)
