"""The demo with the real Argo CD: it installs the platform twice, and deletes it once."""

import asyncio
from contextlib import ExitStack

import click

from ebbtide import kube
from ebbtide.argo.application import RESOURCE, RESOURCES_FINALIZER
from ebbtide.cli.playground import examples
from ebbtide.cli.playground.demonstration import check_nothing_left, everything_finalizing, show_stuck
from ebbtide.cli.playground.examples import heading
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, text
from ebbtide.sandbox import Sandbox, argocd

_APP = "platform"
_PARTS = (argocd.REDIS, argocd.REPO_SERVER, argocd.APPLICATION_CONTROLLER)
_PATIENCE = 10  # Seconds. Each clean-up in the platform takes half of one.
_READY_WITHIN = 120


def play() -> None:
    heading("Starting a real control plane and the real Argo CD, which installs examples/platform")
    with Sandbox(argocd=_PARTS) as sandbox, ExitStack() as commands:
        asyncio.run(_install(sandbox))
        heading("Asking Argo CD to delete it, as `argocd app delete platform` does")
        show_stuck(asyncio.run(_delete(sandbox)), sandbox, _PATIENCE)
        examples.runner(sandbox, commands)(f"ebbtide why application/{_APP} -n {argocd.NAMESPACE}")
    heading("Starting afresh, with the same platform under Argo CD")
    with Sandbox(argocd=_PARTS) as sandbox, ExitStack() as commands:
        asyncio.run(_install(sandbox))
        examples.runner(sandbox, commands)(f"ebbtide teardown --argocd {_APP} --yes")
        asyncio.run(check_nothing_left(sandbox))
    click.echo("The sandbox has stopped. To play in one yourself, run: ebbtide sandbox --argocd")


def directions(sandbox: Sandbox) -> str:
    """How to reach the sandbox's Argo CD. Its password is a Secret's value, so this says where to read it."""
    real = sandbox.argocd
    read = f"{real.program} admin initial-password -n {real.namespace}"
    return "\n".join(
        (
            f"Argo CD's API is at {real.url}, with its Applications in the namespace {real.namespace}.",
            "Its user is admin. To read the password, and to log in:",
            f"  {read}",
            f"  {real.program} login {real.address(argocd.API_SERVER)} --plaintext --username admin",
        )
    )


async def _install(sandbox: Sandbox) -> None:
    repository = examples.repository(sandbox.directory / "repository")
    application = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": _APP, "namespace": argocd.NAMESPACE, "finalizers": [RESOURCES_FINALIZER]},
        "spec": {
            "project": "default",
            "source": {"repoURL": repository.as_uri(), "path": f"examples/{_APP}"},
            "destination": {"name": "in-cluster", "namespace": "default"},
            "syncPolicy": {"automated": {}},
        },
    }

    def settled(live: Obj | None) -> bool:
        fields = ("sync.status", "health.status", "operationState.phase")
        return [text(live, f"status.{field}") for field in fields] == ["Synced", "Healthy", "Succeeded"]

    async with kube.connect(sandbox.kubeconfig) as client:
        await client.create(RESOURCE, application)
        try:
            async with asyncio.timeout(_READY_WITHIN):
                while not settled(await client.get(RESOURCE, argocd.NAMESPACE, _APP)):
                    sandbox.check()
                    await asyncio.sleep(0.2)
        except TimeoutError:
            raise EbbtideError(f"Argo CD did not install the platform in {_READY_WITHIN} seconds") from None
    click.echo(f"Argo CD says Synced and Healthy. In the cloud: {', '.join(sandbox.cloud())}")


async def _delete(sandbox: Sandbox) -> list[str]:
    """What is still waiting for a finalizer after a while."""
    async with kube.connect(sandbox.kubeconfig) as client:
        await client.delete(RESOURCE, argocd.NAMESPACE, _APP)
        await asyncio.sleep(_PATIENCE)
        return await everything_finalizing(client)
