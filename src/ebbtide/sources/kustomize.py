"""Kustomize folders, through the real kustomize."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ebbtide.model.errors import Origin, Problem
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.document import Document
from ebbtide.sources.programs import run
from ebbtide.sources.stream import parse

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def render(kustomization: Path, allowance: Allowance) -> Iterator[Document | Problem]:
    """Lines of the output are in no file that the user has, so origins name the kustomization alone."""
    folder = kustomization.parent
    # An absolute path can be taken for neither an option nor a git address.
    output = run("kustomize", ["build", str(folder.resolve())], folder)
    for item in parse(output, str(kustomization), allowance):
        yield replace(item, origin=Origin(str(kustomization)))
