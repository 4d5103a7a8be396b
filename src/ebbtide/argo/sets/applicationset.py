"""An ApplicationSet, read. Its generators and templates are for `generation` to read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ebbtide.argo.application import (
    RESOURCES_FINALIZER,
    RESOURCES_FINALIZERS,
    SET_RESOURCE,
    SYNC_OPTIONS,
    key_of,
    owning_set,
)
from ebbtide.argo.ignoring import Ignored, bad_pointers
from ebbtide.argo.parameters import PARAMETERS as PARAMETERS
from ebbtide.argo.parameters import Parameters
from ebbtide.argo.sets.strategy import DELETION_ORDER, DELETION_STEPS, Strategy
from ebbtide.argo.shapes import misfits
from ebbtide.argo.values import listed, switch
from ebbtide.model.objects import Obj, annotation, dig, table, tables, terminating, text, texts, uid_of
from ebbtide.model.options import nearest

ORDERED_DELETION = "ebbtide.dev/ordered-deletion"  # A finalizer.
SET_REFRESH = "argocd.argoproj.io/application-set-refresh"
CONFIRM_DELETION = "ebbtide.dev/confirm-deletion"
GUARD_COUNT = "ebbtide.dev/deletion-guard-count"
GUARD_PERCENT = "ebbtide.dev/deletion-guard-percent"
ROUTINE_CONDITIONS = ("ParametersGenerated", "ResourcesUpToDate")  # These hold when all is well.

_OUR_ANNOTATIONS = (
    CONFIRM_DELETION,
    DELETION_ORDER,
    DELETION_STEPS,
    GUARD_COUNT,
    GUARD_PERCENT,
    SYNC_OPTIONS,
)
_GUARD = {GUARD_COUNT: 10, GUARD_PERCENT: 50}
_POLICIES = ("sync", "create-only", "create-update", "create-delete")
_GENERATION = ("generators", "template", "templatePatch", "goTemplate", "goTemplateOptions")
_SPEC = {
    **dict.fromkeys((*_GENERATION, "applyNestedSelectors", "strategy"), object),
    "syncPolicy": {"applicationsSync": str, "preserveResourcesOnDeletion": bool},
    "preservedFields": {"annotations": [str], "labels": [str]},
    "ignoreApplicationDifferences": [{"name": str, "jsonPointers": [str], "jqPathExpressions": [str]}],
}


@dataclass(frozen=True, eq=False, repr=False)
class ApplicationSet:
    """A view of one version of the object. `parameters` is the data of argocd-cmd-params-cm."""

    obj: Obj
    parameters: Mapping[str, str] = field(default_factory=dict)
    control_namespace: str = ""  # If it is not given, the set's own.

    def __str__(self) -> str:
        return f"ApplicationSet {self.key}"

    @property
    def name(self) -> str:
        return text(self.obj, "metadata.name")

    @property
    def namespace(self) -> str:
        return text(self.obj, "metadata.namespace") or self.control_namespace

    @cached_property
    def key(self) -> str:
        return self.key_of(self.name)

    def key_of(self, name: str) -> str:
        """The key of its Application of that name, which is always in the set's own namespace."""
        return key_of(self.namespace, name, self.control_namespace or self.namespace)

    @property
    def uid(self) -> str:
        return uid_of(self.obj)

    @property
    def finalizers(self) -> list[str]:
        return texts(self.obj, "metadata.finalizers")

    @property
    def deleting(self) -> bool:
        return terminating(self.obj)

    @property
    def keeps_its_applications(self) -> bool:
        """When it is deleted. As in Argo CD, a policy does so only together with the resources finalizer."""
        kept = not self.may_delete and any(name in RESOURCES_FINALIZERS for name in self.finalizers)
        return kept or "orphan" in self.finalizers

    @property
    def owner_reference(self) -> Obj:
        kind = {"apiVersion": SET_RESOURCE.api_version, "kind": SET_RESOURCE.kind.name}
        return {**kind, "name": self.name, "uid": self.uid, "controller": True, "blockOwnerDeletion": True}

    def owns(self, application: Obj) -> bool:
        return owning_set(application) == (self.name, self.uid)

    @cached_property
    def strategy(self) -> Strategy:
        return Strategy.of(self.obj)

    @cached_property
    def policy(self) -> str:
        own = text(self.obj, "spec.syncPolicy.applicationsSync").strip().lower()
        imposed = self._parameter("policy").lower()
        if imposed and not switch(self._parameter("enable.policy.override")):
            return imposed
        return own or imposed or "sync"

    @property
    def may_update(self) -> bool:
        return self.policy in ("sync", "create-update")

    @property
    def may_delete(self) -> bool:
        return self.policy in ("sync", "create-delete")

    @property
    def dry_run(self) -> bool:
        return bool(switch(self._parameter("dryrun")))

    @property
    def leaves_objects_behind(self) -> bool:
        """Whether its Applications go without their objects. A template may ask for the finalizer itself."""
        return self.preserves_resources and RESOURCES_FINALIZER not in str(self.obj.get("spec"))

    @property
    def preserves_resources(self) -> bool:
        return dig(self.obj, "spec.syncPolicy.preserveResourcesOnDeletion") is True

    def preserved(self, what: str) -> list[str]:
        """The keys of "labels" or "annotations" whose live values stand."""
        own = [key.strip() for key in texts(self.obj, f"spec.preservedFields.{what}")]
        return own + listed(self._parameter(f"global.preserved.{what}"))

    def ignored(self, name: str) -> list[Ignored]:
        return [entry for entry in self._ignored if entry.name in ("", name)]

    @property
    def sync_options(self) -> list[str]:
        """Further options for the deletion of its Applications."""
        return listed(annotation(self.obj, SYNC_OPTIONS))

    @property
    def wants_refresh(self) -> bool:
        return SET_REFRESH in table(self.obj, "metadata.annotations")

    @cached_property
    def approved(self) -> frozenset[str]:
        return frozenset(annotation(self.obj, CONFIRM_DELETION).replace(",", " ").lower().split())

    @property
    def guards_removals(self) -> bool:
        return (self._threshold(GUARD_PERCENT) or 0) < 100

    def is_mass_removal(self, lost: int, of: int) -> bool:
        count, percent = (self._threshold(key) or 0 for key in _GUARD)
        return lost > count and lost * 100 > percent * of

    @cached_property
    def problems(self) -> list[str]:
        """Why nothing may change. Each of these fields guards something, so even an unknown one counts."""
        problems = misfits(dig(self.obj, "spec"), _SPEC, "spec").all
        if self.policy not in _POLICIES:
            problems.append(f"the policy must be one of {', '.join(_POLICIES)}, not {self.policy[:60]!r}")
        for index, entry in enumerate(tables(self.obj, "spec.ignoreApplicationDifferences")):
            problems += bad_pointers(entry, f"spec.ignoreApplicationDifferences[{index}]")
        problems += filter(None, [Parameters(self.parameters).unreadable("applicationsetcontroller.dryrun")])
        problems += [f"{key} must be a whole number" for key in _GUARD if self._threshold(key) is None]
        for key, value in table(self.obj, "metadata.annotations").items():
            ours = key.startswith("ebbtide.dev/")
            if key in _OUR_ANNOTATIONS and not isinstance(value, str | None):
                problems.append(f"the annotation {key} must be text; put its value in quotes")
            elif ours and key not in _OUR_ANNOTATIONS and (likely := _likely_annotation(key)):
                problems.append(f"the annotation {key} is not known; did you mean {likely}?")
        return problems

    @cached_property
    def _ignored(self) -> list[Ignored]:
        return list(map(Ignored.of, tables(self.obj, "spec.ignoreApplicationDifferences")))

    def _parameter(self, key: str) -> str:
        return Parameters(self.parameters).text(f"applicationsetcontroller.{key}")

    def _threshold(self, key: str) -> int | None:
        written = annotation(self.obj, key).strip() or str(_GUARD[key])
        written = written.removesuffix("%").strip() if key == GUARD_PERCENT else written
        return int(written) if written.isdecimal() and len(written) < 10 else None


def _likely_annotation(key: str) -> str:
    known = {name.partition("/")[2]: name for name in _OUR_ANNOTATIONS}
    return known.get(nearest(key.partition("/")[2], known), "")
