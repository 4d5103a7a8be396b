"""The real Argo CD, unchanged, under `ebbtide protect` and without it.

Argo CD refreshes an Application every two to three minutes, and nothing here waits for more than one.
"""

from contextlib import suppress

import pytest

from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, REDIS, REPO_SERVER
from parity.app import App, annotated, marked
from support import objects as make
from support.argocd import running_argocd
from support.hard_deletions import DELETIONS, Deletion, ask_to_delete, install, operator_and_objects
from support.kube import EBBTIDE
from support.operators import instance, operator
from support.protecting import Protect
from support.signs import controller_catches_up
from support.waiting import unique

SLOW = 2  # Seconds of clean-up, so that a controller that goes beside its objects always loses the race.
PRUNING = {"automated": {"prune": True}}
each_deletion = pytest.mark.parametrize("shape", DELETIONS, ids=lambda shape: shape.__name__)


@pytest.fixture(scope="module")
def argocd(tmp_path_factory):
    """A registration concerns the whole cluster, so these tests have one to themselves."""
    parts = (REDIS, REPO_SERVER, APPLICATION_CONTROLLER)
    with running_argocd(tmp_path_factory.mktemp("argocd"), parts) as running:
        yield running


@pytest.fixture
def protect(argocd, tmp_path):
    with Protect(argocd.kube, tmp_path) as running:
        yield running


@pytest.fixture
def app(argocd, git, protect):
    name = unique("a")
    return App(argocd, git.repository(name), name, is_argo=True)


def deleting_all(argocd, git, cleanup_seconds):
    """They mostly wait, so they are played side by side."""
    deletions = {shape: shape(unique("d"), cleanup_seconds) for shape in DELETIONS}
    install(argocd, git, *deletions.values())
    ask_to_delete(argocd, *deletions.values())
    return deletions


@pytest.fixture(scope="module")
def left_under_protection(argocd, git, tmp_path_factory):
    """Of each deletion: what is left, and whether any of Argo CD's requests for it was refused."""
    kube = argocd.kube

    def left(deletion):
        return [*filter(argocd.get, deletion.apps), *deletion.left(kube)]

    with Protect(kube, tmp_path_factory.mktemp("protect")):
        mark, deletions = kube.mark(), deleting_all(argocd, git, 1)
        with suppress(AssertionError):  # Each test fails for its own.
            kube.wait_until(lambda: not any(map(left, deletions.values())))
    refused = {request.name for request in kube.requests(mark, agent="argocd") if request.code == 403}
    return {
        shape: (left(each), any(obj["metadata"]["name"] in refused for obj in each.manifests))
        for shape, each in deletions.items()
    }


@pytest.fixture(scope="module")
def unprotected(argocd, git, left_under_protection):
    """These come second, since the platform's names are fixed and it is left stuck."""
    return deleting_all(argocd, git, SLOW)


@each_deletion
def test_nothing_is_left(shape, left_under_protection):
    assert left_under_protection[shape] == ([], True)


@each_deletion
def test_without_protection_it_hangs(shape, argocd, unprotected):
    deletion = unprotected[shape]
    assert deletion.wait_stranded(argocd.kube)
    assert any(map(argocd.get, deletion.apps))


@pytest.mark.thorough
@pytest.mark.parametrize("asked", [True, False], ids=["asked", "not asked"])
def test_argo_cd_tries_again_only_because_it_is_asked_to(asked, argocd, git, protect):
    kube, whole = argocd.kube, operator_and_objects(unique("d"))
    deletion = whole._replace(apps={whole.name: make.without(whole.manifests, "Widget")}, provisions=0)
    install(argocd, git, deletion)
    kube.apply([widget := instance(whole.name, "by-hand")])
    kube.wait_condition(widget)
    ask_to_delete(argocd, deletion)
    argocd.wait_condition(whole.name, "Widget/")
    # A refresh would be a request to try again, so sentinels tell that Argo CD has had its turn.
    sentinels = git.repository(unique("sentinels"))
    controller_catches_up(argocd, sentinels)
    assert argocd.get(whole.name)

    mark = kube.mark()
    if not asked:
        protect.stop()
    kube.delete(widget, wait=True)
    if asked:
        argocd.wait_gone(whole.name)
        assert whole.name in [each.name for each in kube.writes(mark, agent=EBBTIDE)]
    else:
        controller_catches_up(argocd, sentinels)
        assert argocd.get(whole.name)


@pytest.mark.thorough
def test_an_operator_goes_with_its_claim(argocd, git, protect):
    kube, name = argocd.kube, unique("d")
    storage = [make.claim(name, "data", "", volumeName=name), make.volume(name, "")]
    parts = operator(name, namespace=name, cleanup_seconds=0.5, claims=["data"])
    widgets = [instance(name, f"w{number}") for number in range(8)]
    deletion = Deletion(name, {name: [*parts, *storage, *widgets]}, len(widgets), (name,))
    install(argocd, git, deletion)
    ask_to_delete(argocd, deletion)
    argocd.wait_gone(name)
    assert kube.remaining(make.without(deletion.manifests, "CustomResourceDefinition")) == []
    assert deletion.cloud(kube) == []


def web(config):
    """Its Pods take a while to stop, and Argo CD calls it healthy before they have."""
    parts = [make.config_map("", config), make.deployment("", "web", config_maps=[config], terminate_after=3)]
    return [annotated(obj, {"ebbtide.dev/protect": "config"}) for obj in parts]


def roll_out(app, **policy):
    app.commit(web("old"), policy=PRUNING | policy)
    app.settled()
    mark = app.kube.mark()
    app.commit(web("new"))
    return mark


def pods_using(app, config):
    return [pod for pod in app.kube.list("Pod", app.name) if f"'name': '{config}'" in str(pod["spec"])]


def test_old_config_is_held_during_a_rollout_and_then_pruned(app):
    mark = roll_out(app, syncOptions=["PruneLast=true"])
    app.wait(lambda: not app.get("ConfigMap", "old"))
    assert pods_using(app, "old") == []
    app.settled()
    asked = [each for each in app.kube.requests(mark, agent="argocd") if each.verb == "delete"]
    codes = [each.code for each in asked if each.name == "old"]
    assert (codes[0], codes[-1]) == (403, 200)


@pytest.mark.thorough
def test_a_refresh_does_not_revive_a_sync_that_has_run_out_of_retries(app, protect):
    automated = {"prune": True, "selfHeal": True}
    roll_out(app, automated=automated, syncOptions=["PruneLast=true"], retry={"limit": 0})
    app.wait(lambda: app.state["phase"] == "Failed")
    assert "with no retry left, when it is synced again" in app.state["message"]
    protect.wait_logged(f"nothing holds ConfigMap/{app.name}/old")
    app.side.catch_up(app.name)
    assert app.get("ConfigMap", "old")
    assert app.sync(prune=True) == "Succeeded"
    app.wait(lambda: not app.get("ConfigMap", "old"))


@pytest.mark.thorough
def test_config_is_not_held_where_that_would_keep_its_rollout_from_starting(app):
    roll_out(app)
    app.settled()
    assert app.state.get("retryCount", 0) == 0
    assert app.names("ConfigMap") == ["new"]


def with_a_widget(app, manifests, **options):
    """Sync an operator, and give it an object that belongs to no Application."""
    app.commit(manifests, **options)
    assert app.sync(retry={"limit": 3, "backoff": {"duration": "1s"}}) == "Succeeded"
    app.kube.wait_condition(*make.only(manifests, "CustomResourceDefinition"), condition="Established")
    app.kube.apply([widget := instance(app.name, "by-hand")])
    app.kube.wait_condition(widget)
    return widget


@pytest.mark.thorough
def test_an_upgrade_may_rename_what_an_operator_runs_with_and_be_rolled_back(app):
    def version(suffix):
        parts = operator(app.name, namespace=app.name, config_maps=[f"settings-{suffix}"])
        return [*parts, make.config_map("", f"settings-{suffix}")]

    with_a_widget(app, version("a"))
    assert app.sync(version("b"), prune=True) == "Succeeded", app.state["message"]
    app.settled()
    assert app.sync(revision=app.revisions[0], prune=True) == "Succeeded", app.state["message"]
    assert app.names("ConfigMap") == ["settings-a"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "how", [{"hook": "PreSync"}, {"sync_options": "Replace=true,Force=true"}], ids=["hook", "force"]
)
def test_a_sync_may_delete_an_object_in_order_to_make_it_again(app, how):
    key = marked(make.secret("", "key"), **how)
    with_a_widget(app, [*operator(app.name, namespace=app.name, secrets=["key"]), key])
    before = app.get("Secret", "key")["metadata"]["uid"]
    assert app.sync() == "Succeeded", app.state["message"]
    assert app.get("Secret", "key")["metadata"]["uid"] != before


@pytest.mark.thorough
def test_an_operator_that_is_pruned_is_held_for_its_objects(app):
    parts = operator(app.name, namespace=app.name)
    widget = with_a_widget(app, parts)
    assert app.sync(make.only(parts, "CustomResourceDefinition"), prune=True) == "Failed"
    assert app.names("Deployment") == [app.name]
    app.kube.delete(widget, wait=True)
    assert app.sync(prune=True) == "Succeeded"
    assert app.kube.sandbox.cloud(app.name) == []


@pytest.mark.thorough
def test_waves_that_put_a_webhook_after_its_backend_do_not_hang(argocd, git, protect):
    name = unique("d")
    *parts, backend = operator(name, namespace=name, webhook=True)
    deletion = Deletion(name, {name: [*parts, marked(backend, sync_wave="1")]}, 0, (name,))
    install(argocd, git, deletion)
    ask_to_delete(argocd, deletion)
    argocd.wait_gone(name)
    assert deletion.left(argocd.kube) == []
