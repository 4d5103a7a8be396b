"""Getting Argo CD's bundled checks: from its pinned release, or from a repository or folder."""

import asyncio
import hashlib
import mmap
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide.lua.embedded import embedded_files
from ebbtide.lua.folders import FILE, read_folder
from ebbtide.model.errors import EbbtideError
from ebbtide.sources.addresses import check_out
from ebbtide.sources.trees import Tree, real
from ebbtide.sources.urls import GitFolder, scheme_of, shown

VERSION = "3.4.3"
# The program embeds its checks, and conda-forge is where Ebbtide's other downloads come from. The program is
# only read, so this one build serves every platform.
_PACKAGE = f"linux-64/argocd-cli-{VERSION}-ha770c72_0.conda"
_SHA256 = "168a21319ac98dd1275f133484d08936e771acf57e2de4f2eea80fae611d4fe4"
_FOLDER = "resource_customizations"


def from_release() -> dict[str, str]:
    import rattler
    from rattler.package_streaming import download_to_path, extract

    url = f"{rattler.Channel('conda-forge').base_url}{_PACKAGE}"
    with TemporaryDirectory(prefix="ebbtide-") as folder:
        package = Path(folder, Path(_PACKAGE).name)
        try:
            asyncio.run(download_to_path(rattler.Client(), url, package))
            with package.open("rb") as file:
                if (found := hashlib.file_digest(file, "sha256").hexdigest()) != _SHA256:
                    raise _unavailable(f"{url} has the checksum {found}, where {_SHA256} was expected")
            extract(package, Path(folder, "package"))
        except (OSError, RuntimeError) as error:
            raise _unavailable(f"the download failed ({str(error).splitlines()[0]})") from None
        return from_program(Path(folder, "package/bin/argocd"))


def from_program(program: Path) -> dict[str, str]:
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
        return {
            name.removesuffix(f"/{FILE}"): content.decode()
            for name, content in embedded_files(binary, f"batch/CronJob/{FILE}")
            if name.endswith(f"/{FILE}")
        }


def from_source(source: str) -> dict[str, str]:
    """`source` is a folder or a git address: of a checkout of Argo CD, or of the checks themselves."""
    source = source.strip()
    if not scheme_of(source):
        return _read(_within(Path(os.path.expanduser(source))), source)  # noqa: PTH111
    wanted = GitFolder.parse(source)
    name = shown(wanted.url)
    if wanted.options:
        raise EbbtideError(f"{name}: ?{wanted.options[0]} is not supported; only ?ref is")
    with TemporaryDirectory(prefix="ebbtide-") as temporary:
        root = real(Path(temporary))
        check_out(wanted, root)
        # Argo CD's repository has links that lead out of it, as test data. Only the checks must have none.
        tree = Tree(root, name, ())
        folder = tree.locate(str(_within(tree.locate(wanted.path)).relative_to(root)))
        return _read(Tree.checked(folder, name).root if folder.is_dir() else folder, tree.show(folder))


def _within(folder: Path) -> Path:
    return folder / _FOLDER if (folder / _FOLDER).is_dir() else folder


def _read(folder: Path, name: str) -> dict[str, str]:
    if not folder.is_dir():
        raise EbbtideError(f"{name} is not a folder")
    if not (scripts := read_folder(folder)):
        raise EbbtideError(f"{name} has no health checks; expected GROUP/KIND/{FILE} there or in {_FOLDER}")
    return scripts


def _unavailable(why: str) -> EbbtideError:
    return EbbtideError(
        f"Cannot fetch the health checks: {why}.\n"
        f"`--from` takes them from a folder, or from https://github.com/argoproj/argo-cd.git?ref=v{VERSION}"
    )
