"""The process that stands in for a container whose image the sandbox knows."""

import asyncio
import re
import shutil
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from ebbtide.model.objects import Obj, table, tables, text, texts, uid_of
from ebbtide.model.resources import SECRETS, SERVICE_ACCOUNTS
from ebbtide.sandbox.cluster import Cluster
from ebbtide.sandbox.credentials import write_kubeconfig
from ebbtide.sandbox.node.forking import Forked
from ebbtide.sandbox.node.settings import Settings
from ebbtide.sandbox.node.volumes import config_sources
from ebbtide.sandbox.processes import child_environment
from ebbtide.sandbox.samples import IMAGE_PREFIX, SAMPLES

# Other variables, such as PYTHONPATH, would let a manifest choose what code runs on this machine.
_VARIABLE_PREFIX = "SAMPLE_"
_TOKEN_SECONDS = 30 * 24 * 3600
_SAMPLE_PACKAGE = "ebbtide.sandbox.samples."


def command_for(image: str, images: dict[str, list[str]]) -> list[str] | None:
    """The command or sample module behind an image, with any tag. A container's `command` is never run."""
    untagged = re.sub(r":[^/]*$", "", image)
    sample = untagged.removeprefix(IMAGE_PREFIX)
    if untagged.startswith(IMAGE_PREFIX) and sample in SAMPLES:
        return [_SAMPLE_PACKAGE + sample.replace("-", "_")]
    return images.get(image) or images.get(untagged)


class Program:
    """Runs with its Pod's ServiceAccount token and nothing more."""

    def __init__(self, pod: Obj, container: Obj, command: list[str], settings: Settings) -> None:
        self._pod = pod
        self._container = container
        self._command = [*command, *texts(container, "args")]
        self._settings = settings
        self._namespace = text(pod, "metadata.namespace")
        self._name = text(pod, "metadata.name")
        self._account = text(pod, "spec.serviceAccountName")
        self._home = Path(settings.directory, "private", "pods", uid_of(pod))
        self._log = Path(settings.directory, "logs", self._namespace, f"{self._name[:240]}.log")
        self._process: asyncio.subprocess.Process | Forked | None = None

    async def prepare(self, cluster: Cluster) -> None:
        """Write the Pod's kubeconfig, and its ConfigMap and Secret volumes as `volumes/VOLUME/KEY`."""
        self._home.mkdir(parents=True, exist_ok=True)
        self._log.parent.mkdir(exist_ok=True)
        holder = {"apiVersion": "v1", "kind": "Pod", "name": self._name, "uid": uid_of(self._pod)}
        request = {"spec": {"boundObjectRef": holder, "expirationSeconds": _TOKEN_SECONDS}}
        granted = await cluster.post(SERVICE_ACCOUNTS, self._namespace, self._account, "token", request)
        server, authority = self._settings.server, Path(self._settings.authority)
        write_kubeconfig(
            self._home / "kubeconfig", server, authority, granted["status"]["token"], self._namespace
        )
        for volume in tables(self._pod, "spec.volumes"):
            folder = self._home / "volumes" / volume["name"]
            folder.mkdir(parents=True, exist_ok=True)
            for resource, name, _ in config_sources(volume):
                for key, value in table(await cluster.get(resource, self._namespace, name), "data").items():
                    (folder / key).write_bytes(b64decode(value) if resource == SECRETS else value.encode())

    async def start(self) -> bool:
        """Whether the program came up. A sample, or anything with a readiness probe, prints a line then."""
        if self._command[0].startswith(_SAMPLE_PACKAGE):
            self._process = Forked(self._command, self._home, self._environment(), self._log)
        else:
            self._process = await self._execute()
        return self._process.stdout is None or bool(await self._process.stdout.readline())

    async def _execute(self) -> asyncio.subprocess.Process:
        with self._log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *self._command,
                cwd=self._home,
                env=self._environment(),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE if "readinessProbe" in self._container else log,
                stderr=log,
            )

    async def wait(self) -> int:
        assert self._process is not None
        while self._process.stdout and (output := await self._process.stdout.read(65536)):
            with self._log.open("ab") as log:
                log.write(output)
        return await self._process.wait()

    async def stop(self, grace: float) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.wait(), grace)
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def _environment(self) -> dict[str, str]:
        chosen = {
            variable["name"]: variable.get("value", "")
            for variable in tables(self._container, "env")
            if variable["name"].startswith(_VARIABLE_PREFIX)
        }
        return {
            **child_environment(),
            **chosen,
            "KUBECONFIG": str(self._home / "kubeconfig"),
            "POD_NAME": self._name,
            "POD_NAMESPACE": self._namespace,
            "POD_SERVICE_ACCOUNT": self._account,
            "SANDBOX_CLOUD": str(Path(self._settings.directory, "cloud")),
        }
