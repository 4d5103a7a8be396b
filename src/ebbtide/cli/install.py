"""The command that installs the controller, `ebbtide protect`, or both."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from ebbtide.cli import flags
from ebbtide.cli.terminal import paint, warn

if TYPE_CHECKING:
    from ebbtide.argo.install import Choices
    from ebbtide.model.objects import Obj

_ADDRESSES = ("--redis", "--repo-server")


@click.command()
@click.option("--protect", is_flag=True, help="Install `ebbtide protect`, which needs no controller.")
@click.option("--controller", is_flag=True, help="With --protect, install the controller too.")
@click.option(
    "--mode", type=flags.Word(["warn", "enforce"]), help="The mode of protect. [default: as before, or warn]"
)
@click.option("-n", "--namespace", help="Where it runs. [default: argocd, and for protect, ebbtide]")
@click.option("--image", default="", help="An image with ebbtide, git, helm and kustomize on its PATH.")
@click.option("-o", "--output", metavar="yaml", help="Print the objects, and touch no cluster.")
@flags.served_namespaces
@click.option("--redis", metavar="HOST:PORT", help="Argo CD's Redis, for the controller. Empty removes it.")
@click.option("--repo-server", metavar="HOST:PORT", help="Argo CD's repo server, likewise.")
@click.option(
    "--repo-server-plaintext/--no-repo-server-plaintext", default=None, help="Talk to that without TLS."
)
@click.option(
    "--beside-argocd/--no-beside-argocd",
    default=None,
    help="Take only the Applications that are handed over.",
)
@flags.context
@flags.kubeconfig
def install(
    protect: bool,
    controller: bool,
    mode: str | None,
    namespace: str | None,
    image: str,
    output: str | None,
    context: str | None,
    kubeconfig: str | None,
    **passed_on: str | bool | None,
) -> None:
    """Install the controller, with the CRDs and default project if they are missing, or protect.

    \b
    ebbtide install --image registry.example.com/ebbtide:1
    ebbtide install --protect --mode enforce --image registry.example.com/ebbtide:1
    ebbtide install --redis argocd-redis:6379 --repo-server argocd-repo-server:8081 --beside-argocd
    ebbtide install -n gitops -o yaml
    """
    controller = controller or not protect
    given = {f"--{key.replace('_', '-')}": value for key, value in passed_on.items()}
    if output is not None and output.strip().lower() != "yaml":
        raise click.UsageError(f"{output!r} is not an output format; the only one is yaml")
    if mode and not protect:
        raise click.UsageError("--mode is for protect; add --protect")
    if not controller and (stray := [flag for flag, value in given.items() if value is not None]):
        raise click.UsageError(f"{stray[0]} is for the controller; add --controller")
    _check_addresses(given)

    import yaml

    from ebbtide.argo.install import Choices
    from ebbtide.cli.actions import interruptibly

    chosen = Choices(controller, protect, namespace and namespace.strip(), image.strip(), mode, given)
    if output:
        objects = chosen.objects()
        click.echo(yaml.safe_dump_all(objects, sort_keys=False), nl=False)
    else:
        replace(chosen, controller_flags={}).objects()  # Bad input is refused before any cluster is asked.
        objects = interruptibly(lambda: _install(chosen, kubeconfig, context))
    _explain(objects, printed=bool(output))


def _check_addresses(given: dict[str, str | bool | None]) -> None:
    """By the controller's own flags, so that a slip shows here, and not in a Pod that keeps failing."""
    from ebbtide.cli.redis_flags import redis_flags
    from ebbtide.cli.repo_server_flags import repo_server_flags

    written = {flag: str(given[flag] or "").strip() for flag in _ADDRESSES}
    parser = click.command("install")(redis_flags(repo_server_flags(lambda **_: None)))
    try:
        parser.main([f"{flag}={value}" for flag, value in written.items() if value], standalone_mode=False)
    except click.UsageError as error:
        raise click.UsageError(error.message) from None


async def _install(chosen: "Choices", kubeconfig: str | None, context: str | None) -> "list[Obj]":
    from ebbtide import kube
    from ebbtide.argo import install

    async with kube.connect(kubeconfig, context) as client:
        client.on_warning = warn
        objects = await chosen.objects_for(client)
        async for ref, outcome in install.install(client, objects):
            colour = {"created": "green", "updated": "yellow"}.get(outcome, "")
            click.echo(f"{paint(f'{outcome:<9}', colour)}  {paint(str(ref))}")
    return objects


def _explain(objects: "list[Obj]", *, printed: bool) -> None:
    from ebbtide.argo.install import LOCAL_IMAGE
    from ebbtide.model.objects import tables

    containers = [each for obj in objects for each in tables(obj, "spec.template.spec.containers")]
    if local := [f"`ebbtide {each['name']}`" for each in containers if each["image"] == LOCAL_IMAGE]:
        warn(
            f"no image of Ebbtide is published, so the Deployment names {LOCAL_IMAGE}, which starts only on "
            f"nodes that have it. Build an image and pass --image, or run {' and '.join(local)} yourself."
        )
    if printed and any(word.startswith(_ADDRESSES) for each in containers for word in each["command"]):
        warn(
            "if NetworkPolicies guard Argo CD's Redis and repo server, as in its stock install, add one that "
            "admits the Pods of ebbtide-controller. Without -o, the install looks and adds what is needed."
        )
    warns = any(each["name"] == "protect" and "--mode=enforce" not in each["command"] for each in containers)
    if warns and not printed:
        click.echo(
            "\nIn warn mode nothing is held, and `ebbtide protect status` shows what would have been."
            "\nTo hold deletions, run: ebbtide install --protect --mode enforce"
        )
