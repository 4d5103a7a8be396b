"""What an object shows of the controller behind its finalizer, and how far a workload fits that."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, text, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.writers import finalizer_writer, status_writers
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import containers_of, program_in, program_names

# Words that any product might use, in a domain, a finalizer or the name of its program.
_COMMON = re.compile(
    r"apis?|apps?|clean(up)?|cloud|cluster|co|com|config|controller(manager)?|core|csi|default|delet(e|ion)|dev"
    r"|example|external(attacher|provisioner)?|fabric8\w*|finalizers?|github|gohttpclient|internal|io|k8s|kopf"
    r"|kubernetes|main|manager|net|okhttp|operator|org|protection|resources?|server|services?|sh|sigs|storage"
    r"|system|unknown|vertxwebclient|volumes?|xk8s"
)
_CONTROLS = re.compile(r"controller|csi|driver|manager|operator|provider|provisioner")
_ASSISTS = re.compile(
    r"admission(?!-controller)|apiserver|cert-controller|dashboard|deployer|exporter|injector|metrics"
    r"|notifications|rbac|webhook|-ui\b"
)
_MOST_PARTS = 12  # Of a name, in which to look for another name.


class Marks(NamedTuple):
    """What an object shows of the controller behind one of its finalizers."""

    kind: Kind
    writer: str  # The field manager that added the finalizer, unless that was a person's tool.
    domains: tuple[str, ...]
    purpose: frozenset[str] = frozenset()  # The words after the finalizer's domain that name some workload.
    reporters: tuple[str, ...] = ()  # The field managers of the status.
    installer: tuple[str, str] = (
        "",
        "",
    )  # The app that installed the kind's CRD or the volume's class, and which.

    @property
    def words(self) -> set[str]:
        return {
            squashed(label) for domain in self.domains for label in domain.split(".") if is_telling(label)
        }

    def echoed_by(self, *names: str) -> list[str]:
        """The telling words of its domains that these names have too."""
        return _echoes(self.words, names)

    def written_by(self, *names: str) -> bool:
        return is_telling(self.writer) and squashed(self.writer) in map(squashed, names)


class Clue(NamedTuple):
    weight: int
    says: str
    by_lease: bool = False  # It points to another copy once that one leads.


class Suspect(NamedTuple):
    """A workload, and what its names and arguments say for its being the controller."""

    workload: Ref
    evidence: tuple[Clue, ...]
    signed: bool  # The finalizer's field manager bears its name.
    marked: bool  # It is `signed`, or its arguments name the finalizer's domain.
    controls: bool  # The workload is named as controllers are, and not as what runs beside them.
    assists: bool

    @property
    def weight(self) -> int:
        return sum(clue.weight for clue in self.evidence)

    @property
    def score(self) -> int:
        return 2 * self.weight + (self.controls and bool(self.evidence))

    @property
    def clues(self) -> tuple[str, ...]:
        return tuple(clue.says for clue in self.evidence)


@lru_cache(maxsize=4096)
def squashed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def words_in(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def runs_of_parts(name: str) -> list[str]:
    """The name, and each name that is within it: `a-b-c` has `a`, `a-b`, `b-c` and so on."""
    parts = name.split("-")[:_MOST_PARTS]
    return [name, *("-".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2))]


def is_telling(name: str) -> bool:
    return len(squashed(name)) > 2 and not _COMMON.fullmatch(squashed(name))


def spells(name: str, word: str) -> bool:
    """Whether some whole words of the name, run together, are that word: `a-cron-tab-job` spells CronTab."""
    return bool(re.search("(^|-)" + "-?".join(squashed(word)) + "s?(-|$)", "-".join(words_in(name))))


def marks_of(index: ObjectIndex, ref: Ref, obj: Obj, finalizer: str) -> Marks:
    driver = annotation(obj, "pv.kubernetes.io/provisioned-by") or text(obj, "spec.csi.driver")
    if ref.kind == kinds.VOLUME and driver:  # Every driver has the same sidecars, and so the same finalizers.
        storage_class = kinds.STORAGE_CLASS.ref("", text(obj, "spec.storageClassName"))
        return Marks(ref.kind, "", (driver,), installer=(index.app_of(storage_class), str(storage_class)))
    domain, _, rest = finalizer.partition("/")
    # A finalizer may have its object's name in it, and objects that differ only so must have the same marks.
    purpose = frozenset(words_in(rest)) & index.memoised(_words_of_workloads)
    domains = tuple(dict.fromkeys(filter(None, (domain, "" if ref.kind.built_in else ref.kind.group))))
    # Whoever gives a Service or an Ingress its address need not be who put a finalizer on it.
    reporters = () if ref.kind.built_in else status_writers(obj)
    installer = (index.app_of(crd) if (crd := index.crd_of(ref.kind)) else ""), "the CRD"
    return Marks(ref.kind, finalizer_writer(obj, finalizer), domains, purpose, reporters, installer)


def weigh(index: ObjectIndex, marks: Marks, workload: Ref) -> Suspect:
    template = index.templates[workload]
    names = program_names(workload, template)
    told = {w for c in containers_of(template) for arg in texts(c, "args") for w in re.split(r"[=,/ ]", arg)}
    domain = next((each for each in marks.domains if each in told and "." in each), "")
    clues = [*_of_managers(index, marks, workload, names)]
    if domain:
        clues.append(Clue(3, f"its arguments name {domain}"))
    else:
        clues += _of_domains(marks, names, (*texts(template, "spec.containers.image"), workload.namespace))
    if not marks.kind.built_in and (
        marks.kind.name in told or any(spells(n, marks.kind.name) for n in names)
    ):
        clues.append(Clue(1, f"it is named after {marks.kind.name}, or given that name"))
    elif words := sorted(marks.purpose.intersection(words_in(workload.name)) - marks.words):
        clues.append(Clue(1, f"the finalizer has {words[0]} from its name"))
    if marks.installer[0] and marks.installer[0] == index.app_of(workload):
        clues.append(Clue(1, f"it was installed with {marks.installer[1]}"))
    assists = bool(_ASSISTS.search(workload.name)) or workload.kind == kinds.JOB
    own = (workload.name, *texts(template, "spec.containers.name"))
    controls = not assists and (any(map(_CONTROLS.search, own)) or squashed(workload.name) in marks.words)
    signed = marks.written_by(*names)
    return Suspect(workload, tuple(clues), signed, signed or bool(domain), controls, assists)


def bears(manager: str, names: Iterable[str]) -> bool:
    """Whether the field manager is called as one of these is, perhaps with the name of one of its loops."""
    return any(is_telling(name) and len(name) > 3 and spells(manager, name) for name in names)


def lease_holder_names(lease: Obj) -> list[str]:
    """What the workload may be called whose Pod holds the Lease. A Pod's name has one or two more parts."""
    pod = text(lease, "spec.holderIdentity").partition("_")[0]
    return [pod.rsplit("-", parts)[0] for parts in (2, 1)] if pod else []


def _of_managers(index: ObjectIndex, marks: Marks, workload: Ref, names: set[str]) -> Iterator[Clue]:
    added = f"{marks.writer}, the field manager that added the finalizer"
    if marks.written_by(*names):
        yield Clue(4, f"it bears the name of {added}")
        # Workloads of one product often share an image and an account, but each has a command of its own.
        commands = (texts(each, "command")[:1] for each in containers_of(index.templates[workload]))
        if marks.written_by(*(program_in(path) for command in commands for path in command)):
            yield Clue(1, f"its command is {marks.writer}")
    elif bears(marks.writer, names):
        yield Clue(3, f"its name is part of {added}")
    elif words := _echoes({*filter(is_telling, words_in(marks.writer))} - marks.words, names):
        yield Clue(1, f"its names share {words[0]} with {added}")
    if reporter := next((each for each in marks.reporters if bears(each, names)), ""):
        yield Clue(2, f"it bears the name of {reporter}, the field manager of the status")
    for lease in index.memoised(_leases).get(workload, ()):
        if marks.written_by(*texts(index.objects[lease], "metadata.managedFields.manager")):
            yield Clue(4, f"it renews {lease} as {added}", by_lease=True)
            break
        if named := next((each for each in marks.domains if lease.name.endswith(f".{each}")), ""):
            yield Clue(2, f"it leads by {lease}, which is named after {named}", by_lease=True)
            break


def _of_domains(marks: Marks, names: Iterable[str], places: Iterable[str]) -> Iterator[Clue]:
    if words := marks.echoed_by(*names) or marks.echoed_by(*places)[:1]:
        yield Clue(min(len(words), 2), f"its names share {' and '.join(words)} with {marks.domains[-1]}")


def _echoes(words: set[str], names: Iterable[str]) -> list[str]:
    """The words that the names have too. A short one must stand alone."""
    parts = {part for name in names for part in words_in(name)}
    joined = " ".join(map(squashed, names))
    return sorted(word for word in words if word in parts or (len(word) > 4 and word in joined))


def _words_of_workloads(index: ObjectIndex) -> frozenset[str]:
    return frozenset(word for ref in index.workloads for word in words_in(ref.name) if is_telling(word))


def _leases(index: ObjectIndex) -> dict[Ref, list[Ref]]:
    workloads, found = {ref[1:]: ref for ref in index.workloads}, defaultdict(list)
    for lease, obj in index.of(kinds.LEASE):
        places = ((lease.namespace, name) for name in reversed(lease_holder_names(obj)))
        if holder := next(filter(None, map(workloads.get, places)), None):
            found[holder].append(lease)
    return found
