"""Dry runs of the new objects in a sync that prunes: which would fail, and which old object is in the way."""

from collections.abc import Mapping, Sequence

from ebbtide.engine.trials import objection_to
from ebbtide.kube import Client
from ebbtide.model.errors import ApiError
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import with_metadata
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing.changes import Change
from ebbtide.plan.changing.quotas import fits_in_place_of, is_over_quota
from ebbtide.plan.changing.rivals import Candidates, Probes, denial, lookalike
from ebbtide.plan.goals.normalise import normalise
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.tasks import gather


async def try_creations(
    client: Client,
    fresh: Sequence[Change],
    targets: Mapping[Ref, Deletion],
    snapshot: Snapshot,
    refused: Mapping[Ref, ApiError],
) -> tuple[dict[Ref, ApiError], dict[Ref, tuple[Ref, ...]]]:
    """The snapshot's `objections` and `rivals`. `refused` is what this operation has met in earnest."""
    errors = await gather(objection_to(client, change, change.body) for change in fresh)
    foreseen = {change.ref: error for change, error in zip(fresh, errors, strict=True) if error}
    objections = {change.ref: refused[change.ref] for change in fresh if change.ref in refused} | foreseen
    failing = [change for change in fresh if change.ref in objections]
    pruned = grouped(
        (each.goal.app.instance, ref) for ref, each in targets.items() if each.cause is Cause.PRUNE
    )
    candidates = {
        app: Candidates({ref: snapshot.objects[ref] for ref in pruned[app]}, snapshot.discovery)
        for app in {change.goal.app.instance for change in failing}
    }

    async def rivals_of(change: Change) -> list[Ref]:
        error, olds = objections[change.ref], candidates[change.goal.app.instance]
        if is_over_quota(error):
            return []
        if change.ref not in foreseen:  # This admission lets dry runs pass, so only its words tell.
            return olds.blamed(error, change.ref, change.body)
        return await _probe(client, change, error, olds) if denial(error) is not None else []

    rivals = dict(zip((change.ref for change in failing), await gather(map(rivals_of, failing)), strict=True))
    taken = {old for olds in rivals.values() for old in olds}
    for change in failing:
        if is_over_quota(error := objections[change.ref]):
            rivals[change.ref] = _room_for(change, error, candidates[change.goal.app.instance], taken)
            taken.update(rivals[change.ref])
    return objections, {new: tuple(olds) for new, olds in rivals.items() if olds}


async def _probe(client: Client, change: Change, error: ApiError, olds: Candidates) -> list[Ref]:
    new, body = change.ref, change.body
    for old in olds.like(new, body, error):
        live, stamp = olds.objects[old], change.goal.app.stamp(old)
        renamed = normalise(body, old, body["apiVersion"], stamp)
        manifests = (
            renamed,
            with_metadata(renamed, name=lookalike(old.name)),
            normalise(live, old, body["apiVersion"], stamp),
        )
        found = await gather(objection_to(client, change, each) for each in manifests)
        # Quota is checked after all else, and still counts the old object.
        probes = Probes(*(None if each and fits_in_place_of(live, each) else each for each in found))
        if rivals := olds.in_the_way(new, body, error, old, probes):
            return rivals
    return [old for old in olds.blamed(error, new, body) if old.kind != new.kind]


def _room_for(change: Change, error: ApiError, olds: Candidates, taken: set[Ref]) -> list[Ref]:
    """An old object whose share of the quota is enough. No two new objects count on the same one."""
    near = (old for old in olds.like(change.ref, change.body, error) if old.namespace == change.ref.namespace)
    return [old for old in near if old not in taken and fits_in_place_of(olds.objects[old], error)][:1]
