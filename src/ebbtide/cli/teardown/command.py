"""The `teardown` command."""

import re
from typing import Any

import click

from ebbtide.cli import flags
from ebbtide.cli.flags import Flags
from ebbtide.cli.repo_server_flags import repo_server_flags
from ebbtide.cli.terminal import can_ask

_FORMATS = ("text", "json")
_OWNERS = {
    "argocd": ("APP", "An Argo CD Application, by default in argocd."),
    "argocd-appset": ("SET", "An ApplicationSet with its Applications, by default in argocd."),
    "helm": ("RELEASE", "A Helm release."),
    "flux": ("KUSTOMIZATION", "A Flux Kustomization, by default in flux-system."),
    "kapp": ("APP", "A kapp app."),
}
_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"


def _names(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    """Kubernetes' names are lower-case, so another case can mean nothing else."""
    names = list(dict.fromkeys(name.strip().lower() for name in given))
    plain = option.name == "namespaces"
    for name in names:
        if not re.fullmatch(_NAME if plain else f"({_NAME}/)?{_NAME}", name):
            raise click.BadParameter(f"{name!r} is not {'a name' if plain else 'NAME or NAMESPACE/NAME'}")
    return names


@click.command()
@flags.combined(
    *(
        click.option(f"--{tool}", multiple=True, metavar=metavar, callback=_names, help=text)
        for tool, (metavar, text) in _OWNERS.items()
    )
)
@flags.filenames("The objects that a file, a folder, - or a Kustomize folder names.")
@click.option(
    "--whole-namespace",
    "namespaces",
    multiple=True,
    metavar="NS",
    callback=_names,
    help="A Namespace and all that is in it.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan, and write nothing.")
@click.option("--ignore-not-found", is_flag=True, help="Succeed though an owner does not exist.")
@flags.output(_FORMATS, or_option=True)
@flags.sync_options(deletion_only=True, also=["--take-over"])
@flags.consent
@flags.cluster
@repo_server_flags
def teardown(namespaces: list[str], dry_run: bool, ignore_not_found: bool, **given: Any) -> None:
    """Remove, in order, what another tool installed.

    Each of the first seven options repeats, and all that they name goes as one graph. An owner is NAME or
    NAMESPACE/NAME. Whatever would restore it is paused, and its record is deleted last.

    \b
    ebbtide teardown --helm shop -n shop --dry-run
    ebbtide teardown --argocd shop --flux infrastructure --yes
    """
    owners = {tool: given.pop(tool.replace("-", "_")) for tool in _OWNERS}
    repo_server = given.pop("repo_server")
    chosen = Flags.parse(given, _FORMATS)
    if not (any(owners.values()) or chosen.sources or namespaces):
        raise click.UsageError(f"say what is to go, with --{', --'.join(_OWNERS)}, -f or --whole-namespace")
    if chosen.namespace is not None:
        chosen.namespace = chosen.namespace.strip().lower()
        if not re.fullmatch(_NAME, chosen.namespace):
            raise click.BadParameter(f"{chosen.namespace!r} is not a name", param_hint="-n")

    if not (dry_run or chosen.yes or can_ask("-" in chosen.sources)):
        raise click.UsageError("there is no terminal to ask before deleting; pass --yes, or --dry-run")
    from ebbtide.cli.teardown.action import tear_down

    tear_down(chosen, owners, namespaces, repo_server, dry_run=dry_run, ignore_not_found=ignore_not_found)
