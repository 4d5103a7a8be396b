"""Each kind of source once, from the Application to the cluster."""

import json
from base64 import b64encode
from functools import partial

from support.applications import App
from support.controller import Controller
from support.installation import IN_CLUSTER
from support.inventories import definition
from support.objects import config_map, manifest, secret
from support.repositories import LOGIN, PASSWORD
from support.servers import Proxy

TEMPLATE = (
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.name }}}, data: {key: {{ .Values.key }}}}"
)
CHART = {
    "chart/Chart.yaml": [{"apiVersion": "v2", "name": "chart", "version": "1.0.0"}],
    "chart/values.yaml": [{"name": "helm", "key": "default"}],
    "chart/templates/config.yaml": TEMPLATE,
}
JSONNET = "function(key) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'jsonnet'}, data: {key: key}}"


def typed_secret(controller, kind, **fields):
    obj = secret(controller.namespace, kind, **fields)
    obj["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": kind}
    return obj


def test_helm_kustomize_jsonnet_and_several_sources(tools, controller, git, repository, kube, namespace):
    deploy = partial(App, controller, repository, namespace)
    helm = deploy(CHART, source={"path": "chart", "helm": {"parameters": [{"name": "key", "value": "set"}]}})
    base = {"kustomization.yaml": [{"resources": ["c.yaml"]}], "c.yaml": [config_map(namespace, "ize")]}
    kustomize = deploy(base, source={"kustomize": {"namePrefix": "kustom"}})
    arguments = {"tlas": [{"name": "key", "value": "$ARGOCD_APP_NAMESPACE"}]}
    jsonnet = deploy({"main.jsonnet": JSONNET}, source={"directory": {"jsonnet": arguments}})
    values = git.repository(kube.unique("values"))
    values.commit({"prod.yaml": [{"name": "several", "key": "one"}]})
    sources = [
        helm.source | {"helm": {"valueFiles": ["$values/prod.yaml"]}},
        {"repoURL": values.url, "targetRevision": "main", "ref": "values"},
    ]
    several = deploy(None, sources=sources)

    types = [app.settled()["sourceType"] for app in (helm, kustomize, jsonnet)]
    assert types == ["Helm", "Kustomize", "Directory"]
    several.settled()
    names = ("helm", "kustomize", "jsonnet", "several")
    assert list(map(helm.value, names)) == ["set", "value", namespace, "one"]

    latest = values.commit({"prod.yaml": [{"name": "several", "key": "two"}]})
    helm.patch({"spec": {"source": {"helm": {"parameters": [{"name": "key", "value": "reset"}]}}}})
    several.until(lambda: (helm.value("helm"), several.value("several")) == ("reset", "two"))
    status = several.settled()
    assert status["sync"]["revisions"] == status["history"][-1]["revisions"] == [helm.revision, latest]
    assert status["sync"]["comparedTo"]["sources"] == sources


def test_a_chart_follows_the_clusters_version_and_apis(tools, repository, kube, namespace, tmp_path):
    class Upgraded(Proxy):
        version = "v1.33.0"

        def respond(self, handler, body):
            if handler.path == "/version":
                return handler.reply(200, json.dumps({"gitVersion": self.version}).encode())
            return super().respond(handler, body)

    group, cluster = f"{kube.unique('seen')}.example.com", Upgraded(kube.sandbox)
    seen = f"{{{{ .Capabilities.KubeVersion }}}}-{{{{ .Capabilities.APIVersions.Has `{group}/v1` }}}}"
    files = CHART | {"chart/templates/config.yaml": TEMPLATE.replace("{{ .Values.key }}", seen)}
    controller = Controller(kube, tmp_path)
    with cluster.serving(tmp_path) as controller.kubeconfig, controller:
        app = App(controller, repository, namespace, files, source={"path": "chart"}, policy=None)

        def noticed():
            app.until(lambda: app.status.get("sync", {}).get("status") == "OutOfSync")
            app.sync()
            app.settled()
            return app.value("helm")

        assert noticed() == "v1.33.0-false"
        cluster.version = "v1.34.0"
        assert noticed() == "v1.34.0-false"
        kube.apply([crd := definition(group, "Sight")])
        try:
            assert noticed() == "v1.34.0-true"
        finally:
            kube.delete(crd)
        assert noticed() == "v1.34.0-false"
        cluster.version = "v1.35.0"
        assert app.refresh()["sync"]["status"] == "OutOfSync"


def test_credentials_are_used_and_no_secret_value_is_shown(controller, git, repository, kube, namespace):
    value, token = "correct-horse-battery", "a-cluster-token"
    trust = manifest(
        "v1", "ConfigMap", controller.namespace, "argocd-tls-certs-cm", data=git.tls_certificates
    )
    cluster = typed_secret(
        controller, "cluster", server=IN_CLUSTER, config=json.dumps({"bearerToken": token})
    )
    kube.apply([trust, cluster])
    app = App(
        controller,
        repository,
        namespace,
        [secret(namespace, "login", key=value)],
        source={"repoURL": repository.https_url},
        policy={"automated": {"selfHeal": True}, "retry": {"limit": 0}},
    )
    app.warns("ComparisonError")
    kube.apply([typed_secret(controller, "repository", url=repository.https_url, **LOGIN)])
    shown = [app.settled()]
    assert "the credentials in the Secret cluster are unused" in app.conditions

    app.commit([secret(namespace, "login", key=value) | {"type": "kubernetes.io/dockerconfigjson"}])
    shown.append(app.warns("SyncError"))
    header = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"
    for body in (
        f"stringData: {{key: [{value}]}}",
        f"data: {{key: {value}}}",
        f'stringData: {{key: "{value}',
    ):
        revision = app.commit({"app.yaml": header + body})
        app.until(lambda revision=revision: app.refresh()["sync"].get("revision") == revision)
        app.ended()
        shown += [app.warns("Error"), app.status]

    everything = json.dumps([shown, app.events(), controller.logs()])
    hidden = (value, b64encode(value.encode()).decode(), PASSWORD, token)
    assert [each for each in hidden if each in everything] == []
