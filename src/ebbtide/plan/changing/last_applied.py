"""kubectl's last-applied annotation, by which a client-side apply knows what a manifest has dropped."""

import json
from collections.abc import Collection, Set

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, table, with_metadata
from ebbtide.plan.changing import fields
from ebbtide.plan.generated.rotation import ROTATED
from ebbtide.plan.goals.goal import Desired
from ebbtide.plan.goals.normalise import LAST_APPLIED

_ANNOTATION_BYTES = 256 * 1024  # The API server's limit for all of an object's annotations.


def describe(body: Obj, string_keys: Collection[str] = ()) -> str:
    """The annotation's value for that manifest. Of a Secret's data, only the keys are noted.

    `string_keys` are those that the manifest gave as `stringData`. If they were noted under `data`, kubectl
    would take that whole section for dropped, with the keys that others have put in it.
    """
    if kind_of(body) == kinds.SECRET:
        sections = {"data": table(body, "data").keys() - string_keys, "stringData": string_keys}
        body = {key: value for key, value in body.items() if key != "data"}
        body |= {section: dict.fromkeys(keys, "") for section, keys in sections.items() if keys}
    if ROTATED in (
        annotations := table(body, "metadata.annotations")
    ):  # No manifest has it, yet it must stay.
        body = with_metadata(body, annotations={k: v for k, v in annotations.items() if k != ROTATED})
    return json.dumps(body, separators=(",", ":"), sort_keys=True) + "\n"


def annotated(body: Obj, description: str) -> Obj:
    """The body as it is if there is no description, or if that is too large for an annotation."""
    annotations = {**table(body, "metadata.annotations"), LAST_APPLIED: description}
    size = sum(len(f"{key}{value}".encode()) for key, value in annotations.items())
    return with_metadata(body, annotations=annotations) if description and size <= _ANNOTATION_BYTES else body


def kept_current(wanted: Desired, live: Obj | None, managers: Set[str]) -> str:
    """The value that a server-side apply gives it: none, unless the object has one that `managers` decide.

    A tool that applies the object client-side later can then remove what was added in the meantime.
    """
    if live is None or not annotation(live, LAST_APPLIED):
        return ""
    others = fields.owned_by(live, fields.managers(live) - managers)
    return "" if fields.has_last_applied(others) else describe(wanted.body, wanted.string_keys)
