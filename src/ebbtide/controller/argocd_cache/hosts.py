"""The Nodes that an app's Pods run on, by which the UI groups those Pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ebbtide.controller.argocd_cache.indexing import by_host
from ebbtide.controller.argocd_cache.pods import RESOURCES, Placement, thousandths
from ebbtide.controller.argocd_cache.tree import sketch_of
from ebbtide.kube import Cache, Informer
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, labels_of, table
from ebbtide.model.refs import Ref


def hosts_of(cache: Cache, nodes: Informer, pods: set[Ref], shown_labels: Sequence[str]) -> Iterator[Obj]:
    own = defaultdict(list)
    for placement in _placements(cache, pods):
        own[placement.host].append(placement)
    for name in sorted(own):
        if (entry := nodes.entries.get(kinds.NODE.ref("", name))) and (node := entry.decode()):
            others = [p for p in _placements(cache, cache.find(by_host(name)) - pods) if not p.finished]
            yield {
                "name": name,
                "resourcesInfo": list(_shares(table(node, "status.capacity"), own[name], others)),
                "systemInfo": table(node, "status.nodeInfo"),
                "labels": {key: value for key, value in labels_of(node).items() if key in shown_labels},
            }


def _placements(cache: Cache, pods: Iterable[Ref]) -> Iterator[Placement]:
    return filter(None, (sketch_of(entry).placement for entry in filter(None, map(cache.get, pods))))


def _shares(capacity: Obj, own: Sequence[Placement], others: Sequence[Placement]) -> Iterator[Obj]:
    for position, resource in enumerate(RESOURCES):
        if whole := thousandths(str(capacity.get(resource, 0))):
            yield {
                "resourceName": resource,
                "requestedByApp": sum(each.requests[position] for each in own),
                "requestedByNeighbors": sum(each.requests[position] for each in others),
                "capacity": whole,
            }
