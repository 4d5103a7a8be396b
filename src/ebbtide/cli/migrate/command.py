"""The commands that move from Argo CD's controllers, and back."""

from typing import Any

import click

from ebbtide.cli import flags
from ebbtide.cli.redis_flags import redis_flags
from ebbtide.cli.repo_server_flags import repo_server_flags

_shared = flags.combined(
    click.option(
        "-n", "--namespace", default="argocd", show_default=True, help="Where Argo CD is installed."
    ),
    click.option("--app", "apps", multiple=True, metavar="NAME", help="Only this Application. Repeats."),
    click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing."),
    click.option(
        "-o", "--output", type=flags.Word(["text", "json"]), default="text", help="The output format."
    ),
    flags.context,
    flags.kubeconfig,
    flags.allow_local,
    click.option(
        "--timeout",
        type=click.FloatRange(min=0),
        default=300,
        show_default=True,
        metavar="SECONDS",
        help="Give a wait up after this long. 0 is never.",
    ),
)
_yes = click.option("-y", "--yes", is_flag=True, help="Go ahead even if objects would then change or go.")


@click.group()
def migrate() -> None:
    """Move from Argo CD's two controllers to Ebbtide's, and back. The rest of Argo CD keeps running."""


@migrate.command()
@_shared
@repo_server_flags
@redis_flags
def check(**given: Any) -> None:
    """Say what would come of moving each Application and set. It exits 1 unless all can move.

    \b
    ebbtide migrate check --repo-server localhost:8081 --redis localhost:6379
    """
    from ebbtide.cli.migrate import action

    action.check(action.Request(**given))


@migrate.command("in")
@_shared
@_yes
@repo_server_flags
@redis_flags
def move_in(**given: Any) -> None:
    """Hand Applications over to Ebbtide. With no --app, hand everything over and stop Argo CD's controllers.

    \b
    ebbtide migrate in --app shop
    ebbtide migrate in --dry-run
    """
    from ebbtide.cli.migrate import action

    action.move_in(action.Request(**given))


@migrate.command("out")
@_shared
@_yes
@repo_server_flags
def move_out(**given: Any) -> None:
    """Hand Applications back to Argo CD. With no --app, hand everything back and start its controllers.

    \b
    ebbtide migrate out --app shop
    ebbtide migrate out
    """
    from ebbtide.cli.migrate import action

    action.move_out(action.Request(**given))
