"""What each workload may do, and the bindings and roles that let it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength
from ebbtide.model.objects import Obj, dig, labels_of, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import selects
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of, has_finished

BINDINGS = frozenset({kinds.ROLE_BINDING, kinds.CLUSTER_ROLE_BINDING})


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
    """The RBAC in an object index. Get it by `index.memoised(Rights)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._by_subject: dict[str, list[Ref]] = defaultdict(list)
        for ref, obj in index.of(*BINDINGS):
            for subject in subjects_of(ref, obj):
                self._by_subject[subject].append(ref)
        self._roles: dict[Ref, list[Ref]] = {}
        self._grants: dict[Ref, list[Grant]] = {}
        # The workloads that have any rights at all.
        self.grants = {
            ref: grants
            for ref in index.workloads
            if not has_finished(ref, index.objects[ref])
            and (grants := self._grants_of(account_of(ref, index.templates[ref])))
        }

    def bindings(self, account: Ref) -> list[Ref]:
        return [binding for name in subject_names(account) for binding in self._by_subject.get(name, ())]

    def roles(self, binding: Ref) -> list[Ref]:
        """The role that a binding grants, and every role that is aggregated into it."""
        role = role_of(binding, self._index.objects[binding])
        if role not in self._roles:
            found = [role] if role in self._index.objects else []
            for current in found:
                selectors = tables(self._index.objects[current], "aggregationRule.clusterRoleSelectors")
                found += [
                    part
                    for part, obj in (self._index.of(kinds.CLUSTER_ROLE) if selectors else ())
                    if part not in found and any(selects(selector, labels_of(obj)) for selector in selectors)
                ]
            self._roles[role] = found
        return self._roles[role]

    def may(self, workload: Ref, verb: str, group: str, resource: str, namespace: str = "") -> bool:
        grants = self.grants.get(workload, ())
        return any(grant.allows(verb) and grant.covers(group, resource, namespace) for grant in grants)

    def may_write(self, workload: Ref) -> bool:
        return any(grant.allows("update", "patch", "create") for grant in self.grants.get(workload, ()))

    def _grants_of(self, account: Ref) -> list[Grant]:
        if account not in self._grants:
            self._grants[account] = [
                grant
                for binding in self.bindings(account)
                for role in self.roles(binding)
                for grant in grants_in(self._index.objects[role], binding.namespace)
            ]
        return self._grants[account]


def grants_in(role: Obj, namespace: str) -> list[Grant]:
    """What the role gives when it is bound in that namespace."""
    if dig(role, "aggregationRule"):  # The rules of an aggregated role are only a copy of its parts'.
        return []
    return [
        Grant(namespace, *(frozenset(texts(rule, key)) for key in ("apiGroups", "resources", "verbs")))
        for rule in tables(role, "rules")
        if not rule.get("resourceNames")
    ]


def needs(index: ObjectIndex) -> Iterator[Need]:
    rights = index.memoised(Rights)
    for ref, obj in index.of(*BINDINGS):
        yield Need(ref, role_of(ref, obj), "role", Strength.RUNS_WITH, "grants")
    for ref in index.workloads:
        for binding in rights.bindings(account_of(ref, index.templates[ref])):
            for source in (binding, *rights.roles(binding)):
                yield Need(ref, source, "rbac", Strength.RUNS_WITH, "has its rights from")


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
