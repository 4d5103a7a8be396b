"""Whether a change on the cluster calls for an Application to be compared again."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from ebbtide.controller import caching
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.refreshes.states import NEW_KINDS, AppState, AppStates, Seen
from ebbtide.controller.refreshes.summary import Summary, combined, summary_of
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.indexing import by_app
from ebbtide.kube import Entry
from ebbtide.model.objects import Obj, is_older, resource_version_of, uid_of
from ebbtide.model.refs import Kind, Ref

# Seconds for which a sync is left alone. Most end sooner, with a comparison that sees their own writes.
_LULL = 1.0
_NONE: frozenset[Ref] = frozenset()


def follow(
    states: AppStates,
    resolved: ResolvedApp,
    objects: Mapping[Ref, Obj | None],
    closely: Set[Ref],
    *,
    new_kinds: bool,
) -> bool:
    """Note what a comparison saw. True if the cache has moved on from that, or may be about to."""
    application, cache = resolved.application, resolved.destination.client.cache
    state, entries = states.of(application), {ref: cache.get(ref) for ref in objects}
    state.seen, state.closely = {}, closely or _NONE
    for ref, entry in entries.items():
        version = resource_version_of(objects[ref])
        state.seen[ref] = Seen(version, entry if entry and entry.version == version else None)
    for ref in (
        cache.find(by_app(application.instance)) - entries.keys()
    ):  # Such as the earlier runs of hooks.
        state.seen[ref] = Seen("", None) if (entry := cache.get(ref)) is None else Seen(entry.version, entry)
    states.followers.put(application.key, [*objects, *[NEW_KINDS] * new_kinds])
    return not _is_listed(resolved) or any(_has_moved(resolved, ref, state.seen[ref]) for ref in objects)


def summarise(state: AppState, resolved: ResolvedApp, objects: Sequence[Obj]) -> Summary:
    """The images and addresses of an app's live objects and their descendants."""
    state.roots = tuple(map(uid_of, objects))
    state.own_summary = combined(map(summary_of, (resolved.application.obj, *objects)))
    return _summary(state, resolved) or Summary.stored_in(resolved.application.obj)


def is_watched(state: AppState) -> bool:
    """False while one of its kinds cannot be watched, and so has to be polled."""
    if state.resolved is None:
        return False
    cache, discovery = state.resolved.destination.client.cache, state.resolved.destination.last_discovery
    scopes = {(ref.kind, ref.namespace) for ref in state.seen}
    return all(cache.covers(*scope) or not discovery.find(scope[0]) for scope in scopes)


@dataclass
class DriftReconciler(Reconciler):
    control: ControlPlane
    states: AppStates
    queue: WorkQueue

    async def reconcile(self, name: str) -> Result:
        state, syncing_for = self.states.get(name), self.queue.active_for(Work.SYNC, name)
        if syncing_for is not None and syncing_for < _LULL:
            return Result(_LULL - syncing_for)
        if state is None or not self.states.followers.keys_of(name):
            return DONE
        async with state.lock:
            resolved, application = state.resolved, self.control.applications.get(name)
            if resolved is None or application is None:
                return DONE
            summary = _summary(state, resolved)
            if summary not in (None, Summary.stored_in(application.obj)) or await _has_drifted(
                state, resolved
            ):
                self.queue.add(Work.REFRESH, name)
        return DONE if summary else Result(_LULL)


async def _has_drifted(state: AppState, resolved: ResolvedApp) -> bool:
    """Updates that argocd-cm's ignoreResourceUpdates covers do not count."""
    cache, scripts = resolved.destination.client.cache, resolved.resolver.scripts
    if not cache.find(by_app(resolved.application.instance)) <= state.seen.keys():
        return True
    for ref, seen in list(state.seen.items()):
        if _has_moved(resolved, ref, seen):
            entry = cache.get(ref)
            old, new = (each and each.decode() for each in (seen.entry, entry))
            if ref in state.closely or not (entry and old and new):
                return True
            settings = resolved.resolver.control.settings
            if await scripts.fingerprint(settings, old) != await scripts.fingerprint(settings, new):
                return True
            state.seen[ref] = Seen(entry.version, entry)
    return False


def _has_moved(resolved: ResolvedApp, ref: Ref, seen: Seen) -> bool:
    cache = resolved.destination.client.cache
    version = entry.version if (entry := cache.get(ref)) else ""
    watched = cache.informer_of(ref.kind, ref.namespace)
    listed = bool(watched and watched.has_listed and not watched.error)
    # Once the cache has had the version that was seen, a lower one means that etcd has been restored.
    lags = seen.entry is None and is_older(version, seen.version)
    return listed and version != seen.version and not lags


def _is_listed(resolved: ResolvedApp) -> bool:
    destination = resolved.destination
    return all(informer.settled.is_set() for informer in destination.client.cache.held_by(destination))


def _summary(state: AppState, resolved: ResolvedApp) -> Summary | None:
    """None while a first list is awaited, since half of one would show running images as gone."""
    destination, verdicts = resolved.destination, dict[tuple[Kind, str, str], bool]()
    if not _is_listed(resolved):
        return None

    def is_visible(entry: Entry) -> bool:
        # A project lists names only for cluster-scoped kinds, so all Pods share one verdict.
        ref = entry.ref._replace(name="") if entry.ref.namespace else entry.ref
        if ref not in verdicts:
            verdicts[ref] = not resolved.project.forbids(ref, destination.cluster)
        return verdicts[ref]

    queue, reached, summaries = list(state.roots), set(state.roots), [state.own_summary]
    for uid in queue:
        for entry in caching.descendants(destination.client.cache, uid):
            if entry.uid not in reached and is_visible(entry):
                reached.add(entry.uid)
                queue.append(entry.uid)
                summaries.append(caching.note_of(entry).summary)
    return combined(summaries)
