"""Credentials for repositories, from repository and repo-creds Secrets."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ebbtide.argo.values import SECRET_TYPE, secrets_of_type, switch
from ebbtide.model.objects import Obj, labels_of
from ebbtide.sources.urls import host_of, is_misleading, repository_key, scheme_of, spelt_alike

_CREDENTIALS = (
    *("username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData"),
    *("githubAppPrivateKey", "gcpServiceAccountKey", "azureServicePrincipalClientSecret"),
)
_VERBATIM = ("password", "sshPrivateKey", "tlsClientCertData", "tlsClientCertKey", "githubAppPrivateKey")
_END_OF_HOST = re.compile(r"(:[0-9]+)?(/|$)")


def credentials_for(url: str, project: str, secrets: Iterable[Obj]) -> Mapping[str, str]:
    """The fields of the repository's Secret. If it holds no credentials, the nearest template fills in."""
    secrets = list(secrets)
    if url.startswith("@"):  # A chart may name its dependency's repository, in place of giving its address.
        usable = _usable("repository", project, secrets)
        url = next((each["url"] for each in usable if each.get("name") == url[1:]), url)
    named = [each for each in _usable("repository", project, secrets) if _key(each["url"]) == _key(url)]
    return _completed(named[0] if named else {}, url, project, secrets)


def _completed(own: dict[str, str], url: str, project: str, secrets: Iterable[Obj]) -> Mapping[str, str]:
    if any(name in own for name in _CREDENTIALS) or switch(own.get("useAzureWorkloadIdentity", "")):
        return own
    templates = [each for each in _usable("repo-creds", project, secrets) if _is_prefix(each["url"], url)]
    if not templates:
        return own
    return max(templates, key=lambda each: len(_key(each["url"]))) | {"url": url} | own


def lenders_for(url: str, project: str, secrets: Iterable[Obj]) -> list[str]:
    """The addresses of the Secrets whose login may serve a chart's dependency, the nearest first.

    A template above it may, and in a registry, so may a repository above or below it.
    """
    secrets, is_registry = list(secrets), scheme_of(url) == "oci"
    found = [each for each in _usable("repo-creds", project, secrets) if _is_prefix(each["url"], url)]
    found += [
        each
        for each in (_usable("repository", project, secrets) if is_registry else ())
        if each.get("type") == "oci" or switch(each.get("enableOCI", ""))
        if _is_prefix(each["url"], url) or _is_prefix(url, each["url"])
    ]
    addresses = ["oci://" * is_registry + each["url"].removeprefix("oci://") for each in found]
    return sorted(filter(host_of, addresses), key=lambda address: abs(len(address) - len(url)))


def chart_repositories(project: str, secrets: Sequence[Obj]) -> list[Mapping[str, str]]:
    """For a chart's dependencies. The project's own are last, since a repo server takes the last."""
    templates = [each for each in secrets if labels_of(each).get(SECRET_TYPE) == "repo-creds"]
    return [
        _completed(each, each["url"], project, templates)
        for each in reversed(_usable("repository", project, secrets))
        if each.get("type") == "oci" or (each.get("type") == "helm" and "name" in each)
    ]


def chart_templates(project: str, secrets: Sequence[Obj]) -> list[Mapping[str, str]]:
    """The nearest first, since a repo server takes the first that fits."""
    usable = _usable("repo-creds", project, secrets)
    found = [each for each in usable if each.get("type", "").lower() in ("helm", "oci")]
    return sorted(found, key=lambda each: -len(each["url"]))


def project_repositories(project: str, secrets: Iterable[Obj]) -> list[str]:
    return [each["url"] for each in _usable("repository", project, secrets) if "project" in each]


def _usable(secret_type: str, project: str, secrets: Iterable[Obj]) -> list[dict[str, str]]:
    """The project's own Secrets and then those of no project, without their empty fields."""
    tidy = [
        {key: value if key in _VERBATIM else value.strip() for key, value in fields.items() if value.strip()}
        for _, fields in secrets_of_type(secret_type, secrets)
    ]
    usable = [each for each in tidy if "url" in each and each.get("project", project) == project]
    return sorted(usable, key=lambda each: "project" not in each)


def _key(url: str) -> str:
    return repository_key(url, keep_login=True)


def _is_prefix(template: str, url: str) -> bool:
    """Unlike in Argo CD, a template for `example.com` does not serve `example.com.example.org`."""
    prefix = spelt_alike(template).removeprefix("oci://").removesuffix(".git")
    whole = _key(url) + "/"
    if is_misleading(url) or not whole.startswith(prefix):
        return False
    past_host = "/" in prefix.rpartition("://")[2] or prefix.endswith("://")
    return past_host or bool(_END_OF_HOST.match(whole, len(prefix)))
