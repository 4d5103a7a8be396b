"""Dry runs: what an update would really change, and whether a refused one is immutable or just wrong."""

from dataclasses import replace

from ebbtide.engine.client_side import ClientSideApply, is_worth_trying
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, every, table, tables
from ebbtide.model.plan import Leftover
from ebbtide.model.snapshot import Trial
from ebbtide.plan.changing.adoption import after_adopting
from ebbtide.plan.changing.changes import Change, manager_for
from ebbtide.plan.changing.merging import suspects
from ebbtide.plan.changing.quotas import fits_in_place_of
from ebbtide.plan.changing.recreation import FORESEEN, may_be_immutable
from ebbtide.plan.changing.replacing import replacement
from ebbtide.plan.goals.normalise import normalise

_MOST_GUESSES = 20  # Dry runs that look for the leftovers of one object.


async def try_update(client: Client, change: Change) -> Trial:
    """An adoption and a replacement remove more than the apply does, so each has a dry run of its own."""
    trial = await _try_apply(client, change)
    if trial.result is None or change.goal.app.policy.comparing:  # Such a removal is no drift.
        return trial
    way = _client_side(client, change, change.body)
    if change.adopt and not trial.client_side:
        trial = replace(trial, adopted=await _try_adoption(way, change, trial.result))
    if change.replaces and (whole := await _try_replacement(way, change)):
        trial = replace(trial, replaced=whole.result)
    return trial


async def _try_adoption(way: ClientSideApply, change: Change, applied: Obj) -> Obj | None:
    """Adoption takes two writes, and no dry run builds on another, so one patch asks for the same end."""
    assert change.live is not None
    target = after_adopting(applied, change.live, way.manager, change.adopt, way.body)
    if target == applied:
        return None
    try:
        return await way.send(change.live, target, dry_run=True)  # The server puts its defaults back.
    except ApiError:
        return None


async def _try_apply(client: Client, change: Change) -> Trial:
    """By the first way that the server accepts: a server-side apply, a patch, or a permitted replacement."""
    way = _client_side(client, change, change.agreed or change.body)
    assert change.live is not None
    if _stops_being_headless(change):
        field = "spec.clusterIP"  # The server would accept the apply, and leave the Service as it is.
        return Trial(refusal=ApiError(422, FORESEEN, f"{field} may not change once set", [(field, "")]))
    if not change.client_side:
        try:
            return Trial(await client.apply(way.resource, way.body, manager=way.manager, dry_run=True))
        except ApiError as error:
            if not is_worth_trying(error):
                return Trial(refusal=error)
    trial = await _try_patch(way, change.live)
    if trial.refusal and trial.refusal.code == 422:
        trial = await _try_without_leftovers(way, change, trial) or trial
    if change.replaces and may_be_immutable(trial.refusal):
        trial = await _try_replacement(way, change) or trial
    return trial


def _client_side(client: Client, change: Change, body: Obj) -> ClientSideApply:
    assert change.wanted.resource is not None
    manager = manager_for(change.goal, change.ref)
    strict = not change.wanted.options.off("Validate")
    return ClientSideApply(
        client, change.wanted.resource, body, manager, change.adopt, strict, change.wanted.string_keys
    )


async def _try_patch(way: ClientSideApply, live: Obj, leftovers: tuple[Leftover, ...] = ()) -> Trial:
    try:
        return Trial(await way.patch(live, leftovers, dry_run=True), client_side=True, leftovers=leftovers)
    except ApiError as error:
        return Trial(refusal=error, leftovers=leftovers)


async def _try_without_leftovers(way: ClientSideApply, change: Change, refused: Trial) -> Trial | None:
    """Take out one suspect field at a time, and leave out those that answer some of the objections."""
    assert change.live is not None and refused.refusal is not None
    live, trial, tried = change.live, refused, list[Leftover]()
    while trial.refusal and len(tried) < _MOST_GUESSES:
        objected = [field for field, _ in trial.refusal.causes]
        found = suspects(objected, way.target(live, trial.leftovers), way.body, live)
        if (suspect := next((each for each in found if each not in tried), None)) is None:
            return None
        tried.append(suspect)
        guess = await _try_patch(way, live, (*trial.leftovers, suspect))
        if guess.refusal is None or 0 < len(guess.refusal.causes) < len(objected):
            trial = guess
    if trial.refusal:
        return None
    # Where an object could be created with those fields, the rule is against the change. Removing a
    # controller's field would only cheat that rule.
    fresh = normalise(way.target(live), change.ref, live["apiVersion"], {})
    objection = await _objection_to_creating(way, fresh)
    if not (objection and dict(objection.causes).keys() & dict(refused.refusal.causes)):
        return None
    return await _narrowed(way, live, trial)


async def _narrowed(way: ClientSideApply, live: Obj, trial: Trial) -> Trial:
    """Of a map that must give way, such as another manager's `limits`, keep the entries that can stay."""
    for whole in (each for each in trial.leftovers if isinstance(each.value, dict)):
        parts = [Leftover((*whole.path, key), value) for key, value in whole.value.items()]
        going = [*(each for each in trial.leftovers if each != whole), *parts]
        for part in parts[:_MOST_GUESSES] if len(parts) > 1 else ():
            guess = await _try_patch(way, live, tuple(each for each in going if each != part))
            if guess.refusal is None:
                trial, going = guess, list(guess.leftovers)
    return trial


async def _try_replacement(way: ClientSideApply, change: Change) -> Trial | None:
    live = change.live
    for _ in range(5):  # The object's status may be changing under us.
        if live is None:
            break
        try:
            whole = replacement(way.body, live)
            result = await way.client.replace(
                way.resource, whole, manager=way.manager, dry_run=True, strict=way.strict
            )
            return Trial(result, client_side=True)
        except ApiError as error:
            if error.code != 409:
                break
            live = await way.client.get(way.resource, change.ref.namespace, change.ref.name)
    return None


async def prove(client: Client, change: Change) -> ApiError | None:
    """What speaks against creating the object afresh, once the live one has gone."""
    body, live = change.wanted.body, change.live or {}
    if change.ref.kind == kinds.SERVICE:
        body = _without_own_ports(body, live)
    objection = await objection_to(client, change, body)
    # Quota is checked after all else, and still counts the object that is to go.
    return None if objection and fits_in_place_of(live, objection) else objection


async def _objection_to_creating(way: ClientSideApply, obj: Obj) -> ApiError | None:
    """The name is checked last, so a clash is a pass."""
    try:
        await way.client.create(way.resource, obj, dry_run=True, strict=way.strict)
    except ApiError as error:
        return None if error.reason == "AlreadyExists" else error
    return None


async def objection_to(client: Client, change: Change, body: Obj) -> ApiError | None:
    """What speaks against creating that object, which is of the change's kind."""
    return await _objection_to_creating(_client_side(client, change, body), body)


def _stops_being_headless(change: Change) -> bool:
    dropped = any(each == (("spec", "clusterIP"), "None", None) for each in change.drift)
    return (
        change.ref.kind == kinds.SERVICE
        and dropped
        and table(change.body, "spec").get("type") != "ExternalName"
    )


def _without_own_ports(service: Obj, live: Obj | None) -> Obj:
    """The node ports that the live Service holds will be free by the time that its successor asks."""
    held = [*every(live, "spec.ports.nodePort"), *every(live, "spec.healthCheckNodePort")]
    spec = {k: v for k, v in table(service, "spec").items() if k != "healthCheckNodePort" or v not in held}
    ports = [
        {k: v for k, v in port.items() if k != "nodePort" or v not in held} for port in tables(spec, "ports")
    ]
    return {**service, "spec": {**spec, "ports": ports}}
