"""Which objects a plan depends on, so that the rest of a large cluster can be left unread.

The walk follows each rule's edges from the objects of the plan. The test of it is that the plan from what it
finds equals the plan from the whole cluster, so a new rule adds its edges here and its keys to `keys`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.objects import Obj, dig, table, tables, texts, uid_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Match, Rule
from ebbtide.needs import backends, keys, made, rbac
from ebbtide.needs.addresses import services_in
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.index import ObjectIndex, crd_of, fits, kind_fits, owners_named, template_of
from ebbtide.needs.keys import ANY
from ebbtide.needs.pods import account_of
from ebbtide.needs.references import may_be_read_in_clean_up

# For a plan, the walk takes for granted that all objects of these kinds have been read.
ALWAYS_LISTED = kinds.REGISTRATIONS | {kinds.CRD, kinds.CLUSTER_ROLE, kinds.STORAGE_CLASS}

# Where data is at stake, every guard reads the cluster itself, and relies on no index.
_WITH_DATA = frozenset({kinds.CLAIM, kinds.VOLUME, kinds.STATEFUL_SET})
# Built-in kinds that wait for a controller to give them an address or a volume.
_PROVIDED = frozenset({kinds.INGRESS, kinds.SERVICE, kinds.CLAIM, kinds.VOLUME})
_MOST_MAKERS = 50  # Config that more resources name is shared by them, and was made for none.


class Role(Enum):
    """Why an object matters, which decides what else does."""

    CONTEXT = auto()  # What it needs matters.
    OWN = auto()  # It is applied or deleted, so its controller matters too.
    NEEDED = auto()  # What needs it matters too.
    GOING = auto()  # So does what goes along with it.
    CALLING = auto()  # A workload that goes or loses a Service, so what it may finalize matters.
    GRANTING = auto()  # A role or binding that may make a workload a controller, so that workload matters.
    REVOKED = auto()  # A role or binding that a workload may lose, so what it lets that finalize matters.


class Unbounded(Exception):
    """The neighbourhood may be the whole cluster."""


class Unread(NamedTuple):
    """The kinds that have not been listed, with their objects, and an index of those by `keys.need_keys`."""

    refs: Mapping[Kind, Collection[Ref]]
    find: Callable[[str], Iterable[Ref]]


class Neighbourhood:
    """Call `walk`, put what it asks for in `objects`, and repeat until it asks for nothing.

    Unless it is to be `exact`, it passes over rights that are given to a whole group of ServiceAccounts, and
    over the many resources that share one ConfigMap or Secret.
    """

    def __init__(
        self,
        objects: Mapping[Ref, Obj],
        unread: Unread,
        discovery: Discovery,
        rules: Sequence[Rule],
        *,
        exact: bool = True,
    ) -> None:
        self._exact = exact
        self._objects, self._unread, self._discovery, self._rules = objects, unread, discovery, rules
        self._populated = [(kind, refs) for kind, refs in unread.refs.items() if refs]
        self._index: dict[str, list[Ref]] = defaultdict(list)
        self._named: dict[tuple[str, str], list[Ref]] = defaultdict(list)
        for ref, obj in objects.items():
            self._named[ref[1:]].append(ref)
            self._named[ANY, ref.name].append(ref)
            for key in keys.need_keys(ref, obj):
                self._index[key].append(ref)
        # The namespaces of the Services that the API server calls.
        self._serving = {
            service.namespace
            for ref, obj in objects.items()
            if ref.kind in kinds.REGISTRATIONS or ref.kind == kinds.CRD
            for service, _ in backends.services_called(ref, obj)
        }
        self._emptied: set[str] = set()
        self._makers: set[Ref] = set()  # Resources that go, and that something may have been made for.
        self._seen: set[object] = set()
        self._pending: list[tuple[Ref, Role]] = []

    def add_own(self, ref: Ref, manifest: Obj | None = None) -> None:
        if ref.kind == kinds.SERVICE and ref.namespace in self._serving:
            raise Unbounded
        self._take([ref], Role.OWN, Role.CONTEXT)
        if manifest:
            self._take(self._needs_of(ref, manifest), Role.CONTEXT)
            self._visit(ref, manifest, Role.OWN)

    def add_context(self, refs: Iterable[Ref]) -> None:
        """Objects of which only what they need matters."""
        self._take(refs, Role.CONTEXT)

    def add_going(self, refs: Collection[Ref], departed: Iterable[str] = ()) -> None:
        """`departed` are UIDs that an unfinished operation set out to delete. Namespaces must be listed."""
        self._emptied |= {ref.name for ref in refs if ref.kind == kinds.NAMESPACE}
        self._go(refs)
        for uid in departed:
            if self._find(keys.by_made_for(ANY, uid)):
                raise Unbounded
            self._go(self._dependants(uid))

    def walk(self) -> set[Ref]:
        """Go as far as `objects` allows. Gives those to read next, of which some may not exist."""
        waiting: list[tuple[Ref, Role]] = []
        for ref, role in self._pending:
            if (obj := self._objects.get(ref)) is not None:
                self._visit(ref, obj, role)
            elif ref.kind in self._unread.refs and ref not in self._seen:
                waiting.append((ref, role))
        self._pending = waiting
        missing = {ref for ref, _ in waiting}
        self._seen |= missing
        if self._makers and not missing:
            links = made.made_for(ObjectIndex(self._objects, self._discovery, self._rules))
            if any(not self._makers.isdisjoint(each) for each in links.values()):
                raise Unbounded  # It may as well have been made for any resource that it points to.
        return missing

    def _take(self, refs: Iterable[Ref], *roles: Role) -> None:
        fresh = {(ref, role) for ref in refs for role in roles} - self._seen
        self._seen |= fresh
        self._pending += fresh

    def _is_new(self, *question: object) -> bool:
        new = question not in self._seen
        self._seen.add(question)
        return new

    def _go(self, refs: Collection[Ref]) -> None:
        for ref in refs:
            namespace = ref.name if ref.kind == kinds.NAMESPACE else ref.namespace
            unlisted = not ref.namespace and (ref.kind != kinds.NAMESPACE or ref.name not in self._emptied)
            if unlisted or ref.kind in _WITH_DATA or namespace in self._serving:
                raise Unbounded
        self._take(refs, Role.GOING, Role.NEEDED, Role.OWN, Role.CONTEXT)

    def _visit(self, ref: Ref, obj: Obj, role: Role) -> None:
        match role:
            case Role.CONTEXT:
                self._take(self._needs_of(ref, obj), Role.CONTEXT)
                if awaits_controller(ref, obj):
                    self._take_controllers(ref)
            case Role.OWN if not ref.kind.built_in or ref.kind in _PROVIDED or ref.namespace in self._emptied:
                self._take_controllers(ref)
            case Role.NEEDED:
                self._take_users(ref)
            case Role.GOING:
                self._take_cascade(ref, obj)
            case Role.CALLING:
                account = account_of(ref, template_of(ref, obj))
                self._take(self._bindings(account) if self._is_new("revoked", account) else (), Role.REVOKED)
            case Role.GRANTING:
                self._take_grantees(ref, obj)
            case Role.REVOKED:
                self._take_finalized(ref, obj)

    def _needs_of(self, ref: Ref, obj: Obj) -> Iterator[Ref]:
        here = ref.namespace
        for namespace, name in keys.names_in(ref, obj):
            if self._is_new("named", namespace, name):
                yield from self._called(namespace, name)
        yield from owners_named(self._discovery, ref, obj)
        if here:
            yield kinds.NAMESPACE.ref("", here)
        if crd := crd_of(self._discovery, ref.kind):
            yield crd
            for version in self._discovery.versions(ref.kind):
                yield kinds.API_SERVICE.ref("", f"{version}.{ref.kind.group}")
        yield from self._needs_by_kind(ref, obj)
        for rule in self._rules:
            if (target := rule.needs or rule.goes_with) and fits(rule.objects, ref, obj):
                yield from self._matching(target)

    def _needs_by_kind(self, ref: Ref, obj: Obj) -> Iterator[Ref]:
        """The needs that the subject does not spell out by name."""
        kind, here = ref.kind, ref.namespace
        if kind in kinds.WORKLOADS:
            account = account_of(ref, template_of(ref, obj))
            yield from self._bindings(account) if self._is_new("bindings", account) else ()
            yield from (each for each in self._mentioning(ref) if each.kind == kinds.LEASE)
            if kind == kinds.STATEFUL_SET and dig(obj, "spec.volumeClaimTemplates"):
                yield from self._find(keys.by_kind(kinds.CLAIM, here)) if self._is_new("claims", here) else ()
        elif kind == kinds.SERVICE:
            labels = [keys.by_pod_label(here, *label) for label in table(obj, "spec.selector").items()]
            yield from min(map(self._find, labels), key=len, default=())
            yield from (each for each in self._mentioning(ref) if each.kind == kinds.ENDPOINT_SLICE)
        elif kind == kinds.ENDPOINT_SLICE:
            yield from (kinds.POD.ref(here, name) for name in texts(obj, "endpoints.targetRef.name"))
        elif kind == kinds.ENDPOINTS:
            yield kinds.SERVICE.ref(here, ref.name)
        elif kind == kinds.CLUSTER_ROLE and kind in self._unread.refs:
            for selector in tables(obj, "aggregationRule.clusterRoleSelectors"):
                labels = [keys.by_role_label(*label) for label in table(selector, "matchLabels").items()]
                yield from self._find(labels[0]) if labels else self._unread.refs[kind]
        elif kind == kinds.CLAIM:
            yield from (each for each in self._mentioning(ref) if each.kind == kinds.VOLUME)
        elif kind == kinds.VOLUME and dig(obj, "spec.csi"):
            yield from self._matching(Match(kinds.DAEMON_SET.name, kinds.DAEMON_SET.group))
        elif kind in kinds.CONFIG:  # By the shipped rules, a custom resource may be its maker.
            makers = (*self._mentioning(ref), *self._called(here, ref.name))
            custom = [each for each in makers if not each.kind.built_in]
            yield from custom if self._exact or len(custom) <= _MOST_MAKERS else ()
            for service in services_in(ref, obj) if kind == kinds.CONFIG_MAP else ():
                yield from self._called(*service[1:])

    def _take_users(self, ref: Ref) -> None:
        if not ref.namespace and ref.kind != kinds.NAMESPACE:  # Any namespace may name it.
            raise Unbounded
        users = self._mentioning(ref) if self._is_new("users", ref[1:]) else []
        self._take(users, Role.CONTEXT)
        self._take((user for user in users if may_be_read_in_clean_up(user.kind)), Role.NEEDED)

    def _take_cascade(self, ref: Ref, obj: Obj) -> None:
        self._go(self._dependants(uid_of(obj)))
        if not ref.kind.built_in and (
            found := [r for key in _keys_of_made(ref, obj) for r in self._find(key)]
        ):
            self._take(found, Role.CONTEXT)
            self._makers.add(ref)
        if ref.kind == kinds.SERVICE:  # A controller that calls it may be finalizing anything.
            self._take((each for each in self._mentioning(ref) if each.kind in kinds.WORKLOADS), Role.CALLING)
        elif ref.kind == kinds.NAMESPACE:
            self._go(self._find(keys.by_namespace(ref.name)))
        elif ref.kind in kinds.RBAC:
            self._take([ref], Role.REVOKED)
        elif ref.kind in kinds.WORKLOADS:
            self._take([ref], Role.CALLING)
        for rule in self._rules:
            if rule.needs and not rule.order_only and fits(rule.needs, ref, obj):
                self._take(self._matching(rule.objects), Role.CONTEXT)

    def _take_controllers(self, ref: Ref) -> None:
        """Start from each role that allows writing the object."""
        resource = self._discovery.find(ref.kind)
        if resource is None or not self._is_new("controllers", ref[:2]):
            return
        places = {"", ref.namespace}
        writing = (keys.by_writable(place, each) for place in places for each in (resource.plural, ANY))
        for role in [role for key in writing for role in self._find(key)]:
            for place in places & {role.namespace or ref.namespace, role.namespace}:
                naming = self._find(keys.by_mention(place, role.name))
                self._take((each for each in naming if each.kind in rbac.BINDINGS), Role.GRANTING)

    def _take_grantees(self, binding: Ref, obj: Obj) -> None:
        for subject in rbac.subjects_of(binding, obj):
            match subject.split(":"):
                case ["system", "serviceaccounts", *_] if self._exact:
                    raise Unbounded
                case ["system", "serviceaccount", namespace, name]:
                    naming = self._find(keys.by_mention(namespace, name))
                    self._take((each for each in naming if each.kind in kinds.WORKLOADS), Role.CONTEXT)

    def _take_finalized(self, ref: Ref, obj: Obj) -> None:
        if ref.kind in rbac.BINDINGS:
            self._take([rbac.role_of(ref, obj)], Role.REVOKED)
            return
        allowed = keys.resources_allowed(obj, "watch", "update", "patch")
        for resource in self._discovery.preferred() if allowed else ():
            if {resource.plural, ANY} & allowed and self._is_new("finalized", resource.kind, ref.namespace):
                finalized = self._find(keys.by_finalized(resource.kind))
                self._take(
                    (each for each in finalized if ref.namespace in ("", each.namespace)), Role.CONTEXT
                )

    def _find(self, key: str) -> list[Ref]:
        unread = (ref for ref in self._unread.find(key) if ref.kind in self._unread.refs)
        return [*self._index.get(key, ()), *unread]

    def _dependants(self, uid: str) -> list[Ref]:
        return self._find(keys.by_owner(uid)) + self._find(keys.by_claim(uid))

    def _bindings(self, account: Ref) -> list[Ref]:
        return [
            binding for name in rbac.subject_names(account) for binding in self._find(keys.by_subject(name))
        ]

    def _mentioning(self, ref: Ref) -> list[Ref]:
        places = (ref.namespace, ANY) if ref.namespace else ("",)
        return [each for place in places for each in self._find(keys.by_mention(place, ref.name))]

    def _called(self, namespace: str, name: str) -> Iterator[Ref]:
        for place in {namespace, ""}:
            yield from self._named.get((place, name), ())
            for kind, refs in self._populated:
                if place == ANY:
                    yield from (ref for ref in refs if ref.name == name)
                elif (kind, place, name) in refs:  # Making a Ref of each would take most of a walk's time.
                    yield kind.ref(place, name)

    def _matching(self, match: Match) -> list[Ref]:
        if not self._is_new("matching", match.group, match.kind):
            return []
        unread = (ref for kind, refs in self._unread.refs.items() if kind_fits(match, kind) for ref in refs)
        return [*(ref for ref in self._objects if kind_fits(match, ref.kind)), *unread]


def _keys_of_made(ref: Ref, obj: Obj) -> Iterator[str]:
    """Where to find whatever a controller may have made for the resource."""
    own = ((ref.namespace, name) for name in (ref.name, uid_of(obj), *made.names_in_status(obj)))
    for namespace, name in (*own, *keys.names_in(ref, obj)):
        yield from (keys.by_made_for(place, name) for place in (namespace, ANY))
