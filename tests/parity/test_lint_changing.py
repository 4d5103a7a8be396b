"""What lint says of replacing and pruning is what the real Argo CD does."""

from parity.examples import FINE, HANGS, LOSES, after, example, opted
from parity.examples import told as told
from support.objects import claim, config_map, deployment, namespace_object, volume
from support.operators import instance, operator
from support.signs import storage_catches_up

FORCED = "Replace=true,Force=true"


def forced(app, obj):
    return app.either(opted(obj, FORCED), obj)


def survives(app, obj, **sync):
    """Whether the very object is still there after another sync."""
    uid = app.wait(lambda: app.live(obj))["metadata"]["uid"]
    assert app.synced(**sync) == FINE
    metadata = (app.live(obj) or {}).get("metadata", {})
    return FINE if metadata.get("uid") == uid and "deletionTimestamp" not in metadata else LOSES


def bound(app, namespace=""):
    app.arrange(volume(app.name, ""))
    return claim(namespace, "data", "", volumeName=app.name)


def replaced(app, obj):
    """Argo CD waits within one pass for the old object to go, so only Kubernetes could end the wait."""
    if app.mended:
        return app.synced()
    app.side.request_sync(app.name)
    app.wait(lambda: app.is_terminating(obj))
    storage_catches_up(app.kube)
    return HANGS if app.is_terminating(obj) and "operation" in app.side.get(app.name) else FINE


@example("error forced-replace", HANGS)
def test_replacing_a_mounted_claim(app):
    data = bound(app)
    app.lint([forced(app, data), deployment("", "web", claims=["data"])])
    app.install()
    return replaced(app, data)


@example("error forced-replace", LOSES)
def test_replacing_an_idle_claim(app):
    data = bound(app)
    app.lint([forced(app, data)])
    app.install()
    return survives(app, data)


@example("error forced-replace", HANGS)
def test_replacing_a_bound_volume(app):
    disk = volume(app.name, "")
    app.lint([forced(app, disk), claim("", "data", "", volumeName=app.name)])
    app.install()
    return replaced(app, disk)


@example("error forced-replace", LOSES)
def test_replacing_a_stateful_set_that_deletes_its_claims(app):
    database, data = deployment("", "db", kind="StatefulSet"), bound(app)
    database["spec"] |= {
        "volumeClaimTemplates": [data],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    }
    app.lint([forced(app, database)])
    assert app.synced() == FINE
    made = claim("", "data-db-0", "")
    uid = app.wait(lambda: (live := app.live(made)) and live["metadata"].get("ownerReferences") and live)[
        "metadata"
    ]["uid"]
    assert app.synced() == FINE

    def lost():
        return app.is_terminating(made) or (app.live(made) or {"metadata": {}})["metadata"].get("uid") != uid

    if not app.mended:
        return app.wait(lost) and LOSES
    app.come_to_rest()
    return LOSES if lost() else FINE


@example("warning forced-replace", LOSES)
def test_replacing_a_custom_resource(app):
    widget = instance(app.name, "small")
    app.lint([*operator(app.name, namespace=app.name), after(forced(app, widget))])
    app.install()
    app.wait_finalizer(widget)
    return survives(app, widget)


@example("warning forced-replace", LOSES)
def test_forcing_a_change_that_cannot_be_applied(app):
    data = bound(app)
    data = app.either(opted(data, "Force=true"), data)
    app.lint([data])
    app.install()
    uid = app.live(data)["metadata"]["uid"]
    app.push([data | {"spec": data["spec"] | {"accessModes": ["ReadWriteMany"]}}])
    app.synced()
    return FINE if (live := app.live(data)) and live["metadata"]["uid"] == uid else LOSES


@example("error prune-order", HANGS)
def test_pruning_a_custom_resource_last(app):
    widget = after(instance(app.name, "small"))
    return pruned_with_its_operator(app, app.either(opted(widget, "PruneLast=true"), widget), [])


@example("warning prune-order", HANGS)
def test_pruning_a_whole_app_last(app):
    return pruned_with_its_operator(
        app, after(instance(app.name, "small")), app.either(["PruneLast=true"], [])
    )


def pruned_with_its_operator(app, widget, options):
    parts, rest = operator(app.name, namespace=app.name, cleanup_seconds=5), config_map("", "rest")
    app.lint([*parts, widget, rest], policy={"syncOptions": options})
    app.install()
    app.wait_finalizer(widget)
    app.push([rest])
    app.synced(prune=True, syncOptions=options, stuck_on=lambda: app.is_terminating(widget))
    # Argo CD does not wait for the last wave of a sync, so it may call this one a success.
    return app.unless_stuck(lambda: not app.live(widget) and FINE, lambda: app.is_stranded(widget))


@example("warning pruned-while-needed", LOSES)
def test_pruning_the_namespace_of_a_kept_claim(app):
    home, rest = namespace_object(f"{app.name}-data"), config_map("", "rest")
    data = opted(bound(app, f"{app.name}-data"), "Prune=false")
    app.lint([app.either(home, opted(home, "Prune=false")), data, rest])
    app.install()
    app.push([rest])
    assert app.synced(prune=True) == FINE
    return app.wait(lambda: not app.live(data) and LOSES) if app.is_terminating(home) else FINE


@example("warning pruned-while-needed", LOSES)
def test_pruning_a_claim_that_is_kept_from_deletion(app):
    data, rest = bound(app), config_map("", "rest")
    app.lint([opted(data, app.either("Delete=false", "Delete=false,Prune=false")), rest])
    app.install()
    app.push([rest])
    return survives(app, data, prune=True)


@example("warning pruned-while-needed", LOSES)
def test_pruning_hashed_config_during_a_rollout(app):
    def revision(name, **node):
        config = config_map("", name)
        return [
            app.either(config, opted(config, "PruneLast=true")),
            deployment("", "web", config_maps=[name], **node),
        ]

    old, new = "web-2456789bcd", "web-bcdfghkmt2"
    app.lint(revision(old), policy={"automated": {"prune": True}})
    app.settled()
    app.push(revision(new, never_ready=True))
    app.wait(lambda: len(app.names("Pod")) == 2)
    app.come_to_rest()
    return FINE if old in app.names("ConfigMap") else LOSES
