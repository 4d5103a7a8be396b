"""Generating, updating and rolling out a set's Applications."""

import re
from contextlib import closing

import pytest
import yaml

from support.appsets import SET, Set, listing, rolling, send_webhook, set_manifest, steps
from support.controller import Controller
from support.installation import APPLICATION, CASCADE
from support.kube import EBBTIDE, Kube
from support.objects import config_map, deployment, namespace_object


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("sets")) as running:
        yield running


def maps(namespace, *tiers, **data):
    return {tier: [config_map(namespace, tier, **data)] for tier in tiers}


def test_apps_follow_their_set(controller, repository, kube, namespace):
    appset = Set.of(
        controller,
        repository,
        namespace,
        maps(namespace, "a", "b"),
        preservedFields={"labels": ["kept"]},
        ignoreApplicationDifferences=[{"jqPathExpressions": [".spec.syncPolicy.automated.selfHeal"]}],
    ).settled(2)
    app = appset.apps()["a"]
    assert app["metadata"]["finalizers"] == [CASCADE] and app["metadata"]["ownerReferences"][0]["controller"]
    appset.until(lambda: [each.get("status") for each in appset.status["resources"]] == ["Synced"] * 2)
    assert {c["type"]: (c["status"], c["reason"]) for c in appset.status["conditions"]} == {
        "ErrorOccurred": ("False", "ApplicationSetUpToDate"),
        "ParametersGenerated": ("True", "ParametersGenerated"),
        "ResourcesUpToDate": ("True", "ApplicationSetUpToDate"),
    }
    assert f'argocd_appset_owned_applications{{name="{appset.name}"' in controller.http("/metrics")[1]

    by_hand = {"revisionHistoryLimit": 3, "syncPolicy": {"automated": {"selfHeal": False}}}
    kube.patch(app, {"metadata": {"labels": {"kept": "yes", "stray": "no"}}, "spec": by_hand})
    appset.until(lambda: "revisionHistoryLimit" not in kube.get(app)["spec"])
    assert kube.get(app)["metadata"]["labels"] == {"tier": "a", "kept": "yes"}
    assert kube.get(app)["spec"]["syncPolicy"]["automated"] == {"prune": True, "selfHeal": False}

    controller.delete(appset.app("b"), wait=False)
    uid = appset.apps()["a"]["metadata"]["uid"]
    appset.until(lambda: "b" in appset.apps() and not appset.marked())
    appset.settled(2).change(generators=listing("a"))
    appset.until(lambda: list(appset.apps()) == ["a"])
    assert not kube.exists("ConfigMap", namespace, "b") and appset.apps()["a"]["metadata"]["uid"] == uid

    appset.change(syncPolicy={"applicationsSync": "create-only"}, generators=listing("b"))
    appset.settled(2).refresh()
    assert appset.marked() == set()

    # The policy and the removal come in one edit, so the apps still have their finalizers.
    appset.change(
        syncPolicy={"applicationsSync": "sync", "preserveResourcesOnDeletion": True}, generators=listing()
    )
    appset.until(lambda: not appset.apps())
    assert kube.exists("ConfigMap", namespace, "a") and kube.exists("ConfigMap", namespace, "b")
    appset.delete()
    appset.wait_gone()


def test_a_commit_to_one_app_causes_one_fetch_and_one_write(controller, repository, kube, namespace):
    def fetches():
        counts = re.findall(r'argocd_git_request_total\{.*"fetch"\} (\d+)', controller.http("/metrics")[1])
        return sum(map(int, counts))

    appset = Set.of(controller, repository, namespace, maps(namespace, *"abc")).settled(3)
    mark, before = kube.mark(), fetches()
    revision = repository.commit({"b/app.yaml": [config_map(namespace, "b", key="new")]})
    send_webhook(controller, "push", {"ref": "refs/heads/main", "repository": {"clone_url": repository.url}})
    for tier in "abc":
        controller.wait_settled(appset.app(tier), revision)
    assert fetches() == before + 1
    assert [w.name for w in kube.writes(mark, agent=EBBTIDE) if w.namespace == namespace] == ["b"]
    appset.delete()
    appset.wait_gone()


def test_errors_change_nothing_and_a_bad_strategy_shows_at_once(controller, repository, kube, namespace):
    appset = Set.of(controller, repository, namespace, maps(namespace, "a")).settled(1)
    template, mark = appset.obj["spec"]["template"], kube.mark()
    gone = {"git": {"repoURL": f"{repository.url}-gone", "revision": "main", "directories": [{"path": "*"}]}}
    for spec, words in (
        ({"generators": [*listing("b"), gone]}, "generators[1]"),
        ({"generators": [{"clusterDecisionResource": {}}]}, "clusterDecisionResource"),
        ({"generators": listing("b"), "goTemplate": True}, "tier"),
        ({"generators": listing("Not_A_Name"), "goTemplate": False}, "cannot name an Application"),
        ({"generators": listing("b"), "syncPolicy": {"applicationSync": "create-only"}}, "did you mean"),
    ):
        appset.change(**spec)
        appset.says("ErrorOccurred", words)
        appset.refresh()
    assert [w for w in kube.writes(mark, agent=EBBTIDE) if w.resource == "applications"] == []

    appset.change(generators=listing("a"), syncPolicy=None, template=template)
    for strategy, words in (
        ({"deletionOrder": "Reverse"}, "no steps"),
        ({"deletionOrder": "Custom"}, "no deletionSteps"),
        ({"deletionOrder": "Revers"}, "did you mean Reverse"),
    ):
        appset.change(strategy=strategy)
        appset.says("InvalidRolloutConfig", words)
    appset.delete()
    appset.says("DeletionInProgress", "did you mean Reverse")
    assert appset.marked() == set()
    appset.annotate(
        {"ebbtide.dev/deletion-order": "custom", "ebbtide.dev/deletion-steps": yaml.safe_dump(steps("a"))}
    )
    appset.wait_gone()
    assert not kube.exists("ConfigMap", namespace, "a")


def test_a_mass_removal_waits_for_confirmation_of_exactly_those_apps(controller, kube, ebbtide, repository):
    tiers, here = [f"t{number:02}" for number in range(12)], ("-n", controller.namespace)
    manifest = set_manifest(
        kube.unique("mass"),
        repository.url,
        generators=listing(*tiers),
        syncPolicy={"preserveResourcesOnDeletion": True},
    )
    appset = Set(controller, manifest)
    appset.until(lambda: appset.status.get("resourcesCount") == 12)
    appset.change(generators=listing())
    assert "12 of its 12" in appset.says("DeletionAwaitsConfirmation")
    assert "awaits confirmation" in ebbtide("appset", "get", appset.name, *here).out

    ebbtide("appset", "confirm-deletion", appset.name, "stranger", *here, code=1)
    ebbtide("appset", "confirm-deletion", appset.name, *map(appset.app, tiers[:9]), *here)
    appset.until(lambda: list(appset.apps()) == tiers[9:])
    appset.says("DeletionAwaitsConfirmation", "3 of its 3")
    assert "ebbtide.dev/confirm-deletion" not in appset.obj["metadata"].get("annotations", {})

    ebbtide("appset", "confirm-deletion", appset.name, *here)
    appset.until(lambda: not appset.apps())
    ebbtide("appset", "delete", appset.name, "--yes", "--wait", "--timeout", 60, *here)
    assert appset.obj is None


def test_renaming_an_app_or_its_set_recreates_nothing(controller, repository, kube):
    home = kube.unique("renamed")
    objects = [namespace_object(home), deployment(home, "web"), config_map(home, "settings")]
    appset = Set.of(controller, repository, home, {"a": objects}).settled(1)
    mark, source = kube.mark(), {"spec": {"source": {"path": "a"}}}

    # The new name comes with a source that does not work yet.
    appset.change(generators=listing("b"))
    appset.says("DeletionInProgress", "may want its objects")
    assert appset.marked() == set()
    appset.change(template=source)
    appset.until(lambda: list(appset.apps()) == ["b"])
    appset.settled(1)

    spec, uid = appset.obj["spec"], appset.apps()["b"]["metadata"]["uid"]
    heir = Set(controller, set_manifest(kube.unique("heir"), **spec))
    heir.says("ErrorOccurred", f"belongs to ApplicationSet {appset.name}")
    appset.delete()
    appset.wait_gone()
    assert [app["metadata"]["uid"] for app in heir.apps().values()] == [uid]
    assert [w for w in kube.deletes(mark) if home in (w.namespace, w.name)] == []

    heir.delete()
    heir.wait_gone()
    assert not kube.exists("Namespace", home)


def test_a_rollout_goes_step_by_step_and_never_on_old_health(controller, repository, kube, namespace):
    def version(value, **node):
        return {"staging/app.yaml": [deployment(namespace, "staging", args=[value], **node)]} | {
            f"{tier}/app.yaml": [config_map(namespace, tier, key=value)] for tier in ("east", "west", "stray")
        }

    def values():
        return [kube.get("ConfigMap", namespace, tier)["data"]["key"] for tier in ("east", "west")]

    mark = kube.mark()
    tiers = {path.partition("/")[0]: objects for path, objects in version("1").items()}
    appset = Set.of(
        controller, repository, namespace, tiers, strategy=rolling("staging", "east west", maxUpdate=1)
    )
    done = {"staging": "Healthy", "east": "Healthy", "west": "Healthy", "stray": "Waiting"}
    appset.until(lambda: appset.stages() == done)
    writes = [w.name for w in kube.writes(mark, agent=EBBTIDE) if w.namespace == namespace]
    assert writes == ["staging", "east", "west"] and "stray" in appset.condition(
        "UnmatchedApplicationWarning"
    )
    app = appset.apps()["east"]
    assert app["spec"]["syncPolicy"]["automated"]["enabled"] is False
    assert (
        app["status"]["operationState"]["operation"]["initiatedBy"]["username"] == "applicationset-controller"
    )

    # Only production hears of the commit, and staging still looks Healthy.
    controller.configure(**{"timeout.reconciliation": "1h"})
    try:
        appset.refresh()
        repository.commit(version("2", ready_after=3600))
        controller.annotate(appset.app("east"), {"argocd.argoproj.io/refresh": "normal"})
        appset.until(lambda: appset.stages()["staging"] == "Progressing")
        assert "step 1" in appset.says("RolloutProgressing") and values() == ["1", "1"]
    finally:
        controller.configure()
    repository.commit(version("3"))
    appset.until(lambda: values() == ["3", "3"] and appset.stages() == done)

    repository.commit(
        {
            "east/v4/app.yaml": [config_map(namespace, "east", key="4")],
            "west/v4/app.yaml": [config_map(namespace, "west", key="4")],
        }
    )
    appset.change(template={"spec": {"source": {"path": "{{tier}}/v4"}}})  # Staging has no such folder.
    appset.says("RolloutProgressing", "cannot be compared")
    appset.until(lambda: appset.apps()["east"]["status"]["sync"]["status"] == "OutOfSync")
    appset.refresh()
    assert values() == ["3", "3"]
    appset.delete()
    appset.wait_gone()


def test_the_commands_check_create_and_show(controller, repository, kube, namespace, ebbtide):
    here, name = ("-n", controller.namespace), kube.unique("cli")
    repository.commit({f"{tier}/app.yaml": objects for tier, objects in maps(namespace, "a", "b").items()})
    git = {"git": {"repoURL": repository.url, "revision": "main", "directories": [{"path": "*"}]}}
    manifest = yaml.safe_load(
        yaml.safe_dump(set_manifest(name, repository.url, namespace, generators=[git])).replace(
            "{{tier}}", "{{path}}"
        )
    )
    file = ebbtide.source([manifest])
    invalid = ebbtide.source(
        [manifest | {"spec": manifest["spec"] | {"strategy": {"deletionOrder": "Reverse"}}}]
    )

    assert f"{invalid}:1" in ebbtide("appset", "create", file, invalid, *here, code=20).err
    generated = ebbtide("appset", "generate", file, "-o", "json", *here).json()
    assert [app["metadata"]["name"] for app in generated] == [f"{name}-a", f"{name}-b"]
    assert f"{name}-b" in ebbtide("appset", "create", "-f", file, "--dry-run", *here).out
    assert not kube.exists(SET, controller.namespace, name)

    ebbtide("appset", "create", file, "--wait", "--timeout", 60, *here)
    assert kube.exists(APPLICATION, controller.namespace, f"{name}-b")
    assert "unchanged" in ebbtide("appset", "create", file, *here).out
    manifest["spec"]["strategy"] = {"deletionOrder": "AllAtOnce"}
    assert "--upsert" in ebbtide("appset", "create", ebbtide.source([manifest]), *here, code=20).err
    ebbtide("appset", "create", ebbtide.source([manifest]), "--upsert", *here)
    assert "AllAtOnce" in next(
        line for line in ebbtide("appset", "list", *here).out.splitlines() if name in line
    )

    repository.commit({"c/app.yaml": [config_map(namespace, "c")]})
    send_webhook(controller, "push", {"ref": "refs/heads/main", "repository": {"clone_url": repository.url}})
    kube.wait_until(lambda: kube.exists("ConfigMap", namespace, "c"))
    assert "--yes" in ebbtide("appset", "delete", name, *here, code=1).err
    ebbtide("appset", "delete", name, "--yes", "--wait", "--timeout", 60, *here)
    assert kube.list("ConfigMap", namespace, labels="!none") == [
        kube.get("ConfigMap", namespace, "kube-root-ca.crt")
    ]
