"""What the page draws: objects, and the reasons between them. Pure, and holds no object's body."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ebbtide.model.plan import Difference
from ebbtide.model.refs import Kind, Ref


class Subject(NamedTuple):
    """What a page is about."""

    type: str  # "app", "application" or "set".
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Node(Struct, omit_defaults=True):
    id: str
    name: str
    state: str
    kind: str = ""  # A barrier has none.
    group: str = ""
    namespace: str = ""
    verb: str = ""  # What a plan does to it.
    message: str = ""
    sync: str = ""
    step: int = 0  # An app's place in a teardown.
    diff: tuple[Difference, ...] = ()
    parts: list["Node"] = []  # The object's descendants, or an app's objects.
    link: str = ""  # The node's own page.
    home: str = ""  # The subject that it is an object of, where that is not the page's.

    @classmethod
    def of(cls, ref: Ref, state: str, message: str = "") -> "Node":
        return cls(ref.key, ref.name, state, ref.kind.name, ref.kind.group, ref.namespace, message=message)

    @property
    def ref(self) -> Ref:
        return Kind(self.group, self.kind).ref(self.namespace, self.name)


class Picture(Struct):
    """`reasons` are by the ids of two nodes: the one that comes first, and the one that follows it."""

    nodes: dict[str, Node] = {}
    reasons: dict[tuple[str, str], list[str]] = {}

    def add(self, node: Node) -> Node:
        return self.nodes.setdefault(node.id, node)

    def order(self, first: str, then: str, reason: str) -> None:
        if first != then and first in self.nodes and then in self.nodes:
            known = self.reasons.setdefault((first, then), [])
            known += [reason] * (reason not in known)


class Remark(Struct, frozen=True):
    level: str  # "refused", "error", "data", "warning", "confirm", "swept", "kept", "note" or "progress".
    message: str


class View(Struct, kw_only=True):
    """One subject as it stands, or a plan for it."""

    subject: Subject
    picture: Picture
    health: str = ""
    sync: str = ""
    failures: list[str] = []  # Why its source, sync or health is failing.
    facts: dict[str, str] = {}
    remarks: list[Remark] = []
    cannot: dict[str, str] = {}  # By action, why that is not on offer.


def remarks(level: str, messages: Iterable[str]) -> list[Remark]:
    return [Remark(level, message) for message in messages if message]
