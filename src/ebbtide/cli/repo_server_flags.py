"""The flags that name Argo CD's repo server."""

import functools
from collections.abc import Callable
from typing import Any

import click


def repo_server_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command one argument, `repo_server`: a RepoServerAddress, or None."""

    @click.option("--repo-server", metavar="HOST:PORT", help="Render through Argo CD's repo server.")
    @click.option("--repo-server-plaintext", is_flag=True, help="Talk to the repo server without TLS.")
    @functools.wraps(command)
    def wrapped(repo_server: str | None, repo_server_plaintext: bool, **others: Any) -> Any:
        from ebbtide.sources.remote.repo_server.address import RepoServerAddress

        address = RepoServerAddress(repo_server, repo_server_plaintext) if repo_server else None
        return command(repo_server=address, **others)

    return wrapped
