"""Which workload a finalizer belongs to.

RBAC says who could clear it, and the engine keeps all of those alive. An explanation has to choose, and to
recognise a controller that has lost its RBAC, so it weighs names too.
"""

import json
import re
from typing import NamedTuple

from ebbtide.explain.why.case import Case, once
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, table, tables, text, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.controllers import Controllers, Standing
from ebbtide.needs.pods import containers_of, has_finished, program_names
from ebbtide.needs.rbac import grants_in
from ebbtide.plan.removing.strangers import applied_by_tool

# Words that any product might use, in a domain or as the name of its program.
_COMMON = re.compile(
    r"apis?|apps?|cloud|cluster|co|com|config|controller(manager)?|core|csi|default|dev|example"
    r"|external(attacher|provisioner)|fabric8\w*|finalizers?|github|gohttpclient|internal|io|k8s|kopf|kubernetes|main|manager|net|operator"
    r"|org|resources?|server|services?|sh|sigs|storage|system|unknown|volumes?|xk8s"
)
_CONTROLS = re.compile(r"controller|csi|driver|manager|operator|provider|provisioner")
_ASSISTS = re.compile(
    r"admission(?!-controller)|apiserver|cert-controller|dashboard|deployer|exporter|injector|metrics"
    r"|notifications|rbac|webhook|-ui\b"
)


class Marks(NamedTuple):
    """What an object shows of the controller behind one of its finalizers."""

    kind: Kind
    writer: str  # The field manager that added the finalizer, unless that was a person's tool.
    domains: tuple[str, ...]

    @property
    def words(self) -> set[str]:
        labels = (squashed(label) for domain in self.domains for label in domain.split("."))
        return {word for word in labels if len(word) > 2 and not _COMMON.fullmatch(word)}

    def echoed_by(self, *names: str) -> list[str]:
        """The telling words of its domains that these names have too. A short one must stand alone."""
        parts = {part for name in names for part in re.split(r"[^a-z0-9]+", name.lower())}
        joined = " ".join(map(squashed, names))
        return sorted(word for word in self.words if word in parts or (len(word) > 4 and word in joined))

    def written_by(self, *names: str) -> bool:
        return is_telling(self.writer) and squashed(self.writer) in map(squashed, names)


class Suspect(NamedTuple):
    workload: Ref
    score: int
    clues: tuple[str, ...]
    signed: bool  # The finalizer's field manager bears its name.
    marked: bool  # It is `signed`, or its arguments name the finalizer's domain.
    controls: bool  # The workload is named as controllers are, and not as what runs beside them.
    assists: bool


def squashed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_telling(name: str) -> bool:
    return len(name) > 2 and not _COMMON.fullmatch(squashed(name))


def writers(obj: Obj, finalizer: str) -> list[Obj]:
    """The entries of managedFields that own the finalizer."""
    owned, entries = f"v:{json.dumps(finalizer)}", tables(obj, "metadata.managedFields")
    return [entry for entry in entries if owned in table(entry, "fieldsV1.f:metadata.f:finalizers")]


def is_tool(entry: Obj) -> bool:
    return bool(applied_by_tool({"metadata": {"managedFields": [entry]}}))


def marks_of(ref: Ref, obj: Obj, finalizer: str) -> Marks:
    writer = next((text(entry, "manager") for entry in writers(obj, finalizer) if not is_tool(entry)), "")
    driver = annotation(obj, "pv.kubernetes.io/provisioned-by") or text(obj, "spec.csi.driver")
    if ref.kind == kinds.VOLUME and driver:  # Every driver has the same sidecars, and so the same finalizers.
        return Marks(ref.kind, "", (driver,))
    domains = (finalizer.partition("/")[0], "" if ref.kind.built_in else ref.kind.group)
    return Marks(ref.kind, writer, tuple(dict.fromkeys(filter(None, domains))))


@once
def suspects(case: Case, marks: Marks) -> dict[Ref, Suspect]:
    """Every workload, the best first, less what objects of this kind run: a database is not its operator."""
    index = case.index
    found = [
        _weigh(case, marks, ref)
        for ref in index.workloads
        if not has_finished(ref, index.objects[ref])
        and ref.kind != kinds.CRON_JOB
        and not any(
            owner.get("kind") == marks.kind.name
            and text(owner, "apiVersion").startswith(f"{marks.kind.group}/")
            for owner in tables(index.objects[ref], "metadata.ownerReferences")
        )
    ]
    return {each.workload: each for each in sorted(found, key=lambda each: (-each.score, each.workload))}


def _weigh(case: Case, marks: Marks, ref: Ref) -> Suspect:
    index = case.index
    template = index.templates[ref]
    names, images = program_names(ref, template), texts(template, "spec.containers.image")
    clues: list[tuple[int, str]] = []
    if signed := marks.written_by(*names):
        clues.append((4, f"it bears the name of {marks.writer}, the field manager that added the finalizer"))
    elif any(
        is_telling(name) and len(name) > 4 and squashed(name) in squashed(marks.writer) for name in names
    ):
        clues.append((2, f"its name is part of {marks.writer}, the field manager that added the finalizer"))
    told = {w for c in containers_of(template) for arg in texts(c, "args") for w in re.split(r"[=,/ ]", arg)}
    if domain := next((each for each in marks.domains if each in told and "." in each), ""):
        clues.append((3, f"its arguments name {domain}"))
    elif words := marks.echoed_by(*names) or marks.echoed_by(*images, ref.namespace)[:1]:
        clues.append((min(len(words), 2), f"its names share {' and '.join(words)} with {marks.domains[-1]}"))
    crd = index.crd_of(marks.kind)
    if crd and index.app_of(crd) and index.app_of(crd) == index.app_of(ref):
        clues.append((1, "it was installed with the CRD"))
    assists = bool(_ASSISTS.search(ref.name)) or ref.kind == kinds.JOB
    own = (ref.name, *texts(template, "spec.containers.name"))
    controls = not assists and (any(map(_CONTROLS.search, own)) or squashed(ref.name) in marks.words)
    score = 2 * sum(weight for weight, _ in clues) + (controls and bool(clues))
    return Suspect(
        ref, score, tuple(clue for _, clue in clues), signed, signed or bool(domain), controls, assists
    )


def able(case: Case, marks: Marks, namespace: str) -> list[Suspect]:
    """The workloads whose RBAC lets them clear the finalizer, and that might want to, best first.

    Many workloads may write a built-in kind, and some any kind at all, so there RBAC alone says nothing.
    """
    weighed, found = suspects(case, marks), []
    for workload, standing, can_finalize, _ in case.index.memoised(Controllers).of(marks.kind, namespace):
        if can_finalize and (suspect := weighed.get(workload)) and (suspect.controls or not suspect.assists):
            named = standing is Standing.NAMED
            if (named and not marks.kind.built_in) or suspect.score >= (2 if named else 3):
                found.append(suspect)
    return sorted(found, key=lambda each: (-each.score, each.workload))


@once
def roles_for(case: Case, kind: Kind) -> list[Ref]:
    """The roles that were written for a controller of this kind, and not for people."""
    resource = case.discovery.find(kind)
    found = []
    for ref, obj in case.index.of(kinds.CLUSTER_ROLE, kinds.ROLE) if resource else ():
        assert resource is not None
        grants = [
            g
            for g in grants_in(obj, "")
            if kind.group in g.groups and g.covers(kind.group, resource.plural, "")
        ]
        labels = table(obj, "metadata.labels")
        if (
            any(grant.allows("watch") for grant in grants)
            and any(grant.allows("update", "patch") for grant in grants)
            and not any(key.startswith("rbac.authorization.k8s.io/aggregate-to-") for key in labels)
            and "kubernetes.io/bootstrapping" not in labels
        ):
            found.append(ref)
    return found
