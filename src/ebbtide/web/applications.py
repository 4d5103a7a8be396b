"""Applications. The page plans as the controller would, and then leaves the work to it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from ebbtide.api.rules import shipped_rules
from ebbtide.argo import writes
from ebbtide.argo.application import RESOURCE, Application, owning_set
from ebbtide.argo.status import one_or_many
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.standalone import resolver_for
from ebbtide.controller.syncs.data_loss import confirming
from ebbtide.controller.syncs.drafting import draft
from ebbtide.engine.approval import require_as_shown
from ebbtide.engine.censoring import read_secrets
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.explain.why import Connection
from ebbtide.health.state import HEALTHY
from ebbtide.kube import Client
from ebbtide.lua.verdicts import health_of
from ebbtide.model.applications import listed_ref
from ebbtide.model.censor import Censor
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import Obj, dig, table, tables, text, uid_of
from ebbtide.model.refs import Ref, some
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.web import summaries
from ebbtide.web.departures import propose_departure
from ebbtide.web.details import details_of
from ebbtide.web.hints import Hints
from ebbtide.web.living import live_picture, read_live
from ebbtide.web.picture import Node, Picture, Subject, View, remarks
from ebbtide.web.plans import DONE
from ebbtide.web.proposals import Proposal
from ebbtide.web.witness import witness

_MANAGER = "ebbtide-ui"
_PATIENCE = 10  # Seconds for its destination to answer, before the page makes do with its status.


class ApplicationPage:
    def __init__(
        self,
        client: Client,
        subject: Subject,
        censor: Censor,
        allow_local: bool,
        repo_server: RepoServerAddress | None,
    ) -> None:
        self._repo_server = repo_server
        self._client, self._subject, self._censor, self._allow_local = client, subject, censor, allow_local
        self._ref = RESOURCE.kind.ref(subject.namespace, subject.name)

    async def views(self) -> AsyncGenerator[View]:
        known: dict[Ref, Obj] = {}
        while True:  # Projects and clusters are read once, and again while its cluster cannot be read.
            async with (
                resolver_for(self._client, self._ref, self._allow_local, self._repo_server) as resolver,
                Hints() as hints,
            ):
                hints.watch(self._client, RESOURCE, self._subject.namespace, name=self._subject.name)
                is_live = True
                while is_live:
                    view, is_live = await self._look(resolver, hints, known)
                    yield view
                    await hints.wait()

    async def details(self, ref: Ref, connection: Connection) -> Obj:
        async with resolver_for(self._client, self._ref, self._allow_local, self._repo_server) as resolver:
            application = Application(await self._read(), resolver.control.namespace)
            resolved = await resolver.resolve(application, leaving=True, reading=True)
            here = connection if resolved.destination.is_home else Connection()
            found = await details_of(resolved.destination.client, ref, here, self._censor)
            if (node := _nodes(application).get(ref)) and node.sync == "OutOfSync":
                try:
                    plan, _ = await self._draft(resolver, application, prune=False)
                except EbbtideError as error:
                    return found | {"uncompared": {"message": str(error)}}
                found["diff"] = [each for step in plan.steps if step.ref == ref for each in step.diff]
            return found

    async def propose(self, action: str, prune: bool) -> Proposal:
        if action == "delete":
            return await self._propose_deletion()
        async with resolver_for(self._client, self._ref, self._allow_local, self._repo_server) as resolver:
            application = Application(await self._read(), resolver.control.namespace)
            plan, revisions = await self._draft(resolver, application, prune)
            if claims := [claim for claim, _ in plan.withheld_data]:
                plan, _ = await self._draft(resolver, application, prune, revisions, claims)
            resolved = await resolver.resolve(application)
            closed = resolved.project.window_closed(
                application, resolved.destination.cluster, datetime.now(UTC), manual=True
            )
        proposal = Proposal(self._subject, action, [plan], self._censor)
        proposal.remarks += remarks("refused", [closed])
        proposal.has_work = plan.has_changes or summaries.sync_has_failed(application.obj)
        proposal.facts["Revision"] = summaries.short(revisions)
        # A plan that showed no deletion does not license the controller to prune.
        proposal.work = lambda: self._sync(
            proposal, plan, application, revisions, prune and bool(plan.deletions), claims
        )
        return proposal

    async def _read(self) -> Obj:
        obj = await self._client.get(RESOURCE, self._subject.namespace, self._subject.name)
        if obj is None:
            raise EbbtideError(f"there is no Application {self._subject.namespace}/{self._subject.name}")
        return obj

    async def _look(self, resolver: Resolver, hints: Hints, known: dict[Ref, Obj]) -> tuple[View, bool]:
        """The view, and whether its cluster could be read."""
        application = Application(await self._read(), resolver.control.namespace)
        nodes, said = _nodes(application), summaries.remarks_of(application.obj)
        failures, is_live = summaries.failures_of(application.obj), True
        if failures:  # A source's error may quote the credentials of its repository.
            self._censor.learn(await read_secrets(self._client, [application.control_namespace]))
        try:
            async with asyncio.timeout(_PATIENCE):
                resolved = await resolver.resolve(application, leaving=True, reading=True)
            client = resolved.destination.client
            reader = await read_live(client, nodes, hints, self._censor)
            if failures:  # And a failed sync, a Secret beside an object that it never made.
                self._censor.learn(await read_secrets(client, [application.destination.namespace]))
            for ref, node in nodes.items():  # The status stands still during a deletion.
                if ref not in reader.objects and (ref.kind, ref.namespace) not in reader.unread:
                    node.state, node.message = "missing", ""
                elif ref in reader.objects and node.state in ("unknown", "missing"):
                    health = health_of(reader.objects[ref]) or HEALTHY
                    node.state, node.message = health.state.lower(), node.message or health.message
            rules = (*shipped_rules(), *resolver.control.rules())
            picture = await live_picture(reader, nodes, rules, known, hints)
        except (EbbtideError, TimeoutError) as error:
            reason, is_live = str(error) or "it does not answer", False
            said += remarks("warning", [f"only its status is shown, as its cluster cannot be read: {reason}"])
            picture = Picture({ref.key: Node.of(ref, node.state) for ref, node in nodes.items()})
        sick = [(ref, node.message) for ref, node in nodes.items() if node.state == "degraded"]
        view = View(
            subject=self._subject,
            picture=picture,
            health=summaries.health_of(application.obj),
            sync=summaries.sync_of(application.obj),
            failures=[
                summaries.degraded(sick) if each == summaries.degraded([]) else each for each in failures
            ],
            facts=summaries.facts_of(application),
            remarks=said,
            cannot={"sync": "It is being deleted."} if application.deleting else {},
        )
        return view, is_live

    async def _draft(
        self,
        resolver: Resolver,
        application: Application,
        prune: bool,
        revisions: list[str] | None = None,
        claims: Sequence[Ref] = (),
    ) -> tuple[ExecutablePlan, list[str]]:
        resolved = await resolver.resolve(application)
        revisions = revisions or await resolved.revisions(application.sources, 0)
        rendered = await resolved.render(application.sources, revisions)
        found = await resolved.destination.scan(application.instance, resolved.settings, time.monotonic())
        operation = _operation(application, revisions, prune, claims)
        plan = await draft(resolved, operation, rendered, found=found)
        self._censor.learn_from(plan.context.censor)
        return plan, revisions

    async def _sync(
        self,
        proposal: Proposal,
        plan: ExecutablePlan,
        shown: Application,
        revisions: list[str],
        prune: bool,
        claims: Sequence[Ref],
    ) -> None:
        def request(obj: Obj) -> Obj:
            if (uid_of(obj), obj.get("spec")) != (shown.uid, shown.obj.get("spec")):
                raise EbbtideError("the Application has changed since the plan was made; plan again")
            return writes.start(obj, _operation(shown, revisions, prune, claims), user)

        async with (
            resolver_for(self._client, self._ref, self._allow_local, self._repo_server) as resolver,
            Hints() as hints,
        ):
            again, _ = await self._draft(resolver, shown, prune, revisions, claims)
            require_as_shown(plan, again)
            if more := [ref for ref in again.deletions if ref not in proposal.deletions]:
                raise EbbtideError(
                    f"the cluster has changed, and this would also delete {some(more)}; plan again"
                )
            user, destination = (
                await writes.user_of(self._client),
                (await resolver.resolve(shown)).destination,
            )
            await self._change(request)
            hints.watch(self._client, RESOURCE, shown.namespace, name=shown.name)
            steps = proposal.progress.steps
            while True:
                with suppress(ClusterError):  # The controller carries on while the connection is lost.
                    obj = await self._read()
                    proposal.progress.marks |= await witness(
                        destination.client, steps.values(), hints, self._censor
                    )
                    state = table(obj, "status.operationState")
                    untaken = "" if state else "waiting for the controller to take it up"
                    proposal.news = summaries.news_of(obj) + remarks("progress", [untaken])
                    proposal.version += 1
                    if not obj.get("operation"):
                        break
                await hints.wait(3)
        if text(state, "phase") != "Succeeded":
            raise EbbtideError(text(state, "message") or "the operation was withdrawn")
        proposal.progress.marks = dict.fromkeys(steps, DONE)

    async def _propose_deletion(self) -> Proposal:
        def cascading(obj: Obj) -> Obj:
            return writes.finalizers(obj, cascade=True, policy=None)

        def leaving(resolver: Resolver) -> tuple[Obj, list[Application]]:
            control = resolver.control
            if (key := control.key_of(self._ref)) not in control.applications:
                raise EbbtideError(f"there is no Application {namespace}/{name}")
            obj = control.applications[key].obj
            metadata = obj["metadata"] | table(cascading(obj), "metadata")
            return obj, [Application(obj | {"metadata": metadata}, control.namespace)]

        async def delete(shown: Obj) -> None:
            await self._change(lambda obj: cascading(obj) if uid_of(obj) == uid_of(shown) else {})
            await self._client.delete(RESOURCE, namespace, name, uid=uid_of(shown))

        _, namespace, name = self._subject
        proposal = await propose_departure(
            self._client, self._subject, self._censor, leaving, delete, self._allow_local, self._repo_server
        )
        if owner := owning_set(await self._read())[0]:
            proposal.remarks += remarks("warning", [f"ApplicationSet {owner} may create it again"])
        return proposal

    async def _change(self, patch_for: Callable[[Obj], Obj]) -> None:
        """Write a merge patch, which is worked out again if someone else writes first."""
        while patch := patch_for(obj := await self._read()):
            patch["metadata"] = table(patch, "metadata") | {
                "resourceVersion": dig(obj, "metadata.resourceVersion")
            }
            try:
                await self._client.patch(RESOURCE, *self._subject[1:], patch, manager=_MANAGER)
                return
            except ApiError as error:
                if error.code != 409:
                    raise


def _operation(application: Application, revisions: list[str], prune: bool, claims: Sequence[Ref]) -> Obj:
    """The revisions are pinned, so that a commit made after the plan was shown is not deployed with it.

    `claims` are those whose data the plan was shown to destroy.
    """
    sync = {"prune": prune, "syncOptions": application.sync_options, "syncStrategy": {"hook": {}}}
    return {
        "sync": writes.said(sync) | one_or_many(application, "revision", revisions),
        "retry": application.retry,
        "info": [confirming(claims)] if claims else [],
    }


def _nodes(application: Application) -> dict[Ref, Node]:
    found = {}
    for entry in tables(application.obj, "status.resources"):
        ref = listed_ref(entry)
        extra = (
            "it is no longer in the source" if entry.get("requiresPruning") and not entry.get("hook") else ""
        )
        state = summaries.health_in(application.obj, entry).lower()
        found[ref] = Node.of(ref, state, text(entry, "health.message") or extra)
        found[ref].sync = text(entry, "status")
    return found
