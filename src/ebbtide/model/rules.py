"""Declared rules: what users, and Ebbtide's own data, know that inference cannot."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ebbtide.model import kinds


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    """A misspelt field is an error, since a rule that silently matches more or less is a hazard."""


class Match(_Strict, frozen=True):
    """Some objects. Every field is a glob, and all must match."""

    kind: str
    group: str = "*"
    name: str = "*"
    namespace: str = "*"
    finalizer: str = ""
    where: dict[str, str] = {}


class Target(Match, frozen=True):
    """Objects as seen from another one, which may name or select them."""

    name_from: str = ""
    name_from_label: str = ""
    namespace_from: str = ""
    selector_from: str = ""


class Ignore(_Strict, frozen=True):
    json_pointers: tuple[Annotated[str, Meta(pattern="^/")], ...] = ()
    managed_fields_managers: tuple[str, ...] = ()


class Rule(_Strict, frozen=True):
    objects: Match
    because: str = ""
    needs: Target | None = None
    on_create: Literal["ready", "exists", "ignore"] = "ready"
    order_only: bool = False
    makes: Target | None = None
    goes_with: Target | None = None
    acts_on: Match | None = None
    settle_seconds: Annotated[int, Meta(ge=0, le=86400)] | None = None
    leave: bool = False
    housekeeping: bool = False
    warn: str = ""
    ignore_differences: Ignore | None = None

    def __post_init__(self) -> None:
        effects = (self.needs, self.makes, self.goes_with, self.acts_on, self.ignore_differences)
        if not any((*effects, self.settle_seconds is not None, self.leave, self.housekeeping, self.warn)):
            raise ValueError(
                "a rule needs one of needs, makes, goesWith, actsOn, settleSeconds, leave, housekeeping, "
                "warn and ignoreDifferences"
            )
        if (self.acts_on or self.settle_seconds is not None) and not any(
            fnmatchcase(kind.name.lower(), self.objects.kind.lower()) for kind in kinds.WORKLOADS
        ):
            raise ValueError("with actsOn or settleSeconds, `objects` must select the controller's workload")
        if self.makes and not (self.makes.name_from and self.makes.kind in ("Secret", "ConfigMap")):
            raise ValueError("makes needs nameFrom, and the kind Secret or ConfigMap")
