"""What an Application's spec may hold. The options inside a source are for its renderer to check."""

import re
from collections.abc import Iterator
from typing import Any

from ebbtide.argo.ignoring import IGNORE_SHAPE, bad_pointers
from ebbtide.argo.retry import retry_problems
from ebbtide.argo.shapes import misfits
from ebbtide.model import globs
from ebbtide.model.app import DNS_LABEL
from ebbtide.model.objects import Obj, dig, table, tables, text

SOURCE_SHAPE = {
    **dict.fromkeys(("repoURL", "path", "chart", "targetRevision", "tagPrefix", "ref", "name"), str),
    **dict.fromkeys(("directory", "helm", "kustomize", "plugin"), dict),
}
RETRY_SHAPE = {"limit": int, "refresh": bool, "backoff": {"duration": str, "factor": int, "maxDuration": str}}
_SPEC = {
    "project": str,
    "source": SOURCE_SHAPE,
    "sources": [SOURCE_SHAPE],
    "sourceHydrator": dict,
    "destination": {"server": str, "name": str, "namespace": str},
    "ignoreDifferences": [{"group": str, "kind": str, "name": str, "namespace": str, **IGNORE_SHAPE}],
    "info": list,
    "revisionHistoryLimit": int,
    "syncPolicy": {
        "automated": {
            **dict.fromkeys(("enabled", "prune", "selfHeal", "allowEmpty", "pruneUnreferencedConfig"), bool),
            "syncOptions": [str],
        },
        "syncOptions": [str],
        "managedNamespaceMetadata": {"labels": dict, "annotations": dict},
        "retry": RETRY_SHAPE,
    },
}

_REF = re.compile(r"[A-Za-z0-9_-]+")


def check_spec(spec: Any) -> tuple[list[str], list[str]]:
    """The problems and the warnings."""
    found = misfits(spec, _SPEC, "spec")
    problems = [
        *found.wrong,
        *_source_problems(spec),
        *_destination_problems(spec),
        *retry_problems(table(spec, "syncPolicy.retry"), "spec.syncPolicy.retry"),
    ]
    warnings = found.unknown
    if tables(spec, "sources") and table(spec, "source"):
        warnings.append("spec.source has no effect beside spec.sources")
    for index, entry in enumerate(tables(spec, "ignoreDifferences")):
        path = f"spec.ignoreDifferences[{index}]"
        warnings += bad_pointers(entry, path)
        if not text(entry, "kind"):
            warnings.append(f"{path} has no kind, and ignores nothing")
        problems += [
            f"{path}.{key} is not a valid glob"
            for key in ("group", "kind")
            if not globs.valid(text(entry, key))
        ]
    return problems, warnings


def _destination_problems(spec: Any) -> Iterator[str]:
    server, name = text(spec, "destination.server").strip(), text(spec, "destination.name").strip()
    if server and name:
        yield "spec.destination has both a server and a name; remove one"
    elif not (server or name):
        yield "spec.destination needs a server or a name"
    if (namespace := text(spec, "destination.namespace").strip()) and not DNS_LABEL.fullmatch(namespace):
        yield "spec.destination.namespace must be up to 63 lower-case letters, digits and inner dashes"


def _source_problems(spec: Any) -> Iterator[str]:
    if dig(spec, "sourceHydrator") is not None:
        yield "spec.sourceHydrator is not supported; point spec.source at the hydrated branch"
    elif several := tables(spec, "sources"):
        refs = set()
        for index, source in enumerate(several):
            path, ref = f"spec.sources[{index}]", text(source, "ref")
            yield from _one_source_problems(source, path, ("path", "chart", "ref"))
            if ref and not _REF.fullmatch(ref):
                yield f"{path}.ref may hold only letters, digits, dashes and underscores"
            elif ref and ref in refs:
                yield f"{path}.ref repeats the ref {ref}"
            refs.add(ref)
    elif source := table(spec, "source"):
        yield from _one_source_problems(source, "spec.source", ("path", "chart"))
    else:
        yield "spec.source or spec.sources is required"


def _one_source_problems(source: Obj, path: str, contents: tuple[str, ...]) -> Iterator[str]:
    if not text(source, "repoURL").strip():
        yield f"{path}.repoURL is required"
    if not any(text(source, key) for key in contents):
        yield f'{path} needs a {" or a ".join(contents)}; the path of a repository\'s root is "."'
    if text(source, "chart") and not text(source, "targetRevision"):
        yield f"{path}.targetRevision is required for a chart"
