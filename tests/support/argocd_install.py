"""Argo CD as an app: a small install in the shape of the real one, whose Pods run the real programs.

As in the real install, no manifest says that the controllers call the repo server or Redis.
"""

import json
import secrets
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from ebbtide.argo.install import manifests
from ebbtide.sandbox import Sandbox, argocd, binaries
from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, NAMESPACE, REDIS, REPO_SERVER, SET_CONTROLLER
from support.argocd import pinned_argocd
from support.installation import project
from support.kube import Kube
from support.objects import deployment, grant, manifest, namespace_object, only, rule, service

ARGOCD_IMAGE, REDIS_IMAGE = "tests.ebbtide.dev/argoproj/argocd", "tests.ebbtide.dev/library/redis"
_RUNNING = (REDIS, REPO_SERVER, *argocd.CONTROLLERS)
_GROUP, _READ, _WRITE = "argoproj.io", "get list watch", "get list watch create update patch delete"


def parts_in(folder):
    with pinned_argocd():
        parts = argocd.Parts(folder / "argocd", binaries.locate(*argocd.PROGRAMS))
    parts.make_folders()
    return parts


@contextmanager
def cluster_for_argocd(folder, parts=None):
    """A fresh cluster whose node runs Argo CD's programs for its Pods, each with its Pod's own rights."""
    parts = parts or parts_in(folder)
    with pinned_argocd():
        recipes = {
            part: (list(map(str, parts.command(part))), parts.environment(part), parts.address(part))
            for part in _RUNNING
        }
        (path := folder / "recipes.json").write_text(json.dumps(recipes))
        command = [sys.executable, Path(__file__).with_name("argocd_pod.py"), path]
        images = dict.fromkeys((ARGOCD_IMAGE, REDIS_IMAGE), command)
        with (
            Sandbox(folder / "sandbox", audit=True, images=images, lean=True) as sandbox,
            closing(Kube(sandbox)) as kube,
        ):
            yield kube


def install():
    settings = [
        *(manifest("v1", "ConfigMap", NAMESPACE, f"argocd-{name}") for name in ("cm", "cmd-params-cm")),
        manifest(
            "v1", "Secret", NAMESPACE, "argocd-secret", stringData={"server.secretkey": secrets.token_hex()}
        ),
    ]
    for obj in settings:
        obj["metadata"]["labels"] = {"app.kubernetes.io/part-of": "argocd"}
    common = [rule("", "secrets configmaps", _READ), rule("", "events", "create list patch")]
    applications = rule(_GROUP, "applications applicationsets appprojects", _WRITE)
    sets = [
        rule(_GROUP, "applications applicationsets applicationsets/finalizers", _WRITE),
        rule(_GROUP, "applicationsets/status", "get patch update"),
        rule(_GROUP, "appprojects", _READ),
    ]
    everything = [rule("*", "*", "*"), {"nonResourceURLs": ["*"], "verbs": ["*"]}]
    return [
        namespace_object(NAMESPACE),
        *only(manifests(NAMESPACE), "CustomResourceDefinition"),
        *settings,
        *_part("argocd-redis", REDIS, image=REDIS_IMAGE),
        *_part(REPO_SERVER, REPO_SERVER),
        *_part(APPLICATION_CONTROLLER, APPLICATION_CONTROLLER, [*common, applications], kind="StatefulSet"),
        *grant(APPLICATION_CONTROLLER, NAMESPACE, APPLICATION_CONTROLLER, everything),
        *_part(SET_CONTROLLER, SET_CONTROLLER, [*common, *sets]),
        *grant(SET_CONTROLLER, NAMESPACE, SET_CONTROLLER, [*common, *sets]),
        project(NAMESPACE, "default"),
    ]


def _part(name, program, rules=(), *, image=ARGOCD_IMAGE, kind="Deployment"):
    workload = deployment(
        NAMESPACE, name, kind=kind, image=image, args=[f"/usr/local/bin/{program}"], account=name
    )
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container |= {"name": name, "readinessProbe": {"tcpSocket": {"port": 8080}}}
    return [
        manifest("v1", "ServiceAccount", NAMESPACE, name),
        *(grant(name, NAMESPACE, name, rules, namespace=NAMESPACE) if rules else ()),
        service(NAMESPACE, name),
        workload,
    ]
