"""Ebbtide's own record of a teardown, by which a rerun finishes it after the tool's record has gone."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from ebbtide.engine import records
from ebbtide.inventories.owner import LEFT_ALONE, Owner, instance_of
from ebbtide.inventories.place import Place
from ebbtide.inventories.tools import TOOLS
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.errors import ClusterError
from ebbtide.model.inventory import ForeignInventory
from ebbtide.model.objects import Obj, annotation, ref_of, uid_of
from ebbtide.model.options import Options
from ebbtide.model.policy import AppPolicy
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref
from ebbtide.model.resources import LEASES

_PREFIX = "ebbtide.teardown."


def bare_app(owner: Owner) -> App:
    """The app as far as its name and its journal go. An Application's is the controller's own."""
    return owner.app or _app(owner.instance, owner.namespace, _name(owner.instance))


def address(owner: Owner) -> Ref:
    app = bare_app(owner)
    return kinds.SECRET.ref(app.home, app.record_name)


def _name(instance: str) -> str:
    return _PREFIX + hashlib.sha256(instance.encode()).hexdigest()[:16]


def _app(instance: str, namespace: str, journal: str) -> App:
    policy = AppPolicy(instance=instance, home=namespace, inventory=ForeignInventory(journal=journal))
    return App(instance.rpartition("_")[2], namespace, policy=policy)


async def remains_of(place: Place, tool: str, namespace: str, name: str) -> list[Owner]:
    """What an interrupted teardown left of an owner whose record has gone."""
    found = [kinds.SECRET.ref(namespace, _name(instance_of(tool, namespace, name)))]
    if tool == "argocd":
        for home, instance in ((namespace, name), (TOOLS[tool].home, f"{namespace}_{name}")):
            secrets = await place.select(kinds.SECRET, home, APP_LABEL, metadata_only=True)
            found += [ref_of(each) for each in secrets if annotation(each, records.INSTANCE_KEY) == instance]
    return [owner for ref in found if (owner := await remains(place, ref))]


async def resume(owner: Owner) -> list[Owner]:
    """Note whether its teardown has begun, and give the remains of the children that its journal lists."""
    secret = await _journal(owner.place, address(owner))
    owner.begun = secret is not None
    listed = records.decode(secret).leftovers if secret else ()
    journals = (ref for ref in listed if ref.name.startswith((_PREFIX, "ebbtide.application.")))
    return [child for ref in journals if (child := await remains(owner.place, ref))]


async def _journal(place: Place, ref: Ref) -> Obj | None:
    """A Lease without one is of a run that was killed at its very start or end."""
    secret = await place.get(ref)
    with suppress(ClusterError):  # Whether the user may read Leases is asked with all other rights.
        if secret is None and (lease := await place.get(ref._replace(kind=LEASES.kind))):
            place.visit.stale_leases.append((place.client, lease))
    return secret


async def remains(place: Place, ref: Ref) -> Owner | None:
    """The owner that a journal stands for, unless its own record is still there."""
    if (secret := await _journal(place, ref)) is None:
        return None
    journal, instance = records.decode(secret), annotation(secret, records.INSTANCE_KEY)
    if journal.operation != "delete":
        return None
    app = _app(instance, ref.namespace, ref.name)
    owner = Owner(place, instance, f"what is left of {app}", ref.namespace, app=app)
    owner.bears = lambda _, obj: uid_of(obj) in journal.leaving
    live = await place.live(journal.objects + journal.leftovers, owner.title)
    owner.members = {each: obj for each, obj in live.items() if owner.bears(each, obj)}
    if any(tool.is_record(*member) for member in owner.members.items() for tool in TOOLS.values()):
        return None  # The owner still has its record, and goes only if it is asked for.
    # The options are forgotten, but the plan that the user approved was to delete just these.
    policy = replace(app.policy, forbids=lambda each: "" if each in owner.members else LEFT_ALONE)
    owner.app = replace(app, options=Options.parse(["DeleteCRDs=true", "SkipHooks=true"]), policy=policy)
    return owner
