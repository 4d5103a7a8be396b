"""Following one object through an informer."""

from contextlib import aclosing
from dataclasses import replace

import pytest

from ebbtide.kube import connect
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.kinds import CONFIG_MAP
from support.objects import config_map

MAPS = Resource(CONFIG_MAP, "v1", "configmaps", namespaced=True)


async def test_every_state_arrives_in_order(kube, namespace):
    async with connect() as client, aclosing(client.cache.follow(MAPS, namespace, "one")) as states:
        assert await anext(states) is None
        kube.apply([config_map(namespace, name, key=key) for name in ("other", "one") for key in "ab"])
        kube.delete("ConfigMap", namespace, "one")
        assert [(await anext(states))["data"]["key"] for _ in "ab"] == ["a", "b"]
        assert await anext(states) is None


@pytest.mark.parametrize(
    ("resource", "code"),
    [(replace(MAPS, plural="absent"), 404), (replace(MAPS, verbs=frozenset({"list"})), 405)],
)
async def test_what_cannot_be_watched_raises(kube, resource, code):
    async with connect() as client:
        with pytest.raises(ApiError) as raised:
            async for _ in client.cache.follow(resource, "default", "one"):
                pass
    assert raised.value.code == code
