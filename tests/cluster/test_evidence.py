"""Who finalizes, what it works with and what it makes, as a live cluster's field managers and config show."""

from ebbtide.model.objects import ref_of
from support import objects as make
from support.operators import group_of, instance, operator
from support.trial import TRACKING_ID, finish, named, read_until


def made_for(trial, widget, name="part"):
    """What the operator would make for the object: cluster-wide, finalized, and with no owner reference."""
    metadata = widget["metadata"]
    reference = {"kind": "Widget", "namespace": metadata["namespace"], "name": metadata["name"]}
    part = instance(trial.name, f"{trial.name}-{name}", kind="Part", namespace="", widgetRef=reference)
    part["metadata"]["finalizers"] = [f"{group_of(trial.name)}/bound"]
    parts = operator(trial.name, kind="Part", cluster_scoped=True)
    trial.arrange(*make.only(parts, "CustomResourceDefinition"))
    trial.arrange(part, manager="widget-controller")
    return part


def installed(trial, *more):
    manifests = [*operator(trial.name), widget := instance(trial.name, "a"), *more]
    trial.sync(manifests)
    trial.kube.wait_condition(widget)
    return manifests, widget


def rights_on_parts(trial):
    rules = [make.rule(group_of(trial.name), "parts", "watch patch")]
    return make.grant(f"{trial.name}-parts", trial.name, trial.name, rules)


def test_a_workload_that_shares_the_role_does_not_stand_in_for_the_controller(trials):
    trial = trials()
    other = make.deployment(trial.name, "fridge", account=trial.name)
    manifests, widget = installed(trial, other)
    controller = make.only(manifests, "Deployment")[0]

    refused = trial.sync([each for each in manifests if each is not controller], "--prune", code=1)
    assert f"removing {named(controller)} would strand {named(widget)}" in refused.err
    assert "its arguments name" in refused.err or "field manager" in refused.err
    assert "warning" not in trial.sync([each for each in manifests if each is not other], "--prune").text
    assert not trial.kube.exists(other)


def test_a_service_that_the_controllers_config_names_outlives_its_objects(trials, kube):
    trial = trials()
    settings = make.config_map(trial.name, "settings", store=f"db.{trial.name}-far:5432")
    far = [make.namespace_object(f"{trial.name}-far"), database := make.service(f"{trial.name}-far", "db")]
    manifests = [
        *operator(trial.name, config_maps=["settings"]),
        settings,
        *far,
        widget := instance(trial.name, "a"),
    ]
    trial.sync(manifests)
    kube.wait_condition(widget)
    (step,) = [
        each
        for each in trial.plan(None)["steps"]
        if each["object"] == ref_of(database).to_dict() and each["verb"] == "delete"
    ]
    assert [wait["reason"] for wait in step["after"]] == [
        f"{named(widget)} is finalized by Deployment/{trial.name}/{trial.name}, which calls {named(database)}"
    ]


def test_what_the_controller_made_is_awaited_even_by_a_rerun(trials, kube):
    trial = trials()
    manifests, widget = installed(trial, *rights_on_parts(trial))
    part = made_for(trial, widget)
    first = trial.start("delete", "--yes")
    kube.wait_gone(widget)
    kube.delete(part)
    first.kill()
    first.wait()
    kube.delete(*trial.lease)

    second = trial.start("delete", "--yes")
    read_until(second, f"finalizer {group_of(trial.name)}/bound")
    assert kube.exists(make.only(manifests, "Deployment")[0])
    trial.release(part)
    finish(second)
    trial.assert_gone(manifests)


def test_what_its_controller_does_not_delete_is_left_with_a_warning(trials, kube):
    trial = trials()
    manifests, widget = installed(trial)
    part = made_for(trial, widget)
    child = instance(trial.name, f"{trial.name}-child", kind="Part", namespace="")
    owner = {"apiVersion": part["apiVersion"], "kind": "Part", "name": part["metadata"]["name"]}
    child["metadata"]["ownerReferences"] = [owner | {"uid": kube.get(part)["metadata"]["uid"]}]
    trial.arrange(child)
    assert f"{named(part)} stays: it was made for {named(widget)}" in trial.delete().text
    trial.assert_gone(manifests)
    assert not kube.terminating(part)
    assert kube.exists(child)


def test_its_controller_stays_if_it_would_then_be_stranded(trials, kube):
    trial = trials()
    manifests, widget = installed(trial, *rights_on_parts(trial))
    made_for(trial, widget)
    assert "its controller has not deleted it" in trial.delete(code=1).err
    assert kube.exists(make.only(manifests, "Deployment")[0])


def test_a_secret_that_a_controller_has_taken_over_is_released(trials, kube):
    trial = trials()
    manifests, widget = installed(trial, key := make.secret(trial.name, "key", password="first-value"))
    owner = {"apiVersion": widget["apiVersion"], "kind": "Widget", "name": "a", "controller": True}
    owner["uid"] = kube.get(widget)["metadata"]["uid"]
    kube.patch(key, {"metadata": {"ownerReferences": [owner]}}, manager="operator")
    before = kube.get(key)

    assert f"released {named(key)}" in trial.sync(manifests[:-1], "--prune").text
    after = kube.get(key)
    assert (after["metadata"]["uid"], after["data"]) == (before["metadata"]["uid"], before["data"])
    assert TRACKING_ID not in after["metadata"].get("annotations", {})
    assert [each["manager"] for each in after["metadata"]["managedFields"]] == ["operator"]
    mark = kube.mark()
    trial.sync(manifests[:-1], "--prune")
    assert trial.writes(mark) == []
