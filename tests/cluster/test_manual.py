"""Each guide works word for word, on a fresh sandbox, and prints what it shows."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from ebbtide.cli.playground.examples import FOLDER
from ebbtide.sandbox import Sandbox
from support.argocd import pinned_argocd
from support.guides import Shell, Step, steps_in
from support.waiting import wait_until

ROOT = Path(__file__).parents[2]
GUIDES = [*sorted(ROOT.glob("docs/guides/*.md")), ROOT / "docs/moving.md"]
# These only look. A reader comes to them later than a test does, so they are asked until things have settled.
LOOKING = ("ebbtide protect status", "ebbtide why", "ebbtide migrate check")


def needs_argocd(page):
    return "ebbtide sandbox --argocd" in page.read_text()


@pytest.fixture
def checkout(tmp_path):
    """A repository with the examples, as a reader's clone has them."""
    shutil.copytree(FOLDER, tmp_path / "checkout/examples")
    git = ["git", "-c", "user.name=Reader", "-c", "user.email=reader@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the examples"]):
        subprocess.run([*git, *words], cwd=tmp_path / "checkout", check=True)
    return tmp_path / "checkout"


@pytest.mark.usefixtures("tools", "_no_real_cluster")
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_can_be_followed(page, checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    steps = steps_in(page)
    assert steps
    with ExitStack() as stack:
        if "#a-cluster-to-practise-on" in page.read_text():
            if needs_argocd(page):
                stack.enter_context(pinned_argocd())
            sandbox = stack.enter_context(Sandbox(tmp_path / "sandbox", argocd=needs_argocd(page)))
            monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))
        shell = stack.enter_context(closing(Shell(checkout)))
        for step in steps:
            if step.command.startswith(LOOKING):
                with suppress(AssertionError):
                    wait_until(lambda step=step: not step.mismatch(*shell.run(step.command)))
            assert not (wrong := step.mismatch(*shell.run(step.command))), wrong


@pytest.mark.parametrize(
    ("code", "output"),
    [(0, "created  a\n"), (0, "created  a\ncreated  b\ncreated  c\n"), (1, "created  a\ncreated  b\n")],
)
def test_a_line_too_few_or_too_many_or_a_failure_is_noticed(code, output):
    step = Step("ebbtide sync", ["created  a", "created  b"])
    assert step.mismatch(code, output) and not step.mismatch(0, "created  b\nwaiting  a\ncreated  a\n")


def test_the_python_sample(module_kube, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/reference/python-api.md").read_text()
    subprocess.run([sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]], check=True)
    assert len(module_kube.sandbox.cloud_log("Widget/widgets/small")) == 2  # Made, and cleaned up.
    assert not module_kube.exists("Namespace", "widgets")
