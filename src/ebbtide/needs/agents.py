"""A node's network and storage agents, which the kubelet calls to start a Pod and again to stop it."""

import re
from collections.abc import Iterator
from enum import StrEnum

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_HOOK, HOOK
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, annotation, dig, tables, text
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import claim_names, containers_of

# Distributions move these folders, but keep their last parts.
_NETWORK = re.compile(r"/cni(/(net\.d|bin|conf)(/|$)|/?$)|/cni-bin/?$|^/home/kubernetes/bin/?$")
_STORAGE = re.compile(
    r"/plugins_registry(/|$)|/kubelet[^/]*/(csi-)?plugins(/|$)|/kubelet-plugins/volume(/|$)"
)
_KUBELET = re.compile(r"/kubelet(/pods)?/?$")
_LOGS = re.compile(r"/logs?/")


class Agent(StrEnum):
    """In the order in which they start, since a storage agent's Pod may need the network."""

    NETWORK = "network"
    STORAGE = "storage"


def agents(index: ObjectIndex) -> dict[Agent, list[Ref]]:
    """Get it by `index.memoised(agents)`."""
    found: dict[Agent, list[Ref]] = {each: [] for each in Agent}
    for ref, _ in index.of(kinds.DAEMON_SET):
        if served := set(_served(index.templates[ref])):
            found[min(served)].append(ref)
    return found


def on_host_network(template: Obj) -> bool:
    return dig(template, "spec.hostNetwork") is True


def needs(index: ObjectIndex) -> Iterator[Need]:
    """A hook that runs when all else has gone cannot start without them. The planner orders other Pods."""
    found = index.memoised(agents)
    for ref, obj in index.of(*kinds.RUN_TO_COMPLETION) if any(found.values()) else ():
        if "postdelete" in f"{annotation(obj, HOOK)} {annotation(obj, HELM_HOOK)}".lower().replace("-", ""):
            template = index.templates[ref]
            used = {Agent.NETWORK: not on_host_network(template), Agent.STORAGE: bool(claim_names(template))}
            for kind in filter(used.get, Agent):
                verb = f"gets its {kind} from"
                yield from (
                    Need(ref, each, "agent", Strength.CONFIG, verb, Up.NOTHING) for each in found[kind]
                )


def _served(template: Obj) -> Iterator[Agent]:
    """A folder that is mounted only for reading shows an auditor or a collector, and no agent."""
    mounts = [mount for container in containers_of(template) for mount in tables(container, "volumeMounts")]
    for volume in tables(template, "spec.volumes"):
        path = text(volume, "hostPath.path")
        if not path or _LOGS.search(path):
            continue
        uses = [mount for mount in mounts if mount.get("name") == volume.get("name")]
        if uses and all(mount.get("readOnly") is True for mount in uses):
            continue
        if _NETWORK.search(path):
            yield Agent.NETWORK
        elif _STORAGE.search(path) or (
            _KUBELET.search(path) and any(mount.get("mountPropagation") == "Bidirectional" for mount in uses)
        ):
            yield Agent.STORAGE
