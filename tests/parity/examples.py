"""Tests of lint that are one story, played twice on the real Argo CD: as lint rejects it, and mended.

@example("error needed-too-early", HANGS)
def test_something(app):
    app.lint([deployment("", "web", config_maps=["a"]), after(config_map("", "a"))])
    return app.synced(stuck_on="web")
"""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import pytest

from ebbtide.sandbox.samples import IMAGE_PREFIX
from parity.app import App, marked
from support.appsets import listing, set_manifest
from support.command import COMMAND
from support.installation import APPLICATION, AUTOMATED, REFRESH
from support.kube import KubeError, condition, documents
from support.linting import brief, save
from support.objects import config_map, only, without
from support.operators import operator
from support.waiting import unique, wait_until

FINE, HANGS, FAILS, LEAKS, LOSES = "fine", "hangs", "fails", "leaks", "loses"

_AT_ONCE = 6
_PATIENCE = 120
_REFRESH_EVERY = 4


def after(objects, wave=1):
    if isinstance(objects, list):
        return [after(obj, wave) for obj in objects]
    return marked(objects, sync_wave=wave)


def opted(obj, options):
    return marked(obj, sync_options=options)


def example(finding, harm, *, quick=False, alone=False):
    """`alone` is for a story that upsets the whole cluster: its twin is played first, and then itself."""

    def as_test(story):
        def test(told, request):
            outcomes = told(request.node)
            assert outcomes == (harm, FINE), outcomes

        test.story, test.finding, test.alone = story, finding, alone
        return test if quick else pytest.mark.thorough(test)

    return as_test


@pytest.fixture(scope="module")
def told(request, argocd, git, tmp_path_factory):
    """Gives the two outcomes of a test's story. They mostly wait, so several are played at a time."""
    folder = tmp_path_factory.mktemp("lint")

    def play(test):
        twin_ended = Event()

        def version(mended):
            name = unique("a")
            app = Example(argocd, git.repository(name), name, folder / name, test.finding, mended, twin_ended)
            try:
                return test.story(app)
            except Exception as error:
                error.add_note(f"{'Mended' if mended else 'As it was'}: {app.describe()}")
                raise
            finally:
                app.discard()
                if mended:
                    twin_ended.set()

        with ThreadPoolExecutor(1 if test.alone else 2) as pair:
            mended, rejected = pair.map(version, (True, False))
        return rejected, mended

    pool = ThreadPoolExecutor(_AT_ONCE)
    futures = {
        item: pool.submit(play, item.function)
        for item in request.session.items
        if item.module is request.module and not item.get_closest_marker("skip")
        if not getattr(item.function, "alone", True)
    }
    yield lambda item: futures[item].result() if item in futures else play(item.function)
    pool.shutdown(cancel_futures=True)


class Example(App):
    """Files are a list of objects, or such lists by folder, where the folder "." is the app's own."""

    def __init__(self, argocd, repository, name, folder, finding, mended, twin_ended):
        super().__init__(argocd, repository, name, is_argo=True)
        self.mended, self.folder = mended, folder
        self._finding, self._twin_ended = finding, twin_ended
        self._made = []
        self.prompts = True

    def either(self, rejected, mended):
        return mended if self.mended else rejected

    def child(self, folder, **options):
        """An automated Application of one of the folders."""
        name = f"{self.name}-{folder}"
        options = {"policy": AUTOMATED} | options
        return self.side.application(name, self.repository, self.name, path=folder, **options)

    def arrange(self, objects):
        """Beside the app, where lint does not see them."""
        self._made += documents(objects)
        self.kube.apply(objects, namespace=self.name)

    def lint(self, files, *, fix=False, beside=(), background=False, policy=None):
        """Commits them, once lint has said what it should. With `fix`, it is lint that mends them."""
        application = self.side.application(self.name, self.repository, self.name, policy=policy)
        if background:
            application["metadata"]["finalizers"][0] += "/background"
        files = files if isinstance(files, dict) else {".": files}
        paths = {key: save(self.folder / "repository" / key / "app.yaml", files[key]) for key in files}
        source = save(self.folder / "application.yaml", application, *beside)
        command = ["lint", "-f", source, "--repo", f"{self.repository.url}={self.folder / 'repository'}"]
        if fix and self.mended:
            command += ["--fix", "--strict"]
        done = subprocess.run([*COMMAND, *command, "-o", "json"], capture_output=True, text=True)
        assert done.stdout, done.stderr
        found = brief(json.loads(done.stdout))
        said = {" ".join(each.split()[:2]) for each in found}
        assert said == self.either({self._finding}, set()), found
        self.push({key: documents(path.read_text()) for key, path in paths.items()}, application)

    def push(self, files, application=None):
        """Commits them unlinted: an earlier or a later revision."""
        files = files if isinstance(files, dict) else {".": files}
        self._made += documents(list(files.values()))
        # Argo CD fails a sync if it happens to see a new CRD before that is established.
        definitions = self.kube.apply(only(files["."], "CustomResourceDefinition"))
        named = {f"{key}/app.yaml".removeprefix("./"): objects for key, objects in files.items()}
        self.revisions.append(self.repository.commit(named))
        if application or len(self.revisions) == 1:
            self.kube.apply(
                application or self.side.application(self.name, self.repository, self.name, policy=None)
            )
        self.refresh()
        self.wait(lambda: not definitions or self._definitions_are_healthy())

    def _definitions_are_healthy(self):
        resources = (
            self.side.api(f"/api/v1/applications/{self.name}")[1].get("status", {}).get("resources", ())
        )
        found = [each for each in resources if each["kind"] == "CustomResourceDefinition"]
        return {each.get("health", {}).get("status") for each in found} == {"Healthy"}

    def install(self, *children):
        """Syncs, and waits for the app and for the Applications of these folders to be healthy."""
        assert self.synced() == FINE, self.state
        for name in (self.name, *(f"{self.name}-{folder}" for folder in children)):
            self.wait(lambda name=name: self.is_settled(name))

    def is_settled(self, name):
        status = (self.side.get(name) or {}).get("status", {})
        return [status.get(key, {}).get("status") for key in ("sync", "health")] == ["Synced", "Healthy"]

    def synced(self, *, stuck_on=None, retry=None, **sync):
        """`stuck_on` is the name of what Argo CD then waits for, or else tells that it has got that far."""
        operation = {"initiatedBy": {"username": "tests"}, "sync": sync, "retry": retry}
        self.patch({"operation": operation, "status": {"operationState": None}})

        def ended():
            obj = self.side.get(self.name)
            phase = obj["status"].get("operationState", {}).get("phase")
            return "operation" not in obj and {"Succeeded": FINE, "Failed": FAILS, "Error": FAILS}.get(phase)

        if isinstance(stuck_on, str):
            return self.unless_stuck(ended, lambda: f"/{stuck_on}" in self.state.get("message", ""))
        return self.unless_stuck(ended, stuck_on)

    def deleted(self, *, stuck_on=None):
        """`stuck_on` is the object that then stays Terminating, or else tells that it has got that far."""
        self.side.delete(self.name, wait=False)
        got_there = (lambda: self.is_terminating(stuck_on)) if isinstance(stuck_on, dict) else stuck_on
        return self.unless_stuck(lambda: not self.side.get(self.name) and FINE, got_there)

    def unless_stuck(self, ended, got_there):
        """A hang is what goes on after the twin has finished, and Argo CD has come to rest."""
        if self.mended or not got_there:
            return self.wait(ended)
        self.wait(lambda: ended() or got_there())
        self._twin_ended.wait()
        self.come_to_rest()
        return ended() or HANGS

    def wait(self, predicate):
        """Argo CD sees some changes, such as a new CRD, only when it polls, so it is asked to look."""
        due = time.monotonic() + _REFRESH_EVERY

        def prompted():
            nonlocal due
            if self.prompts and time.monotonic() > due:
                due = time.monotonic() + _REFRESH_EVERY
                for application in self._named(APPLICATION):
                    with suppress(KubeError):
                        self.side.annotate(application["metadata"]["name"], {REFRESH: "normal"})
            return predicate()

        return wait_until(prompted, timeout=_PATIENCE)

    def live(self, obj):
        return self.kube.get(self._placed(obj))

    def is_terminating(self, obj):
        return self.kube.terminating(self._placed(obj))

    def is_stranded(self, obj):
        """Whether it is terminating, and its operator has gone or says that it cannot clean up."""
        if not self.is_terminating(obj):
            return False
        pods = [pod for home in (self.name, f"{self.name}-system") for pod in self.kube.list("Pod", home)]
        return IMAGE_PREFIX not in str(pods) or condition(self.live(obj), "Ready") == "False"

    def wait_finalizer(self, obj):
        self.wait(lambda: (self.live(obj) or {}).get("metadata", {}).get("finalizers"))

    def cloud(self):
        return self.kube.sandbox.cloud(self.name)

    def describe(self):
        return [
            (app["metadata"]["name"], *(status.get(key) for key in ("health", "conditions")), said)
            for app in self._named(APPLICATION)
            for status in [app.get("status", {})]
            for said in [status.get("operationState", {}).get("message")]
        ]

    def discard(self):
        """So that no operator runs on, and nothing keeps Argo CD busy."""
        sets = [obj for obj in self._made if obj["kind"] == "ApplicationSet"]
        self.kube.discard(sets)
        self.kube.discard(self._named(APPLICATION))
        for obj in reversed(self._made):
            if obj["kind"] not in ("Namespace", "CustomResourceDefinition"):
                with suppress(KubeError):
                    self.kube.discard(self._placed(obj))

    def _placed(self, obj):
        return obj | {"metadata": {"namespace": self.name} | obj["metadata"]}


def set_of(app, *tiers, **spec):
    """A set with an Application for each of these folders."""
    made = set_manifest(app.name, app.repository.url, app.name, generators=listing(*tiers), **spec)
    made["metadata"]["namespace"] = app.side.namespace
    return made


def guarded(app):
    """A webhook, the rest of the operator that serves it, and a ConfigMap whose every write it must admit."""
    parts = operator(app.name, namespace=app.name, webhook=True)
    (webhook,) = only(parts, "ValidatingWebhookConfiguration")
    (hook,) = webhook["webhooks"]
    hook["rules"][0] |= {"apiGroups": [""], "resources": ["configmaps"]}
    hook["objectSelector"] = {"matchLabels": {"guard": app.name}}
    config = config_map(app.name, "guarded")
    config["metadata"]["labels"] = {"guard": app.name}
    return webhook, without(parts, webhook["kind"]), config
