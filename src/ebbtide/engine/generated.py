"""Reading what it takes to keep a chart's generated values: its live objects, and a second render."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ebbtide.engine import records
from ebbtide.engine.reader import Reader, read, read_refs
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.app import App, Request, Sync
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.manifest import Manifest, Render
from ebbtide.model.objects import Obj, kind_of, text, version_of
from ebbtide.model.record import Record
from ebbtide.model.refs import Ref
from ebbtide.plan.generated.keeping import Kept, keep
from ebbtide.plan.generated.rotation import answered, rotations, would_change
from ebbtide.plan.generated.values import differing
from ebbtide.plan.goals.discovery import find_loosely
from ebbtide.tasks import gather

_FEW = 8  # Objects of one kind that are read by name. A namespace's other Secrets may be many and large.


async def keep_generated(
    client: Client, discovery: Discovery, requests: Sequence[Request], stored: Mapping[str, records.Stored]
) -> tuple[list[Request], list[str], list[str]]:
    """The requests with live values in place of generated ones, and the notes and warnings that say so."""
    settled, notes, warnings = [], [], []
    for request in requests:
        app, record = request.app, stored.get(request.app.instance)
        renders = dict.fromkeys(each.render for each in app.manifests) if isinstance(request, Sync) else {}
        manifests = list(app.manifests)
        for render in filter(None, renders):
            keeper = _Keeper(Reader(client, discovery), app, record.record if record else None)
            found, kept = await keeper.settle(render)
            manifests = _replaced(manifests, render, found)
            notes += kept.notes
            warnings += kept.warnings
        settled.append(
            replace(request, app=replace(app, manifests=tuple(manifests))) if any(renders) else request
        )
    return settled, notes, warnings


def _replaced(manifests: list[Manifest], render: Render, settled: list[Manifest]) -> list[Manifest]:
    """A kind that the caller has left out of the render stays out."""
    wanted = {kind_of(each.body) for each in manifests if each.render is render}
    start = next(index for index, each in enumerate(manifests) if each.render is render)
    rest = [each for each in manifests[start:] if each.render is not render]
    return [*manifests[:start], *(each for each in settled if kind_of(each.body) in wanted), *rest]


class _Keeper:
    def __init__(self, reader: Reader, app: App, record: Record | None) -> None:
        self._reader, self._app, self._record = reader, app, record
        self._asked: set[Ref] = set()
        self._unreadable: dict[Ref, ApiError] = {}

    async def settle(self, render: Render) -> tuple[list[Manifest], Kept]:
        """Start from what was rendered, so a plan that is made again decides afresh."""
        first, live = render.manifests, self._reader.objects
        objects = self._objects(first)
        secrets = [(ref, body) for ref, body in objects if ref.kind == kinds.SECRET]
        await self._read(secrets)
        rotating, kept = rotations(secrets, live), Kept([body for _, body in objects], [], [])
        if rotating or any(
            ref in self._unreadable or would_change(body, live.get(ref), synced_before=bool(self._record))
            for ref, body in secrets
            if ref in self._asked
        ):
            if rotating:  # The controller keeps a render for long, and its values may be the live ones.
                first, other = await render.again(repr(rotating)), first
                objects = self._objects(first)
            else:
                other = await render.again()
            second = differing(first, other)
            await self._read(objects[index] for index in second)
            for ref in self._unreadable.keys() & {objects[index][0] for index in second}:
                raise ClusterError(f"cannot read {ref} to keep its generated values: {self._unreadable[ref]}")
            await self._read(each for each in objects if second and each[0].kind in kinds.CONFIG)
            unfinished = bool(self._record and self._record.operation)
            kept = keep(self._app, objects, second, live, rotating=rotating.keys(), unfinished=unfinished)
        return [
            Manifest(answered(body, live.get(ref)) if ref.kind == kinds.SECRET else body, each.origin, render)
            for each, (ref, _), body in zip(first, objects, kept.bodies, strict=True)
        ], kept

    def _objects(self, manifests: Sequence[Manifest]) -> list[tuple[Ref, Obj]]:
        objects = []
        for body in (each.body for each in manifests):
            resource = find_loosely(self._reader.discovery, kind_of(body), version_of(body))
            namespace = text(body, "metadata.namespace") or self._app.namespace
            namespace = namespace if resource is None or resource.namespaced else ""
            kind = resource.kind if resource else kind_of(body)
            objects.append((Ref(kind, namespace, text(body, "metadata.name")), body))
        return objects

    async def _read(self, objects: Iterable[tuple[Ref, Obj]]) -> None:
        """What the app's project forbids it is not read, nor what has no place to be looked for."""
        reader = self._reader
        versions = {
            ref: version_of(body)
            for ref, body in objects
            if ref.name and ref not in self._asked and not self._app.policy.forbids(ref)
            if (resource := reader.discovery.find(ref.kind)) and resource.namespaced == bool(ref.namespace)
        }
        self._asked.update(versions)
        await read_refs(reader, versions, _FEW)
        doubtful = (ref for ref in versions if (ref.kind, ref.namespace) in reader.unread)
        await gather(self._confirm_absent(ref) for ref in doubtful if ref not in reader.objects)

    async def _confirm_absent(self, ref: Ref) -> None:
        """To take an object that could not be read for absent would replace its values."""
        resource = self._reader.discovery.find(ref.kind)
        assert resource is not None
        try:
            if found := await read(self._reader.client, resource, ref):
                self._reader.objects[ref] = found
        except ApiError as error:
            self._unreadable[ref] = error
