"""Hooks as Argo CD reads them. It knows each word in one spelling, and passes over any other."""

from collections.abc import Iterator

from ebbtide.argo.values import listed
from ebbtide.model.annotations import HELM_HOOK, HELM_HOOK_POLICY, HOOK, HOOK_POLICY
from ebbtide.model.objects import Obj, annotation, table
from ebbtide.plan.goals.hooks import BEFORE_CREATION, FAILED, SUCCEEDED, Hook, hook_of

_SPELLINGS = {
    HOOK: ("PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete", "Skip"),
    HELM_HOOK: ("pre-install", "pre-upgrade", "pre-delete", "post-install", "post-upgrade", "post-delete"),
    HOOK_POLICY: (BEFORE_CREATION, SUCCEEDED, FAILED),
    HELM_HOOK_POLICY: ("before-hook-creation", "hook-succeeded", "hook-failed"),
}


def argo_hook_of(obj: Obj) -> Hook | None:
    """An object whose hook annotation names no known phase is still a hook, and is never applied."""
    annotations = table(obj, "metadata.annotations")
    if HOOK not in annotations and annotations.get(HELM_HOOK, "crd-install") == "crd-install":
        return None
    understood = {
        key: ",".join(word for word in listed(annotation(obj, key)) if word in known)
        for key, known in _SPELLINGS.items()
    }
    return hook_of({"metadata": {"annotations": understood}}, []) or Hook(frozenset(), frozenset(), False)


def misspellings(obj: Obj) -> Iterator[str]:
    """The words that Ebbtide would understand, and Argo CD does not."""
    for key, known in _SPELLINGS.items():
        meant = {_bare(word): word for word in known}
        for word in listed(annotation(obj, key)):
            if (right := meant.get(_bare(word), word)) != word:
                yield f"Argo CD ignores {word!r} in {key}; write {right}"


def _bare(word: str) -> str:
    return word.lower().replace("-", "")
