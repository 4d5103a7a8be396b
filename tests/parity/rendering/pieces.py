"""What the cases are built from."""

import json

import yaml

from support.repositories import config_map

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.name | default .Chart.Name | quote }}}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsInstall }} {{ .Release.Revision }}
  versions: {{ .Chart.Version }} {{ .Capabilities.KubeVersion }} {{ .Capabilities.HelmVersion.Version }}
"""
TEMPLATES = {"templates/report.yaml": TEMPLATE}

WEB = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web"},
    "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {
            "metadata": {"labels": {"app": "web"}},
            "spec": {
                "containers": [{"name": "web", "image": "web:1"}, {"name": "log", "image": "r.test/log"}]
            },
        },
    },
}


def as_yaml(name, **data):
    return yaml.safe_dump(config_map(name, **data))


def as_json(name, **data):
    return json.dumps(config_map(name, **data))


def as_jsonnet(name, data="{}"):
    return f"{{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: '{name}'}}, data: {data}}}"


def within(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def chart(name="app", *dependencies, **description):
    description = {"apiVersion": "v2", "name": name, "version": "1.0.0", **description}
    return {"Chart.yaml": [description | {"dependencies": list(dependencies)}], **TEMPLATES}


def kustomization(**fields):
    return {"kustomization.yaml": [{"resources": ["web.yaml"], **fields}], "web.yaml": [WEB]}


def component(name):
    head = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    return {"kustomization.yaml": [head | {"resources": ["a.yaml"]}], "a.yaml": as_yaml(name)}


def patch(field, value, **target):
    operation = {"op": "add", "path": f"/spec/{field}", "value": value}
    return {"target": {"kind": "Deployment", **target}, "patch": json.dumps([operation])}


def parameter(name, value, force_string=False):
    return {"name": name, "value": value} | ({"forceString": True} if force_string else {})
