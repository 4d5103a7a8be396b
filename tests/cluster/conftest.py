"""Fixtures for tests of whole apps."""

from contextlib import closing

import pytest

from support.changing import ChangingApp
from support.objects import disposable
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


@pytest.fixture
def child(controller, repository, kube, namespace):
    """Commits some manifests, and gives an Application for them."""

    def make(key, manifests, **options):
        repository.commit({f"{key}/app.yaml": manifests})
        return controller.application(kube.unique(key), repository, namespace, path=key, **options)

    return make


@pytest.fixture
def disk(kube, namespace):
    """Gives the manifest of a claim, for which a volume is waiting whose reclaim policy is Delete."""
    volumes = []

    def make(name="data"):
        claim, volume = disposable(namespace, name)
        del volume["metadata"]["annotations"]  # No provisioner runs here to wait for.
        volumes.extend(kube.apply([volume]))
        return claim

    yield make
    kube.discard(volumes)
