"""What has been read so far for one question."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, ref_of, table, uid_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Rule

# Tools copy a whole Secret into its annotations, so only these are kept.
_HARMLESS = (
    "argocd.argoproj.io/",
    "ebbtide.dev/",
    "helm.sh/",
    "kubernetes.io/service-account.",
    "meta.helm.sh/",
)


class Reading(NamedTuple):
    """One object, or without a name a list. Without a namespace, that spans them all."""

    kind: Kind
    namespace: str = ""
    name: str = ""
    whole: bool = False  # Or else metadata alone.


@dataclass(slots=True)
class Snapshot:
    discovery: Discovery
    now: datetime  # From before the first reading, so that a slow one makes no Lease look stale.
    home: str  # The namespace to try where the whole cluster may not be listed.
    rules: Sequence[Rule] = ()
    objects: dict[Ref, Obj] = field(default_factory=dict)
    whole: set[Ref] = field(default_factory=set)
    done: set[Reading] = field(default_factory=set)
    failed: dict[Reading, ApiError] = field(default_factory=dict)

    def covers(self, reading: Reading) -> bool:
        kind, namespace, name, whole = reading
        return any(
            (kind, *scope, depth) in self.done
            for scope in (("", ""), (namespace, ""), (namespace, name))
            for depth in (True, whole)
        )

    def add(self, reading: Reading, found: Sequence[Obj]) -> None:
        self.done.add(reading)
        fresh = {ref_of(obj): _without_data(obj) if reading.kind == kinds.SECRET else obj for obj in found}
        if reading.name and not fresh:  # The object has gone since it was listed.
            self.objects.pop(reading.kind.ref(reading.namespace, reading.name), None)
        for ref, obj in fresh.items():
            if reading.whole:
                self.whole.add(ref)
            elif ref in self.whole and uid_of(self.objects.get(ref, {})) == uid_of(obj):
                continue
            else:
                self.whole.discard(ref)
            self.objects[ref] = obj


def _without_data(secret: Obj) -> Obj:
    kept = {k: v for k, v in table(secret, "metadata.annotations").items() if k.startswith(_HARMLESS)}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": table(secret, "metadata") | {"annotations": kept},
    }
