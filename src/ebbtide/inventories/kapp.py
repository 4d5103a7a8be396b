"""kapp: a ConfigMap gives the label of an app's objects, and kapp-controller's App may drive it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from ebbtide.inventories.owner import Owner, Tool, field_switch, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.inventory import Precedence
from ebbtide.model.objects import Obj, annotation, dig, kind_of, labels_of, ref_of, table, tables, text
from ebbtide.model.refs import Kind, Ref, some

APP = Kind("kappctrl.k14s.io", "App")
_PACKAGE_INSTALL = Kind("packaging.carvel.dev", "PackageInstall")

_SUFFIX = ".apps.k14s.io"
_DRIVEN = (".app", "-ctrl")  # What kapp-controller adds to an App's name, and what it used to.
_STRATEGY = "kapp.k14s.io/delete-strategy"
_GROUP, _RULE = "kapp.k14s.io/change-group", "kapp.k14s.io/change-rule"


class _GroupKind(msgspec.Struct, rename="pascal"):
    kind: str
    group: str = ""


class _Change(msgspec.Struct):
    namespaces: list[str] | None = None


class _Meta(msgspec.Struct, rename="camel"):
    label_key: str
    label_value: str
    used_kinds: list[_GroupKind] | None = msgspec.field(default=None, name="usedGKs")
    last_change: _Change | None = None


def _meta(config: Obj) -> _Meta:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        meta = msgspec.json.decode(text(config, "data.spec"), type=_Meta)
        if meta.label_key and meta.label_value:
            return meta
    raise EbbtideError(
        f"kapp's record {ref_of(config)} is damaged: its key `spec` is not JSON with a labelKey and a "
        "labelValue; restore it, or list the objects with -f"
    )


def is_record(ref: Ref, obj: Obj) -> bool:
    return ref.kind == APP or (ref.kind == kinds.CONFIG_MAP and "kapp.k14s.io/is-app" in labels_of(obj))


def is_applied(ref: Ref, obj: Obj) -> bool:
    """Pods and the like inherit the app's label, but no identity that names them."""
    identity = annotation(obj, "kapp.k14s.io/identity").split(";")
    names_itself = identity[:2] == ["v1", "/".join((ref.namespace, *ref.kind, ref.name))]
    return names_itself or "kapp.k14s.io/owned-for-deletion" in table(obj, "metadata.annotations")


async def named(place: Place, namespace: str, name: str) -> Owner | None:
    name = name.removesuffix(_SUFFIX)
    for ref in (kinds.CONFIG_MAP.ref(namespace, name + suffix) for suffix in (_SUFFIX, "")):
        if (config := await place.get(ref)) and is_record(ref, config):
            return await _owner(place, name, config)
    return None


async def _owner(place: Place, name: str, config: Obj) -> Owner:
    meta, namespace = _meta(config), ref_of(config).namespace
    owner = Owner(place, instance_of("kapp", namespace, name), f"kapp app {namespace}/{name}", namespace)
    owner.keeps = keeps
    owner.bears = lambda ref, obj: (
        labels_of(obj).get(meta.label_key) == meta.label_value and is_applied(ref, obj)
    )

    # kapp writes "(cluster)" among the namespaces.
    last = (meta.last_change and meta.last_change.namespaces) or [namespace]
    namespaces = {each for each in last if each and not each.startswith("(")}
    needed = [
        place.locate(Kind(k.group, k.kind), n, "")[:2]
        for k in meta.used_kinds or ()
        for n in namespaces or [""]
    ]
    found = await place.scan(namespaces, needed or place.every_kind_in(namespaces), owner.title)
    owner.members = {ref: obj for ref, obj in found.items() if owner.bears(ref, obj)}
    owner.precedences = tuple(precedences(owner.members, owner.warnings))

    changes = await place.select(
        kinds.CONFIG_MAP, namespace, "kapp.k14s.io/is-app-change", metadata_only=True
    )
    owner.records = [*(each for each in changes if _is_change_of(each, name, meta.label_value)), config]
    for suffix in filter(name.endswith, _DRIVEN):
        owner.driven_by += filter(None, [await place.get(APP.ref(namespace, name.removesuffix(suffix)))])
    return owner


def _is_change_of(change: Obj, name: str, label: str) -> bool:
    labels = labels_of(change)
    if by_label := labels.get("kapp.k14s.io/app-change-app-label"):
        return bool(by_label == label)
    return labels.get("kapp.k14s.io/app-change-app") in (name, name + _SUFFIX)


async def within(parent: Owner, ref: Ref, _: Obj) -> Owner | None:
    place = parent.place
    if ref.kind != APP:
        return await named(place, ref.namespace, ref.name)
    if (app := await place.get(ref)) is None or dig(app, "spec.noopDelete") is True:
        return None
    if dig(app, "spec.cluster"):
        parent.warnings.append(
            f"{ref} deploys to another cluster, so its objects are left to kapp-controller"
        )
        return None
    instance, title = instance_of("kappctrl", ref.namespace, ref.name), f"App {ref.namespace}/{ref.name}"
    driven = [await named(place, ref.namespace, ref.name + suffix) for suffix in _DRIVEN]
    return Owner(place, instance, title, ref.namespace, records=[app], children=list(filter(None, driven)))


def precedences(members: Mapping[Ref, Obj], warnings: list[str]) -> Iterator[Precedence]:
    """The order that `delete before|after deleting GROUP` declares. Other rules concern no deletion."""
    groups, ruled = defaultdict[str, set[Ref]](set), defaultdict[tuple[str, str], set[Ref]](set)
    for ref, obj in members.items():
        for group in _values(ref, obj, _GROUP):
            groups[group].add(ref)
        for rule in _values(ref, obj, _RULE):
            match rule.split():
                case ["delete", "before" | "after" as word, "deleting", group]:
                    ruled[word, group].add(ref)
                case ["delete" | "upsert", "before" | "after", "upserting" | "deleting", _]:
                    pass
                case _:
                    warnings.append(f"{ref} has the change rule {rule!r}, which is malformed and is ignored")
    for (when, group), refs in sorted(ruled.items()):
        subjects, others = tuple(sorted(refs)), tuple(sorted(groups[group] - refs))
        why = f"kapp's rule: delete {when} deleting {group}"
        if groups[group]:
            yield Precedence(subjects, others, why) if when == "before" else Precedence(others, subjects, why)
        else:
            warnings.append(
                f"{some(subjects, 3)} is to go {when} {group}, which no object's annotation names; "
                "kapp's built-in groups and Config bindings are not supported, so inferred order holds"
            )


def _values(ref: Ref, obj: Obj, key: str) -> Iterator[str]:
    """The values of an annotation and of its suffixed forms, with placeholders filled in."""
    words = {"api-group": ref.kind.group, "kind": ref.kind.name, "name": ref.name, "namespace": ref.namespace}
    for name, value in table(obj, "metadata.annotations").items():
        if name == key or name.startswith(f"{key}."):
            for placeholder, word in words.items():
                value = value.replace(f"{{{placeholder}}}", word)
            yield value.strip()


def keeps(obj: Obj) -> str:
    """kapp refuses a strategy that it does not know, so that keeps the object too."""
    strategy = annotation(obj, _STRATEGY).strip()
    return f"{_STRATEGY} is {strategy}" if strategy else ""


async def appliers(place: Place, ref: Ref, obj: Obj) -> list[Obj]:
    if ref.kind == APP:
        above = (
            each for each in tables(obj, "metadata.ownerReferences") if kind_of(each) == _PACKAGE_INSTALL
        )
        found = [await place.get(_PACKAGE_INSTALL.ref(ref.namespace, text(each, "name"))) for each in above]
        if installs := list(filter(None, found)):
            return installs
    if not (label := labels_of(obj).get("kapp.k14s.io/app")) or not is_applied(ref, obj):
        return []
    return [
        app
        for app in await place.everywhere(APP, ref.namespace)
        if text(app, "status.deploy.kapp.associatedResources.label") == f"kapp.k14s.io/app={label}"
    ]


TOOL = Tool(
    "kapp app",
    "",
    named,
    within,
    is_record,
    keeps,
    appliers,
    dict.fromkeys((APP, _PACKAGE_INSTALL), field_switch("paused")),
)
