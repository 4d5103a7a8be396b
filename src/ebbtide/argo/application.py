"""An Application, read."""

from dataclasses import dataclass
from functools import cached_property

from ebbtide.argo.ignoring import Ignored
from ebbtide.argo.retry import AUTOMATED_RETRY as AUTOMATED_RETRY
from ebbtide.argo.retry import retry_delay as retry_delay
from ebbtide.argo.spec import check_spec
from ebbtide.argo.values import listed, moment, switch
from ebbtide.model import kinds
from ebbtide.model.applications import listed_objects
from ebbtide.model.discovery import Resource
from ebbtide.model.finalizers import RESOURCES_FINALIZER as RESOURCES_FINALIZER
from ebbtide.model.finalizers import RESOURCES_FINALIZERS as RESOURCES_FINALIZERS
from ebbtide.model.finalizers import cascades
from ebbtide.model.objects import (
    Obj,
    annotation,
    dig,
    number,
    table,
    tables,
    terminating,
    text,
    texts,
    uid_of,
)
from ebbtide.model.options import nearest
from ebbtide.model.refs import Kind, Ref

RESOURCE = Resource(kinds.APPLICATION, "v1alpha1", "applications", namespaced=True)
PROJECT_RESOURCE = Resource(Kind("argoproj.io", "AppProject"), "v1alpha1", "appprojects", namespaced=True)
SET_RESOURCE = Resource(kinds.APPLICATION_SET, "v1alpha1", "applicationsets", namespaced=True)

ROLLOUT_USER = "applicationset-controller"  # Who asks for the syncs of a RollingSync.

REFRESH = "argocd.argoproj.io/refresh"
SKIP_RECONCILE = "argocd.argoproj.io/skip-reconcile"
DELETION_APPROVED = "argocd.argoproj.io/deletion-approved"
MANAGED = "ebbtide.dev/managed"
HANDOVER = (
    SKIP_RECONCILE,
    MANAGED,
)  # The first keeps Argo CD off an app, and the second gives it to Ebbtide.
DEPENDS_ON = "ebbtide.dev/depends-on"
SYNC_OPTIONS = "ebbtide.dev/sync-options"
AUTOMATED_SYNC_OPTIONS = "ebbtide.dev/automated-sync-options"
PRUNE_UNREFERENCED_CONFIG = "ebbtide.dev/prune-unreferenced-config"
_OUR_ANNOTATIONS = (MANAGED, DEPENDS_ON, SYNC_OPTIONS, AUTOMATED_SYNC_OPTIONS, PRUNE_UNREFERENCED_CONFIG)

CLUSTER_PAUSED = "ClusterPausedWarning"  # A condition.
_PLUGIN_FAILED = ("CMP processing failed", "plugin sidecar failed")  # As Argo CD 3.4 and 3.0 word it.

PRE_DELETE_FINALIZER = "pre-delete-finalizer.argocd.argoproj.io"
POST_DELETE_FINALIZER = "post-delete-finalizer.argocd.argoproj.io"
HOOK_FINALIZERS = tuple(
    name + stage for name in (PRE_DELETE_FINALIZER, POST_DELETE_FINALIZER) for stage in ("", "/cleanup")
)


def key_of(namespace: str, name: str, control_namespace: str) -> str:
    """What the controller and its messages call an Application or a set."""
    return name if namespace in ("", control_namespace) else f"{namespace}/{name}"


def owning_set(application: Obj) -> tuple[str, str]:
    """The name and UID of the ApplicationSet that controls it, or empty strings."""
    for owner in tables(application, "metadata.ownerReferences"):
        if owner.get("kind") == SET_RESOURCE.kind.name and owner.get("controller"):
            return text(owner, "name"), text(owner, "uid")
    return "", ""


@dataclass(frozen=True, slots=True)
class Destination:
    server: str = ""
    name: str = ""
    namespace: str = ""


@dataclass(frozen=True, slots=True)
class Automated:
    prune: bool = False
    self_heal: bool = False
    allow_empty: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Application:
    """A view of one version of the object. A field of the wrong type reads as absent, and is a problem."""

    obj: Obj
    control_namespace: str

    def __repr__(self) -> str:
        return f"Application({self.namespace}/{self.name})"

    @property
    def name(self) -> str:
        return text(self.obj, "metadata.name")

    @property
    def namespace(self) -> str:
        return text(self.obj, "metadata.namespace") or self.control_namespace

    @cached_property
    def key(self) -> str:
        return key_of(self.namespace, self.name, self.control_namespace)

    @property
    def uid(self) -> str:
        return uid_of(self.obj)

    @property
    def instance(self) -> str:
        """The name that marks the app's objects."""
        return self.key.replace("/", "_")

    @property
    def set_name(self) -> str:
        return owning_set(self.obj)[0]

    @cached_property
    def set_key(self) -> str:
        return self.set_name and key_of(self.namespace, self.set_name, self.control_namespace)

    @property
    def project(self) -> str:
        return text(self.obj, "spec.project").strip() or "default"

    @property
    def multi_source(self) -> bool:
        return bool(tables(self.obj, "spec.sources"))

    @property
    def sources(self) -> list[Obj]:
        return tables(self.obj, "spec.sources") or tables(self.obj, "spec.source")

    @cached_property
    def destination(self) -> Destination:
        server, name, namespace = (
            text(self.obj, f"spec.destination.{key}").strip() for key in ("server", "name", "namespace")
        )
        return Destination(server, name, namespace)

    @property
    def automated(self) -> Automated | None:
        return self.policy if dig(self.obj, "spec.syncPolicy.automated.enabled") in (None, True) else None

    @property
    def policy(self) -> Automated | None:
        """As `automated`, but also where its set has turned that off in order to roll it out."""
        block = dig(self.obj, "spec.syncPolicy.automated")
        if not isinstance(block, dict) or not (block.get("enabled") in (None, True) or self.set_name):
            return None
        return Automated(*(block.get(key) is True for key in ("prune", "selfHeal", "allowEmpty")))

    @property
    def sync_options(self) -> list[str]:
        """The options of manual syncs and of deletion. Of two with one name, the later wins."""
        return texts(self.obj, "spec.syncPolicy.syncOptions") + listed(annotation(self.obj, SYNC_OPTIONS))

    @property
    def automated_options(self) -> list[str]:
        block = table(self.obj, "spec.syncPolicy.automated")
        said = (block.get("pruneUnreferencedConfig"), self._switch(PRUNE_UNREFERENCED_CONFIG))
        collects = any(each is True for each in said) and not any(each is False for each in said)
        return [
            *self.sync_options,
            *texts(block, "syncOptions"),
            *listed(annotation(self.obj, AUTOMATED_SYNC_OPTIONS)),
            *(["ConfigGC=true"] if collects else []),
        ]

    @property
    def retry(self) -> Obj | None:
        block = dig(self.obj, "spec.syncPolicy.retry")
        return block if isinstance(block, dict) else None

    @property
    def namespace_metadata(self) -> Obj:
        return table(self.obj, "spec.syncPolicy.managedNamespaceMetadata")

    @cached_property
    def ignored_differences(self) -> tuple[Ignored, ...]:
        return tuple(map(Ignored.of, tables(self.obj, "spec.ignoreDifferences")))

    @property
    def depends_on(self) -> list[str]:
        """The names of Applications in the same namespace."""
        return list(dict.fromkeys(annotation(self.obj, DEPENDS_ON).replace(",", " ").lower().split()))

    @property
    def dependencies(self) -> list[str]:
        """The keys of those. A name with a slash is a problem, and must not reach into another namespace."""
        return [
            key_of(self.namespace, name.replace("/", "%2F"), self.control_namespace)
            for name in self.depends_on
        ]

    @property
    def resources(self) -> list[Ref]:
        """Its objects as last compared, those that are yet to be made included."""
        return listed_objects(self.obj)

    @property
    def history_limit(self) -> int:
        return max(0, number(self.obj, "spec.revisionHistoryLimit", 10))

    @property
    def deleting(self) -> bool:
        return terminating(self.obj)

    @property
    def finalizers(self) -> list[str]:
        return texts(self.obj, "metadata.finalizers")

    @property
    def cascades(self) -> bool:
        return cascades(self.obj)

    @property
    def holds_up_deletion(self) -> bool:
        """Whether it has a finalizer that is the controller's to work."""
        return self.cascades or any(name in HOOK_FINALIZERS for name in self.finalizers)

    @property
    def deletion_message(self) -> str:
        conditions = tables(self.obj, "status.conditions")
        return "; ".join(
            text(each, "message") for each in conditions if text(each, "type").startswith("Deletion")
        )

    @property
    def pause_message(self) -> str:
        """What the controller said of its cluster being paused, unless it has been compared since."""
        if text(self.obj, "status.sync.status") != "Unknown":
            return ""
        conditions = tables(self.obj, "status.conditions")
        return next((text(each, "message") for each in conditions if each.get("type") == CLUSTER_PAUSED), "")

    @property
    def source_types(self) -> Obj:
        """The part of its status that says what rendered its sources."""
        status = table(self.obj, "status")
        # Argo CD clears that part when a source fails, and then only its error tells of a plugin.
        if any(words in said for said in texts(status, "conditions.message") for words in _PLUGIN_FAILED):
            return {"sourceType": "Plugin"}
        return {key: status[key] for key in ("sourceType", "sourceTypes") if key in status}

    @property
    def skips_reconcile(self) -> bool:
        return bool(self._switch(SKIP_RECONCILE))

    @property
    def managed(self) -> bool:
        return bool(self._switch(MANAGED))

    @property
    def refresh(self) -> str:
        """The refresh that is asked for: "", "normal" or "hard"."""
        if REFRESH not in table(self.obj, "metadata.annotations"):
            return ""
        return "hard" if annotation(self.obj, REFRESH).strip().lower() == "hard" else "normal"

    def deletion_approved_since(self, rfc3339: str) -> bool:
        approved, since = moment(annotation(self.obj, DELETION_APPROVED)), moment(rfc3339)
        return approved is not None and since is not None and approved >= since

    @property
    def problems(self) -> list[str]:
        """Why the app cannot be synced."""
        problems = list(self._spec_findings[0])
        if not self.name:
            problems.append("metadata.name is required")
        if self.name in self.depends_on:
            problems.append(f"{DEPENDS_ON} names the Application itself")
        problems += [
            f"{DEPENDS_ON} takes the names of Applications in the same namespace, and {name!r} is not one"
            for name in self.depends_on
            if not name.replace("-", "").replace(".", "").isalnum()
        ]
        return problems + [
            f"the annotation {key} must be text; put its value in quotes"
            for key, value in table(self.obj, "metadata.annotations").items()
            if key in _OUR_ANNOTATIONS and not isinstance(value, str | None)
        ]

    @property
    def warnings(self) -> list[str]:
        """What the app says to no effect."""
        warnings = list(self._spec_findings[1])
        warnings += [
            f'the annotation {key} must be "true" or "false", and is taken as "false"'
            for key in (SKIP_RECONCILE, MANAGED, PRUNE_UNREFERENCED_CONFIG)
            if annotation(self.obj, key) and switch(annotation(self.obj, key)) is None
        ]
        if (approval := annotation(self.obj, DELETION_APPROVED)) and not moment(approval):
            warnings.append(f"the annotation {DELETION_APPROVED} is no RFC 3339 time, and approves nothing")
        warnings += [
            f"the finalizer {name} is not known, and deletes nothing"
            for name in self.finalizers
            if name.startswith(RESOURCES_FINALIZER) and name not in RESOURCES_FINALIZERS
        ]
        return warnings + self._misspelt_annotations()

    @cached_property
    def _spec_findings(self) -> tuple[list[str], list[str]]:
        return check_spec(dig(self.obj, "spec"))

    def _switch(self, key: str) -> bool | None:
        """None when the annotation is absent; what cannot be read is False."""
        return bool(switch(written)) if (written := annotation(self.obj, key)) else None

    def _misspelt_annotations(self) -> list[str]:
        prefix = "ebbtide.dev/"
        known = [key.removeprefix(prefix) for key in _OUR_ANNOTATIONS]
        return [
            f"the annotation {key} is not known; did you mean {prefix}{likely}?"
            for key in map(str, table(self.obj, "metadata.annotations"))
            if key.startswith(prefix)
            and key not in _OUR_ANNOTATIONS
            and (likely := nearest(key.removeprefix(prefix), known))
        ]
