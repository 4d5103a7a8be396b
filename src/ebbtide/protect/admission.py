"""From an AdmissionReview to its answer."""

import logging
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct, field

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_RELEASE_NAME
from ebbtide.model.objects import Obj, annotation, text, uid_of
from ebbtide.model.refs import Kind, Ref, printable
from ebbtide.plan.holding.holds import PROTECT, Hold, Question, is_exempt
from ebbtide.protect import tools
from ebbtide.protect.cluster import WatchedCluster
from ebbtide.protect.entries import note_of
from ebbtide.protect.events import State
from ebbtide.protect.held import HeldDeletions
from ebbtide.protect.metrics import Metrics
from ebbtide.protect.registration import ANSWERING, PROBE

log = logging.getLogger("ebbtide")


class Mode(StrEnum):
    WARN = "warn"
    ENFORCE = "enforce"


class _Kind(Struct):
    group: str = ""
    kind: str = ""


class _User(Struct):
    username: str = ""


class _Object(Struct):
    """The rest is never decoded, since it may be a Secret's data."""

    metadata: dict[str, Any] = {}


class _Options(Struct, rename="camel"):
    propagation_policy: str | None = None


class Request(Struct, rename="camel"):
    uid: str
    operation: str = ""
    kind: _Kind = field(default_factory=_Kind)
    name: str = ""  # Empty where a whole collection is deleted.
    user_info: _User = field(default_factory=_User)
    old_object: _Object | None = None
    options: _Options | None = None
    dry_run: bool = False


class _Review(Struct):
    request: Request


def parse(body: bytes) -> Request:
    """Raises ValueError if that is no AdmissionReview."""
    try:
        return msgspec.json.decode(body, type=_Review).request
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class Admission:
    def __init__(self, mode: Mode, cluster: WatchedCluster, held: HeldDeletions, metrics: Metrics) -> None:
        self._mode, self._cluster, self._held, self._metrics = mode, cluster, held, metrics

    def review(self, request: Request) -> Obj:
        try:
            response = self._respond(request)
        except Exception:  # A fault here must not keep anything from being deleted.
            log.exception("a deletion of kind %s could not be judged", printable(request.kind.kind))
            response = {"allowed": True}
        return {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": request.uid} | response,
        }

    def _respond(self, request: Request) -> Obj:
        obj = {"metadata": request.old_object.metadata if request.old_object else {}}
        kind = Kind(request.kind.group, request.kind.kind)
        ref = kind.ref(text(obj, "metadata.namespace"), text(obj, "metadata.name"))
        leaving = note_of(self._cluster.get(kinds.NAMESPACE.ref("", ref.namespace))).terminating
        orphans = request.options is not None and request.options.propagation_policy == "Orphan"
        # A workload that is deleted without its Pods goes on working, and is about to be made again.
        passes = (orphans and kind in kinds.WORKLOADS) or is_exempt(ref, obj, in_leaving_namespace=leaving)
        if request.dry_run and ref == PROBE and self._cluster.is_current:
            return {"allowed": True, "warnings": [ANSWERING]}
        if request.operation != "DELETE" or passes or not self._cluster.is_current:
            return {"allowed": True}
        question = Question(ref, request.user_info.username, orphans)
        hold = self._held.hold_on(question)
        if not request.dry_run:
            self._note(question, uid_of(obj), hold)
        if hold is None:
            return {"allowed": True}
        if self._mode is Mode.WARN:
            return {
                "allowed": True,
                "warnings": [printable(f"ebbtide protect would hold this: {hold.sentence(ref)}")],
            }
        then = tools.how_to_finish(self._cluster, ref, hold.holder)
        message = printable(
            f"{hold.sentence(ref)}; once that has gone, {then}, "
            f"or annotate it {PROTECT}=false to delete it regardless"
        )
        refusal = {
            "allowed": False,
            "status": _status(ref, hold, message, sweeping=leaving and not request.name),
        }
        # `helm uninstall`, and an upgrade by Helm 3, show a warning but not the reason for a refusal.
        return refusal | ({"warnings": [message]} if annotation(obj, HELM_RELEASE_NAME) else {})

    def _note(self, question: Question, uid: str, hold: Hold | None) -> None:
        if hold:
            self._held.note(question, uid, hold, State.HELD if self._mode is Mode.ENFORCE else State.WARNED)
            self._metrics.held(question.ref.kind, self._mode)
        if hold is None or self._mode is Mode.WARN:
            self._held.judge.let_through(question)


def _status(ref: Ref, hold: Hold, message: str, *, sweeping: bool) -> Obj:
    """The API server ends the deletion of a collection at its first refusal, unless that says NotFound.

    The namespace controller would so never reach the rest of the kind, where the holder may be. For Pods it
    must get a plain refusal, unless the holder is one: while it knows of any, it deletes nothing else.
    """
    goes_on = sweeping and (ref.kind != kinds.POD or hold.holder.kind == kinds.POD)
    code, reason = (404, "NotFound") if goes_on else (403, "Forbidden")
    return {"code": code, "reason": reason, "message": message}
