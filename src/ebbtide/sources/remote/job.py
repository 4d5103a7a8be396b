"""One source on its way to manifests: what each kind of renderer is given."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from ebbtide import confine
from ebbtide.model.errors import InputError, Problem, without_problems
from ebbtide.model.manifest import Manifest
from ebbtide.sources import limits
from ebbtide.sources.document import Document
from ebbtide.sources.files import refusal
from ebbtide.sources.manifests import manifests
from ebbtide.sources.programs import complaint
from ebbtide.sources.remote.fetcher import Fetcher
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.secret_inputs import censor_for
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import split_login

_VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|([0-9*#$@!?{-]|\w+))", re.ASCII)
_STRAY_SPACE = re.compile(r"(^|[{,])\s|\s([,}]|$)")
_OUT_OF_MEMORY = re.compile(rb"^(fatal error: .*(out of memory|cannot allocate memory)|MemoryError)", re.M)


@dataclass(frozen=True, slots=True)
class Job:
    """`tree` is shared with other jobs and is never written to; `scratch` is this job's own."""

    source: Source
    revision: str
    tree: Tree
    folder: Path
    scratch: Path
    fetcher: Fetcher
    refs: Mapping[str, tuple[Source, str]] | None  # None where the app has just this source.
    slot: Callable[[], AbstractAsyncContextManager[None]]
    warnings: list[str]
    empty_sources: list[str]  # What gave no object, and so holds pruning back.

    def expand(self, text: str) -> str:
        """Puts in the build variables. An unknown one is empty, and $$ is a dollar sign."""
        context, source = self.fetcher.context, self.source
        values = {
            "NAME": context.instance,
            "NAMESPACE": context.namespace,
            "PROJECT_NAME": context.project,
            "REVISION": self.revision,
            "REVISION_SHORT": self.revision[:7],
            "REVISION_SHORT_8": self.revision[:8],
            "SOURCE_PATH": source.path,
            "SOURCE_REPO_URL": split_login(source.repo_url)[0],
            "SOURCE_TARGET_REVISION": source.target_revision,
        }
        variables = {"$": "$"} | {f"ARGOCD_APP_{name}": value for name, value in values.items()}
        return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], ""), text)

    def note_spaces(self, option: str, written: str) -> None:
        """For where Argo CD takes a space literally. Trimming it would change what an app deploys."""
        if _STRAY_SPACE.search(written):
            self.warnings.append(f"{option} {written!r} has white space that counts as part of a name")

    def refusal(self, message: str) -> InputError:
        return refusal(message, self.folder)

    async def run(
        self,
        name: str,
        argv: list[str],
        *,
        stdin: bytes = b"",
        folder: Path | None = None,
        reads: Sequence[Path] | None = None,
    ) -> bytes:
        """What a program prints. Given `reads`, it can open only those, the tree and the scratch folder."""
        (home := self.scratch / "home").mkdir(exist_ok=True)
        fence = None
        if reads is not None and not self.fetcher.allow_local:
            fence = confine.Fence(readable=[self.tree.root, *reads], writable=[self.scratch])
        environment = confine.bare_environment(home) | {
            "GIT_ALLOW_PROTOCOL": "none",
            "GOMEMLIMIT": str(limits.MAX_MEMORY * 3 // 4),  # Go then collects garbage before the limit.
        }
        try:
            async with self.slot():
                done = await confine.run(
                    argv,
                    environment=environment,
                    folder=folder or home,
                    fence=fence,
                    stdin=stdin,
                    seconds=limits.MAX_SECONDS,
                    memory=limits.MAX_MEMORY,
                    output=limits.MAX_BYTES,
                    name=name,
                )
        except confine.JobError as error:
            raise self.refusal(str(error)) from None
        if done.status and _OUT_OF_MEMORY.search(done.stderr):
            raise self.refusal(f"{name} needs more than {limits.MAX_MEMORY // limits.MIB:,} MiB of memory")
        if done.status:
            censor = await in_thread(censor_for, argv[1:], [self.tree.root, self.scratch, *(reads or ())])
            said = complaint(done.stderr, censor) or f"exit status {done.status}"
            raise self.refusal(f"{name} failed: {said}")
        return done.stdout

    def checked(self, found: Iterable[Document | Problem]) -> list[Manifest]:
        """All the objects, or an error with every problem."""
        return [self.tree.retold(manifest) for manifest in without_problems(manifests(found))]
