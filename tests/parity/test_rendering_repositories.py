"""Revisions, chart repositories, registries and credentials serve what they do under the real Argo CD."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from parity.rendering.pieces import TEMPLATES, as_jsonnet, as_yaml, chart, within
from parity.rendering.renderer import REFUSED, Case, names, render_all, require_agreement, settings
from support.objects import manifest
from support.repositories import LOGIN, ChartRepository, Registry, chart_archive
from support.waiting import unique

pytestmark = pytest.mark.usefixtures("tools")

VERSIONS = ("1.0.0", "1.2.0", "1.2.5+build", "1.3.0-rc.1", "2.0.0")
REPORT = {"templates/a.yaml": as_yaml("{{ .Chart.Version | replace `+` `-` }}", at="{{ .Values.at }}")}
# What the source's revision was resolved to, as the chart sees it.
AT = {"helm": {"parameters": [{"name": "at", "value": "$ARGOCD_APP_REVISION"}]}}


@pytest.fixture(scope="module")
def servers(argocd, git):
    """Both tools trust each by its own certificate. Of the HTTPS ones, only `public` needs no login."""
    with ExitStack() as stack:
        public, private = (stack.enter_context(ChartRepository(private)) for private in (False, True))
        registry = stack.enter_context(Registry())
        host, trust = stack.enter_context(registry.behind_tokens())
        for version in VERSIONS:
            public.publish("web", version, REPORT)
            registry.publish("public/web", version, REPORT)
        registry.publish("above/web", "1.0.0", REPORT)
        private.publish("web", "1.0.0", REPORT)
        for team in ("above", "below", "template", "unknown"):
            registry.publish(f"{team}/charts/web", "1.0.0", REPORT)
        trusted = (public.tls_certificates, private.tls_certificates, git.tls_certificates, trust)
        bundle = "".join(each["127.0.0.1"] for each in trusted)
        # In a Pod, the ConfigMap would be mounted there.
        (mounted := argocd.parts.folder / "tls_data_path" / "127.0.0.1").write_text(bundle)
        stack.callback(mounted.unlink)
        stack.enter_context(settings(argocd, {"127.0.0.1": bundle}, "argocd-tls-certs-cm"))
        yield SimpleNamespace(public=public, private=private, registry=registry, host=host)


@pytest.fixture
def add(argocd):
    """Adds a repository or repo-creds Secret, or a project with these sources, and gives its name."""
    added = []

    def add(kind, **fields):
        name = unique("render")
        if kind == "project":
            spec = {"destinations": [{"server": "*", "namespace": "*"}], **fields}
            obj = manifest("argoproj.io/v1alpha1", "AppProject", argocd.namespace, name, spec=spec)
        else:
            obj = manifest("v1", "Secret", argocd.namespace, name, stringData={"name": name, **fields})
            obj["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": kind}
        argocd.kube.apply([obj])
        added.append(obj)
        return name

    yield add
    for obj in added:
        argocd.kube.delete(obj)


def published(url, version="1.0.0", expected="1.0.0", **fields):
    return Case({}, {"repoURL": url, "chart": "web", "targetRevision": version, **AT, **fields}, expected)


def depending_on(url, expected="1.0.0 app", version="1.0.0", project="default", **files):
    dependency = {"name": "web", "version": version, "repository": url}
    return Case(chart("app", dependency) | files, {}, expected, project=project)


@pytest.mark.thorough
def test_revisions_in_git(argocd, git, repository):
    other, commits = git.repository(unique("revisions")), {}
    for name in ("v1.0.0", "1.2", "v1.2.3", "v1.3.0-rc.1", "2.0.0", "last"):
        commits[name] = other.commit({"a.yaml": as_yaml(name)})
        other.tag(name)
    other.commit({"a.yaml": as_yaml("branch")}, branch="release/1.x")
    other.git("update-ref", "refs/pull/1/head", commits["1.2"])
    expected = {
        **dict.fromkeys(("", "HEAD", "main", "refs/heads/main"), "last"),
        **dict.fromkeys(("1.x", "~1.2", "^1", ">=1.0 <2", "v1.2.3", "refs/tags/v1.2.3"), "v1.2.3"),
        **dict.fromkeys(("1.2", "refs/pull/1/head", commits["1.2"], commits["1.2"][:7]), "1.2"),
        **dict.fromkeys(("1.2.3", "3.x", "none"), REFUSED),
        "1.x || 2.x": "2.0.0",
        ">=1.0.0-0 <2.0.0-0": "v1.3.0-rc.1",
        "release/1.x": "branch",
    }
    cases = {
        f"revision-{index}": Case({}, {"repoURL": other.url, "path": ".", "targetRevision": revision}, name)
        for index, (revision, name) in enumerate(expected.items())
    }
    require_agreement(argocd, repository, cases)


def test_chart_repositories(argocd, repository, servers, add):
    public, private = servers.public, servers.private
    archive = public.files["packages/web-1.0.0.tgz"]

    def index(folder, address="web.tgz", **fields):
        entry = {"apiVersion": "v2", "name": "web", "version": "1.0.0", "urls": [address], **fields}
        public.files[f"{folder}/index.yaml"] = [{"apiVersion": "v1", "entries": {"web": [entry]}}]
        public.files[f"{folder}/web.tgz"] = archive
        return f"{public.url}/{folder}"

    public.headers["gzip/web.tgz"] = {"Content-Encoding": "gzip"}
    public.files["values.yaml"] = "at: there"
    add("repository", type="helm", url=private.url, **LOGIN)
    add(
        "repository",
        type="helm",
        url=index("lending", f"oci://{servers.host}/unknown/charts/web:1.0.0"),
        **LOGIN,
    )
    odd = {
        "gzip": index("gzip"),
        "stale": index("stale", digest="0" * 64),
        "oci": index("oci", f"oci://{servers.host}/public/web:1.0.0"),
    }
    cases = {
        "exact": published(public.url),
        "range": published(f"{public.url}/", "1.x", "1.2.5-build"),
        "prerelease": published(public.url, "~1.3.0-0", "1.3.0-rc.1"),
        "with-v": published(public.url, "v1.2.0", "1.2.0"),
        "no-such-version": published(public.url, "9.9.9", REFUSED),
        "private": published(private.url),
        "no-login-for-a-registry": published(
            f"{public.url}/lending", "1.0.0", REFUSED, helm={"passCredentials": True}
        ),
        "values-address": published(
            public.url,
            helm={"valueFiles": [f"{public.url}/none.yaml"], "ignoreMissingValueFiles": True},
            expected=REFUSED,
        ),
        **{name: published(url) for name, url in odd.items()},
        "dependency": depending_on(public.url, "1.2.5-build app", "1.x"),
        "dependency-gzip": depending_on(odd["gzip"]),
        "dependency-stale": depending_on(odd["stale"]),
        "dependency-private": depending_on(private.url),
        "dependency-by-name": depending_on("@" + add("repository", type="helm", url=index("named"))),
        "dependency-outside-the-project": depending_on(
            private.url, REFUSED, project=add("project", sourceRepos=[repository.url])
        ),
        "unlisted-archive": depending_on(
            public.url, **{"charts/old-1.0.0.tgz": chart_archive("old", "1.0.0", TEMPLATES)}
        ),
    }
    require_agreement(argocd, repository, cases)


def test_registries(argocd, repository, servers, add):
    host, registry = servers.host, servers.registry
    digest = registry.push("public/plain", "1.0.0", within("app", {"a.jsonnet": as_jsonnet("a")}))
    helm = {"type": "helm", "enableOCI": "true", **LOGIN}
    add("repository", url=f"{host}/above", **helm)
    # Argo CD takes an address with a port for a registry only if a Secret says so.
    add("repository", url=f"{host}/public", type="helm", enableOCI="true")
    add("repository", url=f"{host}/below/charts/web", **helm)
    add("repo-creds", url=f"{host}/template", **helm)
    # Argo CD gives `helm dependency build` no certificate of argocd-tls-certs-cm for a registry.
    add("repository", url=repository.url, insecure="true")
    narrow = add("project", sourceRepos=[repository.url, f"{host}/above"])
    plain = {"repoURL": f"oci://{host}/public/plain", "path": "app"}
    cases = {
        "chart": published(f"{host}/public"),
        "chart-range": published(f"{host}/public", "^1", "1.2.5-build"),
        "chart-private": published(f"{host}/above"),
        "chart-no-version": published(f"{host}/public", "", REFUSED)._replace(reconciled=True),
        "whole-address": published(f"oci://{host}/public/web"),
        "whole-address-range": published(
            f"oci://{host}/public/web", "2.x", "2.0.0", chart="ignored", path="."
        ),
        "artifact": Case({}, plain | {"targetRevision": "1.0.0"}, "a"),
        "artifact-range": Case({}, plain | {"targetRevision": "1.x"}, "a"),
        "artifact-digest": Case({}, plain | {"targetRevision": digest}, "a"),
        "dependency": depending_on(f"oci://{host}/public", "1.2.0 app", "~1.2.0 <1.2.4"),
        "dependency-secret-above": depending_on(f"oci://{host}/above/charts"),
        "dependency-secret-below": depending_on(f"oci://{host}/below/charts"),
        "dependency-template": depending_on(f"oci://{host}/template/charts"),
        "dependency-no-secret": depending_on(f"oci://{host}/unknown/charts", REFUSED),
        "dependency-secret-in-project": depending_on(f"oci://{host}/above/charts", project=narrow),
        "dependency-secret-outside-project": depending_on(
            f"oci://{host}/below/charts", REFUSED, project=add("project", sourceRepos=[repository.url])
        ),
    }
    require_agreement(argocd, repository, cases)


@pytest.mark.thorough
def test_an_oci_address_that_stops_short_of_the_chart(argocd, repository, servers):
    [result] = render_all(argocd, repository, {"below": published(f"oci://{servers.host}/public")}).values()
    result.map(names).differ("incomplete-addresses", argo=REFUSED, ebbtide="1.0.0")


@pytest.mark.thorough
def test_an_insecure_repository_and_its_dependencies(argocd, repository, servers, add):
    add("repository", url=repository.url, insecure="true")
    with servers.registry.behind_tokens() as (untrusted, _):
        [result] = render_all(argocd, repository, {"app": depending_on(f"oci://{untrusted}/public")}).values()
    result.map(names).differ("insecure-dependencies", argo="1.0.0 app", ebbtide=REFUSED)


@pytest.mark.thorough
def test_remote_bases(argocd, git, repository, servers, add):
    base, app = git.repository(unique("base")), git.repository(unique("app"))
    base.commit({"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": as_yaml("a")})
    app.commit({"kustomization.yaml": [{"resources": [f"{base.https_url}//base?ref=main"]}]})
    add("repository", url=app.https_url, **LOGIN)
    source = {"repoURL": app.https_url, "path": "."}
    require_agreement(argocd, repository, {"borrows-the-login": Case({}, source, "a")})
    outside = Case({}, source, project=add("project", sourceRepos=[app.https_url]))
    [result] = render_all(argocd, repository, {"outside": outside}).values()
    result.map(names).differ("bases-outside-the-project", argo="a", ebbtide=REFUSED)
