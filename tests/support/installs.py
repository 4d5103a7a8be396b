"""The real operator installs beside the repository, as clusters on which they are in use.

What has which finalizer, and who removes it, is model-labelled there: in expected.json and in-use/truth.yaml.
"""

import copy
import json
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import yaml

import ebbtide
from ebbtide.api.rules import shipped_rules
from ebbtide.model.objects import kind_of, ref_of
from ebbtide.plan.goals.discovery import defined_by
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.plan.planner import decide
from support.objects import manifest, namespace_object
from support.planning import Order, app, live, written

FOLDER = Path(__file__).parents[3] / "shared" / "installs"
PRESENT = FOLDER.is_dir()
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if PRESENT else {}
TRUTH = yaml.safe_load((FOLDER / "in-use" / "truth.yaml").read_text()) if PRESENT else {}
NAMES = [*EXPECTED, *TRUTH]

# The twenty have no labels for field managers. Kubebuilder's default is the one that tells least.
_UNTELLING = "manager"
# Lint reads these kinds, and so rightly objects to an empty one.
_APPLICATION = {
    "project": "default",
    "source": {"repoURL": "https://git.example.com/probe", "path": "."},
    "destination": {"server": "https://kubernetes.default.svc"},
}
_SET = {
    "generators": [{"list": {"elements": []}}],
    "template": {"metadata": {"name": "x"}, "spec": _APPLICATION},
}
_VALID_SPECS = {"Application": {"spec": _APPLICATION}, "ApplicationSet": {"spec": _SET}}


@dataclass
class Install:
    name: str
    namespace: str
    bodies: list
    manager: str = _UNTELLING
    finalizers: list = field(default_factory=list)  # In the shape of truth.yaml.
    made: list = field(default_factory=list)
    owners: dict = field(default_factory=dict)

    @cached_property
    def app(self):
        return app(self.bodies, self.name, self.namespace)

    @cached_property
    def controllers(self):
        return sorted({each["removed_by"] for each in self.finalizers if each["removed_by"]})

    @cached_property
    def snapshot(self):
        return cluster_with([self])

    def planned(self, request, snapshot=None):
        snapshot = snapshot or self.snapshot
        goals = resolve([request], snapshot.discovery, snapshot.records, shipped_rules())
        return Order(decide(goals, snapshot).plan)

    def without(self, name):
        """The app, with one object taken out of its source."""
        place = {"namespace": self.namespace}
        kept = [
            body for body in self.bodies if str(ref_of(body | {"metadata": place | body["metadata"]})) != name
        ]
        assert len(kept) == len(self.bodies) - 1, name
        return app(kept, self.name, self.namespace)


def cluster_with(installs):
    """The snapshot once each has been synced as an app of its own, and its controllers have been at work."""
    bodies = [body for each in installs for body in each.bodies]
    there = holding([each.app for each in installs], assume_discovery(bodies)[0], shipped_rules())
    objects = {
        str(ref): obj | {"metadata": copy.deepcopy(obj["metadata"])} for ref, obj in there.objects.items()
    }
    for install in installs:
        owners = dict(install.owners)
        for made in install.made:
            kind, *place = made["object"].split("/")
            obj = manifest(made["apiVersion"], kind, *["", *place][-2:], spec=made.get("spec", {}))
            objects[made["object"]] = written(live(obj), install.manager, "spec")
            owners |= {made["object"]: made["owner"]} if made.get("owner") else {}
        for name, owner in ((name, objects[owner]) for name, owner in owners.items()):
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
            objects[name]["metadata"]["ownerReferences"] = [reference]
        for each in install.finalizers:
            name, manager = each["object"], each.get("manager", install.manager)
            if each["finalizer"] not in objects[name]["metadata"].get("finalizers", ()):
                objects[name] = written(objects[name], manager, finalizer=each["finalizer"])
    return replace(there, objects={ref_of(obj): obj for obj in objects.values()}, offline=False)


@cache
def load(name):
    return _labelled_in_use(name) if name in TRUTH else _with_probes(name)


def _bodies(path):
    return [each.body for each in ebbtide.load(path.stem, path).manifests]


def _labelled_in_use(name):
    truth, bodies = TRUTH[name], _bodies(FOLDER / "in-use" / f"{name}.yaml")
    secrets = [
        {"apiVersion": "v1", "object": f"Secret/{truth['namespace']}/{each}"}
        for each in truth.get("secrets_made_at_install", ())
    ]
    made, owners = [*truth.get("made_at_run_time", ()), *secrets], truth.get("owners_set_at_run_time", {})
    return Install(
        name, truth["namespace"], bodies, truth["field_manager"], truth["finalizers"], made, owners
    )


def _with_probes(name):
    """The install with its Namespaces, and one object of each kind that users write and it reconciles."""
    bodies = _bodies(FOLDER / f"{name}.yaml")
    places = [body["metadata"]["namespace"] for body in bodies if body["kind"] in ("Deployment", "DaemonSet")]
    declared = {body["metadata"]["name"] for body in bodies if body["kind"] == "Namespace"}
    install = Install(name, places[0], [*bodies, *map(namespace_object, sorted({*places} - declared))])
    for body in bodies:
        labelled = EXPECTED[name].get(body["metadata"]["name"], {})
        if kind_of(body).name == "CustomResourceDefinition" and labelled.get("role") == "reconciled":
            resource, controller = next(defined_by(body)), labelled["controllers"][0]
            namespace = controller.split("/")[1] if resource.namespaced else ""
            probe = manifest(
                resource.api_version, resource.kind.name, namespace, f"probe.{body['metadata']['name']}"
            )
            install.bodies.append(probe | _VALID_SPECS.get(resource.kind.name, {}))
            install.finalizers += [
                {"object": str(ref_of(probe)), "finalizer": finalizer, "removed_by": controller}
                for finalizer in labelled["finalizers"][:1]
            ]
    return install
