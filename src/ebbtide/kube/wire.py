"""How resources and objects are spelled in requests and answers."""

import re
from typing import Any
from urllib.parse import quote

import msgspec

from ebbtide.model.discovery import Resource
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj

METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def group_path(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    root = f"/apis/{_segment(group, 'API group')}" if group else "/api"
    return f"{root}/{_segment(version, 'API version')}"


def collection_path(resource: Resource, namespace: str) -> str:
    """Without a namespace, the collection spans them all."""
    scope = f"/namespaces/{_segment(namespace, 'namespace')}" if resource.namespaced and namespace else ""
    return f"{group_path(resource.api_version)}{scope}/{_segment(resource.plural, 'resource name')}"


def home_path(resource: Resource, namespace: str) -> str:
    """The collection that one object lives in."""
    if resource.namespaced and not namespace:
        raise InputError([Problem(f"a {resource.kind} needs a namespace")])
    return collection_path(resource, namespace)


def object_path(resource: Resource, namespace: str, name: str, subresource: str = "") -> str:
    path = f"{home_path(resource, namespace)}/{_segment(name, f'{resource.kind.name} name')}"
    return f"{path}/{_segment(subresource, 'subresource')}" if subresource else path


def _segment(name: str, what: str) -> str:
    # The server unquotes a path before it splits it, so a quoted slash would still lead somewhere else.
    if name in ("", ".", "..") or "/" in name:
        raise InputError(
            [Problem(f'{name!r} is not a valid {what}: it cannot be empty, "." or "..", or hold "/"')]
        )
    return quote(name, safe="")


def encode(body: Any) -> bytes:
    return msgspec.json.encode(body)


def encode_for_apply(body: Obj) -> bytes:
    """The server reads an apply as YAML, which refuses or folds a few characters that JSON leaves bare."""
    data = encode(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def typed(obj: Obj, resource: Resource) -> Obj:
    """List items come without a type, and metadata-only objects with the wrong one."""
    obj["apiVersion"] = resource.api_version
    obj["kind"] = resource.kind.name
    return obj
