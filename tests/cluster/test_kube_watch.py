"""Watches on the real API server, through a proxy that can fail."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from ebbtide.kube import Changed, Client, Deleted, Listed, Timing, connect, load_credentials
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.kinds import CONFIG_MAP
from ebbtide.model.refs import Kind

MAPS = Resource(CONFIG_MAP, "v1", "configmaps", namespaced=True)


class Proxy:
    """An HTTP proxy that tunnels to one server."""

    def __init__(self, server):
        self.target = urlsplit(server)
        self.greetings = []
        self.down = False
        self._writers = []
        self._frozen = set()

    def drop(self):
        for writer in self._writers:
            writer.transport.abort()

    def freeze(self):
        """Leave the present connections open, but pass nothing on."""
        self._frozen.update(self._writers)

    async def serve(self, reader, writer):
        self._writers.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            self.greetings.append((await reader.readuntil(b"\r\n\r\n")).decode())
            if self.down:
                writer.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
            else:
                answers, upstream = await asyncio.open_connection(self.target.hostname, self.target.port)
                self._writers.append(upstream)
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await asyncio.gather(self._copy(reader, upstream), self._copy(answers, writer))
        writer.close()

    async def _copy(self, reader, writer):
        while data := await reader.read(1 << 16):
            if writer not in self._frozen:
                writer.write(data)
        if writer not in self._frozen:
            writer.close()


@pytest.fixture
async def proxy(sandbox):
    proxy = Proxy(sandbox.server)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.url = f"http://ann:pw@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy
        proxy.drop()
        await asyncio.sleep(0.01)


@pytest.fixture
async def client(sandbox, proxy):
    credentials = replace(load_credentials(sandbox.kubeconfig), proxy_url=proxy.url)
    async with Client(
        credentials, timing=Timing(watch=1, watch_grace=1, longest_pause=0.2, hiccup=0.2)
    ) as client:
        yield client


def config_map(namespace, name, value="v"):
    metadata = {"namespace": namespace, "name": name, "labels": {"watched": "yes"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": value}}


def summary(event):
    objects = event.objects if isinstance(event, Listed) else [event.obj]
    return type(event), *(f"{obj['kind']}/{obj['metadata']['name']}" for obj in objects)


async def test_the_proxy_gets_its_own_password_and_not_the_token(client, proxy):
    await client.version()
    (greeting,) = proxy.greetings
    assert greeting.startswith(f"CONNECT {proxy.target.netloc} ")
    assert "Proxy-Authorization: Basic YW5uOnB3" in greeting
    assert "Bearer" not in greeting


@pytest.mark.parametrize("metadata_only", [False, True])
async def test_a_watch_lists_and_then_follows(client, kube, namespace, metadata_only):
    kube.apply(config_map(namespace, "a"))
    async with aclosing(
        client.watch(MAPS, namespace, labels="watched", metadata_only=metadata_only)
    ) as watch:
        assert summary(await anext(watch)) == (Listed, "ConfigMap/a")
        kube.apply(config_map(namespace, "big", "\n" * 1_000_000))
        kube.delete("ConfigMap", namespace, "a")
        big = await anext(watch)
        assert summary(big) == (Changed, "ConfigMap/big")
        assert big.obj.get("data") == (None if metadata_only else {"k": "\n" * 1_000_000})
        assert summary(await anext(watch)) == (Deleted, "ConfigMap/a")


@pytest.mark.parametrize("fault", [Proxy.drop, Proxy.freeze])
async def test_nothing_is_missed_or_repeated_when_the_connection_dies(client, proxy, kube, namespace, fault):
    async with aclosing(client.watch(MAPS, namespace, labels="watched")) as watch:
        await anext(watch)
        kube.apply(config_map(namespace, "before"))
        assert summary(await anext(watch)) == (Changed, "ConfigMap/before")
        fault(proxy)
        kube.apply(config_map(namespace, "during"))
        assert summary(await anext(watch)) == (Changed, "ConfigMap/during")
    assert len(proxy.greetings) > 1


async def test_an_outage_is_waited_out_even_by_a_create(client, proxy, namespace):
    await client.version()
    proxy.down = True
    proxy.drop()
    await asyncio.sleep(0.05)
    creating = asyncio.create_task(client.create(MAPS, config_map(namespace, "a")))
    while len(proxy.greetings) < 4 and not creating.done():
        await asyncio.sleep(0.02)
    proxy.down = False
    assert (await creating)["metadata"]["uid"]


async def test_lost_history_is_listed_again_and_a_lost_kind_ends_the_watch(client, kube):
    group = f"{kube.unique('watch')}.example"
    notes = Resource(Kind(group, "Note"), "v1", "notes", namespaced=False)
    schema = {"type": "object"}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"notes.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": "Note", "plural": "notes"},
            "versions": [version],
        },
    }
    note = {"apiVersion": notes.api_version, "kind": "Note", "metadata": {"name": "a"}}
    kube.apply(crd)
    async with aclosing(client.watch(notes)) as watch:
        assert summary(await anext(watch)) == (Listed,)
        kube.apply(note)
        # A new schema makes the server start the kind's history afresh.
        schema["properties"] = {"text": {"type": "string", "default": "new"}}
        kube.apply(crd)
        kube.wait_until(lambda: "text" in kube.get(note))
        assert summary(await anext(watch)) == (Listed, "Note/a")

        kube.delete(crd)
        with pytest.raises(ApiError) as raised:
            async for _ in watch:
                pass
        assert raised.value.code == 404


async def test_a_watch_and_a_write_outlast_an_api_server_restart(private_sandbox):
    async with (
        connect(private_sandbox.kubeconfig) as client,
        aclosing(client.watch(MAPS, "default", labels="watched")) as watch,
    ):
        await anext(watch)
        event = asyncio.create_task(anext(watch))
        await asyncio.to_thread(private_sandbox._processes.stop, "kube-apiserver")
        private_sandbox._start("kube-apiserver")
        await client.apply(MAPS, config_map("default", "after"), manager="m")
        found = summary(await event)
        if found == (Listed,):
            found = summary(await anext(watch))
        assert found[1:] == ("ConfigMap/after",)
