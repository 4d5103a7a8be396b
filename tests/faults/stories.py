"""Each example as a story of a few acts, told by the command line or by the controller."""

import shlex
import signal
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from pathlib import Path

from ebbtide.engine import records
from ebbtide.model.record import APP_LABEL
from support.appsets import SET
from support.controller import Controller
from support.examples import EXAMPLES, example
from support.installation import APPLICATION, AUTOMATED
from support.kube import KubeError
from support.objects import only

from .outcome import Observer
from .proxies import Witness

# What the names of an example's cloud resources contain, and how many there are when it is up.
CLOUD = {"operator": ("/widgets/", 2), "platform": ("", 5), "decommission": ("", 5)}
PATIENCE = 120
MOST_RUNS = 60
HOOKS = Path(__file__).with_name("hooks")  # No example has any.
FOLDERS = {folder.name: folder for folder in [*sorted(EXAMPLES.iterdir()), HOOKS] if folder.is_dir()}
# For those that have no README.
COMMANDS = {
    "platform": ["ebbtide sync platform -f .", "ebbtide delete platform --yes"],
    "hooks": ["ebbtide sync web -f v1", "ebbtide sync web -f v2", "ebbtide delete web --yes"],
}


@dataclass
class Act:
    """It is begun by a command, or by a change that the test makes."""

    words: list = field(default_factory=list)
    change: Callable = None
    done: Callable = lambda: True


class Story(ExitStack):
    """`victim` is the process whose requests pass the proxy: "command" or "controller"."""

    def __init__(self, name, victim, kube, ebbtide, repository, folder):
        super().__init__()
        self._name, self._victim, self._kube, self._ebbtide = name, victim, kube, ebbtide
        self._repository, self._folder, self.sandbox = repository, folder, kube.sandbox
        self._namespace = namespace = self.enter_context(_namespace(kube))
        self._in_cloud, self._cloud_size = CLOUD.get(name, (namespace, 0))
        self._definitions = only(
            example("platform" if name == "decommission" else name), "CustomResourceDefinition"
        )
        self._controller, self._undisturbed = None, []
        self.wait_out_leases = False

    def begin(self):
        """Tell it undisturbed, to learn how each act should end."""
        self.callback(self._kube.discard, self._definitions)
        if self._victim == "controller" or self._name == "decommission":
            files = (path for folder in FOLDERS.values() for path in folder.rglob("*.yaml"))
            self._repository.commit({_in_repository(path): path.read_text() for path in files})
            # With no polling, a wake-up that is lost shows.
            self._controller = Controller(self._kube, self._folder, settings={"timeout.reconciliation": "1h"})
            self._controller.log_file.touch()
            self.push(self._controller)
            if self._victim == "command":
                self._controller.start()
        if self._name == "decommission":
            self._acts = self._decommission()
        else:
            self._acts = self._commands() if self._victim == "command" else self._application()
        proxies = self.tell(lambda: Witness(self._kube.sandbox))
        self.written = [[path for *_, path in proxy.writes] for proxy in proxies]
        self.lengths = list(map(len, self.written))
        print("Writes in each act:", self.lengths)
        assert self._kube.sandbox.cloud(self._in_cloud) == []
        assert [
            name for name in self._undisturbed[-1].objects if "/customresourcedefinitions/" not in name
        ] == []

    def tell(self, make_proxy, make_next=None):
        """Play each act through a new proxy, and see it end as it first did. Gives the proxies.

        An act that is cut short is run again in peace, or else through `make_next()` until it ends.
        """
        self._reset()
        observer, proxies = Observer(self._kube, self._in_cloud), []
        for number, act in enumerate(self._acts):
            print(f"Act {number + 1} of {len(self._acts)}")
            observer.begin()
            proxies.append(make_proxy())
            play = self._run_command if self._victim == "command" else self._run_controller
            finished = play(act, proxies[-1], again=False)
            if proxies[-1].fired["restart"]:
                self._kube.close()
                self._until(lambda: self._kube.request("GET", "/readyz"))
            while not finished and make_next:
                self._clear_leases()
                proxies.append(make_next())
                finished = play(act, proxies[-1], again=True)
                assert len(proxies) < MOST_RUNS, "it gets no further"
            synced = not finished and self._victim == "command" and self._has_finished_syncing()
            if not finished:
                self._clear_leases()
                assert play(act, Witness(self._kube.sandbox), again=True)
            self._judge(number, observer, synced)
        return proxies

    def _has_finished_syncing(self):
        secrets = self._kube.list("Secret", self._namespace, labels=APP_LABEL)
        return any(not records.decode(secret).operation for secret in secrets)

    def _judge(self, number, observer, synced_twice):
        last = number == len(self._acts) - 1
        if number == len(self._undisturbed):
            self._undisturbed.append(observer.outcome(last))
        else:
            replace(observer.outcome(last), synced_twice=synced_twice).assert_like(self._undisturbed[number])

    def _run_command(self, act, proxy, again):
        """False if it has to be run again."""
        with proxy.serving(self._folder) as kubeconfig:
            process = proxy.process = self._ebbtide.start(*act.words, "--kubeconfig", kubeconfig)
            output, _ = process.communicate()
        if proxy.fired["kill"]:
            return False
        # After its last write, a deletion has left nothing to delete, which `appset` takes for an error.
        finished = again and "delete" in act.words and "there is no ApplicationSet" in output
        assert (process.returncode == 0 or finished) and "Traceback" not in output, output
        self._until(act.done)
        return True

    def _run_controller(self, act, proxy, again):
        controller = self._controller
        with proxy.serving(self._folder) as controller.kubeconfig:
            if not again:
                act.change()
            controller.start()
            process = proxy.process = controller._process
            self._until(lambda: process.poll() is not None or (proxy.has_asked and act.done()))
            code = controller.stop()
        # It stops itself if the API server is away for longer than its Lease lasts.
        if proxy.fired["restart"] and code == 1:
            assert "could not renew its Lease" in controller.log_file.read_text().splitlines()[-1]
        else:
            assert code == (-signal.SIGKILL if proxy.fired["kill"] else 0)
        return code == 0

    def _until(self, done):
        def answer():
            with suppress(OSError, HTTPException, KubeError):  # The API server may be restarting.
                return done()

        self._kube.wait_until(answer, "the act to end", PATIENCE)

    def _clear_leases(self):
        """A dead holder's would take 8 to 12 seconds to lapse."""
        home = self._controller.namespace if self._controller else self._namespace
        for lease in () if self.wait_out_leases else self._kube.list("Lease", home):
            if self._victim == "controller" or lease["metadata"]["name"].startswith("ebbtide.app."):
                self._kube.delete(lease)

    def _reset(self):
        for definition in self._definitions:
            self._kube.delete(definition)
        for definition in self._definitions:
            self._kube.wait_gone(definition)

    def _is_up(self):
        return len(self._kube.sandbox.cloud(self._in_cloud)) == self._cloud_size

    def _commands(self):
        """Those of the README that write."""
        folder, acts = FOLDERS[self._name], []
        lines = COMMANDS.get(self._name) or (folder / "README.md").read_text().splitlines()
        for _, *words in (shlex.split(line) for line in lines if line.startswith("ebbtide ")):
            if "-f" in words:
                words[words.index("-f") + 1] = folder / words[words.index("-f") + 1]
            words += ["-n", self._namespace, "--timeout", PATIENCE]
            if words[0] != "plan":
                acts.append(Act(words, done=self._is_up) if words[0] == "sync" else Act(words))
        return acts

    def _application(self):
        controller, name = self._controller, self._kube.unique("app")
        policy = AUTOMATED | {"syncOptions": ["ConfigGC=true"]}

        def version(path):
            def done():
                if not (self._is_up() and _settled(application := controller.get(name))):
                    return False
                return application["status"]["operationState"]["syncResult"]["source"]["path"] == path

            manifest = controller.application(
                name, self._repository, self._namespace, path=path, policy=policy
            )
            return Act(change=lambda: self._kube.apply(manifest), done=done)

        folders = sorted(FOLDERS[self._name].glob("v?")) or [FOLDERS[self._name]]
        return [
            *(version(_in_repository(folder)) for folder in folders),
            Act(change=lambda: controller.delete(name, wait=False), done=lambda: not controller.get(name)),
        ]

    def _decommission(self):
        kube, home = self._kube, self._controller.namespace
        cluster, platform = self._folder / "cluster.yaml", self._folder / "platform.yaml"
        for path in (cluster, platform):
            text = (EXAMPLES / self._name / path.name).read_text().replace(": argocd\n", f": {home}\n")
            path.write_text(text.replace("https://git.example.com/ebbtide.git", self._repository.url))

        def installed():
            found = kube.list(APPLICATION, home) if self._is_up() else []  # The cloud is cheaper to ask.
            return len(found) == 4 and all(map(_settled, found)) and secret_is_held()

        def retired():
            return not (self.sandbox.cloud() or kube.list(APPLICATION, home))

        def secret_is_held():
            return bool(kube.get("Secret", home, "west")["metadata"].get("finalizers"))

        def set_has_gone():
            return not kube.exists(SET, home, "platform") and not secret_is_held()

        def act(line, done):
            words = [*shlex.split(line), "-n", home]
            return Act(words, lambda: self._ebbtide(*words), done)

        wait = "--wait" if self._victim == "command" else ""  # Otherwise no controller is running yet.
        return [
            act(f"sync clusters -f {cluster}", lambda: True),
            act(f"appset create {platform} {wait}", installed),
            act(f"cluster retire west --yes {wait}", retired),
            act(f"appset delete platform --yes {wait}", set_has_gone),
            act("delete clusters --yes", lambda: True),
        ]


def _in_repository(path):
    return str(path.relative_to(EXAMPLES.parent))


@contextmanager
def _namespace(kube):
    name, mark = kube.unique("test"), kube.mark()
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    kube.wait_until(lambda: kube.exists("ServiceAccount", name, "default"))
    try:
        yield name
    finally:
        kube.discard_namespace(name, mark)


def _settled(application):
    status = application.get("status", {})
    states = [status.get(part, {}).get("status") for part in ("sync", "health")]
    succeeded = status.get("operationState", {}).get("phase") == "Succeeded"
    return states == ["Synced", "Healthy"] and succeeded and "operation" not in application
