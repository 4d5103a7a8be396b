"""The demo: one platform, deleted two ways, each on a fresh sandbox."""

import asyncio

import click

import ebbtide
from ebbtide import kube
from ebbtide.cli import plan_text
from ebbtide.cli.actions import operate
from ebbtide.cli.flags import Flags
from ebbtide.cli.playground.examples import FOLDER, heading
from ebbtide.cli.terminal import paint
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import ref_of
from ebbtide.sandbox import Sandbox

_PATIENCE = 8  # Seconds. Each clean-up in the platform takes half of one.


def play() -> None:
    app = ebbtide.load("platform", FOLDER / "platform")
    heading("Starting a real control plane, and installing examples/platform")
    with Sandbox() as sandbox:
        asyncio.run(_all_at_once(sandbox, app))
    heading("Starting afresh, with the same platform")
    with Sandbox() as sandbox:
        asyncio.run(_in_order(sandbox, app))
    click.echo("The sandbox has stopped. To play in one yourself, run: ebbtide sandbox")


async def _install(sandbox: Sandbox, app: ebbtide.App) -> list[ebbtide.Ref]:
    async with ebbtide.connect(sandbox.kubeconfig) as cluster:
        plan = await cluster.plan(ebbtide.Sync(app))
        events = [event async for event in cluster.run(plan, timeout=60)]
    applied = [
        e.step.ref for e in events if isinstance(e, ebbtide.Finished) and e.step.action.writes and e.step.ref
    ]
    click.echo(f"{len(applied)} objects are healthy. In the cloud: {', '.join(sandbox.cloud())}")
    return applied


async def _all_at_once(sandbox: Sandbox, app: ebbtide.App) -> None:
    refs = await _install(sandbox, app)
    heading("Deleting everything at once, as Argo CD, Helm and kubectl do")
    async with kube.connect(sandbox.kubeconfig) as client:
        await delete_at_once(client, refs)
        await asyncio.sleep(_PATIENCE)
        show_stuck(await everything_finalizing(client), sandbox, _PATIENCE)


def show_stuck(stuck: list[str], sandbox: Sandbox, seconds: int) -> None:
    if not stuck:
        raise ebbtide.EbbtideError("the all-at-once deletion won its race this time; run the demo again")
    click.echo(f"After {seconds} seconds their controllers have gone, and these will wait for ever:")
    click.echo("\n".join(f"{paint('stuck   ', 'red')} {line}" for line in stuck))
    click.echo("\n".join(f"{paint('leaked  ', 'red')} {name}" for name in sandbox.cloud()))


async def delete_at_once(client: kube.Client, refs: list[ebbtide.Ref]) -> set[Resource]:
    discovery = await client.discover()
    targets = [
        (resource, ref) for ref in refs if ref.kind != kinds.CRD and (resource := discovery.find(ref.kind))
    ]
    await asyncio.gather(*(client.delete(resource, ref.namespace, ref.name) for resource, ref in targets))
    return {resource for resource, _ in targets}


async def _in_order(sandbox: Sandbox, app: ebbtide.App) -> None:
    await _install(sandbox, app)
    async with ebbtide.connect(sandbox.kubeconfig) as cluster:
        heading("ebbtide plan platform --delete")
        click.echo(plan_text.render(await cluster.plan(ebbtide.Delete(app))))
        heading("ebbtide delete platform --yes")
        await operate(cluster, ebbtide.Delete(app), Flags(yes=True, timeout=60))
    await check_nothing_left(sandbox)


async def check_nothing_left(sandbox: Sandbox) -> None:
    async with kube.connect(sandbox.kubeconfig) as client:
        left = await everything_finalizing(client) + sandbox.cloud()
    if left:
        raise ebbtide.EbbtideError(f"the teardown left {', '.join(left)}")
    heading("Nothing is stuck, and nothing is left in the cloud")


async def everything_finalizing(client: kube.Client) -> list[str]:
    """Each object that has a controller's finalizer, with those finalizers."""
    resources = [resource for resource in (await client.discover()).preferred() if "list" in resource.verbs]
    lists = await asyncio.gather(*(client.list(resource, metadata_only=True) for resource in resources))
    held = (obj for objects in lists for obj in objects if added_finalizers(obj))
    return sorted(f"{ref_of(obj)}: {', '.join(added_finalizers(obj))}" for obj in held)
