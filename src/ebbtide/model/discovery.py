"""What a cluster serves, as discovery reports it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ebbtide.model.refs import Kind

_USUAL_VERBS = frozenset({"create", "delete", "get", "list", "patch", "update", "watch"})


@dataclass(frozen=True, slots=True)
class Resource:
    """One kind at one API version."""

    kind: Kind
    version: str
    plural: str
    namespaced: bool
    verbs: frozenset[str] = field(default=_USUAL_VERBS, compare=False)
    singular: str = field(default="", compare=False)
    short_names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def api_version(self) -> str:
        return f"{self.kind.group}/{self.version}" if self.kind.group else self.version


class Discovery:
    """Resources by kind. Of a kind's versions, the first given is the preferred one.

    `broken` holds each `group/version` that is registered but whose server does not answer.
    """

    def __init__(self, resources: Iterable[Resource] = (), broken: Iterable[str] = ()) -> None:
        self.broken = frozenset(broken)
        self._versions: dict[Kind, dict[str, Resource]] = {}
        for resource in resources:
            self._versions.setdefault(resource.kind, {}).setdefault(resource.version, resource)

    def find(self, kind: Kind, version: str = "") -> Resource | None:
        """The kind at that version, or at its preferred one."""
        versions = self._versions.get(kind, {})
        return versions.get(version) if version else next(iter(versions.values()), None)

    def versions(self, kind: Kind) -> list[str]:
        return list(self._versions.get(kind, ()))

    def preferred(self) -> list[Resource]:
        """Each kind once."""
        return [next(iter(versions.values())) for versions in self._versions.values()]

    @cached_property
    def api_versions(self) -> tuple[str, ...]:
        """As Helm's `.Capabilities.APIVersions` lists them."""
        return tuple(
            sorted({name for r in self for name in (r.api_version, f"{r.api_version}/{r.kind.name}")})
        )

    def named(self, written: str) -> list[Resource]:
        """The kinds that kubectl could mean by `deploy`, `Deployments.apps` or `deployment.v1.apps`.

        They come in discovery's order, each at its preferred version. A full name beats a short one, and a
        whole group the beginning of one.
        """
        name, dotted, rest = written.strip().lower().partition(".")
        version, _, after = rest.partition(".")
        full = [r for r in self.preferred() if name and name in (r.kind.name.lower(), r.plural, r.singular)]
        short = [r for r in self.preferred() if name in r.short_names]
        if not dotted:
            return full or short
        for found in (full, short):
            exact = [
                r
                for r in found
                if r.kind.group == rest or (r.kind.group == after and self.find(r.kind, version))
            ]
            if fitting := exact or [r for r in found if rest and r.kind.group.startswith(rest)]:
                return fitting
        return []

    def __iter__(self) -> Iterator[Resource]:
        for versions in self._versions.values():
            yield from versions.values()
