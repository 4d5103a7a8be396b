"""Applications and sets, followed by informers. Each is read again only when it has changed itself."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import RESOURCE, Application, owning_set
from ebbtide.controller.standalone import resolver_for
from ebbtide.engine.censoring import read_secrets
from ebbtide.health import State, worst
from ebbtide.kube import Client, Entry, Selection
from ebbtide.model.censor import Censor
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, ref_of, tables, text
from ebbtide.model.refs import Ref, some
from ebbtide.tasks import gather
from ebbtide.web import summaries
from ebbtide.web.controllers import Charge
from ebbtide.web.hints import Hints

_PATIENCE = 5  # Seconds for other clusters to give their Secrets.


@dataclass
class Member:
    """What the list and a set's page need of one Application or set."""

    ref: Ref
    uid: str
    charge: Charge
    health: str
    sync: str
    failures: list[str]
    owner: tuple[str, str]  # The name and UID of its set.
    where: str
    depends_on: list[str]
    healths: list[str]  # Of its objects.
    local: frozenset[Ref]  # Its objects, if they are on this cluster.


class Fleet:
    def __init__(self, client: Client, hints: Hints) -> None:
        self._client, self._hints, self._censor = client, hints, Censor()
        self._members: dict[Resource, dict[Entry, Member]] = {}
        self._censored: dict[Resource, dict[tuple[str, str], str]] = {}  # By UID and failure.
        self.unread: dict[Resource, str] = {}

    async def members(self, resource: Resource, namespace: str) -> list[Member]:
        """With no namespace, of all that may be read."""
        for place in [namespace] if namespace else ["", self._client.namespace]:
            informer = await self._hints.listed(self._client, Selection(resource, place))
            if informer.has_listed or not isinstance(informer.error, ApiError) or informer.error.code != 403:
                break
        absent = isinstance(informer.error, ApiError) and informer.error.code == 404
        self.unread[resource] = "" if informer.has_listed or absent else str(informer.error)
        known, entries = self._members.get(resource, {}), list(informer.entries.values())
        bodies = {entry: entry.decode() or {} for entry in entries if entry not in known}
        self._censor.learn_names(entry.ref for entry in bodies)
        new = {entry: _member(entry, obj) for entry, obj in bodies.items()}
        shown = self._censored.get(resource, {})
        unseen = [bodies[e] for e, m in new.items() if any((m.uid, said) not in shown for said in m.failures)]
        await self._learn_secrets(unseen)
        for member in new.values():
            pairs = [(member.uid, said) for said in member.failures]
            shown |= {pair: self._censor.hide(pair[1]) for pair in pairs if pair not in shown}
            member.failures = [shown[pair] for pair in pairs]
        members = self._members[resource] = {entry: known.get(entry) or new[entry] for entry in entries}
        current = {(member.uid, said) for member in members.values() for said in member.failures}
        self._censored[resource] = {pair: said for pair, said in shown.items() if (pair[0], said) in current}
        return list(members.values())

    async def _learn_secrets(self, failing: Sequence[Obj]) -> None:
        """A failure may quote a Secret. Ebbtide's controller censors its words, but Argo CD's does not."""
        apps = [Application(obj, "") for obj in failing]
        self._censor.learn_names(ref for app in apps for ref in app.resources)
        here = {name for app in apps if summaries.is_local(app) for name in _namespaces(app)}
        homes = {
            name for app in apps for name in (app.namespace, text(app.obj, "status.controllerNamespace"))
        }
        self._censor.learn(await read_secrets(self._client, here | homes))
        far = [app for app in apps if not summaries.is_local(app) and summaries.foreign_write(app.obj)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await gather(map(self._learn_far, grouped((app.namespace, app) for app in far).values()))

    async def _learn_far(self, apps: Sequence[Application]) -> None:
        async def learn(group: Sequence[Application]) -> None:
            with suppress(EbbtideError):
                app = Application(group[0].obj, resolver.control.namespace)
                client = (await resolver.resolve(app, leaving=True, reading=True)).destination.client
                self._censor.learn(await read_secrets(client, set().union(*map(_namespaces, group))))

        with suppress(EbbtideError):
            async with resolver_for(self._client, ref_of(apps[0].obj)) as resolver:
                by_cluster = grouped(((app.destination.name, app.destination.server), app) for app in apps)
                await gather(map(learn, by_cluster.values()))


def _namespaces(app: Application) -> set[str]:
    return {app.destination.namespace, *(ref.namespace for ref in app.resources)}


def _member(entry: Entry, obj: Obj) -> Member:
    app = Application(obj, entry.ref.namespace)
    resources = tables(obj, "status.resources") if entry.ref.kind == RESOURCE.kind else []
    return Member(
        ref=entry.ref,
        uid=entry.uid,
        charge=Charge.of(obj),
        health=summaries.health_of(obj),
        sync=summaries.sync_of(obj),
        failures=summaries.failures_of(obj),
        owner=owning_set(obj),
        where=summaries.destination_of(app),
        depends_on=app.depends_on,
        healths=[summaries.health_in(obj, each) for each in resources],
        local=frozenset(app.resources if summaries.is_local(app) else ()),
    )


def standing_of_set(appset: Member, apps: Sequence[Member]) -> tuple[str, str, list[str]]:
    """A set's health and sync, which are the worst of its Applications', and its failures."""
    states = {state.value: state for state in State}
    health = worst(states.get(app.health, State.PROGRESSING) for app in apps).value
    syncs = {app.sync for app in apps}
    sync = next((each for each in ("Syncing", "OutOfSync", "Unknown") if each in syncs), "Synced")
    failures = list(appset.failures)
    if failing := sorted(app.ref.name for app in apps if app.failures):
        verb = "is" if len(failing) == 1 else "are"
        failures.append(f"{len(failing)} of its Applications {verb} failing: {some(failing, 5)}")
    return "Terminating" if appset.health == "Terminating" else health, sync, failures
