"""Helm 3, Helm 4 and kubectl delete the platform under `ebbtide protect`, and get stuck without it."""

import shutil
import subprocess
import time

import pytest

from support import objects as make
from support.examples import EXAMPLES
from support.hard_deletions import four_applications
from support.operators import instance, operator
from support.protecting import Protect

HELMS = ("helm3", "helm")  # `helm` is Helm 4.


def dear(*names):
    return [pytest.param(each, marks=pytest.mark.thorough) for each in names]


class Tool:
    def __init__(self, name, programs, folder, monkeypatch):
        self.name, self._program, self.chart = name, programs[name], folder / "chart"
        for each in ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"):
            monkeypatch.setenv(each, str(folder / each.lower()))
        (self.chart / "templates").mkdir(parents=True)
        (self.chart / "Chart.yaml").write_text("apiVersion: v2\nname: platform\nversion: 1.0.0\n")

    def run(self, *arguments, check=False):
        done = subprocess.run([self._program, *arguments], capture_output=True, text=True, timeout=90)
        assert not (check and done.returncode), done.stderr
        return done

    def upgrade(self, release, manifests, ebbtide):
        shutil.copy(ebbtide.source(manifests), self.chart / "templates" / "all.yaml")
        return self.run("upgrade", "--install", release, self.chart)

    def install_platform(self, kube):
        platform, folder = four_applications("platform"), EXAMPLES / "platform"
        if self.name in HELMS:
            shutil.copytree(folder, self.chart / "templates", dirs_exist_ok=True)
            (self.chart / "crds").mkdir()
            shutil.move(self.chart / "templates" / "cloud-crds.yaml", self.chart / "crds")
            self.run("install", "platform", self.chart, check=True)
        else:
            # The first run makes the Namespaces and CRDs that objects in earlier files need.
            kube.wait_until(lambda: not self.run("apply", "-f", folder).returncode)
        platform.wait_provisioned(kube)
        return platform

    def delete_platform(self, *flags):
        if self.name in HELMS:
            return self.run("uninstall", "platform", *flags)
        return self.run("delete", "-f", EXAMPLES / "platform", *flags)


@pytest.fixture
def tool(request, tools, tmp_path, monkeypatch):
    return Tool(request.param, tools, tmp_path, monkeypatch)


@pytest.mark.parametrize("tool", ["helm", *dear("helm3", "kubectl")], indirect=True)
def test_the_platform_goes_when_the_command_is_run_again(tool, private_kube, tmp_path):
    kube = private_kube
    with Protect(kube, tmp_path):
        platform, runs = tool.install_platform(kube), []

        def let_through():
            runs.append(tool.delete_platform())
            return "is still needed" not in runs[-1].stderr

        while not let_through():
            assert len(runs) < 30, runs[-1].stderr
            time.sleep(1)  # A clean-up takes half of that.
        assert runs[0].returncode and "run again" in runs[0].stderr
        # By then kubectl complains of what has gone already, unless it is given --ignore-not-found.
        assert runs[-1].returncode == (1 if tool.name == "kubectl" else 0)
        kube.wait_until(lambda: not platform.left(kube), "the platform to go")
        assert kube.list("Secret", "default", labels="owner=helm") == []


@pytest.mark.parametrize("tool", dear(*HELMS, "kubectl"), indirect=True)
def test_without_protection_the_platform_is_stranded(tool, private_kube):
    kube = private_kube
    platform = tool.install_platform(kube)
    tool.delete_platform("--wait=false")  # kubectl would wait for ever.
    platform.wait_stranded(kube)
    assert platform.cloud(kube)


@pytest.mark.parametrize("tool", dear(*HELMS), indirect=True)
def test_an_upgrade_may_rename_config_and_replace_a_hook(tool, module_kube, tmp_path, ebbtide):
    kube, name = module_kube, module_kube.unique("op")

    def version(config):
        hook = make.secret(name, "key")
        hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade"}
        parts = operator(name, namespace=name, config_maps=[config], secrets=["key"])
        return [*parts, hook, make.config_map(name, config)]

    kube.apply([make.namespace_object(name)])
    with Protect(kube, tmp_path):
        assert tool.upgrade(name, version("old"), ebbtide).returncode == 0
        kube.wait_condition(*make.only(version("old"), "CustomResourceDefinition"), condition="Established")
        kube.apply([widget := instance(name, "a")])
        kube.wait_condition(widget)
        done = tool.upgrade(name, version("new"), ebbtide)
        assert done.returncode == 0, done.stderr
        assert not kube.exists("ConfigMap", name, "old")


@pytest.mark.parametrize("tool", dear(*HELMS), indirect=True)
def test_only_helm_4_deletes_at_its_next_upgrade_what_was_held(tool, module_kube, tmp_path, ebbtide):
    kube, name, is_helm_3 = module_kube, module_kube.unique("web"), tool.name == "helm3"
    home = make.namespace_object(name)
    home["metadata"]["annotations"] = {"ebbtide.dev/protect": "config"}
    kube.apply([home])

    def version(config):
        return [
            make.config_map(name, config),
            make.deployment(name, "web", config_maps=[config], ready_after=2),
        ]

    with Protect(kube, tmp_path) as protect:
        tool.upgrade(name, version("old"), ebbtide)
        kube.wait_condition("Deployment", name, "web", condition="Available")
        first = tool.upgrade(name, version("new"), ebbtide)
        assert "an upgrade by Helm 3 leaves it to kubectl delete" in first.stderr
        assert first.returncode == (0 if is_helm_3 else 1)
        protect.wait_logged("nothing holds")
        assert tool.upgrade(name, version("new"), ebbtide).returncode == 0
        assert kube.exists("ConfigMap", name, "old") is is_helm_3
