from support.objects import config_map
from support.waiting import unique


def test_smoke(twins, repository):
    name = unique("a")
    repository.commit({"a.yaml": [config_map("default", name)]})

    def play(side):
        side.deploy(repository, "default", name)
        return side.wait_settled(name)["resources"]

    print(twins.argo.api("/api/v1/applications"))
    twins.both(play).agreed()
    print(twins.argo.api(f"/api/v1/applications/{name}/manifests"))
