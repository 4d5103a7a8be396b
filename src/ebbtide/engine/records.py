"""Records, as they are stored: one Secret for each app."""

import base64
import gzip
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ebbtide.engine import reader
from ebbtide.engine.reader import POPULOUS, Reader, is_cheaper_by_name, population
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import Obj, annotation, drop_managed_fields, labels_of, ref_of, text
from ebbtide.model.record import APP_LABEL, FORMAT, Record
from ebbtide.model.refs import Ref
from ebbtide.model.resources import SECRETS
from ebbtide.plan.changing.fields import MANAGER
from ebbtide.plan.journal import storable
from ebbtide.tasks import gather

INSTANCE_KEY = "ebbtide.dev/instance"  # The record of a command-line app does not have it.

_TYPE = "ebbtide.dev/record"
_FORMAT_KEY = "ebbtide.dev/format"
_FEW = 32
_DAMAGED, _DECLARES_CRDS = "damaged record", "record with CRDs"  # Keys of the cache's index.
_MOST_STORED = 1024 * 1024  # What Kubernetes allows a Secret.
_MOST_UNPACKED = 64 * 1024 * 1024


class Changed(ClusterError):
    """Another operation has written the record since it was read."""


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
    homes = {app.home for app in apps}
    known = sum(population(client, SECRETS, home) for home in homes)
    by_name = (cached and known > 0) or is_cheaper_by_name(len(apps), known)
    if len(apps) > _FEW and len(homes) == 1 and not by_name:
        with suppress(ApiError):  # Reading them one by one may be permitted, or will say what is not.
            listed = await client.list(SECRETS, homes.pop(), labels=APP_LABEL, keep=drop_managed_fields)
            named = {ref_of(secret).name: secret for secret in listed}
            return {a.instance: _stored(named[a.record_name], a) for a in apps if a.record_name in named}
    found = await gather(read(client, app, cached=cached) for app in apps)
    return {app.instance: stored for app, stored in zip(apps, found, strict=True) if stored}


async def find(client: Client, namespace: str = "") -> dict[str, Obj]:
    """By instance name, the Secret of each record in the namespace, or in all of them."""
    listed = await client.list(
        SECRETS, namespace, labels=APP_LABEL, fields=f"type={_TYPE}", keep=drop_managed_fields
    )
    return _by_instance(listed)


async def find_concerned(
    source: Reader, instances: Collection[str], containers: Collection[Ref]
) -> dict[str, Obj]:
    """At least the records of those apps, and of the apps that declare one of the containers or any CRD."""
    client, keys = source.client, [*map(_by_instance_key, instances), *map(_by_declared, containers)]
    keys += [_DAMAGED] if containers else []
    indexed = source.population(SECRETS, "") > POPULOUS and (not keys or await source.confirm(SECRETS, ""))
    refs = {ref for key in keys for ref in client.cache.find(key)}
    if not (indexed and is_cheaper_by_name(len(refs), source.population(SECRETS, ""))):
        return await find(client)
    # Which app ships a CRD only ranks the candidates for its controller, so the cache's copy will do.
    found = await gather(
        reader.read(client, SECRETS, ref, cached=source.cached or ref not in refs)
        for ref in sorted(refs | client.cache.find(_DECLARES_CRDS))
    )
    return _by_instance(filter(None, found))


def keys_of(secret: Obj) -> list[str]:
    """The keys under which the cache indexes a Secret, if it is a record."""
    if (instance := _instance_of(secret)) is None:
        return []
    try:
        containers = [ref for ref in decode(secret).objects if ref.kind in kinds.CONTAINERS]
    except EbbtideError:
        return [_by_instance_key(instance), _DAMAGED]
    crds = [_DECLARES_CRDS] if any(ref.kind == kinds.CRD for ref in containers) else []
    return [_by_instance_key(instance), *map(_by_declared, containers), *crds]


def _by_instance_key(instance: str) -> str:
    return f"record of {instance}"


def _by_declared(container: Ref) -> str:
    return f"declares {container.key}"


def _by_instance(secrets: Iterable[Obj]) -> dict[str, Obj]:
    return {instance: secret for secret in secrets if (instance := _instance_of(secret)) is not None}


def _instance_of(secret: Obj) -> str | None:
    if secret.get("type") != _TYPE or (name := labels_of(secret).get(APP_LABEL)) is None:
        return None
    ref = ref_of(secret)
    if ref.name == f"ebbtide.app.{name}":
        return f"ebbtide_{ref.namespace}_{name}"
    return annotation(secret, INSTANCE_KEY) if ref.name.startswith("ebbtide.application.") else None


async def write(client: Client, app: App, record: Record, expected: str = "") -> None:
    """Raises Changed if the stored record no longer has the `expected` resource version."""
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
            **({"resourceVersion": expected} if expected else {}),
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
        failure = Changed if expected and error.code == 409 else ClusterError
        raise failure(f"cannot write the record of app {app}: {error}") from None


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
