"""Deleting an Application or a set: the controller's forecast, and then its progress."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.controller.deletions.forecast import Forecast, forecast
from ebbtide.controller.resolving import ResolvedApp, Resolver
from ebbtide.controller.standalone import resolver_for
from ebbtide.kube import Client
from ebbtide.model.censor import Censor
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.objects import Obj, ref_of, terminating, uid_of
from ebbtide.model.plan import Step
from ebbtide.model.refs import some
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.web.hints import Hints
from ebbtide.web.picture import Node, Picture, Subject, remarks
from ebbtide.web.plans import Mark, picture_of
from ebbtide.web.proposals import Proposal
from ebbtide.web.summaries import news_of, node_of
from ebbtide.web.witness import witness

Leaving = Callable[
    [Resolver], tuple[Obj, list[Application]]
]  # What is deleted, and the apps that go with it.


async def propose_departure(
    client: Client,
    subject: Subject,
    censor: Censor,
    leaving: Leaving,
    delete: Callable[[Obj], Awaitable[None]],
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> Proposal:
    resource = SET_RESOURCE if subject.type == "set" else RESOURCE
    own = resource.kind.ref(subject.namespace, subject.name)
    async with resolver_for(client, own, allow_local, repo_server) as resolver:
        target, apps = leaving(resolver)
        found = await forecast(resolver, apps)
    proposal = Proposal(subject, "delete", found.plans, censor)
    # What cannot be shown cannot be agreed to.
    unknown = (f"no plan can be made from here for {each}" for each in found.unknown)
    proposal.remarks += remarks("refused", (*found.refusals, *unknown))
    nested = sorted(ref for ref in proposal.deletions if ref.kind in (RESOURCE.kind, SET_RESOURCE.kind))
    if nested:
        proposal.remarks += remarks("warning", [f"what {some(nested)} deployed may go too, and is not shown"])
    present = {app.key: app.obj for app in apps}
    if subject.type == "set":
        proposal.draw = lambda: _teardown(found, apps, present, proposal)

    async def work() -> None:
        async with resolver_for(client, own, allow_local, repo_server) as resolver, Hints() as hints:
            now, apps_now = leaving(resolver)
            if uid_of(now) != uid_of(target):
                raise EbbtideError("it has been replaced since the plan was made; plan again")
            again = await forecast(resolver, apps_now)
            shown = {app.uid for app in apps}
            more = [ref_of(app.obj) for app in apps_now if app.uid not in shown]
            more += [ref for plan in again.plans for ref in plan.deletions if ref not in proposal.deletions]
            if more:
                raise EbbtideError(
                    f"the cluster has changed, and this would also delete {some(more)}; plan again"
                )
            if problems := [*again.refusals, *again.unknown]:
                raise EbbtideError("\n".join(problems))
            resolved_apps = {app.key: await resolver.resolve(app, leaving=True) for app in apps_now}
            await delete(now)
            while await follow(resolved_apps, hints):
                await hints.wait(3)

    async def follow(resolved_apps: dict[str, ResolvedApp], hints: Hints) -> bool:
        """Whether any of it is left."""
        for each in {resource, RESOURCE}:
            hints.watch(client, each, subject.namespace)
        with suppress(ClusterError):  # The controller carries on while the connection is lost.
            left = await client.get(resource, subject.namespace, subject.name) or {}
            listed = {uid_of(obj): obj for obj in await client.list(RESOURCE, subject.namespace)}
            present.clear()
            present.update({app.key: listed[app.uid] for app in apps if app.uid in listed})
            for plan in found.plans:
                if resolved := next(filter(None, map(resolved_apps.get, plan.apps)), None):
                    proposal.progress.marks |= await witness(
                        resolved.destination.client, plan.steps, hints, censor
                    )
            proposal.news = news_of(left)
            proposal.version += 1
            return bool(present) or uid_of(left) == uid_of(target)
        return True

    proposal.work = work
    return proposal


def _teardown(
    found: Forecast, apps: Sequence[Application], present: dict[str, Obj], run: Proposal
) -> Picture:
    """One node for each app, with its objects as parts."""
    picture, by_name = Picture(), {app.key: app for app in apps}
    nodes: dict[str, Node] = {}
    steps_of = {name: list[Step]() for name in by_name}
    for step in run.progress.steps.values():
        steps_of[step.app] += [step] * bool(step.ref)
    for tier in found.tiers:
        node = nodes[tier.app] = picture.add(node_of(by_name[tier.app].obj))
        node.parts = list(picture_of(steps_of[tier.app], run.progress.marks).nodes.values())
        for part in node.parts:
            part.home = node.link
        node.step, node.verb, node.sync = tier.number, "delete", ""
        node.state, node.message = _mark(present.get(tier.app), node.parts)
    for tier in found.tiers:
        for others, reason in tier.after:
            for other in filter(nodes.__contains__, others):
                picture.order(nodes[other].id, nodes[tier.app].id, reason)
    return picture


def _mark(app: Obj | None, parts: Sequence[Node]) -> Mark:
    if app is None:
        return Mark("gone")
    if stuck := next((part for part in parts if part.state in ("stuck", "held")), None):
        return Mark(stuck.state, f"{stuck.kind}/{stuck.name}: {stuck.message}")
    said = "; ".join(remark.message for remark in news_of(app))
    begun = any(part.state != part.verb for part in parts)
    return Mark("running" if begun else "waiting" if terminating(app) else "delete", said)
