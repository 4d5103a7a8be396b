"""Hostile input is refused by the real command, in a process that may use little memory and time."""

import resource
import subprocess

import pytest

from ebbtide.sources.limits import MAX_BYTES, MAX_DOCUMENTS, MAX_NODES, MIB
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
    "wide-json": '{"a":[' + "{}," * MAX_NODES + "{}]}",
    "documents": "---\n" * (MAX_DOCUMENTS + 1),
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
    ("lint", "wide-json"),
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
        if reader != "kubeconfig" or attack not in ("wide-json", "documents")  # It has a reader of its own.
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


def costliest(size):
    """The most nodes, of the kind that takes the most memory, and text that takes four bytes a character."""
    nests = (
        "".join(f'{{"k{item}_{level}":' for level in range(50)) + "0" + "}" * 50
        for item in range(MAX_NODES // 101 - 1)
    )
    text = f'{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"a"}},"x":[{",".join(nests)}],"y":"'
    return text + "\N{WATER WAVE}".ljust(size - len(text) - 10, "x") + '"}'


@pytest.mark.soak
@pytest.mark.parametrize("reader", ["lint", "manifests"])
@pytest.mark.parametrize("start", ["", "# This makes it YAML.\n"])
def test_input_at_the_limits_runs_in_a_gigabyte(reader, start, tmp_path):
    (path := tmp_path / "large.yaml").write_text(start + costliest(MAX_BYTES - len(start)))
    done = subprocess.run(
        [*COMMAND, *READERS[reader], path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_000_000 * 1024,) * 2),
        check=False,
    )
    assert done.returncode == 0, done.stderr[-2000:]
