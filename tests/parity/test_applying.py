"""How each tool writes objects: what is left after a sync, under each sync option."""

import json

import pytest

from parity.twins import Results
from support.changing import FORCE, edited, marked
from support.driver import uid
from support.objects import config_map, deployment, namespace_object, secret
from support.waiting import unique

CONTAINER = "spec.template.spec.containers.0"
PORTS = [{"name": name, "containerPort": 80} for name in ("web", "metrics")]
REPEATS = {f"{CONTAINER}.ports": PORTS, f"{CONTAINER}.env": [{"name": "A", "value": v} for v in "12"]}


class Twinned:
    """One Application on each side, which is synced only when asked."""

    def __init__(self, twins, repository, namespace, *sync_options):
        self.twins, self.name, self._repository = twins, unique("app"), repository
        self._namespace, self._options = namespace, list(sync_options)

    def sync(self, manifests, **sync):
        """The phase in which each operation ended."""
        revision = self._repository.commit({f"{self.name}/app.yaml": manifests})

        def play(side):
            side.deploy(self._repository, self._namespace, self.name, path=self.name, policy=None)
            return side.sync(self.name, revision=revision, syncOptions=self._options, **sync)["phase"]

        return self.twins.both(play)

    def live(self, obj, view=lambda live: live):
        return self.twins.both(lambda side: (live := side.kube.get(obj)) and view(live))

    def patch(self, obj, change):
        self.twins.both(lambda side: side.kube.patch(obj, change, manager="someone"))

    def outlives(self, obj, before):
        """Whether each side still has the very object that it had."""
        return Results(*(new == old for new, old in zip(self.live(obj, uid), before, strict=True)))


@pytest.fixture
def ns(twins):
    name = unique("applying")
    twins.both(lambda side: side.kube.apply(namespace_object(name)))
    return name


@pytest.fixture
def app(twins, repository, ns):
    return lambda *sync_options: Twinned(twins, repository, ns, *sync_options)


def idle(ns, name, changes=None):
    return edited(deployment(ns, name), {"spec.replicas": 0} | (changes or {}))


def frozen(ns, name, value, options=""):
    return marked(config_map(ns, name, key=value) | {"immutable": True}, options)


def operations(live):
    return {entry["operation"] for entry in live["metadata"]["managedFields"]}


def data(live):
    return live["data"]


def test_two_syncs_with_options_on_the_objects(app, ns):
    shop, client_side = app(), "ServerSideApply=false"
    plain, by_client = (
        config_map(ns, "plain", key="v", old="x"),
        marked(config_map(ns, "client", key="v", old="x"), client_side),
    )
    credentials, repeats = marked(secret(ns, "web", key="hunter2"), client_side), idle(ns, "repeats", REPEATS)
    forced, steady = (
        marked(config_map(ns, "forced"), FORCE),
        marked(config_map(ns, "steady"), "ServerSideApply=true"),
    )
    replaced, handed = (
        marked(deployment(ns, "replaced"), "Replace=true"),
        config_map(ns, "handed", key="v", old="x"),
    )
    spared = marked(config_map(ns, "spared"), "prune=false")
    twice = [config_map(ns, "twice", key=value) for value in ("first", "last")]
    lasting = [credentials, forced, steady, *twice]
    assert shop.sync([plain, by_client, repeats, replaced, handed, spared, *lasting]).agreed() == "Succeeded"

    shop.live(plain, operations).differ("server-side-first", argo={"Update"}, ebbtide={"Apply"})
    assert shop.live(by_client, operations).agreed() == {"Update"}
    assert shop.live(twice[0], data).agreed() == {"key": "last"}
    shop.live(repeats, lambda live: live["spec"]).agreed()
    shop.live(credentials, lambda live: "hunter2" in json.dumps(live["metadata"])).differ(
        "no-secret-values-in-last-applied", argo=True, ebbtide=False
    )

    shop.patch(replaced, {"metadata": {"finalizers": ["example.com/hold"]}, "spec": {"replicas": 0}})
    shop.patch(handed, {"data": {"old": "theirs"}})
    before, marks = shop.live(forced, uid), {side: side.kube.mark() for side in shop.twins}
    trimmed = [obj | {"data": {"key": "w"}} for obj in (plain, by_client, handed)]
    updated = [edited(obj, {f"{CONTAINER}.image": "example.com/next"}) for obj in (repeats, replaced)]
    assert shop.sync([*trimmed, *updated, *lasting], prune=True).agreed() == "Succeeded"

    assert [shop.live(obj, data).agreed() for obj in (plain, by_client)] == [{"key": "w"}] * 2
    shop.live(repeats, lambda live: live["spec"]).agreed()
    shop.live(handed, data).differ(
        "keeps-a-dropped-field-of-anothers", argo={"key": "w"}, ebbtide={"key": "w", "old": "theirs"}
    )
    shop.outlives(forced, before).differ("recreates-only-when-needed", argo=False, ebbtide=True)
    shop.live(replaced, lambda live: (live["metadata"].get("finalizers"), live["spec"]["replicas"])).differ(
        "replace-keeps-what-no-manifest-holds", argo=(None, 1), ebbtide=(["example.com/hold"], 0)
    )
    shop.live(spared).map(bool).differ("options-in-any-case", argo=False, ebbtide=True)
    shop.twins.both(lambda side: any(w.name == "steady" for w in side.kube.writes(marks[side]))).differ(
        "writes-only-what-differs", argo=True, ebbtide=False
    )


@pytest.mark.thorough
def test_a_change_that_is_refused(app, ns):
    alone, wrong, on_app = app(), app(), app("Replace=true", "Force=true")
    versions = {
        alone: [frozen(ns, "alone", value, "Force=true") for value in "12"],
        wrong: [
            frozen(ns, "wrong", "1", FORCE),
            edited(frozen(ns, "wrong", "2", FORCE), {"data.no spaces": "x"}),
        ],
        on_app: [frozen(ns, "on-app", value) for value in "12"],
    }
    outcomes = {}
    for each, (old, new) in versions.items():
        assert each.sync([old]).agreed() == "Succeeded"
        phases = each.sync([new])
        outcomes[each] = Results(*zip(phases, each.live(old, lambda live: live["data"]["key"]), strict=True))

    outcomes[alone].differ("force-alone-never-deletes", argo=("Succeeded", "2"), ebbtide=("Failed", "1"))
    outcomes[wrong].differ("recreation-is-proved-first", argo=("Failed", None), ebbtide=("Failed", "1"))
    outcomes[on_app].differ("force-works-on-the-app", argo=("Failed", "1"), ebbtide=("Succeeded", "2"))


@pytest.mark.thorough
def test_a_manifest_that_does_not_fit_the_schema(app, ns):
    app("ServerSideApply=true").sync([idle(ns, "repeats", REPEATS)]).differ(
        "server-side-falls-back", argo="Failed", ebbtide="Succeeded"
    )
    app().sync([idle(ns, "typo", {"spec.replicsa": 1})]).differ(
        "unknown-field-fails", argo="Succeeded", ebbtide="Failed"
    )
    assert app("Validate=false").sync([idle(ns, "unchecked", {"spec.replicsa": 1})]).agreed() == "Succeeded"


@pytest.mark.thorough
def test_an_object_that_another_app_has(app, ns):
    first, second = app(), app()
    assert first.sync([config_map(ns, "wanted", key="first")]).agreed() == "Succeeded"
    second.sync([config_map(ns, "wanted", key="second")])
    second.live(config_map(ns, "wanted"), lambda live: live["data"]["key"]).differ(
        "taking-an-object-needs-leave", argo="second", ebbtide="first"
    )


@pytest.mark.thorough
def test_two_manifests_for_one_object(app, ebbtide, twins, ns):
    twice = [config_map(ns, "twice", key=value) for value in ("first", "last")]
    by_application = app().sync(twice).agreed()
    cluster = ("--kubeconfig", twins.ebbtide.kubeconfig, "-n", ns)
    refused = "with different content" in ebbtide.sync("twice", twice, *cluster, code=1).text
    Results(by_application, "Refused" if refused else "").differ(
        "repeated-manifest-on-the-command-line", argo="Succeeded", ebbtide="Refused"
    )
