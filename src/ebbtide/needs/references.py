"""References in any object's spec, found by Kubernetes' naming conventions.

`providerConfigRef: {name: x}`, `secretName: x` and `{kind: Issuer, name: x}` all count, provided that an
object of that name and a fitting kind exists.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.need import Need, Strength
from ebbtide.model.objects import Obj, table, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.index import ObjectIndex

# Built-in kinds that have no references, or a rule of their own.
_NOT_SEARCHED = (
    kinds.WORKLOADS
    | kinds.RBAC
    | kinds.CONFIG
    | kinds.CONTAINERS
    | kinds.REGISTRATIONS
    | {kinds.SERVICE, kinds.ENDPOINTS, kinds.ENDPOINT_SLICE, kinds.LEASE, kinds.NODE}
    | {Kind("networking.k8s.io", "IPAddress")}
    | {kinds.POD_TEMPLATE, kinds.CONTROLLER_REVISION}
)
# Built-in kinds that a controller may have to read in order to clean up.
_CONFIGURATION = kinds.CONFIG | {kinds.SERVICE_ACCOUNT, kinds.INGRESS_CLASS, kinds.STORAGE_CLASS}
# These name objects without needing them: a volume's claim, and what an Application syncs or ignores.
_NOT_NEEDS = frozenset({"claimRef", "operation", "ignoreDifferences", "orphanedResources"})
_NAMES_CONFIG = re.compile(r"auth|bundle|^ca$|cert|config|cred|key|password|tls|token|values")
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_SUFFIX = re.compile(r"(key)?(refs?|references?|selectors?|names?)$")


class _Mention(NamedTuple):
    field: str
    name: str
    namespace: str = ""
    kind: str = ""
    group: str | None = None
    resource: str = ""
    keyed: bool = False  # It names a key too, as only a reference to config does.
    optional: bool = False
    passed_on: bool = False


class Expected(NamedTuple):
    """A reference, and each object that would satisfy it. The namespace `*` stands for any."""

    field: str
    options: tuple[Ref, ...]


def links(index: ObjectIndex) -> dict[Ref, dict[Ref, _Mention]]:
    """What each object refers to, and how."""
    found: dict[Ref, dict[Ref, _Mention]] = defaultdict(dict)
    for ref, obj in index.of(*(index.by_kind.keys() - _NOT_SEARCHED)):
        for mention in _mentions_in(ref, obj):
            for target in _resolve(index, ref, mention):
                if found[ref].setdefault(target, mention).passed_on:
                    found[ref][target] = mention
    return dict(found)


def needs(index: ObjectIndex) -> Iterator[Need]:
    referring = index.memoised(links)

    # What a finalizer's clean-up may read, however many hops away, is a hard need.
    cleaning = [ref for ref in referring if added_finalizers(index.objects[ref])]
    seen = set(cleaning)
    for ref in cleaning:
        fresh = [
            target
            for target, mention in referring.get(ref, {}).items()
            if target not in seen and _read_in_clean_up(ref, target, mention)
        ]
        seen.update(fresh)
        cleaning += fresh

    for ref, targets in referring.items():
        for target, mention in targets.items():
            holds, field = target.kind in kinds.CONFIG, mention.field
            if _read_in_clean_up(ref, target, mention):
                strength = Strength.CONFIG if ref in seen else Strength.REFERENCE
                yield Need(ref, target, "configuration", strength, "refers to", holds=holds, because=field)
            else:
                yield Need(
                    ref, target, "reference", Strength.REFERENCE, "refers to", holds=holds, because=field
                )


def names_in(ref: Ref, obj: Obj) -> list[tuple[str, str]]:
    """The namespace, if it gives one, and the name of each object that this one may be referring to."""
    mentions = () if ref.kind in _NOT_SEARCHED else _mentions_in(ref, obj)
    return [(each.namespace, each.name) for each in mentions]


def expected(index: ObjectIndex, ref: Ref, obj: Obj) -> Iterator[Expected]:
    """What the object's clean-up may read, present or not: the references that say what kind they mean."""
    for mention in () if ref.kind in _NOT_SEARCHED else _mentions_in(ref, obj):
        if mention.optional or not _NAME.fullmatch(mention.name):
            continue
        near = mention.namespace if _NAME.fullmatch(mention.namespace) else ref.namespace or "*"
        options = (
            resource.kind.ref(near if resource.namespaced else "", mention.name)
            for resource in index.memoised(_Meanings).of(ref.kind, mention)
        )
        if read := tuple(target for target in options if _read_in_clean_up(ref, target, mention)):
            yield Expected(mention.field, read)


class _Meanings:
    """The kinds that a mention may mean, going by discovery alone."""

    def __init__(self, index: ObjectIndex) -> None:
        self._resources = index.discovery.preferred()
        self._found: dict[tuple[Kind, str, str, str | None], list[Resource]] = {}

    def of(self, subject: Kind, mention: _Mention) -> list[Resource]:
        key = (subject, mention.field, mention.kind, mention.group)
        if key not in self._found:
            found = [resource for resource in self._resources if self._fits(subject, mention, resource.kind)]
            closest = max((kinship(subject, resource.kind) for resource in found), default=0)
            self._found[key] = [r for r in found if kinship(subject, r.kind) == closest]
        return self._found[key]

    def _fits(self, subject: Kind, mention: _Mention, kind: Kind) -> bool:
        if mention.kind:
            return kind.name == mention.kind and mention.group in (None, kind.group)
        # With no object to confirm it, only a field that is spelt as a reference counts.
        spelt = mention.keyed or _SUFFIX.search(mention.field.lower()) or kind in kinds.CONFIG
        related = kind in _CONFIGURATION or kinship(subject, kind) > 1
        return bool(spelt) and related and _field_fits(mention.field, kind)


def _read_in_clean_up(subject: Ref, target: Ref, mention: _Mention) -> bool:
    if mention.passed_on:
        return False
    if subject.kind == kinds.INGRESS:  # Taking a load balancer down needs neither certificate nor backend.
        return target.kind == kinds.INGRESS_CLASS
    return may_be_read_in_clean_up(target.kind)


def may_be_read_in_clean_up(kind: Kind) -> bool:
    return not kind.built_in or kind in _CONFIGURATION


def _mentions_in(ref: Ref, obj: Obj) -> Iterator[_Mention]:
    own = {k: v for k, v in obj.items() if k not in ("apiVersion", "kind", "metadata", "status")}
    pending: list[tuple[Obj, bool]] = [(own, False)]
    if ref.kind == kinds.INGRESS:  # Its controllers take most of their settings from annotations.
        pending.append((table(obj, "metadata.annotations"), False))
    while pending:
        parent, passed_on = pending.pop()
        for field, value in parent.items():
            if field in _NOT_NEEDS:
                continue
            for item in value if isinstance(value, list) else (value,):
                if isinstance(item, dict):
                    pending.append((item, passed_on or _has_chart_values(parent, field)))
                if mention := _mention(parent, field, item):
                    yield mention._replace(passed_on=True) if passed_on else mention


def _has_chart_values(parent: Obj, field: str) -> bool:
    """The objects that a chart renders use what its values name, and its installer does not."""
    return field == "valuesObject" or (field == "values" and ("chart" in parent or "chartRef" in parent))


def _mention(parent: Obj, field: str, value: Any) -> _Mention | None:
    if isinstance(value, dict) and (name := text(value, "name")):
        group = next((value[key] for key in ("apiGroup", "group") if isinstance(value.get(key), str)), None)
        if group is None and "/" in text(value, "apiVersion"):
            group = text(value, "apiVersion").partition("/")[0]
        namespace, kind, resource = (text(value, key) for key in ("namespace", "kind", "resource"))
        optional = value.get("optional") is True
        return _Mention(field, name, namespace, kind, group, resource, "key" in value, optional)
    if isinstance(value, str) and 0 < len(value) < 320 and _stem(field):
        namespace, _, name = value.rpartition("/")
        sibling = field[:-4] + ("namespace" if field.endswith("name") else "Namespace")
        beside = parent.get(sibling) or parent.get(f"{field}Namespace")
        return _Mention(field, name, namespace or (beside if isinstance(beside, str) else ""))
    return None


@lru_cache(maxsize=4096)
def _stem(field: str) -> str:
    """What a field says of the kind that it names: `tlsSecretName` gives `tlssecret`."""
    return _SUFFIX.sub("", field.lower().replace("-", "").replace("_", ""))


def _resolve(index: ObjectIndex, subject: Ref, mention: _Mention) -> list[Ref]:
    # A cluster-scoped object that names no namespace means one that its controller knows.
    near = mention.namespace or subject.namespace
    named = [
        ref
        for place in ((near, "") if near else ("*",))
        for ref in index.by_name.get((place, mention.name), ())
        if ref != subject and ref.kind not in kinds.CONTAINERS
    ]
    if not named:
        return []
    if mention.kind:
        found = [r for r in named if r.kind.name == mention.kind and mention.group in (None, r.kind.group)]
    elif mention.resource:
        found = [r for r in named if getattr(index.discovery.find(r.kind), "plural", "") == mention.resource]
    else:
        found = [ref for ref in named if _field_fits(mention.field, ref.kind)]
        found = found or [ref for ref in named if _could_mean(subject, mention, ref.kind)]
    # Several providers each have a ProviderConfig called "default": take the closest API group.
    closest: dict[str, int] = defaultdict(int)
    for ref in found:
        closest[ref.kind.name] = max(closest[ref.kind.name], kinship(subject.kind, ref.kind))
    return [ref for ref in found if kinship(subject.kind, ref.kind) == closest[ref.kind.name]]


def _field_fits(field: str, kind: Kind) -> bool:
    stem, name = _stem(field), kind.name.lower()
    # `credentialsSecret` names a Secret, and `issuerRef` may name a ClusterIssuer.
    return stem.endswith((name, f"{name}s")) or (
        stem != field.lower() and len(stem) > 3 and name.endswith(stem)
    )


def _could_mean(subject: Ref, mention: _Mention, kind: Kind) -> bool:
    """For a field that is surely a reference, but does not say to what.

    Charts give one name to all their objects, so the name alone proves nothing.
    """
    if subject.kind.built_in or not (mention.keyed or mention.field.endswith(("Ref", "Refs"))):
        return False
    if any(_field_fits(mention.field, config) for config in kinds.CONFIG):
        return False
    if kind in kinds.CONFIG:
        return mention.keyed or bool(_NAMES_CONFIG.search(_stem(mention.field)))
    return not kind.built_in and kinship(subject.kind, kind) > 1


def kinship(one: Kind, other: Kind) -> int:
    """How many trailing parts the two API groups share."""
    pairs = list(zip(reversed(one.group.split(".")), reversed(other.group.split(".")), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))
