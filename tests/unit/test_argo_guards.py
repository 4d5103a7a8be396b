"""What Argo CD's status, Secrets and argocd-cmd-params-cm forbid or pause."""

import pytest

from ebbtide.argo.application import SKIP_RECONCILE, Application
from ebbtide.argo.clusters import find_cluster, pause_of
from ebbtide.argo.parameters import Parameters
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.settings import Settings
from ebbtide.argo.status import plugin_problem
from support.appsets import set_manifest
from support.sets import cluster

FOLDER, VALUES = {"repoURL": "u", "path": "."}, {"repoURL": "u", "ref": "values"}
STATED = FOLDER | {"directory": {"recurse": True}}


@pytest.mark.parametrize(
    ("status", "sources", "refused"),
    [
        ({}, [FOLDER], False),
        ({"sourceType": "Directory"}, [FOLDER], False),
        ({"sourceType": "Plugin"}, [FOLDER], True),
        ({"sourceType": "Plugin"}, [{"repoURL": "u", "chart": "c"}], True),
        ({"sourceType": "Plugin"}, [FOLDER | {"directory": {"recurse": False, "jsonnet": {}}}], True),
        ({"sourceType": "Plugin"}, [STATED], False),
        ({"sourceTypes": ["Helm", "Plugin"]}, [STATED, FOLDER], True),
        ({"sourceTypes": ["Plugin", "Helm"]}, [STATED, FOLDER], True),
        ({"sourceTypes": ["Plugin", ""]}, [STATED, VALUES], False),
    ],
)
def test_a_discovered_plugin_binds_until_every_source_states_its_type(status, sources, refused):
    assert bool(plugin_problem(status, sources)) == refused


def test_argo_cds_error_from_a_plugin_stands_in_for_the_source_type():
    error = {
        "type": "ComparisonError",
        "message": "rpc error: CMP processing failed for application",
    }
    assert plugin_problem(Application({"status": {"conditions": [error]}}, "argocd").source_types, [FOLDER])


@pytest.mark.parametrize(
    ("value", "words"),
    [("true", "paused"), (" True ", "paused"), ("1", "paused"), ("yes", "neither"), ("false", ""), ("", "")],
)
def test_what_pauses_a_cluster(value, words):
    said = pause_of(cluster("far", annotations={SKIP_RECONCILE: value}))
    assert words in said and bool(said) == bool(words)


def test_a_copy_of_a_secret_does_not_hide_its_pause():
    paused = cluster("far", annotations={SKIP_RECONCILE: "true"})
    copy = paused | {"metadata": {"name": "a-copy", "labels": paused["metadata"]["labels"]}}
    application = Application({"spec": {"destination": {"name": "far"}}}, "argocd")
    assert find_cluster(application, [copy, paused], Settings.parse({})).secret == "far"


@pytest.mark.parametrize(
    ("value", "operation", "refused"),
    [
        ("false", {}, True),
        ("off", {}, True),
        ("true", {}, False),
        ("", {}, False),
        ("false", {"initiatedBy": {"automated": True}}, False),
        ("false", {"initiatedBy": {"username": "applicationset-controller"}}, False),
        ("false", {"sync": {"source": FOLDER, "syncStrategy": {"apply": {}}}}, False),
        ("false", {"sync": {"syncOptions": ["Replace=false"]}}, False),
    ],
)
def test_replace_can_be_forbidden_to_manual_syncs(value, operation, refused):
    operation = operation | {"sync": {"syncOptions": ["Replace=true"]} | operation.get("sync", {})}
    assert bool(Parameters({"server.sync.replace.allowed": value}).forbids_operation(operation)) == refused


def test_a_narrowed_list_of_media_types_refuses_only_artifacts():
    artifact, chart = {"repoURL": "oci://host/a", "path": "."}, {"repoURL": "oci://host", "chart": "a"}
    narrow = Parameters({"reposerver.oci.layer.media.types": "application/vnd.oci.image.layer.v1.tar"})
    assert "media.types" in narrow.forbids_sources([FOLDER, artifact])
    assert not narrow.forbids_sources([FOLDER, chart]) and not Parameters({}).forbids_sources([artifact])


@pytest.mark.parametrize(("namespace", "refused"), [("argocd", False), ("team-a", False), ("other", True)])
def test_the_namespaces_of_applications(namespace, refused):
    application = Application({"metadata": {"namespace": namespace}}, "argocd")
    assert bool(Parameters({"application.namespaces": "x, team-*"}).forbids_namespace(application)) == refused


def test_flags_that_restrain_argo_cd_and_have_no_effect_are_reported():
    quiet = {
        "redis.server": "redis:6379",
        "controller.sync.timeout.seconds": " 30 ",
        "application.namespaces": "",
    }
    assert (Parameters(quiet).warnings, Parameters(quiet).sync_timeout) == ([], 30)
    loud = Parameters({"controller.self.heal.timeout.seconds": "5", "controller.sync.timeout.seconds": "5m"})
    first, second = loud.warnings
    assert "has no effect" in first and "whole number" in second and loud.sync_timeout == 0


def test_a_dry_run_that_cannot_be_read_stops_sets():
    (problem,) = ApplicationSet(set_manifest("set"), {"applicationsetcontroller.dryrun": "yes"}).problems
    assert "dryrun" in problem
