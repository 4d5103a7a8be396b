"""Kinds that are neither applied, watched nor deleted."""

from dataclasses import dataclass

from ebbtide.argo.configmap import ConfigMap
from ebbtide.model import globs, kinds
from ebbtide.model.objects import texts
from ebbtide.model.refs import Kind

_ALWAYS_KINDS = kinds.EVENTS | {kinds.LEASE}
_ALWAYS_GROUPS = ("events.k8s.io", "metrics.k8s.io")
_FIELDS = ("apiGroups", "kinds", "clusters")


@dataclass(frozen=True, slots=True)
class _Filter:
    groups: tuple[str, ...]
    kinds: tuple[str, ...]
    clusters: tuple[str, ...]

    def applies_to(self, server: str) -> bool:
        return any(globs.matches(pattern.rstrip("/"), server.rstrip("/")) for pattern in self.clusters)

    def covers(self, kind: Kind) -> bool:
        named = "*" in self.kinds or kind.name.lower() in self.kinds
        return named and any(globs.matches(pattern, kind.group) for pattern in self.groups)


@dataclass(frozen=True, slots=True)
class Exclusions:
    excluded: tuple[_Filter, ...] = ()
    included: tuple[_Filter, ...] = ()

    @classmethod
    def read(cls, config: ConfigMap) -> "Exclusions":
        return cls(_filters(config, "resource.exclusions"), _filters(config, "resource.inclusions"))

    def excludes(self, kind: Kind, server: str) -> bool:
        if kind in _ALWAYS_KINDS or kind.group in _ALWAYS_GROUPS:
            return True
        if any(each.covers(kind) and each.applies_to(server) for each in self.excluded):
            return True
        # Inclusions narrow only the clusters that one of them names.
        included = [each for each in self.included if each.applies_to(server)]
        return bool(included) and not any(each.covers(kind) for each in included)


def _filters(config: ConfigMap, key: str) -> tuple[_Filter, ...]:
    found = []
    for entry in config.yaml(key, [{name: [str] for name in _FIELDS}], guards=True) or ():
        groups, names, clusters = (tuple(map(str.strip, texts(entry, name))) or ("*",) for name in _FIELDS)
        broken = [pattern for pattern in groups + clusters if not globs.valid(pattern)]
        config.complain(*(f"{key}: {pattern!r} is not a valid glob" for pattern in broken), guards=True)
        config.complain(
            *(
                f"{key}: the kind {name!r} matches nothing; name each kind, or give * alone"
                for name in names
                if name != "*" and "*" in name
            )
        )
        found.append(_Filter(tuple(map(str.lower, groups)), tuple(map(str.lower, names)), clusters))
    return tuple(found)
