"""Playing an example on a fresh sandbox, by the commands in its README."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

import ebbtide
from ebbtide.cli.terminal import paint
from ebbtide.sandbox import Sandbox, binaries

# A wheel carries the examples inside the package, and a checkout beside it.
_PACKAGE = Path(ebbtide.__file__).parent
FOLDER = (_PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1]) / "examples"

_REPOSITORY = "https://git.example.com/ebbtide.git"  # In the examples, a repository that holds them.


def names() -> list[str]:
    return sorted(each.name for each in FOLDER.iterdir() if each.is_dir())


def commands(name: str) -> list[str]:
    """The commands in the example's README. A command that ends in `&` runs in the background."""
    lines = (FOLDER / name / "README.md").read_text("utf-8").splitlines()
    return [line for line in lines if line.startswith("ebbtide ")]


@contextmanager
def staged(name: str) -> Iterator[tuple[Sandbox, Callable[[str], None]]]:
    """A fresh sandbox, and a `runner` in a copy of the example."""
    heading(f"Starting a real control plane, for examples/{name}")
    with Sandbox() as sandbox, ExitStack() as background:
        yield sandbox, runner(sandbox, background, _copy(name, sandbox.directory / "repository"))


def play(name: str) -> None:
    with staged(name) as (sandbox, run):
        for line in commands(name):
            run(line)
        if left := sandbox.cloud():
            raise ebbtide.EbbtideError(f"the example left {', '.join(left)} in the cloud")
    heading("Nothing is stuck, and nothing is left in the cloud")


def runner(sandbox: Sandbox, background: ExitStack, folder: Path | None = None) -> Callable[[str], None]:
    """Shows and runs a command against the sandbox. One that ends in `&` lasts until `background` ends."""
    environment = {**os.environ, "KUBECONFIG": str(sandbox.kubeconfig)}
    if folder and any(folder.rglob("kustomization.yaml")):
        tools = binaries.fetch("kustomize")["kustomize"].parent
        environment["PATH"] = os.pathsep.join((str(tools), environment.get("PATH", "")))

    def run(line: str) -> None:
        heading(line)
        words = [sys.executable, "-m", *shlex.split(line.removesuffix("&"))]
        process = background.enter_context(subprocess.Popen(words, cwd=folder, env=environment))
        background.callback(process.terminate)
        if not line.endswith("&") and process.wait():
            raise ebbtide.EbbtideError(f"`{line}` exited with {process.returncode}")

    return run


def heading(text: str) -> None:
    click.echo(f"\n{paint(f'== {text}', 'blue', bold=True)}")


def repository(folder: Path) -> Path:
    """Make the folder a git repository of all the examples, in which they name that repository."""
    if not shutil.which("git"):
        raise ebbtide.EbbtideError("this demo needs git")
    shutil.copytree(FOLDER, folder / "examples")
    for file in _naming_the_repository(folder / "examples"):
        file.write_text(file.read_text("utf-8").replace(_REPOSITORY, folder.as_uri()), "utf-8")
    # The user's own settings could ask for a signature or run a hook.
    plain = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Ebbtide", "-c", "user.email=demo@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the examples"]):
        subprocess.run([*git, *words], cwd=folder, env=plain, check=True, capture_output=True)
    return folder


def _copy(name: str, root: Path) -> Path:
    """The example's folder, in a copy of them all."""
    if _naming_the_repository(FOLDER / name):
        repository(root)
    else:
        shutil.copytree(FOLDER, root / "examples")
    return root / "examples" / name


def _naming_the_repository(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*.yaml") if _REPOSITORY in file.read_text("utf-8")]
