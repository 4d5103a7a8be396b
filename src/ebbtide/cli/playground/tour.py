"""The demo, played in the web page."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

import ebbtide
from ebbtide import kube
from ebbtide.cli.playground import examples
from ebbtide.cli.playground.demonstration import delete_at_once
from ebbtide.cli.ui.action import announce, until_interrupted
from ebbtide.explain.why import Connection
from ebbtide.sandbox import Sandbox
from ebbtide.web.apps import Source
from ebbtide.web.console import Console
from ebbtide.web.server import serving

_END = "Look around, and press Ctrl-C in the terminal to stop."


def play(name: str) -> None:
    with examples.staged(name) as (sandbox, run):
        lines = examples.commands(name)
        until_interrupted(platform(sandbox) if name == "platform" else commands(sandbox, lines, run))


async def platform(sandbox: Sandbox) -> None:
    source = Source(ebbtide.Sync(ebbtide.load("platform", examples.FOLDER / "platform")))
    async with AsyncExitStack() as stack:
        console = await _open(stack, sandbox)
        console.source, home = source, str(source.subject)

        async def play(action: str, before: str, during: str, *, asks: bool = True) -> None:
            proposal = await console.propose(source.subject, action)
            place = f"plan/{proposal.id}"
            await console.tell(before, place)
            while asks and proposal.phase == "proposed":  # The page's own button answers.
                await asyncio.sleep(0.1)
            await console.tell(during, place)
            await asyncio.wait([proposal.task or proposal.start()])

        ask = "This is the plan to install a platform. Choose an arrow to see its reason, then press Sync."
        await play("sync", ask, "Each step starts the moment that its own needs are met.")
        at_once = "It is up. Now delete everything at once, as Argo CD, Helm and kubectl do."
        await console.tell(at_once, home, "Delete all at once")
        status = await ebbtide.Cluster(console.client).status("platform", "default")
        await delete_at_once(console.client, [each.ref for each in status.objects])
        stuck = "The controllers went too soon, so the rest waits for ever. Choose a red box to see why."
        await console.tell(stuck, home, "Start afresh")

        await console.tell("Starting a fresh control plane.", home)
        fresh = Sandbox()
        await asyncio.to_thread(stack.enter_context, fresh)
        console.client = await stack.enter_async_context(kube.connect(fresh.kubeconfig))
        console.connection = Connection(kubeconfig=str(fresh.kubeconfig))
        await play("sync", "", "Installing the same platform again.", asks=False)
        ask = "This is the order that Ebbtide has worked out for deleting it. Press Delete."
        await play("delete", ask, "Nothing goes while something that needs it remains.")
        left = ", ".join(fresh.cloud())
        said = (
            f"Left in the cloud: {left}." if left else "Nothing is stuck, and nothing is left in the cloud."
        )
        await console.tell(f"{said} {_END}", f"plan/{list(console.proposals)[-1]}")
        await asyncio.Future()


async def commands(sandbox: Sandbox, lines: Sequence[str], run: Callable[[str], None]) -> None:
    """Each of an example's commands runs in the terminal when the page's button is pressed."""
    async with AsyncExitStack() as stack:
        console = await _open(stack, sandbox)
        for line in lines:
            await console.tell(f"Next: {line}", "", "Run it")
            await console.tell(f"Running: {line}", "")
            await asyncio.to_thread(run, line)
        await console.tell(f"That was all. {_END}", "")
        await asyncio.Future()


async def _open(stack: AsyncExitStack, sandbox: Sandbox) -> Console:
    client = await stack.enter_async_context(kube.connect(sandbox.kubeconfig))
    console = Console(client, Connection(kubeconfig=str(sandbox.kubeconfig)), allow_local=True)
    await console.tell("Starting.", "")
    announce(await stack.enter_async_context(serving(console)))
    return console
