"""Differences as a plan shows them: those of a Secret are masked whole, and the censor sees to the rest."""

import json
from collections.abc import Iterable
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.censor import HIDDEN
from ebbtide.model.plan import Difference
from ebbtide.model.refs import Kind
from ebbtide.plan.changing.drift import Drift, Path
from ebbtide.plan.goals.normalise import LAST_APPLIED

_SHOWN_OF_A_SECRET = (("type",), ("immutable",), ("metadata", "labels"), ("metadata", "finalizers"))


def differences(kind: Kind, drifts: Iterable[Drift]) -> tuple[Difference, ...]:
    return tuple(
        Difference(_dotted(path), _shown(kind, path, old), _shown(kind, path, new))
        for path, old, new in drifts
    )


def _dotted(path: Path) -> str:
    return "".join(part if part.startswith("[") else f".{part}" for part in path).lstrip(".")


def _shown(kind: Kind, path: Path, value: Any) -> str | None:
    if value is None:
        return None
    shown = json.dumps(value, ensure_ascii=False)
    # Other tools copy a whole Secret into its annotations, so only Argo CD's are known to be harmless.
    harmless = any(path[: len(prefix)] == prefix for prefix in _SHOWN_OF_A_SECRET) or (
        path[:2] == ("metadata", "annotations") and path[-1].startswith("argocd.argoproj.io/")
    )
    hidden = LAST_APPLIED in path or LAST_APPLIED in shown or (kind == kinds.SECRET and not harmless)
    return HIDDEN if hidden else shown
