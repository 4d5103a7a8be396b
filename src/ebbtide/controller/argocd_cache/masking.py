"""Hiding a Secret's values so that a diff still shows which of them differ. Pure."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from ebbtide.model import kinds
from ebbtide.model.censor import Censor
from ebbtide.model.censor.values import PUBLIC_METADATA
from ebbtide.model.objects import Obj, table, text, with_metadata
from ebbtide.plan.changing.fields import last_applied
from ebbtide.plan.goals.normalise import LAST_APPLIED

_MASK, _LONGER = "++++++++", "++++"  # As in Argo CD. Both are valid base64.
_HARMLESS = "argocd.argoproj.io/"


def masked(states: Sequence[Obj | None], annotations: Collection[str]) -> list[Obj | None]:
    """Copies of several states of one Secret. Under one key, equal values get equal masks.

    Besides the annotations that are named, any is hidden that holds one of the values, as some tools' do.
    """
    seen: dict[tuple[str, str], list[object]] = defaultdict(list)
    censor = Censor(states)

    def mask(field: str, key: str, value: object) -> str:
        if value not in (values := seen[field, key]):
            values.append(value)
        return _MASK + _LONGER * values.index(value)

    def note(secret: Obj, key: str, value: object) -> object:
        if key == LAST_APPLIED and key not in annotations and (last := last_applied(secret)):
            return json.dumps(hidden(last), separators=(",", ":"), sort_keys=True)
        about = kinds.SECRET.ref(text(secret, "metadata.namespace"), text(secret, "metadata.name"))
        sensitive = key in annotations or key == LAST_APPLIED or not isinstance(value, str)
        if sensitive or (not key.startswith(_HARMLESS) and censor.hide(str(value), about) != str(value)):
            return mask("annotations", key, value)
        return value

    def hidden(secret: Obj) -> Obj:
        shown: Obj = {
            key: secret[key] for key in ("apiVersion", "kind", "type", "immutable") if key in secret
        }
        # A slip of indentation can put the values anywhere, so only what is known to be public is copied.
        shown["metadata"] = {k: v for k, v in table(secret, "metadata").items() if k in PUBLIC_METADATA}
        if labels := table(secret, "metadata.labels"):
            shown["metadata"]["labels"] = {k: v for k, v in labels.items() if isinstance(v, str)}
        if data := table(secret, "data") | table(secret, "stringData"):
            shown["data"] = {key: mask("data", key, value) for key, value in data.items()}
        if notes := table(secret, "metadata.annotations"):
            return with_metadata(shown, annotations={k: note(secret, k, v) for k, v in notes.items()})
        return shown

    return [state and hidden(state) for state in states]
