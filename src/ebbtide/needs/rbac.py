"""What each workload may do, and the bindings and roles that let it."""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import Need, NeedGroup, Strength
from ebbtide.model.objects import Obj, dig, labels_of, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import selects
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of, has_finished

BINDINGS = frozenset({kinds.ROLE_BINDING, kinds.CLUSTER_ROLE_BINDING})
WRITE = ("update", "patch")


class Grant(NamedTuple):
    """One rule of a role, as one binding gives it. An empty namespace means everywhere."""

    namespace: str
    groups: frozenset[str]
    resources: frozenset[str]
    verbs: frozenset[str]

    def allows(self, *verbs: str) -> bool:
        return "*" in self.verbs or not self.verbs.isdisjoint(verbs)

    def covers(self, group: str, resource: str, namespace: str) -> bool:
        any_of_subresource = "*/" + resource.partition("/")[2]
        return (
            self.namespace in ("", namespace)
            and not self.groups.isdisjoint((group, "*"))
            and not self.resources.isdisjoint((resource, "*", any_of_subresource))
        )


class Rights:
    """The RBAC in an object index, indexed both ways. Get it by `index.memoised(Rights)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._roles: dict[Ref, list[Ref]] = {}
        self._holders: dict[tuple[str, str, str], dict[str, set[Ref]]] = {}
        self._bindings = grouped(
            (subject, ref) for ref, obj in index.of(*BINDINGS) for subject in subjects_of(ref, obj)
        )
        accounts = {ref: account_of(ref, index.templates[ref]) for ref in index.workloads}
        self.by_subject = grouped(
            (name, ref)
            for ref, account in accounts.items()
            for name in subject_names(account)
            if name in self._bindings
        )
        given = {subject: self._given_to(subject) for subject in self.by_subject}
        self._by_resource = grouped(
            ((group, resource), (subject, grant))
            for subject, grants in given.items()
            for grant in grants
            for group in grant.groups
            for resource in grant.resources
        )
        self._resources = grouped(self._by_resource)
        of_account = {
            account: list(chain.from_iterable(given.get(name, ()) for name in subject_names(account)))
            for account in set(accounts.values())
        }
        # The workloads that have any rights at all.
        self.grants = {
            ref: of_account[account]
            for ref, account in accounts.items()
            if of_account[account] and not has_finished(ref, index.objects[ref])
        }
        self._writers = {
            ref
            for subject, grants in given.items()
            if any(grant.allows("update", "patch", "create") for grant in grants)
            for ref in self.by_subject[subject]
        }

    def bindings(self, account: Ref) -> list[Ref]:
        return [binding for name in subject_names(account) for binding in self._bindings.get(name, ())]

    def sources_of(self, account: Ref) -> list[Ref]:
        """The bindings and roles that give the account its rights."""
        return list(dict.fromkeys(each for name in subject_names(account) for each in self.sources(name)))

    def sources(self, subject: str) -> list[Ref]:
        """The bindings of an RBAC user or group, and their roles."""
        bindings = self._bindings.get(subject, ())
        return list(dict.fromkeys(each for binding in bindings for each in (binding, *self.roles(binding))))

    def roles(self, binding: Ref) -> list[Ref]:
        """The role that a binding grants, and every role that is aggregated into it."""
        role = role_of(binding, self._index.objects[binding])
        if role not in self._roles:
            self._roles[role] = reachable([role] if role in self._index.objects else [], self._parts)
        return self._roles[role]

    def may(self, workload: Ref, verb: str, group: str, resource: str, namespace: str = "") -> bool:
        return any(self.has_rule(workload, verb, *each, namespace) for each in spellings(group, resource))

    def has_rule(self, workload: Ref, verb: str, group: str, resource: str, namespace: str) -> bool:
        """Whether the workload has the verb there from a rule that is spelt just so."""
        holders = self.holders(verb, group, resource)
        return workload in holders.get("", ()) or workload in holders.get(namespace, ())

    def writes_group(self, workload: Ref, group: str) -> bool:
        """Whether one of the workload's rules names the API group, and lets it write something there."""
        return any(
            workload in workloads
            for resource in self._resources.get(group, ())
            for verb in WRITE
            for workloads in self.holders(verb, group, resource).values()
        )

    def writers_by_name(self, ref: Ref, resource: str) -> set[Ref]:
        """The workloads that may write the object by a rule that has its name in `resourceNames`."""
        return {
            workload
            for subject, grant in self._by_name.get(ref.name, ())
            if grant.allows(*WRITE) and grant.covers(ref.kind.group, resource, ref.namespace)
            for workload in self.by_subject[subject]
            if not has_finished(workload, self._index.objects[workload])
        }

    def may_write(self, workload: Ref) -> bool:
        return workload in self._writers and workload in self.grants

    def holders(self, verb: str, group: str, resource: str) -> Mapping[str, Set[Ref]]:
        """By namespace, the workloads that have the verb from a rule that is spelt just so, `*` or not."""
        if (group, resource) not in self._by_resource:
            return {}
        if (key := (verb, group, resource)) not in self._holders:
            rules = self._by_resource[group, resource]
            found = self._holders[key] = {}
            for namespace, subject in {(g.namespace, subject) for subject, g in rules if g.allows(verb)}:
                found.setdefault(namespace, set()).update(self.grants.keys() & self.by_subject[subject])
        return self._holders[key]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, Grant]]]:
        return grouped(
            (name, (subject, _grant(rule, namespace)))
            for subject in self.by_subject
            for role, namespace in self._bound_to(subject)
            for rule in tables(self._index.objects[role], "rules")
            for name in texts(rule, "resourceNames")
        )

    def _parts(self, role: Ref) -> Iterator[Ref]:
        selectors = tables(self._index.objects[role], "aggregationRule.clusterRoleSelectors")
        for part, obj in self._index.of(kinds.CLUSTER_ROLE) if selectors else ():
            if any(selects(selector, labels_of(obj)) for selector in selectors):
                yield part

    def _bound_to(self, subject: str) -> Iterable[tuple[Ref, str]]:
        """Each role of the user or group, with the namespace that it holds in."""
        bindings = self._bindings[subject]
        return dict.fromkeys(
            (role, binding.namespace) for binding in bindings for role in self.roles(binding)
        )

    def _given_to(self, subject: str) -> list[Grant]:
        objects = self._index.objects
        return [grant for role, place in self._bound_to(subject) for grant in grants_in(objects[role], place)]


def spellings(group: str, resource: str) -> list[tuple[str, str]]:
    """The API groups and resources by which a rule can mean this one."""
    _, _, subresource = resource.partition("/")
    resources = (resource, "*", f"*/{subresource}") if subresource else (resource, "*")
    return [(each_group, each) for each_group in (group, "*") for each in resources]


def grants_in(role: Obj, namespace: str) -> list[Grant]:
    """What the role gives when it is bound in that namespace."""
    if dig(role, "aggregationRule"):  # The rules of an aggregated role are only a copy of its parts'.
        return []
    return [_grant(rule, namespace) for rule in tables(role, "rules") if not rule.get("resourceNames")]


def _grant(rule: Obj, namespace: str) -> Grant:
    return Grant(namespace, *(frozenset(texts(rule, key)) for key in ("apiGroups", "resources", "verbs")))


def needs(index: ObjectIndex) -> Iterator[Need | NeedGroup]:
    rights = index.memoised(Rights)
    for ref, obj in index.of(*BINDINGS):
        yield Need(ref, role_of(ref, obj), "role", Strength.RUNS_WITH, "grants")
    for subject, workloads in rights.by_subject.items():
        yield NeedGroup(workloads, rights.sources(subject), "rbac", Strength.RUNS_WITH, "has its rights from")


def role_of(binding: Ref, obj: Obj) -> Ref:
    name = text(obj, "roleRef.name")
    if text(obj, "roleRef.kind") == "Role":
        return kinds.ROLE.ref(binding.namespace, name)
    return kinds.CLUSTER_ROLE.ref("", name)


def subject_names(account: Ref) -> tuple[str, ...]:
    """The user and the groups by which a binding can mean the ServiceAccount."""
    groups = f"system:serviceaccounts:{account.namespace}", "system:serviceaccounts"
    return f"system:serviceaccount:{account.namespace}:{account.name}", *groups


def subjects_of(binding: Ref, obj: Obj) -> list[str]:
    return [_subject_name(subject, binding.namespace) for subject in tables(obj, "subjects")]


def _subject_name(subject: Obj, namespace: str) -> str:
    if subject.get("kind") == "ServiceAccount":
        return f"system:serviceaccount:{text(subject, 'namespace') or namespace}:{text(subject, 'name')}"
    return text(subject, "name")
