"""What a user writes to an Application to start a sync or a deletion, as merge patches."""

from ebbtide.argo.application import HOOK_FINALIZERS, RESOURCES_FINALIZER, RESOURCES_FINALIZERS, Application
from ebbtide.kube import Client
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, terminating, text, texts


def start(app: Obj, operation: Obj, user: str) -> Obj:
    if terminating(app):
        raise EbbtideError("it is being deleted")
    if pause := Application(app, "").pause_message:
        raise EbbtideError(pause)
    if app.get("operation") is not None:
        raise EbbtideError("another operation is already in progress; see `app wait` and `app terminate-op`")
    # As Argo CD does, the last result is cleared, so that none but this operation's can be seen afterwards.
    operation |= {"initiatedBy": said({"username": user})}
    return {"operation": said(operation), "status": {"operationState": None}}


def finalizers(app: Obj, cascade: bool, policy: str | None) -> Obj:
    """The finalizers with which to delete the Application."""
    before = texts(app, "metadata.finalizers")
    unwanted = RESOURCES_FINALIZERS + (HOOK_FINALIZERS if terminating(app) else ())
    after = [name for name in before if name not in unwanted]
    if cascade:
        cascades = Application(app, "").cascades
        if terminating(app) and not cascades:  # The API server lets no finalizer be added now.
            raise EbbtideError("it is already being deleted, and too far on for a cascade to be added")
        if terminating(app) or (cascades and not policy):
            return {}
        after.append(RESOURCES_FINALIZER + ("/background" if policy == "background" else ""))
    return {} if sorted(after) == sorted(before) else {"metadata": {"finalizers": after}}


def said(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value}


async def user_of(client: Client) -> str:
    """Who the cluster takes us for. Before Kubernetes 1.28 it does not say."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        answer = await client.request("POST", f"/apis/{review['apiVersion']}/selfsubjectreviews", body=review)
    except ApiError:
        return ""
    return text(answer, "status.userInfo.username")
