"""Plans for twenty real operator installs, whose true controllers are model-labelled in expected.json."""

import json
from functools import cache
from pathlib import Path

import pytest

import ebbtide
from ebbtide.model.objects import kind_of
from ebbtide.plan.goals.discovery import defined_by
from support.objects import manifest
from support.planning import Order, app, finalized

INSTALLS = Path(__file__).parents[3] / "shared" / "installs"
EXPECTED = json.loads((INSTALLS / "expected.json").read_text()) if INSTALLS.is_dir() else {}

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the real installs are not at ../shared/installs")


@cache
def bodies(install):
    return [each.body for each in ebbtide.load(install, INSTALLS / f"{install}.yaml").manifests]


def probes(install):
    """One instance of each reconciled CRD, and the workloads that must outlive it."""
    for body in bodies(install):
        labelled = EXPECTED[install].get(body["metadata"]["name"], {})
        if kind_of(body).name == "CustomResourceDefinition" and labelled.get("role") == "reconciled":
            resource = next(defined_by(body))
            namespace = labelled["controllers"][0].split("/")[1] if resource.namespaced else ""
            name = f"probe.{body['metadata']['name']}"
            yield manifest(resource.api_version, resource.kind.name, namespace, name), labelled["controllers"]


def installed(install, prepare):
    return app([*bodies(install), *(prepare(probe) for probe, _ in probes(install))], install)


def assert_controllers_outlive(order, install):
    for probe, controllers in probes(install):
        name = "/".join(filter(None, (probe["kind"], *reversed(probe["metadata"].values()))))
        for controller in controllers:
            # A declared rule leaves Longhorn's Settings to their Namespace.
            assert name in order.swept or order.waits(f"delete {controller}", f"delete {name}"), (
                name,
                controller,
            )


@pytest.mark.parametrize("install", EXPECTED or [None])
def test_each_install_goes_up_and_comes_down(install):
    up = ebbtide.plan_offline(ebbtide.Sync(app(bodies(install), install)))
    assert not up.refusals
    assert sum(step.action is ebbtide.Action.APPLY for step in up.steps) == len(bodies(install))
    assert not [warning for warning in up.warnings if "cycle" in warning]
    for prepare in (finalized, dict):
        down = ebbtide.plan_offline(ebbtide.Delete(installed(install, prepare)))
        assert not down.refusals
        assert_controllers_outlive(Order(down), install)


def test_all_installs_together_as_separate_apps():
    assert len(EXPECTED) == 20
    apps = [installed(install, finalized) for install in EXPECTED]
    up, down = (ebbtide.plan_offline(*map(request, apps)) for request in (ebbtide.Sync, ebbtide.Delete))
    assert not up.refusals + down.refusals
    assert not [warning for warning in up.warnings + down.warnings if "cycle" in warning]
    order = Order(down)
    for install in EXPECTED:
        assert_controllers_outlive(order, install)
