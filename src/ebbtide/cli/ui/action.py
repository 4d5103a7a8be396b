"""Serve the web page until interrupted."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

import ebbtide
from ebbtide import kube
from ebbtide.cli.actions import Interrupted, interruptibly, sync_of
from ebbtide.cli.flags import Flags
from ebbtide.cli.loading import ChartTarget, load_app
from ebbtide.explain.why import Connection
from ebbtide.model.app import Sync
from ebbtide.sources import is_chart
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.web.console import Console
from ebbtide.web.server import serving
from ebbtide.web.source import Files, Source


def serve(
    flags: Flags, port: int, *, read_only: bool, allow_local: bool, repo_server: RepoServerAddress | None
) -> None:
    async def load(cluster: ebbtide.Cluster) -> Sync:
        target = await ChartTarget.of(cluster) if any(map(is_chart, flags.sources)) else ChartTarget()
        namespace = flags.namespace or cluster.namespace
        return sync_of(await asyncio.to_thread(load_app, flags, namespace, target), flags)

    async def listen() -> None:
        credentials = kube.load_credentials(flags.kubeconfig, flags.context)
        async with kube.Client(credentials) as client:
            read = partial(load, ebbtide.Cluster(client, credentials=credentials))
            source = None
            if flags.sources:
                inputs = [*flags.sources, *flags.values, *flags.rules]
                once = any(each == "-" or Path(each).is_fifo() for each in inputs)
                files = Files(() if once else inputs)
                files.note()
                source = Source(await read(), None if once else read, files)
            connection = Connection(flags.context, flags.kubeconfig)
            console = Console(
                client, connection, flags.namespace or "", source, read_only, allow_local, repo_server
            )
            place = flags.name and f"app/{flags.namespace or client.namespace}/{flags.name}"
            async with serving(console, port) as address:
                announce(address + (place and f"&at={quote(place)}"))
                await asyncio.wait([asyncio.Future()], timeout=flags.timeout)

    until_interrupted(listen())


def announce(address: str) -> None:
    click.echo("Open this address, and keep it to yourself. Ctrl-C stops the page.", err=True)
    click.echo(address)


def until_interrupted(work: Coroutine[Any, Any, None]) -> None:
    with suppress(Interrupted):
        interruptibly(lambda: work)
