"""Git repositories, through the real git: one bare clone each, and a checkout for each commit in use."""

import asyncio
import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

from ebbtide import confine
from ebbtide.model.errors import InputError
from ebbtide.sources import limits, revisions
from ebbtide.sources.programs import complaint
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.store import Store
from ebbtide.sources.remote.transport import offline_environment, online_environment
from ebbtide.sources.trees import Tree

# How servers say that they will not hand over a single commit.
_NEEDS_EVERYTHING = re.compile(
    "unadvertised object|not our ref|does not support shallow|couldn't find remote"
)
# This part of git's message names a temporary file, which would make one failure read as new each time.
_SCRATCH = re.compile(r" ?\(?CAfile: \S+ CRLfile: none\)?")
_ADVICE = {
    "Host key verification failed": "add the host's key to argocd-ssh-known-hosts-cm",
    "terminal prompts disabled": "the repository needs credentials, and no Secret gives any",
    "certificate verification failed": "add the server's authority to argocd-tls-certs-cm",
    "SSL certificate problem": "add the server's authority to argocd-tls-certs-cm",
}


@dataclass(slots=True)
class _Clone:
    folder: Path
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By full or abbreviated name. Asking git would not do: a killed fetch may leave half a commit.
    commits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Git:
    store: Store
    access: Access

    async def resolve(self, revision: str, max_age: float, tag_prefix: str = "") -> str:
        if revisions.COMMIT.fullmatch(revision):
            return revision.lower()
        refs = await self.store.listing(self.access, "refs", max_age, self._refs)
        if commit := await in_thread(revisions.choose, revision, refs, tag_prefix):
            return commit
        if not revisions.ABBREVIATION.fullmatch(revision):
            raise self.access.failure(revisions.unknown(revision))
        async with self._clone() as clone:
            return await self._obtain(clone, revision.lower())

    def tree(self, commit: str) -> AbstractAsyncContextManager[Tree]:
        return self.store.trees.hold((self.access, commit), lambda folder: self._check_out(commit, folder))

    async def _refs(self) -> dict[str, str]:
        listing = await self._online(["ls-remote", "--", self.access.url], limits.MAX_LISTING_SECONDS)
        return await in_thread(revisions.parse_refs, listing)

    def _clone(self) -> AbstractAsyncContextManager[_Clone]:
        async def create(folder: Path) -> _Clone:
            await self._run(["init", "--quiet", "--bare", "--template="], offline_environment(folder), folder)
            return _Clone(folder)

        return self.store.clones.hold(self.access, create)

    async def _obtain(self, clone: _Clone, name: str) -> str:
        if name not in clone.commits:
            async with clone.lock:
                if name not in clone.commits:
                    try:
                        with self.store.timing(self.access, "fetch"):
                            commit = await self._fetch(clone, name)
                        clone.commits |= {name: commit, commit: commit}
                    finally:
                        await self.store.clones.remeasure(self.access)
        return clone.commits[name]

    async def _fetch(self, clone: _Clone, name: str) -> str:
        """The one commit where the server allows, and otherwise every branch and tag."""

        async def fetch(options: list[str], *refspecs: str) -> None:
            arguments = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options]
            await self._online([*arguments, "--", self.access.url, *refspecs], git_dir=clone.folder)

        await in_thread(_remove_stale_locks, clone.folder)
        if revisions.COMMIT.fullmatch(name):
            try:
                # The ref tells the next fetch what need not be sent again.
                await fetch(["--depth=1"], f"+{name}:refs/latest")
            except InputError as error:
                if not _NEEDS_EVERYTHING.search(str(error)):
                    raise
            else:
                return name
        deepen = ["--unshallow"] if (clone.folder / "shallow").exists() else []
        await fetch(["--prune", *deepen], "+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        try:
            found = await self._offline(clone, ["rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"])
        except InputError:
            raise self.access.failure(revisions.unknown(name)) from None
        return found.decode().strip()

    async def _check_out(self, commit: str, folder: Path) -> Tree:
        async with self._clone() as clone:
            commit = await self._obtain(clone, commit)
            listing = await self._offline(clone, ["ls-tree", "-r", "-l", "-z", commit])
            submodules = await in_thread(self._survey, listing)
            (root := folder / "tree").mkdir()
            places = {"GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(folder / "index")}
            await self._offline(clone, ["read-tree", "--reset", "-u", commit], **places)
        return await in_thread(Tree.checked, root, self.access.name, submodules)

    def _survey(self, listing: bytes) -> tuple[Path, ...]:
        """The submodules. A small pack can unfold into any size, so that is added up before it is written."""
        submodules, total = [], 0
        for count, line in enumerate(listing.split(b"\0")[:-1], 1):
            details, _, path = line.partition(b"\t")
            _, kind, _, size = details.split()
            if kind == b"commit":
                submodules.append(Path(os.fsdecode(path)))
            total += int(size) if size.isdigit() else 0
            if limits.tree_exceeded(total, count, path.count(b"/")):
                raise self.access.failure(f"the commit {limits.TREE_TOO_LARGE}")
        return tuple(submodules)

    async def _online(
        self, arguments: list[str], seconds: float | None = None, git_dir: Path | None = None
    ) -> bytes:
        async with self.store.workspace.scratch() as home:
            environment = online_environment(self.access, home)
            if git_dir:
                environment["GIT_DIR"] = str(git_dir)
            return await self._run(arguments, environment, home, seconds)

    async def _offline(self, clone: _Clone, arguments: list[str], **variables: str) -> bytes:
        environment = offline_environment(clone.folder) | {"GIT_DIR": str(clone.folder)} | variables
        return await self._run(arguments, environment, clone.folder)

    async def _run(
        self, arguments: list[str], environment: dict[str, str], folder: Path, seconds: float | None = None
    ) -> bytes:
        name = f"git {arguments[0]}"
        try:
            done = await confine.run(
                ["git", *arguments],
                environment=environment,
                folder=folder,
                seconds=seconds or limits.MAX_FETCH_SECONDS,
                memory=limits.MAX_MEMORY,
                name=name,
            )
        except confine.JobError as error:
            raise self.access.failure(str(error)) from None
        if done.status:
            said = _SCRATCH.sub(
                "", complaint(done.stderr.partition(b"\n\nPlease make sure")[0].replace(b"fatal: ", b""))
            )
            advice = "".join(f"; {advice}" for sign, advice in _ADVICE.items() if sign in said)
            raise self.access.failure(f"{name} failed: {said.rstrip('.') or done.status}{advice}")
        return done.stdout


def _remove_stale_locks(clone: Path) -> None:
    """A fetch that was killed leaves them, and no other is running."""
    for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
        for path in clone.glob(pattern):
            path.unlink(missing_ok=True)
