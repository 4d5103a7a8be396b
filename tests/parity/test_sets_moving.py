"""Sets that Argo CD's controller has generated, with Ebbtide's started in its place."""

import json

import pytest

from ebbtide.argo.sets.updating import managed
from ebbtide.sandbox.argocd import REDIS, REPO_SERVER, SET_CONTROLLER
from parity import fleet
from support.appsets import Set, rolling
from support.argocd import running_argocd
from support.controller import Controller
from support.installation import APPLICATION
from support.repositories import config_map

TOKENS = {"GITHUB_TOKEN": "of-github", "GITLAB_TOKEN": "of-gitlab"}
_GLOBBING = "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_NEW_GIT_FILE_GLOBBING"


def _cases():
    def source(**tools):
        return {"spec": {"source": {"repoURL": "REPO", "path": "apps", **tools}}}

    ordered = fleet.cases("ordered")
    taken = (
        "empty fields",
        "a patch that adds a finalizer",
        "a patch that drops the finalizers",
        "an empty element",
    )
    patterns = ["linked/*.yaml", "apps/{web-2,.hidden}/**/*.yaml", "apps/*/deep/*"]
    git = {"repoURL": "REPO", "revision": "main", "files": [{"path": each} for each in patterns]}
    numbered = {"name": "app-{{ .number }}"}
    return [
        *(ordered[name] for name in (*taken, "a dotted merge key", "flatList of nothing")),
        source(helm={"values": "", "parameters": []}),
        source(kustomize={"labelWithoutSelector": True}),
        source(directory={"recurse": False, "jsonnet": {}}),
        source(directory={"recurse": False, "include": "*.json"}),
        {"spec": {"syncPolicy": {"syncOptions": []}}},
        {"spec": {"syncPolicy": {"automated": {"prune": True}}}, "strategy": rolling("none")},
        {"generators": [{"git": git}], "metadata": {"name": "app-{{ .app }}"}},
        {
            "generators": [{"pullRequest": {"github": {"api": "API", "owner": "team", "repo": "web"}}}],
            "metadata": numbered,
        },
        {"generators": [{"pullRequest": {"gitlab": {"api": "API", "project": "7"}}}], "metadata": numbered},
    ]


@pytest.mark.thorough
def test_moving_over_changes_no_application(tmp_path, repository, monkeypatch):
    repository.commit(fleet.FILES)
    with running_argocd(tmp_path / "argocd", (REDIS, REPO_SERVER)) as argocd, fleet.serving() as (api, asked):
        kube, sets = argocd.kube, []

        def applications():
            return {
                each["metadata"]["name"]: [
                    managed(each),
                    *map(each["metadata"].get, ("uid", "ownerReferences", "deletionTimestamp")),
                ]
                for each in kube.list(APPLICATION, argocd.namespace)
            }

        def tokens_sent():
            sent = {
                (path[:7], headers["Authorization"] or f"Bearer {headers['Private-Token']}")
                for path, headers in asked
            }
            asked.clear()
            return sent

        kube.apply(fleet.objects(api), namespace=argocd.namespace)
        argocd.parts.start(SET_CONTROLLER, environment={**TOKENS, _GLOBBING: "true"})
        for number, case in enumerate(_cases()):
            written = json.dumps(fleet.set_of(case, f"set-{number}")).replace(
                '"name": "app', f'"name": "app-{number}'
            )
            sets.append(Set(argocd, json.loads(written.replace("REPO", repository.url).replace("API", api))))
        for each in sets:
            each.says("ResourcesUpToDate")
        argocd.parts.stop(SET_CONTROLLER)
        before = applications()
        assert len(before) == len(sets) - 3 + 5 + 2 * len(fleet.BRANCHES)
        assert tokens_sent() == (
            expected := {("/api/v3", "Bearer of-github"), ("/api/v4", "Bearer of-gitlab")}
        )

        flags = {"applicationsetcontroller.enable.new.git.file.globbing": "true"}
        kube.apply(config_map("argocd-cmd-params-cm", **flags), namespace=argocd.namespace)
        for name, token in TOKENS.items():
            monkeypatch.setenv(name, token)
        with Controller(kube, tmp_path, namespace=argocd.namespace) as controller:
            for each in sets:
                each.refresh()
                assert not each.condition("ErrorOccurred")
            assert applications() == before
            assert "updated Application" not in controller.log_file.read_text()
        assert tokens_sent() == expected
