"""Whether a render's Secrets call for a second render, and which of them someone has asked to rotate."""

from collections.abc import Iterable, Mapping

from ebbtide.model.objects import Obj, annotation, table, with_metadata
from ebbtide.model.refs import Ref
from ebbtide.plan.generated.values import as_stored
from ebbtide.plan.goals.hooks import is_hook

ROTATE = "ebbtide.dev/rotate"  # Any text, in the source or on the live Secret. Each new text is one rotation.
ROTATED = "ebbtide.dev/rotated"  # The text that the Secret's values answer. It is written along with them.


def would_change(secret: Obj, live: Obj | None, *, synced_before: bool) -> bool:
    if live is None:  # On a first sync there is nothing to keep, and a hook is meant to come and go.
        return synced_before and not is_hook(secret)
    return any(
        (value or "") != (table(live, section).get(key) or "")
        for section in ("data", "metadata.annotations", "metadata.labels")
        for key, value in table(as_stored(secret), section).items()
    )


def rotations(secrets: Iterable[tuple[Ref, Obj]], live: Mapping[Ref, Obj]) -> dict[Ref, str]:
    """The live Secrets whose last request has not been answered, each with that request."""
    asked = {ref: _request(body, live[ref]) for ref, body in secrets if ref in live}
    return {ref: text for ref, text in asked.items() if text and text != annotation(live[ref], ROTATED)}


def answered(secret: Obj, live: Obj | None) -> Obj:
    if not (request := _request(secret, live)):
        return secret
    annotations = table(secret, "metadata.annotations") | {ROTATED: request}
    return with_metadata(secret, annotations=annotations)


def _request(secret: Obj, live: Obj | None) -> str:
    return annotation(secret, ROTATE) or annotation(live or {}, ROTATE)
