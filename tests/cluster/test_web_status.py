"""The page tells how things stand, in a real browser. Each view's layout is measured on the way."""

import json
import signal
from contextlib import closing, contextmanager

import pytest
import yaml

from ebbtide.sandbox import argocd
from support.argocd import running_argocd
from support.browser import CHROMIUM, box, browsing, buttons, check_layout, flaws, press, row, says, started
from support.controller import Controller
from support.installation import APPLICATION
from support.kube import Kube
from support.objects import config_map, deployment, manifest, namespace_object, secret, service
from support.operators import instance, operator
from support.protecting import Protect, refusal, wait_held
from support.sets import appset

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Debian's chromium")

LONG = "payments-reconciliation-worker-for-the-western-european-mmmwww"
LONGER = ".".join([LONG] * 4)
TYPO = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo\ndata: {a: b}\n"
MARKUP = "<img src=x onerror=alert(1)>"
NO_CONTROLLER = "No controller is running"


@pytest.fixture
def kube(module_kube):
    """`protect` concerns the whole cluster, and the list shows all of it, so this file has its own."""
    return module_kube


@pytest.fixture(scope="module")
def browser():
    with browsing(viewport={"width": 1280, "height": 800}) as opened:
        yield opened


@pytest.fixture
def page(browser):
    yield browser
    browser.goto("about:blank")
    assert not browser.faults


def write(file, *objects):
    file.parent.mkdir(exist_ok=True)
    file.write_text(yaml.safe_dump_all(objects))


@contextmanager
def demonstrating(ebbtide, *example):
    process, address = started(ebbtide, *example, "--ui", command="demo")
    try:
        yield address
    finally:
        process.send_signal(signal.SIGTERM)  # It stops its sandboxes, which it could not if it were killed.
        code = process.wait()
    assert code == 0


def go_to_list(page):
    page.get_by_role("link", name="Ebbtide", exact=True).click()


def listed(page):
    return page.locator("td:first-child a").all_inner_texts()


def synced(page):
    page.locator("header .pill", has_text="Synced").wait_for()


def test_an_app_follows_its_files_and_the_cluster(page, ebbtide, kube, namespace, tmp_path):
    folder, colour, extra = tmp_path / "shop", config_map(namespace, "colour"), config_map(namespace, LONGER)
    write(folder / "colour.yaml", colour)
    write(folder / "extra.yaml", extra)
    ebbtide("sync", LONG, "-n", namespace, "-f", folder)
    ebbtide.sync("bystander", [config_map(namespace, "other")], "-n", namespace)
    page.goto(started(ebbtide, LONG, "-n", namespace, "-f", folder)[1])
    synced(page)
    check_layout(page, "app")

    press(page, "Sync…")
    says(page, "header", "There is nothing to do")
    assert buttons(page) == ["Prune"]
    check_layout(page, "nothing-to-do")
    page.keyboard.press("Escape")
    synced(page)

    write(folder / "colour.yaml", config_map(namespace, "colour", key=LONGER + MARKUP))
    box(page, "colour", "outofsync").click()
    says(page, "aside ins", MARKUP)
    check_layout(page, "details")
    page.locator("nav").click()
    page.keyboard.press("Escape")
    page.locator("aside.open").wait_for(state="detached")
    write(folder / "colour.yaml", colour)
    synced(page)

    (folder / "extra.yaml").unlink()
    box(page, LONGER, "outofsync").wait_for()
    press(page, "Sync…")
    says(page, "header", "nothing to do without pruning")
    page.get_by_label("Prune").click()
    says(page, "header", "This deletes 1 object")
    check_layout(page, "plan")
    page.keyboard.press("Escape")
    press(page, "Sync…")
    says(page, "header", "nothing to do without pruning")
    assert not page.get_by_label("Prune").is_checked()
    page.keyboard.press("Escape")
    box(page, LONGER, "outofsync").wait_for()
    kube.delete(extra)  # The cluster now matches the files, though the record has yet to learn of it.
    page.locator(".box", has_text=LONGER).wait_for(state="detached")
    synced(page)
    says(page, "header .pill", "Healthy")
    assert page.locator(".box").count() == 1

    go_to_list(page)
    says(page, row(page, LONG), "Synced")
    assert listed(page) == ["bystander", LONG]
    (folder / "typo.yaml").write_text(TYPO)
    says(page, row(page, LONG).locator(".cause"), "typo.yaml:")
    assert listed(page) == [LONG, "bystander"] and "Healthy" not in row(page, LONG).inner_text()
    (folder / "typo.yaml").unlink()
    says(page, row(page, LONG), "Healthy")

    page.get_by_role("link", name=LONG).click()
    press(page, "Delete…")
    press(page, "Delete")
    says(page, "header .pill", "succeeded")
    page.get_by_role("link", name="Back").click()
    says(page, ".list", "has been deleted")
    assert listed(page) == ["bystander"]
    page.reload()
    says(page, ".list", "has been deleted")
    ebbtide.delete("bystander", "-n", namespace)
    says(page, ".list", "There are no apps")
    page.goto(f"{page.url}app/{namespace}/bystander")
    says(page, ".notice", "there is no app bystander")
    check_layout(page, "gone")


def test_a_failed_sync_and_a_read_only_page(page, ebbtide, kube, namespace):
    source = ebbtide.source([config_map(namespace, "new")])
    ebbtide.sync("shop", [config_map(namespace, "old")], "-n", namespace)
    ebbtide.sync("worker", [service(namespace, "refused", port=99999)], "-n", namespace, code=1)
    page.goto(started(ebbtide, "shop", "-n", namespace, "-f", source, "--read-only")[1])
    press(page, "Preview changes")
    box(page, "new", "create").wait_for()
    assert buttons(page) == ["Preview with pruning"]
    check_layout(page, "read-only")
    page.keyboard.press("Escape")
    box(page, "new", "missing").wait_for()
    assert buttons(page) == ["Preview changes", "Preview removal"]
    press(page, "Preview removal")
    says(page, "header", "This deletes 1 object.")
    assert buttons(page) == []

    go_to_list(page)
    says(page, row(page, "worker"), "the last sync failed")
    says(page, row(page, "worker"), f"Service/{namespace}/refused is missing")
    assert listed(page) == ["worker", "shop"]
    page.get_by_role("link", name="worker").click()
    says(page, "header .pill", "Failing")
    assert buttons(page) == ["Preview removal"]


def test_a_saved_plan_says_so_and_hides_values_but_not_names(page, ebbtide, kube, namespace, tmp_path):
    web = deployment(namespace, "storefront", secrets=["login"], config_maps=[LONGER])
    login = secret(namespace, "login", service="storefront", password="hunter2-value")
    objects = [web, login, config_map(namespace, LONGER, url="db?key=old")]
    ebbtide.sync("shop", objects, "-n", namespace)
    source = ebbtide.source([web, login, config_map(namespace, LONGER, url="db?key=hunter2-value")])
    file = tmp_path / "plan.html"
    file.write_text(ebbtide("plan", "shop", "-n", namespace, "-f", source, "-o", "html").out, "utf-8")
    page.goto(file.as_uri())
    says(page, ".banner", "This is a saved plan")
    says(page, ".banner", "It is not live")
    check_layout(page, "saved")
    box(page, LONGER, "update").click()
    says(page, "aside ins", "db?key=(hidden)")
    page.keyboard.press("Escape")
    page.locator("aside.open").wait_for(state="detached")

    page.evaluate("() => { document.querySelector('.box b').style.whiteSpace = 'nowrap'; }")
    page.evaluate("() => { document.querySelector('.tools .pills').style.marginLeft = '-90px'; }")
    assert all(any(words in each for each in flaws(page)) for words in ("is cut off", "overlaps"))

    about = {"kind": "Deployment", "namespace": namespace, "name": "storefront"}
    message = "storefront-5d4f8b7c9 saw hunter2-value"
    kube.create(manifest("v1", "Event", namespace, "e", involvedObject=about, message=message))
    page.goto(started(ebbtide, "shop", "-n", namespace)[1])
    box(page, "storefront", "healthy").click()
    says(page, "aside", "storefront-5d4f8b7c9 saw (hidden)")
    assert page.inner_text("aside").count("(hidden)") == 1


def test_failing_applications_and_a_stopped_controller(
    page, ebbtide, kube, namespace, controller, repository
):
    names = ["fine", LONG, "refused", "sick"]
    repository.commit({f"{name}/app.yaml": [config_map(namespace, name)] for name in names})
    fleet = appset([{"list": {"elements": [{"app": name} for name in names]}}], "{{.app}}")
    fleet["metadata"]["namespace"] = controller.namespace
    template = controller.application("x", repository, namespace, path="{{.app}}")
    fleet["spec"]["template"]["spec"] = template["spec"]
    kube.apply([fleet])
    given = (
        "shop",
        "-n",
        controller.namespace,
        "-f",
        ebbtide.source([config_map(namespace, "a")]),
        "--prune",
    )
    page.goto(started(ebbtide, *given)[1])
    press(page, "Sync…")
    assert page.get_by_label("Prune").is_checked()
    go_to_list(page)
    for name in names:
        says(page, row(page, name), "Synced")

    crash = manifest(
        "v1", "Pod", namespace, "crash", spec=deployment(namespace, "crash")["spec"]["template"]["spec"]
    )
    crash["metadata"]["annotations"] = {"sandbox.ebbtide.dev/fail": "true"}
    crash["spec"]["restartPolicy"] = "Never"
    broken = {f"{LONG}/typo.yaml": TYPO, "refused/service.yaml": [service(namespace, "web", port=99999)]}
    repository.commit(broken | {"sick/pod.yaml": [crash]})
    causes = {LONG: "typo.yaml", "refused": "99999", "sick": f"Pod/{namespace}/crash"}
    for name, cause in causes.items():
        says(page, row(page, name).locator(".cause"), cause)
        assert "Healthy" not in row(page, name).inner_text()
    failing = ["fleet", *causes]
    assert listed(page) == [*failing, "fine", "shop"]
    check_layout(page, "list")
    for words, found in (
        ("fail", failing),
        ("error", failing),
        ("typo.yaml", [LONG]),
        ("healthy", ["fine"]),
    ):
        page.get_by_role("searchbox").fill(words)
        assert listed(page) == found
    page.get_by_role("searchbox").fill("")
    press(page, "Failing 4")
    assert listed(page) == failing

    page.get_by_role("link", name="fleet").click()
    for name, cause in causes.items():
        box(page, name, "failing").wait_for()
        says(page, page.locator("aside .entry", has_text=f"/{name}"), cause)
    check_layout(page, "set")
    press(page, "3 failing")
    assert page.locator(".box.faint").all_inner_texts() == [box(page, "fine", "healthy").inner_text()]
    box(page, LONG, "failing").click()
    page.get_by_role("link", name="Open").click()
    says(page, "aside .error", "typo.yaml")
    press(page, "Sync…")
    says(page, "header .failure", "typo.yaml")
    check_layout(page, "application")
    repository.commit(dict.fromkeys(broken))
    says(page, "header .pill", "Healthy")
    press(page, "Sync…")
    says(page, "header", "There is nothing to do")
    assert buttons(page) == ["Prune"] and not page.get_by_label("Prune").is_checked()

    controller.stop()
    says(page, "#unattended", NO_CONTROLLER)
    repository.commit({f"{LONG}/more.yaml": [config_map(namespace, "more")]})
    page.keyboard.press("Escape")
    press(page, "Sync…")
    press(page, "Sync")
    says(page, "header .pill", "waiting")
    check_layout(page, "no-controller")
    go_to_list(page)
    says(page, ".callout", NO_CONTROLLER)
    controller.start()
    page.locator(".callout").first.wait_for(state="detached")
    kube.wait_until(lambda: kube.exists("ConfigMap", namespace, "more"))


def test_a_cause_in_the_list_is_text_and_hides_secret_values(
    page, ebbtide, kube, namespace, repository, tmp_path
):
    """Argo CD's controller writes such a status uncensored."""
    home = Controller(kube, tmp_path)
    kube.apply([secret(namespace, "login", password="hunter2-value")])
    name = home.deploy(repository, namespace)
    condition = {"type": "SyncError", "message": f"{MARKUP} refused hunter2-value " + "x" * 3000}
    kube.patch(APPLICATION, home.namespace, name, {"status": {"conditions": [condition]}})
    page.goto(started(ebbtide, "-n", home.namespace)[1])
    says(page, ".cause", f"{MARKUP} refused (hidden)")
    check_layout(page, "long-cause")
    page.get_by_role("link", name=name).click()
    says(page, "aside .error", f"{MARKUP} refused (hidden)")
    check_layout(page, "long-failure")


def test_what_protect_holds(page, ebbtide, kube, tmp_path):
    name = kube.unique("op")
    manifests, widget = operator(name), instance(name, LONG, namespace="default")
    ebbtide.sync(name, manifests)
    kube.apply([widget])
    kube.wait_condition(widget)
    page.goto(started(ebbtide)[1])
    says(page, row(page, name), "Healthy")
    with Protect(kube, tmp_path):
        wait_held(kube, manifests[-1])
        assert refusal(kube, manifests[-1])
        says(page, ".holds", f"Deployment/{name}/{name} is held for Widget/default/{LONG}")
        press(page, "Held 1")
        assert listed(page) == [name]
        check_layout(page, "holds")
        row(page, name).get_by_role("link").click()
        box(page, name, "held").click()
        says(page, "aside .message", f"Widget/default/{LONG}")
        check_layout(page, "held")
        kube.delete(widget, wait=True)
        box(page, name, "held").wait_for(state="detached")


def register(kube, control_namespace, sandbox):
    """Makes the sandbox known as the cluster `edge`."""
    given = json.loads(sandbox.kubeconfig.read_text())
    tls = {"caData": given["clusters"][0]["cluster"]["certificate-authority-data"]}
    config = json.dumps({"tlsClientConfig": tls, "bearerToken": given["users"][0]["user"]["token"]})
    body = secret(control_namespace, "edge")
    body["stringData"] = {"name": "edge", "server": sandbox.server, "config": config}
    body["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster"}
    kube.apply([body])


@pytest.mark.thorough
def test_an_application_on_a_second_cluster(page, ebbtide, kube, controller, repository, sandbox):
    with closing(Kube(sandbox)) as far:
        there = far.unique("edge")
        far.apply([namespace_object(there)])
        register(kube, controller.namespace, sandbox)
        repository.commit({"app.yaml": [colour := config_map(there, "colour")]})
        destination = {"name": "edge", "namespace": there}
        name = controller.deploy(repository, there, policy=None, destination=destination)
        page.goto(started(ebbtide, "-n", controller.namespace)[1])
        says(page, row(page, name), f"edge / {there}")
        page.get_by_role("link", name=name).click()
        press(page, "Sync…")
        press(page, "Sync")
        says(page, "header .pill", "succeeded")
        assert far.exists(colour) and not kube.exists(colour)
        page.keyboard.press("Escape")
        box(page, "colour", "healthy").wait_for()
        far.delete(colour)
        box(page, "colour", "missing").wait_for()
        press(page, "Delete…")
        press(page, "Delete")
        says(page, "header .pill", "succeeded")
        page.keyboard.press("Escape")
        says(page, ".list", "There are no apps")
        far.delete(namespace_object(there))


@pytest.mark.thorough
def test_a_kustomize_base_and_a_chart_s_values_are_followed(page, ebbtide, kube, namespace, tmp_path, tools):
    write(tmp_path / "base/kustomization.yaml", {"resources": ["colour.yaml"]})
    write(tmp_path / "base/colour.yaml", config_map(namespace, "colour"))
    write(tmp_path / "overlay/kustomization.yaml", {"resources": ["../base"]})
    write(tmp_path / "chart/Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    write(tmp_path / "chart/templates/size.yaml", config_map(namespace, "size", key="{{ .Values.size }}"))
    write(values := tmp_path / "values.yaml", {"size": "small"})
    given = (
        "shop",
        "-n",
        namespace,
        "-f",
        tmp_path / "overlay",
        "-f",
        tmp_path / "chart",
        "--values",
        values,
    )
    ebbtide("sync", *given)
    page.goto(started(ebbtide, *given)[1])
    synced(page)
    write(tmp_path / "base/colour.yaml", config_map(namespace, "colour", key="red"))
    box(page, "colour", "outofsync").wait_for()
    write(values, {"size": "large"})
    box(page, "size", "outofsync").wait_for()


@pytest.mark.thorough
def test_argo_cd_s_own_controller_counts(page, ebbtide, kube, repository, tmp_path):
    """It runs outside the cluster. The alarm for `ours` is the sign that both namespaces were judged."""
    parts = (argocd.REDIS, argocd.REPO_SERVER, argocd.APPLICATION_CONTROLLER)
    with running_argocd(tmp_path / "argocd", parts) as real:
        repository.commit({"fine/app.yaml": [config_map("default", "fine")], "typo/app.yaml": TYPO})
        repository.commit({"refused/app.yaml": [service("default", "web", port=99999)]})
        for name in ("fine", "typo", "refused"):
            real.deploy(repository, "default", name, path=name)
        real.wait_settled("fine")
        page.goto(started(ebbtide, "--kubeconfig", real.kube.sandbox.kubeconfig)[1])
        says(page, row(page, "typo").locator(".cause"), "Source:")
        says(page, row(page, "refused").locator(".cause"), "99999")
        with Controller(real.kube, tmp_path, namespace="ours") as ours:
            repository.commit({"ours/app.yaml": [config_map("default", "ours")]})
            ours.wait_settled(ours.deploy(repository, "default", path="ours"))
            ours.stop(signal.SIGKILL)
            says(page, ".callout", "for the Applications in ours")
        assert page.locator(".callout").count() == 1
        real.kube.apply([deployment("ours", "argocd-application-controller")])
        page.locator(".callout").wait_for(state="detached")


@pytest.mark.thorough
def test_the_demo_runs_another_example_s_commands(page, ebbtide):
    with demonstrating(ebbtide, "config-rollout") as address:
        page.goto(address)
        press(page, "Run it")
        page.locator("td:first-child a").first.wait_for()
        page.reload()
        page.get_by_role("button", name="Run it").wait_for()
        check_layout(page, "demo-commands")


@pytest.mark.thorough
def test_the_demo_s_tour_survives_cancel_and_reload(page, ebbtide):
    def cancel_and_reload(verb):
        says(page, "header", "Go ahead?")
        page.get_by_role("link", name="Cancel").click()
        page.get_by_role("button", name="Show the plan").wait_for()
        page.reload()
        says(page, "#guide", f"ress {verb}")

    with demonstrating(ebbtide) as address:
        page.goto(address)
        says(page, "header", "Go ahead?")
        check_layout(page, "demo-plan")
        cancel_and_reload("Sync")
        press(page, "Sync…")
        press(page, "Sync")
        says(page, "#guide", "It is up")
        page.reload()
        says(page, "header .pill", "Healthy")
        press(page, "Delete all at once")
        page.locator(".box[data-state=stuck]").first.click()
        says(page, "aside .why", "finalizer")
        check_layout(page, "demo-stuck")
        press(page, "Start afresh")
        says(page, "#guide", "Press Delete")
        cancel_and_reload("Delete")
        press(page, "Show the plan")
        press(page, "Delete")
        says(page, "#guide", "Nothing is stuck, and nothing is left in the cloud")
        check_layout(page, "demo-end")
