"""Flags that several commands share mean the same in each."""

from pathlib import Path

import click
import pytest

from ebbtide.cli.lint.command import lint
from ebbtide.cli.sets.commands import generate

pytestmark = pytest.mark.parametrize("command", [lint, generate], ids=["lint", "generate"])


@pytest.mark.parametrize("url", ["https://example.com/a.git", "https://example.com/git?p=a"])
@pytest.mark.parametrize("name", ["plain", "env=prod"])
def test_either_side_of_repo_may_hold_an_equals_sign(command, url, name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    assert command.make_context("", ["--repo", f"{url}={name}"]).params["checkouts"] == {url: Path(name)}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("a", "write it as URL=FOLDER"),
        ("=.", "write it as URL=FOLDER"),
        ("a= ", "write it as URL=FOLDER"),
        ("a=absent", "'absent' is not a folder"),
        ("a=~no-such-user/b", "is not a folder"),
        pytest.param("a=" + "b" * 300, "is not a folder", id="long"),
    ],
)
def test_a_repo_without_a_folder_is_wrong_usage(command, written, words):
    with pytest.raises(click.UsageError, match=words):
        command.make_context("", ["--repo", written])
