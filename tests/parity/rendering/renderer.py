"""Rendering Applications with the real Argo CD, and with Ebbtide from the same cluster's settings."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from ebbtide import kube
from ebbtide.argo.application import Application
from ebbtide.controller.standalone import resolver_on
from ebbtide.model.errors import EbbtideError
from parity.twins import Results
from support.waiting import unique

REFUSED = "refused"

_TRACKING = "argocd.argoproj.io/tracking-id"
_SKIP = "argocd.argoproj.io/skip-reconcile"


class Case(NamedTuple):
    """Files, in a folder of the case's own, and the source that reads them. A list is several sources.

    A source's `repoURL` is the shared repository unless given. Its `path` starts from the case's folder,
    and is that folder unless the source is a `ref` or comes from elsewhere. `@app` and `@folder`, in a
    file's name or a source, stand for the Application's name and the folder.

    `expected` is REFUSED, or the objects' names with spaces between; None asks only for agreement.
    With `reconciled`, Argo CD's controller sees the Application first, and may tidy or refuse its spec.
    """

    files: dict
    source: dict | list = {}  # noqa: RUF012
    expected: str | None = None
    reconciled: bool = False
    project: str = "default"


class Refusal(str):
    """Equal to REFUSED, and prints its reason."""

    def __new__(cls, reason):
        refusal = super().__new__(cls, REFUSED)
        refusal.reason = reason
        return refusal

    def __repr__(self):
        return f"refused: {self.reason[-600:]}"


def names(rendered):
    return rendered if rendered == REFUSED else " ".join(obj["metadata"].get("name", "?") for obj in rendered)


def require_agreement(argocd, repository, cases):
    """Fails too where both tools agree, on something other than what a case is meant to show."""
    results = render_all(argocd, repository, cases)
    faults = [
        f"{name} ({cases[name].source}):\n  Argo CD: {_shown(argo)}\n  Ebbtide: {_shown(ebbtide)}"
        for name, (argo, ebbtide) in results.items()
        if _exactly(argo) != _exactly(ebbtide) or cases[name].expected not in (None, names(argo))
    ]
    assert not faults, f"{len(faults)} of {len(cases)} cases:\n" + "\n".join(faults)
    return results


def render_all(argocd, repository, cases):
    """The Results of each case, by its name."""
    apps, files = {}, {}
    for folder, case in cases.items():
        app = unique("render")
        files |= {f"{folder}/{path}".replace("@app", app): content for path, content in case.files.items()}
        apps[folder] = _application(argocd, repository, app, folder, case)
    repository.commit(files)
    argocd.kube.apply(list(apps.values()))
    try:
        with ThreadPoolExecutor(4) as pool:
            theirs = pool.map(lambda app: _by_argo_cd(argocd, app), apps.values())
            ours = asyncio.run(_by_ebbtide(argocd, apps.values()))
            return dict(zip(apps, map(Results, theirs, ours), strict=True))
    finally:
        for app in apps.values():
            argocd.kube.delete(app)


@contextmanager
def settings(argocd, data, name="argocd-cm"):
    argocd.kube.patch("ConfigMap", argocd.namespace, name, {"data": data})
    try:
        yield
    finally:
        argocd.kube.patch("ConfigMap", argocd.namespace, name, {"data": dict.fromkeys(data)})


def _application(argocd, repository, name, folder, case):
    def complete(source):
        source = json.loads(json.dumps(source).replace("@folder", folder).replace("@app", name))
        if "repoURL" in source:
            return source
        path = (
            {}
            if "ref" in source and "path" not in source
            else {"path": f"{folder}/{source.get('path', '.')}"}
        )
        return {"repoURL": repository.url, "targetRevision": "main", **source, **path}

    if isinstance(case.source, list):
        spec = {"source": None, "sources": list(map(complete, case.source))}
    else:
        spec = {"source": complete(case.source)}
    annotations = None if case.reconciled else {_SKIP: "true"}
    app = argocd.application(
        name, repository, "store", policy=None, annotations=annotations, project=case.project, **spec
    )
    del app["metadata"]["finalizers"]
    return app


def _by_argo_cd(argocd, app):
    name = app["metadata"]["name"]
    if "annotations" not in app["metadata"]:
        # The first comparison tidies the spec, and the second renders what is left of it.
        argocd.refresh(name)
        argocd.refresh(name)
        if "Error" in (conditions := argocd.conditions(name)):
            return Refusal(conditions)

    def answer():
        # The API server's informer may not have the Application yet.
        status, body = argocd.api(f"/api/v1/applications/{name}/manifests")
        return None if "permission denied" in body.get("message", "") and status == 403 else (status, body)

    status, body = argocd.kube.wait_until(answer)
    if status != 200:
        return Refusal(body["message"])
    return [_untracked(json.loads(each)) for each in body.get("manifests") or ()]


async def _by_ebbtide(argocd, apps):
    async def render(app):
        application = Application(app, argocd.namespace)
        try:
            async with places:
                resolved = await resolver.resolve(application, reading=True)
                revisions = await resolved.revisions(application.sources, 60)
                rendered = await resolved.render(application.sources, revisions)
        except EbbtideError as error:
            return Refusal(str(error))
        return [_untracked(manifest.body) for manifest in rendered.manifests]

    places = asyncio.Semaphore(4)
    async with (
        kube.connect(str(argocd.kube.sandbox.kubeconfig), None) as client,
        resolver_on(client, argocd.namespace) as resolver,
    ):
        return await asyncio.gather(*map(render, apps))


def _untracked(obj):
    """Argo CD stamps an object as it renders it, and Ebbtide when it plans."""
    metadata = dict(obj.get("metadata") or {})
    annotations = {
        key: value for key, value in (metadata.pop("annotations", None) or {}).items() if key != _TRACKING
    }
    return obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


def _shown(rendered):
    return repr(rendered) if rendered == REFUSED else f"{names(rendered)}: {_exactly(rendered)}"


def _exactly(rendered):
    """To Python, 1 equals True."""
    return json.dumps(rendered, sort_keys=True)
