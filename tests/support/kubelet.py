"""A cluster of one node with a real kubelet, containerd and runc. It runs only under `.ci/isolate`.

Pods have networks of their own, which lead only to the node. There is no kube-proxy: the node has the address
of the Service `kubernetes`, and the API server goes straight to a webhook's endpoints.
"""

import io
import json
import os
import subprocess
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

from ebbtide.sandbox import argocd, binaries
from ebbtide.sandbox.control_plane import PROGRAMS, ControlPlane
from ebbtide.sandbox.credentials import write_certificate
from ebbtide.sandbox.processes import Processes
from support.kube import Kube, KubeError, condition
from support.waiting import wait_until

IMAGE = "localhost/ebbtide:test"
NODE = "192.0.2.1"  # `.ci/isolate` puts it on the loopback interface.

_SERVICES, _PODS = "192.0.2.0/24", "198.51.100.0/24"
_PAUSE = "localhost/pause:test"
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}
_NETWORK = {"type": "ptp", "ipam": {"type": "host-local", "subnet": _PODS, "routes": [{"dst": _SERVICES}]}}
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = "{folder}/runc"}}
"""


def programs():
    found = binaries.fetch(*PROGRAMS, *argocd.PROGRAMS)
    node = binaries.folder_of(binaries.Package("kubernetes-node", "1.34", "https://kubernetes.io/"))
    return found | {
        "kube-scheduler": found["kube-apiserver"].with_name("kube-scheduler"),
        "kubelet": node / "kubelet",
    }


@contextmanager
def real_node(folder, archive, server_flags=()):
    """Gives a `Kube`, once the node is ready and has the image in the archive."""
    with closing(Processes(folder, folder)) as processes:
        cluster = _Cluster(folder, processes)
        cluster.start_runtime(archive)
        with closing(Kube(cluster)) as kube:
            cluster.start_kubernetes(kube, server_flags)
            yield kube


class _Cluster:
    """What `Kube` needs of a sandbox."""

    def __init__(self, folder, processes):
        self._folder, self._processes, self.check = folder, processes, processes.check
        self.audit_log = folder / "audit.log"
        self._plane = ControlPlane(folder, _SERVICES, self.audit_log)
        write_certificate(self._plane.authority, NODE)
        self.server = self._plane.server = f"https://{NODE}:443"
        self.kubeconfig = self._plane.kubeconfig("admin")

    def start_runtime(self, archive):
        self._write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [_NETWORK]})
        # Told that it is not root, runc does without the cgroups, which are read-only.
        self._write("runc", '#!/bin/sh\nexec runc --rootless=true "$@"\n').chmod(0o700)
        settings = self._write("containerd.toml", _CONTAINERD.format(folder=self._folder, pause=_PAUSE))
        self._processes.start("containerd", ["containerd", "--config", settings])
        self._wait(Path("/run/containerd/containerd.sock").exists, "containerd")
        for each in (archive, _as_pause(archive, self._folder / "pause.tar")):
            subprocess.run(["ctr", "--namespace", "k8s.io", "images", "import", each], check=True)
        (self._folder / "pause.tar").unlink()

    def start_kubernetes(self, kube, server_flags):
        def start(name, *flags):
            self._processes.start(
                name, [found[name], *(self._plane.flags(name) if name in PROGRAMS else ()), *flags]
            )

        def serves():
            try:
                return kube.request("GET", "/readyz")
            except (OSError, KubeError):
                return False

        found, admin = programs(), f"--kubeconfig={self.kubeconfig}"
        start("etcd")
        listening = [f"--bind-address={NODE}", f"--advertise-address={NODE}", "--secure-port=443"]
        routing = ["--enable-aggregator-routing", "--kubelet-preferred-address-types=InternalIP"]
        start("kube-apiserver", *listening, *routing, *server_flags)
        self._wait(serves, "the API server")
        start("kube-controller-manager")
        start("kube-scheduler", admin, "--leader-elect=false", "--secure-port=0")
        start("kubelet", admin, f"--config={self._write('kubelet.json', _KUBELET)}", f"--node-ip={NODE}")
        self._wait(lambda: condition(kube.get("Node", os.uname().nodename), "Ready") == "True", "the node")

    def _wait(self, predicate, what):
        wait_until(lambda: self.check() or predicate(), what, timeout=180)

    def _write(self, name, content):
        (path := self._folder / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path


def _as_pause(archive, path):
    """The image's lowest layer with a command that only waits, since no registry gives Kubernetes' own."""
    with tarfile.open(archive) as source, tarfile.open(path, "w") as target:
        (listed,) = json.load(source.extractfile("manifest.json"))
        config, layer = json.load(source.extractfile(listed["Config"])), listed["Layers"][0]
        config |= {"config": {"Entrypoint": ["/bin/sleep", "infinity"]}, "history": []}
        del config["rootfs"]["diff_ids"][1:]
        target.addfile(source.getmember(layer), source.extractfile(layer))
        manifest = [{"Config": "config.json", "RepoTags": [_PAUSE], "Layers": [layer]}]
        for name, value in {"config.json": config, "manifest.json": manifest}.items():
            entry, content = tarfile.TarInfo(name), json.dumps(value).encode()
            entry.size = len(content)
            target.addfile(entry, io.BytesIO(content))
    return path
