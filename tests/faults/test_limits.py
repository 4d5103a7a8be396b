"""Hostile input is refused by the real command, in a process that may use little memory and time."""

import resource
import subprocess

import pytest

from ebbtide.sources.limits import MAX_BYTES, MIB
from support.command import COMMAND

MEMORY = 300 * MIB
CPU_SECONDS = 10  # Only to end a run that would never end. Each takes about one.

LEVELS = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30))
MERGES = (f"a{n + 1}: &a{n + 1} {{x: {{<<: *a{n}}}, y: {{<<: *a{n}}}}}" for n in range(60))
HOSTILE = {
    "aliases": "\n".join(["a0: &a0 [x]", *LEVELS]),
    "merges": "\n".join(["a0: &a0 {x: 1}", *MERGES]),
    "deep-yaml": "a: " + "[" * 1_000_000,
    "deep-json": '{"a":' * 1_000_000,
    "large": None,
}
READERS = {
    "manifests": ["plan", "app", "--offline", "-f"],
    "rules": ["plan", "app", "--offline", "-f", "-", "--rules"],
    "kubeconfig": ["list", "--kubeconfig"],
    "lint": ["lint", "-f"],
    "application": ["app", "sync", "--dry-run", "-f"],
    "applicationset": ["appset", "generate"],
}
QUICK = {
    ("manifests", "aliases"),
    ("manifests", "deep-yaml"),
    ("manifests", "large"),
    ("kubeconfig", "merges"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize(
    ("reader", "attack"),
    [
        pytest.param(reader, attack, marks=() if (reader, attack) in QUICK else pytest.mark.soak)
        for reader in READERS
        for attack in HOSTILE
    ],
)
def test_it_is_refused_by_name(reader, attack, tmp_path):
    path = tmp_path / "hostile.yaml"
    with path.open("w") as file:
        if HOSTILE[attack]:
            file.write(HOSTILE[attack])
        else:
            file.truncate(64 * MAX_BYTES)  # All holes, so it takes no room on the disk.
    done = subprocess.run(
        [*COMMAND, *READERS[reader], path],
        input="",
        capture_output=True,
        text=True,
        preexec_fn=cap,
        check=False,
    )
    assert done.returncode > 0 and "Traceback" not in done.stderr, done.stderr[-2000:]
    assert "hostile.yaml" in done.stderr
    assert any(words in done.stderr for words in ("more than", "larger than", "at most", "nesting depth")), (
        done.stderr
    )
