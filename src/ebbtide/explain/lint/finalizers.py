"""Signs, in manifests alone, that an object will have a finalizer.

Most custom resources have none, and neither full rights on a kind nor rights on its `/finalizers` tell
which do: scaffolding grants both, and owner references need the second. So only what has no other
explanation counts.
"""

import re
from functools import cache

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, dig, table, tables, text, texts, version_of
from ebbtide.model.refs import Kind
from ebbtide.needs.rbac import Rights

# Users write these kinds' finalizers themselves, so a manifest that shows none has none.
EXPLICIT = {Kind("argoproj.io", name) for name in ("Application", "ApplicationSet", "AppProject")}

_WRITE = "update patch"
_POLICIES = ("deletionPolicy", "reclaimPolicy", "terminationPolicy")
_CLEANS_UP = ("delete", "destroy", "wipeout")
_SWITCH = re.compile(r"OnDelet(e|ion)$|[Ff]inalizer")
_LINGERING = ("deleting", "terminating")


def shown(member: Member) -> list[str]:
    """The finalizers in the manifest, and the one that an ApplicationSet gets to delete in reverse."""
    reverse = member.child and member.child.reverse
    return added_finalizers(member.body) or (["deletionOrder: Reverse"] if reverse else [])


class Signs:
    """Each sign is a few words for a finding, and is empty where there is none."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        resources = cluster.index.discovery.preferred()
        self._kinds = grouped((each.kind.group, each.kind) for each in resources)
        self._writes = cache(self._find_writes)
        self.in_rights = cache(self._in_rights)

    def is_optional(self, member: Member) -> bool:
        """Whether the object has not asked for clean-up that its kind offers, and so may get no finalizer."""
        fields = table(self._schema(member), "properties.spec.properties")
        chosen = {name: dig(field, "default") for name, field in fields.items()} | table(member.body, "spec")
        return any(
            str(value).lower() not in _CLEANS_UP if name in _POLICIES else not value
            for name, value in chosen.items()
            if (name in _POLICIES and value) or _SWITCH.search(name)
        )

    def in_object(self, member: Member) -> str:
        """What a custom resource, its class or its CRD says, unless its clean-up is optional."""
        schema = self._schema(member)
        for field in _POLICIES:
            if text(member.body, f"spec.{field}") or table(schema, f"properties.spec.properties.{field}"):
                return f"it has a {field}"
            for _, target in self._cluster.needs(member, "configuration"):
                if target.ref.kind.name.endswith("Class") and text(target.body, field).lower() in _CLEANS_UP:
                    return f"the {field} of {target} is {text(target.body, field)}"
        # An object with no finalizer is gone at once, and so could never report that it is going.
        for field in ("phase", "state"):
            for value in texts(schema, f"properties.status.properties.{field}.enum"):
                if value.lower() in _LINGERING:
                    return f"its status.{field} can be {value}"
        return ""

    def _schema(self, member: Member) -> Obj:
        index = self._cluster.index
        crd = index.crd_of(member.ref.kind)
        versions = tables(index.objects.get(crd, {}), "spec.versions") if crd else []
        own = next((each for each in versions if each.get("name") == version_of(member.body)), {})
        return table(own, "schema.openAPIV3Schema")

    def _in_rights(self, workload: Member, kind: Kind, namespace: str) -> str:
        """A controller reports through `/status`. If its role is cut to fit, `patch` is for the metadata."""

        def may(verbs: str, part: str = "") -> bool:
            return self._cluster.may(workload, verbs, kind, namespace, part)

        resource = self._cluster.index.discovery.find(kind)
        rights = self._cluster.index.memoised(Rights)
        # A rule for all resources says nothing of this one.
        naming = rights.holders("patch", kind.group, resource.plural) if resource else {}
        if not any(workload.ref in naming.get(place, ()) for place in ("", namespace)):
            return ""
        if may("create delete") or not may(_WRITE, "/status"):
            return ""
        if not may("update"):
            return "its controller may patch it, but not create, update or delete it"
        written, reported = self._writes(workload, kind.group, namespace)
        if written == [kind] and len(reported) > 2:
            return "its controller may write it, and only the status of other kinds"
        return ""

    def _find_writes(self, workload: Member, group: str, namespace: str) -> tuple[list[Kind], list[Kind]]:
        """Of the group's kinds whose status the workload may write, those it may write too, and all."""
        may = self._cluster.may
        reported = [each for each in self._kinds[group] if may(workload, _WRITE, each, namespace, "/status")]
        return [each for each in reported if may(workload, _WRITE, each, namespace)], reported
