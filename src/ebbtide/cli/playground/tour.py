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
from ebbtide.web.console import Console
from ebbtide.web.proposals import Proposal
from ebbtide.web.server import serving
from ebbtide.web.source import Source

_END = "Look around, and press Ctrl-C in the terminal to stop."


def play(name: str) -> None:
    with examples.staged(name) as (sandbox, run):
        is_platform = name == "platform"  # It has a tour of its own, and no README of commands.
        until_interrupted(
            platform(sandbox) if is_platform else commands(sandbox, examples.commands(name), run)
        )


async def platform(sandbox: Sandbox) -> None:
    source = Source(ebbtide.Sync(ebbtide.load("platform", examples.FOLDER / "platform")))
    async with AsyncExitStack() as stack:
        console = await _open(stack, sandbox)
        console.source, home = source, str(source.subject)

        install = (
            "First, install a platform. In its plan, choose a box to see what it waits for, then press Sync."
        )
        refs: list[ebbtide.Ref] = []
        while not refs:  # The user may have deleted it in the meantime.
            await _have_done(
                console, "sync", install, "Each step starts the moment that its own needs are met."
            )
            at_once = "It is up. Now delete everything at once, as Argo CD, Helm and kubectl do."
            await console.tell(at_once, home, "Delete all at once")
            refs = [each.ref for app in await ebbtide.Cluster(console.client).apps() for each in app.objects]
        await delete_at_once(console.client, refs)
        stuck = "The controllers went too soon, so the rest waits for ever. Choose a red box to see why."
        await console.tell(stuck, home, "Start afresh")

        await console.tell("Starting a fresh control plane.", home)
        fresh = Sandbox()
        await asyncio.to_thread(stack.enter_context, fresh)
        await console.stop()
        console.move_to(await stack.enter_async_context(kube.connect(fresh.kubeconfig)))
        console.connection = Connection(kubeconfig=str(fresh.kubeconfig))
        again = await console.propose(source.subject, "sync")
        console.start(again)
        await _have_done(console, "sync", install, "Installing the same platform again.", again)
        ask = "Now delete it with Ebbtide. Its plan shows the order that it has worked out. Press Delete."
        deletion = await _have_done(
            console, "delete", ask, "Nothing goes while something that needs it remains."
        )
        left = ", ".join(fresh.cloud())
        said = (
            f"Left in the cloud: {left}." if left else "Nothing is stuck, and nothing is left in the cloud."
        )
        await console.tell(f"{said} {_END}", f"plan/{deletion.id}")
        await asyncio.Future()


async def _have_done(
    console: Console, action: str, before: str, during: str, started: Proposal | None = None
) -> Proposal:
    """Ask until a plan of this action has succeeded. Any will do, as the user may cancel and plan again."""
    assert console.source
    while True:
        earlier = {each for each in console.proposals.values() if each.task}
        if not started:
            await console.tell(before, str(console.source.subject), action=action)
        while not started:
            await asyncio.sleep(0.1)
            begun = (each for each in console.proposals.values() if each.task and each not in earlier)
            started = next((each for each in begun if each.action == action), None)
        await console.tell(during, f"plan/{started.id}")
        assert started.task
        await asyncio.wait([started.task])
        if started.phase == "succeeded":
            return started
        started = None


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
