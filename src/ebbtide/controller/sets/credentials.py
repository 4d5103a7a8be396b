"""Keeping a cluster's Secret for as long as generated Applications rest on it."""

import asyncio
from dataclasses import dataclass, field

from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, clusters_in
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generators import tree
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import MANAGER
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, resource_version_of, table, terminating, text, texts
from ebbtide.model.resources import SECRETS
from ebbtide.tasks import gather

_PAUSE, _PAUSE_PER_APP = 0.1, 0.0002  # Seconds between reconciles, each of which goes through every app.


@dataclass
class CredentialsReconciler(Reconciler):
    """It has one key, for all the Secrets."""

    control: ControlPlane
    scope: Scope
    sets: SetStates
    _held: set[str] = field(default_factory=set)

    async def reconcile(self, name: str) -> Result:
        control = self.control
        if not self.scope.leads:
            return DONE
        secrets = {text(each, "metadata.name"): each for each in control.secrets}
        for lost in self._held - secrets.keys():  # It may only have lost its label.
            if obj := await control.client.get(SECRETS, control.namespace, lost, metadata_only=True):
                secrets[lost] = obj
        needed = self._needed(secrets) if self.scope.replaces_argocd else set()
        try:
            await gather(self._set(obj, each in needed) for each, obj in secrets.items())
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            return Result(retry=True)  # It has changed since it was read.
        self._held = needed
        await asyncio.sleep(_PAUSE + _PAUSE_PER_APP * len(control.applications))
        return DONE

    def _needed(self, secrets: dict[str, Obj]) -> set[str]:
        control, clusters = self.control, clusters_in(secrets.values())
        if not clusters:
            return set()
        generated = (app for appset in control.sets.values() for app in control.owned_by(appset).values())
        used = {cluster.secret for app in generated if (cluster := control.known_cluster(app))}
        # With two Secrets for one cluster, its apps have neither until the one that was deleted has gone.
        present = {(each.name, each.server) for each in clusters if not terminating(secrets[each.secret])}
        choosy = [
            each for each in control.sets.values() if "clusters" in dict(tree.walk(table(each.obj, "spec")))
        ]
        needed = set()
        for cluster in clusters:
            if not terminating(secrets[cluster.secret]):
                wanted = cluster.secret in used or bool(choosy)
            else:
                rests = cluster.secret in used or any(
                    self._may_rest_on(each, cluster.secret) for each in choosy
                )
                wanted = rests and (cluster.name, cluster.server) not in present
            needed.update([cluster.secret] if wanted else [])
        return needed

    def _may_rest_on(self, appset: ApplicationSet, secret: str) -> bool:
        """Whether any app that the set generated from that Secret is left, or the set cannot tell yet."""
        generation = self.sets.of(appset.key).generation
        tied = generation.tied.get(secret) if generation else None
        left = tied is None or any(appset.key_of(name) in self.control.applications for name in tied)
        return left and not appset.deleting

    async def _set(self, secret: Obj, held: bool) -> None:
        present = texts(secret, "metadata.finalizers")
        if held == (CREDENTIALS_FINALIZER in present) or (held and terminating(secret)):
            return
        finalizers = [name for name in present if name != CREDENTIALS_FINALIZER] + [
            CREDENTIALS_FINALIZER
        ] * held
        patch = {"metadata": {"finalizers": finalizers, "resourceVersion": resource_version_of(secret)}}
        await self.control.client.patch(
            SECRETS, self.control.namespace, text(secret, "metadata.name"), patch, manager=MANAGER
        )
