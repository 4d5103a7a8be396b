"""One Application on its way out: whether its deletion may begin, and what ends it."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ebbtide.argo.application import (
    DEPENDS_ON,
    HOOK_FINALIZERS,
    POST_DELETE_FINALIZER,
    PRE_DELETE_FINALIZER,
    RESOURCES_FINALIZERS,
    Application,
)
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.sets.removal import DeletionStep
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions import farewell
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp
from ebbtide.controller.store import timestamp
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.controller.syncs.status import set_conditions, set_health
from ebbtide.engine import records
from ebbtide.engine.lease import LEASES
from ebbtide.health import State
from ebbtide.model.app import App, Delete
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, text, texts
from ebbtide.model.options import Options
from ebbtide.model.policy import Neighbours, Precedence
from ebbtide.model.refs import some

_HOOKS = {"PreDelete": PRE_DELETE_FINALIZER, "PostDelete": POST_DELETE_FINALIZER}
_CLEAN_UP = "/cleanup"  # As in Argo CD, each has a twin that stays on after its hooks have run.


class Held(EbbtideError):
    """Other Applications still depend on it."""


@dataclass(frozen=True)
class Departure:
    resolved: ResolvedApp
    app: App
    waiting: str  # Why it may not begin yet.
    turn: DeletionStep | None  # If it is a set's.
    company: str  # The same for apps that are refused together: those of one set, or of a retiring cluster.

    @property
    def application(self) -> Application:
        return self.resolved.application

    @property
    def name(self) -> str:
        return self.application.name

    @property
    def idle(self) -> bool:
        return self.app.policy.idle

    def request(self, commons: Commons, after: Iterable[Precedence] = ()) -> Delete:
        """Its neighbours are filled in for each plan, so that they are current, and all apps share them."""
        policy = self.app.policy
        policy = replace(
            policy, neighbours=Neighbours(commons.neighbours(self.resolved)), after=(*policy.after, *after)
        )
        return Delete(replace(self.app, policy=policy))

    @property
    def confirmed(self) -> bool:
        since = text(self.application.obj, "metadata.deletionTimestamp")
        return bool(since) and self.application.deletion_approved_since(since)

    @property
    def essence(self) -> object:
        """What a running deletion must start again for, if it changes."""
        resolved, policy = self.resolved, self.app.policy
        project = resolved.resolver.control.projects.get(self.application.project, {}).get("spec")
        return (
            self.application.uid,
            resolved.destination,
            resolved.settings,
            self.app.policy.rules,
            project,
            self.app.options,
            policy.idle,
            policy.whole,
            policy.cascade,
            self.confirmed,
        )


def keep_hook_finalizers(obj: Obj, phases: frozenset[str]) -> None:
    """They are what lets delete hooks run even when the Application is deleted without its objects."""
    present = texts(obj, "metadata.finalizers")
    due = [_HOOKS[phase] + stage for phase in sorted(phases) for stage in ("", _CLEAN_UP)]
    kept = [name for name in present if name in due or name not in HOOK_FINALIZERS]
    wanted = list(dict.fromkeys(kept + due))
    if wanted != present and not text(obj, "metadata.deletionTimestamp"):
        obj["metadata"]["finalizers"] = wanted


async def prepare(commons: Commons, comparer: Comparer, application: Application) -> Departure:
    """All that can fail or hang for this app alone happens here, where it holds up no other."""
    turn = commons.turns.of(application)
    waiting = turn.reason(application.set_name) if turn else ""
    waits_for = await _dependants_first(commons, application, begun=application.deleting and not waiting)
    if waits_for and not waiting:
        waiting = f"waiting for Application {', '.join(waits_for)}, which depends on it, to go"
    resolved = await commons.resolved(application, leaving=True)
    resolved = resolved if turn and turn.last else resolved.for_keeping()
    stored = await records.read(resolved.destination.client, resolved.app((), (), {}))
    found = await comparer.found(resolved)
    if stored is None:  # Argo CD may have synced it since it was last scanned for.
        found += await resolved.destination.scan(application.instance, resolved.settings, time.monotonic())
    manifests: Sequence[Manifest] = ()
    hooked = any(name in _HOOKS.values() for name in application.finalizers)
    if hooked and not (stored and stored.record.delete_hooks):
        manifests = (
            await resolved.render(application.sources, await comparer.revisions(resolved, None))
        ).manifests
    app = resolved.app(
        manifests,
        deletion_options(commons.control, application),
        {},
        found=found,
        cascade=application.cascades,
        leased=False,
        after=precedences(turn, waits_for) if turn else (),
        whole=bool(turn and turn.whole),
        idle=bool(waiting) or not application.deleting,
    )
    if turn and turn.last:
        app = farewell.sparing_the_controller(app, commons.control.namespace)
    retiring = turn and is_retiring(commons.control.secret_of(application))
    return Departure(resolved, app, waiting, turn, "a retiring cluster" if retiring else application.set_name)


def precedences(turn: DeletionStep, dependants: tuple[str, ...]) -> tuple[Precedence, ...]:
    why = "it holds the controller" if turn.last else f"it is in deletion step {turn.step}"
    both = (Precedence(turn.after, why), Precedence(dependants, f"it is named in {DEPENDS_ON}"))
    return tuple(each for each in both if each.apps)


async def _dependants_first(commons: Commons, application: Application, *, begun: bool) -> tuple[str, ...]:
    """Those that depend on it and are leaving too. One that is staying holds it back altogether."""
    # Neither a cycle nor its own parent can be waited for.
    exempt = {*commons.control.reached_from(application), *commons.doomed_by(application.name)}
    others = [
        other
        for other in commons.control.dependants(application.name)
        if other.name not in exempt and not commons.turns.goes_last(other)
    ]
    staying = [other.name for other in others if not (other.deleting or commons.doomed_by(other.name))]
    options = Options.parse(deletion_options(commons.control, application))
    if not application.cascades or (staying and options.on("AllowStranding")):
        return ()
    if staying:
        raise Held(
            f"Application {some(staying)} depends on it; delete that first, or set AllowStranding=true"
        )
    for other in others if begun else ():
        if (
            not other.deleting
        ):  # Its parent or set would come to it only after this one, which would be never.
            await commons.store.delete(other)
    return tuple(other.name for other in others)


def way_out(application: Application) -> str:
    return f"to give up its objects instead, run `ebbtide app delete {application.name} --cascade=false`"


async def complain(commons: Commons, application: Application, error: Exception) -> None:
    if not isinstance(error, EbbtideError):
        message = f"internal error: {type(error).__name__}; see the controller's log"
    elif isinstance(error, ClusterError | InvalidSpec):
        message = f"{error}; {way_out(application)}"
    else:
        message = str(error)
    await say(commons, application, "DeletionError", message)


async def say(commons: Commons, application: Application, kind: str, message: str) -> None:
    def edit(obj: Obj) -> None:
        set_conditions(obj, [(kind, message.replace("\n", "; "))], timestamp())
        if application.deleting:
            set_health(obj["status"], State.PROGRESSING, timestamp())

    with suppress(ClusterError):  # The deletion matters more than news of it.
        await commons.store.update(application, edit)


async def finish(commons: Commons, departure: Departure, withheld: Sequence[str]) -> None:
    """The record says that the hooks have run, so the finalizers must say it before the record goes."""
    application, app, client = departure.application, departure.app, departure.resolved.destination.client

    def note_hooks(obj: Obj) -> None:
        names = texts(obj, "metadata.finalizers")
        obj["metadata"]["finalizers"] = [name for name in names if name not in _HOOKS.values()]

    def release(obj: Obj) -> None:
        obj["metadata"]["finalizers"] = [
            name for name in texts(obj, "metadata.finalizers") if not _is_ours(name)
        ]

    commons.metrics.forget(application.obj)
    if withheld:  # This metric outlives the Application, as its objects do.
        await commons.report_withheld(application, withheld)
    if any(name in _HOOKS.values() for name in application.finalizers):
        await commons.store.update(application, note_hooks)
    # A controller that was killed leaves one.
    await client.delete(LEASES, app.home, app.record_name, successor_too=True)
    await records.remove(client, app)
    said = "its objects have gone" if application.cascades else "its hooks have run, and its objects stay"
    await commons.store.announce(application, "ResourceDeleted", said)
    if departure.turn and departure.turn.last and application.cascades:
        async with farewell.leaving_afterwards(departure.resolved, app):
            await commons.store.update(application, release)
    else:
        await commons.store.update(application, release)


def _is_ours(finalizer: str) -> bool:
    return finalizer in RESOURCES_FINALIZERS or finalizer in HOOK_FINALIZERS
