"""Asking the server, before the first write, for every right that a teardown will use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ebbtide.engine.planning import Context, ExecutablePlan
from ebbtide.inventories.pausing import Pause
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.objects import dig
from ebbtide.model.plan import Action, Refusal, RefusalCode
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.tasks import gather

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_JOURNAL = {kinds.SECRET: "get create patch delete", kinds.LEASE: "get create update delete"}


def _uses(plan: ExecutablePlan, pauses: Sequence[Pause]) -> Iterator[tuple[str, Ref]]:
    """Verbs, and the object that they are used on."""
    context: Context = plan.context
    for pause in pauses:
        yield "get patch" if pause.due else "get", pause.ref
    for goal in context.goals if plan.has_changes or context.stored else ():
        yield from (
            (verbs, kind.ref(goal.app.home, goal.app.record_name)) for kind, verbs in _JOURNAL.items()
        )
    for step in plan.steps:
        if step.ref and step.action is Action.APPLY:
            yield "get create patch delete", step.ref
        elif step.ref and step.action is Action.DELETE:
            yield "get patch delete" if step.work.releases else "get delete", step.ref
        elif step.ref:
            yield "get", step.ref


async def missing_rights(place: Place, plan: ExecutablePlan, pauses: Sequence[Pause]) -> list[str]:
    names: dict[tuple[Kind, str, str], set[str]] = defaultdict(set)
    for verbs, ref in _uses(plan, pauses):
        for verb in verbs.split():
            names[ref.kind, ref.namespace, verb].add(ref.name)

    async def lacks(kind: Kind, namespace: str, verb: str) -> bool:
        resource = place.discovery.find(kind)
        if resource is None or await _may(place, verb, resource, namespace, ""):
            return False
        for name in sorted(names[kind, namespace, verb]):  # A role may grant it by name.
            if not await _may(place, verb, resource, name if kind == kinds.NAMESPACE else namespace, name):
                return True
        return False

    lacking = defaultdict(list)
    for (kind, namespace, verb), lacked in zip(
        names, await gather(lacks(*key) for key in names), strict=True
    ):
        if lacked:
            lacking[kind, namespace].append(verb)
    return [
        f"you may not {', '.join(verbs)} {_resource_name(place, kind)}"
        + (f" in namespace {namespace}" if namespace else "")
        + (f" on {place.name}" if place.name else "")
        for (kind, namespace), verbs in sorted(lacking.items())
    ]


def _resource_name(place: Place, kind: Kind) -> str:
    resource = place.discovery.find(kind)
    return ".".join(filter(None, (resource.plural, kind.group))) if resource else str(kind)


async def _may(place: Place, verb: str, resource: Resource, namespace: str, name: str) -> bool:
    """A question, which the server does not store."""
    asked = {"verb": verb, "group": resource.kind.group, "resource": resource.plural}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {**asked, "namespace": namespace, "name": name}},
    }
    return dig(await place.client.request("POST", _REVIEWS, body=review), "status.allowed") is True


def blind_spots(plan: ExecutablePlan) -> tuple[list[Refusal], list[str]]:
    """Refusals and warnings for what the guards could not list where objects go."""
    unread = plan.context.decision.state.snapshot.unread
    concerned = {ref.namespace for ref in plan.deletions} - {""}
    # With workloads unseen, nobody can say that an object's descendants have gone, or that it is unused.
    harm = "so the guards cannot see what is in use"
    refusals = [
        Refusal(RefusalCode.UNREADABLE, f"you may not list {some(blind)} in namespace {namespace}, {harm}")
        for namespace in sorted(concerned)
        if (blind := sorted(kind for kind in kinds.WORKLOADS if (kind, namespace) in unread))
    ]
    unseen = sorted({kind for kind, _ in unread}) if plan.deletions else []
    warning = f"you may not list {some(unseen, 5)} everywhere, so the guards cannot see what those need"
    return refusals, [warning] if unseen and not refusals else []
