"""One app, driven by the real command, with the audit log's account of each run."""

import json
import threading
from dataclasses import dataclass

from support.command import TIMEOUT
from support.kube import EBBTIDE

ARGO = "argocd.argoproj.io/"
HOLD = "tests.example.com/hold"
EVENTS = "--output=json"


def annotated(obj, annotations):
    obj["metadata"].setdefault("annotations", {}).update(annotations)
    return obj


def wave(number, obj):
    return annotated(obj, {f"{ARGO}sync-wave": str(number)})


def hook(phases, obj, policy=""):
    return annotated(obj, {f"{ARGO}hook": phases} | ({f"{ARGO}hook-delete-policy": policy} if policy else {}))


def options(text, obj):
    return annotated(obj, {f"{ARGO}sync-options": text})


def uid(obj):
    return obj["metadata"]["uid"]


def owned_by(owner, obj):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    obj["metadata"]["ownerReferences"] = [reference | {"name": owner["metadata"]["name"], "uid": uid(owner)}]
    return obj


@dataclass(repr=False)
class Run:
    """What one command said, and what everyone wrote meanwhile. An object is `resource/name`."""

    text: str
    everyones: list

    @property
    def writes(self):
        """Ebbtide's writes, its Lease and record aside."""
        own = (request for request in self.everyones if request.agent.startswith(EBBTIDE))
        return [request for request in own if not request.name.startswith("ebbtide.app.")]

    @property
    def applied(self):
        return _names(request for request in self.writes if request.verb != "delete")

    @property
    def deleted(self):
        return _names(request for request in self.writes if request.verb == "delete")

    @property
    def story(self):
        """Each write in order, as `+resource/name` or, for a deletion, `-resource/name`."""
        return [_entry(request) for request in self.writes]

    def in_order(self, *entries):
        """Whether the story has all these entries, in this order."""
        story = iter(self.story)
        return all(entry in story for entry in entries)

    def settled_before(self, name, entry):
        """Whether the object's last status was written before that entry of the story."""
        statuses = [r for r in self.everyones if r.subresource == "status" and _names([r]) == [name]]
        return statuses[-1].received < self.writes[self.story.index(entry)].received

    def __repr__(self):
        return f"{self.story}\n{self.text}"


class Driver:
    def __init__(self, ebbtide, kube, namespace, name="app"):
        self.name, self.namespace = name, namespace
        self._ebbtide, self._kube = ebbtide, kube

    def sync(self, manifests, *flags, code=0):
        return self._run(self._sync(manifests, flags), code)

    def delete(self, *flags, code=0):
        return self._run(self._delete(flags), code)

    def plan(self, manifests, *flags, code=0):
        return self._ebbtide.plan(self.name, manifests, "-n", self.namespace, *flags, code=code)

    def start_sync(self, manifests, *flags):
        return Running(self._ebbtide, self._kube, self._sync(manifests, (*flags, EVENTS)))

    def start_delete(self, *flags):
        return Running(self._ebbtide, self._kube, self._delete((*flags, EVENTS)))

    def names(self, kind):
        """The live objects of a kind in the app's namespace, Kubernetes' own and the record aside."""
        found = {obj["metadata"]["name"] for obj in self._kube.list(kind, self.namespace)}
        return found - {"kube-root-ca.crt", "default", f"ebbtide.app.{self.name}"}

    @property
    def recorded(self):
        return self._kube.exists("Secret", self.namespace, f"ebbtide.app.{self.name}")

    def hold(self, *where):
        """Add a finalizer that only `release` removes."""
        self._kube.patch(*where, {"metadata": {"finalizers": [HOLD]}})

    def release(self, *where):
        self._kube.patch(*where, {"metadata": {"finalizers": None}})

    def let_run(self, name):
        """Let the Pods of a `never_ready` workload turn ready, or complete."""
        kube = self._kube
        for pod in kube.wait_until(lambda: kube.list("Pod", self.namespace, labels=f"app={name}")):
            kube.patch(pod, {"metadata": {"annotations": {"sandbox.ebbtide.dev/never-ready": None}}})

    def _sync(self, manifests, flags):
        return ["sync", "-f", self._ebbtide.source(manifests), *self._common(), *flags]

    def _delete(self, flags):
        return ["delete", "--yes", *self._common(), *flags]

    def _common(self):
        return [self.name, "-n", self.namespace, "--timeout", TIMEOUT]

    def _run(self, arguments, code):
        return Running(self._ebbtide, self._kube, arguments).finish(code)


class Running:
    """A command that is under way."""

    def __init__(self, ebbtide, kube, arguments):
        self._kube, self._mark = kube, kube.mark()
        self._process = ebbtide.start(*arguments)
        self._lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self._process.stdout:
            self._lines.append(line)

    @property
    def alive(self):
        return self._process.poll() is None

    def reaches(self, predicate):
        """Wait for something that the command brings about. If it ends first, fail with its output."""
        self._kube.wait_until(lambda: not self.alive or predicate())
        assert self.alive or predicate(), self.finish(None)

    def rests_on(self, name, words=""):
        """Wait until the command has done all that it can, and says that it waits for the object so named."""

        def rests():
            events = [json.loads(line) for line in self._lines[:] if line.startswith('{"event"')]
            return any(each == name and words in reason for each, reason in _waits_at_rest(events))

        self.reaches(rests)

    def kill(self):
        self._process.kill()
        return self.finish(None)

    def finish(self, code=0):
        self._reader.join()
        self._process.wait()
        text = "".join(self._lines)
        run = Run(text, self._kube.writes(self._mark))
        assert "Traceback" not in text, run
        assert code in (None, self._process.returncode), f"exit {self._process.returncode}: {run}"
        return run


def _waits_at_rest(events):
    """Each wait, as an object's name and a reason. Nothing, while any step that is due is not waiting."""
    steps, done, waits = {}, set(), {}
    for event in events:
        if event["event"] == "planned":
            steps = {step["id"]: step for step in event["plan"]["steps"]}
        elif event["event"] == "waiting" and event.get("object"):
            waits[event["step"]] = event["object"]["name"], event["reason"]
        elif event["event"] == "finished":
            done.add(event["step"])

    def is_due(step):
        before = [steps[wait["step"]] for wait in step["after"] if wait["step"] not in done]
        return all(each["action"] == "barrier" and is_due(each) for each in before)

    pending = [step for step in steps.values() if step["id"] not in done and step["action"] != "barrier"]
    due = [waits.get(step["id"]) for step in pending if is_due(step)]
    return due if all(due) else []


def _names(requests):
    return list(dict.fromkeys(f"{request.resource}/{request.name}" for request in requests))


def _entry(request):
    return f"{'-' if request.verb == 'delete' else '+'}{request.resource}/{request.name}"
