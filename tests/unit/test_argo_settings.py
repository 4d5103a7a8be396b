"""argocd-cm."""

import re
from pathlib import Path

import pytest

from ebbtide.argo.application import Application
from ebbtide.argo.settings import Settings
from ebbtide.model import kinds
from ebbtide.model.objects import ref_of
from ebbtide.model.refs import Kind
from ebbtide.model.tracking import Tracking
from ebbtide.plan.changing.ignore import with_live_values
from ebbtide.sources import documents

PROD = "https://prod.example.com"
DIFFERENCES = "resource.customizations.ignoreDifferences"


def app(*entries):
    return Application({"spec": {"ignoreDifferences": list(entries)}}, "argocd")


def test_defaults():
    settings = Settings.parse({})
    assert (settings.tracking, settings.problems, settings.warnings) == (Tracking(), [], [])
    assert (settings.poll_seconds, settings.poll_jitter, settings.hard_poll_seconds) == (120, 60, 0)
    assert (settings.kustomize_build_options, settings.value_file_schemes) == ("", ("https", "http"))
    assert Settings.parse({"helm.valuesFileSchemes": ""}).value_file_schemes == ()


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") + " \r\n"])
def test_the_manuals_sample_takes_effect_however_it_was_saved(save):
    page = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    sample = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0]
    data = documents(sample.encode(), "sample")[0][0]["data"]
    settings = Settings.parse({key: save(value) for key, value in data.items()})
    assert (settings.problems, settings.warnings) == ([], [])
    assert (settings.tracking.method, settings.poll_seconds) == ("annotation+label", 180)
    assert settings.excludes(kinds.ENDPOINT_SLICE, PROD)
    assert list(settings.customizations.health) == ["example.com/Queue"]
    assert settings.jq_expressions(app(), kinds.DEPLOYMENT.ref("web", "api"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("application.resourceTrackingMethod", "labels"),
        ("application.instanceLabelKey", "my label"),
        ("application.sync.impersonation.enabled", "True"),
        ("application.sync.impersonation.enabled", "yes"),
        ("cluster.inClusterEnabled", "off"),
        ("helm.enable", "false"),
        ("resource.exclusions", "- kinds: [Secret"),
        ("resource.exclusions", "kinds: [Secret]"),
        ("resource.exclusions", "- apiGroups: ['[a']"),
        ("resource.inclusions", "- kind: [Secret]"),
        ("resource.inclusions", "[]\n---\n[]"),
        ("globalProjects", "- labelSelector: {}"),
        ("globalProjects", "- {projectName: a, labelSelector: {matchExpressions: [{key: a, operator: in}]}}"),
        ("globalProjects", "- {projectName: a, labelSelector: {matchLabels: {a: true}}}"),
        ("resource.customizations", "a/b/c: {}"),
        (f"{DIFFERENCES}.all", "jsonPointers: /spec"),
        (f"{DIFFERENCES}.a_b_c", "jsonPointers: [/spec]"),
    ],
)
def test_a_broken_guard_is_a_problem(key, value):
    (problem,) = Settings.parse({key: value}).problems
    assert key in problem


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("timeout.reconciliation", "180", "using 120s"),
        ("resource.exclusion", "[]", "did you mean resource.exclusions?"),
        ("resource.respectRBAC", "strict", "not supported"),
        ("resource.customizations.helth.Service", "return {}", "did you mean health?"),
        ("resource.customizations.ignoreResourceUpdates.all", "[", "ignoreResourceUpdates.all:"),
        (f"{DIFFERENCES}.all", "jsonPointers: [spec]", "does not start with /"),
        (f"{DIFFERENCES}.all", "jsonPointer: [/spec]", "did you mean jsonPointers?"),
    ],
)
def test_other_faults_are_warnings(key, value, said):
    settings = Settings.parse({key: value, "ui.bannercontent": "hello", "accounts.ci": "apiKey"})
    (warning,) = settings.warnings
    assert said in warning
    assert settings.problems == []


def test_exclusions_beat_inclusions_which_bind_only_their_clusters():
    settings = Settings.parse(
        {
            "resource.inclusions": "- {apiGroups: ['', apps], clusters: ['https://prod.*']}",
            "resource.exclusions": "- {apiGroups: [''], kinds: [Secret]}",
        }
    )
    tried = (kinds.DEPLOYMENT, kinds.SECRET, kinds.JOB, kinds.LEASE, Kind("metrics.k8s.io", "PodMetrics"))
    assert [settings.excludes(kind, PROD) for kind in tried] == [False, True, True, True, True]
    assert [settings.excludes(kind, "https://test") for kind in tried] == [False, True, False, True, True]


def test_ignored_differences_accumulate_and_a_key_of_its_own_beats_the_map():
    settings = Settings.parse(
        {
            "resource.customizations": """
                apps/Deployment: {ignoreDifferences: "jsonPointers: [/spec/a]"}
                "{apps,batch}/*": {ignoreDifferences: "jsonPointers: [/spec/b]"}
            """,
            f"{DIFFERENCES}.apps_Deployment": "jsonPointers: [/spec/c]",
            f"{DIFFERENCES}.all": "{jsonPointers: [/spec/d], jqPathExpressions: [.all]}",
        }
    )
    application = app(
        {
            "group": "*",
            "kind": "Deploy*",
            "name": "api",
            "jsonPointers": ["/spec/e"],
            "jqPathExpressions": [".own"],
        },
        {"kind": "Deployment", "jsonPointers": ["/spec/f"], "jqPathExpressions": [".core"]},
        {"group": "apps", "kind": "Deployment", "name": "*", "jsonPointers": ["/spec/g"]},
    )
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "api", "namespace": "web"}}
    body, live = (head | {"spec": dict.fromkeys("abcdefg", side)} for side in ("ours", "live"))
    merged = with_live_values(body, ref_of(body), live, settings.ignore_rules(application), ())
    assert [key for key, side in merged["spec"].items() if side == "live"] == list("bcde")
    assert settings.jq_expressions(application, ref_of(body)) == (".all", ".own")
    assert settings.jq_expressions(application, kinds.DEPLOYMENT.ref("web", "other")) == (".all",)
