"""What an object must get right before Ebbtide can so much as ask the server about it."""

import re
from collections.abc import Iterator

from ebbtide.model.kinds import SECRET
from ebbtide.model.objects import Obj, kind_of, table, text
from ebbtide.sources import limits
from ebbtide.sources.document import FieldPath
from ebbtide.sources.scalars import one_line_base64

Fault = tuple[FieldPath, str]

SKIP_MARKER = "+argocd:skip-file-rendering"

_TOO_LONG = f"has more than {limits.MAX_NAME:,} characters"
_SHOWN = 253  # The longest name that Kubernetes takes for most kinds.
_API_VERSION = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*/)?[A-Za-z0-9][A-Za-z0-9-]*")
_KIND = re.compile(r"[A-Za-z0-9-]+")
_SECRET_KEY = re.compile(r"[-._A-Za-z0-9]+")
_TYPE_NAMES = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping",
}


def type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def faults(obj: Obj) -> Iterator[Fault]:
    """Each faulty field, with a message that names the object and never quotes a Secret's value."""
    if kind_of(obj).group == "kustomize.config.k8s.io":
        yield (), "this is for Kustomize; call the file kustomization.yaml and give its folder"
    elif {"kind", "metadata"}.isdisjoint(map(str.lower, obj)):
        advice = f"if it belongs in this folder, mark the file with the comment '# {SKIP_MARKER}'"
        yield (), f"not a Kubernetes object, as it has no kind or metadata; {advice}"
    else:
        for field, message in _field_faults(obj):
            name = text(obj, "metadata.name") or text(obj, "metadata.generateName")
            subject = "/".join(_printable(part[:_SHOWN]) for part in (text(obj, "kind"), name) if part)
            yield field, f"{subject}: {message}" if subject else message


def settle(obj: Obj) -> Obj:
    """Gives a faultless object's nulls their meaning for kubectl: absent, or the empty string."""
    metadata = obj["metadata"]
    for key in ("name", "generateName", "namespace", "labels", "annotations"):
        if key in metadata and metadata[key] is None:
            del metadata[key]
    tables = [table(metadata, "labels"), table(metadata, "annotations")]
    if kind_of(obj) == SECRET:
        tables.append(table(obj, "stringData"))
        data = table(obj, "data")
        data |= {key: one_line_base64(value or "") for key, value in data.items()}
    for entries in filter(None, tables):
        entries |= {key: "" for key, value in entries.items() if value is None}
    return obj


def _field_faults(obj: Obj) -> Iterator[Fault]:
    yield from _required_text(obj, ("apiVersion",))
    if (version := text(obj, "apiVersion")) and not _API_VERSION.fullmatch(version):
        yield ("apiVersion",), f"apiVersion {version[:_SHOWN]!r} is not of the form VERSION or GROUP/VERSION"
    yield from _required_text(obj, ("kind",))
    kind = text(obj, "kind")
    if kind and not _KIND.fullmatch(kind):
        yield ("kind",), f"kind {kind[:_SHOWN]!r} holds more than letters, digits and '-'"
        return
    if kind.lower() == "list" and "items" in obj and kind != "List":
        yield ("kind",), f"write List, not {kind}"
        return
    yield from _metadata_faults(obj)
    if kind_of(obj) == SECRET:
        yield from _secret_faults(obj)


def _metadata_faults(obj: Obj) -> Iterator[Fault]:
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict):
        yield _missing(obj, ("metadata",)) if metadata is None else _not_mapping(metadata, ("metadata",))
        return
    if metadata.get("name") in (None, "") and metadata.get("generateName") in (None, ""):
        yield _missing(metadata, ("metadata", "name"))
    for key in ("name", "generateName", "namespace"):
        value, field = metadata.get(key), ("metadata", key)
        if value is not None and not isinstance(value, str):
            yield _not_text(value, field, f"metadata.{key}")
        elif value and len(value) > limits.MAX_NAME:
            yield field, f"metadata.{key} {_TOO_LONG}"
        elif value and (value in (".", "..") or "/" in value or "%" in value or not value.isprintable()):
            yield field, f"metadata.{key} cannot be . or .., nor hold /, % or an invisible character"
    for key in ("labels", "annotations"):
        if (entries := metadata.get(key)) is None:
            continue
        if not isinstance(entries, dict):
            yield _not_mapping(entries, ("metadata", key))
        for name, value in table(metadata, key).items():
            if not isinstance(value, str | None):
                yield _not_text(value, ("metadata", key, name), f"{key[:-1]} {name!r}")


def _secret_faults(obj: Obj) -> Iterator[Fault]:
    """Caught here because the API server's refusal would echo the value."""
    for section in ("data", "stringData"):
        if not isinstance(obj.get(section), dict | None):
            yield _not_mapping(obj[section], (section,))
        for key, value in table(obj, section).items():
            field = (section, key)
            if not _SECRET_KEY.fullmatch(key):  # Unquoted: in `{password:hunter2}` the key holds the value.
                yield field, f"a key in {section} holds more than letters, digits, '-', '_' and '.'"
            elif not isinstance(value, str | None):
                yield _not_text(value, field, f"{section} key {key!r}")
            elif section == "data" and one_line_base64(value or "") is None:
                yield field, f"data key {key!r} is not valid base64; encode it, or move it to stringData"


def _required_text(obj: Obj, field: tuple[str]) -> Iterator[Fault]:
    value = obj.get(field[0])
    if value in (None, ""):
        yield _missing(obj, field)
    elif not isinstance(value, str):
        yield _not_text(value, field, field[0])
    elif len(value) > limits.MAX_NAME:
        yield field, f"{field[0]} {_TOO_LONG}"


def _missing(parent: Obj, field: tuple[str, ...]) -> Fault:
    message = f"{'.'.join(field)} is missing"
    for key in parent:
        if key != field[-1] and key.lower() == field[-1].lower():
            return (*field[:-1], key), f"{message}; write {field[-1]}, not {key}"
    return field, message


def _not_text(value: object, field: FieldPath, what: str) -> Fault:
    advice = "" if isinstance(value, dict | list) else "; quote it"
    return field, f"{what} must be text, not {type_name(value)}{advice}"


def _not_mapping(value: object, field: tuple[str, ...]) -> Fault:
    return field, f"{'.'.join(field)} must be a mapping, not {type_name(value)}"


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
