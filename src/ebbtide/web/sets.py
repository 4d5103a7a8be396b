"""ApplicationSets: the order in which their Applications come up, and the one in which they would go."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from itertools import pairwise

from ebbtide.argo.application import DEPENDS_ON, RESOURCE, SET_RESOURCE, Application
from ebbtide.controller.resolving import Resolver
from ebbtide.engine.censoring import read_secrets
from ebbtide.explain.why import Connection
from ebbtide.kube import Client
from ebbtide.model.censor import Censor
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of, tables, terminating, text, uid_of
from ebbtide.model.refs import Ref
from ebbtide.protect.events import Report
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.web import summaries
from ebbtide.web.departures import propose_departure
from ebbtide.web.details import details_of
from ebbtide.web.fleet import Fleet, Member, standing_of_set
from ebbtide.web.hints import Hints
from ebbtide.web.holds import held_for, read_holds
from ebbtide.web.picture import Node, Picture, Subject, View, remarks
from ebbtide.web.proposals import Proposal

_NO_SYNC = "A set is not synced as a whole. Open one of its Applications to sync that."


class SetPage:
    def __init__(
        self,
        client: Client,
        subject: Subject,
        censor: Censor,
        allow_local: bool,
        repo_server: RepoServerAddress | None,
    ) -> None:
        self._allow_local, self._repo_server = allow_local, repo_server
        self._client, self._subject, self._censor = client, subject, censor

    async def views(self) -> AsyncGenerator[View]:
        _, namespace, name = self._subject
        async with Hints() as hints:
            fleet = Fleet(self._client, hints)
            while True:
                everything = await fleet.members(RESOURCE, namespace)
                sets = {each.ref.name: each for each in await fleet.members(SET_RESOURCE, namespace)}
                appset = self._found(await self._client.get(SET_RESOURCE, namespace, name))
                if problem := next(filter(None, fleet.unread.values()), ""):
                    raise EbbtideError(problem)
                if own := sets.get(name):  # The informer is a moment behind a set that is new.
                    apps = [app for app in everything if app.owner[1] == own.uid]
                    health, sync, failures = standing_of_set(own, apps)
                    if said := summaries.remarks_of(appset):  # A generator may have quoted a token.
                        self._censor.learn(await read_secrets(self._client, [namespace]))
                    objects = {ref for app in apps for ref in app.local}
                    held = (await read_holds(self._client, hints, objects)).held
                    yield View(
                        subject=self._subject,
                        picture=_picture(appset, apps, "failing" if failures else health.lower(), held),
                        health=health,
                        sync=sync,
                        failures=failures,
                        facts={"Strategy": text(appset, "spec.strategy.type") or "AllAtOnce"},
                        remarks=said,
                        cannot={"sync": _NO_SYNC},
                    )
                await hints.wait()

    async def details(self, ref: Ref, connection: Connection) -> Obj:
        return await details_of(self._client, ref, connection, self._censor)

    async def propose(self, action: str, prune: bool) -> Proposal:
        if action != "delete":
            raise EbbtideError(_NO_SYNC)
        _, namespace, name = self._subject
        keeps = False

        def leaving(resolver: Resolver) -> tuple[Obj, list[Application]]:
            nonlocal keeps
            control = resolver.control
            found = control.sets.get(control.key_of(SET_RESOURCE.kind.ref(namespace, name)))
            appset = control.view(self._found(found.obj if found else None))
            keeps = appset.keeps_its_applications
            return appset.obj, [app for _, app in sorted(control.owned_by(appset).items()) if not keeps]

        async def delete(obj: Obj) -> None:
            if not terminating(obj):
                await self._client.delete(SET_RESOURCE, namespace, name, uid=uid_of(obj))

        proposal = await propose_departure(
            self._client, self._subject, self._censor, leaving, delete, self._allow_local, self._repo_server
        )
        proposal.remarks += remarks("warning", ["its policy keeps its Applications"] * keeps)
        return proposal

    def _found(self, appset: Obj | None) -> Obj:
        if appset is None:
            raise EbbtideError(f"there is no ApplicationSet {self._subject.namespace}/{self._subject.name}")
        return appset


def _node(app: Member, held: Mapping[Ref, Report]) -> Node:
    holds = [held_for(held[ref]) for ref in sorted(held.keys() & app.local)]
    state = "failing" if app.failures else "held" if holds else app.health.lower()
    node = Node.of(app.ref, state, "\n".join([*app.failures, *holds]))
    node.sync, node.link = app.sync, str(Subject("application", *app.ref[1:]))
    return node


def _picture(appset: Obj, apps: Sequence[Member], state: str, held: Mapping[Ref, Report]) -> Picture:
    picture = Picture()
    root = picture.add(Node.of(ref_of(appset), state))
    nodes = {app.ref.name: picture.add(_node(app, held)) for app in apps}
    for app in apps:
        then = nodes[app.ref.name]
        picture.order(root.id, then.id, f"ApplicationSet {root.name} generates {then.name}")
        for first in filter(None, map(nodes.get, app.depends_on)):
            picture.order(first.id, then.id, f"{then.name} names {first.name} in {DEPENDS_ON}")
    steps: dict[int, list[Node]] = defaultdict(list)
    for entry in tables(appset, "status.applicationStatus"):
        if text(entry, "step").isdecimal() and (node := nodes.get(text(entry, "application"))):
            node.step = int(entry["step"])
            steps[node.step].append(node)
    for earlier, later in pairwise(sorted(steps)):
        firsts, reason = steps[earlier], f"step {later} of the rollout waits until step {earlier} is healthy"
        if len(firsts) > 1 and len(steps[later]) > 1:  # A barrier keeps the arrows few.
            firsts = [picture.add(Node(f"step {earlier}", f"end of step {earlier}", "barrier"))]
            for node in steps[earlier]:
                picture.order(node.id, firsts[0].id, reason)
        for first in firsts:
            for node in steps[later]:
                picture.order(first.id, node.id, reason)
    return picture
