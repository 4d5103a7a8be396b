"""The plan from the neighbourhood of what goes equals the plan from the whole cluster."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

import ebbtide
from ebbtide.api.rules import shipped_rules
from ebbtide.engine.indexing import by_app, by_app_and_owned, keys_of
from ebbtide.engine.narrowing import neighbourhood_of
from ebbtide.model import kinds
from ebbtide.model.app import Delete, Sync
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import kind_of, ref_of, uid_of
from ebbtide.needs.neighbourhood import ALWAYS_LISTED, Unbounded, Unread
from ebbtide.plan.changing.sharing import wanted_changes
from ebbtide.plan.goals.discovery import defined_by
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.plan.planner import decide
from ebbtide.plan.removing.targets import choose_targets
from ebbtide.plan.state import PlanningState
from support import objects as make
from support.operators import instance, operator
from support.planning import annotated, app, finalized, live
from support.random_apps import random_app

INSTALLS = Path(__file__).parents[3] / "shared" / "installs"


class Cluster:
    def __init__(self, apps, strangers):
        bodies = [*strangers, *(each.body for one in apps for each in one.manifests)]
        there = holding(apps, assume_discovery(bodies)[0], shipped_rules())
        self.whole = replace(
            there, objects={**{ref_of(o): o for o in strangers}, **there.objects}, offline=False
        )
        self.index = MultiIndex()
        for ref, obj in self.whole.objects.items():
            self.index.put(ref, keys_of(ref, obj, self.whole.owner(ref)))

    def compare(self, request, rng, whole=None):
        """Gives the share of the populous kinds' objects that was read, or None if that had to be all."""
        whole = whole or self.whole
        goals = resolve([request], whole.discovery, whole.records, shipped_rules())
        own = {ref for goal in goals for ref in (*goal.objects, *goal.recorded)}
        own |= {kinds.NAMESPACE.ref("", name) for name in (request.app.home, *(ref.namespace for ref in own))}
        going = [*choose_targets(PlanningState(goals, whole, wanted_changes(goals, whole)))]
        emptied = {ref.name for ref in going if ref.kind == kinds.NAMESPACE}
        populous = {
            kind: {ref for ref in whole.objects if ref.kind == kind}
            for kind in sorted({ref.kind for ref in whole.objects} - ALWAYS_LISTED)
            if rng.random() < 0.9
        }
        read = {
            ref: obj
            for ref, obj in whole.objects.items()
            if ref.kind not in populous or ref in own or ref.namespace in emptied
        }
        stamps = [ref for key in (by_app, by_app_and_owned) for ref in self.index[key(request.app.instance)]]
        narrow = replace(whole, objects=read)
        if not going:
            return None
        try:
            walker = neighbourhood_of(goals, going, stamps, narrow, Unread(populous, self.index.__getitem__))
            while missing := walker.walk():
                read |= {ref: whole.objects[ref] for ref in missing if ref in whole.objects}
        except Unbounded:
            return None
        found, expected = summary(decide(goals, narrow)), summary(decide(goals, whole))
        assert sorted(found - expected) == sorted(expected - found) == []
        unread = {ref for refs in populous.values() for ref in refs}
        return len(unread & read.keys()) / len(unread)


def summary(decision):
    plan = decision.plan
    parts = [
        (key, part)
        for key, value in plan.to_dict().items()
        for part in (value if type(value) is list else [value])
    ]
    parts += [(step.id, step.work.hint, step.work.reports, step.recheck) for step in plan.steps]
    parts += [
        structs.asdict(each) for one in decision.records.values() for each in (one.during, one.after) if each
    ]
    return set(map(str, parts))


def random_cluster(rng):
    """Small apps and strangers that pick each other's names at random, beside two operators."""

    names = rng.choice([6, 12, 24])

    def name():
        return f"n{rng.randrange(names)}"

    def place():
        return rng.choice(["a", "a", "a", "b", "c"])

    def workload(builder, here):
        return builder(here, name(), account=name(), secrets=[name()], config_maps=[name()])

    def rights(here):
        group, resource = rng.choice(
            [("one.example.com", "widgets"), ("", "secrets"), ("*", "*"), ("", "services")]
        )
        verbs = rng.choice(["get", "watch", "patch", "watch patch create", "watch patch create"])
        return make.grant(name(), place(), name(), [make.rule(group, resource, verbs)], namespace=here)

    def widget(here, **spec):
        return instance(rng.choice(["one", "two"]), name(), namespace=here, **spec)

    def descendants(owner, here):
        options = {"account": name(), "secrets": [name()]}
        middle = live(make.deployment(here, f"rs-{name()}", kind="ReplicaSet", **options), owner=owner)
        return [middle, live(make.pod(here, f"pod-{name()}", **options), owner=middle)]

    def some(here):
        made = rng.choice(
            [
                lambda: [make.secret(here, name())],
                lambda: [make.config_map(here, name())],
                lambda: [make.manifest("v1", "ServiceAccount", here, name(), secrets=[{"name": name()}])],
                lambda: [workload(make.deployment, here)],
                lambda: [workload(make.deployment, here)],
                lambda: [workload(make.job, here)],
                lambda: [make.service(here, name())],
                lambda: rights(here),
                lambda: rights(here),
                lambda: [widget(here, secretRef={"name": name(), "namespace": place()})],
                lambda: [widget(here, widgetRef={"name": name()}, configMapName=name())],
                lambda: [widget(here, writeConnectionSecretToRef={"name": name()})],
            ]
        )()
        return [
            finalized(obj) if rng.random() < (0.6 if obj["kind"] == "Widget" else 0.1) else obj
            for obj in made
        ]

    taken = {}

    def fresh(objects):
        return [obj for obj in objects if taken.setdefault(ref_of(obj), obj) is obj]

    platform = [*random_app(rng)[0], *operator("three", webhook=True), *map(make.namespace_object, "ab")]
    apps = [app(fresh(platform), "platform")]
    for number in range(12):
        here = place()
        manifests = [obj for _ in range(rng.randrange(2, 6)) for obj in some(here)]
        manifests += [make.namespace_object("c")] * (here == "c")
        if manifests := fresh(annotated(obj, sync_wave=rng.randrange(2)) for obj in manifests):
            apps.append(app(manifests, f"app{number}", "a"))
    strangers = fresh(live(obj, manager=name()) for _ in range(15) for obj in some(place()))
    strangers += fresh(live(obj) for _ in range(2) for obj in rights(""))
    for ref, obj in list(taken.items()):
        if ref.kind.name in ("Deployment", "Widget") and rng.random() < 0.4:
            strangers += fresh(descendants(obj, ref.namespace))
        if ref.namespace and rng.random() < 0.05:
            key = rng.choice(["config.kubernetes.io/depends-on", "ebbtide.dev/delete-after"])
            target = f"{ref.kind.group}/namespaces/{ref.namespace}/{ref.kind.name}/{ref.name}"
            strangers += fresh(
                [live(annotated(make.config_map(place(), f"d-{name()}"), extra={key: target}))]
            )
    return apps, strangers


def requests_of(installed, rng):
    bodies = [each.body for each in installed.manifests]
    options = rng.choice([(), (), ("Purge=true",), ("AllowStranding=true",), ("ConfigGCKeepHistory=true",)])
    staying = app(
        [body for body in bodies if rng.random() < 0.6], installed.name, installed.namespace, options
    )
    return Delete(replace(staying, manifests=())), Sync(staying, prune=True, allow_empty=True)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=() if n in (0, 2, 3, 16) else pytest.mark.thorough) for n in range(100)]
)
def test_random_clusters(seed):
    rng = random.Random(seed)
    apps, strangers = random_cluster(rng)
    cluster = Cluster(apps, strangers)
    shares = [cluster.compare(request, rng) for each in apps[1:] for request in requests_of(each, rng)]
    narrowed = [share for share in shares if share is not None]
    assert len(narrowed) > len(shares) / 3
    assert min(narrowed) < 0.8

    for each in apps[1:]:  # A deletion was cut short, once some of the objects had gone.
        record = cluster.whole.records[each.instance]
        leaving = {uid_of(cluster.whole.objects[ref]): 0 for ref in record.objects}
        gone = {ref for ref in record.objects if rng.random() < 0.5}
        later = replace(
            cluster.whole,
            objects={ref: obj for ref, obj in cluster.whole.objects.items() if ref not in gone},
            records=cluster.whole.records | {each.instance: structs.replace(record, leaving=leaving)},
        )
        cluster.compare(Delete(each), rng, later)


@pytest.mark.skipif(not INSTALLS.is_dir(), reason="the real installs are not at ../shared/installs")
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if path.stem == "metallb" else pytest.mark.thorough)
        for path in sorted(INSTALLS.glob("*.yaml"))
    ],
)
def test_pruning_parts_of_real_installs(path):
    """Each install is split into apps, beside a finalized instance of each of its kinds."""
    rng = random.Random(path.stem)
    bodies = [each.body for each in ebbtide.load(path.stem, path).manifests]
    namespaced = [body for body in bodies if body["metadata"].get("namespace")]
    home = namespaced[0]["metadata"]["namespace"] if namespaced else "ns"
    probes = [
        finalized(make.manifest(each.api_version, each.kind.name, home * each.namespaced, "probe"))
        for body in bodies
        if kind_of(body) == kinds.CRD
        for each in list(defined_by(body))[:1]
    ]
    parts = [app(namespaced[at::8], f"part{at}", home) for at in range(8) if namespaced[at::8]]
    users = [app([each], f"user{at}", home) for at, each in enumerate(probes[:3])]
    elsewhere = [
        app([each | {"metadata": each["metadata"] | {"namespace": "tenant"}}], f"tenant{at}", "tenant")
        for at, each in enumerate(probes[:3])
        if each["metadata"].get("namespace")
    ]
    rest = app([body for body in bodies if body not in namespaced], "rest", home)
    bystander = app(
        [make.deployment("tenant", "web", secrets=["web"]), make.secret("tenant", "web")], "web", "tenant"
    )
    apps = [*parts, *users, *elsewhere, bystander]
    cluster = Cluster([rest, *apps], [live(each) for each in probes[3:]])
    assert any([cluster.compare(Delete(each), rng) for each in apps])  # noqa: C419
