"""The sandbox as a whole: it starts, keeps to itself, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from ebbtide.model.errors import EbbtideError
from ebbtide.sandbox import Sandbox
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.kube import AGENT, Kube, KubeError
from support.objects import config_map, only, service, volume
from support.operators import group_of, instance, operator
from support.waiting import unique, wait_until


def running_under(directory):
    """The process ids of whatever runs in a sandbox's directory."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str((process / "cwd").readlink()).startswith(str(directory)):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_a_second_sandbox_stays_apart_notices_a_death_and_stops_everything(kube, namespace, tmp_path):
    with Sandbox(tmp_path) as second, closing(Kube(second)) as other:
        assert not other.exists("Namespace", namespace)
        assert not ip_network(second.service_range).overlaps(ip_network(kube.sandbox.service_range))
        assert ip_address(other.create(service("default", "web"))["spec"]["clusterIP"]).is_loopback
        with pytest.raises(EbbtideError, match="Another sandbox is running"):
            Sandbox(tmp_path).__enter__()

        manifests = operator("sample")
        other.apply(manifests)
        other.wait_condition(*only(manifests, "Deployment"), condition="Available")
        assert len(running_under(tmp_path / "private" / "pods")) == 1
        assert set(second.pids.values()) < set(running_under(tmp_path))

        second.check()
        os.kill(second.pids["kube-controller-manager"], signal.SIGKILL)
        with pytest.raises(EbbtideError, match="kube-controller-manager stopped"):
            wait_until(second.check)
    assert running_under(tmp_path) == []
    assert not (tmp_path / "private").exists()


def test_its_processes_die_with_their_owner(tmp_path):
    script = "import sys; from ebbtide.sandbox import Sandbox\nwith Sandbox(sys.argv[1]): print(); input()"
    command = [sys.executable, "-u", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline()
            assert len(running_under(tmp_path)) == 4
        finally:
            owner.kill()
    wait_until(lambda: not running_under(tmp_path), "the sandbox's processes to die")


def test_a_failed_start_shows_the_log_and_stops_the_rest(tmp_path, monkeypatch):
    broken = tmp_path / "kube-apiserver"
    broken.write_text("#!/bin/sh\necho no such flag >&2\nexit 3\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(EbbtideError, match=r"(?s)kube-apiserver stopped with status 3.*no such flag"):
        Sandbox(tmp_path / "sandbox").__enter__()
    assert running_under(tmp_path) == []


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    with pytest.raises(EbbtideError, match="holds other files"):
        Sandbox(tmp_path).__enter__()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kubeconfig", "mine")]


def test_a_volume_whose_reclaiming_would_delete_a_real_folder_is_refused(kube):
    source = {"csi": None, "hostPath": {"path": "/tmp/never-created"}}
    kube.apply(volume("host", "local", **source), dry_run=True)
    with pytest.raises(KubeError, match="would delete its hostPath"):
        kube.apply(volume("host", "local", **source, persistentVolumeReclaimPolicy="Delete"), dry_run=True)


def test_kubectl_works_with_its_kubeconfig(kube, tools):
    printed = subprocess.run(
        ["kubectl", "get", "nodes", "-o", "json"], capture_output=True, check=True
    ).stdout
    assert [node["metadata"]["name"] for node in json.loads(printed)["items"]] == ["sandbox"]


def test_the_audit_log_shows_writes_in_order_without_dry_runs(kube, namespace):
    kube.create(config_map(namespace, "before"))
    mark = kube.mark()
    kube.apply(config_map(namespace, "a"))
    kube.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps/a", {"dryRun": ["All"]})
    kube.delete("ConfigMap", namespace, "missing")
    kube.delete("ConfigMap", namespace, "before")
    writes = [(write.verb, write.name) for write in kube.writes(mark, agent=AGENT)]
    assert writes == [("patch", "a"), ("delete", "before")]
    assert [write.target for write in kube.deletes(mark, agent=AGENT)] == [f"configmaps/{namespace}/before"]
    assert len(kube.requests(mark, agent=AGENT)) == 4


def test_a_refreshed_garbage_collector_knows_a_new_kind(kube, namespace):
    name = unique("collected")
    crd = kube.create(definition(custom_resource(group_of(name), "Widget")))
    owner = kube.create(config_map(namespace, "owner"))
    owned = instance(name, "owned", namespace=namespace)
    identity = {"name": "owner", "uid": owner["metadata"]["uid"]}
    owned["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "ConfigMap", **identity}]
    kube.create(owned)
    kube.delete(owner)
    kube.sandbox.refresh_garbage_collector()
    wait_until(lambda: not kube.exists(owned), timeout=25)
    kube.delete(crd)


@pytest.mark.thorough
def test_the_command_runs_argo_cd_says_where_and_stops_it(tmp_path):
    command = [sys.executable, "-m", "ebbtide", "sandbox", "--argocd", "--directory", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sandbox:
        try:
            address = next(line for line in sandbox.stderr if " login " in line).split()[2]
            with closing(HTTPConnection(address, timeout=60)) as server:
                server.request("GET", "/api/version")
                assert json.load(server.getresponse())["Version"].startswith("v3.4.3")
            programs = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in running_under(tmp_path)]
            assert (programs.count("argocd"), programs.count("redis-server")) == (4, 1)
        finally:
            sandbox.terminate()
    assert (sandbox.returncode, running_under(tmp_path)) == (0, [])


@pytest.mark.thorough
def test_the_demo_has_argo_cd_get_stuck_and_then_finish():
    command = [sys.executable, "-m", "ebbtide", "demo", "--argocd"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    alone, protected = shown.split("Starting afresh")
    assert "leaked   Database/orders" in alone
    assert "held     Deployment/cloud-system/cloud-provider" in protected
    assert "cleaned  Database/orders" in protected and "Nothing is stuck" in protected
