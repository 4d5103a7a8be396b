"""A set that scans the real Gitea, under the controller."""

import json

import pytest

from support.appsets import Set, set_manifest
from support.gitea import running_gitea
from support.objects import config_map, secret


@pytest.mark.thorough
def test_only_a_whole_answer_that_is_not_empty_removes_an_app(
    controller, repository, namespace, tmp_path_factory
):
    def give(token):
        controller.kube.apply([secret(controller.namespace, "gitea", token=token)])

    names = ("a", "b", "c")
    repository.commit({f"{name}/app.yaml": [config_map(namespace, name)] for name in names})
    with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        gitea.ask("POST", "/orgs", username="team")
        for name in names:
            gitea.repository("team", name)
        give(gitea.token)
        host = {"api": gitea.url, "owner": "team", "tokenRef": {"secretName": "gitea", "key": "token"}}
        scan = {"scmProvider": {"gitea": host, "filters": [{"pathsExist": ["README.md"]}]}}
        manifest = set_manifest("scan", repository.url, namespace, generators=[scan])
        template = json.dumps(manifest["spec"]["template"]).replace("{{tier}}", "{{repository}}")
        manifest["spec"]["template"] = json.loads(template)
        appset = Set(controller, manifest).settled(3)

        gitea.ask("DELETE", "/repos/team/c")
        appset.refresh()
        appset.settled(2)

        give("0" * 40)
        appset.refresh()
        appset.says("ErrorOccurred", "status 401")
        give(gitea.user("guest"))  # The repositories are private, so this user is shown none.
        appset.refresh()
        appset.until(lambda: "Nothing comes of spec.generators[0].scmProvider" in json.dumps(appset.status))
        assert (set(appset.apps()), appset.marked()) == ({"a", "b"}, set())
    assert gitea.token not in controller.log_file.read_text()
    appset.delete()
    appset.wait_gone()
