"""Waves and hooks, as Argo CD's and Helm's annotations spell them."""

from dataclasses import dataclass
from enum import IntEnum, auto

from ebbtide.model.annotations import HELM_HOOK, HELM_HOOK_POLICY, HELM_WEIGHT, HOOK, HOOK_POLICY, WAVE
from ebbtide.model.objects import Obj, annotation
from ebbtide.model.options import nearest

# On a claim that was created as a hook in order to be deleted again, so that its data is nobody's loss.
SCRATCH = "ebbtide.dev/scratch"


class Phase(IntEnum):
    """The parts of an operation, in order. Most operations have only one."""

    PRE_SYNC = auto()
    SYNC = auto()
    PRUNE_LAST = auto()
    POST_SYNC = auto()
    SYNC_FAIL = auto()
    CLEAN_UP = auto()
    PRE_DELETE = auto()
    DELETE = auto()
    POST_DELETE = auto()
    DELETE_LAST = auto()
    RECORD = auto()  # Another tool's record of the app.

    @property
    def title(self) -> str:
        return self.name.title().replace("_", "")


DELETE_PHASES = frozenset({Phase.PRE_DELETE, Phase.POST_DELETE})

_ARGO_PHASES: dict[str, Phase | None] = {
    **{phase.title: phase for phase in (Phase.PRE_SYNC, Phase.SYNC, Phase.POST_SYNC, Phase.SYNC_FAIL)},
    **{phase.title: phase for phase in DELETE_PHASES},
    "Skip": None,
}
_HELM_PHASES: dict[str, Phase | None] = {
    "pre-install": Phase.PRE_SYNC,
    "pre-upgrade": Phase.PRE_SYNC,
    "post-install": Phase.POST_SYNC,
    "post-upgrade": Phase.POST_SYNC,
    "pre-delete": Phase.PRE_DELETE,
    "post-delete": Phase.POST_DELETE,
    **dict.fromkeys(("pre-rollback", "post-rollback", "test", "test-success", "test-failure", "crd-install")),
}
BEFORE_CREATION, SUCCEEDED, FAILED = _POLICIES = ("BeforeHookCreation", "HookSucceeded", "HookFailed")


@dataclass(frozen=True, slots=True)
class Hook:
    """A hook's phases and deletion policies. With no phases, the object is never applied."""

    phases: frozenset[Phase]
    policies: frozenset[str]
    helm: bool

    def scratch_mark(self, suffix: str) -> str:
        """Under HookFailed alone a claim outlives a sync that succeeds, so the mark is of one operation."""
        return SUCCEEDED if SUCCEEDED in self.policies else suffix if FAILED in self.policies else ""


def wave_of(obj: Obj, complaints: list[str] | None = None) -> int:
    for key in (WAVE, HELM_WEIGHT):
        if value := annotation(obj, key).strip():
            try:
                return int(value)
            except ValueError:
                if complaints is not None:
                    complaints.append(f"{key} must be a whole number, not {value!r}")
    return 0


def is_hook(obj: Obj) -> bool:
    return hook_of(obj, []) is not None


def runs_on_deletion(obj: Obj) -> frozenset[Phase]:
    hook = hook_of(obj, [])
    return hook.phases & DELETE_PHASES if hook else frozenset()


def hook_of(obj: Obj, complaints: list[str]) -> Hook | None:
    if not annotation(obj, HOOK) and not annotation(obj, HELM_HOOK):
        return None
    argo = _words(obj, HOOK, tuple(_ARGO_PHASES), complaints)
    helm = [] if argo else _words(obj, HELM_HOOK, tuple(_HELM_PHASES), complaints)
    if not argo and (not helm or "crd-install" in helm):
        return None
    phases = [_ARGO_PHASES[word] for word in argo] + [_HELM_PHASES[word] for word in helm]
    policies = [
        word for key in (HOOK_POLICY, HELM_HOOK_POLICY) for word in _words(obj, key, _POLICIES, complaints)
    ]
    return Hook(frozenset(filter(None, phases)), frozenset(policies or [BEFORE_CREATION]), helm=not argo)


def _words(obj: Obj, key: str, known: tuple[str, ...], complaints: list[str]) -> list[str]:
    """The items of a comma list, in the spelling of `known`. Letter case and dashes do not matter."""
    spellings = {word.lower().replace("-", ""): word for word in known}
    found = []
    for item in filter(None, (item.strip() for item in annotation(obj, key).split(","))):
        if word := spellings.get(item.lower().replace("-", "")):
            found.append(word)
        else:
            guess = nearest(item, known)
            advice = f"did you mean {guess}?" if guess else f"expected one of {', '.join(known)}"
            complaints.append(f"{key} has the unknown value {item!r}; {advice}")
    return found
