"""The command that runs the controller."""

import resource
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from ebbtide.cli import flags, startup
from ebbtide.cli.redis_flags import redis_flags
from ebbtide.cli.repo_server_flags import repo_server_flags

if TYPE_CHECKING:
    from ebbtide.controller.argocd_cache.address import RedisAddress
    from ebbtide.sources.remote.repo_server.address import RepoServerAddress


@click.command()
@click.option(
    "-n", "--namespace", default="argocd", show_default=True, help="Where the Applications and settings are."
)
@click.option("--context", help="The kubeconfig context.")
@click.option(
    "--kubeconfig", metavar="FILE", help="[default: $KUBECONFIG, ~/.kube/config, or the Pod's account]"
)
@click.option(
    "--listen",
    default="127.0.0.1:8082",
    show_default=True,
    metavar="[HOST:]PORT",
    help="For probes, metrics and webhooks.",
)
@flags.served_namespaces
@click.option("--beside-argocd", is_flag=True, help="Take only the Applications that have been handed over.")
@click.option("--observe", is_flag=True, help="Write nothing, and report what would be done.")
@click.option(
    "--health-scripts",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Lua checks, as GROUP/KIND/health.lua.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep repositories. [default: your cache folder]",
)
@click.option("--allow-local-repositories", "allow_local", is_flag=True, help="Permit file:// addresses.")
@repo_server_flags
@redis_flags
@flags.logging
def controller(
    namespace: str,
    context: str | None,
    kubeconfig: str | None,
    listen: str,
    application_namespaces: str | None,
    applicationset_namespaces: str | None,
    beside_argocd: bool,
    observe: bool,
    health_scripts: Path | None,
    cache: Path | None,
    allow_local: bool,
    repo_server: "RepoServerAddress | None",
    redis: "RedisAddress | None",
    log_format: Literal["json", "text"],
    log_level: str,
) -> None:
    """Keep clusters as Argo CD's Applications say they should be, until stopped.

    \b
    ebbtide controller -n argocd
    ebbtide controller -n argocd --redis argocd-redis:6379
    ebbtide controller -n argocd --observe --log-format text
    """
    from ebbtide import kube
    from ebbtide.argo.values import listed
    from ebbtide.cli.actions import until_stopped
    from ebbtide.controller import logs
    from ebbtide.controller.control_plane import Namespaces
    from ebbtide.controller.manager import Configuration, run_controller
    from ebbtide.controller.standalone import repository_cache

    async def serve() -> None:
        patterns = application_namespaces, applicationset_namespaces
        chosen = Configuration(
            namespace,
            listen,
            cache or repository_cache(),
            health_scripts,
            beside_argocd,
            observe,
            allow_local,
            Namespaces(*(None if each is None else listed(each) for each in patterns)),
            repo_server,
            redis,
        )
        async with kube.connect(kubeconfig, context) as client:
            await run_controller(client, chosen)

    logs.configure(log_format, log_level)
    if redis:  # Every kind may then be watched, each over a connection of its own.
        with suppress(ValueError):  # macOS refuses a limit of infinity.
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    startup.collect_less_often()
    until_stopped(serve)
