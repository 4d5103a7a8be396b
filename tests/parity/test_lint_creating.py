"""What lint says of a first sync, and of what is misspelt, is what the real Argo CD does."""

from parity.app import annotated, marked
from parity.examples import FAILS, FINE, HANGS, LEAKS, LOSES, after, example, guarded, opted, set_of
from parity.examples import told as told
from support.appsets import rolling
from support.objects import (
    claim,
    config_map,
    deployment,
    ingress,
    job,
    manifest,
    only,
    storage_class,
    volume,
)
from support.operators import csi_driver, instance, load_balancer, operator

RETRY = {"limit": 20, "backoff": {"duration": "2s", "factor": 1}}


@example("error needed-too-early", HANGS, quick=True)
def test_a_workload_before_its_config(app):
    app.lint([deployment("", "web", config_maps=["a"]), after(config_map("", "a"))], fix=True)
    return app.synced(stuck_on="web")


@example("error needed-too-early", HANGS)
def test_a_workload_before_its_account(app):
    account = manifest("v1", "ServiceAccount", "", "web")
    app.lint([deployment("", "web", account="web"), after(account)], fix=True)
    return app.synced(stuck_on="web")


@example("error needed-too-early", HANGS)
def test_a_hook_before_ordinary_config(app):
    config = config_map("", "a")
    hook = marked(job("", "migrate", config_maps=["a"]), hook="PreSync")
    app.lint([hook, app.either(config, marked(config, hook="PreSync")), config_map("", "b")])
    return app.synced(stuck_on="migrate")


@example("error needed-too-early", HANGS)
def test_helms_weight_counts_on_a_hook_of_argo_cds_own(app):
    hook = annotated(
        marked(job("", "migrate", config_maps=["a"]), hook="Sync"), {"helm.sh/hook-weight": "-1"}
    )
    app.lint([hook, config_map("", "a")], fix=True)
    return app.synced(stuck_on="migrate")


@example("error needed-too-early", HANGS)
def test_a_claim_before_its_volume(app):
    app.lint(
        [
            claim("", "data", "", volumeName=app.name),
            after(opted(volume(app.name, ""), "Delete=false,Prune=false")),
        ],
        fix=True,
    )
    return app.synced(stuck_on="data")


@example("error needed-too-early", HANGS)
def test_a_claim_before_its_provisioner(app):
    driver = csi_driver(app.name, namespace=app.name, wait=False, reclaim="Retain")
    app.lint([claim("", "data", app.name), *after(driver)], fix=True)
    return app.synced(stuck_on="data")


@example("error needed-too-early", FAILS)
def test_an_autoscaler_before_what_it_scales(app):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"maxReplicas": 2, "scaleTargetRef": target}
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "", "web", spec=spec)
    app.lint([scaler, after(deployment("", "web"))], fix=True)
    return app.synced()


@example("error needed-too-early", HANGS)
def test_an_ingress_before_its_controller(app):
    kept = [opted(obj, "Delete=false") for obj in load_balancer(app.name, namespace=app.name)]
    app.lint([ingress("", "web", app.name), *after(kept)], fix=True)
    return app.synced(stuck_on="web")


@example("error needed-too-early", HANGS)
def test_a_step_before_the_step_with_its_config(app):
    strategy = rolling(*app.either(["web", "config"], ["config", "web"]))
    files = {"web": [deployment("", "web", config_maps=["a"])], "config": [config_map("", "a")]}
    app.lint({".": [set_of(app, "web", "config", strategy=strategy)], **files})
    app.install()
    return app.unless_stuck(
        lambda: app.is_settled(f"{app.name}-web") and FINE, lambda: app.get("Deployment", "web")
    )


@example("error unbound-claim", HANGS)
def test_a_claim_before_its_consumer(app):
    app.arrange(volume(app.name, app.name))
    user = deployment("", "web", claims=["data"])
    app.lint([storage_class(app.name), claim("", "data", app.name), after(user)], fix=True)
    return app.synced(stuck_on="data")


@example("warning unbound-claim", HANGS)
def test_a_claim_of_a_class_that_is_out_of_sight(app):
    app.arrange([storage_class(app.name), volume(app.name, app.name)])
    app.lint([claim("", "data", app.name), after(deployment("", "web", claims=["data"]))], fix=True)
    return app.synced(stuck_on="data")


@example("error unknown-kind", FAILS)
def test_a_kind_that_a_child_brings(app):
    widget = after(instance(app.name, "small"))
    widget = app.either(widget, opted(widget, "SkipDryRunOnMissingResource=true"))
    definitions = only(operator(app.name), "CustomResourceDefinition")
    app.lint({".": [app.child("kinds"), widget], "kinds": definitions})
    # Nothing waits for the child, so the mended app too may need another attempt.
    return app.synced(retry=RETRY | {"limit": app.either(2, 20)})


@example("error backend-not-ready", FAILS)
def test_a_webhook_before_its_backend(app):
    webhook, backend, config = guarded(app)
    kept = [opted(obj, "Delete=false") for obj in backend]
    app.lint([webhook, after(config), *after(kept, 2)], fix=True)
    return app.synced()


@example("warning backend-not-ready", FAILS)
def test_a_custom_resource_beside_its_webhook(app):
    kept = [
        opted(obj, "Delete=false")
        for obj in operator(app.name, namespace=app.name, webhook_delay=5, ready_after=15)
    ]
    # The API server takes a moment to see a webhook, so it is there already.
    app.arrange(only(kept, "ValidatingWebhookConfiguration"))
    app.lint([*kept, instance(app.name, "small")], fix=True)
    return app.synced()


@example("warning never-synced", HANGS)
def test_an_application_of_no_step(app):
    strategy = rolling(*app.either(["a"], ["a", "b"]))
    files = {"a": [config_map("", "a")], "b": [config_map("", "b")]}
    app.lint({".": [set_of(app, "a", "b", strategy=strategy)], **files})
    app.install("a")
    return app.unless_stuck(lambda: app.get("ConfigMap", "b") and FINE, lambda: app.side.get(f"{app.name}-b"))


@example("warning ignored-annotation", FAILS)
def test_a_wave_with_a_space(app):
    app.lint([after(job("", "first", complete_after=600)), after(config_map("", "a"), app.either(" 2", "2"))])
    app.patch({"operation": {"sync": {}}})
    app.wait(lambda: app.get("Job", "first"))
    return FAILS if app.get("ConfigMap", "a") else FINE


@example("warning ignored-annotation", FAILS)
def test_a_phase_in_another_letter_case(app):
    app.lint([marked(job("", "migrate"), hook=app.either("presync", "PreSync")), config_map("", "a")])
    app.install()
    return FINE if app.get("Job", "migrate") else FAILS


@example("warning ignored-annotation", FAILS)
def test_helms_phase_in_another_letter_case(app):
    hook = annotated(job("", "migrate"), {"helm.sh/hook": app.either("Pre-Install", "pre-install")})
    app.lint([hook, config_map("", "a")])
    app.install()
    return FINE if app.get("Job", "migrate") else FAILS


@example("warning ignored-annotation", LEAKS)
def test_a_delete_policy_in_helms_spelling(app):
    policy = app.either("hook-succeeded", "HookSucceeded")
    app.lint([marked(config_map("", "hook"), hook="PreSync", hook_delete_policy=policy), config_map("", "a")])
    app.install()
    return LEAKS if "hook" in app.names("ConfigMap") else FINE


@example("warning ignored-annotation", LOSES)
def test_an_option_in_another_letter_case(app):
    app.lint([opted(config_map("", "a"), app.either("delete=false", "Delete=false"))])
    app.install()
    assert app.deleted() == FINE
    return FINE if app.get("ConfigMap", "a") else LOSES


@example("error misspelt-name", FAILS)
def test_a_namespace_in_capitals(app):
    app.lint([config_map(app.either(app.name.upper(), app.name), "a")])
    return app.synced()


@example("warning misspelt-name", HANGS)
def test_an_account_without_its_dash(app):
    web = deployment("", "web", account=app.either("webaccount", "web-account"))
    app.lint([manifest("v1", "ServiceAccount", "", "web-account"), web, after(config_map("", "a"))])
    return app.synced(stuck_on="web")


@example("error not-rendered", FAILS)
def test_a_child_whose_folder_is_missing(app):
    app.lint({".": [app.child("web")], app.either("wbe", "web"): [config_map("", "a")]})
    app.install()
    name = f"{app.name}-web"
    app.wait(lambda: app.is_settled(name) or "ComparisonError" in app.side.conditions(name))
    return FINE if app.is_settled(name) else FAILS
