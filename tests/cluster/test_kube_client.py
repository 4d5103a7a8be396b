"""Requests, discovery and credentials against the real API server."""

import asyncio
import json
from dataclasses import replace

import pytest

from ebbtide.kube import Client, Impersonation, connect, listing, load_credentials
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.kinds import AUTOSCALER, CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, ROLE, SERVICE_ACCOUNT
from ebbtide.model.refs import Kind

MAPS = Resource(CONFIG_MAP, "v1", "configmaps", namespaced=True)


@pytest.fixture
async def client(sandbox):
    async with connect(sandbox.kubeconfig) as client:
        yield client


def manifest(resource, namespace, name, metadata=None, **fields):
    metadata = {"namespace": namespace, "name": name, **(metadata or {})}
    return {"apiVersion": resource.api_version, "kind": resource.kind.name, "metadata": metadata, **fields}


async def refusal(call):
    with pytest.raises(ApiError) as raised:
        await call
    return raised.value


async def test_discovery(client):
    discovery = await client.discover()
    assert discovery.find(DEPLOYMENT).plural == "deployments"
    assert (discovery.find(POD).namespaced, discovery.find(NAMESPACE).namespaced) == (True, False)
    assert discovery.versions(AUTOSCALER) == ["v2", "v1"]
    assert discovery.find(Kind("", "Binding")).verbs == {"create"}
    assert not [resource for resource in discovery if "/" in resource.plural or resource.kind.name == "Scale"]
    assert (await client.version()).startswith("v1.")
    assert await client.request("GET", "/livez") == "ok"


async def test_writing_and_reading(client, namespace):
    body = manifest(MAPS, namespace, "a", data={"k": "1"})
    await client.apply(MAPS, body, manager="one", dry_run=True)
    await client.create(MAPS, body, dry_run=True)
    assert await client.get(MAPS, namespace, "a") is None

    created = await client.create(MAPS, body, manager="one")
    assert (await refusal(client.create(MAPS, body))).reason == "AlreadyExists"
    applied = await client.apply(MAPS, body | {"data": {"k": "2"}}, manager="two")
    assert applied["data"] == {"k": "2"}
    assert (await refusal(client.replace(MAPS, created))).code == 409
    await client.replace(MAPS, applied | {"data": {"r": "3"}})
    await client.patch(MAPS, namespace, "a", {"data": {"m": "4"}})
    await client.patch(MAPS, namespace, "a", [{"op": "add", "path": "/data/j", "value": "5"}])
    assert (await client.get(MAPS, namespace, "a"))["data"] == {"r": "3", "m": "4", "j": "5"}

    brief = await client.get(MAPS, namespace, "a", metadata_only=True)
    assert (brief["apiVersion"], brief["kind"], "data" in brief) == ("v1", "ConfigMap", False)


async def test_any_text_survives_an_apply(client, namespace):
    data = {"k": "".join(map(chr, range(0x100))) + "\u2028 \u2029\ufeff\ufffe\uffff🌊"}
    assert (await client.apply(MAPS, manifest(MAPS, namespace, "a", data=data), manager="m"))["data"] == data


async def test_a_name_may_hold_what_a_url_cannot(client, namespace):
    roles = Resource(ROLE, "v1", "roles", namespaced=True)
    name = "system:a b?c#d+é"
    await client.apply(roles, manifest(roles, namespace, name), manager="m")
    assert (await client.get(roles, namespace, name))["metadata"]["name"] == name


async def test_refusals_and_warnings(client, kube, namespace):
    error = await refusal(client.apply(MAPS, manifest(MAPS, namespace, "Bad_Name"), manager="m"))
    assert (error.code, error.reason, error.causes[0][0]) == (422, "Invalid", "metadata.name")

    odd, mark = manifest(MAPS, namespace, "a", colour="blue"), kube.mark()
    assert (await refusal(client.apply(MAPS, odd, manager="m"))).code == 500
    assert len(kube.requests(mark, agent="ebbtide/")) == 1
    assert (await refusal(client.create(MAPS, odd))).code == 400
    assert "colour" not in await client.create(MAPS, odd, strict=False)

    warnings = []
    client.on_warning = warnings.append
    await client.patch(MAPS, namespace, "a", {"colour": "blue"})
    assert warnings == ['unknown field "colour"']


async def test_lists_are_paged_filtered_and_typed(client, kube, namespace, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 10)
    bodies = [
        manifest(MAPS, namespace, f"m{n}", {"labels": {"n": str(n % 2)}}, data={"k": "v"}) for n in range(50)
    ]
    await asyncio.gather(*(client.apply(MAPS, body, manager="m") for body in bodies))
    mark = kube.mark()
    found = await client.list(MAPS, namespace, labels="n in (1)", metadata_only=True)
    assert len(kube.requests(mark, agent="ebbtide/")) >= 3
    assert sorted(obj["metadata"]["name"] for obj in found) == sorted(f"m{n}" for n in range(1, 50, 2))
    assert {(obj["apiVersion"], obj["kind"], "data" in obj) for obj in found} == {("v1", "ConfigMap", False)}

    (one,) = await client.list(MAPS, fields=f"metadata.namespace={namespace},metadata.name=m7")
    assert (one["kind"], one["data"]) == ("ConfigMap", {"k": "v"})
    assert await client.list(MAPS, namespace, labels="absent", metadata_only=True) == []


async def test_deletion_honours_preconditions_and_tells_what_lingers(client, namespace):
    held = await client.create(MAPS, manifest(MAPS, namespace, "a", {"finalizers": ["test.example/hold"]}))
    assert (await refusal(client.delete(MAPS, namespace, "a", uid="another"))).code == 409
    assert (await refusal(client.delete(MAPS, namespace, "a", resource_version="1"))).code == 409
    lingering = await client.delete(MAPS, namespace, "a", uid=held["metadata"]["uid"])
    assert lingering["metadata"]["deletionTimestamp"]
    await client.patch(MAPS, namespace, "a", {"metadata": {"finalizers": None}})
    assert await client.delete(MAPS, namespace, "a") is None

    spaces = Resource(NAMESPACE, "v1", "namespaces", namespaced=False)
    assert (await client.delete(spaces, "", namespace))["status"]["phase"] == "Terminating"


async def test_kinds_that_answer_a_deletion_with_the_object_are_still_gone(client, namespace):
    accounts = Resource(SERVICE_ACCOUNT, "v1", "serviceaccounts", namespaced=True)
    pods = Resource(POD, "v1", "pods", namespaced=True)
    spec = {"nodeName": "elsewhere", "containers": [{"name": "a", "image": "a"}]}
    await client.create(accounts, manifest(accounts, namespace, "a"))
    await client.create(pods, manifest(pods, namespace, "a", spec=spec))
    assert await client.delete(accounts, namespace, "a") is None
    assert await client.delete(pods, namespace, "a", grace=0) is None
    assert await client.get(pods, namespace, "a") is None


async def who_am_i(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return (await client.request("POST", path, body={"kind": "SelfSubjectReview"}))["status"]["userInfo"]


@pytest.fixture
def token(kube, namespace):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default/token"
    return kube.request("POST", path, {"spec": {}})["status"]["token"]


async def test_impersonation(sandbox):
    other = Impersonation("ann", "7", ["ops", "dev"], {"example.com/scope": ["a", "b"]})
    async with Client(replace(load_credentials(sandbox.kubeconfig), impersonate=other)) as client:
        assert await who_am_i(client) == {
            "username": "ann",
            "uid": "7",
            "groups": ["ops", "dev", "system:authenticated"],
            "extra": {"example.com/scope": ["a", "b"]},
        }
        assert (await refusal(anext(client.watch(MAPS)))).code == 403


async def test_a_refused_token_file_is_read_again(sandbox, namespace, token, tmp_path):
    file = tmp_path / "token"
    file.write_text("expired")
    async with Client(replace(load_credentials(sandbox.kubeconfig), token_file=str(file))) as client:
        error = await refusal(who_am_i(client))
        assert (error.code, str(sandbox.kubeconfig) in error.message) == (401, True)
        file.write_text(token)
        assert (await who_am_i(client))["username"] == f"system:serviceaccount:{namespace}:default"


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
async def test_a_plugin_is_run_once_more_when_its_token_is_refused(
    sandbox, namespace, token, tmp_path, version
):
    api_version = f"client.authentication.k8s.io/{version}"
    runs, plugin = tmp_path / "runs", tmp_path / "login"
    plugin.write_text(f"""#!/bin/sh
        [ -e "$1" ] || TOKEN=expired
        echo "$KUBERNETES_EXEC_INFO" >> "$1"
        echo '{{"apiVersion": "{api_version}", "kind": "ExecCredential", "status": {{"token": "'$TOKEN'"}}}}'
    """)
    plugin.chmod(0o700)
    config = json.loads(sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "exec": {
            "apiVersion": api_version,
            "command": "./login",
            "args": [str(runs)],
            "env": [{"name": "TOKEN", "value": token}],
            "provideClusterInfo": True,
            "interactiveMode": "Never",
        }
    }
    (tmp_path / "config").write_text(json.dumps(config))
    async with connect(tmp_path / "config") as client:
        assert not runs.exists()
        users = await asyncio.gather(*(who_am_i(client) for _ in range(40)))
    assert {user["username"] for user in users} == {f"system:serviceaccount:{namespace}:default"}
    cluster = config["clusters"][0]["cluster"] | {"config": None}
    info = {
        "apiVersion": api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": cluster},
    }
    assert [json.loads(line) for line in runs.read_text().splitlines()] == [info, info]
