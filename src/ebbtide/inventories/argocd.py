"""Argo CD: an Application's objects bear its stamp, on whichever cluster it deploys to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ebbtide.argo.application import (
    HOOK_FINALIZERS,
    MANAGED,
    POST_DELETE_FINALIZER,
    PRE_DELETE_FINALIZER,
    RESOURCE,
    RESOURCES_FINALIZERS,
    SKIP_RECONCILE,
    Application,
)
from ebbtide.argo.clusters import find_cluster
from ebbtide.argo.namespaces import USUAL_HOME, home_of
from ebbtide.argo.values import switch
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.destinations import Destination
from ebbtide.controller.resolving import ResolvedApp, Resolver
from ebbtide.controller.standalone import resolver_on
from ebbtide.engine import records
from ebbtide.engine.deleting import release_finalizers
from ebbtide.inventories.owner import LEFT_ALONE, Owner, Switch, Tool, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, annotation, labels_of, owner_uids, ref_of, tables, text, uid_of
from ebbtide.model.record import Record
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.model.tracking import Tracking, is_ebbtide
from ebbtide.plan.goals.hooks import Phase, runs_on_deletion

APPLICATION = RESOURCE.kind
HOME = USUAL_HOME
FINALIZERS = (*RESOURCES_FINALIZERS, *HOOK_FINALIZERS)

# Both read as false. The second tells a later run that Argo CD was to skip the app even before.
_PAUSED, _PAUSED_BESIDE = "paused", "paused-beside"


async def named(place: Place, namespace: str, name: str) -> Owner | None:
    obj = await place.get(APPLICATION.ref(namespace, name))
    return await owner_of(place, obj, cascade=True) if obj else None


async def within(parent: Owner, ref: Ref, _: Obj) -> Owner | None:
    if (obj := await parent.place.get(ref)) is None:
        return None
    return await owner_of(parent.place, obj, cascade=Application(obj, "").cascades)


async def owner_of(place: Place, obj: Obj, *, cascade: bool) -> Owner:
    ref = ref_of(obj)
    title = f"Application {ref.namespace}/{ref.name}"
    record = Owner(place, instance_of("argocd", *ref[1:]), title, ref.namespace, records=[obj])
    record.finalizers = FINALIZERS
    if not cascade:
        record.notes.append(
            f"the objects of {title} stay, as under Argo CD, since it has no resources finalizer; "
            f"--argocd {ref.namespace}/{ref.name} would take them"
        )
    try:
        resolver = await _resolver(place, await control_namespace(place, obj))
        application = Application(obj, resolver.control.namespace)
        resolved = await resolver.resolve(application, leaving=True)
        there = await _place_of(place, resolved.destination)
        owner = record if there is place else Owner(there, "", title, "")
        await _fill(owner, resolved, cascade)
    except ApiError as error:
        raise EbbtideError(f"cannot read what {title} depends on: {error}") from None
    except EbbtideError as error:
        raise EbbtideError(f"{title}: {error}") from None
    if owner is not record:
        owner.report_back = partial(release_finalizers, place.client, RESOURCE, obj, HOOK_FINALIZERS)
        record.children = [owner]
    return record


async def _fill(owner: Owner, resolved: ResolvedApp, cascade: bool) -> None:
    application, tracking, control = (
        resolved.application,
        resolved.settings.tracking,
        resolved.resolver.control,
    )
    app = resolved.app((), deletion_options(resolved.resolver.control, application), cascade=cascade)
    stored = await records.read(resolved.destination.client, app)
    journal = stored.record if stored else Record()
    owner.instance, owner.namespace, owner.keeps = app.instance, app.home, lambda _: ""
    owner.app = replace(app, policy=replace(app.policy, itself=None))
    if not (journal.delete_hooks or owner.place.visit.options.over(app.options).on("SkipHooks")):
        owner.hooks = await _hooks(resolved)
    others = [each for each in control.applications.values() if each.uid != application.uid]
    owner.depends_on = tuple(key.replace("/", "_") for key in application.dependencies)
    if not cascade:
        if application.uid in journal.leaving and not application.finalizers:
            await _take_containers(owner, journal)
        return
    owner.needed_by = {
        each.instance: f"Application {each.key}" for each in others if application.key in each.dependencies
    }

    # A CRD has no stamp, so it is the app's by its status or record alone.
    listed = _listed(application.obj)
    definitions = {ref for ref in (*listed, *journal.objects, *journal.leftovers) if ref.kind == kinds.CRD}

    def bears(ref: Ref, obj: Obj) -> bool:
        stamp = tracking.owner(ref, obj)
        return stamp == app.instance or (not stamp and ref in definitions)

    place, confined = owner.place, set(resolved.destination.cluster.namespaces)
    namespaces = ({ref.namespace for ref in listed} | {application.destination.namespace}) - {""}
    needed = [place.locate(*ref)[:2] for ref in listed] or place.every_kind_in(namespaces)
    found = await place.scan(namespaces | confined, needed, "it")
    owner.bears = bears
    candidates = (
        *_by_stamp(place, tracking, found).get(app.instance, ()),
        *sorted(definitions & found.keys()),
    )
    owner.members = {
        ref: found[ref] for ref in candidates if bears(ref, found[ref]) and not owner_uids(found[ref])
    }
    _report_unmarked(owner, tracking, {ref: found[ref] for ref in listed if ref in found})
    for other in others if definitions else ():
        for ref in definitions.intersection(_listed(other.obj)) if _may_meet(resolved, other) else ():
            owner.shared.setdefault(ref, {})[other.instance] = f"Application {other.key}"


async def _take_containers(owner: Owner, journal: Record) -> None:
    """An interrupted teardown released the finalizer, with only the Namespace or CRD that holds it to go.

    If anything else is left, a person removed the finalizer in order to keep the objects.
    """
    assert owner.app is not None
    live = await owner.place.live(journal.objects + journal.leftovers, owner.title)
    left = {ref: obj for ref, obj in live.items() if uid_of(obj) in journal.leaving and ref != owner.head}
    if left and all(ref.kind in kinds.CONTAINERS for ref in left):
        owner.members, owner.bears = left, lambda _, obj: uid_of(obj) in journal.leaving
        policy = replace(
            owner.app.policy, cascade=True, forbids=lambda ref: "" if ref in left else LEFT_ALONE
        )
        owner.app = replace(owner.app, policy=policy)
        owner.notes.clear()


def _report_unmarked(owner: Owner, tracking: Tracking, listed: Mapping[Ref, Obj]) -> None:
    """Before version 3, Argo CD tracked by label where argocd-cm names no method."""
    unmarked = [ref for ref, obj in listed.items() if not owner.bears(ref, obj)]
    by_label = replace(tracking, method="label")
    labelled = [
        ref
        for ref in unmarked
        if not tracking.owner(ref, listed[ref]) and by_label.owner(ref, listed[ref]) == owner.instance
    ]
    if labelled and all(ref.kind == kinds.CRD for ref in owner.members):
        raise EbbtideError(
            f"it lists {some(labelled, 3)} with its label but no tracking annotation; if Argo CD tracks "
            "by label, set application.resourceTrackingMethod to label in argocd-cm"
        )
    if unmarked:
        owner.warnings.append(f"{owner.title} lists {some(unmarked)}, but what does not bear its stamp stays")


def _by_stamp(place: Place, tracking: Tracking, found: Mapping[Ref, Obj]) -> dict[str, list[Ref]]:
    """Made once for all Applications, unless the scan has since grown."""

    def index() -> dict[str, list[Ref]]:
        stamped = defaultdict(list)
        for ref, obj in found.items():
            stamped[tracking.owner(ref, obj)].append(ref)
        return stamped

    return place.visit.once((place, tracking, len(found)), index)


def _may_meet(resolved: ResolvedApp, other: Application) -> bool:
    try:
        return (
            find_cluster(other, resolved.resolver.control.secrets, resolved.settings)
            == resolved.destination.cluster
        )
    except EbbtideError:
        return True


def _listed(application: Obj) -> list[Ref]:
    return [
        Kind(text(each, "group"), text(each, "kind")).ref(text(each, "namespace"), text(each, "name"))
        for each in tables(application, "status.resources")
    ]


async def _hooks(resolved: ResolvedApp) -> list[Manifest]:
    """Only the source has them. A finalizer says that there are some, until they have run."""
    application = resolved.application
    due = {
        phase
        for phase, name in (
            (Phase.PRE_DELETE, PRE_DELETE_FINALIZER),
            (Phase.POST_DELETE, POST_DELETE_FINALIZER),
        )
        if name in application.finalizers
    }
    if not due:
        return []
    try:
        rendered = await resolved.render(
            application.sources, await resolved.revisions(application.sources, 0)
        )
    except EbbtideError as error:
        raise EbbtideError(
            f"its delete hooks cannot be rendered: {error}; -o SkipHooks=true goes on without them"
        ) from None
    return [
        each
        for each in rendered.manifests
        if runs_on_deletion(each.body) & due and not resolved.excludes(each)
    ]


async def control_namespace(place: Place, obj: Obj) -> str:
    """An Application may live apart from the settings and cluster Secrets that govern it."""
    clues = ref_of(obj).namespace, text(obj, "status.controllerNamespace")
    if (place, clues) not in place.visit.opened:
        place.visit.opened[place, clues] = await home_of(place.client, *clues)
    return str(place.visit.opened[place, clues])


async def _resolver(place: Place, namespace: str) -> Resolver:
    opened, closing = place.visit.opened, place.visit.closing
    if (place, namespace) not in opened:
        opened[place, namespace] = await closing.enter_async_context(
            resolver_on(place.client, namespace, repo_server=place.visit.repo_server)
        )
    resolver: Resolver = opened[place, namespace]
    return resolver


async def _place_of(control: Place, destination: Destination) -> Place:
    if destination.is_home:
        return control
    opened, client = control.visit.opened, destination.client
    if destination.reach not in opened:
        opened[destination.reach] = Place(
            client, await client.discover(), control.visit, str(destination.cluster)
        )
    place: Place = opened[destination.reach]
    return place


async def appliers(place: Place, ref: Ref, obj: Obj) -> list[Obj]:
    """By the annotation; or by a label of any key, if the Application lists the object too."""
    stamp = Tracking().owner(ref, obj).partition("@")[0]
    if is_ebbtide(stamp):
        return []
    index = await _by_instance(place, sure=bool(stamp))
    if stamp:
        namesakes = index.get(stamp, [])
        return (
            [each for each, listed in namesakes if ref in listed]
            or [each for each, _ in namesakes if ref_of(each).namespace == ref.namespace]
            or [each for each, _ in namesakes]
        )
    return [
        each
        for value in set(labels_of(obj).values())
        for each, listed in index.get(value, ())
        if ref in listed
    ]


async def _by_instance(place: Place, *, sure: bool) -> dict[str, list[tuple[Obj, set[Ref]]]]:
    """Each Application under the names that it may stamp with, and what it lists."""
    key = (place, APPLICATION, sure)
    if key not in place.visit.opened:
        index = defaultdict(list)
        for each in await place.everywhere(APPLICATION, HOME, sure=sure):
            _, namespace, name = ref_of(each)
            for instance in (name, f"{namespace}_{name}"):
                index[instance].append((each, set(_listed(each))))
        place.visit.opened[key] = dict(index)
    found: dict[str, list[tuple[Obj, set[Ref]]]] = place.visit.opened[key]
    return found


def pause(obj: Obj) -> Obj:
    """Argo CD heeds the first annotation. Ebbtide's controller does too, unless the second overrules it."""
    changes = {} if switch(annotation(obj, SKIP_RECONCILE)) else {SKIP_RECONCILE: "true"}
    if switch(annotation(obj, MANAGED)):
        changes[MANAGED] = _PAUSED if changes else _PAUSED_BESIDE
    return {"metadata": {"annotations": changes}} if changes else {}


def resume(obj: Obj) -> Obj:
    managed = annotation(obj, MANAGED)
    changes: Obj = {} if managed == _PAUSED_BESIDE else {SKIP_RECONCILE: None}
    if managed in (_PAUSED, _PAUSED_BESIDE):
        changes[MANAGED] = "true"
    return {"metadata": {"annotations": changes}}


def acts_alone(obj: Obj) -> bool:
    """A set's rollout syncs Applications that have no automated policy."""
    application = Application(obj, "")
    return bool(application.automated or application.set_name or obj.get("operation"))


TOOL = Tool(
    "Application",
    HOME,
    named,
    within,
    lambda ref, _: ref.kind == APPLICATION,
    appliers=appliers,
    switches={APPLICATION: Switch(pause, resume, SKIP_RECONCILE, acts_alone)},
)
