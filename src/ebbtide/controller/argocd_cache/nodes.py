"""One object as a node of Argo CD's resource tree. Pure."""

from collections.abc import Iterator, Sequence

from ebbtide.argo.writes import said
from ebbtide.controller.argocd_cache.pods import pod_info
from ebbtide.controller.refreshes.status import LONGEST_MESSAGE, identity
from ebbtide.controller.refreshes.summary import summary_of
from ebbtide.health import Health
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, labels_of, number, table, tables, text, texts
from ebbtide.model.refs import Kind, Ref

_REVISIONS = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")
_MANAGED_BY = "argocd.argoproj.io/managed-by-url"
_VIRTUAL_SERVICE = Kind("networking.istio.io", "VirtualService")
_SERVICE_ENTRY = Kind("networking.istio.io", "ServiceEntry")


def node_of(ref: Ref, obj: Obj, health: Health | None, shown_labels: Sequence[str]) -> Obj:
    """Its parents are given its own namespace, though they may have none."""
    metadata, summary = obj["metadata"], summary_of(obj)
    parents = [
        reference(
            kind_of(each).ref(ref.namespace, text(each, "name")), text(each, "apiVersion"), text(each, "uid")
        )
        for each in metadata.get("ownerReferences") or ()
    ]
    networking = said(_networking(ref, obj) | {"externalURLs": sorted(summary.urls)})
    fields = {
        "parentRefs": parents,
        "info": [said({"name": name, "value": value}) for name, value in _info(ref, obj, shown_labels)],
        "networkingInfo": networking,
        "resourceVersion": metadata.get("resourceVersion"),
        "images": sorted(summary.images),
        "health": health and health_fields(health),
        "createdAt": metadata.get("creationTimestamp"),
    }
    return reference(ref, obj["apiVersion"], metadata.get("uid", "")) | said(fields)


def reference(ref: Ref, api_version: str = "", uid: str = "") -> Obj:
    return said(identity(ref, api_version) | {"uid": uid})


def health_fields(health: Health) -> Obj:
    return said({"status": health.state.value, "message": health.message[:LONGEST_MESSAGE]})


def _info(ref: Ref, obj: Obj, shown_labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    revision = next(filter(None, (annotation(obj, key) for key in _REVISIONS)), str(number(obj, "revision")))
    if revision.isdecimal() and (revision := revision.lstrip("0")):
        yield "Revision", f"Rev:{revision}"
    yield from ((label, labels_of(obj)[label]) for label in shown_labels if label in labels_of(obj))
    if ref.kind == kinds.POD:
        yield from pod_info(obj)
    elif ref.kind == kinds.APPLICATION and (url := annotation(obj, _MANAGED_BY)):
        yield "managed-by-url", url


def _networking(ref: Ref, obj: Obj) -> Obj:
    """What the network view draws its arrows from."""
    if ref.kind == kinds.POD:
        return {"labels": labels_of(obj)}
    if ref.kind == kinds.SERVICE:
        balanced = text(obj, "spec.type") == "LoadBalancer"
        return {"targetLabels": table(obj, "spec.selector"), "ingress": balanced and _balancers(obj)}
    if ref.kind == kinds.INGRESS:
        names = texts(obj, "spec.rules.http.paths.backend.service.name")
        return {
            "targetRefs": _services({(ref.namespace, name) for name in names}),
            "ingress": _balancers(obj),
        }
    if ref.kind == _VIRTUAL_SERVICE:
        hosts = ((*host.split("."), ref.namespace) for host in texts(obj, "spec.http.route.destination.host"))
        return {"targetRefs": _services({(parts[1], parts[0]) for parts in hosts})}
    if ref.kind == _SERVICE_ENTRY and (labels := table(obj, "spec.workloadSelector.labels")):
        return {"targetLabels": {k: str(v) for k, v in labels.items()}, "targetRefs": [{"kind": "Pod"}]}
    return {}


def _services(addresses: set[tuple[str, str]]) -> list[Obj]:
    return [reference(kinds.SERVICE.ref(*each)) for each in sorted(addresses)]


def _balancers(obj: Obj) -> list[Obj]:
    return [
        {key: each[key]}
        for each in tables(obj, "status.loadBalancer.ingress")
        if (key := "hostname" if each.get("hostname") else "ip") in each
    ]
