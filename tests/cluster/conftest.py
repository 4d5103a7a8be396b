"""Fixtures for tests of whole apps."""

from contextlib import closing

import pytest

from support.changing import ChangingApp
from support.terminal import Terminal
from support.trial import Trial


@pytest.fixture
def trials(kube, ebbtide):
    """Makes apps whose Namespace does not exist yet."""
    made = []

    def make(name="", namespace=""):
        made.append(Trial(kube, ebbtide, name, namespace))
        return made[-1]

    yield make
    for trial in reversed(made):
        trial.tidy()


@pytest.fixture
def trial(trials, namespace):
    """An app in a Namespace that exists and is not its own, so that deleting it is quick."""
    return trials(namespace)


@pytest.fixture
def app(ebbtide, kube, namespace):
    with closing(ChangingApp(ebbtide, kube, namespace)) as changing:
        yield changing


@pytest.fixture
def at_terminal(trial):
    opened = []

    def start(verb, *flags):
        opened.append(Terminal(trial.arguments(verb, *flags)))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.close()
