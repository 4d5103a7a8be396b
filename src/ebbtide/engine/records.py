"""Records, as they are stored: one Secret for each app."""

import base64
import gzip
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ebbtide.engine import reader
from ebbtide.engine.reader import gather
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import Obj, annotation, drop_managed_fields, labels_of, ref_of, text
from ebbtide.model.record import APP_LABEL, FORMAT, Record
from ebbtide.plan.changing.fields import MANAGER
from ebbtide.plan.journal import storable

SECRETS = Resource(kinds.SECRET, "v1", "secrets", namespaced=True)
INSTANCE_KEY = "ebbtide.dev/instance"  # The record of a command-line app does not have it.

_TYPE = "ebbtide.dev/record"
_FORMAT_KEY = "ebbtide.dev/format"
_FEW = 32
_MOST_STORED = 1024 * 1024  # What Kubernetes allows a Secret.
_MOST_UNPACKED = 64 * 1024 * 1024


class Stored(NamedTuple):
    record: Record
    resource_version: str


async def read(client: Client, app: App, *, cached: bool = False) -> Stored | None:
    try:
        secret = await reader.read(
            client, SECRETS, kinds.SECRET.ref(app.home, app.record_name), cached=cached
        )
    except ApiError as error:
        raise ClusterError(f"cannot read the record of app {app}: {error}") from None
    return None if secret is None else _stored(secret, app)


def _stored(secret: Obj, app: App) -> Stored:
    return Stored(unless_outdated(decode(secret), app), text(secret, "metadata.resourceVersion"))


def unless_outdated(record: Record, app: App) -> Record:
    """The other tool may have installed the app anew since its teardown was interrupted."""
    inventory = app.policy.inventory
    return Record() if inventory and inventory.revision not in ("", record.revision) else record


async def read_all(client: Client, apps: Sequence[App], *, cached: bool = False) -> dict[str, Stored]:
    """By instance name, the records of those of the apps that have one."""
    if len(apps) > _FEW and len(homes := {app.home for app in apps}) == 1:
        with suppress(ApiError):  # Reading them one by one may be permitted, or will say what is not.
            listed = await client.list(SECRETS, homes.pop(), labels=APP_LABEL, keep=drop_managed_fields)
            by_name = {ref_of(secret).name: secret for secret in listed}
            return {a.instance: _stored(by_name[a.record_name], a) for a in apps if a.record_name in by_name}
    found = await gather(read(client, app, cached=cached) for app in apps)
    return {app.instance: stored for app, stored in zip(apps, found, strict=True) if stored}


async def find(client: Client, namespace: str = "") -> dict[str, Obj]:
    """By instance name, the Secret of each record in the namespace, or in all of them."""
    found = {}
    for secret in await client.list(
        SECRETS, namespace, labels=APP_LABEL, fields=f"type={_TYPE}", keep=drop_managed_fields
    ):
        name, ref = labels_of(secret)[APP_LABEL], ref_of(secret)
        if ref.name == f"ebbtide.app.{name}":
            found[f"ebbtide_{ref.namespace}_{name}"] = secret
        elif ref.name.startswith("ebbtide.application."):
            found[annotation(secret, INSTANCE_KEY)] = secret
    return found


async def write(client: Client, app: App, record: Record) -> None:
    packed = gzip.compress(msgspec.json.encode(storable(record)), compresslevel=3, mtime=0)
    if len(packed) > _MOST_STORED:
        raise EbbtideError(
            f"the record of app {app} would be over the 1 MiB that a Secret holds; split the app"
        )
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": _TYPE,
        "metadata": {
            "name": app.record_name,
            "namespace": app.home,
            "labels": {APP_LABEL: app.label},
            "annotations": {
                _FORMAT_KEY: FORMAT,
                **({INSTANCE_KEY: app.instance} if app.policy.instance else {}),
            },
        },
        "data": {"record": base64.b64encode(packed).decode()},
    }
    try:
        await client.apply(SECRETS, secret, manager=MANAGER)
    except ApiError as error:
        raise ClusterError(f"cannot write the record of app {app}: {error}") from None


async def remove(client: Client, app: App) -> None:
    await client.delete(SECRETS, app.home, app.record_name, successor_too=True)


def decode(secret: Obj) -> Record:
    where, found = ref_of(secret), annotation(secret, _FORMAT_KEY)
    if found != FORMAT:
        raise EbbtideError(
            f"{where} is in record format {found or 'none'}, and this Ebbtide reads {FORMAT}; upgrade it"
        )
    try:
        unpacker = zlib.decompressobj(wbits=31)
        plain = unpacker.decompress(base64.b64decode(text(secret, "data.record")), _MOST_UNPACKED)
        return msgspec.json.decode(plain, type=Record)
    except (ValueError, RecursionError, zlib.error, msgspec.DecodeError):
        raise EbbtideError(
            f"the record in {where} is damaged; delete that Secret and sync the app, which writes it anew"
        ) from None
