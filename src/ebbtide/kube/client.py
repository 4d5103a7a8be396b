"""The verbs of the Kubernetes API, on plain dictionaries."""

import builtins
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

from ebbtide.kube.cache import Cache
from ebbtide.kube.credentials import Credentials
from ebbtide.kube.discovery import discover
from ebbtide.kube.kubeconfig import load_credentials
from ebbtide.kube.listing import Keep, Selection, as_it_is, count, read_all
from ebbtide.kube.retry import Timing
from ebbtide.kube.transport import JSON, Request, Transport
from ebbtide.kube.watch import Watch, WatchEvent
from ebbtide.kube.wire import METADATA, encode, encode_for_apply, home_path, object_path, typed
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, dig, terminating, text
from ebbtide.model.version import VERSION

USER_AGENT = f"ebbtide/{VERSION}"

# An apply that creates an object ignores its resource version, and no object that exists has this one.
NO_OBJECT = "1"
_REVIEWS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/")  # They store nothing.


class Client:
    """One cluster. Start as many calls as you like at once: the client limits how many are in flight.

    A refusal raises ApiError, any other failure ClusterError, and a name that no object can have InputError.
    """

    def __init__(
        self, credentials: Credentials, *, user_agent: str = USER_AGENT, timing: Timing | None = None
    ) -> None:
        self._transport = Transport(credentials, user_agent, timing or Timing())
        self._made_with = credentials, user_agent, timing
        self.cache = Cache(self._transport)
        self.server = self._transport.server
        self.namespace = credentials.namespace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.cache.close()
        await self._transport.close()

    def twin(self) -> "Client":
        """Another client for the same cluster, whose requests never queue behind this one's."""
        credentials, user_agent, timing = self._made_with
        return Client(credentials, user_agent=user_agent, timing=timing)

    def fence(self, check: Callable[[], None]) -> None:
        """Have `check` called just before each try of each write. It stops the write by raising."""
        self._transport.before_writing = check

    @property
    def on_warning(self) -> Callable[[str], None] | None:
        """Called, in the task that made the request, with each warning from the server or kubeconfig."""
        return self._transport.on_warning

    @on_warning.setter
    def on_warning(self, callback: Callable[[str], None] | None) -> None:
        self._transport.on_warning = callback

    async def discover(self) -> Discovery:
        return await discover(self._transport)

    async def version(self) -> str:
        version = text(await self._transport.fetch(Request("GET", "/version")), "gitVersion")
        if not version:
            raise self._transport.not_kubernetes()
        return version

    async def get(
        self, resource: Resource, namespace: str, name: str, *, metadata_only: bool = False
    ) -> Obj | None:
        path = object_path(resource, namespace, name)
        found = await self._if_present(Request("GET", path, accept=METADATA if metadata_only else JSON))
        return None if found is None else typed(found, resource)

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        metadata_only: bool = False,
        labels: str = "",
        fields: str = "",
        keep: Keep = as_it_is,
    ) -> builtins.list[Obj]:
        objects, _ = await read_all(
            self._transport, Selection(resource, namespace, metadata_only, labels, fields), keep
        )
        return objects

    async def count(self, resource: Resource, namespace: str = "") -> int | None:
        return await count(self._transport, Selection(resource, namespace, metadata_only=True))

    def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        metadata_only: bool = False,
        labels: str = "",
        fields: str = "",
        keep: Keep = as_it_is,
    ) -> AsyncGenerator[WatchEvent[Obj]]:
        """`Listed`, then each change, and `Listed` again whenever changes were missed. It never ends.

        To stop, cancel the task that reads it, or wrap it in `contextlib.aclosing`.
        """
        selection = Selection(resource, namespace, metadata_only, labels, fields)
        return Watch(self._transport, selection, keep).events()

    async def apply(
        self, resource: Resource, body: Obj, *, manager: str, dry_run: bool = False, strict: bool = True
    ) -> Obj:
        """Server-side apply, taking over any field that another manager holds."""
        query = _write_options(manager, dry_run, strict) | {"force": "true"}
        request = Request(
            "PATCH", _path_of(resource, body), query, encode_for_apply(body), "application/apply-patch+yaml"
        )
        return await self._write(resource, request)

    async def create(
        self, resource: Resource, body: Obj, *, manager: str = "", dry_run: bool = False, strict: bool = True
    ) -> Obj:
        """A 409 can mean that this very call made the object, and that its reply was lost."""
        path = home_path(resource, text(body, "metadata.namespace"))
        harmless = dry_run or bool(text(body, "metadata.name"))
        request = Request(
            "POST", path, _write_options(manager, dry_run, strict), encode(body), repeatable=harmless
        )
        return await self._write(resource, request)

    async def replace(
        self, resource: Resource, body: Obj, *, manager: str = "", dry_run: bool = False, strict: bool = True
    ) -> Obj:
        request = Request(
            "PUT", _path_of(resource, body), _write_options(manager, dry_run, strict), encode(body)
        )
        return await self._write(resource, request)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Obj | builtins.list[Obj],
        *,
        manager: str = "",
        subresource: str = "",
        dry_run: bool = False,
        strict: bool | None = None,
    ) -> Obj:
        """A dictionary is a merge patch, and a list a JSON patch."""
        merge = isinstance(patch, dict)
        request = Request(
            "PATCH",
            object_path(resource, namespace, name, subresource),
            _write_options(manager, dry_run, strict),
            encode(patch),
            "application/merge-patch+json" if merge else "application/json-patch+json",
            repeatable=merge,  # A JSON patch may add or remove by position.
        )
        if subresource in ("", "status"):
            return await self._write(resource, request)
        return await self._transport.fetch(request)  # `scale` answers with a kind of its own.

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        uid: str = "",
        resource_version: str = "",
        propagation: str = "Background",
        grace: int | None = None,
        successor_too: bool = False,
    ) -> Obj | None:
        """The object if it lingers, or None if it is gone. A failed precondition raises ApiError 409."""
        wanted = {"uid": uid, "resourceVersion": resource_version}
        preconditions = {key: value for key, value in wanted.items() if value}
        options = {
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace,
            "preconditions": preconditions,
        }
        request = Request(
            "DELETE",
            object_path(resource, namespace, name),
            body=encode(options),
            # By name alone, a second try could hit a successor.
            repeatable=bool(preconditions) or successor_too,
        )
        ref = resource.kind.ref(namespace, name)
        known, answer = self.cache.get(ref), await self._if_present(request)
        if answer is not None and _lingers(answer):
            self.cache.wrote(resource, typed(answer, resource))
            return answer
        self.cache.deleted(ref, uid or (known.uid if known else ""))
        return None

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Any:
        """Any other call, to a path that is already quoted. Gives decoded JSON, or else text."""
        if not path.startswith("/"):
            raise ValueError("an API path starts with /")
        data = body if body is None or isinstance(body, bytes) else encode(body)
        method = method.upper()
        asks = method in ("GET", "HEAD") or path.startswith(_REVIEWS)
        request = Request(method, path, query or {}, data, content_type, accept, asks)
        return await self._transport.send(request)

    async def _write(self, resource: Resource, request: Request) -> Obj:
        stored = typed(await self._transport.fetch(request), resource)
        if not request.query["dryRun"]:
            self.cache.wrote(resource, stored)
        return stored

    async def _if_present(self, request: Request) -> Obj | None:
        try:
            return await self._transport.fetch(request)
        except ApiError as error:
            if error.code == 404:
                return None
            raise


@asynccontextmanager
async def connect(
    kubeconfig: str | Path | None = None, context: str | None = None, *, user_agent: str = USER_AGENT
) -> AsyncIterator[Client]:
    """A client for the cluster that kubectl would use. Nothing is sent until it is asked for something."""
    async with Client(load_credentials(kubeconfig, context), user_agent=user_agent) as client:
        yield client


def _path_of(resource: Resource, body: Obj) -> str:
    return object_path(resource, text(body, "metadata.namespace"), text(body, "metadata.name"))


def _write_options(manager: str, dry_run: bool, strict: bool | None) -> dict[str, str]:
    """Where `strict` is None, an unknown field draws the server's default, a warning."""
    return {
        "fieldManager": manager,
        "fieldValidation": {True: "Strict", False: "Ignore", None: ""}[strict],
        "dryRun": "All" if dry_run else "",
    }


def _lingers(answer: Obj) -> bool:
    """Some kinds answer with the object even as it is removed: with no grace left, and nothing holding it."""
    held = dig(answer, "metadata.finalizers") or (
        answer.get("kind") == "Namespace" and dig(answer, "spec.finalizers")
    )
    return terminating(answer) and bool(held or dig(answer, "metadata.deletionGracePeriodSeconds") != 0)
