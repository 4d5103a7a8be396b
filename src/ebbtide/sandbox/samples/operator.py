"""An operator for any one kind: each object stands for a cloud resource, which a finalizer protects."""

import argparse
import asyncio
import os
import signal
from contextlib import suppress
from functools import partial

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, dig, owner_uids, ref_of, terminating, text, uid_of
from ebbtide.model.resources import CRDS, DEPLOYMENTS, ROLES, SERVICE_ACCOUNTS
from ebbtide.sandbox.cluster import persist
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from ebbtide.sandbox.samples.runtime import Sample, owner_reference

_RELEASE_SECONDS = 3


class Operator(Sample):
    name = "sample-operator"

    def begin(self) -> None:
        options = self.options
        self.resource = custom_resource(options.group, options.kind, namespaced=not options.cluster_scoped)
        if options.create_crd:
            self.spawn(
                persist(lambda: self.cluster.ensure(CRDS, definition(self.resource)), "creating the CRD")
            )
        if options.webhook:
            from ebbtide.sandbox.samples.webhook import Webhook

            self.spawn(Webhook(self, self.resource).run())
        if options.child:
            self.spawn(self.rebuild_children())
        if options.hold_role:
            self.spawn(self.hold_own_rbac())
        self.finalize(self.resource, f"{options.group}/cleanup", self.provide, self.clean_up)

    async def provide(self, obj: Obj) -> None:
        if dig(obj, "status.observedGeneration") != obj["metadata"]["generation"]:
            await asyncio.sleep(self.options.ready_seconds)
        self.cloud.create(str(ref_of(obj)))
        if self.options.child:
            await self.make_child(obj)
        if not self.options.no_status:
            await self.report(self.resource, obj)

    async def clean_up(self, obj: Obj) -> None:
        self.cloud.delete(str(ref_of(obj)))

    async def make_child(self, obj: Obj) -> None:
        namespace = text(obj, "metadata.namespace") or self.namespace
        name = f"{obj['metadata']['name']}-child"
        metadata = {"namespace": namespace, "name": name, "ownerReferences": [owner_reference(obj)]}
        await self.cluster.ensure(self.options.child, {"metadata": metadata, "spec": {}})

    async def rebuild_children(self) -> None:
        """A child that goes while its parent stays comes back."""

        async def rebuild(child: Obj) -> None:
            _, namespace, name = ref_of(child)
            parent = await self.cluster.get(self.resource, namespace, name.removesuffix("-child"))
            if parent and uid_of(parent) in owner_uids(child) and not terminating(parent):
                await self.make_child(parent)

        async for child, gone in self.cluster.watch(self.options.child, metadata_only=True):
            if gone:
                self.spawn(persist(partial(rebuild, child), str(ref_of(child))))

    async def hold_own_rbac(self) -> None:
        """Keep a finalizer on a Role and the ServiceAccount, until stopped with the Deployment leaving."""
        finalizer = f"{self.options.group}/in-use"
        account = os.environ["POD_SERVICE_ACCOUNT"]
        # The account comes last, since the token dies with it.
        held = ((ROLES, self.options.hold_role), (SERVICE_ACCOUNTS, account))
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)

        def holder(resource: Resource, name: str) -> None:
            async def step(obj: Obj) -> None:
                if text(obj, "metadata.name") == name and not terminating(obj) and not stopping.is_set():
                    await self.hold(resource, obj, finalizer)

            self.reconcile(resource, step, self.namespace)

        async def release_if_leaving() -> None:
            # A Deployment's Pods are named DEPLOYMENT-HASH-SUFFIX.
            name = os.environ["POD_NAME"].rsplit("-", 2)[0]
            deployment = await self.cluster.get(DEPLOYMENTS, self.namespace, name)
            if deployment is None or terminating(deployment):
                for resource, name in held:
                    if obj := await self.cluster.get(resource, self.namespace, name):
                        await self.release(resource, obj, finalizer)

        for resource, name in held:
            holder(resource, name)
        await stopping.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(persist(release_if_leaving, "releasing RBAC"), _RELEASE_SECONDS)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _child(name: str) -> Resource:
    kind, _, group = name.partition(".")
    return custom_resource(group, kind)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", required=True)
    parser.add_argument("--kind", required=True, help="its plural must be its name in lower case, plus s")
    parser.add_argument("--cluster-scoped", action="store_true")
    parser.add_argument(
        "--ready-seconds", type=float, default=0, help="how long each object takes to be ready"
    )
    parser.add_argument("--no-status", action="store_true", help="never write a status")
    parser.add_argument("--child", type=_child, metavar="KIND.GROUP", help="give each object an owned child")
    parser.add_argument("--create-crd", action="store_true")
    parser.add_argument("--webhook", metavar="SERVICE", help="serve admission on this Service's address")
    parser.add_argument("--webhook-delay", type=float, default=0, help="seconds from ready to serving")
    parser.add_argument("--mutating", action="store_true")
    parser.add_argument(
        "--register-webhook", action="store_true", help="create the configuration, and restore it"
    )
    parser.add_argument("--hold-role", metavar="ROLE", help="finalize this Role and the ServiceAccount")
    Operator.main(parser)
