"""Operating the controller: its account, listener, Lease and shutdown."""

import copy
import json
import signal

from ebbtide.argo.install import manifests
from support.controller import Controller, github_push, held, release
from support.kube import EBBTIDE
from support.objects import config_map, secret, without

LEASE = "ebbtide-controller"


def test_probes_metrics_and_webhooks_under_the_installed_account(kube, repository, namespace, tmp_path):
    controller = Controller(kube, tmp_path, settings={"timeout.reconciliation": "0"})
    shared = {"webhook.github.secret": "hub", "webhook.gitlab.secret": "lab"}
    installed = without(manifests(controller.namespace, "unused"), "Deployment")
    kube.apply([*installed, secret(controller.namespace, "argocd-secret", **shared)])
    account = f"/api/v1/namespaces/{controller.namespace}/serviceaccounts/ebbtide-controller/token"
    config = json.loads(kube.sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = kube.request("POST", account, {"spec": {}})["status"]["token"]
    controller.kubeconfig = tmp_path / "kubeconfig"
    controller.kubeconfig.write_text(json.dumps(config))

    def commit(value):
        return repository.commit({"a/app.yaml": [config_map(namespace, "a", key=value)]})

    mark = kube.mark()
    with controller:
        (name,) = controller.deploy_all(repository, namespace, {"a": [config_map(namespace, "a")]})
        assert controller.wait_logged("listening on")["url"].startswith("http://127.0.0.1:")
        assert controller.http("/healthz")[0] == controller.http("/readyz")[0] == 200
        metrics = controller.http("/metrics")[1].splitlines()
        (info,) = [line for line in metrics if line.startswith("argocd_app_info")]
        assert all(label in info for label in (name, 'sync_status="Synced"', 'health_status="Healthy"'))

        revision, (body, signed) = commit("2"), github_push(repository, "hub")
        for headers in ({"X-GitHub-Event": "push"}, github_push(repository, "wrong")[1], {}):
            assert controller.http("/api/webhook", body, headers)[0] == 401
        controller.look_again(name)
        assert controller.status(name)["sync"]["revision"] != revision
        assert controller.http("/api/webhook", body, signed)[0] == 200
        controller.wait_settled(name, revision)

        revision = commit("3")
        body = json.dumps({"ref": "refs/heads/main", "project": {"git_http_url": repository.url}})
        headers = {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": "lab"}
        assert controller.http("/api/webhook", body, headers)[0] == 200
        controller.wait_settled(name, revision)
        controller.delete(name)  # With polling off, only the watch can tell of it.
    (deletion,) = [each for each in kube.deletes(mark, agent=EBBTIDE) if each.namespace == namespace]
    assert deletion.user == f"system:serviceaccount:{controller.namespace}:ebbtide-controller"
    kube.discard(without(installed, "CustomResourceDefinition", "ClusterRole"))


def test_a_standby_takes_over_a_deletion_from_a_leader_that_stops(kube, repository, namespace, tmp_path):
    leader, gate = Controller(kube, tmp_path), held(namespace, "gate")
    standby = copy.copy(leader)
    standby.log_file = tmp_path / "standby.log"
    with leader:
        (name,) = leader.deploy_all(repository, namespace, {"a": [gate]})
        with standby:
            standby.wait_logged("standing by")
            standby.kube.wait_until(lambda: standby.http("/readyz")[0] == 200)
            leader.delete(name, wait=False)
            leader.wait_condition(name, "example.com/hold")
            assert not [record for record in standby.logs() if "app" in record]

            assert leader.stop(signal.SIGINT) == 0
            release(kube, gate)
            standby.wait_gone(name)
            assert standby.wait_logged("its objects have gone")["app"] == name
    assert not kube.get("Lease", leader.namespace, LEASE)["spec"].get("holderIdentity")
    assert leader.records(name) == []
