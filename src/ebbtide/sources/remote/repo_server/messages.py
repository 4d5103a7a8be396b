"""The fields of the repo server's messages that Ebbtide uses, by their numbers in Argo CD 3.4.

The fields of a source have the names that they have in an Application, and those of a repository the names
that they have in its Secret.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

_LOGIN = {
    "url": (1, str),
    "username": (2, str),
    "password": (3, str),
    "sshPrivateKey": (4, str),
    "proxy": (19, str),
    "noProxy": (23, str),
    "useAzureWorkloadIdentity": (24, bool),
    "bearerToken": (25, str),
    "insecureOCIForceHttp": (26, bool),
}
REPOSITORY: Mapping[str, tuple[int, type]] = {
    **_LOGIN,
    "insecureIgnoreHostKey": (6, bool),
    "insecure": (7, bool),
    "enableLfs": (8, bool),
    "tlsClientCertData": (9, str),
    "tlsClientCertKey": (10, str),
    "type": (11, str),
    "name": (12, str),
    "enableOCI": (14, bool),
    "githubAppPrivateKey": (15, str),
    "githubAppID": (16, int),
    "githubAppInstallationID": (17, int),
    "githubAppEnterpriseBaseUrl": (18, str),
    "project": (20, str),
    "gcpServiceAccountKey": (21, str),
    "forceHttpBasicAuth": (22, bool),
    "depth": (27, int),
    # From Argo CD 3.5. An older repo server skips them, and so has no login.
    "azureServicePrincipalClientId": (29, str),
    "azureServicePrincipalClientSecret": (30, str),
    "azureServicePrincipalTenantId": (31, str),
    "azureActiveDirectoryEndpoint": (32, str),
}
# All that the repo server takes from a template for a chart's dependency.
TEMPLATE: Mapping[str, tuple[int, type]] = {
    **_LOGIN,
    "tlsClientCertData": (5, str),
    "tlsClientCertKey": (6, str),
    "enableOCI": (11, bool),
    "type": (12, str),
}

# A field's type is a scalar, the name of a message, [ITEM] for a list, or {str: VALUE} for a map.
_MESSAGES: Mapping[str, Mapping[str, tuple[int, Any]]] = {
    "Repository": REPOSITORY,
    "Template": TEMPLATE,
    "Source": {
        "repoURL": (1, str),
        "path": (2, str),
        "targetRevision": (4, str),
        "helm": (7, "Helm"),
        "kustomize": (8, "Kustomize"),
        "directory": (10, "Directory"),
        "plugin": (11, "Plugin"),
        "chart": (12, str),
        "ref": (13, str),
        "name": (14, str),
    },
    "Helm": {
        "valueFiles": (1, [str]),
        "parameters": (2, ["HelmParameter"]),
        "releaseName": (3, str),
        "values": (4, str),
        "fileParameters": (5, ["FileParameter"]),
        "version": (6, str),
        "passCredentials": (7, bool),
        "ignoreMissingValueFiles": (8, bool),
        "skipCrds": (9, bool),
        "valuesObject": (10, "Json"),
        "namespace": (11, str),
        "kubeVersion": (12, str),
        "apiVersions": (13, [str]),
        "skipTests": (14, bool),
        "skipSchemaValidation": (15, bool),
    },
    "HelmParameter": {"name": (1, str), "value": (2, str), "forceString": (3, bool)},
    "FileParameter": {"name": (1, str), "path": (2, str)},
    "Json": {"raw": (1, bytes)},
    "Kustomize": {
        "namePrefix": (1, str),
        "nameSuffix": (2, str),
        "images": (3, [str]),
        "commonLabels": (4, {str: str}),
        "version": (5, str),
        "commonAnnotations": (6, {str: str}),
        "forceCommonLabels": (7, bool),
        "forceCommonAnnotations": (8, bool),
        "namespace": (9, str),
        "commonAnnotationsEnvsubst": (10, bool),
        "replicas": (11, ["Replicas"]),
        "patches": (12, ["Patch"]),
        "components": (13, [str]),
        "labelWithoutSelector": (14, bool),
        "kubeVersion": (15, str),
        "apiVersions": (16, [str]),
        "ignoreMissingComponents": (17, bool),
        "labelIncludeTemplates": (18, bool),
    },
    "Replicas": {"name": (1, str), "count": (2, "IntOrString")},
    "IntOrString": {"isText": (1, bool), "number": (2, int), "text": (3, str)},
    "Patch": {"path": (1, str), "patch": (2, str), "target": (3, "Selector"), "options": (4, {str: bool})},
    "Selector": {"id": (1, "ObjectId"), "annotationSelector": (2, str), "labelSelector": (3, str)},
    "ObjectId": {"type": (1, "ObjectType"), "name": (2, str), "namespace": (3, str)},
    "ObjectType": {"group": (1, str), "version": (2, str), "kind": (3, str)},
    "Directory": {"recurse": (1, bool), "jsonnet": (2, "Jsonnet"), "exclude": (3, str), "include": (4, str)},
    "Jsonnet": {"extVars": (1, ["Variable"]), "tlas": (2, ["Variable"]), "libs": (3, [str])},
    "Variable": {"name": (1, str), "value": (2, str), "code": (3, bool)},
    "Plugin": {"name": (1, str), "env": (2, ["PluginVariable"]), "parameters": (3, ["PluginParameter"])},
    "PluginVariable": {"name": (1, str), "value": (2, str)},
    "PluginParameter": {"name": (1, str), "map": (3, "Map"), "array": (4, "Array"), "string": (5, str)},
    "Map": {"entries": (1, {str: str})},
    "Array": {"items": (1, [str])},
    "ManifestRequest": {
        "repository": (1, "Repository"),
        "revision": (2, str),
        "noCache": (3, bool),
        "labelKey": (4, str),
        "appName": (5, str),
        "namespace": (8, str),
        "source": (10, "Source"),
        "chartRepositories": (11, ["Repository"]),
        "kustomizeOptions": (13, "KustomizeOptions"),
        "kubeVersion": (14, str),
        "apiVersions": (15, [str]),
        "verifySignature": (16, bool),
        "chartTemplates": (17, ["Template"]),
        "noRevisionCache": (18, bool),
        "trackingMethod": (19, str),
        "enabledSourceTypes": (20, {str: bool}),
        "helmOptions": (21, "HelmOptions"),
        "hasMultipleSources": (22, bool),
        "refs": (23, {str: "Ref"}),
        "sourceRepos": (24, [str]),
        "project": (25, str),
        "generatePaths": (26, str),
        "installationID": (27, str),
    },
    "KustomizeOptions": {"buildOptions": (1, str), "versions": (3, ["KustomizeVersion"])},
    "KustomizeVersion": {"name": (1, str), "path": (2, str), "buildOptions": (3, str)},
    "HelmOptions": {"valuesFileSchemes": (1, [str])},
    "Ref": {"repository": (1, "Repository"), "revision": (2, str), "chart": (3, str)},
    "ManifestResponse": {
        "manifests": (1, [bytes]),
        "revision": (4, str),
        "sourceType": (6, str),
        "verifyResult": (7, bytes),
    },
    "RevisionRequest": {"repository": (1, "Repository"), "app": (2, "Application"), "revision": (3, str)},
    "Application": {"spec": (2, "Spec")},
    "Spec": {"source": (1, "Source")},
    "RevisionResponse": {"revision": (1, str)},
    "FilesRequest": {
        "repository": (1, "Repository"),
        "submodules": (2, bool),
        "revision": (3, str),
        "pattern": (4, str),
        "doublestar": (5, bool),
    },
    # Names in git need not be UTF-8, so this map is read as the list of pairs that it is on the wire.
    "FilesResponse": {"files": (1, ["File"])},
    "File": {"path": (1, bytes), "content": (2, bytes)},
    "DirectoriesRequest": {"repository": (1, "Repository"), "submodules": (2, bool), "revision": (3, str)},
    "DirectoriesResponse": {"paths": (1, [bytes])},
}
_SCALARS = {str: Field.TYPE_STRING, bytes: Field.TYPE_BYTES, bool: Field.TYPE_BOOL, int: Field.TYPE_INT64}


def _declare(message: descriptor_pb2.DescriptorProto, fields: Mapping[str, tuple[int, Any]]) -> None:
    for name, (number, shape) in fields.items():
        if isinstance(shape, dict):
            entry = message.nested_type.add(name=f"{name[0].upper()}{name[1:]}Entry")
            entry.options.map_entry = True
            _declare(entry, {"key": (1, str), "value": (2, shape[str])})
            shape = [f"{message.name}.{entry.name}"]
        label, item = (
            (Field.LABEL_REPEATED, shape[0]) if isinstance(shape, list) else (Field.LABEL_OPTIONAL, shape)
        )
        field = message.field.add(name=name, number=number, label=label)
        if isinstance(item, str):
            field.type, field.type_name = Field.TYPE_MESSAGE, f".{item}"
        else:
            field.type = _SCALARS[item]


def _classes() -> dict[str, Any]:
    # In proto2 an empty value that was set is sent, and to a plugin that differs from an absent one.
    file = descriptor_pb2.FileDescriptorProto(name="repo_server", syntax="proto2")
    for name, fields in _MESSAGES.items():
        _declare(file.message_type.add(name=name), fields)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


class Method(NamedTuple):
    """The two classes take nested messages as dictionaries."""

    name: str
    request: Any
    response: Any


_CLASSES = _classes()

GENERATE = Method("GenerateManifest", _CLASSES["ManifestRequest"], _CLASSES["ManifestResponse"])
RESOLVE = Method("ResolveRevision", _CLASSES["RevisionRequest"], _CLASSES["RevisionResponse"])
FILES = Method("GetGitFiles", _CLASSES["FilesRequest"], _CLASSES["FilesResponse"])
DIRECTORIES = Method("GetGitDirectories", _CLASSES["DirectoriesRequest"], _CLASSES["DirectoriesResponse"])
