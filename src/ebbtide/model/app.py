"""An app, and what can be asked of it."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

from ebbtide.model import kinds
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj
from ebbtide.model.options import Options
from ebbtide.model.policy import AppPolicy
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.model.tracking import application_key

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class App:
    """A named set of objects. `namespace` holds its record, and its objects that name no other."""

    name: str
    namespace: str
    manifests: tuple[Manifest, ...] = field(default=(), repr=False)
    options: Options = field(default_factory=Options)
    rules: tuple[Rule, ...] = ()
    policy: AppPolicy = field(default_factory=AppPolicy, repr=False)
    empty_sources: tuple[str, ...] = ()  # Each source that gave no object, as the user named it.
    # Set where Helm's `lookup` saw no cluster. It takes a kubeconfig to `manifests` and `empty_sources`.
    seeing: Callable[[bytes], tuple[tuple[Manifest, ...], tuple[str, ...]]] | None = field(
        default=None, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        problems = [
            Problem(
                f"{what} {value!r} is not valid: use up to 63 lower-case letters, digits and inner dashes"
            )
            for what, value in (("the app name", self.name), ("the namespace", self.namespace))
            if not DNS_LABEL.fullmatch(value)
        ]
        if problems and not self.policy.instance:  # The server has already judged an Application's.
            raise InputError(problems)

    @property
    def instance(self) -> str:
        """The name in tracking annotations. Argo CD's have one underscore at most, so none can clash."""
        return self.policy.instance or f"ebbtide_{self.namespace}_{self.name}"

    @property
    def home(self) -> str:
        """The namespace that holds its record."""
        return self.policy.home or self.namespace

    @property
    def record_name(self) -> str:
        """The name of both the Secret that holds the record and the Lease that guards it."""
        if self.policy.inventory and self.policy.inventory.journal:
            return self.policy.inventory.journal
        if not self.policy.instance:
            return f"ebbtide.app.{self.name}"
        digest = hashlib.sha256(
            f"{self.instance}@{self.policy.tracking.installation_id}".encode()
        ).hexdigest()
        return f"ebbtide.application.{self.label}-{digest[:10]}"

    @property
    def label(self) -> str:
        return self.name[:63].rstrip(".-")

    def stamp(self, ref: Ref) -> Obj:
        # As in Argo CD, CRDs go unstamped.
        return {} if ref.kind == kinds.CRD else self.policy.tracking.stamp(self.instance, ref, self.namespace)

    def __str__(self) -> str:
        return application_key(self.policy.instance) or f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Sync:
    """Make the cluster match the app's manifests."""

    app: App
    _: KW_ONLY
    prune: bool = False
    wait: bool = True
    allow_empty: bool = False


@dataclass(frozen=True, slots=True)
class Delete:
    """Take the app away. Its record says what it has, so the app needs no manifests."""

    app: App


Request = Sync | Delete
