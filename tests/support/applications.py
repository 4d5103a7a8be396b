"""An Application that follows a branch of its own, so that several can share one repository."""

from support.installation import APPLICATION, AUTOMATED


class App:
    """`content` is a list of objects, or files by name. `source` adds to spec.source."""

    def __init__(self, controller, repository, namespace, content, *, name="", source=None, **options):
        self.controller, self.kube, self._repository = controller, controller.kube, repository
        self.name, self.namespace = name or self.kube.unique("app"), namespace
        self.source = {"repoURL": repository.url, "path": ".", "targetRevision": self.name, **(source or {})}
        self.revision = None
        if content is not None:
            self.commit(content)
        options = {"policy": AUTOMATED, "source": None if "sources" in options else self.source, **options}
        controller.deploy(repository, namespace, self.name, **options)

    def commit(self, content):
        files = content if isinstance(content, dict) else {"app.yaml": content}
        self.revision = self._repository.commit(files, branch=self.name)
        return self.revision

    def patch(self, change):
        return self.kube.patch(APPLICATION, self.controller.namespace, self.name, change)

    def annotate(self, key, value):
        self.controller.annotate(self.name, {key: value})

    def refresh(self, how="normal"):
        """Gives the status of a comparison that began after this call."""
        return self.controller.refresh(self.name, how)

    def catch_up(self):
        self.controller.catch_up(self.name)

    def start(self, retry=None, **sync):
        operation = {"initiatedBy": {"username": "tester"}, "sync": sync, "retry": retry}
        self.patch({"operation": operation, "status": {"operationState": None}})

    def sync(self, **sync):
        self.start(**sync)
        return self.ended()

    def ended(self):
        """The state of the operation, once it is over."""

        def over():
            obj = self.obj
            return "operation" not in obj and obj.get("status", {}).get("operationState")

        return self.until(over)

    @property
    def obj(self):
        return self.controller.get(self.name)

    @property
    def status(self):
        return self.controller.status(self.name)

    @property
    def state(self):
        return self.status.get("operationState", {})

    @property
    def conditions(self):
        return self.controller.conditions(self.name)

    def resources(self):
        return {entry["name"]: entry for entry in self.status.get("resources", ())}

    def events(self):
        events = self.kube.list("Event", self.controller.namespace)
        return [event for event in events if event["involvedObject"]["name"] == self.name]

    def value(self, name):
        """The `key` of one of its ConfigMaps, or None if there is no such ConfigMap."""
        return (self.kube.get("ConfigMap", self.namespace, name) or {}).get("data", {}).get("key")

    def tamper(self, name, value="by hand"):
        self.kube.patch("ConfigMap", self.namespace, name, {"data": {"key": value}})

    def until(self, predicate):
        return self.controller.wait_until(self.name, predicate)

    def settled(self, sync="Synced", health="Healthy"):
        """At its latest commit."""
        return self.controller.wait_settled(self.name, self.revision, sync, health)

    def warns(self, words):
        return self.controller.wait_condition(self.name, words)

    def says(self, words):
        """Wait for its operation to have these words in its message."""
        return self.until(lambda: words in (state := self.state).get("message", "") and state)


def results(state):
    return {entry["name"]: entry["status"] for entry in state["syncResult"].get("resources", ())}


def traffic(kube, since):
    """The controller's requests since a mark, its Lease and the renewal of watches aside."""
    requests = kube.requests(since, agent="ebbtide/")
    return [each for each in requests if each.resource != "leases" and each.verb != "watch"]


def is_idle(controller, polls):
    """Whether the controller asks nothing of the cluster while it polls so many times."""
    mark = controller.kube.mark()
    for _ in range(polls):
        controller.wait_polls(1)
        if traffic(controller.kube, mark):
            return False
    return True
