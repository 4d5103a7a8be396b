"""The command that installs the controller."""

import click

from ebbtide.cli import flags
from ebbtide.cli.terminal import paint, warn


@click.command()
@click.option("-n", "--namespace", default="argocd", show_default=True, help="The controller's namespace.")
@click.option("--image", default="", help="An image with ebbtide, git, helm and kustomize on its PATH.")
@click.option("-o", "--output", metavar="yaml", help="Print the objects, and touch no cluster.")
@flags.served_namespaces
@flags.context
@flags.kubeconfig
def install(
    namespace: str,
    image: str,
    output: str | None,
    context: str | None,
    kubeconfig: str | None,
    **served: str | None,
) -> None:
    """Install the controller, with the CRDs and default project if they are missing.

    \b
    ebbtide install --image registry.example.com/ebbtide:1
    ebbtide install -n gitops -o yaml
    """
    if output is not None and output.strip().lower() != "yaml":
        raise click.UsageError(f"{output!r} is not an output format; the only one is yaml")

    import yaml

    from ebbtide.argo.install import manifests
    from ebbtide.cli.actions import interruptibly

    namespace, image = namespace.strip(), image.strip()
    given = {f"--{key.replace('_', '-')}": value for key, value in served.items()}
    objects = manifests(
        namespace, image, _passed_on(given, [])
    )  # Bad input is refused before any cluster is asked.
    if output:
        click.echo(yaml.safe_dump_all(objects, sort_keys=False), nl=False)
        _explain(image)
        return
    interruptibly(lambda: _install(namespace, image, given, kubeconfig, context))


def _passed_on(given: dict[str, str | None], command: list[str]) -> list[str]:
    """A flag that is not given stays as the installed `command` has it, and an empty one goes."""
    present = {flag: value for flag, _, value in (each.partition("=") for each in command)}
    values = {
        flag: present.get(flag, "") if value is None else value.strip() for flag, value in given.items()
    }
    return [f"{flag}={value}" for flag, value in sorted(values.items()) if value]


async def _install(
    namespace: str, image: str, given: dict[str, str | None], kubeconfig: str | None, context: str | None
) -> None:
    from ebbtide import kube
    from ebbtide.argo import install

    async with kube.connect(kubeconfig, context) as client:
        client.on_warning = warn
        live = await install.installed(client, namespace)
        image = image or live.get("image", "")
        objects = install.manifests(namespace, image, _passed_on(given, live.get("command", [])))
        async for ref, outcome in install.install(client, objects):
            colour = {"created": "green", "updated": "yellow"}.get(outcome, "")
            click.echo(f"{paint(f'{outcome:<9}', colour)}  {paint(str(ref))}")
    _explain(image)


def _explain(image: str) -> None:
    from ebbtide.argo.install import LOCAL_IMAGE

    if image in ("", LOCAL_IMAGE):
        warn(
            f"no image of Ebbtide is published, so the Deployment names {LOCAL_IMAGE}, which starts only on "
            "nodes that have it. Build an image and pass --image, or run `ebbtide controller` yourself."
        )
