"""What lint says of a deletion is what the real Argo CD does.

Clean-up is slow in these, so that a controller that goes beside its object always loses the race.
"""

from parity.app import annotated, marked
from parity.examples import FAILS, FINE, HANGS, LEAKS, LOSES, after, example, guarded, opted, set_of
from parity.examples import told as told
from support.appsets import rolling
from support.examples import EXAMPLES
from support.kube import KubeError, documents
from support.linting import stateful_set
from support.objects import (
    claim,
    config_map,
    deployment,
    disposable,
    grant,
    ingress,
    job,
    manifest,
    namespace_object,
    only,
    rule,
    secret,
    volume,
    without,
)
from support.operators import csi_driver, group_of, instance, load_balancer, operator
from support.signs import sample_reconciles

SLOW = 8  # Seconds of clean-up.


def slow_operator(app, seconds=SLOW):
    return operator(app.name, namespace=app.name, cleanup_seconds=seconds), instance(app.name, "small")


def deleted_with(app, obj, *children):
    app.install(*children)
    app.wait_finalizer(obj)
    outcome = app.deleted(stuck_on=lambda: app.is_stranded(obj))
    return LEAKS if outcome == FINE and app.cloud() else outcome


def kept(objects):
    return [opted(obj, "Delete=false") for obj in objects]


@example("error controller-goes-first", HANGS, quick=True)
def test_an_operator_beside_its_resource(app):
    parts, widget = slow_operator(app, 3)  # Its role goes too, and that takes effect at once.
    app.lint([*parts, widget], fix=True)
    return deleted_with(app, widget)


@example("error controller-goes-first", HANGS)
def test_a_binding_after_the_resource(app):
    parts, widget = slow_operator(app, 0)
    binding = only(parts, "ClusterRoleBinding")
    app.lint(
        [
            *without(parts, "ClusterRoleBinding", "Deployment"),
            *after(binding + only(parts, "Deployment"), 2),
            after(widget),
        ],
        fix=True,
    )
    return deleted_with(app, widget)


@example("error controller-goes-first", HANGS)
def test_the_operators_namespace_beside_the_resource(app):
    home = f"{app.name}-system"
    parts, widget = operator(app.name, namespace=home, cleanup_seconds=25), instance(app.name, "small")
    app.lint([after(namespace_object(home)), *parts, after(widget)], fix=True)
    return deleted_with(app, widget)


@example("error controller-goes-first", HANGS)
def test_a_load_balancer_beside_its_ingress(app):
    web = ingress("", "web", app.name)
    app.lint([*load_balancer(app.name, namespace=app.name, cleanup_seconds=SLOW), web], fix=True)
    return deleted_with(app, web)


@example("warning controller-goes-first", HANGS)
def test_a_hook_that_may_delete_the_resource_and_does_not(app):
    parts, widget = slow_operator(app)
    rights = grant(
        "tidy", app.name, "tidy", [rule(group_of(app.name), "widgets", "delete")], namespace=app.name
    )
    account = manifest("v1", "ServiceAccount", app.name, "tidy")
    hook = marked(job(app.name, "tidy", account="tidy"), hook="PreDelete")
    app.lint([*parts, widget, account, *rights, hook], fix=True)
    return deleted_with(app, widget)


def family(app, seconds=SLOW):
    """The kind is there already, so that neither Application needs the other to start."""
    parts, widget = slow_operator(app, seconds)
    app.arrange(only(parts, "CustomResourceDefinition"))
    return widget, {"operator": parts, "widgets": [widget]}


@example("error controller-goes-first", HANGS)
def test_two_children_in_one_wave(app):
    widget, files = family(app)
    app.lint({".": [app.child("operator"), app.child("widgets")], **files}, fix=True)
    return deleted_with(app, widget, *files)


def two_sets(app):
    sets = [set_of(app, "operator"), after(set_of(app, "widgets"))]
    sets[1]["metadata"]["name"] += "-later"
    return sets


def sets_deleted(app, rejected, *, background, seconds=SLOW):
    widget, files = family(app, seconds)
    app.lint({".": app.either(rejected, two_sets(app)), **files}, background=app.either(background, False))
    app.install(*files)
    app.wait_finalizer(widget)
    app.prompts = False  # Each refresh would remind the set of an Application that it has deleted.
    app.side.delete(app.name, wait=False)
    # A set that goes in the background is not awaited, so the parent's end tells nothing.
    names = [app.name, *(f"{app.name}-{folder}" for folder in files)]
    return app.unless_stuck(lambda: not any(map(app.side.get, names)) and FINE, lambda: not app.names("Pod"))


def in_reverse(app, *folders):
    return set_of(app, *folders, strategy=rolling(*folders) | {"deletionOrder": "Reverse"})


@example("error controller-goes-first", HANGS)
def test_a_set_that_deletes_all_at_once(app):
    return sets_deleted(app, [set_of(app, "operator", "widgets")], background=True)


@example("error controller-goes-first", HANGS)
def test_a_parent_that_deletes_a_set_in_the_foreground(app):
    return sets_deleted(app, [in_reverse(app, "operator", "widgets")], background=False)


@example("error controller-goes-first", HANGS)
def test_a_set_that_nothing_waits_for(app):
    return sets_deleted(app, two_sets(app), background=True)


@example("warning controller-goes-first", HANGS)
def test_reverse_does_not_wait_for_a_slow_application(app):
    return sets_deleted(app, [in_reverse(app, "operator", "widgets")], background=True, seconds=50)


@example("warning controller-goes-first", HANGS)
def test_nor_does_the_parent_of_such_a_set(app):
    children = [app.child("operator"), after(in_reverse(app, "widgets"))]
    return sets_deleted(app, children, background=True, seconds=50)


def cloud(app):
    """The platform example's provider, its ProviderConfig and credentials, and a Database."""
    files = ("cloud-crds", "cloud-provider", "cloud-account")
    text = "---\n".join((EXAMPLES / "platform" / f"{name}.yaml").read_text() for name in files)
    for old in ("cloud-system", ": cloud-provider", "cloud.example"):
        text = text.replace(old, old.replace("cloud-system", "cloud").replace("cloud", app.name))
    objects = without(documents(text), "Namespace")
    spec = {"providerConfigRef": {"name": "production"}}
    database = manifest(f"{app.name}.example.com/v1", "Database", "", "orders", spec=spec)
    return without(objects, "ProviderConfig", "Secret"), *only(objects, "ProviderConfig", "Secret"), database


@example("error reference-goes-first", HANGS)
def test_a_provider_config_before_its_user(app):
    provider, config, credentials, database = cloud(app)
    app.lint([*provider, credentials, after(database), after(config, 2)], fix=True)
    return deleted_with(app, database)


@example("error reference-goes-first", HANGS)
def test_credentials_before_their_user(app):
    provider, config, credentials, database = cloud(app)
    app.lint([*provider, config, after(database), after(credentials, 2)], fix=True)
    return deleted_with(app, database)


@example("error backend-goes-first", HANGS)
def test_a_backend_before_what_its_webhook_guards(app):
    webhook, backend, config = guarded(app)
    app.lint([config, after(opted(webhook, app.either("Delete=false", "")), 1), *after(backend, 1)])
    app.install()
    return app.deleted(stuck_on=lambda: "failed calling webhook" in app.side.conditions(app.name))


@example("error backend-goes-first", FAILS)
def test_a_webhook_that_stays(app):
    webhook, backend, config = guarded(app)
    app.lint([app.either(*kept([webhook]), webhook), *backend])
    app.install()
    assert app.deleted() == FINE
    return admitted(app, config)


def admitted(app, config):
    try:
        app.arrange(config)
    except KubeError as error:
        assert "failed calling webhook" in error.message
        return FAILS
    return FINE


@example("warning backend-goes-first", FAILS)
def test_a_webhook_that_goes_a_little_later(app):
    webhook, backend, config = guarded(app)
    held = config_map(app.name, "held")
    held["metadata"]["finalizers"] = ["example.com/held"]
    app.lint([webhook, after(held), *after(backend, 2)], fix=True)
    app.install()
    app.side.delete(app.name, wait=False)
    app.wait(lambda: app.is_terminating(held))
    return admitted(app, config)


@example("error storage-in-use", HANGS)
def test_a_claim_in_a_later_wave_than_its_workload(app):
    app.arrange(volume(app.name, ""))
    data, web = claim("", "data", "", volumeName=app.name), deployment("", "web", claims=["data"])
    app.push([data, web])  # With the wave, a first sync would hang too.
    app.install()
    app.lint([after(data), annotated(web, {"ebbtide.dev/lint-ignore": "needed-too-early"})], fix=True)
    app.install()
    return app.deleted(stuck_on=data)


@example("error storage-in-use", HANGS)
def test_a_claim_whose_workload_stays(app):
    app.arrange(volume(app.name, ""))
    data, web = claim("", "data", "", volumeName=app.name), deployment("", "web", claims=["data"])
    app.lint([data, *app.either(kept([web]), [web])])
    app.install()
    return app.deleted(stuck_on=data)


@example("error storage-in-use", HANGS)
def test_a_volume_before_its_claim(app):
    disk, data = volume(app.name, ""), claim("", "data", "", volumeName=app.name)
    app.lint([disk, app.either(opted(data, "Delete=false,Prune=false"), data)])
    app.install()
    return app.deleted(stuck_on=disk)


def provisioned(app, *users):
    driver = csi_driver(app.name, namespace=app.name, wait=False, cleanup_seconds=SLOW)
    app.lint([*app.either(driver, kept(driver)), *users])
    app.install()
    assert app.cloud()
    assert app.deleted() == FINE
    outcome = app.unless_stuck(lambda: not app.cloud() and FINE, lambda: not app.names("Pod"))
    return LEAKS if outcome == HANGS else outcome


@example("error volume-leaks", LEAKS)
def test_a_provisioner_beside_its_claim(app):
    return provisioned(app, claim("", "data", app.name))


@example("error volume-leaks", LEAKS)
def test_a_provisioner_beside_the_namespace_of_a_stateful_set(app):
    home = f"{app.name}-data"
    return provisioned(app, namespace_object(home), stateful_set(home, "queue", app.name))


@example("error needed-too-early", HANGS)
def test_a_stateful_set_before_its_provisioner(app):
    driver = kept(csi_driver(app.name, namespace=app.name))
    late = after(only(driver, "Deployment"))
    app.lint([*without(driver, "Deployment"), *late, stateful_set("", "queue", app.name)], fix=True)
    return app.synced(stuck_on="queue")


@example("warning volume-leaks", LEAKS)
def test_a_provisioner_a_wave_behind_its_claim(app):
    return provisioned(app, after(claim("", "data", app.name)))


@example("error kept-object-lost", LOSES)
def test_a_kept_secret_in_a_namespace_that_goes(app):
    return kept_in_a_namespace(app, secret)


@example("warning kept-object-lost", LOSES)
def test_a_kept_config_map_in_a_namespace_that_goes(app):
    return kept_in_a_namespace(app, config_map)


def kept_in_a_namespace(app, build):
    home, (key,) = namespace_object(f"{app.name}-keys"), kept([build(f"{app.name}-keys", "key")])
    app.lint([app.either(home, *kept([home])), key])
    app.install()
    assert app.deleted() == FINE
    return FINE if app.live(key) else LOSES


@example("error kept-object-lost", LOSES)
def test_a_kept_volume_that_goes_with_its_claim(app):
    app.arrange(csi_driver(app.name, namespace=app.name))
    data, disk = disposable(app.name, "data")
    driver = f"{app.name}.example.com"
    disk = annotated(opted(disk, "Delete=false,Prune=false"), {"pv.kubernetes.io/provisioned-by": driver})
    disk["spec"]["csi"]["driver"] = driver
    disk["spec"]["persistentVolumeReclaimPolicy"] = app.either("Delete", "Retain")
    app.lint([opted(data, "Prune=false"), disk])
    app.install()
    assert app.deleted() == FINE
    if not app.mended:
        return app.wait(lambda: not app.live(disk) and LOSES)
    app.wait(lambda: app.live(disk)["status"]["phase"] == "Released")
    sample_reconciles(app.kube, disk)
    return FINE if app.live(disk) and not app.is_terminating(disk) else LOSES


@example("error hook-too-late", HANGS)
def test_a_post_delete_hook_needs_ordinary_config(app):
    def as_hook(obj):
        return marked(obj, hook="PostDelete", hook_delete_policy="BeforeHookCreation")

    hook, config = as_hook(job("", "tidy", config_maps=["a"])), config_map("", "a")
    app.lint([hook, app.either(config, as_hook(config)), config_map("", "b")])
    app.install()
    app.side.delete(app.name, wait=False)
    app.wait(lambda: app.live(hook))
    # A busy Argo CD may miss the hook that it has just made, and let the Application go without it.
    return app.unless_stuck(
        lambda: app.live(hook)["status"].get("succeeded") and not app.side.get(app.name) and FINE,
        lambda: app.names("Pod"),
    )


@example("error hook-too-late", HANGS)
def test_a_post_delete_hook_in_the_apps_own_namespace(app):
    home = namespace_object(f"{app.name}-own")
    app.lint([app.either(home, *kept([home])), marked(job(f"{app.name}-own", "tidy"), hook="PostDelete")])
    app.install()
    return app.deleted(stuck_on=lambda: "not found" in app.side.conditions(app.name))


@example("error declared-order", LOSES)
def test_an_annotation_that_argo_cd_knows_nothing_of(app):
    held = config_map("", "held")
    held["metadata"]["finalizers"] = ["example.com/held"]
    needed = annotated(
        config_map("", "needed"), {"ebbtide.dev/delete-after": f"/namespaces/{app.name}/ConfigMap/held"}
    )
    app.lint([held, needed], fix=True)
    app.install()
    app.side.delete(app.name, wait=False)
    app.wait(lambda: app.is_terminating(held))
    app.come_to_rest()
    if "needed" not in app.names("ConfigMap"):
        return LOSES
    app.kube.patch("ConfigMap", app.name, "held", {"metadata": {"finalizers": None}})
    return app.deleted()


@example("error declared-order", HANGS)
def test_a_project_before_its_application(app):
    spec = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    project = manifest("argoproj.io/v1alpha1", "AppProject", app.side.namespace, app.name, spec=spec)
    child = app.child("web", project=app.name)
    app.lint({".": [child, after(project)], "web": [config_map("", "a")]}, fix=True)
    app.install("web")
    return app.deleted(stuck_on=child)
