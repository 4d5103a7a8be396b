"""`ebbtide protect` as it is installed: with its account's rights, and as several replicas."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from ebbtide.argo.install import protect_manifests
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support import objects as make
from support.balancer import Balancer
from support.kube import EBBTIDE, KubeError
from support.operators import instance, operator
from support.protecting import Protect, refusal, wait_held
from support.servers import Proxy, is_watch
from support.why import Told, label

HOME, NAME = "ebbtide", "ebbtide-protect"
DEPLOYERS = {
    "argoproj.io/Application": "argocd.argoproj.io/refresh",
    "kustomize.toolkit.fluxcd.io/Kustomization": "reconcile.fluxcd.io/requestedAt",
    "helm.toolkit.fluxcd.io/HelmRelease": "reconcile.fluxcd.io/requestedAt",
}


@pytest.fixture
def kube(module_kube):
    """The sandbox's node runs no containers, so the tests run the replicas."""
    module_kube.apply(make.without(protect_manifests(HOME), "Deployment"))
    return module_kube


@pytest.fixture
def token(kube):
    return token_of(kube, HOME, NAME)


@pytest.fixture
def replica(kube, token, tmp_path):
    """Makes a `Protect` that has only the installed account's rights."""

    def make_one(*flags, through=kube.sandbox.kubeconfig):
        kubeconfig = with_token(through, token, tmp_path / kube.unique("kubeconfig"))
        return Protect(kube, tmp_path, "-n", HOME, *flags, kubeconfig=kubeconfig)

    return make_one


def token_of(kube, namespace, account):
    return kube.request("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", {})[
        "status"
    ]["token"]


def with_token(kubeconfig, token, path):
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    path.write_text(json.dumps(config))
    return path


def running_operator(kube, *, together=False, **options):
    """Its Deployment, and an object that it has put its finalizer on."""
    name = kube.unique("op")
    manifests, widget = (
        operator(name, **options),
        instance(name, "a", namespace=name if together else "default"),
    )
    kube.apply([*manifests, widget])
    kube.wait_condition(widget)
    return manifests[-1], widget


def deployers(kube, name):
    """An Application, a Kustomization and a HelmRelease, each with the annotation that refreshes it."""
    found = []
    for each, key in DEPLOYERS.items():
        group, kind = each.split("/")
        tool = make.manifest(f"{group}/v1", kind, "default", name, spec={"path": "here"})
        found.append((kube.apply([definition(custom_resource(group, kind)), tool])[1], key))
    return found


def reasons(kube, obj):
    events = kube.list("Event.", obj["metadata"]["namespace"], labels=f"app.kubernetes.io/name={NAME}")
    return [each["reason"] for each in events if each["involvedObject"]["name"] == obj["metadata"]["name"]]


class Witness(Proxy):
    """Keeps all that the API server says, and can cut off the watch of Deployments."""

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.about_secrets, self.said, self.is_cut = [], [], False

    def respond(self, handler, body):
        if "/secrets" in handler.path:
            self.about_secrets.append((handler.path, handler.headers["Accept"], is_watch(handler)))
        if self.is_cut and "/deployments" in handler.path:
            return handler.reply(503, b"{}")
        return super().respond(handler, body)

    def events(self, handler, lines):
        for line in lines:
            if self.is_cut and "/deployments" in handler.path:
                raise ConnectionError
            self.said.append(line)
            yield line


def test_its_account_may_do_all_of_its_job_and_it_asks_only_for_secrets_metadata(kube, replica, tmp_path):
    mark, witness = kube.mark(), Witness(kube.sandbox)
    with witness.serving(tmp_path) as proxied, replica(through=proxied) as protect:
        controller, widget = running_operator(kube)  # Its CRD is newer than the replica.
        name = controller["metadata"]["name"]
        tools = deployers(kube, name)
        kube.apply([make.secret(name, "theirs", key="hush")])
        flux = {
            f"{group.partition('/')[0]}/{key}": value
            for group in list(DEPLOYERS)[1:]
            for key, value in (("name", name), ("namespace", "default"))
        }
        tracked = {"argocd.argoproj.io/tracking-id": f"{name}:apps/Deployment:{name}/{name}"}
        kube.patch(controller, {"metadata": {"annotations": tracked, "labels": flux}})
        wait_held(kube, controller)
        assert label(widget) in refusal(kube, controller)
        kube.wait_until(lambda: reasons(kube, controller) == ["DeletionHeld"])

        protect.stop(signal.SIGKILL)  # Its successor finds the Secret and the registration there, and a hold.
        protect.start()
        kube.delete(widget)
        kube.wait_until(lambda: reasons(kube, controller) == ["HoldLifted"])
        for tool, key in tools:
            kube.wait_until(
                lambda tool=tool, key=key: key in kube.get(tool)["metadata"].get("annotations", {})
            )
        assert refusal(kube, controller) == ""

    asked = kube.requests(mark, agent=EBBTIDE)
    assert {each.user for each in asked} == {f"system:serviceaccount:{HOME}:{NAME}"}
    assert [each for each in asked if each.code == 403] == []
    others = [
        each
        for each in witness.about_secrets
        if not each[0].startswith(f"/api/v1/namespaces/{HOME}/secrets/{NAME}")
    ]
    assert {watching for *_, watching in others} == {True, False}
    assert all("as=PartialObjectMetadata" in accepted.split(",")[0] for _, accepted, _ in others)
    (heard,) = [json.loads(line)["object"] for line in witness.said if b'"name":"theirs"' in line]
    assert "data" not in heard


def test_its_account_is_refused_other_writes(kube, token):
    name = kube.unique("theirs")
    theirs = kube.apply(
        [
            make.secret(HOME, name),
            make.config_map(HOME, name),
            make.deployment(HOME, name),
            make.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", name),
        ]
    )
    tools = deployers(kube, name)

    def code(method, path, body=None, content="application/merge-patch+json"):
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": content if method == "PATCH" else "application/json",
        }
        try:
            kube.request(method, path, body, headers=headers, dryRun="All", fieldManager="x")
        except KubeError as error:
            return error.code
        return 200

    noted = {"metadata": {"annotations": {"note": "x"}}}
    kube.wait_until(lambda: code("PATCH", kube._path(tools[0][0]), noted) == 403, "the policy to be in force")
    for obj in (*theirs, *(tool for tool, _ in tools)):
        path = kube._path(obj)
        new = make.manifest(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"), "new")
        assert code("GET", path) == code("DELETE", path) == code("PATCH", path, noted) == 403, path
        assert code("POST", path.rpartition("/")[0], new) == 403, path
        assert code("PATCH", kube._path(new), new, "application/apply-patch+yaml") == 403, path
    for tool, key in tools:
        kube.patch(tool, {"metadata": {"annotations": {"kept": "x"}, "finalizers": ["example.com/x"]}})
        assert code("PATCH", kube._path(tool), {"metadata": {"annotations": {key: "normal"}}}) == 200
        for change in (
            {"spec": {"path": "elsewhere"}},
            {"spec": None},
            {"metadata": {"finalizers": None}},
            {"metadata": {"labels": {"a": "b"}}},
            {"metadata": {"annotations": {"kept": None, key: "normal"}}},
        ):
            assert code("PATCH", kube._path(tool), change) == 403, change
    assert code("GET", f"/api/v1/namespaces/{HOME}/pods/any/exec") == 403


def review(kube, obj):
    group = obj["apiVersion"].rpartition("/")[0]
    about = {"kind": {"group": group, "kind": obj["kind"]}, "name": obj["metadata"]["name"]}
    request = {"uid": "1", "operation": "DELETE", "dryRun": True, "oldObject": kube.get(obj)}
    return json.dumps({"request": request | about})


@contextmanager
def deleting_all_the_time(kube, obj):
    """Gives the list of answers so far. These are dry runs, so one that passes ends nothing."""
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            answers.append(refusal(kube, obj, dryRun="All"))

    with ThreadPoolExecutor(4) as pool:
        asking = [pool.submit(keep_asking) for _ in range(4)]
        try:
            yield answers
        finally:
            done.set()
        for each in asking:
            each.result()


@pytest.mark.parametrize("restarts", [2, pytest.param(12, marks=pytest.mark.thorough)])
def test_replicas_share_an_authority_answer_alike_and_restart_with_no_gap(kube, replica, restarts):
    kube.delete("Secret", HOME, NAME)
    controller, widget = running_operator(kube)
    name = controller["metadata"]["name"]
    with Balancer() as service, ExitStack() as stack:

        def launched():
            stack.push(one := replica("--url", service.url))
            one.launch()
            return one

        def ready(one):
            one.wait_logged("protecting")
            assert one.https("/readyz")[0] == 200
            service.endpoints = [*service.endpoints, one.url]
            return one

        replicas = [*map(ready, [launched(), launched()])]
        assert len(kube.get("Secret", HOME, NAME)["data"]) == 1
        everything = [*operator(name), widget]
        first, second = (
            [one.https("/validate", review(kube, obj)) for obj in everything] for one in replicas
        )
        assert first == second
        assert {json.loads(text)["response"]["allowed"] for _, text in first} == {True, False}

        said = wait_held(kube, controller)
        with deleting_all_the_time(kube, controller) as answers:
            for _ in range(restarts):
                replicas.append(ready(launched()))
                old = replicas.pop(0)
                service.endpoints = [one.url for one in replicas]  # The pause before a stop is for this.
                assert old.stop() == 0
                enough = len(answers) + 50
                kube.wait_until(lambda enough=enough: len(answers) > enough)
        assert set(answers) == {said}


@pytest.mark.thorough
def test_a_hold_from_the_last_moments_of_an_old_replica_is_lifted_by_the_new_one(kube, replica):
    controller, widget = running_operator(kube)
    with replica() as new, replica() as old:  # The later to start has the registration.
        wait_held(kube, controller)
        assert refusal(kube, controller)
        kube.wait_until(lambda: reasons(kube, controller) == ["DeletionHeld"])
        assert (old.stop(), new.metric("ebbtide_protect_held_objects")) == (0, 0)
        kube.delete(widget)
        kube.wait_until(lambda: reasons(kube, controller) == ["HoldLifted"])


def test_it_says_yes_while_its_cache_is_not_current_and_recovers(kube, replica, tmp_path):
    controller, _ = running_operator(kube)
    witness = Witness(kube.sandbox)
    with witness.serving(tmp_path) as proxied, replica(through=proxied) as protect:
        said = wait_held(kube, controller)
        witness.is_cut = True
        kube.patch(controller, {"metadata": {"labels": {"ends": "the-watch"}}})
        kube.wait_until(lambda: protect.https("/readyz")[0] == 503)
        assert (refusal(kube, controller, dryRun="All"), protect.metric("ebbtide_protect_current")) == ("", 0)
        assert protect.https("/healthz")[0] == 200
        witness.is_cut = False
        assert wait_held(kube, controller) == said
        assert protect.https("/readyz")[0] == 200


def test_a_jobs_clean_up_and_a_drain_pass(kube, replica, tools, request):
    controller, _ = running_operator(kube)
    name = controller["metadata"]["name"]
    with replica() as protect:
        wait_held(kube, controller)
        job = make.job(name, "once", account=name)  # With the controller's rights, it could pass for one.
        job["spec"]["ttlSecondsAfterFinished"] = 0
        kube.create(job)
        kube.wait_until(lambda: not kube.exists(job) and not kube.list("Pod", name, labels="app=once"))

        (pod,) = kube.list("Pod", name)
        request.addfinalizer(lambda: kube.patch("Node", "sandbox", {"spec": {"unschedulable": False}}))
        for way in ([], ["--disable-eviction"]):
            drain = ["kubectl", "drain", "sandbox", f"--pod-selector=app={name}", "--timeout=60s", *way]
            subprocess.run(drain, check=True, capture_output=True)
            assert not kube.exists(pod)
            (pod,) = kube.wait_until(lambda: [p for p in kube.list("Pod", name) if p["spec"].get("nodeName")])
        assert protect.metric("ebbtide_protect_holds_total") == 0


def test_why_follows_a_hold_and_its_way_round_works(kube, replica, ebbtide, tools, tmp_path):
    controller, widget = running_operator(kube)
    name = controller["metadata"]["name"]
    readers = [make.rule("apps", "*", "get list"), make.rule("admissionregistration.k8s.io", "*", "get list")]
    kube.apply(
        [
            make.manifest("v1", "ServiceAccount", name, "reader"),
            *make.grant(f"{name}-reader", name, "reader", readers),
        ]
    )
    limited = with_token(kube.sandbox.kubeconfig, token_of(kube, name, "reader"), tmp_path / "limited")

    def why(*flags):
        return Told(ebbtide("why", label(controller), "-o", "json", *flags).json())

    with replica():
        wait_held(kube, controller)
        assert refusal(kube, controller)
        kube.wait_until(lambda: reasons(kube, controller))
        told = why()
        assert (told.chains, told.roots) == (
            [[label(controller), label(widget)]],
            [("in-use", label(widget))],
        )
        assert "ebbtide protect holds its deletion" in ebbtide("why", label(controller)).out

        partly = why("--kubeconfig", limited).data
        assert partly["health"]["state"] == "Healthy"
        assert any("Event" in each["kinds"] for each in partly["unread"])

        subprocess.run(told.commands[-1].split(), check=True, capture_output=True)
        assert why().roots == []
        assert refusal(kube, controller) == ""


@pytest.mark.thorough
def test_why_follows_a_namespace_through_a_hold(kube, replica, ebbtide):
    controller, widget = running_operator(kube, together=True, cleanup_seconds=3600)
    name = controller["metadata"]["name"]
    with replica():
        wait_held(kube, controller)
        (pod,) = kube.list("Pod", name)
        kube.delete("Namespace", name)

        def chains():
            return Told(ebbtide("why", f"namespace/{name}", "-o", "json").json()).chains

        kube.wait_until(lambda: any(label(pod) in chain and label(widget) in chain for chain in chains()))
        assert "ebbtide.dev/protect=false" in ebbtide("why", f"namespace/{name}").out
