"""The judge's answer, fitted to the order in which the deleting tool works.

Argo CD prunes before it applies, and applies nothing once a prune has failed. It and Helm replace some
objects by deleting them first. A refusal there would keep out the very change that ends the need.
"""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_HOOK, HELM_RELEASE_NAME, HOOK
from ebbtide.model.objects import Obj, annotation, dig, terminating, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs import keys
from ebbtide.plan.holding.holds import Hold, Question, setting_of
from ebbtide.protect import waves
from ebbtide.protect.entries import by_name_anywhere, note_of
from ebbtide.protect.judge import Judge
from ebbtide.protect.store import Store, applications_of, body_of, deployers

# How long a Namespace waits for its controllers. A longer clean-up may be waiting for something in it.
_NAMESPACE_WAITS = timedelta(seconds=10)
# A hold on one of these may rest on more than the judge follows, and so may lift with no word from it.
WAITING = frozenset({kinds.CLAIM, kinds.NAMESPACE, kinds.VOLUME})


def hold_on(
    store: Store, judge: Judge, question: Question, now: datetime, refused: Collection[Ref] = ()
) -> Hold | None:
    """`refused` has the objects whose deletion was refused a moment ago."""
    ref = question.ref
    if hold := judge.hold_on(question):
        return None if _makes_way(store, ref, hold.holder) else hold
    if ref.kind in (kinds.CLAIM, kinds.VOLUME):
        return _hold_for_user(store, judge, question, refused)
    return _hold_for_controllers(store, judge, question, now) if ref.kind == kinds.NAMESPACE else None


def how_to_finish(store: Store, ref: Ref, holder: Ref) -> str:
    """What gets the object deleted after its hold has lifted."""
    if waves.goes_later(store, holder, ref):
        first = note_of(store.get(holder)).claim or holder
        return f"Argo CD goes on, but its waves put {first} last, so delete that by hand"
    if any(each.get("operation") for each in _applications(store, ref)):
        # No refresh brings a retry forward, or starts another sync of a revision whose sync has failed.
        return "Argo CD prunes it at this sync's next retry, or with no retry left, when it is synced again"
    if annotation(body_of(store, ref), HELM_RELEASE_NAME) and not any(deployers(store, ref)):
        return (
            "helm finishes when it is run again, except that an upgrade by Helm 3 leaves it to kubectl delete"
        )
    return "Argo CD and Flux try again by themselves and helm and kubectl finish when they are run again"


def _makes_way(store: Store, ref: Ref, holder: Ref) -> bool:
    """Whether the object is being deleted so that its successor can be made."""
    obj = body_of(store, ref)
    is_hook = bool(annotation(obj, HOOK) not in ("", "Skip") or annotation(obj, HELM_HOOK))
    application = next(_applications(store, ref), None)
    if application is None:
        return is_hook  # Helm deletes a hook only to make it again, or once it has run.
    if not (operation := application.get("operation")):
        return False
    options, pruned = waves.options_for(operation, obj), waves.out_of_sync(operation)
    forced = any(dig(operation, f"sync.syncStrategy.{each}.force") for each in ("apply", "hook"))
    if is_hook or (not pruned.get(ref) and (forced or options.on("Force"))):
        return True
    if not dig(operation, "sync.prune") or options.on("PruneLast"):
        return False
    if pruned.get(holder) or note_of(store.get(holder)).terminating:
        return False  # The hold will lift with nothing applied.
    if _revisions(operation, "sync") - _revisions(operation, "compared"):
        # As in a rollback, the status is of another revision. Config is what nearly every revision renames.
        return ref.kind in kinds.CONFIG
    return bool(pruned.get(ref)) and not all(pruned.values())


def _hold_for_controllers(store: Store, judge: Judge, question: Question, now: datetime) -> Hold | None:
    """Have Argo CD delete a Namespace with its controllers, and not before them.

    While the Namespace is terminating, Argo CD deletes nothing else. Its controllers would be left to the
    namespace controller, which takes five seconds over their Pods, and five more over the rest.
    """
    began = (text(each, "metadata.deletionTimestamp") for each in _applications(store, question.ref))
    if not any(each and abs(now - datetime.fromisoformat(each)) < _NAMESPACE_WAITS for each in began):
        return None
    for ref in sorted(store.find(keys.by_namespace(question.ref.name))):
        if not note_of(store.get(ref)).subjects or setting_of(body_of(store, ref)) == "false":
            continue
        # A holder in the Namespace that no Application is deleting goes only when the Namespace does.
        if (hold := judge.hold_on(question._replace(ref=ref))) and (
            hold.holder.namespace != ref.namespace or any(map(terminating, _applications(store, hold.holder)))
        ):
            return hold
    return None


def _hold_for_user(store: Store, judge: Judge, question: Question, refused: Collection[Ref]) -> Hold | None:
    """A hold can lift in the middle of Argo CD's requests, after a workload's and before its claim's.

    The claim would then wait for the workload, which Argo CD would not delete until the claim had gone.
    """
    ref = question.ref
    if not refused or not any(map(terminating, _applications(store, ref))):
        return None
    is_claim = ref.kind == kinds.CLAIM
    for user in sorted(store.find(keys.by_mention(*ref[1:]) if is_claim else by_name_anywhere(ref.name))):
        uses = user.kind in kinds.WORKLOADS if is_claim else user.kind == kinds.CLAIM
        stays = uses and user in refused and not note_of(store.get(user)).terminating
        if stays and not judge.hold_on(question._replace(ref=user)):
            return Hold(user, f"uses {ref}")
    return None


def _applications(store: Store, ref: Ref) -> Iterator[Obj]:
    return (body_of(store, each) for each in applications_of(store, ref))


def _revisions(operation: Obj, part: str) -> set[str]:
    return {text(operation, f"{part}.revision"), *texts(operation, f"{part}.revisions")} - {""}
