"""Asking a cluster what it serves."""

from ebbtide.kube.failures import Unreachable
from ebbtide.kube.transport import JSON, Request, Transport
from ebbtide.kube.wire import group_path
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, tables, text, texts
from ebbtide.model.refs import Kind
from ebbtide.tasks import gather

# The resources of each group version, in order of preference. None marks one that does not answer.
Served = dict[str, list[Resource] | None]

_AGGREGATED = "APIGroupDiscoveryList"
_ACCEPT = ",".join(
    [*(f"{JSON};g=apidiscovery.k8s.io;v={v};as={_AGGREGATED}" for v in ("v2", "v2beta1")), JSON]
)


async def discover(transport: Transport) -> Discovery:
    core, named = await gather(_read_root(transport, root) for root in ("/api", "/apis"))
    served = core | named
    return Discovery(
        (resource for resources in served.values() for resource in _one_per_kind(resources or [])),
        broken=(api_version for api_version, resources in served.items() if resources is None),
    )


def _one_per_kind(resources: list[Resource]) -> list[Resource]:
    """Where a kind has an endpoint that stores it and another that only acts on one, the first is the kind's.

    OpenShift serves Template as `templates`, and as `processedtemplates`, which has only `create`.
    """
    chosen: dict[Kind, Resource] = {}
    for resource in resources:
        rivals = (chosen.get(resource.kind, resource), resource)
        chosen[resource.kind] = max(rivals, key=lambda each: ("list" in each.verbs, len(each.verbs)))
    return list(chosen.values())


async def _read_root(transport: Transport, root: str) -> Served:
    try:
        answer = await transport.fetch(Request("GET", root, accept=_ACCEPT))
    except ApiError as error:
        if error.code == 404:
            raise transport.not_kubernetes() from None
        raise
    if answer.get("kind") == _AGGREGATED:
        return _aggregated(answer)
    if "versions" not in answer and "groups" not in answer:
        raise transport.not_kubernetes()
    names = texts(answer, "versions")
    for group in tables(answer, "groups"):
        names += texts(group, "preferredVersion.groupVersion") + texts(group, "versions.groupVersion")
    names = list(dict.fromkeys(names))
    return dict(zip(names, await gather(_read_legacy(transport, name) for name in names), strict=True))


def _aggregated(answer: Obj) -> Served:
    served: Served = {}
    for group in tables(answer, "items"):
        for version in tables(group, "versions"):
            api_version = f"{text(group, 'metadata.name')}/{text(version, 'version')}".lstrip("/")
            resources = [
                _resource(
                    api_version, kind, text(entry, "resource"), entry.get("scope") == "Namespaced", entry
                )
                for entry in tables(version, "resources")
                if (kind := text(entry, "responseKind.kind"))  # An entry may exist only for its subresources.
            ]
            served[api_version] = None if version.get("freshness") == "Stale" else resources
    return served


async def _read_legacy(transport: Transport, api_version: str) -> list[Resource] | None:
    # A broken APIService answers 503 or nothing for as long as it is broken, so it is asked once.
    core = "/" not in api_version
    timeout = None if core else transport.timing.first_answer
    try:
        answer = await transport.fetch(
            Request("GET", group_path(api_version), repeatable=core, timeout=timeout)
        )
    except (ApiError, Unreachable) as error:
        if core or (isinstance(error, Unreachable) and not error.sent):
            raise
        return None
    return [
        _resource(api_version, text(entry, "kind"), text(entry, "name"), bool(entry.get("namespaced")), entry)
        for entry in tables(answer, "resources")
        if "/" not in text(entry, "name")
    ]


def _resource(api_version: str, kind: str, plural: str, namespaced: bool, entry: Obj) -> Resource:
    group, _, version = api_version.rpartition("/")
    singular = text(entry, "singularResource") or text(entry, "singularName")
    verbs, short_names = frozenset(texts(entry, "verbs")), tuple(texts(entry, "shortNames"))
    return Resource(Kind(group, kind), version, plural, namespaced, verbs, singular, short_names)
