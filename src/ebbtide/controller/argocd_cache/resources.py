"""An app's managed resources: each object as it is, as it is wanted, and as a sync would leave it. Pure."""

from collections.abc import Collection, Iterable

import msgspec

from ebbtide.controller.argocd_cache.masking import masked
from ebbtide.controller.argocd_cache.nodes import reference
from ebbtide.health import Health
from ebbtide.model import kinds
from ebbtide.model.censor.values import is_secret
from ebbtide.model.objects import Obj, resource_version_of, table, with_metadata
from ebbtide.model.refs import Ref
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.changes import Change, Verb, manager_for
from ebbtide.plan.changing.merging import merged
from ebbtide.plan.changing.replacing import NOISE
from ebbtide.plan.comparison import Compared
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.plan.state import PlanningState


class Managed(msgspec.Struct, array_like=True):
    """One object of a comparison. A Secret is not yet masked here."""

    ref: Ref
    live: Obj | None
    target: Obj | None = None
    hook: bool = False
    modified: bool = False
    predicted: Obj | None = None  # Only where it is modified, live and wanted.
    applied: Obj | None = None  # Likewise: the fields that earlier manifests set.
    health: Health | None = None


def managed(each: Compared, health: Health | None, state: PlanningState) -> Managed:
    change = None if each.hook or each.extra else state.changes.get(each.ref)
    target = change.body if change else None
    found = Managed(each.ref, each.live, target, each.hook, not each.synced, health=health)
    if change and each.live and not each.synced:
        _predict(found, change, each.live, state)
    return found


def _predict(found: Managed, change: Change, live: Obj, state: PlanningState) -> None:
    own = fields.applied(live, manager_for(change.goal, change.ref))
    applied = fields.union([own, fields.applied_by(live, fields.earlier_appliers(live))])
    trial = state.snapshot.trials.get(change.ref)
    # A dry run has the server's defaults, but does not show what taking the object over removes.
    if trial and trial.result and not change.dropped and change.verb is Verb.UPDATE:
        found.predicted = trial.result
    else:
        found.predicted = merged(change.agreed or change.body, live, applied)
    kept = {key: value for key, value in live["metadata"].items() if key in NOISE}  # No source changes these.
    found.predicted = with_metadata(found.predicted, **kept)
    found.applied = fields.extract(live, applied) if applied else None


def resource_diffs(objects: Iterable[Managed], sensitive_annotations: Collection[str]) -> list[Obj]:
    return [_diff(each, sensitive_annotations) for each in sorted(objects, key=lambda each: each.ref)]


def _diff(each: Managed, sensitive_annotations: Collection[str]) -> Obj:
    target, live, predicted = each.target, each.live, each.predicted
    normalised = live
    if live and predicted:
        normalised, predicted = (_noting(obj, each.applied) for obj in (live, predicted))
    if each.ref.kind == kinds.SECRET or is_secret(target or {}):
        shared = normalised is live
        target, live, normalised, predicted = masked(
            [target, live, None if shared else normalised, predicted], sensitive_annotations
        )
        normalised = live if shared else normalised
    live_text = _text(live)
    normalised_text = live_text if normalised is live else _text(normalised)
    return reference(each.ref) | {
        "targetState": _text(target),
        "liveState": live_text,
        "normalizedLiveState": normalised_text,
        "predictedLiveState": normalised_text if target and not each.modified else _text(predicted or target),
        "hook": each.hook,
        "modified": each.modified,
        "resourceVersion": resource_version_of(live),
    }


def _noting(obj: Obj, applied: Obj | None) -> Obj:
    """`argocd app diff` sees a removed field only by this annotation, which a server-side apply omits."""
    if not applied:
        return obj
    notes = {k: v for k, v in table(applied, "metadata.annotations").items() if k != LAST_APPLIED}
    metadata = table(applied, "metadata") | {"name": obj["metadata"]["name"], "annotations": notes}
    last = applied | {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    return with_metadata(obj, annotations=table(obj, "metadata.annotations") | {LAST_APPLIED: _text(last)})


def _text(obj: Obj | None) -> str:
    return msgspec.json.encode(obj).decode()
