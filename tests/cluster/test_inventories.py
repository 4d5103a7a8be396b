"""`ebbtide teardown`. Helm is the real one. The other tools' records are written from their formats."""

import json
import shutil
import subprocess
from contextlib import closing
from functools import partial

import pytest
from click.testing import CliRunner

from ebbtide.argo.install import manifests as installation
from ebbtide.cli import main
from ebbtide.sandbox import Sandbox
from support import inventories as tool
from support.command import TIMEOUT
from support.controller import release
from support.examples import EXAMPLES, example
from support.inventories import ARGO, CASCADE, FLUX, FLUX_HELM, by_argo, by_flux, by_helm, by_kapp, marked
from support.kube import EBBTIDE, Kube
from support.objects import config_map, grant, job, manifest, namespace_object, only, rule, secret, without
from support.operators import IMAGES
from support.trial import CRD, HOLD, finish, named

PASSWORD = "correct-horse-battery"
HOOK = """
apiVersion: batch/v1
kind: Job
metadata:
  name: %s
  annotations: {helm.sh/hook: %s, helm.sh/hook-delete-policy: hook-succeeded}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/idle}]}}}
---"""


@pytest.fixture(scope="module")
def definitions(sandbox):
    kinds = [(FLUX, "Kustomization"), (FLUX_HELM, "HelmRelease"), ("kappctrl.k14s.io", "App")]
    with closing(Kube(sandbox)) as kube:
        kube.apply([*only(installation(), CRD), *(tool.definition(*each) for each in kinds)])


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """A second cluster: an Application's destination, and a home for the platform's fixed names."""
    with (
        Sandbox(tmp_path_factory.mktemp("inventories"), audit=True, images=IMAGES) as sandbox,
        closing(Kube(sandbox)) as kube,
    ):
        yield kube


@pytest.fixture
def ns(namespace, definitions):
    return namespace


@pytest.fixture
def teardown(ebbtide, ns):
    command = ("teardown", "-n", ns, "--yes", "--timeout", TIMEOUT)
    run = partial(ebbtide, *command)
    run.start = partial(ebbtide.start, *command)
    return run


def story(kube, mark):
    """What Ebbtide has written, its own records and Leases aside, such as `delete web`."""
    writes = kube.writes(mark, agent=EBBTIDE)
    return [
        f"{w.verb} {w.name}" for w in writes if w.resource != "leases" and not w.name.startswith("ebbtide.")
    ]


def assert_in_order(told, *events):
    assert [event for event in dict.fromkeys(told) if event in events] == list(events), told


def ebbtides_own(kube, namespace):
    found = (kube.list(kind, namespace, labels="ebbtide.dev/app") for kind in ("Secret", "Lease"))
    return [named(obj) for objects in found for obj in objects]


def test_a_child_that_a_person_suspended_keeps_its_objects(kube, ns, teardown):
    members = {name: by_flux(config_map(ns, f"of-{name}"), ns, name) for name in ("theirs", "ours")}
    children = [
        by_flux(tool.kustomization(ns, name, [member], suspend=name == "theirs"), ns, "root")
        for name, member in members.items()
    ]
    children.append(by_flux(tool.helm_release(ns, "release", uninstall={"disableHooks": True}), ns, "root"))
    hooked = tool.revision(ns, "release", [], hooks=[(job(ns, "farewell"), ["pre-delete"])])
    objects = [*members.values(), *children, hooked, tool.kustomization(ns, "root", children)]
    kube.apply(objects)
    # As an interrupted teardown leaves it.
    kube.apply(
        manifest(f"{FLUX}/v1", "Kustomization", ns, "ours", spec={"suspend": True}), manager="ebbtide-pause"
    )
    mark = kube.mark()
    kube.patch(children[-1], {"spec": {"uninstall": {"deletionPropagation": "orphan"}}})
    assert "deletionPropagation" in teardown("--flux", "root", code=1).err
    kube.patch(children[-1], {"spec": {"uninstall": {"deletionPropagation": None}}})
    assert f"--flux {ns}/theirs would take them" in teardown("--flux", "root").text
    assert kube.remaining(objects) == ["ConfigMap/of-theirs"]
    assert "patch farewell" not in story(kube, mark)


def test_helm_revisions_in_config_maps_under_flux(kube, ns, teardown):
    """The upgrade to revision 10 failed, so the release has objects of two revisions."""
    old, new, moved, dropped = (config_map(ns, name) for name in ("old", "new", "moved", "dropped"))
    kept = marked(config_map(ns, "kept"), None, {"helm.sh/resource-policy": "keep"})
    password = secret("", "password", value=PASSWORD)
    history = [
        tool.revision(ns, "web", [dropped], 8, "superseded", kind="ConfigMap"),
        tool.revision(ns, "web", [old, moved], 9, kind="ConfigMap"),
        tool.revision(ns, "web", [new, kept, password], 10, "failed", kind="ConfigMap"),
    ]
    password["metadata"]["namespace"] = ns
    driver = by_flux(tool.helm_release(ns, "driver", releaseName="web"), ns, "root")
    root = tool.kustomization(ns, "root", [driver])
    live = [by_helm(obj, ns, "web") for obj in (old, new, dropped, password, config_map(ns, "kept"))]
    kube.apply([*history, *live, by_helm(moved, ns, "other"), driver, root])

    mark = kube.mark()
    shown = teardown("--helm", " Web", "--dry-run")
    plan = teardown("--helm", "web", "--dry-run", "-o", "json").json()
    assert [
        request for request in kube.requests(mark, agent=EBBTIDE) if request.changes or request.dry_run
    ] == []
    assert [step["object"]["name"] for step in plan["steps"] if step["verb"] == "pause"] == ["root", "driver"]
    assert f"pause        HelmRelease/{ns}/driver" in shown.out

    result = teardown("--helm", "web")
    assert PASSWORD not in shown.text + json.dumps(plan) + result.text
    assert kube.remaining([*history, *live, moved]) == [
        "ConfigMap/dropped",
        "ConfigMap/kept",
        "ConfigMap/moved",
    ]
    last = [f"delete sh.helm.release.v1.web.v{number}" for number in (9, 10)]
    assert_in_order(story(kube, mark), "patch root", "patch driver", "delete old", *last)
    assert f"ConfigMap/{ns}/moved stays" in result.err
    assert f"kubectl patch helmrelease.{FLUX_HELM} driver -n {ns}" in result.err
    assert kube.get(root)["spec"]["suspend"] and kube.get(driver)["spec"]["suspend"]
    assert ebbtides_own(kube, ns) == []
    assert "there is no Helm release web" in teardown("--helm", "web", code=1).err


def test_a_rerun_finishes_the_namespace_that_held_the_release(kube, teardown):
    own = kube.unique("own")
    stored = marked(tool.revision(own, "web", [namespace_object(own)]), finalizers=[HOLD])
    kube.apply([by_helm(namespace_object(own), own, "web"), stored])
    running = teardown.start("--helm", f"{own}/web")
    kube.wait_until(lambda: kube.terminating(stored))
    running.terminate()
    finish(running, 1)
    release(kube, stored)
    assert not kube.terminating("Namespace", own)
    teardown("--helm", f"{own}/web")
    assert not kube.exists("Namespace", own)


def test_flux_with_nested_owners_is_killed_and_rerun(kube, ns, teardown, ebbtide):
    base, top, chart, orphan, theirs = (
        config_map(ns, n) for n in ("base", "top", "chart", "orphan", "theirs")
    )
    kept = marked(config_map(ns, "kept"), {f"{FLUX}/prune": "disabled"})
    role = grant(f"system:{ns}", ns, "default", [])[0]
    children = [
        tool.kustomization(ns, "infra", [base, role, kept, theirs]),
        tool.kustomization(ns, "apps", [top], dependsOn=[{"name": "infra"}]),
        tool.kustomization(ns, "careful", [orphan], prune=False),
        tool.helm_release(ns, "release"),
    ]
    root = marked(tool.kustomization(ns, "root", children), finalizers=["finalizers.fluxcd.io"])
    objects = [
        *(by_flux(obj, ns, "infra") for obj in (base, role, kept)),
        *(by_flux(obj, ns, "root") for obj in children),
        by_flux(top, ns, "apps"),
        by_flux(orphan, ns, "careful"),
        by_flux(theirs, ns, "another"),
        by_helm(chart, ns, "release"),
        tool.revision(ns, "release", [chart]),
        root,
    ]
    kube.apply(objects)
    mark = kube.mark()
    running = ebbtide.start("teardown", "--flux", f"{ns}/root", "--yes")
    kube.wait_until(lambda: kube.terminating(root))
    running.kill()
    running.wait()
    told = story(kube, mark)
    assert_in_order(
        told, "patch root", "patch apps", "delete top", "delete apps", "delete base", "delete infra"
    )
    assert_in_order(told, "patch release", "delete chart", "delete release", "delete root")
    assert told[-1] == "delete root" and "patch careful" not in told

    # Flux's finalizer is Flux's to remove. With the Kustomization gone, only the journal leads to the rest.
    assert kube.get(root)["metadata"]["finalizers"] == ["finalizers.fluxcd.io"]
    release(kube, root)
    assert ebbtides_own(kube, ns)
    teardown("--flux", "root")
    assert kube.remaining(objects) == ["ConfigMap/kept", "ConfigMap/orphan", "ConfigMap/theirs"]
    assert ebbtides_own(kube, ns) == []


def test_owners_that_list_themselves_or_are_named_twice_over(kube, ns, teardown):
    member = by_flux(config_map(ns, "member"), ns, "careful")
    careful = by_flux(tool.kustomization(ns, "careful", [member], prune=False), ns, "root")
    root = by_flux(tool.kustomization(ns, "root", [careful, tool.kustomization(ns, "root", [])]), ns, "root")
    app = by_argo(tool.application(ns, "itself"), "itself")
    objects = [member, careful, root, app, by_argo(config_map(ns, "of-itself"), "itself")]
    kube.apply(objects)
    mark = kube.mark()
    teardown("--flux", "root", "--flux", "careful", "--argocd", "itself")
    assert kube.remaining(objects) == []
    assert_in_order(story(kube, mark), "delete member", "delete careful", "delete root")
    assert_in_order(story(kube, mark), "delete of-itself", "delete itself")


def test_a_source_leaves_an_application_that_a_release_has(kube, ns, teardown, ebbtide):
    app = tool.application(ns, "shop")
    objects = [by_helm(app, ns, "apps"), by_argo(config_map(ns, "of-shop"), "shop")]
    kube.apply([*objects, tool.revision(ns, "apps", [app])])
    assert f"Helm release {ns}/apps has it too" in teardown("-f", ebbtide.source([app])).text
    assert kube.remaining(objects) == ["Application/shop", "ConfigMap/of-shop"]
    teardown("--helm", "apps")
    assert kube.remaining(objects) == []


def test_kapp_and_a_source_go_as_one(kube, ns, teardown, ebbtide):
    label = "1700000000000000000"
    first = by_kapp(config_map(ns, "z-first"), label, change_group="example.com/{name}")
    second = by_kapp(
        config_map(ns, "a-second"), label, change_rule="delete after deleting example.com/z-first"
    )
    orphan = by_kapp(config_map(ns, "orphan"), label, delete_strategy="orphan")
    copied = marked(first, name="copied")
    change = marked(
        config_map(ns, "change"),
        {"kapp.k14s.io/is-app-change": "", "kapp.k14s.io/app-change-app-label": label},
    )
    driver = manifest("kappctrl.k14s.io/v1", "App", ns, "web", spec={"syncPeriod": "1m"})
    plain, argos = config_map(ns, "plain"), by_argo(config_map(ns, "argos"), f"{ns}-app")
    objects = [first, second, orphan, copied, change, tool.kapp_app(ns, "web.app", label), plain, argos]
    kube.apply([*objects, driver, tool.application(ns, f"{ns}-app", finalizers=())])

    mark = kube.mark()
    source = ebbtide.source([config_map("", name) for name in ("plain", "argos", "absent")])
    events = list(map(json.loads, teardown("--kapp", "web.app", "-f", source, "-o", "json").out.splitlines()))
    assert events[-1] == {"event": "ended", "succeeded": True}
    assert any(f"App/{ns}/web stays paused" in event.get("message", "") for event in events)
    assert kube.remaining(objects) == ["ConfigMap/orphan", "ConfigMap/copied", "ConfigMap/argos"]
    order = ("patch web", "delete z-first", "delete a-second", "delete change", "delete web.app")
    assert_in_order(story(kube, mark), *order)
    assert kube.get(driver)["spec"]["paused"] is True

    teardown("-f", source, "--take-over")
    assert_in_order(story(kube, mark), f"patch {ns}-app", "delete argos")
    assert ebbtides_own(kube, ns) == []


def test_an_app_of_apps_under_a_set(kube, ns, teardown, repository):
    hooks = [
        marked(job(ns, name), None, {"argocd.argoproj.io/hook": phase})
        for name, phase in (("before", "PreDelete"), ("after", "PostDelete"))
    ]
    repository.commit({"hooks.yaml": hooks})
    finalizers = [CASCADE, *(f"{when}-delete-finalizer.argocd.argoproj.io" for when in ("pre", "post"))]
    template = {"metadata": {"name": "parent"}, "spec": tool.application(ns, "")["spec"]}
    spec = {"generators": [{"list": {"elements": []}}], "template": template, "templatePatch": "spec: {}\n"}
    (fleet,) = kube.apply(manifest(ARGO, "ApplicationSet", ns, "fleet", spec=spec))
    source = {"repoURL": repository.url, "path": ".", "targetRevision": "main"}
    objects = [
        tool.owned(tool.application(ns, "parent"), fleet),
        by_argo(tool.application(ns, "early"), "parent", wave=-1),
        by_argo(tool.application(ns, "late", finalizers=finalizers, source=source), "parent", wave=1),
        by_argo(tool.application(ns, "loose", finalizers=()), "parent"),
        *(by_argo(config_map(ns, f"of-{name}"), name) for name in ("parent", "early", "late", "loose")),
        marked(
            by_argo(config_map(ns, "kept"), "late"), None, {"argocd.argoproj.io/sync-options": "Delete=false"}
        ),
        marked(by_argo(config_map(ns, "of-early"), "early"), name="copy"),
    ]
    kube.apply(objects)

    mark = kube.mark()
    result = teardown("--argocd", "parent")
    assert kube.remaining(objects + hooks) == ["ConfigMap/of-loose", "ConfigMap/kept", "ConfigMap/copy"]
    late = ("patch before", "delete of-late", "patch after", "delete after", "delete late")
    rest = ("delete of-parent", "delete of-early", "delete early", "delete parent")
    assert_in_order(story(kube, mark), "patch fleet", "patch parent", "patch late", *late, *rest)
    assert kube.get(fleet)["spec"]["templatePatch"].startswith("] paused by ebbtide")
    assert """-p '{"spec":{"templatePatch":"spec: {}\\n"}}'""" in result.err

    # The set itself, with an app that is tracked by label and has a finalizer of someone else's.
    settings = config_map(ns, "argocd-cm", **{"application.resourceTrackingMethod": "label"})
    labelled = marked(config_map(ns, "labelled"), {"app.kubernetes.io/instance": f"{ns}-app"})
    app = tool.owned(tool.application(ns, f"{ns}-app", finalizers=[CASCADE, "example.com/hold"]), fleet)
    kube.apply([settings, labelled, app])
    running = teardown.start("--argocd-appset", "fleet")
    kube.wait_until(lambda: kube.terminating(app))
    assert kube.get(app)["metadata"]["finalizers"] == ["example.com/hold"]
    assert kube.remaining([labelled, fleet]) == ["ApplicationSet/fleet"]
    release(kube, app)
    assert "stays paused" not in finish(running)
    assert not kube.exists(fleet) and ebbtides_own(kube, ns) == []


def test_a_set_within_an_app_takes_no_more_than_its_controller_would(kube, ns, teardown):
    template = {"metadata": {"name": "child"}, "spec": tool.application(ns, "")["spec"]}
    spec = {"generators": [], "template": template, "syncPolicy": {"applicationsSync": "create-update"}}
    fleet = by_argo(manifest(ARGO, "ApplicationSet", ns, "fleet", spec=spec), "parent")
    (fleet,) = kube.apply(marked(fleet, finalizers=[CASCADE]))
    apps = [tool.application(ns, "child"), tool.application(ns, "loose", finalizers=())]
    objects = [tool.application(ns, "parent"), *(tool.owned(each, fleet) for each in apps)]
    objects += [by_argo(config_map(ns, f"of-{name}"), name) for name in ("child", "loose")]
    kube.apply(objects)

    mark = kube.mark()
    assert "is to keep its Applications" in teardown("--argocd", "parent", code=1).err
    assert not kube.writes(mark, agent=EBBTIDE)
    outright = teardown("--argocd-appset", "fleet", "--dry-run").out
    assert f"ConfigMap/{ns}/of-loose" in outright and "named outright" in outright

    # The controller's own policy overrules the set's.
    kube.apply(config_map(ns, "argocd-cmd-params-cm", **{"applicationsetcontroller.policy": "sync"}))
    plan = teardown("--argocd", "parent", "--dry-run", "-o", "json").json()
    deleted = {step["object"]["name"] for step in plan["steps"] if step["action"] == "delete"}
    assert deleted == {"parent", "fleet", "child", "loose", "of-child"}

    kube.patch(fleet, {"metadata": {"annotations": {"ebbtide.dev/sync-options": "Delete=false"}}})
    teardown("--argocd", "parent")
    assert kube.remaining([fleet, *objects]) == ["ConfigMap/of-child", "ConfigMap/of-loose"]


def test_an_application_is_not_deleted_from_under_objects_that_it_tracks_by_label(kube, ns, teardown):
    old = marked(config_map(ns, "old"), {"app.kubernetes.io/instance": "legacy"})
    status = {"resources": [{"kind": "ConfigMap", "namespace": ns, "name": "old"}]}
    objects = [old, tool.application(ns, "legacy") | {"status": status}]
    kube.apply(objects)
    mark = kube.mark()
    assert "resourceTrackingMethod" in teardown("--argocd", "legacy", code=1).err
    assert not kube.writes(mark, agent=EBBTIDE)
    kube.apply(by_argo(config_map(ns, "new"), "legacy"))
    assert f"lists ConfigMap/{ns}/old" in teardown("--argocd", "legacy").text
    assert kube.remaining(objects) == ["ConfigMap/old"]


def test_a_whole_namespace(kube, ns, teardown):
    inner = kube.unique("inner")
    role, applied = grant(inner, inner, "default", [])[0], by_flux(config_map(inner, "applied"), ns, "outer")
    precious = marked(config_map(inner, "precious"), None, {"kapp.k14s.io/delete-strategy": "orphan"})
    outer = tool.kustomization(ns, "outer", [applied])
    kube.apply([namespace_object(inner), applied, outer, precious])
    plan = teardown("--whole-namespace", inner, "--dry-run", "-o", "json").json()
    assert [note["object"]["name"] for note in plan["withheld"]] == [inner] and plan["steps"] == []

    kube.delete(precious)
    kube.apply([by_helm(role, inner, "web"), tool.revision(inner, "web", [role])])
    mark = kube.mark()
    teardown("--whole-namespace", inner)
    deletes = [w.resource for w in kube.deletes(mark, agent=EBBTIDE) if w.name == inner]
    assert deletes == ["clusterroles", "namespaces"] and story(kube, mark)[0] == "patch outer"
    assert not kube.exists("Namespace", inner) and ebbtides_own(kube, ns) == []


def test_damage_or_too_few_rights_is_named_and_nothing_is_written(kube, ns, teardown, tmp_path):
    config, account = config_map(ns, "config"), manifest("v1", "ServiceAccount", ns, "account")
    broken = tool.kustomization(ns, "broken", [])
    broken["status"]["inventory"]["entries"] = [{"id": "nonsense"}]
    kube.apply(
        [
            *(by_helm(obj, ns, "whole") for obj in (config, account)),
            tool.revision(ns, "whole", [config, account]),
            tool.helm_release(ns, "whole"),
            tool.stored_release(ns, "broken", PASSWORD.encode()),
            marked(config_map(ns, "broken", spec="{"), {"kapp.k14s.io/is-app": ""}),
            broken,
            manifest("v1", "ServiceAccount", ns, "user"),
        ]
    )
    mark = kube.mark()
    said = teardown("--helm", "whole", "--helm", "broken", "--flux", "broken", "--kapp", "broken", code=1).err
    assert said.count("is damaged") == 3 and "nothing was changed" in said and PASSWORD not in said

    issued = kube.request("POST", f"/api/v1/namespaces/{ns}/serviceaccounts/user/token", {"spec": {}})
    confined = json.loads(kube.sandbox.kubeconfig.read_text())
    confined["users"][0]["user"] = {"token": issued["status"]["token"]}
    (tmp_path / "config").write_text(json.dumps(confined))

    def with_rights(*rules, code=1):
        name = kube.unique("role")
        kube.apply(grant(name, ns, "user", list(rules), namespace=ns))
        last = rules[-1]
        asked = {"namespace": ns, "group": last["apiGroups"][0], "resource": last["resources"][0]}
        spec = {
            "user": f"system:serviceaccount:{ns}:user",
            "resourceAttributes": asked | {"verb": last["verbs"][0]},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        kube.wait_until(lambda: kube.request("POST", path, {"spec": spec})["status"]["allowed"])
        return teardown("--helm", "whole", "--kubeconfig", tmp_path / "config", code=code).err

    assert f"cannot list (ServiceAccount in {ns})" in with_rights(rule("", "secrets configmaps", "*"))
    said = with_rights(rule("*", "*", "get list watch"))
    for lacking in (
        "delete serviceaccounts",
        f"patch helmreleases.{FLUX_HELM}",
        "create, update, delete leases",
    ):
        assert f"you may not {lacking}" in said
    assert kube.writes(mark, agent=EBBTIDE) == []
    with_rights(rule("*", "*", "delete patch create update"), code=0)
    assert kube.remaining([config, account]) == []


@pytest.mark.parametrize(
    ("flags", "said"),
    [([], "say what is to go"), (["--helm", "a"], "pass --yes"), (["--helm", "a,owner=b"], "is not NAME")],
)
def test_wrong_usage(flags, said):
    result = CliRunner().invoke(main, ["teardown", *flags])
    assert result.exit_code == 2 and said in result.output


def test_an_application_on_another_cluster(kube, ns, teardown, far):
    config, server = json.loads(far.sandbox.kubeconfig.read_text()), far.sandbox.server
    access = {
        "bearerToken": config["users"][0]["user"]["token"],
        "tlsClientConfig": {"caData": config["clusters"][0]["cluster"]["certificate-authority-data"]},
    }
    registration = secret(ns, "far")
    registration["stringData"] = {"name": "far", "server": server, "config": json.dumps(access)}
    app, there = tool.application(ns, ns, server=server), by_argo(config_map(ns, "web"), ns)
    kube.apply([app, there])
    assert "no cluster has the server" in teardown("--argocd", ns, code=1).err
    kube.apply(marked(registration, {"argocd.argoproj.io/secret-type": "cluster"}))
    far.apply([namespace_object(ns), there])
    mark = far.mark()
    result = teardown("--argocd", ns)
    assert "on cluster far" in result.out and access["bearerToken"] not in result.text
    assert story(far, mark) == ["delete web"]
    assert kube.remaining([app, there]) == ["ConfigMap/web"]
    assert ebbtides_own(kube, ns) == ebbtides_own(far, "") == []


@pytest.mark.timeout(600)
def test_the_platform_comes_down_cleanly_where_helm_hangs(far, ebbtide, tools, tmp_path, monkeypatch):
    kube, ns = far, "default"
    monkeypatch.setenv("KUBECONFIG", str(far.sandbox.kubeconfig))
    teardown = ("teardown", "--helm", "platform", "--yes", "--timeout", "150")
    chart, platform = tmp_path / "platform", without(example("platform"), CRD)
    shutil.copytree(EXAMPLES / "platform", chart / "templates", ignore=shutil.ignore_patterns("*.md"))
    (chart / "crds").mkdir()
    (chart / "templates/cloud-crds.yaml").rename(chart / "crds/cloud.yaml")
    (chart / "templates/hooks.yaml").write_text(
        HOOK % ("before", "pre-delete") + HOOK % ("after", "post-delete")
    )
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: platform, version: 1.0.0}")

    def helm(*arguments, check=True):
        command = [tools["helm"], *arguments, "-n", ns]
        return subprocess.run(command, capture_output=True, text=True, check=check, timeout=120)

    def install():
        helm("install", "platform", chart)
        kube.wait_condition("Deployment", "shop", "web", condition="Available")
        kube.wait_until(lambda: len(kube.sandbox.cloud()) == 5)

    install()
    gate = kube.patch("Service", "shop", "web", {"metadata": {"finalizers": [HOLD]}})
    mark = kube.mark()
    running = ebbtide.start(*teardown)
    kube.wait_until(lambda: kube.terminating(gate))
    running.terminate()
    assert "interrupted" in finish(running, 1)
    assert helm("list", "-q").stdout.split() == ["platform"]
    release(kube, gate)
    assert "is deleted" in ebbtide(*teardown).out

    told = story(kube, mark)
    assert told.count("patch before") == told.count("patch after") == 1
    assert told[-1] == "delete sh.helm.release.v1.platform.v1"
    assert kube.remaining(platform) == kube.sandbox.cloud() == kube.list("PersistentVolume") == []
    assert kube.list("Job", ns) == ebbtides_own(kube, "") == helm("list", "-q").stdout.split() == []

    # The twin. Once nothing is left that could finalize them, no time-out is too short to show the hang.
    install()
    uninstalled = helm("uninstall", "platform", "--no-hooks", "--wait", "--timeout", "2s", check=False)
    assert uninstalled.returncode == 1 and "deadline exceeded" in uninstalled.stderr
    kube.wait_until(lambda: not kube.list("Pod", "cloud-system"))
    assert kube.terminating("StoragePool", "pool") or kube.terminating("Database", "orders")
    assert kube.sandbox.cloud()
