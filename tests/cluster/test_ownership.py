"""What is an app's to touch, and how its record and its deletions keep it to that."""

import pytest

from ebbtide.argo import install
from support.kube import EBBTIDE
from support.objects import config_map, manifest, namespace_object, only
from support.operators import instance, operator
from support.trial import CRD, SYNC_OPTIONS, TRACKING_ID, annotated, finish, is_bookkeeping, named


def uid(obj):
    return obj["metadata"]["uid"]


def test_only_an_annotation_that_names_its_bearer_counts(kube, trial):
    name = trial.name
    mine, disowned = config_map(name, "mine"), config_map(name, "disowned")
    trial.sync([mine, disowned])
    tracking = kube.get(mine)["metadata"]["annotations"][TRACKING_ID]
    assert tracking.endswith(f":/ConfigMap:{name}/mine")
    copy = annotated(config_map(name, "copy"), TRACKING_ID, tracking)
    trial.arrange(copy, manager="replicator")
    kube.patch(disowned, {"metadata": {"annotations": {TRACKING_ID: tracking}}})

    trial.sync([mine], "--prune")
    trial.delete()
    assert kube.remaining([mine, disowned, copy]) == ["ConfigMap/disowned", "ConfigMap/copy"]


def test_an_argo_cd_app_of_the_same_name_is_untouched(kube, trial):
    name = trial.name
    theirs = [
        annotated(config_map(name, each), TRACKING_ID, f"{owner}:/ConfigMap:{name}/{each}")
        for each, owner in (("plain", name), ("namespaced", f"{name}_{name}"))
    ]
    before = trial.arrange(theirs, manager="argocd-controller")
    trial.sync([config_map(name, "mine")], "--prune")
    trial.delete()
    assert [kube.get(obj) for obj in theirs] == before


def test_adopting_from_argo_cd_needs_take_over_while_its_application_exists(kube, trial):
    home = trial.namespace
    owners = [kube.unique("alive"), kube.unique("absent")]
    kube.apply(only(install.manifests(), "CustomResourceDefinition"))
    spec = {"project": "default", "destination": {"name": "in-cluster"}}
    trial.arrange(manifest("argoproj.io/v1alpha1", "Application", home, owners[0], spec=spec))
    for owner in owners:
        theirs = annotated(config_map(home, owner), TRACKING_ID, f"{owner}:/ConfigMap:{home}/{owner}")
        trial.arrange(theirs, manager="argocd-controller")
    alive, absent = (config_map(home, owner, key="mine") for owner in owners)

    assert named(absent) in trial.sync([absent]).err
    assert kube.get(absent)["data"] == {"key": "mine"}
    assert named(alive) in trial.sync([absent, alive], code=1).err
    assert kube.get(alive)["data"] == {"key": "value"}
    trial.sync([absent, alive], "--take-over")
    assert kube.get(alive)["data"] == {"key": "mine"}


def test_an_object_changes_hands_only_with_take_over(kube, trial, trials):
    other, wanted = trials(namespace=trial.namespace), config_map(trial.namespace, "wanted", by="other")
    trial.sync([config_map(trial.namespace, "wanted", by="first")])
    assert trial.name in other.sync([wanted], code=1).err
    assert kube.get(wanted)["data"] == {"by": "first"}
    other.sync([wanted], "--take-over")
    trial.delete()
    assert kube.get(wanted)["data"] == {"by": "other"}
    other.delete()
    assert not kube.exists(wanted)


def test_the_record_and_its_namespace_come_first_and_go_last(kube, trials):
    trial = trials()
    name, mark = trial.name, kube.mark()
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "", name)
    manifests = [role, config_map(name, "a"), namespace_object(name)]
    trial.sync(manifests)
    home, record, *rest = [w for w in kube.writes(mark, agent=EBBTIDE) if w.resource != "leases"]
    assert (home.target, record.target) == (f"namespaces/{name}", f"secrets/{name}/ebbtide.app.{name}")
    assert all(record.answered <= write.received for write in rest)

    uids, mark = {uid(kube.get(obj)) for obj in manifests}, kube.mark()
    trial.delete()
    trial.assert_gone(manifests)
    *deletions, last = kube.deletes(mark, agent=EBBTIDE)
    assert last.target == f"namespaces/{name}"
    assert all(deletion.answered <= last.received for deletion in deletions)
    assert record.target not in [deletion.target for deletion in deletions]
    assert {write.options["preconditions"]["uid"] for write in trial.writes(mark)} == uids


def test_the_record_is_widened_before_a_new_kind_is_written(kube, trial):
    name = trial.name
    first, added = config_map(name, "a"), manifest("v1", "ServiceAccount", name, "added")
    trial.sync([first])
    mark = kube.mark()
    trial.sync([added])
    record, *rest = [write for write in kube.writes(mark, agent=EBBTIDE) if write.resource != "leases"]
    assert is_bookkeeping(record)
    assert rest and all(record.answered <= write.received for write in rest)

    assert kube.exists(first), "nothing is pruned without --prune"
    trial.delete()
    trial.assert_gone([first, added])


def test_a_shared_namespace_and_crd_go_with_the_last_app_that_declares_them(kube, trial, trials):
    other, name = trials(namespace=trial.namespace), f"{trial.name}-shared"
    shared = only(operator(name), "Namespace", CRD)
    trial.sync([*shared, instance(name, "a")])
    other.sync(shared)

    assert other.name in trial.delete("--delete-crds").text
    assert not kube.exists(instance(name, "a"))
    assert all(kube.exists(obj) and not kube.terminating(obj) for obj in shared)
    other.delete("--delete-crds")
    assert kube.remaining(shared) == []


@pytest.mark.parametrize("given", ["to delete", "to sync", "on the object"])
def test_crds_go_only_with_delete_crds(kube, trial, given):
    (crd,) = only(operator(trial.name), CRD)
    if given == "on the object":
        annotated(crd, SYNC_OPTIONS, "DeleteCRDs=true")
    trial.sync([crd, instance(trial.name, "a")], *["-o", "DeleteCRDs=true"] * (given == "to sync"))
    trial.delete(*["--delete-crds"] * (given == "to delete"))
    assert not kube.exists(crd)


@pytest.mark.parametrize("given", ["to delete", "to sync", "on the objects"])
def test_allow_stranding_warns_and_really_strands(kube, trial, given):
    manifests, theirs = operator(trial.name, namespace=trial.name), instance(trial.name, "theirs")
    if given == "on the objects":
        manifests = [annotated(obj, SYNC_OPTIONS, "AllowStranding=true") for obj in manifests]
    trial.sync(manifests, *["-o", "AllowStranding=true"] * (given == "to sync"))
    kube.wait_condition(*trial.arrange(theirs))

    assert named(theirs) in trial.delete(*["--allow-stranding"] * (given == "to delete")).err
    assert kube.remaining(manifests) == [named(*only(manifests, CRD))]
    assert not kube.terminating(theirs)
    kube.delete(theirs)
    assert not kube.list("Pod", trial.name), "nobody is left to clean up"
    assert kube.terminating(theirs) and trial.cloud()


def test_an_object_can_opt_out_of_pruning_and_deletion(kube, trial):
    name = trial.name
    plain = config_map(name, "plain")
    unpruned = annotated(config_map(name, "unpruned"), SYNC_OPTIONS, "Prune=false")
    undeleted = annotated(config_map(name, "undeleted"), SYNC_OPTIONS, "Delete=false")
    trial.sync([plain, unpruned, undeleted])
    assert named(unpruned) in trial.sync([undeleted], "--prune").text
    assert kube.remaining([plain, unpruned]) == ["ConfigMap/unpruned"]
    assert named(undeleted) in trial.delete().text
    assert kube.remaining([unpruned, undeleted]) == ["ConfigMap/undeleted"]


def test_what_changes_hands_during_a_deletion_survives_it(kube, trial):
    name, gate = trial.name, trial.gate()
    recreated, moved, plain = (config_map(name, each) for each in ("recreated", "moved", "plain"))
    trial.sync([gate, recreated, moved, plain])
    deletion = trial.start("delete", "--yes")
    kube.wait_until(lambda: kube.terminating(gate))

    kube.delete(recreated, wait=True)
    (namesake,) = trial.arrange(recreated)
    kube.patch(moved, {"metadata": {"annotations": {TRACKING_ID: f"other:/ConfigMap:{name}/moved"}}})
    trial.release(gate)
    finish(deletion)
    assert kube.remaining([gate, recreated, moved, plain]) == ["ConfigMap/recreated", "ConfigMap/moved"]
    assert uid(kube.get(recreated)) == uid(namesake)


def test_a_user_of_the_operator_that_arrives_during_its_deletion_stops_it(kube, trial):
    name, gate = trial.name, trial.gate()
    manifests = operator(name, namespace=name)
    trial.sync([gate, *manifests])
    deletion = trial.start("delete", "--yes")
    kube.wait_until(lambda: kube.terminating(gate))
    late = kube.wait_condition(*trial.arrange(instance(name, "late")))
    trial.release(gate)
    assert named(late) in finish(deletion, code=1)
    assert len(kube.remaining(manifests)) == len(manifests)
