"""Keeping a cluster's Secret for as long as generated Applications rest on it."""

import asyncio
import logging
from collections.abc import Callable, Set

from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, clusters_in
from ebbtide.argo.sets.generators import tree
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.store import MANAGER
from ebbtide.engine.reader import gather
from ebbtide.engine.records import SECRETS
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, table, terminating, text, texts

_PAUSE, _RETRY = 0.1, 2.0  # Seconds.

log = logging.getLogger("ebbtide")


class Credentials:
    """`tied` gives the apps of a set that come of a Secret, or None if the set cannot tell yet."""

    def __init__(
        self,
        control: ControlPlane,
        tied: Callable[[str, str], Set[str] | None],
        *,
        holds: bool,
        writes: Callable[[], bool],
    ) -> None:
        self._control, self._tied, self._holds, self._writes = control, tied, holds, writes
        self._woken = asyncio.Event()
        self._held: set[str] = set()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            try:
                if self._writes():
                    await self._look()
                await asyncio.sleep(_PAUSE)
            except ClusterError as error:
                log.info("a cluster Secret's finalizer could not be set yet: %s", error)
                await asyncio.sleep(_RETRY)
                self.wake()

    async def _look(self) -> None:
        control = self._control
        secrets = {text(each, "metadata.name"): each for each in control.secrets}
        for name in self._held - secrets.keys():  # It may only have lost its label.
            if obj := await control.client.get(SECRETS, control.namespace, name, metadata_only=True):
                secrets[name] = obj
        needed = self._needed(secrets) if self._holds else set()
        await gather(self._set(obj, name in needed) for name, obj in secrets.items())
        self._held = needed

    def _needed(self, secrets: dict[str, Obj]) -> set[str]:
        control, clusters = self._control, clusters_in(secrets.values())
        if not clusters:
            return set()
        generated = [
            app for app in map(control.application, control.applications) if app and control.set_of(app)
        ]
        used = {cluster.secret for app in generated if (cluster := control.known_cluster(app))}
        # With two Secrets for one cluster, its apps have neither until the one that was deleted has gone.
        present = {(each.name, each.server) for each in clusters if not terminating(secrets[each.secret])}
        choosy = [
            name for name, obj in control.sets.items() if "clusters" in dict(tree.walk(table(obj, "spec")))
        ]
        needed = set()
        for cluster in clusters:
            if not terminating(secrets[cluster.secret]):
                wanted = cluster.secret in used or bool(choosy)
            else:
                tied = [self._tied(name, cluster.secret) for name in choosy]
                rests = any(names is None or not names.isdisjoint(control.applications) for names in tied)
                wanted = (cluster.secret in used or rests) and (cluster.name, cluster.server) not in present
            needed.update([cluster.secret] if wanted else [])
        return needed

    async def _set(self, secret: Obj, held: bool) -> None:
        present = texts(secret, "metadata.finalizers")
        if held == (CREDENTIALS_FINALIZER in present) or (held and terminating(secret)):
            return
        finalizers = (
            [*present, CREDENTIALS_FINALIZER] if held else [n for n in present if n != CREDENTIALS_FINALIZER]
        )
        patch = {
            "metadata": {
                "finalizers": finalizers,
                "resourceVersion": text(secret, "metadata.resourceVersion"),
            }
        }
        await self._control.client.patch(
            SECRETS, self._control.namespace, text(secret, "metadata.name"), patch, manager=MANAGER
        )
