"""Finalizing often takes more than the controller: also its cache, database, agents or Secrets."""

from collections.abc import Iterable, Iterator, Sequence

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import NeedGroup, Strength, Up
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.needs.addresses import services_called_by
from ebbtide.needs.attribution import Attributions, finalized_objects
from ebbtide.needs.backends import behind
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights

# These have an order of their own, which follows from what is in them, mounts them or serves them.
_NEVER = kinds.HOLDING_DATA | kinds.REGISTRATIONS


def needs(index: ObjectIndex) -> Iterator[NeedGroup]:
    """A finalized object needs the Services that its controller calls, what runs behind them, and so on."""
    for controllers, refs in finalized_by(index):
        own = set(refs)  # What runs for one of the objects has to go with that one.
        called = [ref for ref in called_by(index, controllers) if own.isdisjoint(_lineage(index, ref))]
        verb = f"is finalized by {some(controllers[:3])}, which calls"
        yield NeedGroup(refs, called, "companion", Strength.CONFIG, verb, Up.NOTHING)


def finalized_by(index: ObjectIndex) -> Iterator[tuple[list[Ref], list[Ref]]]:
    """The likeliest controllers of some objects, and those objects."""
    attributions = index.memoised(Attributions)
    found: dict[int, tuple[list[Ref], list[Ref]]] = {}
    for ref in index.memoised(finalized_objects):
        for each in attributions.of(ref):
            # A guess at who finalizes a built-in kind may well be a workload of an ordinary app.
            if each.likely and (each.sure or not ref.kind.built_in):
                if id(each.likely) not in found:
                    found[id(each.likely)] = [controller.workload for controller in each.likely], []
                found[id(each.likely)][1].append(ref)
    yield from found.values()


def called_by(index: ObjectIndex, controllers: Sequence[Ref]) -> list[Ref]:
    """The Services that the controllers call, the workloads behind those, what those call, and so on."""

    def onward(ref: Ref) -> list[Ref]:
        return behind(index, ref) if ref.kind == kinds.SERVICE else services_called_by(index, ref)

    return reachable(controllers, onward)[len(controllers) :]


def installed_with(index: ObjectIndex) -> Iterator[NeedGroup]:
    """For each app that has controllers: what they finalize needs the rest of their installation.

    Nothing shows these needs, and some of those objects need the finalized ones in turn. So they are not
    among the inferred needs, and whoever orders by them must first leave such objects out.
    """
    refs: dict[str, dict[Ref, None]] = {}
    workloads: dict[str, dict[Ref, None]] = {}
    for controllers, finalized in finalized_by(index):
        for app, own in grouped((index.app_of(ref), ref) for ref in controllers).items():
            refs.setdefault(app, {}).update(dict.fromkeys(finalized))
            workloads.setdefault(app, {}).update(dict.fromkeys(own))
    by_app = grouped((index.app_of(ref), ref) for ref in sorted(index.objects)) if refs else {}
    finalized_kinds = {ref.kind for ref in index.memoised(finalized_objects) if not ref.kind.built_in}
    for app, controllers_there in workloads.items():
        companions = [*_of_installation(index, by_app[app], controllers_there, finalized_kinds)]
        verb = f"is finalized by {some(controllers_there, 3)}, which was installed with"
        yield NeedGroup([*refs[app]], companions, "companion", Strength.COMPANION, verb, Up.NOTHING)


def _of_installation(
    index: ObjectIndex, refs: Iterable[Ref], controllers: Iterable[Ref], finalized_kinds: set[Kind]
) -> Iterator[Ref]:
    """An app may have a controller's users too. In other namespaces, only agents are taken for companions."""
    places, rights = {"", *(ref.namespace for ref in controllers)}, index.memoised(Rights)
    for ref in refs:
        obj = index.objects[ref]
        near = ref.namespace in places or ref.kind == kinds.DAEMON_SET or ref in rights.grants
        finalized = awaits_controller(ref, obj) or ref.kind in finalized_kinds
        if near and not finalized and ref.kind not in _NEVER:
            yield ref


def _lineage(index: ObjectIndex, ref: Ref) -> list[Ref]:
    return reachable([ref], index.owners)
