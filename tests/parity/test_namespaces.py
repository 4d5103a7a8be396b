"""Applications and sets outside the controller's namespace, under both tools."""

import pytest

from ebbtide.sandbox.argocd import CONTROLLERS
from support.appsets import Set, listing, set_manifest
from support.installation import APPLICATION, Installation, project
from support.objects import config_map, namespace_object
from support.waiting import unique

pytestmark = pytest.mark.thorough

_TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: chart}
data: {release: {{ .Release.Name }}, app: {{ .Values.app }}, file: {{ .Values.file }}}
"""


@pytest.fixture
def served(twins):
    """The start of the names of the namespaces that both tools serve."""
    prefix, parts = unique("team"), twins.argo.parts
    keys = ("application.namespaces", "applicationsetcontroller.namespaces")
    parameters = config_map("argocd", "argocd-cmd-params-cm", **dict.fromkeys(keys, f"{prefix}-*"))
    twins.ebbtide.kube.apply([parameters])
    environment = {
        "ARGOCD_APPLICATION_NAMESPACES": f"{prefix}-*",
        "ARGOCD_APPLICATIONSET_CONTROLLER_NAMESPACES": f"{prefix}-*",
        "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_SCM_PROVIDERS": "false",
    }
    parts.stop(*CONTROLLERS)
    parts.start(*CONTROLLERS, environment=environment)
    yield prefix
    twins.ebbtide.kube.delete(parameters)
    parts.stop(*CONTROLLERS)
    parts.start(*CONTROLLERS)


def test_names_tracking_and_refusals(twins, served, repository):
    admitted, refused, unserved = f"{served}-a", f"{served}-b", unique("other")
    overrides = "helm: {{parameters: [{{name: file, value: {}}}, {{name: app, value: $ARGOCD_APP_NAME}}]}}"
    repository.commit(
        {
            "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
            "chart/templates/map.yaml": _TEMPLATE,
            "chart/.argocd-source-shop.yaml": overrides.format("bare"),
            f"chart/.argocd-source-{admitted}_shop.yaml": overrides.format("qualified"),
            "base/app.yaml": [config_map(admitted, "base")],
        }
    )

    def play(side):
        kube, places = side.kube, (admitted, refused, unserved)
        kube.apply(
            [*map(namespace_object, places), project("argocd", served, sourceNamespaces=[admitted, unserved])]
        )
        ours, theirs, unseen = (Installation(kube, each) for each in places)
        for each in (unseen, theirs, ours):
            each.deploy(repository, each.namespace, "shop", path="chart", project=served)
        manifest = set_manifest("fleet", repository.url, admitted, generators=listing("base"))
        manifest["spec"]["template"]["spec"]["project"] = served
        manifest["spec"]["template"]["metadata"]["namespace"] = "argocd"
        fleet, status = Set(ours, manifest).settled(1), ours.wait_settled("shop")
        made = [kube.get("ConfigMap", admitted, name) for name in ("chart", "base")]
        kube.wait_until(lambda: theirs.conditions("shop"))
        found = {
            "data": made[0]["data"],
            "ids": [each["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] for each in made],
            "home": status["controllerNamespace"],
            "refused": [each["type"] for each in theirs.status("shop")["conditions"]],
            "unserved": unseen.status("shop"),
        }
        theirs.delete("shop", wait=False)
        ours.delete("shop")
        fleet.delete()
        ours.wait_gone(fleet.app("base"))
        found["left"] = [bool(kube.get("ConfigMap", each, "chart")) for each in places]
        found["held"] = bool(theirs.get("shop"))
        for each in (refused, unserved):
            kube.patch(APPLICATION, each, "shop", {"metadata": {"finalizers": None}})
        return found

    assert twins.both(play).agreed() == {
        "data": {"release": "shop", "app": f"{admitted}_shop", "file": "qualified"},
        "ids": [
            f"{admitted}_{app}:/ConfigMap:{admitted}/{name}"
            for app, name in (("shop", "chart"), ("fleet-base", "base"))
        ],
        "home": "argocd",
        "refused": ["UnknownError"],
        "unserved": {},
        "left": [False, False, False],
        "held": True,
    }
