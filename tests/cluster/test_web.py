"""The web page, in a real browser, over a real cluster."""

import signal
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from support.browser import CHROMIUM, box, browsing, buttons, check_layout, press, says, started
from support.controller import held, release
from support.installation import APPLICATION
from support.objects import config_map, deployment, manifest, secret
from support.sets import appset

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Debian's chromium")

MARKUP = "</script><img src=x onerror=alert(1)>"
OLD, NEW = "first-hidden-value", "second-hidden-value"


class Relay(socketserver.ThreadingTCPServer):
    """A way to the sandbox that can be cut. `seen` is every byte that came back."""

    daemon_threads = True

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.open, self.links, self.seen = urlsplit(address), True, [], bytearray()
        self.address = address.replace(f":{self.target.port}", f":{self.server_address[1]}", 1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near, _):
        def pump(source, sink):
            with suppress(OSError):
                while data := source.recv(65536):
                    self.seen += data
                    sink.sendall(data)
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        if self.open:
            with socket.create_connection((self.target.hostname, self.target.port)) as far:
                self.links.append(near)
                threading.Thread(target=pump, args=(near, far), daemon=True).start()
                pump(far, near)

    def cut(self):
        self.open = False
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.cut()
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def page():
    with browsing() as opened:
        yield opened
        assert not opened.faults


def test_an_app_from_its_sync_to_a_stuck_deletion(page, ebbtide, kube, namespace, tmp_path):
    def shop(value, note):
        web = deployment(namespace, "web", config_maps=["settings"], secrets=["key"])
        return [web, config_map(namespace, "settings", note=note), secret(namespace, "key", key=value)]

    ebbtide.sync("shop", [*shop(OLD, "plain"), held(namespace, "slow")], "-n", namespace)
    source = ebbtide.source([*shop(NEW, MARKUP), held(namespace, "slow")])
    about = {"kind": "Secret", "namespace": namespace, "name": "key"}
    kube.create(manifest("v1", "Event", namespace, "e", involvedObject=about, message=f"{MARKUP} saw {OLD}"))

    file = tmp_path / "plan.html"
    file.write_text(ebbtide("plan", "shop", "-n", namespace, "-f", source, "-o", "html").out, "utf-8")
    page.goto(file.as_uri())
    box(page, "settings", "update").click()
    says(page, "aside ins", MARKUP)

    with Relay(kube.sandbox.server) as cluster:
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(
            kube.sandbox.kubeconfig.read_text().replace(kube.sandbox.server, cluster.address)
        )
        process, address = started(ebbtide, "shop", "-n", namespace, "-f", source, "--kubeconfig", kubeconfig)
        with Relay(address) as wire:
            page.goto(wire.address)
            box(page, "key", "outofsync").click()
            says(page, "aside", f"{MARKUP} saw (hidden)")
            assert "token" not in page.url
            page.keyboard.press("ArrowRight")
            page.keyboard.press("Enter")
            says(page, "aside h2", "web")
            page.locator(".arrow").first.dispatch_event("click")
            says(page, "aside:has(h2:text('Why this order'))", f"Deployment/{namespace}/web")

            cluster.cut()
            says(page, "#lost", "connection to the cluster is lost")
            check_layout(page, "lost")
            cluster.open = True
            page.locator("#lost").wait_for(state="hidden")

            press(page, "Sync…")
            box(page, "settings", "update").wait_for()
            assert kube.get("ConfigMap", namespace, "settings")["data"] == {"note": "plain"}
            press(page, "Sync")
            says(page, "header .pill", "succeeded")
            assert kube.get("ConfigMap", namespace, "settings")["data"] == {"note": MARKUP}

            page.get_by_role("link", name="Back").click()
            press(page, "Delete…")
            says(page, "header", "This deletes 4 objects")
            ebbtide.sync(
                "shop",
                [*shop(NEW, MARKUP), held(namespace, "slow"), config_map(namespace, "late")],
                "-n",
                namespace,
            )
            press(page, "Delete")
            says(page, "aside", f"would also delete ConfigMap/{namespace}/late")
            assert kube.exists("ConfigMap", namespace, "late")

            page.get_by_role("link", name="Back").click()
            press(page, "Delete…")
            press(page, "Delete")
            box(page, "web", "gone").wait_for()
            box(page, "slow", "waiting").click()
            says(page, "aside .why", "example.com/hold")
            release(kube, held(namespace, "slow"))
            says(page, "header .pill", "succeeded")
            page.goto("about:blank")
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
        assert "Traceback" not in process.stdout.read()
    for text in (wire.seen.decode(errors="replace"), file.read_text("utf-8")):
        assert "(hidden)" in text
        assert not [each for each in (OLD, NEW, "Zmlyc3QtaGlkZGVu", "c2Vjb25kLWhpZGRlbi") if each in text]


def test_a_yes_is_to_what_was_shown(page, ebbtide, kube, namespace, disk):
    claim, blue = disk(), config_map(namespace, "colour", key="blue")
    ebbtide.sync("shop", [claim, blue], "-n", namespace)
    page.goto(started(ebbtide, "shop", "-n", namespace, "-f", ebbtide.source([blue]), "--prune")[1])
    press(page, "Sync…")
    says(page, "header", "destroys the data of 1 claim")
    says(page, "aside .data", f"PersistentVolumeClaim/{namespace}/data")
    check_layout(page, "data-loss")

    ebbtide.sync("shop", [claim, config_map(namespace, "colour", key="red")], "-n", namespace)
    press(page, "Sync")
    says(page, "aside", f"would also write ConfigMap/{namespace}/colour")
    box(page, "colour", "update").wait_for()
    assert kube.get(blue)["data"] == {"key": "red"} and not kube.terminating(claim)

    check_layout(page, "failed")
    press(page, "Plan again")
    says(page, "header", "Go ahead?")
    earlier = page.url
    page.get_by_role("link", name="Cancel").click()
    press(page, "Sync…")
    press(page, "Sync")
    says(page, "header .pill", "succeeded")
    assert not kube.exists(claim)
    page.goto(earlier)
    says(page, "header", "Another plan has been run")
    assert buttons(page) == ["Plan again"]
    page.goto("about:blank")


def test_an_application_and_a_set(page, ebbtide, kube, namespace, controller, repository):
    first = repository.commit(
        {
            "one/app.yaml": [config_map(namespace, "one")],
            "base/app.yaml": [config_map(namespace, "base")],
            "top/app.yaml": [deployment(namespace, "top", config_maps=["base"]), held(namespace, "slow")],
        }
    )
    name, prefix = controller.deploy(repository, namespace, path="one", policy=None), kube.unique("tier")
    fleet = appset([{"list": {"elements": [{"tier": "base"}, {"tier": "top"}]}}], prefix + "-{{.tier}}")
    fleet["metadata"]["namespace"] = controller.namespace
    fleet["spec"]["template"]["spec"] = controller.application("x", repository, namespace, path="{{.tier}}")[
        "spec"
    ]
    kube.apply([fleet])

    page.goto(started(ebbtide, "-n", controller.namespace)[1])
    says(page, f"tr:has-text('{name}')", "OutOfSync")
    page.get_by_role("searchbox").fill("outofsync app-")
    page.get_by_role("link", name="fleet").wait_for(state="detached")
    page.get_by_role("link", name=name).click()
    press(page, "Sync…")
    box(page, "one", "create").wait_for()
    repository.commit(
        {
            "one/app.yaml": [config_map(namespace, "one", key="later")],
            "top/app.yaml": [deployment(namespace, "top", config_maps=["base"]), held(namespace, "slow")],
            "base/app.yaml": [config_map(namespace, "base")],
        }
    )
    press(page, "Sync")
    says(page, "header .pill", "succeeded")
    assert controller.status(name)["operationState"]["syncResult"]["revision"] == first
    page.get_by_role("link", name="Back").click()
    box(page, "one", "outofsync").click()
    says(page, "aside ins", "later")
    press(page, "Delete…")
    press(page, "Delete")
    says(page, "header .pill", "succeeded")
    assert not kube.exists("ConfigMap", namespace, "one")

    page.get_by_role("link", name="Back").click()
    controller.wait_settled(f"{prefix}-top")
    page.get_by_role("link", name="fleet").click()
    press(page, "Delete…")
    says(page, f".box[aria-label*='{prefix}-top']", "Step 1")
    says(page, f".box[aria-label*='{prefix}-base']", "Step 2")
    check_layout(page, "teardown")
    press(page, "Delete")
    page.locator(f".box[aria-label*='{prefix}-top']").click()
    says(page, "aside", "example.com/hold")
    release(kube, held(namespace, "slow"))
    says(page, "header .pill", "succeeded")
    assert not kube.list(APPLICATION, controller.namespace)
    page.goto("about:blank")
