"""The demo with the real Argo CD: it deletes the platform twice, alone and under `ebbtide protect`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import click

from ebbtide import kube
from ebbtide.argo.application import RESOURCE, RESOURCES_FINALIZER
from ebbtide.cli.playground import examples
from ebbtide.cli.playground.demonstration import check_nothing_left, everything_finalizing, show_stuck
from ebbtide.cli.playground.examples import heading
from ebbtide.cli.terminal import paint
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import text
from ebbtide.model.refs import Ref
from ebbtide.protect import events, registration
from ebbtide.sandbox import Sandbox, argocd

_APP = "platform"
_PARTS = (argocd.REDIS, argocd.REPO_SERVER, argocd.APPLICATION_CONTROLLER)
_PATIENCE = 10  # Seconds. Each clean-up in the platform takes half of one.
_WITHIN = 120  # Seconds, for whatever should finish.
_DELETING = "Asking Argo CD to delete it, as `argocd app delete platform` does"


def play() -> None:
    heading("Starting a real control plane and the real Argo CD, which installs examples/platform")
    with Sandbox(argocd=_PARTS) as sandbox, ExitStack() as commands:
        asyncio.run(_install(sandbox))
        heading(_DELETING)
        show_stuck(asyncio.run(_delete(sandbox)), sandbox, _PATIENCE)
        examples.runner(sandbox, commands)(f"ebbtide why application/{_APP} -n {argocd.NAMESPACE}")
    heading("Starting afresh, with the same Argo CD and the same platform")
    with Sandbox(argocd=_PARTS) as sandbox, ExitStack() as commands:
        asyncio.run(_install(sandbox))
        run = examples.runner(sandbox, commands)
        run("ebbtide protect --mode enforce --listen 0 --log-format text --log-level warning &")
        asyncio.run(_await_protection(sandbox))
        heading(_DELETING)
        asyncio.run(_delete_under_protection(sandbox))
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

    async def settled(client: kube.Client) -> bool:
        live = await client.get(RESOURCE, argocd.NAMESPACE, _APP)
        fields = ("sync.status", "health.status", "operationState.phase")
        return [text(live, f"status.{field}") for field in fields] == ["Synced", "Healthy", "Succeeded"]

    async with kube.connect(sandbox.kubeconfig) as client:
        await client.create(RESOURCE, application)
        await _until(sandbox, lambda: settled(client), "Argo CD did not install the platform")
    # Argo CD deletes in the foreground, which stalls on a kind that the garbage collector does not know yet.
    await asyncio.to_thread(sandbox.refresh_garbage_collector)
    click.echo(f"Argo CD says Synced and Healthy. In the cloud: {', '.join(sandbox.cloud())}")


async def _delete(sandbox: Sandbox) -> list[str]:
    """What is still waiting for a finalizer after a while."""
    async with kube.connect(sandbox.kubeconfig) as client:
        await client.delete(RESOURCE, argocd.NAMESPACE, _APP)
        await asyncio.sleep(_PATIENCE)
        return await everything_finalizing(client)


async def _await_protection(sandbox: Sandbox) -> None:
    async with kube.connect(sandbox.kubeconfig) as client:
        await _until(sandbox, lambda: registration.registered_mode(client), "ebbtide protect did not start")
    await asyncio.sleep(1)  # The API server learns of a registration by a watch.
    click.echo("It is registered. Argo CD is as it was, and the manifests have no sync waves.")


async def _delete_under_protection(sandbox: Sandbox) -> None:
    """Shows each workload that is held, and then each thing that has left the cloud."""
    began, in_cloud, shown = time.monotonic(), set(sandbox.cloud()), set[Ref]()

    async def has_gone(client: kube.Client) -> bool:
        gone = await client.get(RESOURCE, argocd.NAMESPACE, _APP) is None
        for report in await events.read(client):
            if report.ref not in shown and report.ref.kind in kinds.WORKLOADS:
                click.echo(f"{paint('held    ', 'yellow')} {report.message}")
                shown.add(report.ref)
        return gone

    async with kube.connect(sandbox.kubeconfig) as client:
        await client.delete(RESOURCE, argocd.NAMESPACE, _APP)
        await _until(sandbox, lambda: has_gone(client), "Argo CD did not delete the platform")
    for name in sorted(in_cloud.difference(sandbox.cloud())):
        click.echo(f"{paint('cleaned ', 'green')} {name}")
    click.echo(
        f"The Application went in {time.monotonic() - began:.0f} seconds. Each controller was held, with its "
        "rights and credentials, until its clean-up was done."
    )


async def _until(sandbox: Sandbox, done: Callable[[], Awaitable[object]], otherwise: str) -> None:
    try:
        async with asyncio.timeout(_WITHIN):
            while not await done():
                sandbox.check()
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise EbbtideError(f"{otherwise} in {_WITHIN} seconds") from None
