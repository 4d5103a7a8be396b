"""Repositories and charts named as sources on the command line, fetched with the user's own credentials."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from ebbtide.model.objects import tables, text, texts
from ebbtide.sources import helm, limits, references, revisions
from ebbtide.sources.files import content, refusal
from ebbtide.sources.folders import Form, Part
from ebbtide.sources.gitlogin import with_login
from ebbtide.sources.programs import complaint
from ebbtide.sources.stream import documents
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import GitFolder, normalise_url, scheme_of, shown, split_login

_GIT = ("https", "http", "ssh", "git", "file")
_CHARTS = ("oci", "oci+http", "helm+https", "helm+http")
_CHART = re.compile(r"([^/]+//[^/]+.*?)/([^/:@]+)(?::([^/@]*))?(@sha256:\w+)?/?")
_SPELLINGS = (
    "https://HOST/REPO.git//PATH?ref=REVISION, oci://HOST/CHART:VERSION and helm+https://HOST/CHART:VERSION"
)


def fetch(address: str, folder: Path) -> tuple[Tree, Path]:
    """Fills an empty folder. Gives what is then in it, and the file or folder there that is meant."""
    address, scheme = address.strip(), scheme_of(address.strip())
    if scheme in _CHARTS:
        tree = _chart(address, folder)
        return tree, tree.root
    wanted = GitFolder.parse(address)
    if scheme not in _GIT or not wanted.marked or not address.isprintable():
        # The address may hold a token, so only its scheme is shown.
        message = f"an address is not supported as a source; the exceptions are of the forms {_SPELLINGS}"
        raise refusal(message, f"{scheme}://...")
    if wanted.options:
        raise refusal(f"?{wanted.options[0]} is not supported; only ?ref is", shown(wanted.url))
    check_out(wanted, folder)
    tree = Tree.checked(folder, shown(wanted.url))
    path = tree.locate(wanted.path)
    if not os.path.lexists(path):
        raise refusal(f"the path {wanted.path!r} does not exist at this revision", tree.name)
    return tree, path


def require_inside(tree: Tree, part: Part) -> None:
    """Helm and Kustomize run here with the user's rights, so neither may be led to the user's own files."""
    if part.form is Form.CHART:
        for path in (part.path, part.path.with_name("requirements.yaml")):
            for body, _ in documents(content(path), str(path)) if path.is_file() else ():
                for url in texts(body, "dependencies.repository"):
                    if scheme_of(url) == "file":
                        tree.locate_relative(url[len("file://") :], part.path.parent)
    pending, seen = [part.path.parent] if part.form is Form.KUSTOMIZATION else [], set()
    while pending:
        if (folder := pending.pop()) in seen or not (found := references.kustomization(folder)):
            continue
        seen.add(folder)
        for entry in references.bases(found[1]):
            if "file://" in entry.lower():
                raise refusal("a remote kustomization cannot use a file:// address", found[0])
            if not references.is_remote(entry) and not references.is_inline(entry):
                pending.append(tree.locate_relative(entry, folder))


def check_out(wanted: GitFolder, folder: Path) -> None:
    """Fills an empty folder with the revision's files. Their links may lead anywhere."""
    url, username, password = split_login(wanted.url)
    # In a git hook, these name the user's own repository.
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in own}
    if scheme_of(url) in ("https", "http") and (username or password):
        environment = with_login(environment, url, username, password)

    def git(*arguments: str) -> bytes:
        return _run(["git", *arguments], shown(url), folder, environment)

    git("init", "--quiet", "--template=")
    git("remote", "add", "--", "origin", url)
    commit = wanted.revision if revisions.COMMIT.fullmatch(wanted.revision) else None
    commit = commit or revisions.choose(wanted.revision, revisions.parse_refs(git("ls-remote", "origin")))
    if not commit and not revisions.ABBREVIATION.fullmatch(wanted.revision):
        raise refusal(revisions.unknown(wanted.revision), shown(url))
    git("fetch", "--quiet", *(["--depth=1", "origin", commit] if commit else ["--tags", "origin"]))
    git(
        "-c",
        f"core.hooksPath={os.devnull}",
        "checkout",
        "--quiet",
        "--detach",
        commit or wanted.revision,
        "--",
    )
    if (folder / ".gitmodules").exists():
        git("submodule", "update", "--quiet", "--init", "--recursive")
    shutil.rmtree(folder / ".git")  # Helm would load .git as part of a chart at the root.


def _chart(address: str, folder: Path) -> Tree:
    name = shown(address)
    if not (parts := _CHART.fullmatch(address)):
        raise refusal("expected the chart's name after the host, and then perhaps :VERSION", name)
    if split_login(address)[0] != address:
        raise refusal("give the login to helm registry login or helm repo add, not in the address", name)
    scheme, _, place = parts[1].partition("://")
    scheme, chart = scheme.lower(), parts[2]
    options = [f"--version={parts[3].strip()}"] if parts[3] else []

    def run(*arguments: str) -> bytes:
        return _run(["helm", *arguments], name, folder, dict(os.environ))

    if scheme.startswith("oci"):
        options += ["--plain-http"] * (scheme == "oci+http")
        chart = f"oci://{place}/{chart}{parts[4] or ''}"
    else:
        url = f"{scheme.removeprefix('helm+')}://{place}"
        # Helm uses a stored login only where the repository is called by its name.
        added = tables({"all": json.loads(run("repo", "list", "--output=json") or "[]")}, "all")
        alias = next(
            (text(each, "name") for each in added if normalise_url(text(each, "url")) == normalise_url(url)),
            "",
        )
        if alias:
            run("repo", "update", "--", alias)
        options += [] if alias else [f"--repo={url}"]
        chart = f"{alias}/{chart}" if alias else chart
    run("pull", "--untar", f"--untardir={folder / 'chart'}", *options, "--", chart)
    pulled = next(folder.glob(f"chart/*/{helm.FILE}"), None)
    if not pulled:
        raise refusal("this is not a chart", name)
    return Tree.checked(pulled.parent, f"{shown(parts[1])}/{parts[2]}")


def _run(argv: list[str], where: str, folder: Path, environment: dict[str, str]) -> bytes:
    """In the user's terminal, where git and ssh can ask for a password."""
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=limits.MAX_FETCH_SECONDS,
        )
    except FileNotFoundError:
        raise refusal(f"fetching this needs {argv[0]}, which is not on PATH", where) from None
    except subprocess.TimeoutExpired:
        raise refusal(f"{argv[0]} did not finish in {limits.MAX_FETCH_SECONDS} seconds", where) from None
    if done.returncode and b"no repositories to show" not in done.stderr:
        raise refusal(f"{argv[0]} failed: {complaint(done.stderr.replace(b'fatal: ', b''))}", where)
    return done.stdout
