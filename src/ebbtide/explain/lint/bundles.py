"""What is linted: objects, in the apps, releases and sets that deploy them, read as those tools read them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ebbtide.explain.lint.hooks import argo_hook_of
from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_WEIGHT, RESOURCE_POLICY, WAVE
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import EbbtideError, Origin
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, annotation, kind_of, number, table, text, version_of
from ebbtide.model.options import SYNC_OPTIONS
from ebbtide.model.refs import Ref
from ebbtide.plan.goals.discovery import find_loosely
from ebbtide.plan.goals.hooks import Hook, hook_of

WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")  # What Go takes for one: not even a space may be beside it.

Place = tuple[str, int, str]


class Tool(StrEnum):
    ARGO_CD = "Argo CD"
    HELM = "Helm"
    SET = "the ApplicationSet"


@dataclass(eq=False)
class Bundle:
    """Objects that one tool puts in order: an app, a Helm release, or the Applications of a set."""

    tool: Tool
    namespace: str
    cluster: str = ""  # Empty for the one that Argo CD runs on.
    options: Sequence[str] = ()
    owner: "Member | None" = None  # The bundle's Application or ApplicationSet.
    members: list["Member"] = field(default_factory=list, repr=False)
    unapplied: list["Member"] = field(default_factory=list, repr=False)  # Hooks that never run.
    cascades: bool = True  # Deleting the owner deletes the members.
    foreground: bool = False  # Members are known to be deleted with foreground propagation.
    prunes: bool = False  # Whether the tool is known to prune without being asked.
    rolling: bool = False  # A set that syncs step by step.
    reverse: bool = False  # A set that asks to be deleted in reverse order of steps.

    def fill(self, manifests: Iterable[Manifest], discovery: Discovery) -> None:
        """Of two manifests for one object the last counts, and a hook that never runs is left out."""
        found: dict[object, Member] = {}
        self.unapplied = []
        for manifest in manifests:
            body = manifest.body
            resource = find_loosely(discovery, kind_of(body), version_of(body))
            name, namespace = text(body, "metadata.name"), text(body, "metadata.namespace") or self.namespace
            ref = Ref(
                resource.kind if resource else kind_of(body),
                namespace if resource is None or resource.namespaced else "",
                name or text(body, "metadata.generateName"),
            )
            member = Member(ref, body, manifest.origin, self)
            if member.hook is None or member.hook.phases:
                found[(ref, member.hook) if name else member] = member
            else:
                self.unapplied.append(member)
        self.members = list(found.values())

    def walk(self) -> Iterator["Member"]:
        for member in self.members:
            yield member
            if member.child:
                yield from member.child.walk()


@dataclass(eq=False)
class Member:
    ref: Ref
    body: Obj = field(repr=False)
    origin: Origin
    bundle: Bundle = field(repr=False)
    child: Bundle | None = field(default=None, repr=False)  # What an Application or a set deploys.
    unrendered: EbbtideError | None = None  # Why there is no child.
    step: int | None = None  # The app's step in a rolling set, from 1.

    def __str__(self) -> str:
        return self._name

    @cached_property
    def _name(self) -> str:
        return str(self.ref)

    @cached_property
    def lineage(self) -> tuple["Member", ...]:
        """From the outermost Application or set down to the object itself."""
        return (*self.bundle.owner.lineage, self) if self.bundle.owner else (self,)

    @cached_property
    def place(self) -> Place:
        """Where the object's wave is written. Several apps may deploy one manifest."""
        namespace = text(self.body, "metadata.namespace")
        return self.origin.file, self.origin.line, self.ref._replace(namespace=namespace).key

    @cached_property
    def wave(self) -> int:
        keys = [HELM_WEIGHT] if self.bundle.tool is Tool.HELM else [WAVE, HELM_WEIGHT]
        values = (annotation(self.body, key) for key in keys)
        return next((int(value) for value in values if WHOLE_NUMBER.fullmatch(value)), 0)

    @cached_property
    def hook(self) -> Hook | None:
        if self.bundle.tool is not Tool.HELM:
            return argo_hook_of(self.body)
        annotations = table(self.body, "metadata.annotations")
        annotations = {key: value for key, value in annotations.items() if key.startswith("helm.sh/")}
        return hook_of({"metadata": {"annotations": annotations}}, [])

    @cached_property
    def options(self) -> list[str]:
        """The object's own sync options. Argo CD knows each in one spelling only."""
        return [item.strip() for item in annotation(self.body, SYNC_OPTIONS).split(",") if item.strip()]

    def has(self, option: str) -> bool:
        """Whether Argo CD has this `Name=value` for it, from the object or else from the app."""
        name = option.partition("=")[0]
        own = [item for item in self.options if item.startswith(f"{name}=")]
        return self.bundle.tool is Tool.ARGO_CD and option in (own[:1] or self.bundle.options)

    @cached_property
    def keep(self) -> str:
        """The mark that spares it when its app is deleted."""
        policy = annotation(self.body, RESOURCE_POLICY).strip()
        if (policy.lower() if self.bundle.tool is Tool.HELM else policy) == "keep":
            return f"{RESOURCE_POLICY}: keep"
        return "Delete=false" if self.has("Delete=false") else ""

    @cached_property
    def starts_pods(self) -> bool:
        idle = self.ref.kind == kinds.CRON_JOB or number(self.body, "spec.replicas", 1) == 0
        return self.ref.kind in kinds.WORKLOADS and not idle

    @property
    def is_templated_crd(self) -> bool:
        """Helm installs what is in crds/ first and never deletes it. Only a chart shows which those are."""
        templated = not self.origin.line and "templates" in self.origin.file.split("/")
        return self.bundle.tool is Tool.HELM and self.ref.kind == kinds.CRD and templated
