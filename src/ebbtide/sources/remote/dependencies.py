"""The work of `helm dependency build`, done here so that Helm needs no credentials."""

import re
from pathlib import Path

from ebbtide.model.objects import Obj, dig, tables, text
from ebbtide.sources import versions
from ebbtide.sources.files import content
from ebbtide.sources.helm import FILE
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.stream import documents
from ebbtide.sources.urls import scheme_of

_ALIAS = re.compile(r"(?:@|alias:)(.+)")


async def with_dependencies(job: Job, helm: str) -> tuple[Path, list[Path]]:
    """A chart made of links to the original's files and to its dependencies, and those dependencies."""
    wanted = await in_thread(_listed, job.folder, "requirements.yaml", FILE)
    locked = await in_thread(_listed, job.folder, "requirements.lock", "Chart.lock")
    fetched = [dependency for dependency in wanted if text(dependency, "repository").strip()]
    archives = [await _archive(job, helm, dependency, locked) for dependency in fetched]
    archives = list(dict.fromkeys(archives))  # One chart may serve under several aliases.
    vendored = [text(dependency, "name") for dependency in wanted if dependency not in fetched]
    return await in_thread(_assemble, job.folder, job.scratch / "chart", archives, vendored), archives


def _listed(folder: Path, *names: str) -> list[Obj]:
    for path in (folder / name for name in names):
        for body, _ in documents(content(path), str(path)) if path.is_file() else ():
            if dependencies := tables(body, "dependencies"):
                return dependencies
    return []


async def _archive(job: Job, helm: str, dependency: Obj, locked: list[Obj]) -> Path:
    fetcher, name, url = job.fetcher, text(dependency, "name"), text(dependency, "repository").strip()
    if scheme_of(url) == "file":
        return await _packaged(job, helm, url[len("file://") :])
    if alias := _ALIAS.fullmatch(url):
        url = fetcher.context.credentials(f"@{alias[1]}").get("url", "").strip()
        if not url:
            raise job.refusal(f"the dependency {name!r} names its repository {alias[0]!r}; give its address")
    version = _version(dependency)
    if locked:
        pins = (_version(each) for each in locked if text(each, "name") == name)
        if not (pin := versions.highest(version, pins)):
            raise job.refusal(f"the lock file has no {name} {version}; run helm dependency update")
        version = pin
    charts = fetcher.charts(url, name, job.source.helm.pass_credentials, is_dependency=True)
    return await fetcher.chart_archive(charts, await fetcher.chart_version(charts, version, fetcher.max_age))


def _version(dependency: Obj) -> str:
    return str(dig(dependency, "version") or "*").strip()


async def _packaged(job: Job, helm: str, path: str) -> Path:
    """Packed as Helm would, so that its own .helmignore applies to it and its parent's does not."""
    if not path.startswith("/"):
        folder = job.tree.locate(path, job.folder)
        job.tree.require_whole(folder)
    elif job.fetcher.allow_local:
        folder = Path(path)
    else:
        raise job.refusal(f"the dependency at file://{path} is a local address, and those are turned off")
    destination = job.scratch / "packed" / folder.relative_to("/") / ".packed"
    if not destination.exists():
        await job.run(
            "helm package", [helm, "package", f"--destination={destination}", "--", str(folder)], reads=[]
        )
    return next(destination.iterdir())


def _assemble(original: Path, chart: Path, archives: list[Path], vendored: list[str]) -> Path:
    """Like Helm, this drops each archive in charts/ but those of dependencies with no repository."""
    (chart / "charts").mkdir(parents=True)
    for path in [*original.iterdir(), *original.glob("charts/*")]:
        place = path.relative_to(original)
        is_wanted = any(re.fullmatch(rf"{re.escape(name)}(-v?\d.*)?\.tgz", path.name) for name in vendored)
        stale = path.parent != original and path.suffix == ".tgz" and not is_wanted
        if str(place) != "charts" and not stale:
            (chart / place).symlink_to(path)
    for index, archive in enumerate(archives):
        (chart / "charts" / f"ebbtide-dependency-{index}.tgz").symlink_to(archive)
    return chart
