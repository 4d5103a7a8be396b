"""Finding other projects' programs: on PATH, or else from conda-forge."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ebbtide import cache, extras
from ebbtide.model.errors import EbbtideError

CHANNEL = "conda-forge"


class Package(NamedTuple):
    name: str
    series: str
    home: str


_SERVER = Package("kubernetes-server", "1.34", "https://kubernetes.io/releases/download/")
# This one binary is the whole of Argo CD. The name that it is called by picks the program.
_ARGOCD = Package("argocd-cli", "3.4.3", "https://github.com/argoproj/argo-cd/releases")
PACKAGES = {
    "etcd": Package("etcd", "3", "https://etcd.io/"),
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kubectl": _SERVER._replace(name="kubernetes-client"),
    "helm": Package("kubernetes-helm", "4", "https://helm.sh/"),
    "helm3": Package("kubernetes-helm", "3", "https://helm.sh/"),
    "kustomize": Package("kustomize", "5.8", "https://kustomize.io/"),
    "argocd": _ARGOCD,
    "argocd-k8s-auth": _ARGOCD,
    "redis-server": Package("redis-server", "8", "https://redis.io/"),
}
# Programs that their package installs under another name.
_INSTALLED_AS = {"helm3": "helm", "argocd-k8s-auth": "argocd"}


def locate(*names: str) -> dict[str, Path]:
    """Each program from PATH if it is there, and otherwise as `fetch` gives it."""
    found = {name: Path(path).absolute() for name in names if (path := shutil.which(name))}
    found |= fetch(*(name for name in names if name not in found))
    return {name: found[name] for name in names}


def fetch(*names: str) -> dict[str, Path]:
    """Each program in its pinned release series, downloaded on first use."""
    if unknown := [name for name in names if name not in PACKAGES]:
        raise EbbtideError(f"Cannot fetch {', '.join(unknown)}: Ebbtide fetches only {', '.join(PACKAGES)}.")
    missing = {PACKAGES[name] for name in names if not _installed(PACKAGES[name])}
    # Threads, so that a caller may be inside an event loop of its own.
    with ThreadPoolExecutor() as pool:
        list(pool.map(_install, missing))
    return {name: _path(name) for name in names}


def folder_of(package: Package) -> Path:
    """The folder with the programs of any package, downloaded on first use."""
    if not _installed(package):
        with ThreadPoolExecutor() as pool:
            pool.submit(_install, package).result()
    return _prefix(package) / "bin"


def provide(*names: str) -> list[Path]:
    """Fetch the programs, and link each into the folder where the command looks after PATH."""
    links = []
    for name, program in fetch(*names).items():
        links.append(link := cache.programs() / name)
        try:
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(program)
        except OSError as error:
            raise EbbtideError(f"Cannot write {link}: {error.strerror}; EBBTIDE_CACHE moves it.") from None
    return links


def _prefix(package: Package) -> Path:
    return cache.directory() / "programs" / f"{package.name}-{package.series}"


def _path(name: str) -> Path:
    return _prefix(PACKAGES[name]) / "bin" / _INSTALLED_AS.get(name, name)


def _programs(package: Package) -> list[str]:
    return [name for name, provider in PACKAGES.items() if provider == package]


def _installed(package: Package) -> bool:
    return (_prefix(package) / "complete").exists() and all(_path(n).exists() for n in _programs(package))


def _install(package: Package) -> None:
    import asyncio

    from filelock import FileLock

    with extras.explained():
        from rattler import exceptions

    prefix = _prefix(package)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if _installed(package):
                return
            # Whatever is here without the marker is the remains of an interrupted download.
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            with tempfile.TemporaryDirectory(dir=prefix) as downloads:
                asyncio.run(_download(package, prefix, Path(downloads)))
            (prefix / "complete").touch()
    except exceptions.SolverError as error:
        raise _unavailable(package, "conda-forge has no build for this platform") from error
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        raise _unavailable(package, f"the download failed ({str(error).splitlines()[0]})") from error
    except OSError as error:
        raise _unavailable(package, f"the cache is unusable ({error}); EBBTIDE_CACHE moves it") from error


async def _download(package: Package, prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        [CHANNEL],
        [f"{package.name} {package.series}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False, show_progress=False
    )


def _unavailable(package: Package, why: str) -> EbbtideError:
    programs = " and ".join(_programs(package)) or package.name
    return EbbtideError(
        f"Cannot fetch {programs}: {why}.\n"
        f"Install version {package.series} yourself, from {package.home} or a package manager, "
        f"and put {programs} on PATH."
    )
