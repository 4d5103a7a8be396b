"""The commands' flags and help. Their work is imported on use."""

from typing import TYPE_CHECKING, Any

import click

from ebbtide.cli.applications import flags
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.flags import checkouts, combined
from ebbtide.cli.repo_server_flags import repo_server_flags
from ebbtide.cli.sets.flags import Removal, removal_flags

if TYPE_CHECKING:
    from ebbtide.sources.remote.repo_server.address import RepoServerAddress

_FORMATS = ("wide", "json", "yaml")
_files = combined(
    click.argument("files", nargs=-1),
    click.option("-f", "--filename", "more", multiple=True, metavar="FILE", help="The same as an argument."),
    click.option("--allow-local-repositories", "allow_local", is_flag=True, help="Permit file:// addresses."),
)


def _take_files(given: dict[str, Any]) -> list[str]:
    if not (files := [*given.pop("files"), *given.pop("more")]):
        raise click.UsageError("give a file that holds an ApplicationSet, or - for standard input")
    return files


@click.group(cls=flags.Group)
def appset() -> None:
    """Work with ApplicationSets, each named NAME or NAMESPACE/NAME."""


@appset.command()
@_files
@click.option("--offline", is_flag=True, help="Use no cluster, but the Secrets and ConfigMaps in the files.")
@checkouts
@flags.output(*_FORMATS, "name")
@flags.scope
@repo_server_flags
def generate(**given: Any) -> None:
    """Show the Applications that sets generate. Files that hold cluster Secrets imply --offline.

    \b
    ebbtide appset generate fleet.yaml clusters.yaml -o yaml
    """
    files = _take_files(given)
    from ebbtide.cli.sets import writing

    writing.generate(Scope.take(given), files, **given)


@appset.command()
@_files
@click.option("--upsert", is_flag=True, help="Update a set that exists and differs.")
@click.option("--dry-run", is_flag=True, help="Show what it would generate, and change nothing.")
@click.option("--wait", is_flag=True, help="Wait until the controller has made its Applications.")
@flags.output(*_FORMATS)
@flags.scope
@repo_server_flags
def create(**given: Any) -> None:
    """Check ApplicationSets, and create them.

    \b
    ebbtide appset create fleet.yaml --upsert --wait
    """
    files = _take_files(given)
    from ebbtide.cli.sets import writing

    writing.create(Scope.take(given), files, **given)


@appset.command("list")
@flags.output(*_FORMATS, "name")
@flags.selector
@flags.projects("-p")
@flags.scope
def list_sets(output: str, **given: Any) -> None:
    """List ApplicationSets.

    \b
    ebbtide appset list -p platform
    """
    from ebbtide.cli.sets import showing

    showing.show_all(Scope.take(given), output)


@appset.command()
@click.argument("name")
@flags.output(*_FORMATS)
@flags.scope
def get(output: str, **given: Any) -> None:
    """Show a set, its conditions and its Applications.

    \b
    ebbtide appset get fleet
    """
    from ebbtide.cli.sets import showing

    showing.show(Scope.take(given), output)


@appset.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--cascade/--no-cascade", default=True, help="With --cascade=false, its Applications stay.")
@removal_flags()
@repo_server_flags
def delete(cascade: bool, repo_server: "RepoServerAddress | None", **given: Any) -> None:
    """Delete sets, with their Applications and all that those deployed, in order.

    \b
    ebbtide appset delete platform --dry-run
    ebbtide appset delete platform --wait
    """
    removal = Removal.take(given)
    from ebbtide.cli.sets import deleting

    deleting.delete(Scope.take(given), removal, cascade, repo_server)


@appset.command("confirm-deletion")
@click.argument("name")
@click.argument("applications", metavar="[APP]...", nargs=-1)
@flags.scope
def confirm_deletion(applications: tuple[str, ...], **given: Any) -> None:
    """Let a set delete the many Applications that it no longer generates: these, or all that it lists now.

    \b
    ebbtide appset confirm-deletion fleet
    """
    from ebbtide.cli.sets import deleting

    deleting.confirm(Scope.take(given), applications)


@click.group(cls=flags.Group)
def cluster() -> None:
    """Work with destination clusters, each given by its name, its server or its Secret."""


@cluster.command("list")
@flags.output(*_FORMATS)
@flags.scope
def list_clusters(output: str, **given: Any) -> None:
    """List the clusters that have a Secret.

    \b
    ebbtide cluster list -n argocd
    """
    from ebbtide.cli.sets import clusters

    clusters.show_all(Scope.take(given), output)


@cluster.command()
@click.argument("name")
@removal_flags()
@repo_server_flags
def retire(repo_server: "RepoServerAddress | None", **given: Any) -> None:
    """Take a cluster out of every generator, and delete its generated apps and their objects, in order.

    \b
    ebbtide cluster retire west --dry-run
    ebbtide cluster retire west --wait
    """
    removal = Removal.take(given)
    from ebbtide.cli.sets import clusters

    clusters.retire(Scope.take(given), removal, repo_server, abandon=False)


@cluster.command()
@click.argument("name")
@removal_flags(overrides=False)
@repo_server_flags
def abandon(repo_server: "RepoServerAddress | None", **given: Any) -> None:
    """Take a cluster out of every generator and delete its generated apps, but leave their objects there.

    \b
    ebbtide cluster abandon west --dry-run
    """
    removal = Removal.take(given)
    from ebbtide.cli.sets import clusters

    clusters.retire(Scope.take(given), removal, repo_server, abandon=True)
