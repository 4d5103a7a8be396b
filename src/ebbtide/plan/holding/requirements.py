"""What an object cannot finish without. Of the inferred needs, only hard ones on good evidence count."""

from collections.abc import Callable, Iterator, Sequence

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_HOOK
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import Need
from ebbtide.model.objects import annotation, number, tables, terminating
from ebbtide.model.refs import Ref
from ebbtide.model.writers import authors, is_tool
from ebbtide.needs import infer
from ebbtide.needs.admission import Admission
from ebbtide.needs.attribution import Attributions
from ebbtide.needs.backends import behind, services_called
from ebbtide.needs.companions import called_by
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.declared import partners
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.made import made_for
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights
from ebbtide.plan.holding.copies import copies_of_controllers
from ebbtide.plan.holding.rights import vital_rights

# The rules by which a workload needs something in order to run at all.
_TO_RUN = frozenset({"account", "claim", "config", "volume"})

Required = dict[Ref, str]  # Each object, and why: words that complete "it ...", said of what needs it.


class Requirements:
    """Get it by `index.memoised(Requirements)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._needs = grouped((need.subject, need) for need in infer(index) if need.strength.hard)
        self._partners = grouped(partners(index))
        self._found: dict[Ref, Required] = {}
        self._essential: dict[Ref, set[Ref]] = {}

    def of(self, ref: Ref) -> Required:
        if ref not in self._found:
            found: Required = {}
            for part in self._essential_parts(ref):
                found = part | found
            self._essential[ref] = set(found)
            for part in self._other_parts(ref):
                found = part | found
            # Deleting a partner is what releases the object, and its own descendants are its to delete.
            own = {*self._partners.get(ref, ()), ref}
            self._found[ref] = {
                needed: why
                for needed, why in found.items()
                if needed not in own
                and needed in self._index.objects
                and ref not in lineage(self._index, needed)
            }
        return self._found[ref]

    def essential_to(self, ref: Ref) -> set[Ref]:
        """Those of its requirements without which nothing could even try to finalize it."""
        return self.of(ref).keys() & self._essential[ref]

    def runs_with(self, workload: Ref, lead: str) -> Required:
        """`lead` says what is done with the workload, and ends with its name."""
        return self._follow(workload, f"{lead}, which ", self._is_to_run)

    def controllers_of(self, ref: Ref) -> list[Ref]:
        return [
            each.workload for found in self._index.memoised(Attributions).of(ref) for each in found.likely
        ]

    def _other_parts(self, ref: Ref) -> Iterator[Required]:
        index, obj = self._index, self._index.objects[ref]
        if ref.kind in kinds.REGISTRATIONS and _is_deployed(index, ref):
            for service in (service for service, fails_closed in services_called(ref, obj) if fails_closed):
                yield self._backend(service, "calls")
        if awaits_controller(ref, obj):
            yield self._read_in_clean_up(ref)

    def _essential_parts(self, ref: Ref) -> Iterator[Required]:
        index, obj = self._index, self._index.objects[ref]
        if crd := index.crd_of(ref.kind):
            for service, _ in services_called(crd, index.objects.get(crd, {})):
                yield self._backend(service, "is converted by")
        if not awaits_controller(ref, obj):
            return
        yield self._follow(ref, "", lambda need: self._is_known_need(ref, need))
        for found in index.memoised(Attributions).of(ref):
            for copies in copies_of_controllers(index, ref, found) if found.sure else ():
                yield self._common(copies, lambda each: self._controller(each, ref))
        for webhook, service in (
            index.memoised(Admission).intercepting(ref, "UPDATE") if added_finalizers(obj) else ()
        ):
            yield self._backend(service, f"loses its finalizer by way of {webhook}, which calls")

    def _controller(self, workload: Ref, finalized: Ref) -> Required:
        """The controller, with its rights, what it runs with, and what it calls."""
        index, lead = self._index, "is finalized by"
        found = self._running(workload, lead)
        # A finalizer on what the controller itself runs with is released by deleting the controller.
        account = account_of(workload, index.templates[workload])
        if finalized in found or finalized in index.memoised(Rights).sources_of(account):
            return {}
        for source in vital_rights(index, workload, finalized, self._read_in_clean_up(finalized)):
            found[source] = f"{lead} {workload}, which has its rights from {source}"
        for service in (each for each in called_by(index, [workload]) if each.kind == kinds.SERVICE):
            found = self._backend(service, f"{lead} {workload}, which calls") | found
        return found

    def _backend(self, service: Ref, lead: str) -> Required:
        behind_it = self._common(
            behind(self._index, service), lambda w: self._running(w, f"{lead} {service} of")
        )
        return behind_it | {service: f"{lead} {service}"}

    def _common(self, copies: Sequence[Ref], required: Callable[[Ref], Required]) -> Required:
        """One of the workloads is enough, so only what each that runs needs is required."""
        objects = self._index.objects
        staying = [each for each in copies if not terminating(objects[each])]
        running = [each for each in staying if number(objects[each], "spec.replicas", 1)]
        first, *others = [*map(required, running or staying or copies)] or [{}]
        return {ref: why for ref, why in first.items() if all(ref in other for other in others)}

    def _running(self, workload: Ref, lead: str) -> Required:
        return self.runs_with(workload, f"{lead} {workload}") | {workload: f"{lead} {workload}"}

    def _is_to_run(self, need: Need) -> bool:
        if need.rule != "stateful-claim":
            return need.rule in _TO_RUN
        obj = self._index.objects[need.subject]
        ordinal = int(need.target.name.rpartition("-")[2]) - number(obj, "spec.ordinals.start")
        return 0 <= ordinal < number(obj, "spec.replicas", 1)

    def _read_in_clean_up(self, ref: Ref) -> Required:
        makers = self._index.memoised(made_for)

        def counts(need: Need) -> bool:
            if need.rule == "configuration":
                return need.target.kind != kinds.STORAGE_CLASS and need.target not in makers.get(
                    need.subject, ()
                )
            return self._is_known_need(ref, need)

        return self._follow(ref, "", counts)

    def _is_known_need(self, finalized: Ref, need: Need) -> bool:
        """Whether it is the object's need of its driver or by a rule, or what one of those runs with."""
        if need.subject != finalized:
            return self._is_to_run(need)
        return need.rule == "driver" or (need.rule == "rule" and need.holds)

    def _follow(self, start: Ref, lead: str, counts: Callable[[Need], bool]) -> Required:
        found: Required = {}
        pending = [(start, lead)]
        for subject, words in pending:
            for need in self._needs.get(subject, ()):
                if need.target not in found and need.target != start and counts(need):
                    found[need.target] = f"{words}{need.verb} {need.target}"
                    pending.append((need.target, f"{found[need.target]}, which "))
        return found


def lineage(index: ObjectIndex, ref: Ref) -> list[Ref]:
    """The object, and all whose deletion would take it along, other than a Namespace or CRD."""
    makers = index.memoised(made_for)
    return reachable([ref], lambda each: (*index.owners(each), *makers.get(each, ())))


def _is_deployed(index: ObjectIndex, registration: Ref) -> bool:
    """No tool ever deletes a webhook that its backend registered, or that came as one of Helm's hooks."""
    obj = index.objects[registration]
    if annotation(obj, HELM_HOOK) or tables(obj, "metadata.ownerReferences"):
        return False
    return bool(index.app_of(registration)) or any(map(is_tool, authors(obj)))
