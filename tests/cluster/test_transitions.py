"""Custom resources in transition: templates that children still use, and renames that admission refuses."""

from contextlib import contextmanager

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.kube import KubeError
from support.objects import config_map, deployment, manifest, service
from support.servers import admission
from support.trial import HOLD, finish, read_until


@pytest.fixture
def custom(app, kube, namespace):
    """Makes manifests of the kinds Pool, Mould, Machine and Scaler, which no controller looks after."""
    group = f"{namespace}.example.com"
    app.beside([definition(custom_resource(group, kind)) for kind in ("Pool", "Mould", "Machine", "Scaler")])
    return lambda kind, name, **spec: manifest(f"{group}/v1", kind, namespace, name, spec=spec or {"size": 1})


def pool(custom, mould):
    return [custom("Mould", mould), custom("Pool", "workers", mouldRef={"name": mould})]


def machine_of(kube, custom, parent):
    owner = {key: parent[key] for key in ("apiVersion", "kind")} | {"name": parent["metadata"]["name"]}
    machine = custom("Machine", "m", mouldRef={"name": "one"})
    machine["metadata"] |= {
        "ownerReferences": [owner | {"uid": kube.get(parent)["metadata"]["uid"]}],
        "finalizers": [HOLD],
    }
    return kube.create(machine, manager="manager")


def report_ready(kube, obj):
    generation = kube.get(obj)["metadata"]["generation"]
    status = {"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True"}]}
    kube.patch(obj, {"status": status}, subresource="status")


def test_an_old_template_stays_through_syncs_until_the_last_child_has_gone(app, kube, custom):
    old, new = pool(custom, "one"), pool(custom, "two")
    app.install(old)
    machine = machine_of(kube, custom, old[1])

    assert app.sync(new, "--prune").says("kept", "Mould", "Machine")
    assert kube.get(new[1])["spec"] == new[1]["spec"]
    kube.delete(machine)
    assert not app.install(new, "--prune").deleted

    kube.discard([machine])
    assert app.install(new, "--prune").deleted == ["moulds/one"]


@pytest.mark.parametrize("replaced", [True, False])
def test_the_same_sync_prunes_it_only_if_the_children_went_with_the_rollout(app, kube, custom, replaced):
    old, new = pool(custom, "one"), pool(custom, "two")
    app.install(old)
    report_ready(kube, old[1])
    machine = machine_of(kube, custom, old[1])

    syncing = app.start(new, "--prune")
    read_until(syncing, "waiting")
    assert kube.exists(old[0])
    kube.discard([machine] if replaced else [])
    report_ready(kube, new[1])

    finish(syncing)
    assert kube.exists(old[0]) != replaced
    kube.discard([machine])


def test_an_application_prunes_the_template_when_the_child_goes(
    controller, repository, kube, namespace, custom
):
    old, new = pool(custom, "one"), pool(custom, "two")
    repository.commit({"app.yaml": old})
    name = controller.deploy(repository, namespace, policy={"automated": {"prune": True}})
    controller.wait_settled(name)
    machine = machine_of(kube, custom, old[1])

    revision = repository.commit({"app.yaml": new})
    controller.refresh(name)
    controller.wait_settled(name, revision)
    assert kube.exists(old[0]) and kube.get(new[1])["spec"] == new[1]["spec"]

    kube.discard([machine])
    controller.wait_until(name, lambda: not kube.exists(old[0]))


def refusal(kube, obj):
    try:
        kube.apply([obj], dry_run=True)
    except KubeError as error:
        return error.message
    return ""


@pytest.fixture
def webhook(kube, namespace, custom, tmp_path):
    """Has `review(name, spec, others, dry_run)` judge new Scalers. `others` are the names that exist."""

    @contextmanager
    def reviewing(review):
        def respond(request):
            name = request["name"]
            others = [each["metadata"]["name"] for each in kube.list(kind, namespace)]
            return (
                "up"
                if name == "canary"
                else review(name, request["object"]["spec"], others, request["dryRun"])
            )

        kind = f"Scaler.{namespace}.example.com"
        with admission(
            kube, tmp_path, namespace, {"resources": ["scalers"], "operations": ["CREATE"]}, respond
        ):
            kube.wait_until(lambda: refusal(kube, custom("Scaler", "canary")))
            yield

    return reviewing


def unique(name, spec, others, dry_run):
    return "no" if set(others) - {name} else None


def counting(name, spec, others, dry_run):
    return "only one Scaler is allowed" if others else None


def blind_to_dry_runs(name, spec, others, dry_run):
    return f"the Scaler {others[0]} already has that target" if others and not dry_run else None


@pytest.mark.parametrize("review", [unique, counting, blind_to_dry_runs])
def test_a_rename_under_a_webhook_takes_one_sync(app, kube, custom, webhook, review):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    app.install([old])
    with webhook(review):
        with pytest.raises(KubeError, match="denied"):  # The naive order.
            kube.create(new)
        assert app.sync([new], "--prune").in_order("delete scalers/first", "write scalers/second")


@pytest.mark.thorough
def test_a_rename_under_an_admission_policy_is_in_the_plan(app, kube, namespace, custom):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    app.install([old])
    matching = {"apiGroups": [f"{namespace}.example.com"], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "paramKind": {"apiVersion": old["apiVersion"], "kind": "Scaler"},
        "matchConstraints": {"resourceRules": [matching | {"resources": ["scalers"]}]},
        "validations": [{"expression": "params.metadata.name == object.metadata.name"}],
    }
    parameters = {"selector": {}, "parameterNotFoundAction": "Allow"}
    binding = {"policyName": namespace, "validationActions": ["Deny"], "paramRef": parameters}
    api = "admissionregistration.k8s.io/v1"
    app.beside(
        [
            manifest(api, "ValidatingAdmissionPolicy", "", namespace, spec=policy),
            manifest(api, "ValidatingAdmissionPolicyBinding", "", namespace, spec=binding),
        ]
    )
    kube.wait_until(lambda: "failed expression" in refusal(kube, new))

    assert app.plan_text([new], "--prune").says("second is refused while", "first exists")
    assert app.sync([new], "--prune").in_order("delete scalers/first", "write scalers/second")


@pytest.mark.parametrize(
    "review",
    [
        lambda name, spec, others, dry_run: "too large" if spec["size"] > 1 else None,
        lambda name, spec, *rest: unique(name, spec, *rest) or ("too large" if spec["size"] > 1 else None),
        lambda name, spec, others, dry_run: None if name.startswith("f") else "names start with f",
        lambda name, spec, others, dry_run: "a stranger already has it" if spec["size"] > 1 else None,
        lambda name, spec, others, dry_run: None if dry_run else "out of order",
    ],
    ids=["invalid", "unique and invalid", "naming", "stranger", "only in earnest"],
)
def test_the_old_one_is_untouched_if_the_new_one_fails_for_another_reason(app, custom, webhook, review):
    app.install([custom("Scaler", "first", size=1)])
    with webhook(review):
        assert not app.fail([custom("Scaler", "second", size=2)], "--prune").deleted


def fails_late(name, spec, others, dry_run):
    return unique(name, spec, others, dry_run) or ("out of order" if name == "second" else None)


def test_the_old_one_is_put_back_if_the_new_one_fails_once_it_has_gone(app, kube, custom, webhook):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    app.install([old])
    with webhook(fails_late):
        failed = app.fail([new], "--prune")
    assert failed.says("out of order") and failed.says("first was put back")
    assert kube.get(old)["spec"] == old["spec"]
    kube.wait_until(lambda: not refusal(kube, new))
    assert app.sync([new], "--prune").deleted == ["scalers/first"]


def test_the_old_one_is_not_put_back_beside_its_successor(app, kube, namespace, custom, webhook):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    app.install([old])
    with webhook(unique):
        syncing = app.start([new, deployment(namespace, "web", never_ready=True)], "--prune")
        read_until(syncing, f"created  Scaler/{namespace}/second")
        syncing.terminate()
        said = finish(syncing, code=1)
    assert kube.exists(new) and not kube.exists(old)
    assert "may be down" not in said and "put things back" not in said


@pytest.mark.thorough
def test_an_application_renames_in_one_operation(controller, repository, kube, namespace, custom, webhook):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    repository.commit({"app.yaml": [old]})
    name = controller.deploy(repository, namespace, policy=None)
    controller.sync(name)
    repository.commit({"app.yaml": [new]})
    controller.refresh(name)
    with webhook(unique):
        assert controller.sync(name, prune=True)["phase"] == "Succeeded"
    assert kube.exists(new) and not kube.exists(old)


@pytest.mark.parametrize(("room", "renamed"), [(0, True), (-1, False)])
def test_under_a_full_quota_the_old_one_goes_only_if_that_makes_room(app, kube, namespace, room, renamed):
    old, new = config_map(namespace, "first"), config_map(namespace, "second")
    app.install([old])
    kube.wait_until(lambda: kube.exists("ConfigMap", namespace, "kube-root-ca.crt"))
    quota = manifest("v1", "ResourceQuota", namespace, "few", spec={"hard": {"configmaps": str(2 + room)}})
    app.beside([quota])
    kube.wait_until(lambda: "exceeded quota" in refusal(kube, new))

    app.install([new], "--prune", code=0 if renamed else 1)
    assert (kube.exists(old), kube.exists(new)) == (not renamed, renamed)


@pytest.mark.thorough
def test_a_rename_that_is_killed_half_way_is_undone_by_the_next_sync_that_fails(app, kube, custom, webhook):
    old, new = (custom("Scaler", name, target="web") for name in ("first", "second"))
    app.install([old])
    with webhook(fails_late):
        syncing = app.start([new], "--prune")
        read_until(syncing, "out of order")
        app.kill(syncing)
        assert not kube.exists(old)
        assert app.fail([new], "--prune").says("first was put back")
    assert kube.get(old)["spec"] == old["spec"]


def test_the_old_one_outlasts_a_webhook_that_is_down_though_the_plan_is_made_again(app, kube, namespace):
    """Pruning config is a gate, so a new plan is made while the creation is being retried."""
    old, new = service(namespace, "first"), service(namespace, "second")
    app.install([old, config_map(namespace, "spare")])
    down = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]}
        ],
    }
    api = "admissionregistration.k8s.io/v1"
    app.beside([manifest(api, "ValidatingWebhookConfiguration", "", namespace, webhooks=[down])])
    kube.wait_until(lambda: refusal(kube, new))

    failed = app.fail([new], "--prune", "--timeout=4")

    assert failed.says("failed calling webhook") and failed.deleted == ["configmaps/spare"]
