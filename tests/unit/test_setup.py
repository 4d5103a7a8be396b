"""Fitting into a shell: help, completion and fetched programs."""

import os
import shlex
import subprocess

import click
import pytest

from ebbtide import cache
from ebbtide.cli import main
from ebbtide.model.version import VERSION
from ebbtide.sandbox import binaries
from support.command import COMMAND
from support.examples import EXAMPLES


def leaves(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        _, command, _ = group.resolve_command(context, [name])
        yield from (
            leaves(command, (*path, name)) if isinstance(command, click.Group) else [((*path, name), command)]
        )


def test_each_command_has_an_example_that_parses(monkeypatch):
    monkeypatch.setattr("ebbtide.cli.startup.collect_rarely", lambda: None)
    lacking = []
    for path, command in leaves():
        start = f"ebbtide {' '.join(path)}"
        examples = [line.strip() for line in command.help.splitlines() if line.strip().startswith(start)]
        lacking += [] if examples else [start]
        for example in examples:
            words = shlex.split(example.partition(" | ")[0].partition(" > ")[0], comments=True)[
                1 + len(path) :
            ]
            flags = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            assert {
                word.partition("=")[0] for word in words if word.startswith("-") and word != "-"
            } <= flags, example
    assert lacking == []


@pytest.mark.parametrize(("typed", "offered"), [("tear", "teardown"), ("appset delete x --dry", "--dry-run")])
def test_the_shell_completes_commands_and_flags(ebbtide, tmp_path, typed, offered):
    (tmp_path / "ebbtide").write_text(f"#!{COMMAND[0]}\nfrom ebbtide.cli import main\nmain()\n")
    (tmp_path / "ebbtide").chmod(0o700)
    script = ebbtide("completion", "bash").out
    script += f"\nCOMP_WORDS=(ebbtide {typed}); COMP_CWORD={len(typed.split())}\n"
    script += '_ebbtide_completion ebbtide; echo "${COMPREPLY[@]}"'
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run(
        ["bash", "-c", script], env=environment, capture_output=True, text=True
    ).stdout.split() == [offered]


def test_the_version(ebbtide):
    assert ebbtide("--version").out.split()[-1] == VERSION


@pytest.mark.parametrize(("written", "meant"), [("~/a", "home/a"), ("~no-such-user/a", "~no-such-user/a")])
def test_a_tilde_in_the_caches_name_is_read_as_a_shell_would(written, meant, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EBBTIDE_CACHE", written)
    assert cache.directory() == tmp_path / meant


def test_the_command_that_a_missing_program_offers_mends_it(ebbtide, monkeypatch, tmp_path):
    programs = binaries.fetch("kustomize")["kustomize"].parents[2]
    (tmp_path / "programs").symlink_to(programs)  # So that nothing is downloaded again.
    monkeypatch.setenv("EBBTIDE_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    plan = ("plan", "greeter", "--offline", "-f", EXAMPLES / "config-rollout" / "v1")
    offered = ebbtide(*plan, code=1).err.split("`")[1]
    ebbtide(*offered.split()[1:])
    assert "Deployment/default/greeter" in ebbtide(*plan).out
