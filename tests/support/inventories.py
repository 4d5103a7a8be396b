"""Objects as Helm, Flux, kapp and Argo CD leave them, written from their documented formats."""

import base64
import copy
import gzip
import json

import yaml

from support.objects import config_map, manifest

FLUX, FLUX_HELM = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
ARGO = "argoproj.io/v1alpha1"
CASCADE = "resources-finalizer.argocd.argoproj.io"
IN_CLUSTER = "https://kubernetes.default.svc"


def marked(obj, labels=None, annotations=None, **metadata):
    obj = copy.deepcopy(obj)
    for key, values in (("labels", labels), ("annotations", annotations)):
        obj["metadata"][key] = obj["metadata"].get(key, {}) | (values or {})
    obj["metadata"] |= metadata
    return obj


def parts(obj):
    """Namespace, name, group and kind."""
    metadata = obj["metadata"]
    return metadata.get("namespace", ""), metadata["name"], obj["apiVersion"].rpartition("/")[0], obj["kind"]


def definition(group, kind):
    """A CRD with no schema, and with a status that anyone may write."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", f"{plural}.{group}", spec=spec)


def by_helm(obj, namespace, release):
    annotations = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace}
    return marked(obj, {"app.kubernetes.io/managed-by": "Helm"}, annotations)


def revision(namespace, name, objects, number=1, status="deployed", *, kind="Secret", hooks=()):
    release = {
        "name": name,
        "namespace": namespace,
        "version": number,
        "info": {"status": status},
        "manifest": "".join(f"---\n# Source: chart/templates/a.yaml\n{yaml.safe_dump(o)}" for o in objects),
        "hooks": [{"manifest": yaml.safe_dump(obj), "events": events} for obj, events in hooks],
    }
    stored = stored_release(namespace, name, gzip.compress(json.dumps(release).encode()), number, kind=kind)
    return marked(stored, {"status": status})


def stored_release(namespace, name, content, number=1, *, kind="Secret"):
    encoded = base64.b64encode(content)
    data = {"release": (base64.b64encode(encoded) if kind == "Secret" else encoded).decode()}
    stored = manifest("v1", kind, namespace, f"sh.helm.release.v1.{name}.v{number}", data=data)
    return marked(stored, {"owner": "helm", "name": name, "version": str(number)})


def by_flux(obj, namespace, name):
    return marked(obj, {f"{FLUX}/name": name, f"{FLUX}/namespace": namespace})


def kustomization(namespace, name, objects, **spec):
    ids = ["_".join(part.replace(":", "__") for part in parts(obj)) for obj in objects]
    status = {"inventory": {"entries": [{"id": each, "v": "v1"} for each in ids]}}
    return manifest(
        f"{FLUX}/v1", "Kustomization", namespace, name, spec={"prune": True, **spec}, status=status
    )


def helm_release(namespace, name, **spec):
    return manifest(f"{FLUX_HELM}/v1", "HelmRelease", namespace, name, spec={"interval": "1m", **spec})


def by_kapp(obj, label, **annotations):
    namespace, name, group, kind = parts(obj)
    annotations["identity"] = f"v1;{namespace}/{group}/{kind}/{name};{obj['apiVersion']}"
    named = {f"kapp.k14s.io/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return marked(obj, {"kapp.k14s.io/app": label}, named)


def kapp_app(namespace, name, label):
    spec = {
        "labelKey": "kapp.k14s.io/app",
        "labelValue": label,
        "usedGKs": [{"Group": "", "Kind": "ConfigMap"}],
    }
    spec["lastChange"] = {"namespaces": ["(cluster)", namespace]}
    return marked(config_map(namespace, name, spec=json.dumps(spec)), {"kapp.k14s.io/is-app": ""})


def by_argo(obj, instance, wave=None):
    namespace, name, group, kind = parts(obj)
    annotations = {"argocd.argoproj.io/tracking-id": f"{instance}:{group}/{kind}:{namespace}/{name}"}
    return marked(obj, None, annotations | ({"argocd.argoproj.io/sync-wave": str(wave)} if wave else {}))


def application(namespace, name, *, finalizers=(CASCADE,), server=IN_CLUSTER, source=None):
    spec = {
        "project": "default",
        "source": source or {"repoURL": "https://git.invalid/none", "path": "."},
        "destination": {"server": server, "namespace": namespace},
    }
    status = {"controllerNamespace": namespace}  # Another test may have left projects in `argocd`.
    return marked(
        manifest(ARGO, "Application", namespace, name, spec=spec, status=status), finalizers=list(finalizers)
    )


def owned(obj, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return marked(obj, ownerReferences=[reference | {"controller": True}])
