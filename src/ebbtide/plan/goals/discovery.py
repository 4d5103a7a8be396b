"""The kinds that a plan can use: those the cluster serves, and those the apps' own CRDs add."""

from collections.abc import Iterable, Iterator

from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.objects import Obj, kind_of, tables, text
from ebbtide.model.options import nearest
from ebbtide.model.refs import Kind

_EVERYTHING: Obj = {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}
BUILT_IN_ROLES = {kinds.CLUSTER_ROLE.ref("", "cluster-admin"): _EVERYTHING}


def with_crds(served: Discovery, bodies: Iterable[Obj]) -> Discovery:
    added = [resource for body in bodies if kind_of(body) == kinds.CRD for resource in defined_by(body)]
    return Discovery([*served, *added], served.broken) if added else served


def defined_by(crd: Obj) -> Iterator[Resource]:
    kind = Kind(text(crd, "spec.group"), text(crd, "spec.names.kind"))
    for version in tables(crd, "spec.versions"):
        if version.get("served") is not False:
            namespaced = text(crd, "spec.scope") != "Cluster"
            yield Resource(kind, text(version, "name"), text(crd, "spec.names.plural"), namespaced)


def find_loosely(discovery: Discovery, kind: Kind, version: str) -> Resource | None:
    """The resource, even if the manifest has the letter case wrong."""
    if resource := discovery.find(kind, version):
        return resource
    wanted = (kind.group.lower(), kind.name.lower(), version.lower())
    return next((r for r in discovery if (r.kind.group, r.kind.name.lower(), r.version) == wanted), None)


def explain_unknown(discovery: Discovery, kind: Kind, version: str) -> str:
    api_version = f"{kind.group}/{version}".lstrip("/")
    if api_version in discovery.broken:
        return f"the API {api_version} is registered but not answering; see APIService {version}.{kind.group}"
    if others := [resource.api_version for resource in discovery if resource.kind.name == kind.name]:
        return f"{kind.name} is not served at {api_version}, only at {', '.join(others)}"
    if guess := nearest(kind.name, (r.kind.name for r in discovery if r.kind.group == kind.group)):
        return f"unknown kind {kind.name} in {api_version}; did you mean {guess}?"
    return (
        f"unknown kind {kind.name} in {api_version}, and nothing in the app could provide it; "
        "add its CRD, or set SkipDryRunOnMissingResource=true to wait for it"
    )
