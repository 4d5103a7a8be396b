"""Apps of four objects: a fleet from one ApplicationSet, and one app with a repository of its own."""

import yaml

from support.appsets import Set, set_manifest
from support.installation import CASCADE
from support.objects import config_map, deployment, manifest, namespace_object, secret

COLLECTIONS = (
    "/api/v1/namespaces/{}/serviceaccounts",
    "/api/v1/namespaces/{}/secrets",
    "/api/v1/namespaces/{}/configmaps",
    "/apis/apps/v1/namespaces/{}/deployments",
)
GIVEN = 2  # Kubernetes gives each Namespace a ServiceAccount and a ConfigMap.


def objects(namespace, name, value="1"):
    workload = deployment(namespace, name, account=name, config_maps=[name])
    workload["spec"]["replicas"] = 0
    account = manifest("v1", "ServiceAccount", namespace, name)
    return [account, secret(namespace, name), config_map(namespace, name, key=value), workload]


class Fleet:
    """Each app is the folder `NAMESPACE/NAME` of one repository."""

    def __init__(self, rig, size, name="fleet", namespaces=1):
        self._rig, self._name = rig, name
        self.namespaces = [f"{name}-{number}" for number in range(namespaces)]
        self.names = [f"{name}-app-{number}" for number in range(size)]
        self.repository = rig.git.repository(name)
        rig.kube.apply([namespace_object(each) for each in self.namespaces])
        template, files = yaml.safe_dump_all(objects("WHERE", "WHO")), {}  # Writing YAML is slow.
        for number, app in enumerate(self.names):
            where = self.namespaces[number % namespaces]
            files[f"{where}/{app}/app.yaml"] = template.replace("WHERE", where).replace("WHO", app)
        self.repository.commit(files)

    def up(self):
        """Until every app is Synced and Healthy."""
        url, watch = self.repository.url, self._rig.watch
        generator = {"git": {"repoURL": url, "revision": "main", "directories": [{"path": "*/*"}]}}
        body = set_manifest(self._name, url, "{{path[0]}}", generators=[generator])
        body["spec"]["template"]["metadata"] = {"name": "{{path.basename}}", "finalizers": [CASCADE]}
        body["spec"]["template"]["spec"]["source"]["path"] = "{{path}}"
        total = len(watch.present) + len(self.names)

        def create():
            self._set = Set(self._rig.tool, body)

        cost = self._rig.measure(create, lambda: len(watch.ready) == total)
        assert self._count() == 4 * len(self.names)
        return cost

    def down(self):
        """Until every app has gone, with its objects."""
        watch = self._rig.watch
        rest = len(watch.present) - len(self.names)
        cost = self._rig.measure(self._set.delete, lambda: len(watch.present) == rest)
        assert self._count() == 0
        self._set.wait_gone()
        return cost

    def change_one(self):
        """Until every app shows a commit that changes the first."""
        where, name, ready = self.namespaces[0], self.names[0], self._rig.watch.ready
        revision = self.repository.commit({f"{where}/{name}/app.yaml": objects(where, name, "2")})
        behind = list(self.names)

        def all_show_it():
            while behind and ready.get(behind[-1]) == revision:
                behind.pop()
            return not behind

        return self._rig.measure(lambda: self._rig.push(self.repository), all_show_it)

    def _count(self):
        paths = (path.format(namespace) for namespace in self.namespaces for path in COLLECTIONS)
        pages = (self._rig.kube.request("GET", path, limit=1) for path in paths)
        found = sum(len(page["items"]) + page["metadata"].get("remainingItemCount", 0) for page in pages)
        return found - GIVEN * len(self.namespaces)


class LoneApp:
    """It has a fifth object, to be pruned."""

    SETTLING = 5  # A large fleet's polling may never let the controller go quiet.

    def __init__(self, rig, namespace):
        self._rig, self._namespace, self._name = rig, namespace, rig.kube.unique("lone")
        self._repository = rig.git.repository(self._name)
        self._objects, self._spare = objects(namespace, self._name), config_map(namespace, "spare")
        self._repository.commit({"app.yaml": self._objects, "spare.yaml": [self._spare]})
        rig.tool.deploy(self._repository, namespace, self._name)
        rig.measure(lambda: None, lambda: self._name in rig.watch.ready, settling=0)

    def prune(self):
        """From the webhook until the app is Synced and Healthy at the new commit."""
        rig, revision = self._rig, self._repository.commit({"spare.yaml": None})
        assert rig.kube.exists(self._spare)
        cost = rig.measure(
            lambda: rig.push(self._repository),
            lambda: rig.watch.ready.get(self._name) == revision,
            self.SETTLING,
        )
        assert not rig.kube.exists(self._spare)
        return cost

    def drop(self):
        """From deleting the Application until it has gone."""
        rig = self._rig
        cost = rig.measure(
            lambda: rig.tool.delete(self._name, wait=False),
            lambda: self._name not in rig.watch.present,
            self.SETTLING,
        )
        assert not rig.kube.remaining([*self._objects, self._spare])
        return cost
