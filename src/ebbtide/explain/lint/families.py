"""Applications and ApplicationSets, rendered from local folders into the bundles that they deploy."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide.argo.application import RESOURCE, RESOURCES_FINALIZER, SET_RESOURCE, Application
from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER, clusters_in
from ebbtide.argo.configmap import ConfigMap
from ebbtide.argo.settings import helm_version
from ebbtide.explain.lint import sets
from ebbtide.explain.lint.bundles import Bundle, Member, Tool
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import EbbtideError, InputError, OutOfSight, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, ref_of, table, text, texts
from ebbtide.model.refs import Ref
from ebbtide.plan.offline import assume_discovery
from ebbtide.sources.checkouts import Checkouts
from ebbtide.sources.helm import DEFAULT_HELM_VERSION
from ebbtide.sources.kustomize import FILES
from ebbtide.sources.remote import Context

CONTROL_NAMESPACE = "argocd"
MAX_DEPTH = 50  # Of Applications within Applications.


def with_children(root: Bundle, manifests: list[Manifest], folders: Mapping[str, Path]) -> Discovery:
    """Fills the bundle, and those of its Applications and sets at any depth."""
    with TemporaryDirectory(prefix="ebbtide-") as cache:
        family = _Family(Checkouts(folders, Path(cache)))
        asyncio.run(family.render(manifests))
    return family.assemble(root, manifests)


class _Family:
    def __init__(self, checkouts: Checkouts) -> None:
        self._checkouts = checkouts
        self._objects: list[Obj] = []
        self._made: dict[Ref, list[Manifest]] = {}
        self._failed: dict[Ref, EbbtideError] = {}
        self._placed: set[Ref] = set()
        self._servers: dict[str, str] = {}
        self._helm_version = DEFAULT_HELM_VERSION

    async def render(self, manifests: list[Manifest]) -> None:
        """Sets wait until no Application is left, since one may bring the Secrets of their clusters."""
        apps: list[tuple[Manifest, int]] = []
        appsets: list[tuple[Manifest, int]] = []

        def note(found: Sequence[Manifest], depth: int) -> None:
            self._objects += [each.body for each in found]
            for each in found:
                if kind_of(each.body) == kinds.CONFIG_MAP and _key(each.body).name == "argocd-cm":
                    self._helm_version = helm_version(ConfigMap(table(each.body, "data")))
            for kind, pending in ((RESOURCE.kind, apps), (SET_RESOURCE.kind, appsets)):
                pending += [(each, depth) for each in found if kind_of(each.body) == kind]

        note(manifests, 0)
        while apps or appsets:
            owner, depth = (apps or appsets).pop()
            if (key := _key(owner.body)) in self._made or key in self._failed:
                continue
            try:
                if depth > MAX_DEPTH:
                    raise EbbtideError(f"Applications are nested more than {MAX_DEPTH} deep")
                self._made[key] = await self._render_one(owner)
            except EbbtideError as error:
                self._failed[key] = error
            else:
                note(self._made[key], depth + 1)

    async def _render_one(self, owner: Manifest) -> list[Manifest]:
        if kind_of(owner.body) == SET_RESOURCE.kind:
            settings = [each for each in self._objects if kind_of(each) in kinds.CONFIG]
            namespace = _key(owner.body).namespace
            generated = await sets.applications(owner.body, namespace, settings, self._checkouts.folders)
            return [replace(owner, body=body) for body in generated]
        app = Application(owner.body, _key(owner.body).namespace)
        if any("plugin" in source for source in app.sources):
            raise OutOfSight("its plugin is not supported, since Ebbtide runs no config management plugins")
        if app.problems:
            raise InputError(map(Problem, app.problems))
        context = Context(
            app.name, app.instance, app.destination.namespace, app.project, "", (), lambda _: {}
        )
        return await self._checkouts.render(app.sources, replace(context, helm_version=self._helm_version))

    def assemble(self, root: Bundle, manifests: list[Manifest]) -> Discovery:
        discovery = assume_discovery(self._objects)[0]
        self._servers = {each.name: each.server for each in clusters_in(self._objects)}
        # A folder may hold both Applications and what they deploy. That belongs to them alone.
        taken = {
            _place(each)
            for key, made in self._made.items()
            for each in made
            if key.kind == RESOURCE.kind and _key(each.body) != key
        }
        own = [each for each in manifests if _place(each) not in taken]
        while True:
            self._placed.clear()
            self._fill(root, own, discovery)
            # Applications that deploy each other would otherwise all be left out.
            owners = (each for each in manifests if _key(each.body) in self._made)
            lost = next((each for each in owners if _key(each.body) not in self._placed), None)
            if lost is None or lost in own:
                return discovery
            own.append(lost)

    def _fill(self, bundle: Bundle, manifests: Sequence[Manifest], discovery: Discovery) -> None:
        # An Application that deploys itself is in its own source, and is never deleted by itself.
        bundle.fill((each for each in manifests if _key(each.body) not in self._placed), discovery)
        owners = [each for each in bundle.members if each.ref.kind in (RESOURCE.kind, SET_RESOURCE.kind)]
        self._placed.update(_key(each.body) for each in owners)
        for member in owners:
            key = _key(member.body)
            member.unrendered = self._failed.get(key)
            if key in self._made:
                is_app = key.kind == RESOURCE.kind
                member.child = self._app(member) if is_app else sets.bundle_of(member)
                self._fill(member.child, self._made[key], discovery)
                if not is_app:
                    sets.number(member.child)

    def _app(self, owner: Member) -> Bundle:
        app = Application(owner.body, CONTROL_NAMESPACE)
        name = app.destination.name
        server = app.destination.server.rstrip("/") or self._servers.get(name, name)
        return Bundle(
            Tool.ARGO_CD,
            app.destination.namespace or "default",
            "" if server in (LOCAL_SERVER, LOCAL_NAME) else server,
            texts(owner.body, "spec.syncPolicy.syncOptions"),
            owner,
            cascades=app.cascades,
            foreground=f"{RESOURCES_FINALIZER}/background" not in app.finalizers,
            prunes=bool(app.automated and app.automated.prune),
        )


def _key(obj: Obj) -> Ref:
    return ref_of(obj)._replace(namespace=text(obj, "metadata.namespace") or CONTROL_NAMESPACE)


def _place(manifest: Manifest) -> tuple[str, int]:
    path = Path(manifest.origin.file)
    return os.path.realpath(path.parent if path.name in FILES else path), manifest.origin.line
