"""The flags that name Argo CD's repo server."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ebbtide.sources.remote.repo_server.address import RepoServerAddress

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|\w[\w-]{0,62}(?:\.[\w-]{1,63})*\.?):([0-9]{1,5})", re.ASCII)


def repo_server_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command one argument, `repo_server`: a RepoServerAddress, or None."""

    @click.option("--repo-server", metavar="HOST:PORT", help="Render through Argo CD's repo server.")
    @click.option("--repo-server-plaintext", is_flag=True, help="Talk to the repo server without TLS.")
    @click.option("--repo-server-strict-tls", is_flag=True, help="Verify the repo server's certificate.")
    @click.option(
        "--repo-server-ca",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Verify it against the certificates in this file, and not the system's.",
    )
    @functools.wraps(command)
    def wrapped(
        repo_server: str | None,
        repo_server_plaintext: bool,
        repo_server_strict_tls: bool,
        repo_server_ca: Path | None,
        **others: Any,
    ) -> Any:
        strict = repo_server_strict_tls or repo_server_ca is not None
        if repo_server is not None:
            return command(
                repo_server=_checked(repo_server.strip(), repo_server_plaintext, strict, repo_server_ca),
                **others,
            )
        if repo_server_plaintext or strict:
            raise click.UsageError("the flags for the repo server's TLS need --repo-server")
        return command(repo_server=None, **others)

    return wrapped


def _checked(address: str, plaintext: bool, strict: bool, authorities: Path | None) -> "RepoServerAddress":
    from ebbtide.sources.remote.repo_server.address import RepoServerAddress
    from ebbtide.sources.remote.repo_server.tunnel import tls_for

    if not ((parts := _ADDRESS.fullmatch(address)) and 0 < int(parts[2]) < 65536):
        raise click.UsageError("--repo-server takes HOST:PORT, such as argocd-repo-server:8081")
    if plaintext and strict:
        raise click.UsageError("with --repo-server-plaintext there is no certificate to verify")
    server = RepoServerAddress(address, plaintext, strict, authorities)
    try:
        tls_for(server)
    except (OSError, ValueError):
        raise click.UsageError(f"--repo-server-ca: {authorities} holds no PEM certificate") from None
    return server
