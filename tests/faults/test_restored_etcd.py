"""A destination whose etcd is restored from a backup uses its resource versions a second time."""

import json
import os
import shutil
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest

from ebbtide.sandbox import Sandbox
from ebbtide.sandbox.control_plane import PROGRAMS
from support.applications import App
from support.appsets import cluster_secret
from support.controller import Controller
from support.kube import Kube
from support.objects import config_map, namespace_object

from .proxies import HangUp
from .relay import Relay

LOST_WRITES = 300


class Line(Relay):
    """The controller's way to the destination, which can be cut."""

    secure, cut = True, False

    def respond(self, handler, body):
        if self.cut:
            raise HangUp
        return super().respond(handler, body)


@pytest.fixture
def remote(tmp_path):
    with Sandbox(tmp_path / "remote", lean=True) as sandbox, closing(Kube(sandbox)) as kube:
        kube.apply([namespace_object("shop"), config_map("default", "noise")])
        yield kube


def back_up(sandbox, backup):
    os.kill(sandbox.pids["etcd"], signal.SIGSTOP)
    try:
        shutil.copytree(sandbox.directory / "private" / "etcd", backup)
    finally:
        os.kill(sandbox.pids["etcd"], signal.SIGCONT)


def restore(sandbox, backup):
    for program in reversed(PROGRAMS):
        sandbox._processes.stop(program)
    private = sandbox.directory / "private"
    for socket in private.glob("etcd-*"):  # A killed etcd leaves them, and then cannot listen.
        socket.unlink()
    shutil.rmtree(private / "etcd")
    backup.rename(private / "etcd")
    for program in PROGRAMS[:2]:
        sandbox._start(program)
    sandbox._await("kube-apiserver", lambda: sandbox._exists("/readyz"))
    sandbox._start(PROGRAMS[2])


def write(kube):
    """Gives the cluster's resource version."""
    written = kube.patch("ConfigMap", "default", "noise", {"data": {"key": kube.unique()}})
    return int(written["metadata"]["resourceVersion"])


@pytest.mark.thorough
@pytest.mark.parametrize("versions", ["behind", "past the old ones"])
def test_drift_is_healed_after_a_restore(kube, remote, repository, tmp_path, versions):
    def tamper():
        remote.patch("ConfigMap", "shop", "edited", {"data": {"key": "by hand"}})

    def wait_for(name, value):
        app.until(lambda: remote.get("ConfigMap", "shop", name)["data"]["key"] == value)

    def content(value):
        return [config_map("shop", "edited"), config_map("shop", "committed", key=value)]

    line = Line(remote.sandbox)
    with (
        line.serving(tmp_path) as kubeconfig,
        Controller(kube, tmp_path, settings={"timeout.reconciliation": "1h"}) as controller,
    ):
        server = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        way = SimpleNamespace(server=server, kubeconfig=kubeconfig)
        kube.apply(cluster_secret(controller.namespace, "west", way))
        destination = {"name": "west", "namespace": "shop"}
        app = App(controller, repository, "shop", content("old"), destination=destination)
        app.settled()
        back_up(remote.sandbox, tmp_path / "backup")
        for _ in range(LOST_WRITES):
            write(remote)
        app.commit(content("new"))
        app.refresh()
        app.settled()
        latest = write(remote)

        line.cut = True
        restore(remote.sandbox, tmp_path / "backup")
        remote.close()
        assert remote.get("ConfigMap", "shop", "committed")["data"]["key"] == "old"
        tamper()
        assert write(remote) < latest - LOST_WRITES / 2
        while versions != "behind" and write(remote) < latest + 50:
            pass
        line.cut = False

        wait_for("edited", "value")
        wait_for("committed", "new")
        app.settled()
        tamper()  # One fresh comparison is not enough: the watches must work again too.
        wait_for("edited", "value")
        controller.delete(app.name)
        assert remote.remaining(content("new")) == []
