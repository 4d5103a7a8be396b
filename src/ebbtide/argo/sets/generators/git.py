"""The git generator: a set of parameters for each directory, or for each entry of some files."""

import posixpath
from collections.abc import Iterator, Mapping

from ebbtide.argo.parameters import HIDDEN_DIRECTORIES, NEW_GLOBBING
from ebbtide.argo.projects import Project
from ebbtide.argo.pushes import Event, Push
from ebbtide.argo.repo_server import for_generators
from ebbtide.argo.repositories import credentials_for
from ebbtide.argo.sets.generators.base import Generator, Job, within_limit
from ebbtide.argo.sets.generators.paths import Directories, Files, Found, malformed
from ebbtide.argo.sets.templates.names import normalize
from ebbtide.argo.sets.templates.parameters import flat, typed_list
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, tables, text
from ebbtide.sources.remote import Context
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.trees import Tree, real
from ebbtide.sources.urls import normalise_url, shown

_PATTERNS = [{"path": str, "exclude": bool}]
_SHAPE = {
    **dict.fromkeys(("repoURL", "revision", "pathParamPrefix"), str),
    "directories": _PATTERNS,
    "files": _PATTERNS,
    "values": dict,
}


def _check(fields: Obj) -> Iterator[str]:
    if not text(fields, "repoURL").strip():
        yield "repoURL is required"
    if not (fields.get("directories") or fields.get("files")):
        yield "directories or files is required"
    for kind in ("directories", "files"):
        for index, entry in enumerate(tables(fields, kind)):
            if not text(entry, "path").strip():
                yield f"{kind}[{index}].path is required"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    kind = "directories" if fields.get("directories") else "files"
    if kind == "directories" and fields.get("files"):
        job.warnings.append(f"{where}.files has no effect beside directories")
    patterns = tuple((entry["path"].strip(), bool(entry.get("exclude"))) for entry in fields[kind])
    for index, (pattern, _) in enumerate(patterns):
        if reason := malformed(pattern):
            raise EbbtideError(f"{kind}[{index}].path {reason}")
        if kind == "directories" and {"", ".", ".."} & set(pattern.split("/")):
            job.warnings.append(f"{where}.{kind}[{index}].path can match nothing; write it as in apps/*")
    parameters = job.surroundings.parameters
    reader, key = (Directories, HIDDEN_DIRECTORIES) if kind == "directories" else (Files, NEW_GLOBBING)
    if reason := parameters.unreadable(key):
        raise EbbtideError(reason)
    found, warnings = await _read(fields, reader(patterns, parameters.on(key)), job)
    job.warnings.extend(warnings)
    within_limit(len(found), where)
    prefix = text(fields, "pathParamPrefix").strip()
    return await in_thread(lambda: [_parameters(each, prefix, job.go) for each in found])


async def _read(fields: Obj, reader: Directories | Files, job: Job) -> tuple[list[Found], list[str]]:
    url, around = text(fields, "repoURL").strip(), job.surroundings
    if folder := around.checkouts.get(normalise_url(url)):
        if not folder.is_dir():
            raise EbbtideError(f"the checkout {folder} is not a folder")
        return await in_thread(reader, Tree(real(folder), str(folder)))
    # A project that is itself a template is no project's name, so only Secrets of no project serve.
    project = text(job.appset, "spec.template.spec.project").strip()
    secrets, named = list(around.secrets), project or "default"
    rules = (
        Project.find(named, around.projects, around.settings, secrets) if named in around.projects else None
    )
    if rules and rules.distrust:
        raise EbbtideError("; ".join(rules.distrust))

    def credentials(address: str) -> Mapping[str, str]:
        """A set elsewhere is lent a login only for what its Applications could deploy from."""
        found = credentials_for(address, project, secrets)
        names = [name for name in around.projects if name == named or "{{" in named]
        projects = (Project.find(name, around.projects, around.settings, secrets) for name in names)
        lent = (
            each.admits(job.namespace, around.namespace) and each.permits_source(address) for each in projects
        )
        if found and job.is_tenant and not any(lent):
            raise EbbtideError(
                f"the credentials for {shown(address)} serve a set in namespace {job.namespace} only if "
                "its project has both in sourceRepos and sourceNamespaces"
            )
        return found

    context = Context(
        app_name="",
        instance="",
        namespace="",
        project=named,
        kube_version="",
        api_versions=(),
        credentials=credentials,
        known_hosts=around.config("argocd-ssh-known-hosts-cm").get("ssh_known_hosts", ""),
        tls_certificates=around.config("argocd-tls-certs-cm"),
        server=for_generators(around.parameters),
        signature_keys=rules.signature_keys if rules else (),
    )
    revision = text(fields, "revision").strip()
    commit, found = await around.repositories.read(url, revision, context, reader, max_age=job.max_age)
    around.commits[url, revision, commit] = context
    return found


def _parameters(found: Found, prefix: str, go: bool) -> Obj:
    basename, segments = posixpath.basename(found.folder), found.folder.split("/")
    names = {"basename": basename, "basenameNormalized": normalize(basename)}
    if found.filename:
        names |= {"filename": found.filename, "filenameNormalized": normalize(found.filename)}
    if go:
        path = {"path": {"path": found.folder, "segments": typed_list(segments), **names}}
        return found.content | ({prefix: path} if prefix else path)
    key = f"{prefix}.path" if prefix else "path"
    numbered = {f"{key}[{index}]": segment for index, segment in enumerate(segments)}
    return flat(found.content) | {key: found.folder} | flat({key: names}) | numbered


def _concerns(fields: Obj, event: Event) -> bool:
    """What a matrix will fill in may turn out to be anything."""
    if not isinstance(event, Push):
        return False
    url, revision = text(fields, "repoURL"), text(fields, "revision")
    return event.concerns(
        {
            "repoURL": min(event.places) if "{{" in url else url,
            "targetRevision": event.ref if "{{" in revision else revision,
        }
    )


GENERATOR = Generator(_SHAPE, _produce, _check, poll_seconds=180, concerns=_concerns)
