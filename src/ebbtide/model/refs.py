"""Names for kinds and objects."""

from collections.abc import Iterable
from typing import NamedTuple

BUILT_IN_GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "extensions", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        )
    }
)


class Kind(NamedTuple):
    """An API group and a kind in it. The core group is the empty string."""

    group: str
    name: str

    @property
    def built_in(self) -> bool:
        return self.group in BUILT_IN_GROUPS

    def ref(self, namespace: str, name: str) -> "Ref":
        return Ref(self, namespace, name)

    def __str__(self) -> str:
        return self.name if self.built_in else f"{self.name}.{self.group}"


class Ref(NamedTuple):
    """One object, whatever its API version. A cluster-scoped object has an empty namespace."""

    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in (self.kind.name, self.namespace, self.name) if part)

    @property
    def key(self) -> str:
        """An unambiguous spelling: the one in Argo CD's tracking annotation."""
        return f"{self.kind.group}/{self.kind.name}:{self.namespace}/{self.name}"

    def to_dict(self) -> dict[str, str]:
        group, kind = self.kind
        return {"group": group, "kind": kind, "namespace": self.namespace, "name": self.name}


def some(things: Iterable[object], limit: int = 10) -> str:
    """A list for a message: all of a few things, or the first of many and a count."""
    names = [str(thing) for thing in things]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def printable(text: str) -> str:
    """On one line, with nothing that could drive a terminal."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
