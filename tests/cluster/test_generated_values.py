"""Charts that look things up and make things up, and sources that fall silent, through the real Helm."""

import base64
import json
import shutil

import pytest
import yaml
from cryptography import x509

import ebbtide as api
from support.applications import App
from support.kube import EBBTIDE
from support.objects import config_map

CHART = "{apiVersion: v2, name: chart, version: 1.0.0}"
LOOKUP = """
{{ $old := lookup "v1" "Secret" .Release.Namespace "key" }}
apiVersion: v1
kind: Secret
metadata: {name: key}
data: {key: {{ if $old }}{{ $old.data.key }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data: {key: {{ dig "data" "key" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }} }
"""
HOOK = """---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: post-install}}}
"""
RANDOM = """
{{- $ca := genCA "ca" 365 }}
{{- $pair := genSignedCert "web" nil (list "web.svc") 365 $ca }}
{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ b64enc $pair.Cert }}, tls.key: {{ b64enc $pair.Key }} }
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: "{{ $password }}", url: "db://app:{{ $password }}@{{ .Values.host | default "one" }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: trust}
data: {ca: {{ quote $ca.Cert }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum/secret: "{{ printf "%s." $password | sha256sum }}"}}
    spec: {containers: [{name: c, image: example.com/web, envFrom: [{secretRef: {name: db}}]}]}
"""


def files(template):
    return {"Chart.yaml": CHART, "templates/all.yaml": template}


@pytest.fixture
def chart(tools, tmp_path):
    def write(template):
        (tmp_path / "chart/templates").mkdir(parents=True, exist_ok=True)
        for name, text in files(template).items():
            (tmp_path / "chart" / name).write_text(text)
        return tmp_path / "chart"

    return write


def state(kube, namespace):
    """The generated values of RANDOM, which must fit each other."""
    found = {
        key: base64.b64decode(value).decode()
        for name in ("tls", "db")
        for key, value in kube.get("Secret", namespace, name)["data"].items()
    }
    found |= kube.get("ConfigMap", namespace, "trust")["data"]
    found |= kube.get("Deployment", namespace, "web")["spec"]["template"]["metadata"]["annotations"]
    served, authority = (x509.load_pem_x509_certificate(found[key].encode()) for key in ("tls.crt", "ca"))
    served.verify_directly_issued_by(authority)
    assert found["password"] in found["url"]
    return found


def changed(before, after):
    return {key for key in before if before[key] != after[key]}


def rotate(kube, namespace, text):
    kube.patch("Secret", namespace, "db", {"metadata": {"annotations": {"ebbtide.dev/rotate": text}}})


def test_lookup_sees_the_cluster_that_the_command_names(kube, trial, chart, tmp_path, monkeypatch):
    config = yaml.safe_load(kube.sandbox.kubeconfig.read_text())
    context, config["current-context"] = config["current-context"], "elsewhere"
    (tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.setenv("HELM_KUBECONTEXT", "elsewhere")
    monkeypatch.setenv("HELM_KUBETOKEN", "wrong")
    kube.create(config_map(trial.namespace, "outside"))
    flags = ("-f", chart(LOOKUP + HOOK), "--kubeconfig", tmp_path / "config", "--context", context)

    trial.run("sync", *flags)
    assert kube.get("ConfigMap", trial.namespace, "seen")["data"] == {"key": "value"}
    assert kube.exists("ConfigMap", trial.namespace, "hook")
    mark = kube.mark()
    trial.run("sync", *flags)
    assert not kube.writes(mark, agent=EBBTIDE)

    # Helm 4 would refuse a kind that the cluster has yet to serve.
    chart(LOOKUP + "---\n{apiVersion: later.example.com/v1, kind: Later, metadata: {name: a}}")
    assert "Later" in trial.run("plan", *flags, "-o", "SkipDryRunOnMissingResource=true").text


async def test_lookup_sees_the_cluster_of_a_plan_in_python(kube, trial, chart):
    kube.create(config_map(trial.namespace, "outside"))
    app = api.load(trial.name, folder := chart(LOOKUP), namespace=trial.namespace)
    shutil.rmtree(folder)
    async with api.connect() as cluster:
        async for _ in cluster.run(await cluster.plan(api.Sync(app)), timeout=60):
            pass
        assert kube.get("ConfigMap", trial.namespace, "seen")["data"] == {"key": "value"}
        assert not (await cluster.plan(api.Sync(app))).has_changes


def test_generated_values_stay_until_they_are_rotated(kube, trial, chart):
    def sync(*flags):
        trial.run("sync", "-f", source, *flags)
        return state(kube, trial.namespace)

    source = chart(RANDOM)
    first, mark = sync(), kube.mark()
    plan = trial.run("plan", "-f", source, "--exit-code").text
    assert "keep their live values" in plan and first["password"] not in plan
    assert sync() == first and not kube.writes(mark, agent=EBBTIDE)

    moved = sync("--set", "host=two")
    assert changed(first, moved) == {"url", "checksum/secret"} and moved["url"].endswith("@two")

    rotate(kube, trial.namespace, "once")
    kube.delete("ConfigMap", trial.namespace, "trust")
    rotated = sync()
    assert changed(first, rotated) == first.keys()
    assert sync() == rotated


async def test_a_chart_is_rendered_again_only_when_a_secret_would_change(kube, trial, chart):
    async def renders(password):
        app = api.load(trial.name, source, namespace=trial.namespace, helm_set=[f"password={password}"])
        render, calls = app.manifests[0].render, []
        repeat, render.repeat = render.repeat, lambda: calls.append(1) or repeat()
        async for _ in cluster.run(await cluster.plan(api.Sync(app)), timeout=60):
            pass
        return 1 + len(calls)

    source = chart(
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {p: {{ .Values.password }} }}"
    )
    async with api.connect() as cluster:
        assert [await renders(password) for password in ("one", "one", "two")] == [1, 1, 2]
    assert kube.get("Secret", trial.namespace, "s")["data"] == {"p": base64.b64encode(b"two").decode()}


def test_an_application_is_blind_keeps_its_values_and_ends_synced(
    tools, controller, repository, kube, namespace
):
    kube.create(config_map(namespace, "outside"))
    app = App(controller, repository, namespace, files(f"{RANDOM}---\n{LOOKUP}"))
    app.settled()
    first, key = state(kube, namespace), kube.get("Secret", namespace, "key")["data"]
    assert app.value("seen") == "nothing"

    rotate(kube, namespace, "once")  # The render that the controller holds has the live password.
    app.until(lambda: "ebbtide.dev/rotated" in kube.get("Secret", namespace, "db")["metadata"]["annotations"])
    app.settled()
    rotated = state(kube, namespace)
    assert changed(first, rotated) == {"password", "url", "checksum/secret"}

    assert app.refresh("hard")["sync"]["status"] == "Synced"
    kube.patch("ConfigMap", namespace, "seen", {"data": {"key": "drifted"}})
    app.until(lambda: app.value("seen") == "nothing")
    app.settled()
    assert state(kube, namespace) == rotated and kube.get("Secret", namespace, "key")["data"] == key


@pytest.mark.parametrize("pruning", ["--prune", "--prune-unreferenced-config"])
def test_one_silent_source_stops_pruning(kube, trial, pruning):
    base, more = (config_map(trial.namespace, name) for name in ("base", "more"))
    flags = (trial.source([base]), "-f", "-")
    trial.run("sync", *flags, stdin=json.dumps(more))
    said = trial.run("sync", *flags, pruning, code=1).text
    assert "standard input is empty" in said and "--allow-empty" in said
    trial.run("sync", *flags)
    assert kube.exists(more)
    trial.run("sync", *flags, pruning, "--allow-empty")
    assert not kube.exists(more)


def test_one_silent_source_stops_automated_pruning(controller, repository, kube, namespace):
    base, more = (config_map(namespace, name) for name in ("base", "more"))
    repository.commit({"a/app.yaml": [base], "b/app.yaml": [more]})
    source = {"repoURL": repository.url, "targetRevision": "main"}
    sources = [source | {"path": "a"}, source | {"path": "b"}, source | {"ref": "values"}]
    app = App(controller, repository, namespace, None, sources=sources)
    app.settled()
    repository.commit({"a/app.yaml": [base], "b/app.yaml": "# Nothing.\n"})
    assert "source 3" not in controller.wait_condition(app.name, "source 2") and kube.exists(more)
    app.patch({"spec": {"syncPolicy": {"automated": {"allowEmpty": True}}}})
    kube.wait_gone(more)
