"""An Application's sources and Secrets, as the fields that Argo CD's controller sends for them."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ebbtide.model.objects import Obj, table
from ebbtide.sources.files import refusal
from ebbtide.sources.helm import plain_version
from ebbtide.sources.remote.access import GIT, OCI, WEB, check_address
from ebbtide.sources.remote.context import Context
from ebbtide.sources.remote.repo_server.messages import REPOSITORY, TEMPLATE
from ebbtide.sources.remote.repo_server.settings import Fields
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.urls import normalise_url, scheme_of, shown

_TYPES = ("Helm", "Kustomize", "Directory", "Plugin")
_SWITCHES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_KEYS = ("sshPrivateKey", "tlsClientCertData", "tlsClientCertKey", "githubAppPrivateKey")


def is_git(source: Source) -> bool:
    return not source.chart and scheme_of(source.repo_url) != "oci"


def repository(source: Source, context: Context, *, allow_local: bool) -> Obj:
    """With the fields of the Secret that serves it."""
    url = source.repo_url
    address = f"oci://{url}" if source.chart and "://" not in url and url[0] not in "/." else url
    check_address(address, GIT if is_git(source) else (*WEB, *OCI), allow_local=allow_local)
    fields = context.credentials(url)
    # Argo CD spells the address as the Secret does, and a plugin or a chart can see that.
    spelt = fields["url"] if normalise_url(fields.get("url", "")) == normalise_url(url) else url
    return _typed({**fields, "url": spelt}, REPOSITORY)


def _typed(fields: Fields, shape: Mapping[str, tuple[int, type]], *, strict: bool = True) -> Obj:
    typed: Obj = {}
    for key in shape.keys() & fields.keys():
        written, kind = fields[key].strip(), shape[key][1]
        if kind is str:
            typed[key] = written.replace("\r\n", "\n") + "\n" if written and key in _KEYS else written
        elif kind is bool and written.lower() in _SWITCHES:
            typed[key] = _SWITCHES[written.lower()]
        elif kind is int and written.isascii() and written.isdecimal() and len(written) < 19:
            typed[key] = int(written)
        elif written and strict:
            expected = '"true" or "false"' if kind is bool else "a whole number"
            raise refusal(f"{key} in the repository's Secret must be {expected}", shown(fields["url"]))
    return typed


def manifest_request(source: Source, stated: Obj, repository: Obj, revision: str, context: Context) -> Obj:
    """`stated` is the source as the Application has it."""
    server = context.server
    # Only for an OCI source does Argo CD send the Secrets of type oci too.
    types = ("helm", "oci") if scheme_of(source.repo_url) == "oci" else ("helm",)

    def for_charts(secrets: Sequence[Fields], shape: Mapping[str, tuple[int, type]]) -> list[Obj]:
        """A slip in one Secret must not stop every app of the project."""
        return [_typed(each, shape, strict=False) for each in secrets if each["type"].lower() in types]

    return {
        "repository": repository,
        "revision": revision,
        "source": _source(source, stated),
        "appName": context.instance,
        "namespace": context.namespace,
        "project": context.project,
        "sourceRepos": server.source_repos,
        "generatePaths": context.generate_paths,
        "kubeVersion": plain_version(context.kube_version),
        "apiVersions": sorted(context.api_versions),
        "labelKey": server.tracking.label_key,
        "trackingMethod": server.tracking.method,
        "installationID": server.tracking.installation_id,
        "enabledSourceTypes": {name: name not in server.disabled_types for name in _TYPES},
        "chartRepositories": for_charts(server.chart_repositories, REPOSITORY),
        "chartTemplates": for_charts(server.chart_templates, TEMPLATE),
        "helmOptions": {"valuesFileSchemes": context.value_file_schemes},
        "kustomizeOptions": {
            "buildOptions": context.kustomize_build_options,
            "versions": [
                {"name": name, "path": path, "buildOptions": options}
                for name, path, options in server.kustomize_versions
            ],
        },
    }


def require_known_fields(source: Source) -> None:
    """An Argo CD 3.4 would skip these, and so deploy something else."""
    later = {
        "tagPrefix": source.tag_prefix,
        "directory.disableExtensionFilter": source.directory.disable_extension_filter,
    }
    for name in filter(later.get, later):
        raise refusal(f"{name} is not supported with --repo-server", shown(source.repo_url))


def _source(source: Source, stated: Obj) -> Obj:
    fields: Obj = msgspec.to_builtins(source)
    del fields["tagPrefix"], fields["directory"]["disableExtensionFilter"]
    helm, kustomize = fields["helm"], fields["kustomize"]
    if (values := helm["valuesObject"]) is not None:
        helm["valuesObject"] = {"raw": _as_go_json(values)}
    for entry in kustomize["replicas"]:
        count = entry["count"]
        entry["count"] = {"isText": True, "text": count} if isinstance(count, str) else {"number": count}
    kustomize["patches"] = list(map(_patch, kustomize["patches"]))
    for parameter in fields["plugin"]["parameters"] if source.plugin else ():
        for key, wrapper in (("map", "entries"), ("array", "items")):
            if parameter[key] is not None:
                parameter[key] = {wrapper: parameter[key]}
    # A block that is present decides the source's type.
    absent = [name for name in ("helm", "kustomize", "directory") if stated.get(name) is None]
    return fields | dict.fromkeys((*absent, *source.idle_blocks))


def _as_go_json(values: Obj) -> bytes:
    """The repo server reads this as YAML, to which these two characters are line breaks unless escaped."""
    encoded = msgspec.json.encode(values, order="sorted")
    return encoded.replace("\u2028".encode(), rb"\u2028").replace("\u2029".encode(), rb"\u2029")


def _patch(patch: Obj) -> Obj:
    def picked(holder: Obj, *keys: str) -> dict[str, Any]:
        return {key: holder.get(key) for key in keys}

    target = table(patch, "target")
    identity = {"type": picked(target, "group", "version", "kind"), **picked(target, "name", "namespace")}
    selector = {"id": identity, **picked(target, "annotationSelector", "labelSelector")}
    return picked(patch, "path", "patch", "options") | ({"target": selector} if "target" in patch else {})
