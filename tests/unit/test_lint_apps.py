"""Order between apps: Applications, apps of apps and ApplicationSets, with folders for their repositories."""

from pathlib import Path

import pytest

from support.inventories import marked
from support.linting import HOST, brief, report, save, wave, without_port, written
from support.objects import config_map, deployment, manifest, only, secret, without
from support.operators import instance, operator
from support.planning import annotated

URL = f"https://{HOST}/fleet.git"
REPO = ("--repo", f"https://{HOST}/Fleet = .")
FINALIZER = "resources-finalizer.argocd.argoproj.io"
LOCAL = "https://kubernetes.default.svc"
STRANDED = "error controller-goes-first Widget/a Deployment/op"
WIDGET = instance("op", "a", namespace="shop")


def application(name, path="", *, finalizer=FINALIZER, server=LOCAL, project="default", **source):
    spec = {
        "project": project,
        "source": {"repoURL": URL, "path": path or name, **source},
        "destination": {"server": server, "namespace": "shop"},
    }
    app = manifest("argoproj.io/v1alpha1", "Application", "argocd", name, spec=spec)
    app["metadata"]["finalizers"] = [finalizer] if finalizer else []
    return app


def appset(steps=(), order="", generators=None, **spec):
    template = {
        "metadata": {"name": "{{name}}", "labels": {"part": "{{name}}"}},
        "spec": application("{{name}}")["spec"],
    }
    spec |= {"template": template}
    spec["generators"] = generators or [{"list": {"elements": [{"name": "operator"}, {"name": "widgets"}]}}]
    if steps:
        selectors = [[{"key": "part", "operator": "In", "values": step.split()}] for step in steps]
        rolling = {"steps": [{"matchExpressions": each} for each in selectors]}
        spec["strategy"] = {"type": "RollingSync", "rollingSync": rolling, "deletionOrder": order}
    return manifest("argoproj.io/v1alpha1", "ApplicationSet", "argocd", "fleet", spec=spec)


@pytest.fixture(autouse=True)
def _checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("operator/all.yaml"), operator("op"))
    save(Path("widgets/all.yaml"), WIDGET)


def lint(*manifests, flags=()):
    return report(save(Path("given.yaml"), *manifests), *REPO, *flags)


@pytest.mark.parametrize("given", ["root.yaml", "apps", "."])
def test_an_app_of_apps_that_deploys_itself_is_mended_on_its_applications(given):
    root = save(Path("root.yaml"), application("root", "apps"))
    save(Path("apps/root.yaml"), application("root", "apps"))
    save(Path("apps/children.yaml"), application("operator"), application("widgets"))
    before = root.read_bytes()
    found = report(given, *REPO)
    assert brief(found) == [STRANDED]
    [finding] = found["findings"]
    assert [finding["object"][key] for key in ("file", "line", "app")] == ["widgets/all.yaml", 1, "widgets"]
    fixed = report(given, *REPO, "--fix")
    assert (written(fixed), fixed["findings"]) == ({"Application/widgets": 1}, [])
    assert (report(given, *REPO)["findings"], root.read_bytes()) == ([], before)


def test_a_folder_that_two_applications_deploy_is_mended_once():
    save(Path("both/all.yaml"), operator("op"), WIDGET)
    apps = [application(name, "both", server=f"https://{HOST}/{name}") for name in ("east", "west")]
    assert brief(lint(apps)) == [STRANDED, STRANDED]
    fixed = lint(apps, flags=["--fix"])
    assert (len(fixed["fix"]["written"]), fixed["findings"]) == (1, [])


def test_what_does_not_go_together_is_not_compared():
    assert brief(lint(application("operator"), application("widgets", server=f"https://{HOST}"))) == []
    assert brief(lint(application("operator", finalizer=""), application("widgets"))) == []
    left = lint(application("operator"), application("widgets", finalizer=""))
    assert brief(left) == [STRANDED.replace("error", "warning")]
    assert "Application/argocd/widgets has no resources finalizer" in left["findings"][0]["reason"]


def test_a_parent_waits_for_applications_only_with_a_health_check():
    save(Path("web/all.yaml"), deployment("", "web", secrets=["key"]))
    save(Path("keys/all.yaml"), secret("", "key"))
    apps = [application("web"), wave(1, application("keys"))]
    settings = config_map(
        "argocd", "argocd-cm", **{"resource.customizations.health.argoproj.io_Application": "x"}
    )
    assert brief(lint(apps)) == ["warning needed-too-early Deployment/web Secret/key"]
    assert brief(lint(apps, settings)) == ["error needed-too-early Deployment/web Secret/key"]


def test_a_parent_cannot_hold_a_kind_that_its_child_defines():
    late = wave(1, instance("op", "b", namespace="shop"))
    crd = "CustomResourceDefinition/widgets.op.example.com"
    assert brief(lint(application("operator"), late)) == [f"error unknown-kind Widget/b {crd}"]
    tolerant = annotated(late, sync_options="SkipDryRunOnMissingResource=true")
    assert brief(lint(application("operator"), tolerant)) == []


def test_a_project_outlives_its_applications():
    project = manifest("argoproj.io/v1alpha1", "AppProject", "argocd", "team", spec={})
    app = application("widgets", project="team")
    assert brief(lint(project, app)) == ["error declared-order Application/widgets AppProject/team"]
    project["metadata"]["finalizers"] = [FINALIZER]
    assert brief(lint(project, app)) == []


def test_hashed_config_is_pruned_too_soon():
    save(
        Path("web/all.yaml"),
        deployment("", "web", config_maps=["c-5g2h7k9m4t"]),
        config_map("", "c-5g2h7k9m4t"),
    )
    app = application("web")
    app["spec"]["syncPolicy"] = {"automated": {"prune": True}}
    assert brief(lint(app)) == ["warning pruned-while-needed Deployment/web ConfigMap/c-5g2h7k9m4t"]
    app["spec"]["syncPolicy"]["syncOptions"] = ["PruneLast=true"]
    assert brief(lint(app)) == []


def test_a_chart_with_values_from_another_repository(tools):
    save(Path("charts/op/Chart.yaml"), {"apiVersion": "v2", "name": "op", "version": "1.0.0"})
    save(Path("charts/op/templates/all.yaml"), operator("op"), wave("{{ .Values.wave }}", WIDGET))
    app = application("op")
    del app["spec"]["source"]
    app["spec"]["sources"] = [
        {
            "repoURL": f"{HOST}/charts",
            "chart": "op",
            "targetRevision": "1.*",
            "helm": {"valueFiles": ["$v/v.yaml"]},
        },
        {"repoURL": URL, "ref": "v"},
    ]
    for number, expected in ((0, [STRANDED]), (1, [])):
        save(Path("v.yaml"), {"wave": number})
        assert brief(lint(app, flags=["--repo", f"oci://{HOST}/charts=charts"])) == expected


def test_charts_render_with_the_helm_that_argocd_cm_names(tools):
    save(Path("op/Chart.yaml"), {"apiVersion": "v2", "name": "op", "version": "1.0.0"})
    is_4 = "{{ if semverCompare `4.x` .Capabilities.HelmVersion.Version }}1{{ else }}0{{ end }}"
    save(Path("op/templates/all.yaml"), operator("op"), wave("WAVE", WIDGET))
    Path("op/templates/all.yaml").write_text(
        Path("op/templates/all.yaml").read_text().replace("WAVE", f"'{is_4}'")
    )
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}
    assert brief(lint(application("op"))) == [STRANDED]
    assert brief(lint(application("op"), settings | {"data": {"helm.version": "4"}})) == []


CHART = {"apiVersion": "v2", "name": "c", "version": "1.0.0"}
NEEDING = CHART | {
    "dependencies": [{"name": "d", "version": "1.0.0", "repository": f"https://{HOST}/charts"}]
}
UNRENDERED = {
    f"pass --repo https://{HOST}/x=FOLDER": (
        application("x", repoURL=f"https://u:pw@{HOST}/x"),
        {},
    ),
    "does not exist": (application("x"), {}),
    "plugin is not supported": (application("widgets", plugin={"name": "p"}), {}),
    "x/a.json:1": (application("x"), {"a.json": {"kind": "Pod"}}),
    f"pass --repo https://{HOST}/b.git=FOLDER": (
        application("x"),
        {"kustomization.yaml": {"resources": [f"https://{HOST}/b.git//base"]}},
    ),
    f"needs https://{HOST}/p.yaml": (
        application("x"),
        {"kustomization.yaml": {"patches": [{"path": f"https://{HOST}/p.yaml"}]}},
    ),
    "run helm dependency build": (application("x"), {"Chart.yaml": NEEDING}),
    f"needs https://{HOST}/v.yaml": (
        application("x", helm={"valueFiles": [f"https://{HOST}/v.yaml"]}),
        {"Chart.yaml": CHART},
    ),
    "plugin generator asks a server": (appset(generators=[{"plugin": {"configMapRef": {"name": "p"}}}]), {}),
    f"pass --repo https://{HOST}/g=FOLDER": (
        appset(generators=[{"git": {"repoURL": f"https://{HOST}/g", "directories": [{"path": "*"}]}}]),
        {},
    ),
    "give the clusters' Secrets": (
        appset(generators=[{"clusters": {"selector": {"matchLabels": {"a": "b"}}}}]),
        {},
    ),
}


@pytest.mark.parametrize("cause", UNRENDERED, ids=without_port)
def test_what_cannot_be_rendered_is_an_error_only_if_argo_cd_could_not_either(cause, tools):
    owner, files = UNRENDERED[cause]
    for name, content in files.items():
        save(Path("x", name), content)
    [finding] = lint(owner)["findings"]
    severity = "error" if cause in ("does not exist", "x/a.json:1") else "warning"
    assert (finding["rule"], finding["severity"]) == ("not-rendered", severity)
    assert cause in finding["reason"]


def test_an_application_silences_what_it_deploys():
    quiet = {"ebbtide.dev/lint-ignore": "not-rendered,controller-goes-first"}
    apps = [annotated(application(name), extra=quiet) for name in ("absent", "widgets")]
    found = lint(apps, application("operator"))
    assert (brief(found), len(found["findings"])) == ([], 2)


IN_ORDER = ("operator", "widgets")
EARLY = "error needed-too-early Widget/a CustomResourceDefinition/widgets.op.example.com"
SETS = {
    "no steps": (appset(), [STRANDED]),
    "steps alone": (appset(IN_ORDER), [STRANDED]),
    "reverse": (appset(IN_ORDER, "reverse"), [STRANDED.replace("error", "warning")]),
    "one step": (appset(["operator widgets"], "Reverse"), [STRANDED]),
    "the wrong way round": (appset(IN_ORDER[::-1], "Reverse"), [STRANDED, EARLY]),
    "in no step": (
        appset(["operator"], "Reverse"),
        [STRANDED, "warning never-synced Application/widgets ApplicationSet/fleet"],
    ),
    "Ebbtide's own order": (
        annotated(appset(IN_ORDER), extra={"ebbtide.dev/deletion-order": "Reverse"}),
        [STRANDED],
    ),
    "resources are preserved": (appset(syncPolicy={"preserveResourcesOnDeletion": True}), []),
    "Applications are kept": (
        marked(appset(syncPolicy={"applicationsSync": "create-update"}), finalizers=[FINALIZER]),
        [],
    ),
}


@pytest.mark.parametrize("case", SETS)
def test_sets(case):
    given, expected = SETS[case]
    found = lint(given, flags=["--fix"])
    assert (brief(found), written(found)) == (sorted(expected), {})
    assert not any(each["fixable"] for each in found["findings"])


def test_foreground_deletion_of_a_set_bypasses_its_order():
    save(Path("sets/all.yaml"), appset(IN_ORDER, "Reverse"))
    [finding] = lint(application("sets"))["findings"]
    assert "bypasses deletionOrder" in finding["reason"]
    [finding] = lint(application("sets", finalizer=f"{FINALIZER}/background"))["findings"]
    assert finding["severity"] == "warning" and "whether or not that has gone" in finding["reason"]


def test_nothing_waits_for_a_plain_set_that_is_deleted_in_the_background():
    generators = [{"list": {"elements": [{"name": "widgets"}]}}]
    save(Path("sets/all.yaml"), application("operator"), wave(1, appset(generators=generators)))
    assert brief(lint(application("sets"))) == []
    assert brief(lint(application("sets", finalizer=f"{FINALIZER}/background"))) == [STRANDED]


def test_git_and_cluster_generators_and_a_fix_within_their_apps():
    parts = operator("op")
    save(Path("addons/op/all.yaml"), only(parts, "Deployment"), without(parts, "Deployment"), WIDGET)
    cluster = secret("argocd", "east") | {"stringData": {"name": "east", "server": f"https://{HOST}/east"}}
    cluster["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster"}
    folders = {"git": {"repoURL": URL, "directories": [{"path": "addons/*"}]}}
    given = appset(generators=[{"matrix": {"generators": [{"clusters": {}}, folders]}}])
    given["spec"]["template"]["spec"] = application("", "{{path}}", server="{{server}}")["spec"]
    assert [each["object"]["app"] for each in sorted(lint(given, cluster)["findings"], key=str)] == [
        "east",
        "in-cluster",
    ]
    fixed = lint(given, cluster, flags=["--fix"])
    assert (written(fixed), fixed["findings"]) == ({"Widget/a": 1}, [])
