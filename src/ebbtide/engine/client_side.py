"""Client-side apply, as kubectl does it: a creation, or a three-way patch."""

from collections.abc import Set
from dataclasses import dataclass

from ebbtide.kube import Client
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, dig, resource_version_of, text, with_metadata
from ebbtide.model.plan import Leftover
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.last_applied import annotated, describe
from ebbtide.plan.changing.merging import (
    merge_patch,
    merged,
    names_other_versions,
    without,
)
from ebbtide.plan.changing.replacing import with_replicas

# Refusals that the other way of applying could be spared. A server-side apply answers 500 to a manifest or
# managed fields that do not fit the schema, and an aggregated API that lacks it answers 405 or 415.
_OF_THE_METHOD = (400, 403, 405, 415, 422, 500)
_UNREACHABLE = ("failed calling webhook", "conversion webhook for")


def is_worth_trying(refusal: ApiError) -> bool:
    """Whether a client-side apply might succeed where a server-side one was refused so."""
    return refusal.code in _OF_THE_METHOD and not any(words in refusal.message for words in _UNREACHABLE)


@dataclass(frozen=True, slots=True)
class ClientSideApply:
    client: Client
    resource: Resource
    body: Obj
    manager: str
    adopt: Set[str] = frozenset()  # Managers whose fields the body decides too.
    strict: bool = True
    string_keys: tuple[str, ...] = ()

    @property
    def _annotated(self) -> Obj:
        return annotated(self.body, describe(self.body, self.string_keys))

    async def create(self, *, replicas: int | None = None) -> Obj:
        """`replicas` are those of an autoscaler, and so do not count as applied."""
        obj = with_replicas(self._annotated, replicas)
        return await self.client.create(self.resource, obj, manager=self.manager, strict=self.strict)

    def target(self, live: Obj, leftovers: tuple[Leftover, ...] = ()) -> Obj:
        """The object that a patch asks for."""
        applied = fields.union([fields.applied(live, self.manager), fields.applied_by(live, self.adopt)])
        obj = without(merged(self._annotated, live, applied), leftovers)
        if not fields.entries(live):
            return obj
        entries = fields.adopted(live, self.manager, self.adopt, self.body, operation="Update")
        return with_metadata(obj, managedFields=entries)

    async def patch(self, live: Obj, leftovers: tuple[Leftover, ...] = (), *, dry_run: bool = False) -> Obj:
        """Unless it is a dry run, this fails with a conflict if the object has changed since it was read."""
        target = self.target(live, leftovers)
        if names_other_versions(target):
            # The server discards all managed fields when it cannot convert the object to one's version.
            result = await self.send(live, target, dry_run=True)
            if not dig(result, "metadata.managedFields"):
                target = {
                    **target,
                    "metadata": {**target["metadata"], "managedFields": fields.current(target)},
                }
        return await self.send(live, target, dry_run=dry_run)

    async def send(self, live: Obj, target: Obj, *, dry_run: bool) -> Obj:
        # The kind tells the transport that a refusal may quote a Secret.
        patch = merge_patch(live, target) | {"kind": live["kind"]}
        if not dry_run:
            patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": resource_version_of(live)}
        namespace, name = text(live, "metadata.namespace"), text(live, "metadata.name")
        try:
            return await self.client.patch(
                self.resource,
                namespace,
                name,
                patch,
                manager=self.manager,
                dry_run=dry_run,
                strict=self.strict,
            )
        except ApiError as error:
            if all(field != "patch" for field, _ in error.causes):
                raise
            # To a patch that it cannot decode, the server answers with the whole object and then the fault.
            raise ApiError(400, "BadRequest", error.message.rpartition('": ')[2]) from None
