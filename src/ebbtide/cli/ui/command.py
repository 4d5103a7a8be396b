"""The `ui` command."""

from typing import Any

import click

from ebbtide.cli import flags
from ebbtide.cli.flags import Flags
from ebbtide.cli.repo_server_flags import repo_server_flags


@click.command()
@click.argument("name", default="")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="[default: any free one]"
)
@click.option("--read-only", is_flag=True, help="Show plans, but run none.")
@flags.allow_local
@flags.source
@flags.sync_options()
@flags.cluster
@repo_server_flags
def ui(port: int, read_only: bool, allow_local: bool, **given: Any) -> None:
    """See apps, their graphs and their plans in a browser.

    It listens on loopback, and prints an address that holds its token. With -n, it lists one namespace.
    To compare and sync a command-line app, give its name and source, as for `sync`.

    \b
    ebbtide ui
    ebbtide ui --read-only --context production
    ebbtide ui shop -n shop -f manifests/
    """
    repo_server = given.pop("repo_server")
    chosen = Flags.parse(given, ())
    if chosen.sources and not chosen.name:
        raise click.UsageError("give the name of the app whose source that is")
    if not chosen.sources and (
        chosen.options or chosen.rules or chosen.values or chosen.settings or chosen.prune
    ):
        raise click.UsageError("those options are for an app's source; give it with NAME -f SOURCE")
    from ebbtide.cli.ui.action import serve

    serve(chosen, port, read_only=read_only, allow_local=allow_local, repo_server=repo_server)
