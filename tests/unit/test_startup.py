"""What a command does not load."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ebbtide.cli import main, startup


@pytest.mark.parametrize("name", main.commands)
def test_each_listed_command_is_the_real_one_when_run(name):
    assert "Usage: ebbtide " + name in (
        shown := CliRunner().invoke(main, [name, "--help"], prog_name="ebbtide").output
    )
    assert shown.count("\n") > 8, "a stand-in has neither a description nor options"


def test_help_imports_neither_click_nor_a_command():
    command = [sys.executable, "-X", "importtime", "-m", "ebbtide", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in ended.stderr.splitlines()}
    assert "ebbtide.usage" in imported and imported.isdisjoint({"click", "ebbtide.cli"})
    assert ended.stdout == CliRunner().invoke(main, ["--help"], prog_name="ebbtide").output


def test_help_with_its_output_closed_is_no_crash():
    command = ["sh", "-c", '"$0" -m ebbtide --help >&-', sys.executable]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_help_names_every_command_and_option():
    words = CliRunner().invoke(main, []).output.replace(",", " ").split()
    options = [name for each in main.get_params(main.make_context("ebbtide", ["list"])) for name in each.opts]
    assert {*main.commands, *options} <= set(words) and len(options) == 3


@pytest.mark.parametrize("chosen", [None, "authorities.pem"])
def test_the_choice_of_authorities_is_put_back_for_clusters_and_child_processes(chosen, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    if chosen:
        monkeypatch.setenv("SSL_CERT_FILE", chosen)
    startup.import_http_without_authorities()
    assert os.environ.get("SSL_CERT_FILE") == chosen


def test_a_command_takes_the_short_flag_for_help():
    """In a process of its own, since click keeps the help flags that a command first ran with."""
    command = [sys.executable, "-m", "ebbtide", "lint", "-h"]
    assert subprocess.check_output(command, text=True).startswith("Usage: ebbtide lint")
