"""Finding a Helm of the major version that an Application renders with."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ebbtide import cache
from ebbtide.model.errors import InputError
from ebbtide.sources.helm import HELM_VERSIONS
from ebbtide.sources.remote.job import Job

# What `ebbtide fetch` calls each major version.
_FETCHED_AS = {3: "helm3", 4: "helm"}

# By a program's path, size and time of change, so that each is asked once.
_majors: dict[tuple[Path, int, int], int] = {}


async def helm_program(job: Job) -> Path:
    """The first that fits, on PATH and then among the fetched programs."""
    wanted = job.fetcher.context.helm_version
    if written := job.source.helm.version.strip():
        if written.lower() not in HELM_VERSIONS:
            raise job.refusal(f"Helm {written} is not supported; remove helm.version")
        wanted = HELM_VERSIONS[written.lower()]
    for program in _candidates(wanted):
        if await _major(job, program) == wanted:
            return program
    raise job.refusal(
        f"this Application renders with Helm {wanted}, and no helm or helm{wanted} on PATH is that version; "
        f"`ebbtide fetch {_FETCHED_AS[wanted]}` fetches it"
    )


def _candidates(major: int) -> Iterator[Path]:
    for folder in (*os.get_exec_path(), str(cache.programs())):
        for name in (f"helm{major}", "helm"):
            if found := shutil.which(name, path=folder):
                yield Path(found).absolute()


async def _major(job: Job, program: Path) -> int | None:
    status = program.stat()
    if (key := (program, status.st_size, status.st_mtime_ns)) not in _majors:
        # A program that fails is passed over, and asked again next time.
        with suppress(InputError):
            said = await job.run("helm version", [str(program), "version", "--short"])
            if version := re.match(rb"v?(\d+)\.", said):
                _majors[key] = int(version[1])
    return _majors.get(key)
