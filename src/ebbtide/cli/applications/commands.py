"""The commands' flags and help. Their work is imported on use."""

from typing import Any

import click

from ebbtide.cli.applications import flags
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.repo_server_flags import repo_server_flags
from ebbtide.cli.terminal import can_ask

_FORMATS = ("wide", "json", "yaml")
_SWITCHES = {
    "replace": "Replace",
    "server_side": "ServerSideApply",
    "apply_out_of_sync_only": "ApplyOutOfSyncOnly",
}


@click.group(cls=flags.Group)
def app() -> None:
    """Work with Argo CD Applications, each named NAME or NAMESPACE/NAME."""


@app.command("list")
@flags.output("wide", "name", "json", "yaml")
@flags.selector
@flags.projects("-p")
@click.option("-r", "--repo", default="", help="Only those with this repository.")
@click.option("-c", "--cluster", default="", help="Only those with this destination server or name.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@flags.scope
def list_applications(**given: Any) -> None:
    """List Applications.

    \b
    ebbtide app list -l team=shop
    """
    from ebbtide.cli.applications import actions

    actions.show_all(Scope.take(given), **given)


@app.command()
@click.argument("name")
@flags.output(*_FORMATS)
@click.option("--refresh", is_flag=True, help="Have the controller compare it again first.")
@click.option("--hard-refresh", is_flag=True, help="The same, without cached manifests.")
@click.option("--show-operation", is_flag=True, help="Show the latest operation.")
@click.option("--show-params", is_flag=True, help="Show Helm parameters.")
@flags.scope
def get(**given: Any) -> None:
    """Show an Application and its objects.

    \b
    ebbtide app get shop --show-operation
    """
    from ebbtide.cli.applications import actions

    actions.show(Scope.take(given), **given)


@app.command()
@click.argument("name")
@click.option("--refresh", is_flag=True, expose_value=False, help="Always so: the source is read afresh.")
@click.option("--hard-refresh", is_flag=True, help="Use no cached manifests.")
@click.option("--server-side-diff", is_flag=True, expose_value=False, help="Always so.")
@flags.revisions
@click.option("--exit-code/--no-exit-code", default=True, help="Whether a difference sets the exit code.")
@click.option(
    "--diff-exit-code", type=click.IntRange(0, 255), default=1, show_default=True, help="That code."
)
@flags.scope
@repo_server_flags
def diff(exit_code: bool, diff_exit_code: int, **given: Any) -> None:
    """Compare an Application's source with its cluster. Exit 1 if they differ.

    \b
    ebbtide app diff shop --revision main
    """
    revisions = flags.take_revisions(given)
    from ebbtide.cli.applications import direct

    if direct.diff(Scope.take(given), revisions, **given) and exit_code:
        raise SystemExit(diff_exit_code)


@app.command()
@click.argument("names", nargs=-1)
@click.option("-f", "--filename", metavar="FILE", help="Run the Applications in a file, with no controller.")
@flags.selector
@flags.projects()
@click.option("--prune", is_flag=True, help="Delete objects that the source no longer has.")
@click.option("--dry-run", is_flag=True, help="Change nothing in the destination.")
@click.option("--force", is_flag=True, help="With --replace, recreate what cannot be updated.")
@click.option("--strategy", type=flags.one_of("hook", "apply"), help="With apply, hooks do not run.")
@click.option("--replace", is_flag=True, help="Short for -o Replace=true.")
@click.option("--server-side", is_flag=True, help="Short for -o ServerSideApply=true.")
@click.option("--apply-out-of-sync-only", is_flag=True, help="Short for -o ApplyOutOfSyncOnly=true.")
@click.option(
    "-o",
    "--output",
    "--sync-option",
    "either",
    multiple=True,
    metavar="FORMAT|OPTION",
    help="wide, json or yaml, or a sync option such as ConfigGC=true. Repeats.",
)
@flags.revisions
@flags.resources
@click.option("--retry-limit", type=int, help="How often to retry; below 0, for ever.")
@click.option("--retry-backoff-duration", callback=flags.duration, help="The base of the pause, such as 5s.")
@click.option("--retry-backoff-factor", type=click.IntRange(min=1), help="How fast the pause grows.")
@click.option("--retry-backoff-max-duration", callback=flags.duration, help="The longest pause.")
@click.option("--info", multiple=True, metavar="NAME=VALUE", help="A note on the operation. Repeats.")
@click.option("--async", "detach", is_flag=True, help="Do not wait for the operation.")
@click.option("-y", "--yes", "--assumeYes", "yes", is_flag=True, help="With -f, do not ask before deleting.")
@click.option("--confirm-deletion", is_flag=True, help="With -f, confirm objects marked Prune=confirm.")
@flags.scope
@repo_server_flags
def sync(filename: str | None, either: tuple[str, ...], detach: bool, **given: Any) -> None:
    """Sync Applications, and wait for the operation to end.

    \b
    ebbtide app sync shop --prune -o ConfigGC=true
    ebbtide app sync -f application.yaml
    """
    scope, revisions = Scope.take(given), flags.take_revisions(given)
    switched = [f"{option}=true" for key, option in _SWITCHES.items() if given.pop(key)]
    options = flags.sync_options([*switched, *(item for item in either if "=" in item)])
    *_, output = formats = ["wide", *(item.strip().lower() for item in either if "=" not in item)]
    for each in formats:
        if each not in _FORMATS:
            raise click.UsageError(f"{each!r} is not wide, json or yaml; a sync option is written Name=value")
    if not all("=" in item for item in given["info"]):
        raise click.UsageError("--info is written NAME=VALUE")
    local = {key: given.pop(key) for key in ("yes", "confirm_deletion", "allow_local", "repo_server")}
    from ebbtide.cli.applications import actions, direct
    from ebbtide.cli.applications.operations import Order

    order = Order(options=options, revisions=revisions, **given)
    if filename is None:
        scope.require_choice()
        if local["confirm_deletion"] or local["allow_local"] or local["repo_server"]:
            raise click.UsageError(
                "--repo-server, --confirm-deletion and --allow-local-repositories go with -f"
            )
        actions.sync(scope, order, output, detach)
    elif scope.names or scope.selector or scope.projects:
        raise click.UsageError("give either -f or the Applications to sync")
    elif detach or output == "yaml" or order != Order(order.prune, order.dry_run, options, revisions):
        raise click.UsageError(
            "--async, --force, --strategy, --resource, --retry-*, --info and -o yaml cannot be used with -f"
        )
    else:
        direct.sync(scope, filename, order, output, **local)


@app.command()
@click.argument("names", nargs=-1)
@flags.selector
@click.option("--sync", is_flag=True, help="Until Synced.")
@click.option("--health", is_flag=True, help="Until Healthy.")
@click.option("--operation", is_flag=True, help="Until no operation is pending.")
@click.option("--suspended", is_flag=True, help="Until Suspended.")
@click.option("--degraded", is_flag=True, help="Until Degraded.")
@click.option("--delete", is_flag=True, help="Until it has gone.")
@flags.resources
@flags.output(*_FORMATS, "name")
@flags.scope
def wait(delete: bool, output: str, **given: Any) -> None:
    """Wait for Applications: by default until Synced and Healthy, with no operation pending.

    \b
    ebbtide app wait shop --health --timeout 300
    """
    scope = Scope.take(given)
    scope.require_choice()
    if delete and any(given.values()):
        raise click.UsageError("--delete cannot be combined with another condition")
    from ebbtide.cli.applications import actions
    from ebbtide.cli.applications.waiting import Until

    actions.wait(scope, None if delete else Until.of(**given), output)


@app.command()
@click.argument("names", nargs=-1)
@flags.selector
@click.option("--cascade/--no-cascade", default=True, help="With --cascade=false, its objects stay.")
@click.option(
    "-p",
    "--propagation-policy",
    type=flags.one_of("foreground", "background"),
    help="How objects are deleted.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--wait", is_flag=True, help="Wait until it has gone.")
@flags.scope
def delete(**given: Any) -> None:
    """Delete Applications, and their objects.

    \b
    ebbtide app delete shop --wait
    ebbtide app delete shop --cascade=false
    """
    scope = Scope.take(given)
    scope.require_choice()
    if given["propagation_policy"] and not given["cascade"]:
        raise click.UsageError("--propagation-policy cannot be combined with --cascade=false")
    if given["cascade"] and not given["yes"] and not can_ask():
        raise click.UsageError("there is no terminal to ask before deleting; pass --yes")
    from ebbtide.cli.applications import actions

    actions.delete(scope, **given)


@app.command()
@click.argument("name")
@flags.output("wide", "id")
@flags.scope
def history(output: str, **given: Any) -> None:
    """Show an Application's past syncs.

    \b
    ebbtide app history shop
    """
    from ebbtide.cli.applications import actions

    actions.show_history(Scope.take(given), output)


@app.command()
@click.argument("name")
@click.argument("entry", metavar="[ID]", type=click.IntRange(min=0), required=False)
@click.option("--prune", is_flag=True, help="Delete objects that the older source does not have.")
@flags.output(*_FORMATS)
@flags.scope
def rollback(**given: Any) -> None:
    """Sync an Application to an entry of its history: by default, the one before the last.

    \b
    ebbtide app rollback shop 3
    """
    from ebbtide.cli.applications import actions

    actions.rollback(Scope.take(given), **given)


@app.command("terminate-op")
@click.argument("name")
@flags.scope
def terminate_op(**given: Any) -> None:
    """Stop an Application's running operation.

    \b
    ebbtide app terminate-op shop
    """
    from ebbtide.cli.applications import actions

    actions.terminate(Scope.take(given))


@app.command("confirm-deletion")
@click.argument("name")
@flags.scope
def confirm_deletion(**given: Any) -> None:
    """Let a waiting sync or deletion remove objects marked Prune=confirm or Delete=confirm.

    \b
    ebbtide app confirm-deletion shop
    """
    from ebbtide.cli.applications import actions

    actions.confirm_deletion(Scope.take(given))
