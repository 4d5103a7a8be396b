"""Which values are secret, and which of those are also ordinary words."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import msgspec

from ebbtide.model.objects import Obj, labels_of, table, text

# Helm's releases and Ebbtide's records are large and packed, and nothing repeats them.
ARCHIVE_TYPES = ("helm.sh/release.v1", "ebbtide.dev/record", "ebbtide.dev/teardown")

_SHORTEST = 6  # Bytes. A shorter value turns up in ordinary text by chance.
_COMMON_WORDS = frozenset(
    b"cluster database default development disabled elastic enabled example grafana kubernetes latest "
    b"localhost mariadb master mongodb password postgres postgresql primary production public rabbitmq "
    b"replica require required secret service staging standard system 0.0.0.0 127.0.0.1".split()
)
_CREDENTIAL = re.compile(r"pass|pwd?(?![a-z])|secret|token|credential|key|auth(?![eo])|dsn|salt", re.I)
_POINTER = re.compile(r"(name|ref|path|file|enabled)$|^existing", re.I)  # As in secretName.
_SETTING = re.compile(r"user|host|db|database|name|type|mode|env|region|level|driver|provider|project", re.I)
_WORD = re.compile(rb"[A-Za-z][a-z]{,11}")
_ASSIGNMENT = re.compile(
    rb"""(?<![\w.-])([\w.-]{1,64})["']?[ \t]*[:=][ \t]*"""
    rb"""(?=("[^"\n]{1,512}"|'[^'\n]{1,512}'|[^\s,;&"']{1,512}))"""
)
_URL_PASSWORD = re.compile(rb"://[^\s:/@]*:([^\s/]+)@")
_LONG_LINE = re.compile(rb"^[ \t]*([\w+/=-]{20,})\r?$", re.MULTILINE)
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)

# The fields of a Secret that hold no value, as long as they have these types.
_PUBLIC: dict[str, type] = {"apiVersion": str, "kind": str, "type": str, "immutable": bool}
PUBLIC_METADATA = frozenset(
    {"name", "generateName", "namespace", "uid", "resourceVersion", "generation", "selfLink", "finalizers"}
    | {"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"}
    | {"managedFields", "ownerReferences"}
)
# The keys of a cluster's or repository's Secret that Applications repeat in the open.
_IN_APPLICATIONS = frozenset({"name", "server", "url", "project", "type", "namespaces"})


class Value(NamedTuple):
    key: str
    content: bytes

    @property
    def is_ordinary(self) -> bool:
        """Hiding `true` or `postgres` everywhere would garble the output, and so give the value away."""
        return (
            len(self.content) < _SHORTEST
            or self.content.lower() in _COMMON_WORDS
            or (
                bool(_WORD.fullmatch(self.content) and _SETTING.search(self.key))
                and not is_credential(self.key)
            )
        )


def is_credential(key: str) -> bool:
    return bool(_CREDENTIAL.search(key)) and not _POINTER.search(key)


def is_secret(obj: Obj) -> bool:
    return (
        text(obj, "kind").strip().lower() == "secret"
        and "." not in text(obj, "apiVersion").partition("/")[0]  # A custom kind's group has a dot.
        and text(obj, "type") not in ARCHIVE_TYPES
    )


def values_of(secret: Obj) -> Iterator[Value]:
    """A slip of indentation can put a value anywhere, so all counts that is not known to be public."""
    for field, content in secret.items():
        if field == "data":
            yield from _in_data(secret, map(_decoded, leaves(content, field)))
        elif field == "stringData":
            yield from _in_data(secret, leaves(content, field))
        elif field == "metadata" and isinstance(content, dict):
            yield from _in_metadata(content)
        elif not isinstance(content, _PUBLIC.get(field, ())):
            yield from leaves(content, field)


def _in_data(secret: Obj, values: Iterable[Value]) -> Iterator[Value]:
    is_argo_cds = "argocd.argoproj.io/secret-type" in labels_of(secret)
    for value in values:
        yield from credentials_in(value.content) if is_argo_cds and value.key in _IN_APPLICATIONS else [value]


def _in_metadata(metadata: Obj) -> Iterator[Value]:
    for field, content in metadata.items():
        if field not in PUBLIC_METADATA and not (
            field in ("labels", "annotations") and isinstance(content, dict)
        ):
            yield from leaves(content, field)
    for key, label in table(metadata, "labels").items():
        if not (isinstance(label, str) and _LABEL_VALUE.fullmatch(label)):
            yield from leaves(label, key)
    for key, annotation in table(metadata, "annotations").items():
        if not isinstance(annotation, str):
            yield from leaves(annotation, key)
        elif annotation.startswith("{"):  # kubectl and kapp keep a copy of what they last applied.
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                copy = msgspec.json.decode(annotation)
                yield from values_of(
                    {"metadata": {"labels": table(metadata, "labels")}}
                    | {field: copy.get(field) for field in ("data", "stringData")}
                )


def leaves(content: Any, key: str) -> Iterator[Value]:
    """Every scalar within, under its own key."""
    pending = [(key, content)]
    while pending:
        key, content = pending.pop()
        if isinstance(content, dict):
            pending += ((str(name), each) for name, each in content.items())
        elif isinstance(content, list):
            pending += ((key, each) for each in content)
        elif content is not None:
            yield Value(key, str(content).encode(errors="replace"))


def _decoded(value: Value) -> Value:
    try:
        return Value(value.key, base64.b64decode(b"".join(value.content.split()), validate=True))
    except ValueError:
        return value


def with_parts(value: Value) -> Iterator[Value]:
    """The value, and what may be repeated apart from it: the password of a URL or of a file of settings."""
    content = value.content.strip()
    yield Value(value.key, content)
    if not content.isascii():  # Programs print what is not UTF-8 with replacement characters.
        yield Value(value.key, content.decode(errors="replace").encode())
    if not content.isalnum():
        yield from credentials_in(content)
        yield from (Value(value.key, line) for line in _LONG_LINE.findall(content) if line != content)


def credentials_in(content: bytes) -> Iterator[Value]:
    for password in _URL_PASSWORD.findall(content):
        yield from (Value("password", each) for each in (password, unquote_to_bytes(password)))
    for key, assigned in _ASSIGNMENT.findall(content):
        if is_credential(key.decode()):
            yield Value(key.decode(), assigned.strip(b"\"'"))
