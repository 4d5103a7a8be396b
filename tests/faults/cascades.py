"""What Kubernetes takes along with a deletion, worked out on paper with none of the planner's code."""

from dataclasses import dataclass, field

from support import objects as make
from support.operators import instance, operator
from support.planning import annotated, live, provisioned

from .model import CRD, name_of


@dataclass
class Cluster:
    own: list = field(default_factory=list)  # The app's manifests.
    others: list = field(default_factory=list)  # Live objects that it does not track.
    strangers: set = field(default_factory=set)

    def taken_with(self, deleted):
        """By the garbage collector, the namespace controller, a CRD's removal, and reclaim policies."""
        gone, objects = set(deleted), {name_of(obj): obj for obj in (*self.own, *self.others)}
        while more := {name for name, obj in objects.items() if name not in gone and _goes(obj, gone)}:
            gone |= more
        return gone

    def data_lost(self, gone):
        return {_claim_of(obj) for obj in self.others if _is_reclaimed(obj, gone)}


def _goes(obj, gone):
    metadata = obj["metadata"]
    owners = [
        "/".join(filter(None, owner["uid"].rpartition("/")[0].rpartition("/")[2].split(":")))
        + f"/{owner['name']}"
        for owner in metadata.get("ownerReferences", ())
    ]
    definition = f"{CRD}/{obj['kind'].lower()}s.{obj['apiVersion'].partition('/')[0]}"
    return (
        bool(owners and gone.issuperset(owners))
        or not gone.isdisjoint((f"Namespace/{metadata.get('namespace')}", definition))
        or _is_reclaimed(obj, gone)
    )


def _claim_of(volume):
    return "PersistentVolumeClaim/{namespace}/{name}".format(**volume["spec"]["claimRef"])


def _is_reclaimed(obj, gone):
    return obj.get("spec", {}).get("persistentVolumeReclaimPolicy") == "Delete" and _claim_of(obj) in gone


def random_cluster(rng):
    """Namespaces, CRDs, claims and the like, each the app's, a stranger's, or owned by an earlier one."""
    cluster, namespaces, groups = Cluster(), ["ns"], []
    for index in range(rng.randrange(6, 16)):
        name, home, volume = f"o{index}", rng.choice(namespaces), None
        match rng.choice(["namespace", "crd", "claim", "claim", "instance", "config", "definition"]):
            case "namespace":
                obj = make.namespace_object(name)
                namespaces.append(name)
            case "crd":
                (obj,) = make.only(operator(name), CRD)
                groups.append(name)
            case "claim":
                obj, volume = provisioned(home, name, rng.choice(["Delete", "Delete", "Retain"]))
            case "instance" if groups:
                obj = instance(rng.choice(groups), name, namespace=home)
            case "config":
                obj = make.config_map(home, name)
            case _:
                obj = make.manifest("defs.example.com/v1", "ClusterDefinition", "", name, spec={})
        _place(cluster, obj, rng)
        cluster.others += [volume] * bool(volume)
    return cluster


def _place(cluster, obj, rng):
    places = (None, obj["metadata"].get("namespace"))
    owners = [each for each in (*cluster.own, *cluster.others) if each["metadata"].get("namespace") in places]
    owners = make.without(owners, "PersistentVolume")
    chance = rng.random()
    if chance < 0.35 and owners:
        cluster.others.append(live(obj, owner=rng.choice(owners)))
    elif chance < 0.5:
        cluster.others.append(live(obj, manager="kubectl"))
        cluster.strangers.add(name_of(obj))
    elif chance < 0.55:
        cluster.own.append(annotated(obj, sync_options="Prune=false,Delete=false"))
        cluster.strangers.add(name_of(obj))
    else:
        cluster.own.append(obj)
