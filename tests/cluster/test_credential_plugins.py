"""A cluster whose credential plugin fails for a while, under the controller."""

import json

from support.appsets import cluster_secret
from support.objects import config_map


def test_an_app_quotes_the_plugin_and_syncs_once_it_works(controller, kube, repository, namespace, tmp_path):
    secret = cluster_secret(controller.namespace, "remote", kube.sandbox)
    config = json.loads(secret["stringData"]["config"])
    version, grant = "client.authentication.k8s.io/v1", tmp_path / "grant.json"
    reply = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": config.pop("bearerToken")}}
    script = f"cat {grant} 2>&- || {{ echo the SSO session has expired >&2; exit 1; }}"
    config["execProviderConfig"] = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    secret["stringData"]["config"] = json.dumps(config)
    kube.apply(secret)
    repository.commit({"app.yaml": [config_map(namespace, "web")]})

    name = controller.deploy(repository, namespace, destination={"name": "remote", "namespace": namespace})
    controller.wait_condition(name, "exit code 1: the SSO session has expired")
    grant.write_text(json.dumps(reply))
    controller.wait_settled(name)
