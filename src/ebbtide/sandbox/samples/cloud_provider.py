"""Manages cloud resources for cluster-scoped objects, signing in as each one's ProviderConfig says."""

import argparse
from functools import partial

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, owner_uids, ref_of, table, text, uid_of
from ebbtide.model.resources import SECRETS
from ebbtide.sandbox.cluster import NotYet
from ebbtide.sandbox.samples.definitions import custom_resource
from ebbtide.sandbox.samples.runtime import Sample, owner_reference


class CloudProvider(Sample):
    name = "sample-cloud-provider"

    def begin(self) -> None:
        group = self.options.group
        self.configs = custom_resource(group, "ProviderConfig", namespaced=False)
        for kind in self.options.kind:
            resource = custom_resource(group, kind, namespaced=False)
            provide, clean_up = partial(self.provide, resource), partial(self.clean_up, resource)
            self.finalize(resource, f"{group}/managed-resource", provide, clean_up)

    async def provide(self, resource: Resource, obj: Obj) -> None:
        await self.sign_in(resource, obj)
        self.cloud.create(str(ref_of(obj)))
        if target := table(obj, "spec.writeConnectionSecretToRef"):
            metadata = {"namespace": target["namespace"], "name": target["name"]}
            secret = {
                "metadata": metadata | {"ownerReferences": [owner_reference(obj)]},
                "stringData": {"id": str(ref_of(obj))},
            }
            await self.cluster.ensure(SECRETS, secret)
        await self.report(resource, obj)

    async def clean_up(self, resource: Resource, obj: Obj) -> None:
        await self.sign_in(resource, obj)
        self.cloud.delete(str(ref_of(obj)))
        if target := table(obj, "spec.writeConnectionSecretToRef"):
            secret = await self.cluster.get(SECRETS, target["namespace"], target["name"])
            if secret and uid_of(obj) in owner_uids(secret):
                await self.cluster.delete(SECRETS, secret)

    async def sign_in(self, resource: Resource, obj: Obj) -> None:
        """Every call to the cloud reads the ProviderConfig and its credentials afresh."""
        if obstacle := await self.missing_credentials(text(obj, "spec.providerConfigRef.name") or "default"):
            await self.report(resource, obj, obstacle)
            raise NotYet(obstacle)

    async def missing_credentials(self, config_name: str) -> str:
        config = await self.cluster.get(self.configs, "", config_name)
        if config is None:
            return f"ProviderConfig {config_name} not found"
        namespace, name, key = (
            text(config, f"spec.credentials.secretRef.{f}") for f in ("namespace", "name", "key")
        )
        if not table(await self.cluster.get(SECRETS, namespace, name), "data").get(key):
            return f"no credentials in Secret {namespace}/{name}"
        return ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", required=True)
    parser.add_argument("--kind", action="append", required=True, help="a kind to manage; repeatable")
    CloudProvider.main(parser)
