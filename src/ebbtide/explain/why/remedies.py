"""What a user can do about a cause, as commands. Nothing here runs them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from ebbtide.model.objects import Obj, texts
from ebbtide.model.refs import Ref

_NAMES_IN_A_COMMAND = 10


@dataclass(frozen=True, slots=True)
class Connection:
    """How the user named the cluster, so that a copied command reaches the same one."""

    context: str | None = None
    kubeconfig: str | None = None


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[str, ...]
    namespace: str = ""

    def line(self, connection: Connection) -> str:
        flags = {
            "-n": self.namespace,
            "--kube-context" if self.words[0] == "helm" else "--context": connection.context,
            "--kubeconfig": connection.kubeconfig,
        }
        return shlex.join(
            [*self.words, *(w for flag, value in flags.items() if value for w in (flag, value))]
        )


class Resort(IntEnum):
    """The order in which remedies are offered."""

    MEND = auto()
    GIVE_UP = auto()  # The remedy costs something, which its risk names.
    LAST = auto()  # Removing a finalizer.


@dataclass(frozen=True, slots=True)
class Remedy:
    does: str
    commands: tuple[Command, ...] = ()
    risk: str = ""
    resort: Resort = Resort.MEND

    def to_dict(self, connection: Connection) -> dict[str, Any]:
        lines = [command.line(connection) for command in self.commands]
        return {"does": self.does, "commands": lines, "risk": self.risk, "resort": self.resort.name.lower()}


def mend(does: str, *commands: Command) -> Remedy:
    return Remedy(does, commands)


def give_up(does: str, *commands: Command, risk: str) -> Remedy:
    return Remedy(does, commands, risk, Resort.GIVE_UP)


def spelt(ref: Ref) -> str:
    """As kubectl takes it. With its kind in front, no name can pass for a flag."""
    return f"{str(ref.kind).lower()}/{ref.name}"


def kubectl(verb: str, ref: Ref, *flags: str) -> Command:
    return Command(("kubectl", *verb.split(), spelt(ref), *flags), ref.namespace)


def ebbtide(verb: str, ref: Ref, *flags: str) -> Command:
    return Command(("ebbtide", *verb.split(), ref.name, *flags), ref.namespace)


def removals(finalizer: str, held: Mapping[Ref, Obj]) -> Iterator[Command]:
    """Each takes off that one finalizer, and fails if the list has changed since it was read."""
    alike: dict[tuple[str, int], list[str]] = defaultdict(list)
    for ref, obj in held.items():
        alike[ref.namespace, texts(obj, "metadata.finalizers").index(finalizer)].append(spelt(ref))
    for (namespace, index), names in alike.items():
        path = f"/metadata/finalizers/{index}"
        steps = [{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]
        patch = json.dumps(steps, separators=(",", ":"))
        for start in range(0, len(names), _NAMES_IN_A_COMMAND):
            batch = names[start : start + _NAMES_IN_A_COMMAND]
            yield Command(("kubectl", "patch", *batch, "--type=json", "-p", patch), namespace)
